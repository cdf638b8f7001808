//! Walking a plan on the host, with the engine's own index arithmetic.
//!
//! A state here is a hash of the set of elements that went into it, so a cell is right only if
//! each of its elements was read exactly once, at its right position.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use cubecl::prelude::AddressType;
use cubefold_kernels::{Hardware, Plan, Reader};
use cubefold_reduce::engine::{Arrangement, Columns, Offsets, POSITION, Row, Run, Task};
use cubefold_reduce::plan::{BufferId, Pass, View};
use cubefold_reduce::program::{Folding, Program};
use cubefold_reduce::select::Step;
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
        let layout = pass.program.layout();
        let (state_bytes, width, tasks, tasks_per_team) = match &pass.program {
            Program::Fold(Folding { blueprint, walk, .. }) => (
                pass.signature.state_bytes() * blueprint.cells_per_commit(),
                blueprint.reading.width,
                walk.cuts.tasks,
                walk.cuts.tasks_per_team,
            ),
            // A step adds up at most ten counts across a team.
            Program::Select(recipe, sweep) => {
                let counts = if recipe.step == Step::Count { 10 } else { 3 };
                (counts * pass.index.size(), recipe.width, sweep.tasks, sweep.tasks_per_team)
            }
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
        let folding = pass.program.folding().context("only folds are simulated")?;
        let mut launch = Launch {
            plan,
            pass,
            folding,
            input,
            memory: &mut memory,
            written: HashSet::new(),
            sectors: HashSet::new(),
            iterations: 0,
        };
        let sectors =
            launch.run(hardware).with_context(|| format!("in pass {} of {plan}", number + 1))?;
        traffic.sectors += if folding.blueprint.table.lifts { sectors } else { 0 };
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
    folding: &'a Folding,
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
        let (Folding { walk, blueprint, .. }, cubes) = (self.folding, self.pass.cubes);
        let (layout, drain) = (blueprint.layout(), blueprint.accumulation.final_drain());

        let mut sectors = 0;
        for (cube, turn) in (0..cubes[0] * cubes[1])
            .flat_map(|cube| (0..walk.cuts.tasks_per_team).map(move |turn| (cube, turn)))
        {
            let mut teams = vec![Vec::new(); layout.teams()];
            let mut writers = Vec::new();
            for unit in 0..layout.units {
                let task = walk.locate(
                    walk.task_number(cube, unit, turn, layout),
                    member_of(unit, layout.team),
                    blueprint.reading,
                );
                let cells = &mut teams[team_of(unit, layout.team)];
                cells.resize(task.cells, 0);
                self.iterations = 0;
                match blueprint.reading.reader {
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
        let (walk, reading) = (&self.folding.walk, self.folding.blueprint.reading);
        for (cell, state) in cells.iter_mut().enumerate() {
            let origin = task.origin.step(&walk.cells.strides, cell);
            for line in 0..task.lines {
                let start = walk.line(&origin, task, line, reading);
                let row = Row::new(&start, &walk.span.strides, task.span_len, task.way, reading);
                self.iterations += 2 + Run::count(row.tiles, reading) + row.tiles;
                let mut add = |_, value: u64| *state = state.wrapping_add(value);
                for (tile, k) in tiles(row.tiles, self.folding)
                    .flat_map(|tile| (0..reading.tile).map(move |k| (tile, k)))
                {
                    self.read(&row.tile(tile).step(&row.step, k), None, 0, &mut add)?;
                }
                for single in 0..row.singles {
                    self.iterations += 1;
                    self.read(&row.single(single), None, 0, &mut add)?;
                }
                ensure!(
                    row.edges <= 1 + usize::from(reading.arrangement == Arrangement::Peeled),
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
        let (walk, reading) = (&self.folding.walk, self.folding.blueprint.reading);
        let columns = Columns::new(walk, task, reading);
        ensure!(columns.vectors <= self.folding.blueprint.strip, "a block overflows its bank");
        for line in 0..task.lines {
            let first_row =
                walk.line(&task.origin.step(&walk.span.strides, task.way), task, line, reading);
            self.iterations += 4 + 8 * columns.tiles;
            for tile in tiles(columns.tiles, self.folding) {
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
                    let first = vector * reading.width;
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
        let (Folding { walk, blueprint, pitches, .. }, Pass { ports, buffers, .. }) =
            (self.folding, self.pass);
        let reading = blueprint.reading;
        let lanes = if reading.reader == Reader::Parallel {
            &walk.span.strides
        } else {
            &walk.cells.strides
        };
        let port = ports.sources[0];
        if port.vectors.is_some() && reading.arrangement != Arrangement::Packed {
            ensure!(
                at.of(port.operand).is_multiple_of(reading.width),
                "a vector load is misaligned"
            );
        }
        self.iterations += window
            .map_or(0, |window| if window.covers(reading.width) { 1 } else { 2 + reading.width });
        let window = window.unwrap_or(Window::leading(reading.width));
        ensure!(
            reading.bounds != Bounds::Unchecked || window.covers(reading.width),
            "an unchecked read overhangs"
        );

        for lane in window.first..window.end.min(reading.width) {
            let element = |operand| at.of(operand).wrapping_add(lane * lanes.of(operand));
            let offset = element(port.operand);
            if blueprint.table.lifts {
                ensure!(offset < self.input.buffer_len, "offset {offset} is outside the input");
                self.sectors.insert(offset * port.dtype.size() / SECTOR_BYTES);
                let narrow_rows = (cell + lane).checked_div(walk.flat.period).unwrap_or(0);
                add(
                    lane,
                    fingerprint(
                        offset,
                        element(POSITION) + narrow_rows * walk.flat.position_stride,
                    ),
                );
                continue;
            }
            let mut slots = ports.sources.iter().map(|port| {
                self.memory.remove(&(
                    buffers[port.scalars.expect("sources have scalars")],
                    offset + port.layer * pitches[0],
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
        let (Folding { walk, blueprint, pitches, .. }, Pass { ports, buffers, .. }) =
            (self.folding, self.pass);
        let (how, width) = (blueprint.accumulation, blueprint.cells_per_commit());
        for port in &ports.sinks {
            let buffer = buffers[port.scalars.or(port.vectors).context("a port has no binding")?];
            let len = match buffer {
                BufferId::Output(at) => self.plan.outputs[at].buffer_len,
                BufferId::Scratch(at) => self.plan.scratch[at] / port.dtype.size(),
                BufferId::Input(_) | BufferId::Offsets => 0,
            };
            let first = task.origin.of(port.operand) + port.layer * pitches[1];
            let whole = first.is_multiple_of(width) && states.len() == width;
            ensure!(
                port.vectors.is_none() || states.is_empty() || whole,
                "a vector store is misaligned or partial"
            );
            for (cell, &state) in states.iter().enumerate() {
                let place = (buffer, first + cell * walk.cells.strides.of(port.operand));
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
fn tiles(count: usize, pass: &Folding) -> impl Iterator<Item = usize> + use<> {
    let reading = pass.blueprint.reading;
    (0..Run::count(count, reading))
        .map(move |number| Run::new(number, count, reading))
        .flat_map(|run| run.first..run.end)
}
