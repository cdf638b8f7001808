//! The cell writer: it merges the states of a team, finishes them, and stores a vector of cells.

use cubecl::prelude::*;
use cubefold_tile::{AccumulateView, Bounds, CellRead, Cells, CellsExpand, State, Window, int};

use super::CellIndices;
use crate::config::FoldConfig;
use crate::index::{IterSpace, Offsets, Task};
use crate::memory::TensorRef;
use crate::op;

/// Where the cells of a task go.
#[derive(CubeType)]
pub(crate) struct Results {
    pub sinks: Sequence<TensorRef>,
    pub indices: CellIndices,
    #[cube(comptime)]
    pub config: FoldConfig,
}

#[cube]
impl Results {
    /// The view of the `vector`-th vector of cells in `task`.
    ///
    /// Binding it with `let mut` would turn its constant strides into variables.
    pub fn cells(
        &self,
        space: &IterSpace,
        task: &Task,
        vector: usize,
    ) -> AccumulateView<CellWriter> {
        let config = comptime!(self.config);
        let first = int::mul::<usize>(vector, comptime!(config.cells_per_commit()));
        let writer = CellWriter {
            tensors: self.sinks.clone(),
            at: task.origin.step(&space.cells.strides, first),
            lanes: space.cells.strides.clone(),
            window: Window::leading(int::sub::<usize>(task.cells, first)),
            indices: self.indices.clone(),
            config,
        };
        AccumulateView::<CellWriter>::new(writer, config.accumulation)
    }

    /// Commits a task of one vector of cells. A collective.
    pub fn commit(&self, space: &IterSpace, task: &Task, state: &State) {
        let total = if comptime!(self.config.accumulation.cell_read() == CellRead::AtSeed) {
            let seed = self.cells(space, task, 0usize).seed(state.width());
            seed.combine(state, comptime!(self.config.load.table.combiner))
        } else {
            state.clone()
        };
        self.cells(space, task, 0usize).commit(&total);
    }
}

/// The writer of a vector of cells, in every output of a pass.
///
/// One finish feeds all the outputs, each with its own strides and type, so values and their
/// indices come from one pass. The parallel reader fills the vector with one cell from each of
/// several rows; the perpendicular reader has it already.
#[derive(CubeType)]
pub(crate) struct CellWriter {
    pub tensors: Sequence<TensorRef>,
    pub at: Offsets,
    /// The distance between cells.
    pub lanes: Offsets,
    pub window: Window,
    pub indices: CellIndices,
    #[cube(comptime)]
    pub config: FoldConfig,
}

#[cube]
impl CellWriter {
    fn write(&self, state: &State, #[comptime] atomic: bool) {
        let config = comptime!(self.config);
        let outputs = self.indices.finish(state, config);
        let size!(N) = comptime!(config.cells_per_commit());
        #[unroll]
        for slot in 0..self.tensors.len() {
            let sink = self.tensors.index(slot);
            sink.write::<N>(&sink.view(&self.at, &self.lanes, self.window), &outputs, slot, atomic);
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
        for slot in 0..self.tensors.len() {
            let tensor = self.tensors.index(slot);
            let view = tensor.view(&self.at, &self.lanes, self.window);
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
