//! The memory that a result goes to.

use cubecl::prelude::*;

use crate::team::write::WriteMode;
use crate::unit::bank::Bank;
use crate::unit::combiner::Combiner;
use crate::unit::state::State;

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
