//! Walking a plan on the host, with the engine's own index arithmetic.
//!
//! A state here is a hash of the set of elements that went into it, so a cell is right only if
//! each of its elements was read exactly once, at its right position.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cubecl::prelude::AddressType;
use cubefold_kernels::{Hardware, Plan, Reader};
use cubefold_reduce::config::{FoldConfig, Regime};
use cubefold_reduce::index::{Offsets, POSITION, Run, Task, TaskSplit};
use cubefold_reduce::plan::{BufferId, Pass, View};
use cubefold_reduce::readers::{Columns, Row};
use cubefold_reduce::routines::List;
use cubefold_reduce::routines::rowwise::Rowwise;
use cubefold_reduce::routines::scan::Scan;
use cubefold_reduce::routines::select::{Select, Step};
use cubefold_tile::{
    Bounds, CellRead, InitFrom, Window, WriteMode, drain_elects, member_of, team_of,
};

use crate::reference::partition;

/// lavapipe ends a unit's loops after this many iterations in all.
const LOOP_LIMIT: usize = 65_535;
const SECTOR_BYTES: usize = 32;
/// What a cell holds before a fold onto it.
const OLD_VALUE: u64 = 0x5EED;

fn fingerprint(offset: usize, position: usize) -> u64 {
    let mixed = (offset as u64 ^ (position as u64) << 32)
        .wrapping_add(1)
        .wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9)
}

/// What the first pass asked of memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// The 32-byte sectors of the input that each plane touched, added over planes.
    pub sectors: usize,
}

/// Checks that no pass of `plan` exceeds a limit of `hardware`. It takes no time at any size.
pub fn check_limits(plan: &Plan, hardware: &Hardware) -> Result<()> {
    for pass in &plan.passes {
        let layout = pass.routine.layout();
        let TaskSplit { tasks, tasks_per_team, .. } = pass.space.split;
        let list = pass.routine.downcast::<List>().map(|list| &list.config.fold);
        let (state_bytes, width) = if let Some(fold) =
            pass.routine.downcast::<FoldConfig>().or(list)
        {
            (pass.signature.state_bytes() * fold.cells_per_commit(), fold.load.width)
        } else if let Some(Scan { config, .. }) = pass.routine.downcast() {
            let start = usize::from(config.segmented) * pass.index.size();
            ((pass.signature.state_bytes() + start) * config.lanes, config.load.width)
        } else if let Some(Rowwise { config, .. }) = pass.routine.downcast() {
            let graph = Arc::new(pass.signature.graph().context("a row op has a graph")?.clone());
            let visits = config.visits.iter().flatten();
            let bytes = visits.map(|it| pass.signature.in_phase(&graph, it.phase).state_bytes());
            let lanes = if config.along_rows() { 1 } else { config.load.width };
            (bytes.sum::<usize>() * lanes, config.load.width)
        } else {
            let Select { config, .. } = pass.routine.downcast().context("an unknown routine")?;
            // A step adds up at most ten counts across a team.
            let counts = if config.step == Step::Count { 10 } else { 3 };
            (counts * pass.index.size(), config.width)
        };
        let shared = layout.shared_states() * state_bytes;
        let limits = [
            ("units", layout.units, hardware.max_units),
            ("cubes along x", pass.cubes[0], hardware.max_cubes[0]),
            ("units along x", pass.cubes[0] * layout.units, u32::MAX as usize),
            ("cubes along y", pass.cubes[1], hardware.max_cubes[1]),
            ("shared bytes", shared, hardware.max_shared_bytes),
            ("bindings", pass.buffers.len(), hardware.max_bindings),
            ("lanes", width, hardware.max_width),
            ("plane size", layout.planes.size, hardware.planes.size),
            (
                "scratch bytes",
                plan.scratch.iter().copied().max().unwrap_or(0),
                hardware.max_buffer_bytes,
            ),
            (
                "64-bit addresses",
                usize::from(pass.address == AddressType::U64),
                hardware.wide_addresses.into(),
            ),
        ];
        for (what, used, limit) in limits {
            ensure!(used <= limit, "{what}: {used} is above the limit of {limit}");
        }
        let teams = pass.cubes[0] * pass.cubes[1] * layout.teams();
        ensure!(teams * tasks_per_team >= tasks, "the grid leaves tasks undone");
    }
    Ok(())
}

/// Walks every unit of `plan`, and checks reads, writes, bounds and limits.
pub fn simulate(
    plan: &Plan,
    hardware: &Hardware,
    input: &View,
    reduced: &[bool],
    init: InitFrom,
) -> Result<Traffic> {
    check_limits(plan, hardware)?;
    let mut memory = Memory::new();
    for (at, output) in plan.outputs.iter().enumerate().filter(|_| init == InitFrom::Cell) {
        memory.extend(output.offsets().map(|offset| ((BufferId::Output(at), offset), OLD_VALUE)));
    }
    let mut traffic = Traffic::default();
    for (number, pass) in plan.passes.iter().enumerate() {
        let config = pass.routine.downcast::<FoldConfig>().context("only folds are simulated")?;
        let mut launch = Launch {
            plan,
            pass,
            config,
            input,
            memory: &mut memory,
            written: HashSet::new(),
            sectors: HashSet::new(),
            iterations: 0,
        };
        let sectors =
            launch.run(hardware).with_context(|| format!("in pass {} of {plan}", number + 1))?;
        traffic.sectors += if config.load.table.lifts { sectors } else { 0 };
    }

    let (cells, within) = partition(input, reduced);
    let within: Vec<_> = within.offsets().collect();
    let positions = usize::from(plan.signature.needs_positions);
    for (at, output) in plan.outputs.iter().enumerate() {
        for (start, cell) in cells.offsets().zip(output.offsets()) {
            let prints = within
                .iter()
                .enumerate()
                .map(|(position, offset)| fingerprint(start + offset, position * positions));
            let want =
                prints.fold(if init == InitFrom::Cell { OLD_VALUE } else { 0 }, u64::wrapping_add);
            ensure!(
                memory.remove(&(BufferId::Output(at), cell)) == Some(want),
                "cell {cell} of output {at} has the wrong elements in {plan}"
            );
        }
    }
    ensure!(
        memory.is_empty(),
        "{} states were written and are neither outputs nor read, in {plan}",
        memory.len()
    );
    Ok(traffic)
}

type Memory = HashMap<(BufferId, usize), u64>;

struct Launch<'a> {
    plan: &'a Plan,
    pass: &'a Pass,
    config: &'a FoldConfig,
    input: &'a View,
    memory: &'a mut Memory,
    written: HashSet<(BufferId, usize)>,
    /// The sectors that the current plane touched.
    sectors: HashSet<usize>,
    /// The loop iterations of the current unit.
    iterations: usize,
}

impl Launch<'_> {
    /// Returns the sectors touched.
    fn run(&mut self, hardware: &Hardware) -> Result<usize> {
        let (config, Pass { space, cubes, .. }) = (self.config, self.pass);
        let (layout, drain) = (config.accumulation.layout(), config.accumulation.final_drain());

        let mut sectors = 0;
        for (cube, iteration) in (0..cubes[0] * cubes[1]).flat_map(|cube| {
            (0..space.split.tasks_per_team).map(move |iteration| (cube, iteration))
        }) {
            let mut teams = vec![Vec::new(); layout.teams()];
            let mut writers = Vec::new();
            for unit in 0..layout.units {
                let task = space.locate(
                    space.task_number(cube, unit, iteration, layout),
                    member_of(unit, layout.team),
                    config.load,
                );
                let cells = &mut teams[team_of(unit, layout.team)];
                cells.resize(task.cells, 0);
                self.iterations = 0;
                match config.load.regime.reader() {
                    Reader::Parallel => self.rows(&task, cells)?,
                    Reader::Perpendicular => self.columns(&task, cells)?,
                }
                ensure!(
                    hardware.is_cpu() || self.iterations < LOOP_LIMIT,
                    "a unit loops {} times",
                    self.iterations
                );
                if (unit + 1).is_multiple_of(layout.planes.size) {
                    sectors += self.sectors.drain().count();
                }
                if drain_elects(unit, drain, layout.team, layout.planes) {
                    writers.push((team_of(unit, layout.team), task));
                }
            }
            for (team, task) in writers {
                self.write(&task, &teams[team])?;
            }
        }
        Ok(sectors)
    }

    fn rows(&mut self, task: &Task, cells: &mut [u64]) -> Result<()> {
        let (space, load) = (&self.pass.space, self.config.load);
        for (cell, state) in cells.iter_mut().enumerate() {
            let origin = task.origin.step(&space.cells.strides, cell);
            for line in 0..task.lines {
                let start = space.line(&origin, task, line, load);
                let row = Row::new(&start, &space.span.strides, task.span_len, task.rank, load);
                self.iterations += 2 + Run::count(row.tiles, load) + row.tiles;
                let mut add = |_, value: u64| *state = state.wrapping_add(value);
                for (tile, k) in tiles(row.tiles, self.config)
                    .flat_map(|tile| (0..load.tile).map(move |k| (tile, k)))
                {
                    self.read(&row.tile(tile).step(&row.step, k), None, 0, &mut add)?;
                }
                for single in 0..row.singles {
                    self.iterations += 1;
                    self.read(&row.single(single), None, 0, &mut add)?;
                }
                ensure!(
                    row.edges <= 1 + usize::from(load.regime == Regime::PeeledRows),
                    "a row has too many edges"
                );
                for (at, window) in (0..row.edges).map(|edge| row.edge(edge)) {
                    self.read(&at, Some(window), 0, &mut add)?;
                }
            }
        }
        Ok(())
    }

    fn columns(&mut self, task: &Task, cells: &mut [u64]) -> Result<()> {
        let (space, load) = (&self.pass.space, self.config.load);
        let columns = Columns::new(space, task, load);
        ensure!(columns.vectors <= self.config.outputs_per_task, "a block overflows its bank");
        for line in 0..task.lines {
            let first_row =
                space.line(&task.origin.step(&space.span.strides, task.rank), task, line, load);
            self.iterations += 4 + 8 * columns.tiles;
            for tile in tiles(columns.tiles, self.config) {
                let (rows, alone) = (columns.rows_of(tile), Run { first: tile, end: tile + 1 });
                for (vector, row) in (0..columns.vectors)
                    .flat_map(|vector| (rows.first..rows.end).map(move |row| (vector, row)))
                {
                    let window = (columns.unchecked(&alone, vector).end == tile)
                        .then(|| columns.window(row, vector));
                    let (first_unchecked, distance) = columns.unchecked_rows(tile);
                    let row = if window.is_some() {
                        row
                    } else {
                        first_unchecked + (row - rows.first) * distance
                    };
                    let first = vector * load.width;
                    let mut add = |lane: usize, value: u64| {
                        cells[first + lane] = cells[first + lane].wrapping_add(value)
                    };
                    self.read(
                        &columns.place(&first_row, row, vector),
                        window,
                        task.first_cell + first,
                        &mut add,
                    )?;
                }
            }
        }
        Ok(())
    }

    /// Reads one vector, whole or through `window`, whose lane 0 is `cell` along the cell axis.
    fn read(
        &mut self,
        at: &Offsets,
        window: Option<Window>,
        cell: usize,
        add: &mut impl FnMut(usize, u64),
    ) -> Result<()> {
        let (config, Pass { space, tensors, buffers, .. }) = (self.config, self.pass);
        let load = config.load;
        let lanes = if load.regime.reader() == Reader::Parallel {
            &space.span.strides
        } else {
            &space.cells.strides
        };
        let tensor = tensors.sources[0];
        if tensor.vectors.is_some() && load.regime != Regime::PackedRows {
            ensure!(
                at.of(tensor.operand).is_multiple_of(load.width),
                "a vector load is misaligned"
            );
        }
        self.iterations +=
            window.map_or(0, |window| if window.covers(load.width) { 1 } else { 2 + load.width });
        let window = window.unwrap_or(Window::leading(load.width));
        ensure!(
            load.bounds != Bounds::Unchecked || window.covers(load.width),
            "an unchecked read overhangs"
        );

        for lane in window.first..window.end.min(load.width) {
            let element = |operand| at.of(operand).wrapping_add(lane * lanes.of(operand));
            let offset = element(tensor.operand);
            if config.load.table.lifts {
                ensure!(offset < self.input.buffer_len, "offset {offset} is outside the input");
                self.sectors.insert(offset * tensor.dtype.size() / SECTOR_BYTES);
                let narrow_rows = (cell + lane).checked_div(space.joined.period).unwrap_or(0);
                add(
                    lane,
                    fingerprint(
                        offset,
                        element(POSITION) + narrow_rows * space.joined.position_stride,
                    ),
                );
                continue;
            }
            let mut slots = tensors.sources.iter().map(|tensor| {
                self.memory.remove(&(
                    buffers[tensor.scalars.expect("sources have scalars")],
                    offset + tensor.layer * space.source_pitch,
                ))
            });
            let state =
                slots.next().flatten().context("a state is read twice, or was never written")?;
            ensure!(slots.all(|slot| slot == Some(state)), "the slots of a state disagree");
            add(lane, state);
        }
        Ok(())
    }

    fn write(&mut self, task: &Task, states: &[u64]) -> Result<()> {
        let (config, Pass { space, tensors, buffers, .. }) = (self.config, self.pass);
        let (how, width) = (config.accumulation, config.cells_per_commit());
        for tensor in &tensors.sinks {
            let buffer =
                buffers[tensor.scalars.or(tensor.vectors).context("a port has no binding")?];
            let len = match buffer {
                BufferId::Output(at) => self.plan.outputs[at].buffer_len,
                BufferId::Scratch(at) => self.plan.scratch[at] / tensor.dtype.size(),
                BufferId::Input(_) | BufferId::Offsets => 0,
            };
            let first = task.origin.of(tensor.operand) + tensor.layer * space.sink_pitch;
            let whole = first.is_multiple_of(width) && states.len() == width;
            ensure!(
                tensor.vectors.is_none() || states.is_empty() || whole,
                "a vector store is misaligned or partial"
            );
            for (cell, &state) in states.iter().enumerate() {
                let place = (buffer, first + cell * space.cells.strides.of(tensor.operand));
                ensure!(place.1 < len, "{place:?} is out of bounds");
                ensure!(
                    self.written.insert(place) || how.mode() == WriteMode::Accumulate,
                    "{place:?} is written twice"
                );
                let adds = how.mode() != WriteMode::Replace || how.cell_read() != CellRead::Never;
                let old = if adds {
                    *self.memory.get(&place).context("a cell is read before it is written")?
                } else {
                    0
                };
                self.memory.insert(place, old.wrapping_add(state));
            }
        }
        Ok(())
    }
}

/// The tiles, run by run.
fn tiles(count: usize, config: &FoldConfig) -> impl Iterator<Item = usize> + use<> {
    let load = config.load;
    (0..Run::count(count, load))
        .map(move |number| Run::new(number, count, load))
        .flat_map(|run| run.first..run.end)
}
