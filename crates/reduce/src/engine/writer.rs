//! Finishing states and writing them, a vector of cells at a time.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, Cells, CellsExpand, State, Window, set_width};

use super::segments::settle_empty;
use super::{Blueprint, Offsets, Port, Ragged};
use crate::op::{self, Lanes};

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
    /// The elements in each cell.
    pub counts: State,
    pub axis_len: usize,
    #[cube(comptime)]
    pub blueprint: Blueprint,
}

#[cube]
impl Writer {
    fn write(&self, state: &State, #[comptime] atomic: bool) {
        let blueprint = comptime!(self.blueprint);
        let finished = op::finish(blueprint.table, state, &self.counts);
        let outputs = if comptime!(blueprint.ragged == Some(Ragged::Short)) {
            settle_empty(&finished, &self.counts, self.axis_len)
        } else {
            finished
        };
        let slots = outputs.slots().comptime();
        let ports = self.ports.len().comptime();
        comptime!(assert_eq!(
            slots, ports,
            "the op's signature names {ports} slots or outputs, but its code gives {slots}"
        ));
        let size!(N) = comptime!(blueprint.cells_per_commit());
        #[unroll]
        for slot in 0..ports {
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
    /// The cells are states, or the one output of a resumable op, which is its accumulator.
    fn load(&self) -> State {
        let blueprint = comptime!(self.blueprint);
        let size!(N) = comptime!(blueprint.cells_per_commit());
        let mut held = State::empty();
        #[unroll]
        for slot in 0..self.ports.len() {
            let port = self.ports.index(slot);
            held.extend(&port.read_edge::<N>(&self.at, &self.lanes, self.window, Bounds::Branch));
        }
        if blueprint.table.finishes {
            let define!(Old) = held.dtype(0usize);
            set_width(comptime!(blueprint.cells_per_commit()));
            let monoid =
                comptime!(blueprint.table.combiner.monoid().expect("a resumable op is a monoid"));
            op::monoid_state(Lanes::cast_from(held.get::<Old, N>(0usize)), monoid)
        } else {
            held
        }
    }

    fn store(&mut self, state: &State) {
        self.write(state, false);
    }

    fn add(&mut self, state: &State) {
        self.write(state, true);
    }
}
