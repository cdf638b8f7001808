//! Selecting a few entries of short rows, by insertion into registers, with a row in each lane.

use cubecl::prelude::*;
use cubefold_tile::{Bank, Space, State, Width, int, set_width};

use super::key::{greatest, least};
use super::rows::{Rows, lane_of, repeated};
use crate::memory::{Role, has_role};
use crate::op::{Key, Keys};

type Entries = Vector<u32, Width>;

/// The entries that a GPU unit loads at once: a sector of `f32`.
const SECTOR_LEN: usize = 8;

/// The best so far in each lane, in order, a slot each.
#[derive(CubeType)]
struct Best {
    keys: State,
    entries: State,
}

#[cube]
impl Best {
    /// Rows are read backwards, so an entry goes before its equals, and before empty slots.
    fn insert(&mut self, key: Keys, entry: usize) {
        let entry = Entries::new(entry as u32);
        let mut keys = State::empty();
        let mut entries = State::empty();
        #[unroll]
        for slot in 0..self.keys.slots() {
            let old = self.keys.get::<Key, Width>(slot);
            let placed = select_many(key.greater_equal(&old), entry, self.entry(slot));
            if comptime!(slot == 0) {
                keys.push(max(old, key));
                entries.push(placed);
            } else {
                let before = self.keys.get::<Key, Width>(comptime!(slot - 1));
                let shifts = key.greater_equal(&before);
                keys.push(max(old, min(before, key)));
                entries.push(select_many(shifts, self.entry(comptime!(slot - 1)), placed));
            }
        }
        self.keys.assign(&keys);
        self.entries.assign(&entries);
    }

    fn entry(&self, #[comptime] slot: usize) -> Entries {
        self.entries.get::<u32, Width>(slot)
    }

    /// The place of `slot` when the first `k` entries are in the order of the row.
    fn place_in_row(&self, k: usize, #[comptime] slot: usize) -> Entries {
        let mut place = Entries::new(0u32);
        #[unroll]
        for other in 0..self.keys.slots() {
            let step = Entries::new(u32::cast_from(k > other));
            place =
                select_many(self.entry(other).less_than(&self.entry(slot)), place + step, place);
        }
        place
    }
}

/// Transposes the first `lanes` vectors of `bank`, and gives where the result starts.
#[cube]
fn transpose(bank: &mut Bank, #[comptime] lanes: usize) -> usize {
    let rounds = comptime!(lanes.ilog2() as usize);
    let half = comptime!(lanes / 2);
    for round in 0..rounds {
        for at in 0..half {
            let from = round * lanes + 2 * at;
            let pair = seq![bank.get(from), bank.get(from + 1)];
            let to = (round + 1) * lanes + at;
            bank.set(to, &State::pick(&pair, 0usize, 2usize, lanes));
            bank.set(to + half, &State::pick(&pair, 1usize, 2usize, lanes));
        }
    }
    comptime!(rounds * lanes).runtime()
}

/// Reads each row along its length. A CPU transposes blocks of them, to have a row in each lane.
#[cube]
fn insert_along(best: &mut Best, rows: &Rows, first_row: usize) {
    let config = comptime!(rows.config);
    let lanes = config.lanes;
    let padding = Keys::new(least(config.order));
    let run = comptime!(if lanes == 1 { SECTOR_LEN } else { lanes });
    let runs = rows.space.span.len.div_ceil(run);
    for iteration in range_stepped(0usize, runs, int::opaque_one()) {
        let first = (runs - 1 - iteration) * run;
        if comptime!(lanes == 1) {
            let keys = rows.keys(&rows.line(first_row), first, run);
            #[unroll]
            for back in 0..run {
                let at = comptime!(run - 1 - back);
                best.insert(keys.get::<Key, Width>(at), first + at);
            }
        } else {
            let len = comptime!(lanes * (lanes.ilog2() as usize + 1));
            let mut bank = Bank::new(&State::of(padding), len, Space::Unit);
            for lane in range_stepped(0usize, lanes, int::opaque_one()) {
                let row = first_row + lane;
                rows.prefetch(&rows.line(min(row + lanes, rows.scalars.rows - 1)), first, run);
                bank.set(lane, &rows.keys(&rows.line(min(row, rows.scalars.rows - 1)), first, run));
            }
            let columns = transpose(&mut bank, lanes);
            let present = min(rows.space.span.len - first, run);
            for back in range_stepped(0usize, present, int::opaque_one()) {
                let at = present - 1 - back;
                best.insert(bank.get(columns + at).get::<Key, Width>(0usize), first + at);
            }
        }
    }
}

#[cube]
pub(super) fn insert(rows: &Rows, task: usize, live: bool, #[comptime] slots: usize) {
    let config = comptime!(rows.config);
    let lanes = config.lanes;
    // Rows that are loaded together must be adjacent, so they cannot run on past their axis.
    let stretch = if config.across { rows.space.cells.len } else { rows.scalars.rows };
    let blocks = stretch.div_ceil(lanes);
    let skipped = if config.across { task % blocks * lanes } else { task * lanes };
    let first_row = if config.across { task / blocks * stretch + skipped } else { skipped };
    let present = min(stretch - skipped, lanes);
    set_width(lanes);
    let padding = Keys::new(least(config.order));
    let mut best =
        Best { keys: repeated(padding, slots), entries: repeated(Entries::new(0u32), slots) };

    if config.across {
        let line = rows.line(first_row);
        for back in range_stepped(0usize, rows.space.span.len, int::opaque_one()) {
            let entry = rows.space.span.len - 1 - back;
            best.insert(rows.keys_across(&line, entry, present), entry);
        }
    } else {
        insert_along(&mut best, rows, first_row);
    }

    // Chunks must be listed in the order of the row, for ties among their elements.
    let lists_chunks = has_role(&rows.sinks, Role::Positions).comptime();
    let mut results = Sequence::<Entries>::new();
    let mut places = Sequence::<Entries>::new();
    if config.only_last {
        let is_nan = best.keys.get::<Key, Width>(0usize).equal(&Keys::new(greatest(config.order)));
        let mut last = best.entry(0usize);
        #[unroll]
        for slot in 1..slots {
            last = select(rows.scalars.k > slot, best.entry(slot), last);
        }
        results.push(if config.order.nan_wins {
            select_many(is_nan, best.entry(0usize), last)
        } else {
            last
        });
        places.push(Entries::new(0u32));
    } else {
        #[unroll]
        for slot in 0..slots {
            results.push(best.entry(slot));
            places.push(if lists_chunks {
                best.place_in_row(rows.scalars.k, slot)
            } else {
                Entries::new(comptime!(slot as u32))
            });
        }
    }
    for lane in range_stepped(0usize, select(live, present, 0usize), int::opaque_one()) {
        let line = rows.line(first_row + lane);
        #[unroll]
        for at in 0..results.len() {
            if rows.scalars.k > at {
                set_width(lanes);
                let place = lane_of::<u32, Width>(places[at], lane) as usize;
                rows.emit_entry(&line, place, lane_of::<u32, Width>(results[at], lane) as usize);
            }
        }
    }
}
