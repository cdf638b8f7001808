//! A row op on a CPU. One unit visits a group of rows several times while they are in its cache.
//!
//! With 4 lanes, a softmax of 4 rows goes as follows. What is known of the rows is one vector for
//! each value, with a lane for each row, so the work between the visits is done for all at once.
//!
//! ```text
//! visit 0   fold rows 0 to 3, and merge the lanes of all four     known: peak
//! visit 1   fold each row with its lane of what is known          known: peak, 1 / sum
//! visit 2   map and write each row, and prefetch the next group
//! ```
//!
//! Where rows lie across the vectors, a group is one vector of rows, and no lanes merge.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, LaneMerger, State, Window, int, set_width};

use super::config::{Action, Visit};
use super::operands::{Operands, added, joined};
use crate::config::LoadConfig;
use crate::index::{IterSpace, Offsets, Task};
use crate::memory::{CACHE_LINE_BYTES, STREAM_ALIGNMENT};
use crate::op::{self, Index, Indices, Item};
use crate::readers::{TensorLoader, TileLoader, TileLoaderExpand};
use crate::readers::{absorb_edge, edge_item, fold_cell, item, lane_positions};

/// A loader whose items end with what is known of their row.
#[derive(CubeType)]
struct RowLoader {
    tensors: TensorLoader,
    known: State,
}

#[cube]
impl TileLoader for RowLoader {
    fn tile(&self, at: &Offsets, step: &Offsets, #[comptime] load: LoadConfig) -> Sequence<State> {
        let (elements, mut tile) = (self.tensors.tile(at, step, load), Sequence::new());
        #[unroll]
        for k in 0..load.tile {
            tile.push(joined(elements.index(k), &self.known));
        }
        tile
    }

    fn edge(&self, at: &Offsets, window: Window, #[comptime] load: LoadConfig) -> State {
        joined(&self.tensors.edge(at, window, load), &self.known)
    }
}

/// Lane `lane` of `state`, in every lane.
#[cube]
fn spread_lane(state: &State, lane: usize) -> State {
    let mut spread = State::empty();
    #[unroll]
    for slot in 0..state.slots() {
        let define!(Value) = state.dtype(slot);
        let size!(N) = state.width();
        spread.push(Vector::<Value, N>::new(state.get::<Value, N>(slot).extract_dynamic(lane)));
    }
    spread
}

/// How a unit with a cache visits rows.
#[derive(Clone, Copy)]
pub(super) struct Caching {
    pub prefetching: usize,
    pub map_tile: usize,
    pub streams: bool,
}

/// Carries out a pass, in groups of at most `group` rows.
#[cube]
pub(super) fn run(operands: &Operands, group: usize, #[comptime] caching: Caching) {
    let (space, config) = (&operands.space, comptime!(operands.config));
    for iteration in 0..space.split.tasks_per_team {
        let number = space.task_number(CUBE_POS, UNIT_POS as usize, iteration, config.layout);
        let task = space.locate(number, 0usize, config.load);
        // Across rows, a short first group lets each later vector stream a whole cache line.
        let lead = if comptime!(caching.streams && !config.along_rows()) {
            (group - operands.outputs().misalignment(&task.origin, CACHE_LINE_BYTES) % group)
                % group
        } else {
            0usize.runtime()
        };
        for start in range_stepped(0usize, select(task.cells > 0, task.cells + lead, 0usize), group)
        {
            let first = int::saturating_sub::<usize>(start, lead);
            let origin = task.origin.step(&space.cells.strides, first);
            let group = Group {
                span_len: task.span_len,
                origin: origin.step(&space.part_strides, number),
                rows: min(task.cells, start + group - lead) - first,
                first,
                caching,
            };
            group.visit_all(operands);
        }
    }
    if caching.streams {
        operands.outputs().end_streaming();
    }
}

/// Some rows of a task.
#[derive(CubeType)]
struct Group {
    span_len: usize,
    origin: Offsets,
    rows: usize,
    /// The rows of the task before it.
    first: usize,
    #[cube(comptime)]
    caching: Caching,
}

#[cube]
impl Group {
    fn visit_all(&self, operands: &Operands) {
        let config = comptime!(operands.config);
        let width = config.load.width;
        let mut known = State::empty();
        known.extend(&operands.read_rows(&self.origin, self.rows, width));
        #[unroll]
        for at in 0..comptime!(config.visit_count()) {
            let visit = comptime!(config.visit(at));
            let load = comptime!(LoadConfig { table: visit.table, ..config.load });
            let prefetches = comptime!(at == self.caching.prefetching);
            op::enter_phase(visit.phase);
            set_width(width);
            if comptime!(visit.action == Action::MapRows) {
                let index = Indices::new(Index::from_int(0));
                let results = op::apply(&Item { inputs: known.clone(), index });
                known.extend(&results);
            } else if comptime!(visit.action == Action::Fold) {
                let state = self.fold(operands, &known, visit, prefetches, load);
                let extents = op::extents(0usize, operands.space.count, width);
                known.extend(&op::finish(visit.table, &state, &extents, 0usize, false));
            } else if comptime!(config.along_rows()) {
                self.map_rows(operands, &known, visit, prefetches, load);
            } else {
                let tensors = operands.loader(0usize, visit.tensors, prefetches);
                self.map_columns(operands, &RowLoader { tensors, known: known.clone() }, load);
            }
        }
        operands.write_rows(&self.origin, self.rows, &known);
    }

    /// The task of one of its rows. A length that is compiled in stays so.
    fn row(&self, space: &IterSpace, row: usize) -> Task {
        let parts = int::as_constant::<usize>(space.split.parts).comptime();
        Task {
            origin: self.origin.step(&space.cells.strides, row),
            first_cell: 0usize,
            cells: 1usize,
            span_start: 0usize,
            span_len: if comptime!(parts == Some(1)) { space.span.len } else { self.span_len },
            rank: 0usize,
            first_line: 0usize,
            lines: space.split.lines,
        }
    }

    /// The state of each row, in its lane.
    fn fold(
        &self,
        operands: &Operands,
        known: &State,
        #[comptime] visit: Visit,
        #[comptime] prefetches: bool,
        #[comptime] load: LoadConfig,
    ) -> State {
        let (space, combiner) = (&operands.space, load.table.combiner);
        if comptime!(load.regime.is_parallel()) {
            let mut merger = LaneMerger::new(combiner, load.width);
            for row in 0..self.rows {
                let tensors = operands.loader(0usize, visit.tensors, prefetches);
                let loader = RowLoader { tensors, known: spread_lane(known, row) };
                let task = self.row(space, row);
                merger.set(row, &fold_cell::<RowLoader>(&loader, space, &task, load));
            }
            for row in self.rows..load.width {
                merger.set(row, &State::identity(combiner, load.width));
            }
            merger.merge()
        } else {
            let tensors = operands.loader(0usize, visit.tensors, prefetches);
            let loader = RowLoader { tensors, known: known.clone() };
            let (window, lanes) = (Window::leading(self.rows), Indices::new(Index::from_int(0)));
            let mut state = State::identity(combiner, load.width);
            for line in 0..space.split.lines {
                let start = self.origin.seek(&space.lines, line, 0usize);
                for along in range_stepped(0usize, space.span.len, int::opaque_one()) {
                    let at = start.step(&space.span.strides, along);
                    let next = absorb_edge::<RowLoader>(&state, &loader, &at, window, lanes, load);
                    state.assign(&next);
                }
            }
            state
        }
    }

    fn map_columns(&self, operands: &Operands, loader: &RowLoader, #[comptime] load: LoadConfig) {
        let (space, outputs) = (&operands.space, operands.outputs());
        set_width(load.width);
        let (window, lanes) = (Window::leading(self.rows), Indices::new(Index::from_int(0)));
        for line in 0..space.split.lines {
            let start = self.origin.seek(&space.lines, line, 0usize);
            for along in range_stepped(0usize, space.span.len, int::opaque_one()) {
                let at = start.step(&space.span.strides, along);
                let values = op::apply(&edge_item::<RowLoader>(loader, &at, window, lanes, load));
                if comptime!(!self.caching.streams) {
                    outputs.edge(&at, window, &values);
                } else if window.covers(load.width) {
                    outputs.stream(&at, &values);
                } else {
                    outputs.edge(&at, window, &values);
                }
            }
        }
    }

    fn map_rows(
        &self,
        operands: &Operands,
        known: &State,
        #[comptime] visit: Visit,
        #[comptime] prefetches: bool,
        #[comptime] load: LoadConfig,
    ) {
        let space = &operands.space;
        for row in 0..self.rows {
            let tensors = operands.loader(0usize, visit.tensors, prefetches);
            let loader = RowLoader { tensors, known: spread_lane(known, row) };
            let task = self.row(space, row);
            let mapper = Mapper { loader, is_first: self.first + row == 0, caching: self.caching };
            for line in 0..space.split.lines {
                mapper.map_line(
                    operands,
                    &task.origin.seek(&space.lines, line, 0usize),
                    task.span_len,
                    load,
                );
            }
        }
    }
}

/// The map of one row, along its vectors.
#[derive(CubeType)]
struct Mapper {
    loader: RowLoader,
    /// Whether the row is the first of its task, so that the totals hold nothing yet.
    is_first: bool,
    #[cube(comptime)]
    caching: Caching,
}

#[cube]
impl Mapper {
    fn map_line(
        &self,
        operands: &Operands,
        start: &Offsets,
        len: usize,
        #[comptime] load: LoadConfig,
    ) {
        let (strides, width) = (&operands.space.span.strides, load.width);
        let is_whole = comptime!(load.bounds == Bounds::Unchecked);
        // A head brings streaming stores to the alignment that they need.
        let head = if comptime!(self.caching.streams && !is_whole) {
            // LLVM would compute a `min` again for each address in the loop.
            operands.outputs().misalignment(start, STREAM_ALIGNMENT)
                * usize::cast_from(len >= STREAM_ALIGNMENT)
        } else {
            0usize.runtime()
        };
        let vectors = int::div::<usize>(int::sub::<usize>(len, head), width);
        let tile = comptime!(self.caching.map_tile);
        let tiled = int::sub::<usize>(vectors, int::rem::<usize>(vectors, tile));
        let (body, step) = (start.step(strides, head), strides.times(width));
        self.map_tiles(operands, &body, 0usize, tiled, comptime!(LoadConfig { tile, ..load }));
        if comptime!(tile > 1) {
            self.map_tiles(
                operands,
                &body,
                tiled,
                vectors,
                comptime!(LoadConfig { tile: 1, ..load }),
            );
        }
        if comptime!(!is_whole) {
            let tail = len - head - vectors * width;
            for edge in
                range_stepped(usize::cast_from(head == 0), 1 + min(tail, 1), int::opaque_one())
            {
                let at = start.step(strides, edge * head).step(&step, edge * vectors);
                let window = Window::leading(select(edge == 0, head, tail));
                set_width(width);
                let lanes = lane_positions(&operands.space);
                let values =
                    op::apply(&edge_item::<RowLoader>(&self.loader, &at, window, lanes, load));
                operands.outputs().edge(&at, window, &values);
                self.add_to_totals(operands, &at, window, &values, load);
            }
        }
    }

    /// Maps vectors `first..end` from `body`.
    fn map_tiles(
        &self,
        operands: &Operands,
        body: &Offsets,
        first: usize,
        end: usize,
        #[comptime] load: LoadConfig,
    ) {
        set_width(load.width);
        let lanes = lane_positions(&operands.space);
        let step = operands.space.span.strides.times(load.width);
        let unchecked = comptime!(LoadConfig { bounds: Bounds::Unchecked, ..load });
        for vector in range_stepped(first, end, int::opaque_one() * load.tile) {
            let start = body.step(&step, vector);
            let tile = self.loader.tile(&start, &step, load);
            #[unroll]
            for k in 0..load.tile {
                let at = start.step(&step, k);
                let values = op::apply(&item(tile.index(k), &at, lanes));
                if comptime!(self.caching.streams) {
                    operands.outputs().stream(&at, &values);
                } else {
                    operands.outputs().whole(&at, &values);
                }
                self.add_to_totals(operands, &at, Window::leading(load.width), &values, unchecked);
            }
        }
    }

    fn add_to_totals(
        &self,
        operands: &Operands,
        at: &Offsets,
        window: Window,
        values: &State,
        #[comptime] load: LoadConfig,
    ) {
        let config = comptime!(operands.config);
        if comptime!(config.totals > 0) {
            let (writer, terms) =
                (operands.totals(), values.part(config.element_sinks, config.totals));
            let mut sums = terms.part(0usize, config.totals);
            if !self.is_first {
                let (tensors, lanes) = (writer.tensors.clone(), operands.lanes());
                let reader = TensorLoader { tensors, lanes, ahead: at.times(0usize) };
                sums.assign(&added(&terms, &reader.edge(at, window, load)));
            }
            writer.edge(at, window, &sums);
        }
    }
}
