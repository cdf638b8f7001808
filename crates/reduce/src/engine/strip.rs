//! A CPU's vector of rows: each is folded apart, and the lanes of them all merge at once.

use cubecl::prelude::*;
use cubefold_tile::{LaneMerger, Monoid, State, Width, lanes, monoid, set_width};

use super::feed::{PortFeed, absorb_single};
use super::parallel::{fold_cell, lane_positions};
use super::segments::Boundaries;
use super::{Blueprint, Task, Walk};
use crate::op::{self, Index, Indices};

/// A state with a lane for each cell of `task`, and the [`op::extents()`] of each.
#[cube]
pub(super) fn fold_strip(
    feed: &PortFeed,
    boundaries: &Boundaries,
    walk: &Walk,
    task: &Task,
    #[comptime] blueprint: Blueprint,
) -> (State, State) {
    let table = blueprint.table;
    let reading = blueprint.reading;
    let width = reading.width;
    let mut merger = LaneMerger::new(table.combiner, width);
    let ranges = if comptime!(blueprint.ragged.is_some()) {
        boundaries.ranges(walk, task, width)
    } else {
        op::extents(walk.first_index, walk.count, width)
    };
    if comptime!(reading.brief == 0) {
        for row in 0..task.cells {
            let (own, _) = boundaries.narrow(walk, task, row);
            merger.set(row, &fold_cell::<PortFeed>(feed, walk, &own, table, reading));
        }
    } else {
        let room = feed.room(&task.origin, walk.count);
        let mut left = ((1u64 << task.cells as u64) - 1) as u32;
        if room >= comptime!(reading.brief * width) {
            left &= fold_brief(&mut merger, feed, walk, task, &ranges, room, blueprint);
        }
        while left != 0 {
            let row = left.trailing_zeros() as usize;
            let (own, _) = boundaries.narrow(walk, task, row);
            merger.set(row, &fold_cell::<PortFeed>(feed, walk, &own, table, reading));
            left &= left - 1;
        }
    }
    for row in task.cells..width {
        merger.set(row, &State::identity(table.combiner, width));
    }
    (merger.merge(), ranges)
}

/// Folds the segments that a few vectors cover, with no branch, and gives a bit for each other one.
///
/// `room` elements can be loaded from the start of the axis.
#[cube]
fn fold_brief(
    merger: &mut LaneMerger,
    feed: &PortFeed,
    walk: &Walk,
    task: &Task,
    ranges: &State,
    room: usize,
    #[comptime] blueprint: Blueprint,
) -> u32 {
    let table = blueprint.table;
    let reading = blueprint.reading;
    let reach = comptime!(reading.brief * reading.width);
    set_width(reading.width);
    let (starts, lens) = (ranges.get::<Index, Width>(0usize), ranges.get::<Index, Width>(1usize));
    let zero = Indices::new(Index::from_int(0));

    let brief = lens
        .less_equal(&Indices::cast_from(reach))
        .vec_and(starts.less_equal(&Indices::cast_from(min(room - reach, walk.count))));
    let (starts, lens) = (select_many(brief, starts, zero), select_many(brief, lens, zero));
    let positions = lane_positions(walk);
    let (starts, lens) = (spread(starts), spread(lens));
    // Most segments end within the first half, so its prefetches cover the axis.
    let quiet = PortFeed {
        ports: feed.ports.clone(),
        lanes: feed.lanes.clone(),
        ahead: feed.ahead.times(0usize),
    };

    for row in 0..task.cells {
        let start = usize::cast_from(starts[row]);
        let mut state = State::identity(table.combiner, reading.width);
        #[unroll]
        for vector in 0..reading.brief {
            let first = comptime!(vector * reading.width);
            let at = task.origin.step(&walk.span.strides, start + first);
            let absorbed = if comptime!(2 * vector < reading.brief) {
                absorb_single::<PortFeed>(&state, feed, &at, positions, table, reading)
            } else {
                absorb_single::<PortFeed>(&state, &quiet, &at, positions, table, reading)
            };
            let lane = lanes::numbered::<Index, Width>() + Indices::cast_from(first);
            let next = absorbed.or_else(lane.less_than(&Indices::new(lens[row])), &state);
            state.assign(&next);
        }
        merger.set(row, &state);
    }
    let bits = Vector::new(1u32) << lanes::numbered::<u32, Width>();
    monoid::fold_lanes::<u32, Width>(Monoid::Sum, select_many(brief, Vector::new(0u32), bits))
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
