//! The element writer: it stores outputs that have a value for each element of the inputs.

use cubecl::prelude::*;
use cubefold_tile::{State, Window};

use crate::index::Offsets;
use crate::memory::TensorRef;

/// The writer of vectors of elements. Slot `i` of a state goes to tensor `i`, in that tensor's own
/// type and strides.
#[derive(CubeType)]
pub(crate) struct ElementWriter {
    pub tensors: Sequence<TensorRef>,
    /// The distance between lanes.
    pub lanes: Offsets,
}

#[cube]
impl ElementWriter {
    /// Writes a tile of whole vectors, `step` apart.
    pub fn tile(&self, at: &Offsets, step: &Offsets, values: &Sequence<State>) {
        #[unroll]
        for k in 0..values.len() {
            self.whole(&at.step(step, k), values.index(k));
        }
    }

    /// Writes one whole vector.
    pub fn whole(&self, at: &Offsets, value: &State) {
        let size!(N) = value.width();
        #[unroll]
        for slot in 0..self.tensors.len() {
            self.tensors.index(slot).write_whole::<N>(at, &self.lanes, value, slot);
        }
    }

    /// Writes one whole vector past a CPU's cache, where it is aligned for that. A unit that does so
    /// ends with [`Self::end_streaming`].
    pub fn stream(&self, at: &Offsets, value: &State) {
        let size!(N) = value.width();
        #[unroll]
        for slot in 0..self.tensors.len() {
            self.tensors.index(slot).stream::<N>(at, &self.lanes, value, slot);
        }
    }

    /// The elements from `at` to the first that lies at a multiple of `bytes` in the first tensor.
    pub fn misalignment(&self, at: &Offsets, #[comptime] bytes: usize) -> usize {
        self.tensors.index(0usize).misalignment(at, &self.lanes, bytes)
    }

    /// Makes what was streamed visible to other threads, as any other store is.
    pub fn end_streaming(&self) {
        self.tensors.index(0usize).end_streaming();
    }

    /// A 0 for each tensor, in `width` lanes.
    pub fn zeros(&self, #[comptime] width: usize) -> State {
        let size!(N) = width;
        let mut zeros = State::empty();
        #[unroll]
        for slot in 0..self.tensors.len() {
            let tensor = self.tensors.index(slot);
            let define!(Element) = comptime!(tensor.spec.dtype);
            zeros.push(Vector::<Element, N>::new(Element::from_int(0)));
        }
        zeros
    }

    /// Writes the lanes of one vector that are in `window`, and touches no other element.
    pub fn edge(&self, at: &Offsets, window: Window, value: &State) {
        let size!(N) = value.width();
        #[unroll]
        for slot in 0..self.tensors.len() {
            let tensor = self.tensors.index(slot);
            tensor.write::<N>(&tensor.view(at, &self.lanes, window), value, slot, false);
        }
    }
}
