//! Choosing who shares a cell.

use cubefold_tile::{CubeLayout, DrainPlan, Planes, Team};

use super::geometry::Geometry;
use super::lanes::Lanes;
use super::passes::Stage;
use super::strategy::require;
use super::tuning::{self, cpu, emulated, gpu};
use super::{Processor, Sharing, Strategy};
use crate::Result;
use crate::engine::{Arrangement, Reader};

/// A cube's layout, and how each team divides the reduced axes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Crew {
    pub layout: CubeLayout,
    pub span_ways: usize,
    pub line_ways: usize,
}

pub(super) fn choose(stage: &Stage, geometry: &Geometry, lanes: &Lanes) -> Result<Crew> {
    match stage.hardware.cores() {
        Some(cores) => on_cpu(stage, geometry, lanes, cores),
        None => on_gpu(stage, geometry, lanes),
    }
}

/// The units that keep a GPU busy.
pub(super) fn resident_units(processor: Processor) -> usize {
    match processor {
        Processor::Emulated => emulated::RESIDENT_UNITS,
        _ => multiprocessors(processor) * gpu::UNITS_PER_MULTIPROCESSOR,
    }
}

fn multiprocessors(processor: Processor) -> usize {
    let Processor::Gpu { multiprocessors } = processor else { return 0 };
    multiprocessors.unwrap_or(gpu::MULTIPROCESSORS)
}

fn floor_power_of_two(n: usize) -> usize {
    1 << n.max(1).ilog2()
}

/// The threads that are worth waking for the time it takes to read `bytes`, in so many `tasks`.
pub(super) fn cpu_units(
    strategy: &Strategy,
    cores: usize,
    bytes: usize,
    tasks: usize,
) -> Result<usize> {
    let worthwhile = (bytes / cpu::BYTES_PER_CORE).min(tasks);
    // The number of units is compiled in, so short of all cores it moves in steps of four.
    let automatic = if worthwhile >= cores { cores } else { 4usize.pow(worthwhile.max(1).ilog(4)) };
    let units = strategy.units.unwrap_or(automatic);
    require((1..=cores).contains(&units), "a CPU runs from one unit to one for each core")?;
    Ok(units)
}

fn on_cpu(stage: &Stage, geometry: &Geometry, lanes: &Lanes, cores: usize) -> Result<Crew> {
    let strategy = &stage.strategy;
    require(
        strategy.sharing.is_none_or(|sharing| sharing == Sharing::Unit),
        "units do not share a cell on a CPU",
    )?;
    require(
        strategy.drain_plan.is_none_or(|plan| plan == DrainPlan::Direct),
        "a CPU has no planes to drain",
    )?;
    let (cells, span) = (geometry.cell_axis().len, geometry.span().len);
    let vectors = match lanes.reader {
        Reader::Parallel => cells * (span.div_ceil(lanes.width) + cpu::ROW_COST as usize),
        Reader::Perpendicular => cells.div_ceil(lanes.width) * (span + cpu::ROW_COST as usize),
    };
    let reshaped = matches!(lanes.arrangement, Arrangement::Packed | Arrangement::Flat);
    let effort = if reshaped { 2 * cpu::BYTES_PER_CORE / cpu::RESHAPED_BYTES } else { 1 };
    // A vector takes about as long however few of its lanes are in use.
    let vector_bytes = effort * lanes.width * stage.element_bytes.max(4);
    let bytes =
        vectors.saturating_mul(geometry.batches() * geometry.lines()).saturating_mul(vector_bytes);
    let units = cpu_units(strategy, cores, bytes, usize::MAX)?;
    let layout =
        CubeLayout { units, team: Team::SOLO, planes: Planes::NONE, plan: DrainPlan::Direct };
    Ok(Crew { layout, span_ways: 1, line_ways: 1 })
}

fn on_gpu(stage: &Stage, geometry: &Geometry, lanes: &Lanes) -> Result<Crew> {
    let (hardware, strategy) = (stage.hardware, &stage.strategy);
    let planes = hardware.planes;
    let is_emulated = hardware.processor == Processor::Emulated;
    let usual = if is_emulated { emulated::UNITS } else { gpu::UNITS };
    let units = strategy.units.unwrap_or(floor_power_of_two(usual.min(hardware.max_units)));
    require(
        units.is_power_of_two() && units <= hardware.max_units && units >= planes.size,
        "a cube's units must be a power of two, from one plane to the device's limit",
    )?;

    let parallel = lanes.reader == Reader::Parallel;
    let vectors = geometry.cell_axis().len.div_ceil(lanes.width);
    let side_by_side =
        if parallel { 1 } else { vectors.next_power_of_two().min(gpu::COLUMN_UNITS).min(units) };
    let steps =
        if parallel { geometry.span().len.div_ceil(lanes.width) } else { geometry.span().len };
    let teams = if parallel { geometry.cells() } else { vectors * geometry.batches() };
    let mut size = match strategy.sharing {
        None if lanes.arrangement == Arrangement::Packed => 1,
        None if is_emulated && !parallel && steps >= emulated::LONG_COLUMN_LEN => {
            emulated::COLUMN_TEAM.min(units)
        }
        None if is_emulated => 1,
        None => natural_size(stage, lanes, teams, steps, geometry.lines(), side_by_side)
            .min(units / side_by_side),
        Some(Sharing::Unit) => 1,
        Some(Sharing::Group(size)) => size,
        Some(Sharing::Plane) => {
            require(planes.size > 1, "this device has no planes")?;
            planes.size
        }
        Some(Sharing::Cube) => units,
    };
    require(size.is_power_of_two() && size <= units, "a group is a power of two within a cube")?;

    let state_bytes = stage.signature.state_bytes() * if parallel { 1 } else { lanes.width };
    let budget = gpu::SHARED_BYTES.min(hardware.max_shared_bytes);
    let mut layout = loop {
        let stride = if size == 1 || strategy.sharing == Some(Sharing::Plane) {
            1
        } else {
            side_by_side.min(units / size)
        };
        let mut layout = CubeLayout::new(units, Team { size, stride }, planes, state_bytes, budget);
        if let Some(plan) = strategy.drain_plan {
            require(
                (plan == DrainPlan::Direct) == (layout.plan == DrainPlan::Direct),
                "a team drains directly exactly when it fits one plane",
            )?;
            layout.plan = plan;
        }
        let few_turns =
            layout.plan != DrainPlan::OneSlot || layout.team.spanned_planes(planes) <= gpu::TURNS;
        if few_turns && layout.shared_states() * state_bytes <= hardware.max_shared_bytes {
            break layout;
        }
        require(
            strategy.sharing.is_none(),
            "the team needs too much shared memory, or too many turns at it",
        )?;
        size /= 2;
    };
    // A problem that leaves most of one cube idle gets a smaller cube.
    let least = (size * layout.team.stride).max(planes.size).max(gpu::COLUMN_UNITS);
    if strategy.units.is_none() && teams * size <= least {
        layout.units = least.min(units);
    } else if strategy.units.is_none() && teams * size < units * multiprocessors(hardware.processor)
    {
        // And one that would leave multiprocessors idle gets more cubes.
        layout.units = least.max(units / 2).min(units);
    }
    let span_ways = match geometry.lines() {
        1 => size,
        _ => floor_power_of_two(steps / lanes.tile).min(size),
    };
    Ok(Crew { layout, span_ways, line_ways: size / span_ways })
}

/// Enough members for a plane to read adjacent memory, and more while the device is short of work
/// or a member would have many tiles.
fn natural_size(
    stage: &Stage,
    lanes: &Lanes,
    teams: usize,
    steps: usize,
    lines: usize,
    side_by_side: usize,
) -> usize {
    let tiles = floor_power_of_two(steps / lanes.tile);
    let coalescing = tiles.min(gpu::COLUMN_UNITS / side_by_side);
    let teams = if stage.invariant { tuning::INVARIANT_ROWS } else { teams };
    let filling = (resident_units(stage.hardware.processor) / teams).next_power_of_two();
    let long_rows = if lanes.reader == Reader::Parallel { tiles / 2 } else { tiles / 16 };
    coalescing.max(long_rows).max(filling.min(tiles * floor_power_of_two(lines)))
}
