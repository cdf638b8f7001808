//! The perpendicular reader: vectors run along a kept axis, one cell in each lane.

use cubecl::prelude::*;
use cubefold_tile::{Bank, Bounds, Space, State, Width, Window, int, lanes, set_width};

use super::feed::{PortFeed, absorb_edge, absorb_tile};
use super::walk::turns;
use super::{Arrangement, Blueprint, Offsets, Reading, Run, Task, Walk};
use crate::op::{FoldTable, Index, Indices};

/// One member's share of a block of columns: its rows, taken a tile at a time.
#[derive(CubeType, Clone, Debug)]
#[expand(derive(Clone))]
pub struct Columns {
    /// The number of tiles; the last may have fewer rows.
    pub tiles: usize,
    /// The leading tiles that have all their rows, each as wide as the block.
    pub full_tiles: usize,
    /// The leading vectors that have all their cells.
    pub whole_vectors: usize,
    /// The vectors across the block; the last may have fewer cells.
    pub vectors: usize,
    /// The distance between this member's rows.
    pub step: Offsets,
    /// The distance between the vectors across the block.
    pub vector_strides: Offsets,
    rows: usize,
    cells: usize,
    /// Which of this member's rows is the short last one of a flat pass, if any is.
    short_row: usize,
    short_cells: usize,
    #[cube(comptime)]
    reading: Reading,
}

#[cube]
impl Columns {
    /// This member's share of `task`.
    pub fn new(walk: &Walk, task: &Task, #[comptime] reading: Reading) -> Columns {
        let rows = turns(task.span_len, task.way, reading.span_ways);
        let after = task.span_start + task.way + int::mul::<usize>(rows, reading.span_ways);
        let has_last = after + 1 == walk.span.len + reading.span_ways;
        let last_cells = int::excess::<usize>(walk.flat.last_len, task.first_cell);
        let short_row = select(has_last, int::excess::<usize>(rows, 1usize), rows);
        let full_rows =
            if comptime!(reading.arrangement == Arrangement::Flat) { short_row } else { rows };
        Columns {
            full_tiles: int::div::<usize>(full_rows, reading.tile),
            whole_vectors: int::div::<usize>(task.cells, reading.width),
            tiles: int::div_ceil::<usize>(rows, reading.tile),
            vectors: int::div_ceil::<usize>(task.cells, reading.width),
            step: walk.span.strides.times(reading.span_ways),
            vector_strides: walk.cells.strides.times(reading.width),
            rows,
            cells: task.cells,
            short_row,
            short_cells: int::min::<usize>(last_cells, task.cells),
            reading,
        }
    }

    /// This share, with a ragged last vector read whole if every row from `first_row` has the room.
    fn widened(&self, feed: &PortFeed, first_row: &Offsets) -> Columns {
        let reading = comptime!(self.reading);
        let last =
            self.place(first_row, int::excess::<usize>(self.rows, 1usize), self.whole_vectors);
        let has_room = feed.room(&last, 0usize) >= reading.width;
        Columns {
            tiles: self.tiles,
            full_tiles: self.full_tiles,
            whole_vectors: select(has_room, self.vectors, self.whole_vectors),
            vectors: self.vectors,
            step: self.step.clone(),
            vector_strides: self.vector_strides.clone(),
            rows: self.rows,
            cells: self.cells,
            short_row: self.short_row,
            short_cells: self.short_cells,
            reading,
        }
    }

    fn cells_in(&self, row: usize) -> usize {
        if comptime!(self.reading.arrangement == Arrangement::Flat) {
            select(row == self.short_row, self.short_cells, self.cells)
        } else {
            self.cells
        }
    }

    /// The rows `first..end` of `tile`.
    pub fn rows_of(&self, tile: usize) -> Run {
        let len = comptime!(self.reading.tile);
        let first = int::mul::<usize>(tile, len);
        Run { first, end: int::min::<usize>(first + len, self.rows) }
    }

    /// The tiles of `run` in which `vector` is read with no checks. The rest are read row by row.
    pub fn unchecked(&self, run: &Run, vector: usize) -> Run {
        let end = int::max::<usize>(int::min::<usize>(run.end, self.full_tiles), run.first);
        Run { first: run.first, end: select(vector < self.whole_vectors, end, run.first) }
    }

    /// The first row of `tile` where it is read with no checks, and the distance between its rows.
    pub fn unchecked_rows(&self, tile: usize) -> (usize, usize) {
        if comptime!(self.reading.streams) {
            (tile, self.full_tiles)
        } else {
            (self.rows_of(tile).first, 1usize.runtime())
        }
    }

    /// The lanes of `vector` that are in range in `row`.
    pub fn window(&self, row: usize, vector: usize) -> Window {
        let first = int::mul::<usize>(vector, comptime!(self.reading.width));
        Window::leading(int::excess::<usize>(self.cells_in(row), first))
    }

    /// The state of `vector` in the rows of `tile`, read one by one and with checks.
    fn fold_rows(
        &self,
        feed: &PortFeed,
        first_row: &Offsets,
        tile: usize,
        vector: usize,
        lane_positions: Indices,
        #[comptime] table: FoldTable,
    ) -> State {
        let reading = comptime!(self.reading);
        let rows = self.rows_of(tile);
        let mut state = State::identity(table.combiner, reading.width);
        for row in range_stepped(rows.first, rows.end, int::opaque_one()) {
            let (at, window) = (self.place(first_row, row, vector), self.window(row, vector));
            let next =
                absorb_edge::<PortFeed>(&state, feed, &at, window, lane_positions, table, reading);
            state.assign(&next);
        }
        state
    }

    /// Where `vector` of `row` starts, given where this member's first row does.
    pub fn place(&self, first_row: &Offsets, row: usize, vector: usize) -> Offsets {
        first_row.step(&self.step, row).step(&self.vector_strides, vector)
    }
}

/// How far the position of `cell` of a wide row lies past the row's own.
#[cube]
fn flat_positions(
    walk: &Walk,
    task: &Task,
    columns: &Columns,
    #[comptime] blueprint: Blueprint,
) -> Bank {
    let width = blueprint.reading.width;
    set_width(width);
    let zero = State::of(Indices::new(Index::from_int(0)));
    let flat = comptime!(blueprint.reading.arrangement == Arrangement::Flat);
    let mut positions =
        Bank::new(&zero, comptime!(if flat { blueprint.strip } else { 1 }), Space::Unit);
    positions.set(0usize, &zero);
    if flat {
        let period = Indices::new(Index::cast_from(walk.flat.period));
        let stride = Indices::new(Index::cast_from(walk.flat.position_stride));
        for vector in 0..columns.vectors {
            let first = Indices::new(Index::cast_from(task.first_cell + vector * width));
            positions.set(
                vector,
                &State::of((first + lanes::numbered::<Index, Width>()) / period * stride),
            );
        }
    }
    positions
}

/// Folds this member's rows onto `totals`, which holds a state for each vector of the block.
#[cube]
pub(crate) fn fold_columns(
    totals: &mut Bank,
    feed: &PortFeed,
    walk: &Walk,
    task: &Task,
    columns: &Columns,
    #[comptime] blueprint: Blueprint,
) {
    let table = blueprint.table;
    let reading = blueprint.reading;
    let identity = State::identity(table.combiner, reading.width);
    let positions = flat_positions(walk, task, columns, blueprint);
    // An op that rounds folds each run apart, so that no chain of additions grows long.
    let apart = comptime!(reading.run.is_some());
    let mut states =
        if apart { Bank::new(&identity, blueprint.strip, Space::Unit) } else { totals.clone() };
    let origin = task.origin.step(&walk.span.strides, task.way);

    for turn in 0..task.lines {
        let first_row = walk.line(&origin, task, turn, reading);
        // A lane past the last column is never written, so a CPU may fill it with what lies there.
        let overreads = comptime!(
            blueprint.strip > 1
                && reading.arrangement == Arrangement::Plain
                && reading.bounds == Bounds::Mask
                && table.takes_padding()
        );
        let columns = if overreads { columns.widened(feed, &first_row) } else { columns.clone() };
        for number in 0..Run::count(columns.tiles, reading) {
            if apart {
                for vector in 0..columns.vectors {
                    states.set(vector, &identity);
                }
            }
            let run = Run::new(number, columns.tiles, reading);
            let unchecked = columns.unchecked(&run, 0usize);
            let whole = if comptime!(blueprint.strip == 1) {
                1usize.runtime()
            } else {
                columns.whole_vectors
            };
            for tile in range_stepped(unchecked.first, unchecked.end, int::opaque_one()) {
                let (row, distance) = columns.unchecked_rows(tile);
                let step = columns.step.times(distance);
                for vector in 0..whole {
                    let at = columns.place(&first_row, row, vector);
                    let lanes = positions.get(vector).get::<Index, Width>(0usize);
                    let next = absorb_tile::<PortFeed>(
                        &states.get(vector),
                        feed,
                        &at,
                        &step,
                        lanes,
                        table,
                        reading,
                    );
                    states.set(vector, &next);
                }
            }
            for vector in
                select(unchecked.end == run.end, columns.whole_vectors, 0usize)..columns.vectors
            {
                let lanes = positions.get(vector).get::<Index, Width>(0usize);
                for tile in columns.unchecked(&run, vector).end..run.end {
                    let state = columns.fold_rows(feed, &first_row, tile, vector, lanes, table);
                    let next = states.get(vector).combine(&state, table.combiner);
                    states.set(vector, &next);
                }
            }
            if apart {
                for vector in 0..columns.vectors {
                    let next = totals.get(vector).combine(&states.get(vector), table.combiner);
                    totals.set(vector, &next);
                }
            }
        }
    }
}

/// `seed` with the cells of `vector` in a packed pass, whose elements are one tile.
#[cube]
pub(crate) fn fold_packed(
    seed: &State,
    feed: &PortFeed,
    task: &Task,
    columns: &Columns,
    vector: usize,
    #[comptime] blueprint: Blueprint,
) -> State {
    let table = blueprint.table;
    set_width(blueprint.reading.width);
    let lanes = Indices::new(Index::from_int(0));
    let mut state = seed.clone();
    if vector < columns.whole_vectors {
        let at = columns.place(&task.origin, 0usize, vector);
        state.assign(&absorb_tile::<PortFeed>(
            seed,
            feed,
            &at,
            &columns.step,
            lanes,
            table,
            blueprint.reading,
        ));
    } else {
        let ragged = columns.fold_rows(feed, &task.origin, 0usize, vector, lanes, table);
        state.assign(&seed.combine(&ragged, table.combiner));
    }
    state
}
