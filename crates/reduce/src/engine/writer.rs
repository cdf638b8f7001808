//! Finishing states and writing them, a vector of cells at a time.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, Cells, CellsExpand, State, Window, set_width};

use super::{Offsets, Port};
use crate::op::{self, FoldTable, Lanes};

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
    pub count: usize,
    #[cube(comptime)]
    pub table: FoldTable,
    #[cube(comptime)]
    pub width: usize,
}

#[cube]
impl Writer {
    fn write(&self, state: &State, #[comptime] atomic: bool) {
        let outputs = op::finish(comptime!(self.table), state, self.count);
        let slots = outputs.slots().comptime();
        let ports = self.ports.len().comptime();
        comptime!(assert_eq!(
            slots, ports,
            "the op's signature names {ports} slots or outputs, but its code gives {slots}"
        ));
        let size!(N) = comptime!(self.width);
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
    /// Only a resumable op reads its cells, and its one output is its accumulator.
    fn load(&self) -> State {
        let size!(N) = comptime!(self.width);
        let inputs = self.ports.index(0usize).read_edge::<N>(
            &self.at,
            &self.lanes,
            self.window,
            Bounds::Branch,
        );
        let define!(Old) = inputs.dtype(0usize);
        set_width(comptime!(self.width));
        let monoid = comptime!(self.table.combiner.monoid().expect("a resumable op is a monoid"));
        op::monoid_state(Lanes::cast_from(inputs.get::<Old, N>(0usize)), monoid)
    }

    fn store(&mut self, state: &State) {
        self.write(state, false);
    }

    fn add(&mut self, state: &State) {
        self.write(state, true);
    }
}
