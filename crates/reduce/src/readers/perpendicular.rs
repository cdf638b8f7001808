//! The perpendicular reader: vectors run along a kept axis, one cell in each lane.
//!
//! Two teams of two units read 6 rows of 8 columns, in tiles of 2 vectors of 4 lanes:
//!
//! ```text
//!                            columns 0..4   columns 4..8
//! rows 0 and 2, then row 4   unit 0         unit 1
//! rows 1 and 3, then row 5   unit 2         unit 3
//! ```
//!
//! On a CPU, one unit takes all the rows of a block of many vectors, with their states in a bank.

use cubecl::prelude::*;
use cubefold_tile::{Bank, Bounds, Space, State, Width, Window, int, lanes, set_width};

use super::loader::{TensorLoader, absorb_edge, absorb_tile};
use crate::config::{FoldConfig, LoadConfig, Regime};
use crate::index::{IterSpace, Offsets, Run, Task, strided_count};
use crate::op::{Index, Indices};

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
    /// Which of this member's rows is the short last one of joined rows, if any is.
    short_row: usize,
    short_cells: usize,
    #[cube(comptime)]
    load: LoadConfig,
}

#[cube]
impl Columns {
    /// This member's share of `task`.
    pub fn new(space: &IterSpace, task: &Task, #[comptime] load: LoadConfig) -> Columns {
        let rows = strided_count(task.span_len, task.rank, load.span_units);
        let after = task.span_start + task.rank + int::mul::<usize>(rows, load.span_units);
        let has_last = after + 1 == space.span.len + load.span_units;
        let last_cells = int::saturating_sub::<usize>(space.joined.last_len, task.first_cell);
        let short_row = select(has_last, int::saturating_sub::<usize>(rows, 1usize), rows);
        let full_rows = if comptime!(load.regime.joins_rows()) { short_row } else { rows };
        Columns {
            full_tiles: int::div::<usize>(full_rows, load.tile),
            whole_vectors: int::div::<usize>(task.cells, load.width),
            tiles: int::div_ceil::<usize>(rows, load.tile),
            vectors: int::div_ceil::<usize>(task.cells, load.width),
            step: space.span.strides.times(load.span_units),
            vector_strides: space.cells.strides.times(load.width),
            rows,
            cells: task.cells,
            short_row,
            short_cells: int::min::<usize>(last_cells, task.cells),
            load,
        }
    }

    /// This share, with a ragged last vector read whole if every row from `first_row` has the room.
    fn widened(&self, loader: &TensorLoader, first_row: &Offsets) -> Columns {
        let load = comptime!(self.load);
        let last = self.place(
            first_row,
            int::saturating_sub::<usize>(self.rows, 1usize),
            self.whole_vectors,
        );
        let has_room = loader.room(&last, 0usize) >= load.width;
        self.with_whole_vectors(select(has_room, self.vectors, self.whole_vectors))
    }

    fn with_whole_vectors(&self, whole_vectors: usize) -> Columns {
        intrinsic!(|_scope| ColumnsExpand { whole_vectors, ..self.clone() })
    }

    fn cells_in(&self, row: usize) -> usize {
        if comptime!(self.load.regime.joins_rows()) {
            select(row == self.short_row, self.short_cells, self.cells)
        } else {
            self.cells
        }
    }

    /// The rows `first..end` of `tile`.
    pub fn rows_of(&self, tile: usize) -> Run {
        let len = comptime!(self.load.tile);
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
        if comptime!(self.load.regime.streams()) {
            (tile, self.full_tiles)
        } else {
            (self.rows_of(tile).first, 1usize.runtime())
        }
    }

    /// The lanes of `vector` that are in range in `row`.
    pub fn window(&self, row: usize, vector: usize) -> Window {
        let first = int::mul::<usize>(vector, comptime!(self.load.width));
        Window::leading(int::saturating_sub::<usize>(self.cells_in(row), first))
    }

    /// The state of `vector` in the rows of `tile`, read one by one and with checks.
    fn fold_rows(
        &self,
        loader: &TensorLoader,
        first_row: &Offsets,
        tile: usize,
        vector: usize,
        lane_positions: Indices,
    ) -> State {
        let load = comptime!(self.load);
        let rows = self.rows_of(tile);
        let mut state = State::identity(load.table.combiner, load.width);
        for row in range_stepped(rows.first, rows.end, int::opaque_one()) {
            let (at, window) = (self.place(first_row, row, vector), self.window(row, vector));
            let next =
                absorb_edge::<TensorLoader>(&state, loader, &at, window, lane_positions, load);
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
fn joined_positions(
    space: &IterSpace,
    task: &Task,
    columns: &Columns,
    #[comptime] config: FoldConfig,
) -> Bank {
    let width = config.load.width;
    set_width(width);
    let zero = State::of(Indices::new(Index::from_int(0)));
    let joined = comptime!(config.load.regime.joins_rows());
    let mut positions =
        Bank::new(&zero, comptime!(if joined { config.outputs_per_task } else { 1 }), Space::Unit);
    positions.set(0usize, &zero);
    if joined {
        let period = Indices::new(Index::cast_from(space.joined.period));
        let stride = Indices::new(Index::cast_from(space.joined.position_stride));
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
    loader: &TensorLoader,
    space: &IterSpace,
    task: &Task,
    columns: &Columns,
    #[comptime] config: FoldConfig,
) {
    let load = config.load;
    let identity = State::identity(load.table.combiner, load.width);
    let positions = joined_positions(space, task, columns, config);
    // An op that rounds folds each run apart, so that no chain of additions grows long.
    let apart = comptime!(load.run.is_some());
    let mut states = if apart {
        Bank::new(&identity, config.outputs_per_task, Space::Unit)
    } else {
        totals.clone()
    };
    let origin = task.origin.step(&space.span.strides, task.rank);

    for iteration in 0..task.lines {
        let first_row = space.line(&origin, task, iteration, load);
        // A lane past the last column is never written, so a CPU may fill it with what lies there.
        let overreads = comptime!(
            config.outputs_per_task > 1
                && matches!(load.regime, Regime::Columns(_))
                && load.bounds == Bounds::Mask
                && load.table.takes_padding()
        );
        let columns = if overreads { columns.widened(loader, &first_row) } else { columns.clone() };
        for number in 0..Run::count(columns.tiles, load) {
            if apart {
                for vector in 0..columns.vectors {
                    states.set(vector, &identity);
                }
            }
            let run = Run::new(number, columns.tiles, load);
            fold_run(&mut states, loader, &columns, &first_row, &run, &positions, config);
            if apart {
                for vector in 0..columns.vectors {
                    let next = totals.get(vector).combine(&states.get(vector), load.table.combiner);
                    totals.set(vector, &next);
                }
            }
        }
    }
}

/// Folds the tiles of `run` onto `states`: those that need no checks, and then the edges.
#[cube]
fn fold_run(
    states: &mut Bank,
    loader: &TensorLoader,
    columns: &Columns,
    first_row: &Offsets,
    run: &Run,
    positions: &Bank,
    #[comptime] config: FoldConfig,
) {
    let load = config.load;
    let unchecked = columns.unchecked(run, 0usize);
    let one = comptime!(config.outputs_per_task == 1);
    let whole = if one { 1usize.runtime() } else { columns.whole_vectors };
    for tile in range_stepped(unchecked.first, unchecked.end, int::opaque_one()) {
        let (row, distance) = columns.unchecked_rows(tile);
        let step = columns.step.times(distance);
        for vector in 0..whole {
            let at = columns.place(first_row, row, vector);
            let lanes = positions.get(vector).get::<Index, Width>(0usize);
            let next =
                absorb_tile::<TensorLoader>(&states.get(vector), loader, &at, &step, lanes, load);
            states.set(vector, &next);
        }
    }
    for vector in select(unchecked.end == run.end, columns.whole_vectors, 0usize)..columns.vectors {
        let lanes = positions.get(vector).get::<Index, Width>(0usize);
        for tile in columns.unchecked(run, vector).end..run.end {
            let state = columns.fold_rows(loader, first_row, tile, vector, lanes);
            let next = states.get(vector).combine(&state, load.table.combiner);
            states.set(vector, &next);
        }
    }
}

/// `seed` with the cells of `vector` in a packed pass, whose elements are one tile.
#[cube]
pub(crate) fn fold_packed(
    seed: &State,
    loader: &TensorLoader,
    task: &Task,
    columns: &Columns,
    vector: usize,
    #[comptime] config: FoldConfig,
) -> State {
    let load = config.load;
    set_width(load.width);
    let lanes = Indices::new(Index::from_int(0));
    let mut state = seed.clone();
    if vector < columns.whole_vectors {
        let at = columns.place(&task.origin, 0usize, vector);
        state.assign(&absorb_tile::<TensorLoader>(seed, loader, &at, &columns.step, lanes, load));
    } else {
        let ragged = columns.fold_rows(loader, &task.origin, 0usize, vector, lanes);
        state.assign(&seed.combine(&ragged, load.table.combiner));
    }
    state
}
