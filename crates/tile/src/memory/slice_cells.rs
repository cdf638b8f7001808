//! Cells that are elements of a slice.

use cubecl::prelude::*;

use crate::memory::masked::{Bounds, MaskedView};
use crate::team::cells::{Cells, CellsExpand, refuse_atomics};
use crate::unit::state::State;

/// `N` cells of a slice, for a state of one slot.
#[derive(CubeType)]
pub struct SliceCells<'a, T: Numeric, N: Size> {
    data: &'a mut [T],
    view: MaskedView,
    fill: Vector<T, N>,
}

#[cube]
impl<'a, T: Numeric, N: Size> SliceCells<'a, T, N> {
    /// The cells of `data` that `view` has in range.
    pub fn new(data: &'a mut [T], view: MaskedView) -> SliceCells<'a, T, N> {
        SliceCells::<'a, T, N> { data, view, fill: Vector::new(T::from_int(0)) }
    }
}

#[cube]
impl<'a, T: Numeric, N: Size> Cells for SliceCells<'a, T, N> {
    fn load(&self) -> State {
        State::of(self.view.read::<T, N>(&self.data[..], self.fill, Bounds::Branch))
    }

    fn store(&mut self, state: &State) {
        self.view.write::<T, N>(self.data, state.get::<T, N>(0usize));
    }

    fn add(&mut self, _state: &State) {
        refuse_atomics();
    }
}
