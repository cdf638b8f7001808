//! Selecting from a row that several teams share, by settling the k-th key a digit at a time.
//!
//! A round is two launches. Counts stay in registers, so there are no atomics to contend for, and
//! the time does not depend on the data.

use cubecl::prelude::*;
use cubefold_tile::{Monoid, State, Width, int, monoid, set_width};

use super::band::{Band, Counts, Passed, collect, count_from, team_sum};
use super::key::{greatest, least, wrapping_type};
use super::rows::{Role, Rows, port, repeated};
use super::{Order, TILE};
use crate::op::{Index, Key};

/// Two bits would take more reads, and four more comparisons than a read leaves time for.
pub(crate) const DIGIT_BITS: usize = 3;
const DIGITS: usize = 1 << DIGIT_BITS;
/// A row's tallies hold, for each part, the keys that reach each digit and the one after the last,
/// and then its NaNs. After those come the digit that was settled and the quota.
const NANS: usize = DIGITS + 1;
const COUNTS: usize = NANS + 1;
/// The tiles that a CPU asks for before it reads them.
const TILES_AHEAD: usize = 64;

/// The tallies of a row of `parts` parts.
#[cube]
pub(crate) fn tally_len(parts: usize) -> usize {
    COUNTS * parts + 2
}

fn counts_in_use(order: Order) -> usize {
    if order.nan_wins { COUNTS } else { NANS }
}

#[cube]
fn tally_at(rows: &Rows, row: usize, count: usize, part: usize) -> usize {
    row * tally_len(rows.sweep.parts) + count * rows.sweep.parts + part
}

/// The least key that the k-th can be, as the rounds before this one left it.
#[cube]
fn floor(rows: &Rows, stored: Key) -> Key {
    let order = comptime!(rows.recipe.order);
    select(rows.sweep.shift + DIGIT_BITS == comptime!(order.bits()), least(order), stored)
}

/// The least key with `digit`, and whether there is one.
#[cube]
fn digit_start(rows: &Rows, floor: Key, digit: usize) -> (Key, bool) {
    let define!(Wrapping) = wrapping_type();
    let shift = Wrapping::cast_from(rows.sweep.shift);
    let floor = Wrapping::cast_from(floor);
    let last = (Wrapping::cast_from(greatest(comptime!(rows.recipe.order))) - floor) >> shift;
    let digit = Wrapping::cast_from(digit);
    (Key::cast_from(floor + (digit << shift)), digit <= last)
}

/// The tiles of each member in `part`, and where this member's first starts.
#[cube]
fn share(rows: &Rows, part: usize) -> (usize, usize) {
    let team = comptime!(rows.recipe.layout.team.size);
    let start = part * rows.sweep.task_len;
    // The members of a team must agree, and a compiler must see that they do.
    let len = if comptime!(team == 1) {
        min(rows.sweep.task_len, rows.sweep.len - start)
    } else {
        rows.sweep.task_len
    };
    (len.div_ceil(comptime!(team * TILE)), start + rows.member() * TILE)
}

#[cube]
pub(super) fn count(rows: &Rows, row: usize, part: usize, live: bool) {
    let recipe = comptime!(rows.recipe);
    let used = comptime!(counts_in_use(recipe.order));
    let line = rows.line(row);
    let floor = floor(rows, port(&rows.sources, Role::Floors).number::<Key>(row));
    let mut bounds = Sequence::<Key>::new();
    let mut exist = Sequence::<bool>::new();
    #[unroll]
    for digit in 0..NANS {
        let (start, exists) = digit_start(rows, floor, digit);
        bounds.push(start);
        exist.push(exists);
    }
    bounds.push(greatest(recipe.order));
    exist.push(true.runtime());

    set_width(recipe.lanes);
    let mut counts = repeated(Counts::new(0u32), used);
    let (tiles, first) = share(rows, part);
    for tile in range_stepped(0usize, tiles, int::opaque_one()) {
        let entry = first + tile * comptime!(recipe.layout.team.size * TILE);
        rows.prefetch(&line, entry + TILES_AHEAD * TILE, TILE);
        let keys = rows.keys(&line, entry, TILE);
        let mut next = State::empty();
        #[unroll]
        for at in 0..used {
            next.push(count_from(counts.get::<u32, Width>(at), &keys, bounds[at]));
        }
        counts.assign(&next);
    }
    #[unroll]
    for at in 0..used {
        set_width(recipe.lanes);
        let own = monoid::fold_lanes::<u32, Width>(Monoid::Sum, counts.get::<u32, Width>(at));
        let total = team_sum::<u32>(select(exist[at], own, 0u32), recipe.layout);
        if live && rows.member() == 0 {
            port(&rows.sinks, Role::Tallies).put::<u32>(tally_at(rows, row, at, part), total);
        }
    }
}

/// Count number `count`, added over the first `parts` parts. A collective.
#[cube]
fn total(
    rows: &Rows,
    tallies: &crate::engine::Port,
    row: usize,
    count: usize,
    parts: usize,
) -> usize {
    let layout = comptime!(rows.recipe.layout);
    let mut own = Index::from_int(0);
    for part in range_stepped(rows.member(), parts, layout.team.size) {
        own += tallies.number::<Index>(tally_at(rows, row, count, part));
    }
    usize::cast_from(team_sum::<Index>(own, layout))
}

#[cube]
pub(super) fn narrow(rows: &Rows, row: usize, live: bool) {
    let tallies = port(&rows.sinks, Role::Tallies);
    let parts = rows.sweep.parts;
    let mut k = rows.sweep.k;
    if comptime!(rows.recipe.order.nan_wins) {
        k = select(total(rows, &tallies, row, NANS, parts) > 0, 1usize, k);
    }
    let mut digit = 0usize;
    let mut above = 0usize;
    for next in range_stepped(1usize, NANS, int::opaque_one()) {
        let reaching = total(rows, &tallies, row, next, parts);
        digit += usize::cast_from(reaching >= k);
        above = max(above, select(reaching >= k, 0usize, reaching));
    }
    if live && rows.member() == 0 {
        let floors = port(&rows.sinks, Role::Floors);
        let (start, _) = digit_start(rows, floor(rows, floors.number::<Key>(row)), digit);
        floors.put::<Key>(row, start);
        tallies.put::<usize>(tally_at(rows, row, COUNTS, 0usize), digit);
        tallies.put::<usize>(tally_at(rows, row, COUNTS, 1usize), k - above);
    }
}

#[cube]
pub(super) fn gather(rows: &Rows, row: usize, part: usize, live: bool) {
    let line = rows.line(row);
    let tallies = port(&rows.sources, Role::Tallies);
    let kth = port(&rows.sources, Role::Floors).number::<Key>(row);
    let digit = tallies.number::<usize>(tally_at(rows, row, COUNTS, 0usize));
    let quota = tallies.number::<usize>(tally_at(rows, row, COUNTS, 1usize));
    let band = Band { low: kth, high: kth, quota };
    let above = total(rows, &tallies, row, digit + 1, part);
    let mut passed = Passed { above, within: total(rows, &tallies, row, digit, part) - above };
    let (tiles, first) = share(rows, part);
    for tile in range_stepped(0usize, tiles, int::opaque_one()) {
        let entry = first + tile * comptime!(rows.recipe.layout.team.size * TILE);
        rows.prefetch(&line, entry + TILES_AHEAD * TILE, TILE);
        collect(rows, &line, &rows.keys(&line, entry, TILE), entry, &band, &mut passed, live);
    }
}
