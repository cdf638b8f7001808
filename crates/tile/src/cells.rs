//! The memory that a result goes to.

use cubecl::prelude::*;

use crate::{Bank, Bounds, Combiner, MaskedView, State, WriteMode};

/// The cell, or the vector of cells, that one team produces.
#[cube]
pub trait Cells: CubeType {
    /// What the cells hold, as a state.
    fn load(&self) -> State;

    /// Replaces what they hold.
    fn store(&mut self, state: &State);

    /// Adds to them atomically. Cells that cannot, call [`refuse_atomics()`].
    fn add(&mut self, state: &State);
}

/// Fails the kernel's compilation: [`WriteMode::Accumulate`] met cells that are not atomic.
#[cube]
pub fn refuse_atomics() {
    intrinsic!(|scope| scope.push_error("these cells are not atomic"))
}

#[cube]
pub(crate) fn write_cells<C: Cells>(
    cells: &mut C,
    state: &State,
    #[comptime] combiner: Combiner,
    #[comptime] mode: WriteMode,
) {
    match mode {
        WriteMode::Replace => cells.store(state),
        WriteMode::Accumulate => cells.add(state),
        WriteMode::Exclusive => {
            let merged = cells.load().combine(state, combiner);
            cells.store(&merged);
        }
    }
}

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

/// One state of a [`Bank`].
#[derive(CubeType)]
pub(crate) struct BankCell {
    pub bank: Bank,
    pub at: usize,
}

#[cube]
impl Cells for BankCell {
    fn load(&self) -> State {
        self.bank.get(self.at)
    }

    fn store(&mut self, state: &State) {
        self.bank.set(self.at, state);
    }

    fn add(&mut self, _state: &State) {
        refuse_atomics();
    }
}
