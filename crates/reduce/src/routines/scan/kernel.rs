//! The one kernel of scans. A team walks along its part of the axis in rounds, in each of which its
//! members take consecutive tiles:
//!
//! 1. Each unit loads its tile, and combines the stretch in each lane.
//! 2. Those totals are scanned across the lanes of a row, and across the team.
//! 3. Each stretch goes on from the carry and the totals before it, and is finished and stored.
//! 4. The round's total joins the carry.
//!
//! A pass that only totals its parts leaves out the third step.

use cubecl::prelude::*;
use cubefold_tile::{Combiner, Prefix, State, Width, Window, int, member_of, set_width};
use cubefold_tile::{scan_cube, scan_lanes};

use super::carry::Carry;
use super::config::{Epilogue, ScanConfig, ScanNumbers};
use super::restarts::Restarts;
use super::tile::{Steps, Tile};
use crate::config::LoadConfig;
use crate::index::{IterSpace, Offsets, Run, Task, team_number};
use crate::memory::{Role, TensorRef};
use crate::op::{self, Index, Indices, Item, in_order};
use crate::readers::{TensorLoader, TileLoader, TileLoaderExpand};
use crate::writers::ElementWriter;

/// The tensors and numbers of a pass.
#[derive(CubeType)]
struct Scanner {
    loader: TensorLoader,
    /// The state that each part starts from, unless that is the identity.
    seeds: TensorLoader,
    writer: ElementWriter,
    restarts: Restarts,
    space: IterSpace,
    earlier: usize,
    #[cube(comptime)]
    config: ScanConfig,
}

/// Carries out a pass. Its sources are the inputs, then any seeds, and then any offsets.
#[cube]
pub(super) fn scan(
    sources: &Sequence<TensorRef>,
    sinks: &Sequence<TensorRef>,
    space: &IterSpace,
    numbers: ScanNumbers,
    #[comptime] config: ScanConfig,
) {
    in_order::promise_order();
    let scanner = Scanner::new(sources, sinks, space, numbers, config);
    let (unit, layout) = (UNIT_POS as usize, config.layout);
    for iteration in 0..space.split.tasks_per_team {
        let turn = int::mul::<usize>(iteration, comptime!(layout.teams()));
        let number = int::add::<usize>(team_number(CUBE_POS, unit, layout), turn);
        let task = space.locate(number, member_of(unit, layout.team), config.load);
        if comptime!(config.blocked && config.block_vectors == 1) {
            for first in range_stepped(0usize, task.cells, comptime!(config.cells_per_state())) {
                scanner.scan_cells(&task, first);
            }
        } else {
            scanner.scan_cells(&task, 0usize);
        }
    }
    if config.streams {
        scanner.writer.end_streaming();
    }
}

#[cube]
impl Scanner {
    fn new(
        sources: &Sequence<TensorRef>,
        sinks: &Sequence<TensorRef>,
        space: &IterSpace,
        numbers: ScanNumbers,
        #[comptime] config: ScanConfig,
    ) -> Scanner {
        let count = sources.len().comptime();
        let mut inputs = Sequence::new();
        let mut seeds = Sequence::new();
        #[unroll]
        for at in 0..count {
            let source = sources.index(at);
            if comptime!(source.spec.role == Role::Positional) {
                inputs.push(source.clone());
            } else if comptime!(source.spec.role == Role::Seeds) {
                seeds.push(source.with_pitch(numbers.seed_pitch));
            }
        }
        let (along, across) = (&space.span.strides, &space.cells.strides);
        let lanes = if comptime!(config.reads_across()) { across.clone() } else { along.clone() };
        let totals = comptime!(config.epilogue == Epilogue::Total);
        let written = if totals { across.clone() } else { lanes.clone() };
        Scanner {
            loader: TensorLoader { tensors: inputs, lanes, ahead: space.ahead.clone() },
            seeds: TensorLoader {
                tensors: seeds,
                lanes: across.clone(),
                ahead: across.times(0usize),
            },
            writer: ElementWriter { tensors: sinks.clone(), lanes: written },
            restarts: Restarts {
                tensor: sources.index(comptime!(count - 1)).clone(),
                numbers,
                axis_len: space.count,
                reverse: config.reverse,
            },
            space: space.clone(),
            earlier: numbers.earlier,
            config,
        }
    }

    /// Where the axes of `vector` start, in the cells of `task` from `first`; and the cells from
    /// there on.
    fn cells(&self, task: &Task, first: usize, vector: usize) -> (Offsets, usize) {
        let cell = int::mul::<usize>(vector, comptime!(self.config.cells_per_state()));
        let cell = int::add::<usize>(first, cell);
        let back = int::sub::<usize>(0usize, task.span_start);
        let origin = task.origin.step(&self.space.span.strides, back);
        (origin.step(&self.space.cells.strides, cell), int::sub::<usize>(task.cells, cell))
    }

    /// Scans the task's part of a row, of a vector of rows, or of a block of columns.
    fn scan_cells(&self, task: &Task, first: usize) {
        let config = comptime!(self.config);
        let vectors = if comptime!(config.block_vectors == 1) {
            1usize.runtime()
        } else {
            int::div_ceil::<usize>(task.cells, comptime!(config.cells_per_state()))
        };
        let mut carry = Carry::new(config);
        for vector in 0..vectors {
            let (origin, cells) = self.cells(task, first, vector);
            carry.start(vector, &self.seed(&origin, cells));
        }

        let (rounds, mut cursor) = (self.rounds(task), 0usize.runtime());
        for number in 0..Run::count(rounds, config.load) {
            let run = Run::new(number, rounds, config.load);
            for round in range_stepped(run.first, run.end, int::opaque_one()) {
                let steps = self.steps(task, round);
                let starts = if comptime!(config.reads_offsets()) {
                    self.restarts.starts(&mut cursor, &steps)
                } else {
                    State::empty()
                };
                let tiles =
                    if comptime!(config.interleaved() > 1) { 1usize.runtime() } else { vectors };
                for vector in 0..tiles {
                    let (origin, cells) = self.cells(task, first, vector);
                    let tile = Tile::new(&self.space, &origin, steps, cells);
                    self.scan_tile(&tile, &starts, &mut carry, vector);
                }
            }
            if comptime!(config.load.run.is_some()) {
                for vector in 0..select(run.end < rounds, vectors, 0usize) {
                    carry.close_run(vector, number);
                }
            }
        }

        if comptime!(config.epilogue == Epilogue::Total) {
            for vector in 0..vectors {
                let (origin, cells) = self.cells(task, first, vector);
                let width = comptime!(config.cells_per_state());
                let total = State::pick(&seq![carry.get(vector)], 0usize, 1usize, width);
                let window = Window::leading(select(task.rank == 0, cells, 0usize));
                self.writer.edge(&origin, window, &total);
            }
        }
    }

    fn seed(&self, origin: &Offsets, cells: usize) -> State {
        let config = comptime!(self.config);
        let slots = self.seeds.tensors.len().comptime();
        if comptime!(slots == 0) {
            State::identity(config.load.table.combiner, config.lanes)
        } else {
            let load = comptime!(LoadConfig { width: config.cells_per_state(), ..config.load });
            let seed = self.seeds.edge(origin, Window::leading(cells), load);
            let step = comptime!(usize::from(!config.along_rows()));
            State::pick(&seq![seed], 0usize, step, config.lanes)
        }
    }

    fn rounds(&self, task: &Task) -> usize {
        let config = comptime!(self.config);
        if comptime!(config.one_round) {
            1usize.runtime()
        } else if comptime!(config.layout.team.size == 1) {
            int::div_ceil::<usize>(task.span_len, comptime!(config.round_len()))
        } else {
            // A round is a collective, so a team with less to do takes as many as the others.
            int::div_ceil::<usize>(self.space.split.span_part_len, comptime!(config.round_len()))
        }
    }

    /// The steps of this unit's tile in `round`.
    fn steps(&self, task: &Task, round: usize) -> Steps {
        let config = comptime!(self.config);
        let tile_len = comptime!(config.tile_len());
        if comptime!(config.is_packed()) {
            Steps { first: 0usize, len: tile_len, config }
        } else {
            let tile = int::mul::<usize>(round, config.layout.team.size);
            let skipped = int::add::<usize>(tile, task.rank) * tile_len;
            let left = int::saturating_sub::<usize>(task.span_len, skipped);
            Steps { first: task.span_start + skipped, len: min(left, tile_len), config }
        }
    }

    fn scan_tile(&self, tile: &Tile, starts: &State, carry: &mut Carry, vector: usize) {
        let config = comptime!(self.config);
        let (columns, len) = (comptime!(config.interleaved()), comptime!(config.states()));
        let elements = tile.read(&self.loader);
        let mut by_column = Sequence::<Sequence<State>>::new();
        #[unroll]
        for column in 0..columns {
            let mut own = Sequence::new();
            #[unroll]
            for k in 0..len {
                own.push(elements.index(comptime!(k * columns + column)).clone());
            }
            let cell = comptime!(if config.reverse { columns - 1 - column } else { column });
            let states = self.lift(tile, &own, starts);
            let (before, prefixes) =
                advance(&states, carry, int::add::<usize>(vector, cell), config);
            if comptime!(config.epilogue != Epilogue::Total) {
                by_column.push(self.results(tile, starts, &before, &prefixes));
            }
        }
        if comptime!(config.epilogue != Epilogue::Total) {
            let mut results = Sequence::new();
            #[unroll]
            for at in 0..comptime!(len * columns) {
                let column = by_column.index(comptime!(at % columns));
                results.push(column.index(comptime!(at / columns)).clone());
            }
            tile.write(&self.writer, &results);
        }
    }

    /// The index that the op sees at `steps`.
    fn index(&self, steps: Indices) -> Indices {
        let first = self.space.first_index;
        if comptime!(self.config.reverse) {
            Indices::cast_from(first + self.space.count - 1) - steps
        } else {
            Indices::cast_from(first) + steps
        }
    }

    /// The state of each of the `elements` of `tile`.
    fn lift(&self, tile: &Tile, elements: &Sequence<State>, starts: &State) -> Sequence<State> {
        let config = comptime!(self.config);
        let mut states = Sequence::new();
        #[unroll]
        for k in 0..elements.len() {
            let state = if config.load.table.lifts {
                self.lift_one(tile, elements, starts, k)
            } else {
                elements.index(k).clone()
            };
            // What follows the last element reaches only the total.
            let exact = comptime!(config.epilogue == Epilogue::Total || !config.load.table.lifts);
            states.push(if exact {
                let identity = State::identity(config.load.table.combiner, config.lanes);
                state.or_else(tile.live(k), &identity)
            } else {
                state
            });
        }
        states
    }

    fn lift_one(
        &self,
        tile: &Tile,
        elements: &Sequence<State>,
        starts: &State,
        #[comptime] k: usize,
    ) -> State {
        let config = comptime!(self.config);
        let item = self.item(tile, elements, k);
        if comptime!(config.load.table.takes_padding()) {
            self.lift_item(&item, starts, k)
        } else {
            // The op must see only real elements, so the tile's first stands in for the missing.
            let first = self.item(tile, elements, 0usize);
            let first = seq![first.inputs.and(first.index)];
            let filler = State::pick(&first, 0usize, 0usize, config.lanes);
            let filled = item.inputs.and(item.index).or_else(tile.live(k), &filler);
            let inputs = item.inputs.slots().comptime();
            let index = filled.get::<Index, Width>(inputs);
            let mut state = State::identity(config.load.table.combiner, config.lanes);
            if tile.steps.len > 0 && tile.cells > 0 {
                let real = Item { inputs: filled.part(0usize, inputs), index };
                state.assign(&self.lift_item(&real, starts, k));
            }
            state
        }
    }

    fn item(&self, tile: &Tile, elements: &Sequence<State>, #[comptime] k: usize) -> Item {
        Item { inputs: elements.index(k).clone(), index: self.index(tile.steps.of(k)) }
    }

    fn lift_item(&self, item: &Item, starts: &State, #[comptime] k: usize) -> State {
        let state = in_order::lift(item);
        if comptime!(self.config.segmented) {
            state.and(starts.get::<Index, Width>(k))
        } else {
            state
        }
    }

    /// What is written for `tile`, given the state `before` each lane's stretch and
    /// the inclusive `prefixes`.
    fn results(
        &self,
        tile: &Tile,
        starts: &State,
        before: &State,
        prefixes: &Sequence<State>,
    ) -> Sequence<State> {
        let config = comptime!(self.config);
        let exclusive = comptime!(config.epilogue == Epilogue::Exclusive);
        let mut results = Sequence::new();
        #[unroll]
        for k in 0..prefixes.len() {
            let state = if comptime!(exclusive && k == 0) {
                before.clone()
            } else {
                prefixes.index(comptime!(k - usize::from(exclusive))).clone()
            };
            results.push(if config.load.table.finishes {
                self.finish(&state, tile.steps.of(k), starts, k)
            } else {
                state
            });
        }
        results
    }

    fn finish(&self, state: &State, steps: Indices, starts: &State, #[comptime] k: usize) -> State {
        let config = comptime!(self.config);
        let exclusive = comptime!(config.epilogue == Epilogue::Exclusive);
        let slots = state.slots().comptime();
        set_width(config.lanes);
        let start = if config.segmented {
            starts.get::<Index, Width>(k)
        } else {
            Indices::new(Index::from_int(0))
        };
        let own = if comptime!(config.segmented && exclusive) {
            in_order::since(state, start)
        } else {
            state.part(0usize, comptime!(slots - usize::from(config.segmented)))
        };
        let counted = int::add::<usize>(self.earlier, comptime!(usize::from(!exclusive)));
        let count = steps - start + Indices::cast_from(counted);
        let extents = State::of(self.index(start) - Indices::cast_from(self.earlier)).and(count);
        let end = self.space.first_index + self.space.count;
        op::finish(config.load.table, &own, &extents, end, exclusive)
    }
}

/// Takes the carry of `vector` past a round in which this unit has `states`. Gives the state before
/// the stretch in each lane, and the inclusive prefix of each of `states`.
#[cube]
fn advance(
    states: &Sequence<State>,
    carry: &mut Carry,
    vector: usize,
    #[comptime] config: ScanConfig,
) -> (State, Sequence<State>) {
    let (combiner, last) = (config.load.table.combiner, comptime!(config.states() - 1));
    let own = running(states, combiner);
    if comptime!(config.is_packed()) {
        (State::identity(combiner, config.lanes), own)
    } else {
        let shared = comptime!(config.scans_lanes() || config.layout.team.size > 1);
        let peers = among_peers(own.index(last), config);
        let carried = carry.get(vector);
        let before = if shared { carried.combine(&peers.before, combiner) } else { carried };
        let mut prefixes = Sequence::<State>::new();
        #[unroll]
        for k in 0..comptime!(if config.epilogue == Epilogue::Total { 0 } else { last + 1 }) {
            // Where the op rounds, each result meets the carry once, and so is rounded once at its size.
            let prefix = if comptime!(config.load.run.is_some() || k == 0) {
                before.combine(own.index(k), combiner)
            } else {
                prefixes.index(comptime!(k - 1)).combine(states.index(k), combiner)
            };
            prefixes.push(prefix);
        }
        if comptime!(shared || config.load.run.is_some() || config.epilogue == Epilogue::Total) {
            carry.add(vector, &peers.total);
        } else {
            carry.set(vector, prefixes.index(last));
        }
        (before, prefixes)
    }
}

/// Scans the totals of the stretches of a round: across lanes, or across the team.
#[cube]
fn among_peers(total: &State, #[comptime] config: ScanConfig) -> Prefix {
    let combiner = config.load.table.combiner;
    if comptime!(config.scans_lanes()) {
        comptime!(assert_eq!(config.layout.team.size, 1, "lanes and teams never share one row"));
        scan_lanes(total, combiner)
    } else {
        scan_cube(total, combiner, config.layout)
    }
}

/// The inclusive scan of `states`, one after another.
#[cube]
fn running(states: &Sequence<State>, #[comptime] combiner: Combiner) -> Sequence<State> {
    let mut prefixes = Sequence::<State>::new();
    prefixes.push(states.index(0usize).clone());
    #[unroll]
    for k in 1..states.len() {
        let next = prefixes.index(comptime!(k - 1)).combine(states.index(k), combiner);
        prefixes.push(next);
    }
    prefixes
}
