//! Selecting from a row that several teams share, by settling the k-th key a digit at a time.
//!
//! A round is two launches. Counts stay in registers, so there are no atomics to contend for, and
//! the time does not depend on the data.

use cubecl::prelude::*;
use cubefold_tile::{Monoid, State, Width, int, monoid, set_width};

use super::config::TILE_KEYS;
use super::key::{Order, greatest, least, wrapping_type};
use super::rows::{Rows, repeated};
use super::threshold::{Counts, Passed, Threshold, collect, count_from, team_sum};
use crate::memory::{Role, TensorRef, with_role};
use crate::op::{Index, Key};

/// Two bits would take more reads, and four more comparisons than a read leaves time for.
pub(crate) const DIGIT_BITS: usize = 3;
const DIGITS: usize = 1 << DIGIT_BITS;
/// A row's histogram holds, for each part, the keys that reach each digit and the one after the last,
/// and then its NaNs. After those come the digit that was settled and the quota.
const NANS: usize = DIGITS + 1;
const COUNTS: usize = NANS + 1;
/// The tiles that a CPU asks for before it reads them.
const TILES_AHEAD: usize = 64;

/// The length of the histogram of a row of `parts` parts.
#[cube]
pub(crate) fn histogram_len(parts: usize) -> usize {
    COUNTS * parts + 2
}

fn counts_in_use(order: Order) -> usize {
    if order.nan_wins { COUNTS } else { NANS }
}

#[cube]
fn bin_at(rows: &Rows, row: usize, count: usize, part: usize) -> usize {
    row * histogram_len(rows.scalars.parts) + count * rows.scalars.parts + part
}

/// The least key that the k-th can be, as the rounds before this one left it.
#[cube]
fn prefix(rows: &Rows, stored: Key) -> Key {
    let order = comptime!(rows.config.order);
    select(rows.scalars.shift + DIGIT_BITS == comptime!(order.bits()), least(order), stored)
}

/// The least key with `digit`, and whether there is one.
#[cube]
fn digit_start(rows: &Rows, prefix: Key, digit: usize) -> (Key, bool) {
    let define!(Wrapping) = wrapping_type();
    let shift = Wrapping::cast_from(rows.scalars.shift);
    let prefix = Wrapping::cast_from(prefix);
    let last = (Wrapping::cast_from(greatest(comptime!(rows.config.order))) - prefix) >> shift;
    let digit = Wrapping::cast_from(digit);
    (Key::cast_from(prefix + (digit << shift)), digit <= last)
}

/// The tiles of each member in `part`, and where this member's first starts.
#[cube]
fn share(rows: &Rows, part: usize) -> (usize, usize) {
    let team = comptime!(rows.config.layout.team.size);
    let start = part * rows.space.split.span_part_len;
    // The members of a team must agree, and a compiler must see that they do.
    let len = if comptime!(team == 1) {
        min(rows.space.split.span_part_len, rows.space.span.len - start)
    } else {
        rows.space.split.span_part_len
    };
    (len.div_ceil(comptime!(team * TILE_KEYS)), start + rows.member() * TILE_KEYS)
}

#[cube]
pub(super) fn count(rows: &Rows, row: usize, part: usize, live: bool) {
    let config = comptime!(rows.config);
    let used = comptime!(counts_in_use(config.order));
    let line = rows.line(row);
    let prefix = prefix(rows, with_role(&rows.sources, Role::KeyPrefix).number::<Key>(row));
    let mut bounds = Sequence::<Key>::new();
    let mut exist = Sequence::<bool>::new();
    #[unroll]
    for digit in 0..NANS {
        let (start, exists) = digit_start(rows, prefix, digit);
        bounds.push(start);
        exist.push(exists);
    }
    bounds.push(greatest(config.order));
    exist.push(true.runtime());

    set_width(config.lanes);
    let mut counts = repeated(Counts::new(0u32), used);
    let (tiles, first) = share(rows, part);
    for tile in range_stepped(0usize, tiles, int::opaque_one()) {
        let entry = first + tile * comptime!(config.layout.team.size * TILE_KEYS);
        rows.prefetch(&line, entry + TILES_AHEAD * TILE_KEYS, TILE_KEYS);
        let keys = rows.keys(&line, entry, TILE_KEYS);
        let mut next = State::empty();
        #[unroll]
        for at in 0..used {
            next.push(count_from(counts.get::<u32, Width>(at), &keys, bounds[at]));
        }
        counts.assign(&next);
    }
    #[unroll]
    for at in 0..used {
        set_width(config.lanes);
        let own = monoid::fold_lanes::<u32, Width>(Monoid::Sum, counts.get::<u32, Width>(at));
        let total = team_sum::<u32>(select(exist[at], own, 0u32), config.layout);
        if live && rows.member() == 0 {
            with_role(&rows.sinks, Role::Histogram).put::<u32>(bin_at(rows, row, at, part), total);
        }
    }
}

/// Count number `count`, added over the first `parts` parts. A collective.
#[cube]
fn total(rows: &Rows, histogram: &TensorRef, row: usize, count: usize, parts: usize) -> usize {
    let layout = comptime!(rows.config.layout);
    let mut own = Index::from_int(0);
    for part in range_stepped(rows.member(), parts, layout.team.size) {
        own += histogram.number::<Index>(bin_at(rows, row, count, part));
    }
    usize::cast_from(team_sum::<Index>(own, layout))
}

#[cube]
pub(super) fn refine(rows: &Rows, row: usize, live: bool) {
    let histogram = with_role(&rows.sinks, Role::Histogram);
    let parts = rows.scalars.parts;
    let mut k = rows.scalars.k;
    if comptime!(rows.config.order.nan_wins) {
        k = select(total(rows, &histogram, row, NANS, parts) > 0, 1usize, k);
    }
    let mut digit = 0usize;
    let mut above = 0usize;
    for next in range_stepped(1usize, NANS, int::opaque_one()) {
        let reaching = total(rows, &histogram, row, next, parts);
        digit += usize::cast_from(reaching >= k);
        above = max(above, select(reaching >= k, 0usize, reaching));
    }
    if live && rows.member() == 0 {
        let prefixes = with_role(&rows.sinks, Role::KeyPrefix);
        let (start, _) = digit_start(rows, prefix(rows, prefixes.number::<Key>(row)), digit);
        prefixes.put::<Key>(row, start);
        histogram.put::<usize>(bin_at(rows, row, COUNTS, 0usize), digit);
        histogram.put::<usize>(bin_at(rows, row, COUNTS, 1usize), k - above);
    }
}

#[cube]
pub(super) fn gather(rows: &Rows, row: usize, part: usize, live: bool) {
    let line = rows.line(row);
    let histogram = with_role(&rows.sources, Role::Histogram);
    let kth = with_role(&rows.sources, Role::KeyPrefix).number::<Key>(row);
    let digit = histogram.number::<usize>(bin_at(rows, row, COUNTS, 0usize));
    let quota = histogram.number::<usize>(bin_at(rows, row, COUNTS, 1usize));
    let threshold = Threshold { low: kth, high: kth, quota };
    let above = total(rows, &histogram, row, digit + 1, part);
    let mut passed = Passed { above, within: total(rows, &histogram, row, digit, part) - above };
    let (tiles, first) = share(rows, part);
    for tile in range_stepped(0usize, tiles, int::opaque_one()) {
        let entry = first + tile * comptime!(rows.config.layout.team.size * TILE_KEYS);
        rows.prefetch(&line, entry + TILES_AHEAD * TILE_KEYS, TILE_KEYS);
        collect(
            rows,
            &line,
            &rows.keys(&line, entry, TILE_KEYS),
            entry,
            &threshold,
            &mut passed,
            live,
        );
    }
}
