//! The parallel reader: vectors run along the reduced axis.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, State, Width, Window, int, lanes, set_width};

use super::feed::{Feed, absorb_edge, absorb_single, absorb_tile};
use super::walk::turns;
use super::{Arrangement, Offsets, POSITION, Reading, Run, Task, Walk};
use crate::op::{FoldTable, Index, Indices};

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
    reading: Reading,
}

#[cube]
impl Row {
    /// The share of `way` in the `len` elements from `start`, which are `strides` apart.
    pub fn new(
        start: &Offsets,
        strides: &Offsets,
        len: usize,
        way: usize,
        #[comptime] reading: Reading,
    ) -> Row {
        let alignment =
            comptime!(if reading.arrangement == Arrangement::Peeled { reading.width } else { 1 });
        let phase = int::rem::<usize>(start.of(comptime!(POSITION + 1)), alignment);
        let end = int::add::<usize>(phase, len);
        let heads = int::min::<usize>(phase, 1usize);
        let first = int::add::<usize>(heads, way);
        let whole = turns(int::div::<usize>(end, reading.width), first, reading.span_ways);
        let tiles = int::div::<usize>(whole, reading.tile);
        let vectors = int::div_ceil::<usize>(end, reading.width);
        // The head is read last, as if it followed the tail.
        let all = turns(int::add::<usize>(vectors, heads), first, reading.span_ways);
        Row {
            tiles,
            singles: int::rem::<usize>(whole, reading.tile),
            edges: all - whole,
            step: strides.times(comptime!(reading.width * reading.span_ways)),
            origin: start.step(strides, int::sub::<usize>(0usize, phase)),
            vector_strides: strides.times(reading.width),
            window: Window { first: phase, end },
            first,
            whole,
            vectors,
            reading,
        }
    }

    fn whole_vector(&self, turn: usize) -> Offsets {
        self.origin.step(&self.vector_strides, self.first).step(&self.step, turn)
    }

    /// Where tile `tile` starts.
    pub fn tile(&self, tile: usize) -> Offsets {
        self.whole_vector(int::mul::<usize>(tile, comptime!(self.reading.tile)))
    }

    /// Where single vector `single` starts.
    pub fn single(&self, single: usize) -> Offsets {
        self.whole_vector(self.whole - self.singles + single)
    }

    /// Where ragged vector `edge` starts, and its lanes in range.
    pub fn edge(&self, edge: usize) -> (Offsets, Window) {
        let reading = comptime!(self.reading);
        let turn = self.whole + edge;
        let number = int::add::<usize>(self.first, int::mul::<usize>(turn, reading.span_ways));
        if comptime!(reading.arrangement == Arrangement::Peeled) {
            let is_head = number == self.vectors;
            let number = select(is_head, 0usize, number);
            let first = select(is_head, self.window.first, 0usize);
            let window = Window { first, end: self.window.end - number * reading.width };
            (self.origin.step(&self.vector_strides, number), window)
        } else {
            let window = Window::leading(self.window.end - number * reading.width);
            (self.origin.step(&self.vector_strides, number), window)
        }
    }
}

/// Folds `row` onto `total`, a state declared with `let mut`.
#[cube]
pub(crate) fn fold_row<F: Feed>(
    total: &mut State,
    feed: &F,
    row: &Row,
    lane_positions: Indices,
    #[comptime] table: FoldTable,
    #[comptime] reading: Reading,
) {
    if reading.leftovers_first {
        fold_leftovers::<F>(total, feed, row, lane_positions, table, reading);
        fold_tiles::<F>(total, feed, row, lane_positions, table, reading);
    } else {
        fold_tiles::<F>(total, feed, row, lane_positions, table, reading);
        // Closing a run costs a combine, which a row of whole tiles can do without.
        if row.singles + row.edges > 0 {
            fold_leftovers::<F>(total, feed, row, lane_positions, table, reading);
        }
    }
}

#[cube]
fn fold_tiles<F: Feed>(
    total: &mut State,
    feed: &F,
    row: &Row,
    lane_positions: Indices,
    #[comptime] table: FoldTable,
    #[comptime] reading: Reading,
) {
    let apart = comptime!(reading.run.is_some());
    for number in 0..Run::count(row.tiles, reading) {
        let run = Run::new(number, row.tiles, reading);
        let mut state = open(total, table, apart);
        for tile in range_stepped(run.first, run.end, int::opaque_one()) {
            let next = absorb_tile::<F>(
                &state,
                feed,
                &row.tile(tile),
                &row.step,
                lane_positions,
                table,
                reading,
            );
            state.assign(&next);
        }
        close(total, &state, table, apart);
    }
}

#[cube]
fn fold_leftovers<F: Feed>(
    total: &mut State,
    feed: &F,
    row: &Row,
    lane_positions: Indices,
    #[comptime] table: FoldTable,
    #[comptime] reading: Reading,
) {
    let apart = comptime!(reading.run.is_some());
    let mut state = open(total, table, apart);
    for single in range_stepped(0usize, row.singles, int::opaque_one()) {
        let next =
            absorb_single::<F>(&state, feed, &row.single(single), lane_positions, table, reading);
        state.assign(&next);
    }
    if comptime!(reading.width > 1 && reading.bounds != Bounds::Unchecked) {
        // There are two at most, and a loop over them would cost a short row dearly.
        #[unroll]
        for edge in 0..comptime!(1 + usize::from(reading.arrangement == Arrangement::Peeled)) {
            if row.edges > edge {
                let (at, window) = row.edge(edge);
                let next =
                    absorb_edge::<F>(&state, feed, &at, window, lane_positions, table, reading);
                state.assign(&next);
            }
        }
    }
    close(total, &state, table, apart);
}

/// An op that rounds folds each run `apart`, so that no chain of additions grows long.
#[cube]
fn open(total: &mut State, #[comptime] table: FoldTable, #[comptime] apart: bool) -> State {
    if apart {
        State::identity(table.combiner, total.width())
    } else {
        total.part(0usize, total.slots())
    }
}

#[cube]
fn close(total: &mut State, state: &State, #[comptime] table: FoldTable, #[comptime] apart: bool) {
    let next = if apart { total.combine(state, table.combiner) } else { state.clone() };
    total.assign(&next);
}

/// How far the position of each of [`Width`] lanes lies past that of the first.
#[cube]
pub(super) fn lane_positions(walk: &Walk) -> Indices {
    lanes::numbered::<Index, Width>()
        * Indices::new(Index::cast_from(walk.span.strides.of(POSITION)))
}

/// Folds this member's share of the first cell of `task`. The lanes are not merged yet.
#[cube]
pub(crate) fn fold_cell<F: Feed>(
    feed: &F,
    walk: &Walk,
    task: &Task,
    #[comptime] table: FoldTable,
    #[comptime] reading: Reading,
) -> State {
    set_width(reading.width);
    let lane_positions = lane_positions(walk);
    let mut total = State::identity(table.combiner, reading.width);
    for turn in 0..task.lines {
        let start = walk.line(&task.origin, task, turn, reading);
        let row = Row::new(&start, &walk.span.strides, task.span_len, task.way, reading);
        fold_row::<F>(&mut total, feed, &row, lane_positions, table, reading);
    }
    total
}
