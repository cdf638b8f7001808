//! The parallel reader: vectors run along the reduced axis, and a team's units take them in turn.
//!
//! Two units read a row of 26, in tiles of 2 vectors of 4 lanes:
//!
//! ```text
//!          tile           single   edge
//! unit 0   0..4   8..12   16..20   24..26
//! unit 1   4..8  12..16   20..24
//! ```

use cubecl::prelude::*;
use cubefold_tile::{Bounds, State, Width, Window, int, lanes, set_width};

use super::loader::{TileLoader, absorb_edge, absorb_single, absorb_tile};
use crate::config::{LoadConfig, Regime};
use crate::index::{FIRST_INPUT, IterSpace, Offsets, POSITION, Run, Task, strided_count};
use crate::op::{Index, Indices};

/// One member's share of a stretch of elements: whole tiles, then single whole vectors, and last
/// the ragged vectors at its ends.
#[derive(CubeType, Clone, Debug)]
pub struct Row {
    /// The number of whole tiles.
    pub tiles: usize,
    /// The number of whole vectors after them.
    pub singles: usize,
    /// The number of ragged vectors.
    pub edges: usize,
    /// The distance between the vectors of a tile.
    pub step: Offsets,
    /// Lane 0 of vector 0, which lies `window.first` elements before the stretch.
    origin: Offsets,
    /// The distance between consecutive vectors.
    vector_strides: Offsets,
    /// The stretch, in lanes from `origin`.
    window: Window,
    /// This member's first whole vector.
    first: usize,
    /// This member's number of whole vectors.
    whole: usize,
    /// The vectors that the stretch touches.
    vectors: usize,
    #[cube(comptime)]
    load: LoadConfig,
}

#[cube]
impl Row {
    /// The share of `rank` in the `len` elements from `start`, which are `strides` apart.
    pub fn new(
        start: &Offsets,
        strides: &Offsets,
        len: usize,
        rank: usize,
        #[comptime] load: LoadConfig,
    ) -> Row {
        let alignment = comptime!(if load.regime == Regime::PeeledRows { load.width } else { 1 });
        let phase = int::rem::<usize>(start.of(FIRST_INPUT), alignment);
        let end = int::add::<usize>(phase, len);
        let heads = int::min::<usize>(phase, 1usize);
        let first = int::add::<usize>(heads, rank);
        let whole = strided_count(int::div::<usize>(end, load.width), first, load.span_units);
        let tiles = int::div::<usize>(whole, load.tile);
        let vectors = int::div_ceil::<usize>(end, load.width);
        // The head is read last, as if it followed the tail.
        let all = strided_count(int::add::<usize>(vectors, heads), first, load.span_units);
        Row {
            tiles,
            singles: int::rem::<usize>(whole, load.tile),
            edges: all - whole,
            step: strides.times(comptime!(load.width * load.span_units)),
            origin: start.step(strides, int::sub::<usize>(0usize, phase)),
            vector_strides: strides.times(load.width),
            window: Window { first: phase, end },
            first,
            whole,
            vectors,
            load,
        }
    }

    fn whole_vector(&self, iteration: usize) -> Offsets {
        self.origin.step(&self.vector_strides, self.first).step(&self.step, iteration)
    }

    /// Where tile `tile` starts.
    pub fn tile(&self, tile: usize) -> Offsets {
        self.whole_vector(int::mul::<usize>(tile, comptime!(self.load.tile)))
    }

    /// Where single vector `single` starts.
    pub fn single(&self, single: usize) -> Offsets {
        self.whole_vector(self.whole - self.singles + single)
    }

    /// Where ragged vector `edge` starts, and its lanes in range.
    pub fn edge(&self, edge: usize) -> (Offsets, Window) {
        let load = comptime!(self.load);
        let iteration = self.whole + edge;
        let number = int::add::<usize>(self.first, int::mul::<usize>(iteration, load.span_units));
        if comptime!(load.regime == Regime::PeeledRows) {
            let is_head = number == self.vectors;
            let number = select(is_head, 0usize, number);
            let first = select(is_head, self.window.first, 0usize);
            let window = Window { first, end: self.window.end - number * load.width };
            (self.origin.step(&self.vector_strides, number), window)
        } else {
            let window = Window::leading(self.window.end - number * load.width);
            (self.origin.step(&self.vector_strides, number), window)
        }
    }
}

/// Folds `row` onto `total`, a state declared with `let mut`. `lanes` holds how far each
/// lane's position lies past that of the first.
#[cube]
pub(crate) fn fold_row<F: TileLoader>(total: &mut State, loader: &F, row: &Row, lanes: Indices) {
    let load = comptime!(row.load);
    if load.leftovers_first {
        fold_leftovers::<F>(total, loader, row, lanes);
        fold_tiles::<F>(total, loader, row, lanes);
    } else {
        fold_tiles::<F>(total, loader, row, lanes);
        // Closing a run costs a combine, which a row of whole tiles can do without.
        if row.singles + row.edges > 0 {
            fold_leftovers::<F>(total, loader, row, lanes);
        }
    }
}

#[cube]
fn fold_tiles<F: TileLoader>(total: &mut State, loader: &F, row: &Row, lanes: Indices) {
    let load = comptime!(row.load);
    for number in 0..Run::count(row.tiles, load) {
        let run = Run::new(number, row.tiles, load);
        let mut state = open(total, load);
        for tile in range_stepped(run.first, run.end, int::opaque_one()) {
            let next = absorb_tile::<F>(&state, loader, &row.tile(tile), &row.step, lanes, load);
            state.assign(&next);
        }
        close(total, &state, load);
    }
}

#[cube]
fn fold_leftovers<F: TileLoader>(total: &mut State, loader: &F, row: &Row, lanes: Indices) {
    let load = comptime!(row.load);
    let mut state = open(total, load);
    for single in range_stepped(0usize, row.singles, int::opaque_one()) {
        let next = absorb_single::<F>(&state, loader, &row.single(single), lanes, load);
        state.assign(&next);
    }
    if comptime!(load.width > 1 && load.bounds != Bounds::Unchecked) {
        // There are two at most, and a loop over them would cost a short row dearly.
        #[unroll]
        for edge in 0..comptime!(1 + usize::from(load.regime == Regime::PeeledRows)) {
            if row.edges > edge {
                let (at, window) = row.edge(edge);
                let next = absorb_edge::<F>(&state, loader, &at, window, lanes, load);
                state.assign(&next);
            }
        }
    }
    close(total, &state, load);
}

/// An op that rounds folds each run apart, so that no chain of additions grows long.
#[cube]
fn open(total: &mut State, #[comptime] load: LoadConfig) -> State {
    if comptime!(load.run.is_some()) {
        State::identity(load.table.combiner, total.width())
    } else {
        total.part(0usize, total.slots())
    }
}

#[cube]
fn close(total: &mut State, state: &State, #[comptime] load: LoadConfig) {
    let apart = comptime!(load.run.is_some());
    let next = if apart { total.combine(state, load.table.combiner) } else { state.clone() };
    total.assign(&next);
}

/// How far the position of each of [`Width`] lanes lies past that of the first.
#[cube]
pub(crate) fn lane_positions(space: &IterSpace) -> Indices {
    lanes::numbered::<Index, Width>()
        * Indices::new(Index::cast_from(space.span.strides.of(POSITION)))
}

/// Folds this member's share of the first cell of `task`. The lanes are not merged yet.
#[cube]
pub(crate) fn fold_cell<F: TileLoader>(
    loader: &F,
    space: &IterSpace,
    task: &Task,
    #[comptime] load: LoadConfig,
) -> State {
    set_width(load.width);
    let lane_positions = lane_positions(space);
    let mut total = State::identity(load.table.combiner, load.width);
    for iteration in 0..task.lines {
        let start = space.line(&task.origin, task, iteration, load);
        let row = Row::new(&start, &space.span.strides, task.span_len, task.rank, load);
        fold_row::<F>(&mut total, loader, &row, lane_positions);
    }
    total
}
