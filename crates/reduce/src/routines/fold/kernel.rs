//! The one kernel of folds. A unit, a group, a plane or a cube per cell, on a CPU or a GPU, are
//! values of its config. For each task it locates the cells, has a reader fold their elements, and
//! has the writer merge the team's states, finish them and store them.

use cubecl::prelude::*;
use cubefold_tile::{Bank, Space, State, member_of};

use crate::config::{FoldConfig, Regime};
use crate::index::{IterSpace, Task, team_number};
use crate::memory::TensorRef;
use crate::op;
use crate::readers::{Boundaries, Columns, TensorLoader};
use crate::readers::{fold_cell, fold_columns, fold_packed, fold_row_block};
use crate::writers::CellWriter;

/// Carries out a pass from `sources` to `sinks`. The last source of a segmented pass is its offsets.
#[cube]
pub(super) fn fold(
    sources: &Sequence<TensorRef>,
    sinks: &Sequence<TensorRef>,
    space: &IterSpace,
    #[comptime] config: FoldConfig,
) {
    let layout = comptime!(config.accumulation.layout());
    let load = config.load;
    let parallel = comptime!(load.regime.is_parallel());
    let across = if parallel { space.span.strides.clone() } else { space.cells.strides.clone() };
    let count = sources.len().comptime();
    let mut inputs = Sequence::new();
    #[unroll]
    for tensor in 0..comptime!(count - usize::from(config.segment_pass.is_some())) {
        inputs.push(sources.index(tensor).clone());
    }
    let loader = TensorLoader { tensors: inputs, lanes: across, ahead: space.ahead.clone() };
    let tensor = sources.index(comptime!(count - 1)).clone();
    let boundaries = Boundaries { tensor, segment_pass: config.segment_pass };
    let unit = UNIT_POS as usize;
    for iteration in 0..space.split.tasks_per_team {
        let number = if comptime!(config.segment_pass.is_some()) {
            let team = team_number(CUBE_POS, unit, layout);
            space.interleaved_task_number(team, iteration, comptime!(layout.teams()))
        } else {
            space.task_number(CUBE_POS, unit, iteration, layout)
        };
        let task = space.locate(number, member_of(unit, layout.team), load);
        if comptime!(parallel && config.outputs_per_task > 1) {
            let (merged, extents) = fold_row_block(&loader, &boundaries, space, &task, config);
            CellWriter::new(sinks, space, &task, extents, config).commit(&merged);
        } else {
            let (task, range) = boundaries.restrict(space, &task, 0usize);
            let extents = op::extents(range.start, range.len, comptime!(config.cells_per_commit()));
            let writer = CellWriter::new(sinks, space, &task, extents, config);
            if parallel {
                let state = fold_cell::<TensorLoader>(&loader, space, &task, load);
                writer.commit(&state.merge_lanes(load.table.combiner));
            } else {
                reduce_columns(&loader, &writer, space, &task, config);
            }
        }
    }
}

#[cube]
fn reduce_columns(
    loader: &TensorLoader,
    writer: &CellWriter,
    space: &IterSpace,
    task: &Task,
    #[comptime] config: FoldConfig,
) {
    let width = config.load.width;
    let columns = Columns::new(space, task, config.load);
    if comptime!(config.load.regime == Regime::PackedRows && config.outputs_per_task > 1) {
        // A tile holds all of its cells' elements, so no state need wait in memory.
        for vector in 0..columns.vectors {
            let seed = writer.view(vector).seed(width);
            let state = fold_packed(&seed, loader, task, &columns, vector, config);
            writer.view(vector).commit(&state);
        }
    } else {
        // A commit may be a collective, so an idle unit takes part too.
        let one = comptime!(config.outputs_per_task == 1);
        let vectors = if one { 1usize.runtime() } else { columns.vectors };
        let identity = State::identity(config.load.table.combiner, width);
        let mut totals = Bank::new(&identity, config.outputs_per_task, Space::Unit);
        for vector in 0..vectors {
            totals.set(vector, &writer.view(vector).seed(width));
        }
        fold_columns(&mut totals, loader, space, task, &columns, config);
        for vector in 0..vectors {
            writer.view(vector).commit(&totals.get(vector));
        }
    }
}
