//! Finishing states and writing them, a vector of cells at a time.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, CellRead, Cells, CellsExpand, State, Window};

use super::{Blueprint, Offsets, Port, Ragged};
use crate::op;

/// The writer of a vector of cells, in every output of a pass.
///
/// One finish feeds all the ports, each with its own strides and type, so values and their
/// indices come from one pass. The parallel reader fills the vector with one cell from each of
/// several rows; the perpendicular reader has it already.
#[derive(CubeType)]
pub(crate) struct Writer {
    pub ports: Sequence<Port>,
    pub at: Offsets,
    /// The distance between cells.
    pub lanes: Offsets,
    pub window: Window,
    /// Where each cell's elements start, and their number.
    pub extents: State,
    pub axis_len: usize,
    #[cube(comptime)]
    pub blueprint: Blueprint,
}

#[cube]
impl Writer {
    fn write(&self, state: &State, #[comptime] atomic: bool) {
        let blueprint = comptime!(self.blueprint);
        // An empty segment that is folded onto keeps what its cell holds.
        let may_be_empty = comptime!(
            blueprint.ragged == Some(Ragged::Short)
                && blueprint.accumulation.cell_read() == CellRead::Never
        );
        let outputs =
            op::finish(blueprint.table, state, &self.extents, self.axis_len, may_be_empty);
        let size!(N) = comptime!(blueprint.cells_per_commit());
        #[unroll]
        for slot in 0..self.ports.len() {
            self.ports.index(slot).write::<N>(
                &self.at,
                &self.lanes,
                self.window,
                &outputs,
                slot,
                atomic,
            );
        }
    }
}

#[cube]
impl Cells for Writer {
    /// The cells are states, or the one output of a resumable op.
    fn load(&self) -> State {
        let blueprint = comptime!(self.blueprint);
        let size!(N) = comptime!(blueprint.cells_per_commit());
        let mut held = State::empty();
        #[unroll]
        for slot in 0..self.ports.len() {
            let port = self.ports.index(slot);
            held.extend(&port.read_edge::<N>(&self.at, &self.lanes, self.window, Bounds::Branch));
        }
        if blueprint.table.finishes { op::resume(&held) } else { held }
    }

    fn store(&mut self, state: &State) {
        self.write(state, false);
    }

    fn add(&mut self, state: &State) {
        self.write(state, true);
    }
}
