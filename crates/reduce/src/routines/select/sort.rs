//! Sorting each row's list of selected entries, stably.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, MaskedView, int, lanes};

use super::rows::{Rows, lane_of};
use crate::memory::{Role, has_role, with_role};
use crate::op::Key;

/// How many entries further along a run a CPU prefetches the value.
const AHEAD: usize = 16;

/// Sends a vector of entries each to its place in its run.
#[cube]
pub(super) fn sort_runs(rows: &Rows, row: usize, part: usize, live: bool) {
    let lanes = comptime!(rows.config.lanes);
    let keys = with_role(&rows.sources, Role::Keys);
    let list = rows.listed(row, 0usize);
    let first = part * lanes;
    let last = min(first + lanes, rows.scalars.k);
    let run_start = first / rows.scalars.run * rows.scalars.run;

    let size!(L) = lanes;
    let view = MaskedView::until(list + first, list + last);
    let own = keys.read::<L>(&view, Bounds::Mask).get::<Key, L>(0usize);
    let one = Vector::<u32, L>::new(1u32);
    let mut beaten = Vector::<u32, L>::new(0u32);
    for other in run_start..first {
        let key = Vector::<Key, L>::new(keys.number::<Key>(list + other));
        beaten = select_many(key.greater_equal(&own), beaten + one, beaten);
    }
    for other in range_stepped(first, last, int::opaque_one()) {
        let key = Vector::<Key, L>::new(keys.number::<Key>(list + other));
        let earlier =
            Vector::<u32, L>::new((other - first) as u32).less_than(&lanes::numbered::<u32, L>());
        let beats = key.greater_than(&own).or(key.equal(&own).vec_and(earlier));
        beaten = select_many(beats, beaten + one, beaten);
    }
    for other in last..min(run_start + rows.scalars.run, rows.scalars.k) {
        let key = Vector::<Key, L>::new(keys.number::<Key>(list + other));
        beaten = select_many(key.greater_than(&own), beaten + one, beaten);
    }

    let line = rows.line(row);
    let places = beaten;
    for entry in range_stepped(first, select(live, last, first), int::opaque_one()) {
        let place = run_start + lane_of::<u32, L>(places, entry - first) as usize;
        let position = with_role(&rows.sources, Role::Positions).number::<usize>(list + entry);
        rows.emit(&line, place, position, keys.number::<Key>(list + entry));
    }
}

/// Writes one stretch of the merger of two runs.
#[cube]
pub(super) fn merge(rows: &Rows, row: usize, part: usize, live: bool) {
    let keys = with_role(&rows.sources, Role::Keys);
    let first = part * rows.space.split.span_part_len;
    let pair_start = first / (2 * rows.scalars.run) * (2 * rows.scalars.run);
    let start = rows.listed(row, pair_start);
    let end = start + min(2 * rows.scalars.run, rows.scalars.k - pair_start);
    let middle = min(start + rows.scalars.run, end);

    // How many of the entries before this stretch come from the left run.
    let done = first - pair_start;
    let mut low = int::saturating_sub::<usize>(done, end - middle);
    let mut high = min(done, middle - start);
    while low < high {
        let probe = (low + high) / 2;
        let leads =
            keys.number::<Key>(start + probe) >= keys.number::<Key>(middle + done - 1 - probe);
        low = select(leads, probe + 1, low);
        high = select(leads, high, probe);
    }

    // The last merge fetches each entry's value from anywhere in its row.
    let gathers = has_role(&rows.sinks, Role::Values).comptime();
    let prefetches = comptime!(gathers && rows.config.lanes > 1);
    let line = rows.line(row);
    let mut left = start + low;
    let mut right = middle + done - low;
    let last = select(live, min(first + rows.space.split.span_part_len, rows.scalars.k), first);
    for place in range_stepped(first, last, int::opaque_one()) {
        let left_key = keys.number::<Key>(min(left, end - 1));
        let right_key = keys.number::<Key>(min(right, end - 1));
        let from_left = right == end || left < middle && left_key >= right_key;
        let (positions, entry) =
            (with_role(&rows.sources, Role::Positions), select(from_left, left, right));
        let position = positions.number::<usize>(entry);
        if prefetches {
            rows.prefetch_element(&line, positions.number::<usize>(min(entry + AHEAD, end - 1)));
        }
        rows.emit(&line, place, position, select(from_left, left_key, right_key));
        left += usize::cast_from(from_left);
        right += usize::cast_from(!from_left);
    }
}
