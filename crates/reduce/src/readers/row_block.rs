//! The parallel reader over a block of rows, which lets a CPU merge and store whole vectors.
//!
//! With 4 lanes, one unit folds rows 0 to 3 into a vector each. It then merges the lanes of all
//! four at once, into one vector whose lane `i` is row `i`.

use cubecl::prelude::*;
use cubefold_tile::{LaneMerger, Monoid, State, Width, lanes, monoid, set_width};

use super::loader::{TensorLoader, absorb_single};
use super::parallel::{fold_cell, lane_positions};
use super::segments::Boundaries;
use crate::config::FoldConfig;
use crate::index::{IterSpace, Task};
use crate::op::{self, Index, Indices};

/// A state with a lane for each cell of `task`, and the [`op::extents()`] of each.
#[cube]
pub(crate) fn fold_row_block(
    loader: &TensorLoader,
    boundaries: &Boundaries,
    space: &IterSpace,
    task: &Task,
    #[comptime] config: FoldConfig,
) -> (State, State) {
    let load = config.load;
    let width = load.width;
    let vectors = comptime!(load.regime.short_vectors());
    let mut merger = LaneMerger::new(load.table.combiner, width);
    let ranges = if comptime!(config.segment_pass.is_some()) {
        boundaries.ranges(space, task, width)
    } else {
        op::extents(space.first_index, space.count, width)
    };
    if comptime!(vectors == 0) {
        for row in 0..task.cells {
            let (own, _) = boundaries.restrict(space, task, row);
            merger.set(row, &fold_cell::<TensorLoader>(loader, space, &own, load));
        }
    } else {
        let room = loader.room(&task.origin, space.count);
        let mut left = ((1u64 << task.cells as u64) - 1) as u32;
        if room >= comptime!(vectors * width) {
            left &= fold_short(&mut merger, loader, space, task, &ranges, room, config);
        }
        while left != 0 {
            let row = left.trailing_zeros() as usize;
            let (own, _) = boundaries.restrict(space, task, row);
            merger.set(row, &fold_cell::<TensorLoader>(loader, space, &own, load));
            left &= left - 1;
        }
    }
    for row in task.cells..width {
        merger.set(row, &State::identity(load.table.combiner, width));
    }
    (merger.merge(), ranges)
}

/// Folds the segments that a few vectors cover, with no branch, and gives a bit for each other one.
///
/// `room` elements can be loaded from the start of the axis.
#[cube]
fn fold_short(
    merger: &mut LaneMerger,
    loader: &TensorLoader,
    space: &IterSpace,
    task: &Task,
    ranges: &State,
    room: usize,
    #[comptime] config: FoldConfig,
) -> u32 {
    let load = config.load;
    let vectors = comptime!(load.regime.short_vectors());
    let reach = comptime!(vectors * load.width);
    set_width(load.width);
    let (starts, lens) = (ranges.get::<Index, Width>(0usize), ranges.get::<Index, Width>(1usize));
    let zero = Indices::new(Index::from_int(0));

    let short = lens
        .less_equal(&Indices::cast_from(reach))
        .vec_and(starts.less_equal(&Indices::cast_from(min(room - reach, space.count))));
    let (starts, lens) = (select_many(short, starts, zero), select_many(short, lens, zero));
    let positions = lane_positions(space);
    let (starts, lens) = (spread(starts), spread(lens));
    // Most segments end within the first half, so its prefetches cover the axis.
    let quiet = TensorLoader {
        tensors: loader.tensors.clone(),
        lanes: loader.lanes.clone(),
        ahead: loader.ahead.times(0usize),
    };

    for row in 0..task.cells {
        let start = usize::cast_from(starts[row]);
        let mut state = State::identity(load.table.combiner, load.width);
        #[unroll]
        for vector in 0..vectors {
            let first = comptime!(vector * load.width);
            let at = task.origin.step(&space.span.strides, start + first);
            let absorbed = if comptime!(2 * vector < vectors) {
                absorb_single::<TensorLoader>(&state, loader, &at, positions, load)
            } else {
                absorb_single::<TensorLoader>(&state, &quiet, &at, positions, load)
            };
            let lane = lanes::numbered::<Index, Width>() + Indices::cast_from(first);
            let next = absorbed.or_else(lane.less_than(&Indices::new(lens[row])), &state);
            state.assign(&next);
        }
        merger.set(row, &state);
    }
    let bits = Vector::new(1u32) << lanes::numbered::<u32, Width>();
    monoid::fold_lanes::<u32, Width>(Monoid::Sum, select_many(short, Vector::new(0u32), bits))
}

/// The lanes of `vector` in memory. Indexing a vector would store it again for each lane.
#[cube]
fn spread(vector: Indices) -> Array<Index> {
    let width = Width::value().comptime();
    let mut scalars = Array::<Index>::new(width);
    #[unroll]
    for lane in 0..width {
        scalars[lane] = vector.extract(lane);
    }
    scalars
}
