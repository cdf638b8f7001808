//! The cell writer: it merges the states of a team, finishes them, and stores a vector of cells.

use cubecl::prelude::*;
use cubefold_tile::{AccumulateView, Bounds, CellRead, Cells, CellsExpand, State, Window, int};

use super::CellIndices;
use crate::config::FoldConfig;
use crate::index::{IterSpace, Offsets, Task};
use crate::memory::TensorRef;
use crate::op;

/// The writer of a vector of cells, in every output of a pass.
///
/// One finish feeds all the outputs, each with its own strides and type, so values and their
/// indices come from one pass. The parallel reader fills the vector with one cell from each of
/// several rows; the perpendicular reader has it already.
#[derive(CubeType)]
#[expand(derive(Clone))]
pub(crate) struct CellWriter {
    sinks: Sequence<TensorRef>,
    at: Offsets,
    /// The distance between cells.
    lanes: Offsets,
    /// The cells of the task from `at` on.
    cells: usize,
    indices: CellIndices,
    #[cube(comptime)]
    config: FoldConfig,
}

#[cube]
impl CellWriter {
    /// The writer of the first cells of `task`, which have these [`op::extents()`].
    pub fn new(
        sinks: &Sequence<TensorRef>,
        space: &IterSpace,
        task: &Task,
        extents: State,
        #[comptime] config: FoldConfig,
    ) -> CellWriter {
        let (sinks, at, lanes) = (sinks.clone(), task.origin.clone(), space.cells.strides.clone());
        let indices = CellIndices { extents, axis_len: space.count };
        CellWriter { sinks, at, lanes, cells: task.cells, indices, config }
    }

    /// The view of the `vector`-th vector of cells. Binding it with `let mut` would turn its
    /// constant strides into variables.
    pub fn view(&self, vector: usize) -> AccumulateView<CellWriter> {
        let first = int::mul::<usize>(vector, comptime!(self.config.cells_per_commit()));
        let writer =
            self.moved(self.at.step(&self.lanes, first), int::sub::<usize>(self.cells, first));
        AccumulateView::<CellWriter>::new(writer, comptime!(self.config.accumulation))
    }

    fn moved(&self, at: Offsets, cells: usize) -> CellWriter {
        intrinsic!(|_scope| CellWriterExpand { at, cells, ..self.clone() })
    }

    /// Commits a task of one vector of cells. A collective.
    pub fn commit(&self, state: &State) {
        let total = if comptime!(self.config.accumulation.cell_read() == CellRead::AtSeed) {
            let seed = self.view(0usize).seed(state.width());
            seed.combine(state, comptime!(self.config.load.table.combiner))
        } else {
            state.clone()
        };
        self.view(0usize).commit(&total);
    }

    fn write(&self, state: &State, #[comptime] atomic: bool) {
        let config = comptime!(self.config);
        let outputs = self.indices.finish(state, config);
        let size!(N) = comptime!(config.cells_per_commit());
        #[unroll]
        for slot in 0..self.sinks.len() {
            let sink = self.sinks.index(slot);
            let view = sink.view(&self.at, &self.lanes, Window::leading(self.cells));
            sink.write::<N>(&view, &outputs, slot, atomic);
        }
    }
}

#[cube]
impl Cells for CellWriter {
    /// The cells are states, or the one output of a resumable op.
    fn load(&self) -> State {
        let config = comptime!(self.config);
        let size!(N) = comptime!(config.cells_per_commit());
        let mut held = State::empty();
        #[unroll]
        for slot in 0..self.sinks.len() {
            let tensor = self.sinks.index(slot);
            let view = tensor.view(&self.at, &self.lanes, Window::leading(self.cells));
            held.extend(&tensor.read::<N>(&view, Bounds::Branch));
        }
        if config.load.table.finishes { op::resume(&held) } else { held }
    }

    fn store(&mut self, state: &State) {
        self.write(state, false);
    }

    fn add(&mut self, state: &State) {
        self.write(state, true);
    }
}
