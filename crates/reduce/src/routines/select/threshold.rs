//! Counting the keys of a tile against a threshold, and collecting the entries that it admits.

use cubecl::prelude::*;
use cubefold_tile::{Combiner, CubeLayout, Monoid, State, Width};
use cubefold_tile::{lanes, merge_team, monoid, scan_team, set_width};

use super::rows::{Line, Rows};
use crate::op::Key;

/// A count in each lane.
pub(super) type Counts = Vector<u32, Width>;

/// The keys around the k-th. All above it are selected, and the first `quota` within it.
#[derive(CubeType)]
pub(super) struct Threshold {
    pub low: Key,
    pub high: Key,
    pub quota: usize,
}

/// The entries that the team has passed.
#[derive(CubeType)]
pub(super) struct Passed {
    pub above: usize,
    pub within: usize,
}

/// `counts` with the keys of `tile` that reach `low`.
#[cube]
pub(super) fn count_from(counts: Counts, tile: &State, low: Key) -> Counts {
    set_width(tile.width());
    let mut counts = counts;
    #[unroll]
    for slot in 0..tile.slots() {
        let reaches = tile.get::<Key, Width>(slot).greater_equal(&Vector::new(low));
        counts = select_many(reaches, counts + Vector::new(1u32), counts);
    }
    counts
}

/// The sum of `value` over the team. A collective.
#[cube]
pub(super) fn team_sum<T: Numeric>(value: T, #[comptime] layout: CubeLayout) -> T {
    let dtype = elem_type_of::<T>().comptime();
    let own = State::of(Vector::<T, Const<1>>::new(value));
    let all = merge_team(&own, comptime!(Combiner::Monoid(Monoid::Sum, dtype)), layout);
    all.get::<T, Const<1>>(0usize).extract(0usize)
}

/// A bit for each key of `tile` that reaches `bound`, or with `strictly` passes it.
#[cube]
fn bits(tile: &State, bound: Key, #[comptime] strictly: bool) -> u32 {
    let width = tile.width().comptime();
    set_width(width);
    let mut bits = Counts::new(0u32);
    #[unroll]
    for slot in 0..tile.slots() {
        let keys = tile.get::<Key, Width>(slot);
        let bound = Vector::new(bound);
        let set = if strictly { keys.greater_than(&bound) } else { keys.greater_equal(&bound) };
        let weights =
            Counts::new(comptime!(1u32 << (slot * width))) << lanes::numbered::<u32, Width>();
        bits = select_many(set, bits | weights, bits);
    }
    monoid::fold_lanes::<u32, Width>(Monoid::Sum, bits)
}

#[cube]
fn without_lowest(bits: u32, count: usize) -> u32 {
    let mut rest = bits;
    for _ in 0..count {
        rest &= rest - 1;
    }
    rest
}

/// Writes the entries of this member's `tile`, from entry `first`, that `threshold` admits.
///
/// The members' tiles follow each other in the row. A collective.
#[cube]
pub(super) fn collect(
    rows: &Rows,
    line: &Line,
    tile: &State,
    first: usize,
    threshold: &Threshold,
    passed: &mut Passed,
    live: bool,
) {
    let config = comptime!(rows.config);
    let above = bits(tile, threshold.high, true);
    let within = bits(tile, threshold.low, false) ^ above;
    let ties = within.count_ones() as usize;
    let (before, all) = scan_team(above.count_ones() + (within.count_ones() << 16), config.layout);
    let earlier = min(passed.within + (before >> 16) as usize, threshold.quota);
    let room = threshold.quota - earlier;
    if config.only_last {
        if live && room > 0 && room <= ties {
            let bit = without_lowest(within, room - 1).trailing_zeros();
            rows.emit_entry(line, 0usize, first + bit as usize);
        }
    } else if live {
        let mut wanted = above | within;
        if room < ties {
            wanted ^= without_lowest(within, room);
        }
        let place = passed.above + (before & 0xffff) as usize + earlier;
        for next in 0..wanted.count_ones() as usize {
            rows.emit_entry(line, place + next, first + wanted.trailing_zeros() as usize);
            wanted &= wanted - 1;
        }
    }
    passed.above += (all & 0xffff) as usize;
    passed.within += (all >> 16) as usize;
}
