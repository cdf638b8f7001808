//! Selecting from a row whose keys a team can hold, by bisecting on the value of the k-th.

use cubecl::prelude::*;
use cubefold_tile::{Bank, Monoid, Space, State, Width, int, monoid, set_width};

use super::config::TILE_KEYS;
use super::key::{greatest, halfway, least};
use super::rows::{Rows, repeated};
use super::threshold::{Counts, Passed, Threshold, collect, count_from, team_sum};
use crate::op::Key;

/// The tiles that a CPU asks for before it reads them, since chunks lie anywhere.
const TILES_AHEAD: usize = 16;
/// The tiles that a CPU counts side by side, so that no add waits for another.
const CHAINS: usize = 4;

/// This member's keys.
#[derive(CubeType)]
struct Held {
    bank: Bank,
    /// The tiles in use, in groups of `chains`.
    groups: usize,
    #[cube(comptime)]
    chains: usize,
}

#[cube]
impl Held {
    /// The team's keys that reach `low`. A collective.
    fn count(&self, rows: &Rows, low: Key) -> u32 {
        let config = comptime!(rows.config);
        let chains = comptime!(self.chains);
        set_width(config.lanes);
        let mut counts = repeated(Counts::new(0u32), chains);
        for group in range_stepped(0usize, self.groups, int::opaque_one()) {
            let mut next = State::empty();
            #[unroll]
            for chain in 0..chains {
                let tile = self.bank.get(group * chains + chain);
                next.push(count_from(counts.get::<u32, Width>(chain), &tile, low));
            }
            counts.assign(&next);
        }
        let mut total = counts.get::<u32, Width>(0usize);
        #[unroll]
        for chain in 1..chains {
            total += counts.get::<u32, Width>(chain);
        }
        team_sum::<u32>(monoid::fold_lanes::<u32, Width>(Monoid::Sum, total), config.layout)
    }
}

#[cube]
pub(super) fn bisect(rows: &Rows, row: usize, live: bool, #[comptime] most_tiles: usize) {
    let config = comptime!(rows.config);
    let order = config.order;
    // A unit on its own can start from the range of its keys and stop early; a team keeps in step.
    let solo = comptime!(config.layout.team.size == 1);
    let chains = comptime!(most_tiles.min(CHAINS));
    let line = rows.line(row);
    let len = rows.space.span.len;
    let first = int::mul::<usize>(rows.member(), TILE_KEYS);
    let tiles = if comptime!(most_tiles == 1) { 1usize.runtime() } else { len.div_ceil(TILE_KEYS) };
    let groups = int::div_ceil::<usize>(tiles, chains);

    set_width(config.lanes);
    let padding = Vector::<Key, Width>::new(least(order));
    let like = repeated(padding, comptime!(TILE_KEYS / config.lanes));
    let mut bank = Bank::new(&like, most_tiles, Space::Unit);
    let mut lows = Vector::<Key, Width>::new(greatest(order));
    let mut highs = padding;
    for tile in 0..tiles {
        rows.prefetch(&line, (tile + TILES_AHEAD) * TILE_KEYS, TILE_KEYS);
        let keys = rows.keys(&line, first + tile * TILE_KEYS, TILE_KEYS);
        bank.set(tile, &keys);
        #[unroll]
        for slot in 0..comptime!(if solo { TILE_KEYS / config.lanes } else { 0 }) {
            let key = keys.get::<Key, Width>(slot);
            lows = select_many(key.greater_than(&padding), min(lows, key), lows);
            highs = max(highs, key);
        }
    }
    for tile in tiles..groups * chains {
        bank.set(tile, &like);
    }
    let held = Held { bank, groups, chains };

    let mut low = least(order);
    let mut high = greatest(order);
    let mut probe = halfway(low, high);
    if solo {
        high = monoid::fold_lanes::<Key, Width>(Monoid::Max, highs);
        probe = min(monoid::fold_lanes::<Key, Width>(Monoid::Min, lows), high);
    }
    let mut k = rows.scalars.k as u32;
    if order.nan_wins {
        k = select(held.count(rows, greatest(order)) > 0, 1u32, k);
    }
    let mut reaching = len as u32;
    let mut above = 0u32;
    for _ in range_stepped(0usize, comptime!(order.bits() + usize::from(solo)), int::opaque_one()) {
        #[allow(clippy::collapsible_if, reason = "a team's kernel must have no branch here at all")]
        if solo {
            if low == high || reaching == above + 1 {
                break;
            }
        }
        let count = held.count(rows, probe);
        let enough = count >= k;
        low = select(enough, probe, low);
        reaching = select(enough, count, reaching);
        high = select(enough, high, int::sub::<Key>(probe, Key::from_int(1)));
        above = select(enough, above, count);
        probe = halfway(low, high);
    }

    let threshold = Threshold { low, high, quota: (k - above) as usize };
    let mut passed = Passed { above: 0usize, within: 0usize };
    for tile in 0..tiles {
        collect(
            rows,
            &line,
            &held.bank.get(tile),
            first + tile * TILE_KEYS,
            &threshold,
            &mut passed,
            live,
        );
    }
}
