//! A row op on a GPU. A team loads a row into its registers once, and visits it there.
//!
//! Two units hold a row of 20, in 3 vectors of 4 lanes each:
//!
//! ```text
//!          sure             checked
//! unit 0   0..4   8..12     16..20
//! unit 1   4..8  12..16     (0..4 again, which counts for nothing)
//! ```
//!
//! Along a row, a unit folds its lanes one by one, so it has one state to merge with its team's.
//! The compiler keeps what two visits both compute, such as a softmax's exponentials.

use cubecl::prelude::*;
use cubefold_tile::{State, int, member_of, merge_team, set_width};

use super::config::{Action, Visit};
use super::operands::{Operands, added, joined};
use crate::config::LoadConfig;
use crate::index::{Offsets, Task};
use crate::op::{self, Index, Indices, Item};
use crate::readers::{TileLoader, TileLoaderExpand, item};

/// The most items that an op absorbs at once.
const MOST_ITEMS: usize = 16;

/// The vectors of a task that fall to one unit.
#[derive(CubeType)]
struct Share {
    /// The distance from the start of a row to each.
    offsets: Sequence<Offsets>,
    /// Whether each is in range.
    in_range: Sequence<bool>,
    #[cube(comptime)]
    sure: usize,
}

#[cube]
impl Share {
    fn new(
        operands: &Operands,
        task: &Task,
        #[comptime] vectors: usize,
        #[comptime] sure: usize,
    ) -> Share {
        let (space, config) = (&operands.space, comptime!(operands.config));
        let lane_len = comptime!(if config.along_rows() { config.load.width } else { 1 });
        let (step, zero) = (space.span.strides.times(lane_len), space.origin.times(0usize));
        let has_lines = space.lines.len().comptime();
        let per_line = int::div::<usize>(space.span.len, lane_len);
        let all = int::mul::<usize>(int::div::<usize>(task.span_len, lane_len), space.split.lines);
        let (mut offsets, mut in_range) = (Sequence::new(), Sequence::new());
        #[unroll]
        for k in 0..vectors {
            let number = int::add::<usize>(task.rank, comptime!(k * config.load.span_units));
            in_range.push(number < all);
            let number =
                if comptime!(k < sure) { number } else { select(number < all, number, 0usize) };
            offsets.push(if comptime!(has_lines > 0) {
                zero.step(&step, number % per_line).seek(&space.lines, number / per_line, 0usize)
            } else {
                zero.step(&step, number)
            });
        }
        Share { offsets, in_range, sure }
    }

    fn place(&self, row: &Offsets, #[comptime] k: usize) -> Offsets {
        row.step(self.offsets.index(k), 1usize)
    }

    /// `held`, with the sources of `row` that `visit` is the first to read.
    fn load(
        &self,
        operands: &Operands,
        row: &Offsets,
        held: &Sequence<State>,
        #[comptime] visit: Visit,
    ) -> Sequence<State> {
        let (space, load) = (&operands.space, comptime!(operands.config.load));
        let loaded = held.index(0usize).slots().comptime();
        let loader =
            operands.loader(loaded, comptime!(visit.tensors.saturating_sub(loaded)), false);
        let lane_len = comptime!(if load.regime.is_parallel() { load.width } else { 1 });
        let step = space.span.strides.times(comptime!(lane_len * load.span_units));
        // The sure vectors of one line are evenly spaced, which saves finding each.
        let lines = space.lines.len().comptime();
        let even = comptime!(if lines == 0 { self.sure } else { 0 });
        let tile = loader.tile(
            &self.place(row, 0usize),
            &step,
            comptime!(LoadConfig { tile: even, ..load }),
        );
        let mut more = Sequence::new();
        #[unroll]
        for k in 0..held.len() {
            if comptime!(k < even) {
                more.push(joined(held.index(k), tile.index(k)));
            } else {
                let single = comptime!(LoadConfig { tile: 1, ..load });
                let own = loader.tile(&self.place(row, k), &step, single);
                more.push(joined(held.index(k), own.index(0usize)));
            }
        }
        more
    }

    /// The items of vector `k`: one for each of its lanes along a row, and else itself.
    fn items(
        &self,
        operands: &Operands,
        row: &Offsets,
        held: &Sequence<State>,
        known: &State,
        #[comptime] k: usize,
    ) -> Sequence<Item> {
        let config = comptime!(operands.config);
        let count = comptime!(if config.along_rows() { config.load.width } else { 1 });
        let width = comptime!(config.load.width / count);
        let mut items = Sequence::new();
        #[unroll]
        for lane in 0..count {
            let own = State::pick(&seq![held.index(k).clone()], lane, 1usize, width);
            let at = self.place(row, k).step(&operands.space.span.strides, lane);
            set_width(width);
            items.push(item(&joined(&own, known), &at, Indices::new(Index::from_int(0))));
        }
        items
    }

    /// This unit's state of `row`.
    fn fold(
        &self,
        operands: &Operands,
        row: &Offsets,
        held: &Sequence<State>,
        known: &State,
        #[comptime] visit: Visit,
    ) -> State {
        let config = comptime!(operands.config);
        let count = comptime!(if config.along_rows() { config.load.width } else { 1 });
        let (width, sure) = (comptime!(config.load.width / count), comptime!(self.sure));
        let per_tile = comptime!((MOST_ITEMS / count).max(1));
        let mut state = State::identity(visit.table.combiner, width);
        #[unroll]
        for number in 0..comptime!(sure.div_ceil(per_tile)) {
            let mut tile = Sequence::new();
            #[unroll]
            for k in comptime!(number * per_tile)..comptime!(sure.min((number + 1) * per_tile)) {
                let items = self.items(operands, row, held, known, k);
                #[unroll]
                for lane in 0..count {
                    tile.push(items.index(lane).clone());
                }
            }
            let next = op::absorb(visit.table, &state, &tile);
            state.assign(&next);
        }
        #[unroll]
        for k in sure..held.len() {
            let size!(N) = width;
            let next = op::absorb(visit.table, &state, &self.items(operands, row, held, known, k));
            let next = next.or_else(Vector::<bool, N>::new(self.in_range[k]), &state);
            state.assign(&next);
        }
        state
    }

    /// The results of the map for vector `k`.
    fn map(
        &self,
        operands: &Operands,
        row: &Offsets,
        held: &Sequence<State>,
        known: &State,
        #[comptime] k: usize,
    ) -> State {
        let items = self.items(operands, row, held, known, k);
        let mut results = Sequence::<State>::new();
        #[unroll]
        for lane in 0..items.len() {
            results.push(op::apply(items.index(lane)));
        }
        State::pick(&results, 0usize, 1usize, comptime!(operands.config.load.width))
    }
}

/// Carries out a pass in which a unit holds `vectors` vectors, of which `sure` are in range.
#[cube]
pub(super) fn run(operands: &Operands, #[comptime] vectors: usize, #[comptime] sure: usize) {
    let (space, config) = (&operands.space, comptime!(operands.config));
    let unit = UNIT_POS as usize;
    let number = space.task_number(CUBE_POS, unit, 0usize, config.layout);
    let task = space.locate(number, member_of(unit, config.layout.team), config.load);
    let share = Share::new(operands, &task, vectors, sure);
    if comptime!(config.totals == 0) {
        visit_all(operands, &share, &task.origin, task.cells > 0, task.rank);
    } else {
        // A team keeps the totals of all the rows of its task in registers too.
        let mut totals = Sequence::<State>::new();
        #[unroll]
        for _ in 0..vectors {
            #[allow(unused_mut, reason = "it makes variables of the slots")]
            let mut zeros = operands.totals().zeros(config.load.width);
            totals.push(zeros.clone());
        }
        for row in range_stepped(0usize, space.split.block_len, int::opaque_one()) {
            let live = row < task.cells;
            let origin = task.origin.step(&space.cells.strides, select(live, row, 0usize));
            let terms = visit_all(operands, &share, &origin, live, task.rank);
            if live {
                #[unroll]
                for k in 0..vectors {
                    let sum = added(totals.index(k), terms.index(k));
                    totals.index_mut(k).assign(&sum);
                }
            }
        }
        let origin = task.origin.step(&space.part_strides, number);
        #[unroll]
        for k in 0..vectors {
            if share.in_range[k] {
                operands.totals().whole(&share.place(&origin, k), totals.index(k));
            }
        }
    }
}

/// Visits `row`, writes its results if it is `live`, and gives the terms of its totals.
#[cube]
fn visit_all(
    operands: &Operands,
    share: &Share,
    row: &Offsets,
    live: bool,
    rank: usize,
) -> Sequence<State> {
    let config = comptime!(operands.config);
    let width = comptime!(if config.along_rows() { 1 } else { config.load.width });
    let mut known = State::empty();
    known.extend(&operands.read_rows(row, width, width));
    // Each entry is what a unit holds once one more visit has loaded its sources.
    let (mut loaded, mut nothing) = (Sequence::<Sequence<State>>::new(), Sequence::new());
    #[unroll]
    for _ in 0..share.offsets.len() {
        nothing.push(State::empty());
    }
    loaded.push(nothing);

    let mut terms = Sequence::new();
    #[unroll]
    for at in 0..comptime!(config.visit_count()) {
        let visit = comptime!(config.visit(at));
        let held = share.load(operands, row, loaded.index(at), visit);
        op::enter_phase(visit.phase);
        set_width(width);
        if comptime!(visit.action == Action::MapRows) {
            let index = Indices::new(Index::from_int(0));
            let results = op::apply(&Item { inputs: known.clone(), index });
            known.extend(&results);
        } else if comptime!(visit.action == Action::Fold) {
            let own = share.fold(operands, row, &held, &known, visit);
            let state = merge_team(&own, visit.table.combiner, config.layout);
            let extents = op::extents(0usize, operands.space.count, width);
            known.extend(&op::finish(visit.table, &state, &extents, 0usize, false));
        } else {
            let mut results = Sequence::<State>::new();
            #[unroll]
            for k in 0..held.len() {
                results.push(share.map(operands, row, &held, &known, k));
                terms.push(results.index(k).part(config.element_sinks, config.totals));
            }
            if live {
                #[unroll]
                for k in 0..held.len() {
                    if comptime!(k < share.sure) || share.in_range[k] {
                        operands.outputs().whole(&share.place(row, k), results.index(k));
                    }
                }
            }
        }
        loaded.push(held);
    }
    if live && rank == 0 {
        operands.write_rows(row, width, &known);
    }
    terms
}
