//! An indexable array of states.

use cubecl::ir::types::ArrayType;
use cubecl::prelude::*;

use crate::unit::state::{Slot, State};

/// Where a [`Bank`] lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    /// In one unit: its registers or its stack.
    Unit,
    /// In the cube's shared memory.
    Shared,
}

/// An array of states. It starts uninitialised.
#[derive(CubeType, Clone)]
#[expand(derive(Clone))]
pub struct Bank {
    slots: Sequence<Box<[Slot]>>,
    #[cube(comptime)]
    len: usize,
}

#[cube]
fn allocate(#[comptime] len: usize, #[comptime] space: Space) -> Box<[Slot]> {
    intrinsic!(|scope| match space {
        // `Array::new` would zero it, at a cost that grows with its length.
        Space::Unit => {
            let ty = ArrayType::get(scope.ctx(), Slot::__expand_as_type(scope), len);
            let array = scope.create_local_mut(ty, None);
            from_raw_parts::<Slot>(scope, array, 0usize.into(), len.into()).expand.into()
        }
        Space::Shared => Shared::<[Slot]>::__expand_new_slice(scope, len).expand.into(),
    })
}

#[cube]
impl Bank {
    /// Room for `len` states with the slots and the width of `like`.
    pub fn new(like: &State, #[comptime] len: usize, #[comptime] space: Space) -> Bank {
        let mut slots = Sequence::new();
        #[unroll]
        for at in 0..like.slots() {
            like.focus(at);
            slots.push(allocate(len, space));
        }
        Bank { slots, len }
    }

    /// A constant index keeps a bank of one state in registers.
    fn place(&self, at: usize) -> usize {
        if comptime!(self.len == 1) { 0usize.runtime() } else { at }
    }

    /// The state at `at`.
    pub fn get(&self, at: usize) -> State {
        let mut state = State::empty();
        #[unroll]
        for slot in 0..self.slots.len() {
            state.push(self.slots.index(slot)[self.place(at)]);
        }
        state
    }

    /// Replaces the state at `at`.
    pub fn set(&mut self, at: usize, state: &State) {
        let at = self.place(at);
        #[unroll]
        for slot in 0..self.slots.len() {
            self.slots.index_mut(slot)[at] = state.focus(slot);
        }
    }
}
