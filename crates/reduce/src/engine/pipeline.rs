//! The one pipeline. A unit, a group, a plane or a cube per cell, on a CPU or a GPU, are values of
//! its blueprint.

use cubecl::prelude::*;
use cubefold_tile::{AccumulateView, Bank, LaneMerger, Space, State, Window, int, member_of};

use super::feed::PortFeed;
use super::parallel::fold_cell;
use super::perpendicular::fold_columns;
use super::writer::Writer;
use super::{Blueprint, Columns, Port, Reader, Task, Walk};

/// Carries out a pass from `sources` to `sinks`.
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
    let lanes = if parallel { walk.span.strides.clone() } else { walk.cells.strides.clone() };
    let feed = PortFeed { ports: sources.clone(), lanes, ahead: walk.ahead.clone() };
    let unit = UNIT_POS as usize;
    for turn in 0..walk.cuts.tasks_per_team {
        let number = walk.task_number(CUBE_POS, unit, turn, layout);
        let task = walk.locate(number, member_of(unit, layout.team), blueprint.reading);
        if parallel {
            reduce_rows(&feed, sinks, walk, &task, blueprint);
        } else {
            reduce_columns(&feed, sinks, walk, &task, blueprint);
        }
    }
}

/// The view of the `vector`-th vector of cells in `task`.
///
/// Binding it with `let mut` would turn its constant strides into variables.
#[cube]
fn cells_of(
    sinks: &Sequence<Port>,
    walk: &Walk,
    task: &Task,
    vector: usize,
    #[comptime] blueprint: Blueprint,
) -> AccumulateView<Writer> {
    let width = comptime!(blueprint.cells_per_commit());
    let first = int::mul::<usize>(vector, width);
    let writer = Writer {
        ports: sinks.clone(),
        at: task.origin.step(&walk.cells.strides, first),
        lanes: walk.cells.strides.clone(),
        window: Window::leading(int::sub::<usize>(task.cells, first)),
        count: walk.count,
        table: blueprint.table,
        width,
    };
    AccumulateView::<Writer>::new(writer, blueprint.accumulation)
}

#[cube]
fn reduce_rows(
    feed: &PortFeed,
    sinks: &Sequence<Port>,
    walk: &Walk,
    task: &Task,
    #[comptime] blueprint: Blueprint,
) {
    let table = blueprint.table;
    let reading = blueprint.reading;
    let merged = if comptime!(blueprint.strip == 1) {
        fold_cell::<PortFeed>(feed, walk, task, &task.origin, table, reading)
            .merge_lanes(table.combiner)
    } else {
        let mut merger = LaneMerger::new(table.combiner, reading.width);
        for row in 0..task.cells {
            let origin = task.origin.step(&walk.cells.strides, row);
            merger.set(row, &fold_cell::<PortFeed>(feed, walk, task, &origin, table, reading));
        }
        for row in task.cells..reading.width {
            merger.set(row, &State::identity(table.combiner, reading.width));
        }
        merger.merge()
    };
    let seed = cells_of(sinks, walk, task, 0usize, blueprint).seed(blueprint.strip);
    cells_of(sinks, walk, task, 0usize, blueprint).commit(&seed.combine(&merged, table.combiner));
}

#[cube]
fn reduce_columns(
    feed: &PortFeed,
    sinks: &Sequence<Port>,
    walk: &Walk,
    task: &Task,
    #[comptime] blueprint: Blueprint,
) {
    let width = blueprint.reading.width;
    let columns = Columns::new(walk, task, blueprint.reading);
    // A commit may be a collective, so an idle unit takes part too.
    let vectors = if comptime!(blueprint.strip == 1) { 1usize.runtime() } else { columns.vectors };
    let mut totals =
        Bank::new(&State::identity(blueprint.table.combiner, width), blueprint.strip, Space::Unit);
    for vector in 0..vectors {
        totals.set(vector, &cells_of(sinks, walk, task, vector, blueprint).seed(width));
    }
    fold_columns::<PortFeed>(&mut totals, feed, walk, task, &columns, blueprint);
    for vector in 0..vectors {
        cells_of(sinks, walk, task, vector, blueprint).commit(&totals.get(vector));
    }
}
