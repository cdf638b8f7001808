//! The one pipeline. A unit, a group, a plane or a cube per cell, on a CPU or a GPU, are values of
//! its blueprint.

use cubecl::prelude::*;
use cubefold_tile::{AccumulateView, Bank, CellRead, Space, State, Window, int, member_of};

use super::feed::PortFeed;
use super::parallel::fold_cell;
use super::perpendicular::{fold_columns, fold_packed};
use super::segments::Boundaries;
use super::strip::fold_strip;
use super::writer::Writer;
use super::{Arrangement, Blueprint, Columns, Port, Reader, Task, Walk, team_number};
use crate::op;

/// Carries out a pass from `sources` to `sinks`. The last source of a segmented pass is its offsets.
///
/// Nothing is checked: the walk, the ports and the launch must all come from one
/// [`Pass`](crate::plan::Pass), and [`enter`](crate::op::enter()) must have set the op's types.
#[cube]
pub fn run_pass(
    sources: &Sequence<Port>,
    sinks: &Sequence<Port>,
    walk: &Walk,
    #[comptime] blueprint: Blueprint,
) {
    let layout = comptime!(blueprint.layout());
    let parallel = comptime!(blueprint.reading.reader == Reader::Parallel);
    let across = if parallel { walk.span.strides.clone() } else { walk.cells.strides.clone() };
    let ports = sources.len().comptime();
    let mut inputs = Sequence::new();
    #[unroll]
    for port in 0..comptime!(ports - usize::from(blueprint.ragged.is_some())) {
        inputs.push(sources.index(port).clone());
    }
    let feed = PortFeed { ports: inputs, lanes: across, ahead: walk.ahead.clone() };
    let boundaries =
        Boundaries { port: sources.index(comptime!(ports - 1)).clone(), ragged: blueprint.ragged };
    let unit = UNIT_POS as usize;
    for turn in 0..walk.cuts.tasks_per_team {
        let number = if comptime!(blueprint.ragged.is_some()) {
            walk.interleaved_task_number(
                team_number(CUBE_POS, unit, layout),
                turn,
                comptime!(layout.teams()),
            )
        } else {
            walk.task_number(CUBE_POS, unit, turn, layout)
        };
        let task = walk.locate(number, member_of(unit, layout.team), blueprint.reading);
        if comptime!(parallel && blueprint.strip > 1) {
            let (merged, extents) = fold_strip(&feed, &boundaries, walk, &task, blueprint);
            Results { sinks: sinks.clone(), extents, blueprint }.commit(walk, &task, &merged);
        } else {
            let (task, range) = boundaries.narrow(walk, &task, 0usize);
            let extents =
                op::extents(range.start, range.len, comptime!(blueprint.cells_per_commit()));
            let results = Results { sinks: sinks.clone(), extents, blueprint };
            if parallel {
                let state =
                    fold_cell::<PortFeed>(&feed, walk, &task, blueprint.table, blueprint.reading);
                results.commit(walk, &task, &state.merge_lanes(blueprint.table.combiner));
            } else {
                reduce_columns(&feed, &results, walk, &task, blueprint);
            }
        }
    }
}

/// Where the cells of a task go, and the elements in each lane's cell.
#[derive(CubeType)]
struct Results {
    sinks: Sequence<Port>,
    extents: State,
    #[cube(comptime)]
    blueprint: Blueprint,
}

#[cube]
impl Results {
    /// The view of the `vector`-th vector of cells in `task`.
    ///
    /// Binding it with `let mut` would turn its constant strides into variables.
    fn cells(&self, walk: &Walk, task: &Task, vector: usize) -> AccumulateView<Writer> {
        let blueprint = comptime!(self.blueprint);
        let first = int::mul::<usize>(vector, comptime!(blueprint.cells_per_commit()));
        let writer = Writer {
            ports: self.sinks.clone(),
            at: task.origin.step(&walk.cells.strides, first),
            lanes: walk.cells.strides.clone(),
            window: Window::leading(int::sub::<usize>(task.cells, first)),
            extents: self.extents.clone(),
            axis_len: walk.count,
            blueprint,
        };
        AccumulateView::<Writer>::new(writer, blueprint.accumulation)
    }

    /// Commits a task of one vector of cells.
    fn commit(&self, walk: &Walk, task: &Task, state: &State) {
        let total = if comptime!(self.blueprint.accumulation.cell_read() == CellRead::AtSeed) {
            let seed = self.cells(walk, task, 0usize).seed(state.width());
            seed.combine(state, comptime!(self.blueprint.table.combiner))
        } else {
            state.clone()
        };
        self.cells(walk, task, 0usize).commit(&total);
    }
}

#[cube]
fn reduce_columns(
    feed: &PortFeed,
    results: &Results,
    walk: &Walk,
    task: &Task,
    #[comptime] blueprint: Blueprint,
) {
    let width = blueprint.reading.width;
    let columns = Columns::new(walk, task, blueprint.reading);
    if comptime!(blueprint.reading.arrangement == Arrangement::Packed && blueprint.strip > 1) {
        // A tile holds all of its cells' elements, so no state need wait in memory.
        for vector in 0..columns.vectors {
            let seed = results.cells(walk, task, vector).seed(width);
            let state = fold_packed(&seed, feed, task, &columns, vector, blueprint);
            results.cells(walk, task, vector).commit(&state);
        }
    } else {
        // A commit may be a collective, so an idle unit takes part too.
        let vectors =
            if comptime!(blueprint.strip == 1) { 1usize.runtime() } else { columns.vectors };
        let identity = State::identity(blueprint.table.combiner, width);
        let mut totals = Bank::new(&identity, blueprint.strip, Space::Unit);
        for vector in 0..vectors {
            totals.set(vector, &results.cells(walk, task, vector).seed(width));
        }
        fold_columns(&mut totals, feed, walk, task, &columns, blueprint);
        for vector in 0..vectors {
            results.cells(walk, task, vector).commit(&totals.get(vector));
        }
    }
}
