//! The policy of a GPU, where units are many and light. The numbers are reasoned, not measured.

use cubefold_tile::{CubeLayout, DrainPlan, Team};

use super::{Policy, Rules, Schedule, SelectPolicy, VectorAccess};
use crate::Result;
use crate::config::{Reader, Regime};
use crate::plan::model::{
    Blocks, Dim, Geometry, Hardware, Loads, PassContext, Sharing, ThreadMapping, require,
};
use crate::routines::select::TILE_KEYS;

/// The widest load of every GPU.
const LOAD_BYTES: usize = 16;
/// 64 bytes a unit keep over 14 KB in flight from one resident cube up.
pub(super) const TILE: usize = 4;
/// The most that WebGPU allows, and full occupancy elsewhere.
const UNITS: usize = 256;
/// What a multiprocessor holds at full occupancy.
const UNITS_PER_MULTIPROCESSOR: usize = 2048;
/// A mid-sized card, for devices that do not tell.
const MULTIPROCESSORS: usize = 32;
/// Shared memory must not limit occupancy.
const SHARED_BYTES: usize = 16 << 10;
/// 32 units side by side read whole cache lines.
const COLUMN_UNITS: usize = 32;
/// Longer rows give a unit a full tile of its own.
const PACKED_LEN: usize = 8;
/// Planes that take turns at one slot add one after another, which costs time and accuracy.
const PLANES_IN_TURN: usize = 8;
/// With batch invariance, every batch is planned as one of this many rows.
const INVARIANT_ROWS: usize = 64;
/// The units in a cube of a selection's small teams.
const SELECT_UNITS: usize = 128;

pub(super) fn policy(hardware: &Hardware, multiprocessors: Option<usize>) -> Policy {
    let multiprocessors = multiprocessors.unwrap_or(MULTIPROCESSORS);
    let gpu = Gpu {
        multiprocessors,
        resident_units: multiprocessors * UNITS_PER_MULTIPROCESSOR,
        cube_units: UNITS,
        split_bytes: 0,
        row_tile: |_| TILE,
        team_size: coalescing_team,
    };
    gpu.into_policy(hardware)
}

/// What sets apart the devices that have a GPU's interface.
pub(super) struct Gpu {
    pub multiprocessors: usize,
    /// The units that keep it busy.
    pub resident_units: usize,
    pub cube_units: usize,
    /// A smaller input is not split just to fill the device.
    pub split_bytes: usize,
    /// The tile along rows of a given length.
    pub row_tile: fn(usize) -> usize,
    pub team_size: fn(&Self, &PassContext, &Loads, &Work) -> usize,
}

/// What the teams of a pass have to read.
pub(super) struct Work {
    teams: usize,
    /// The vectors along the span.
    pub steps: usize,
    lines: usize,
    /// The teams that read one row of columns together.
    side_by_side: usize,
    /// The units in a cube.
    pub units: usize,
}

impl Gpu {
    pub fn into_policy(self, hardware: &Hardware) -> Policy {
        // A team adds up its counts in shared memory, or else within one plane.
        let team = |most: usize| match hardware.max_shared_bytes >= SHARED_BYTES {
            true => floor_power_of_two(most.min(hardware.max_units)),
            false => hardware.planes.size,
        };
        Policy {
            schedule: Schedule::Grid,
            vectors: VectorAccess::Aligned { bytes: LOAD_BYTES },
            wide_addresses: false,
            tile: TILE,
            leftovers_first: true,
            tuned_bytes: 0,
            reshaped_bytes: 0,
            peeled_bytes: 0,
            // lavapipe silently ends a unit's loops after 65,535 iterations in all, and a tile at
            // an edge can take about 50.
            tiles_per_unit: 1024,
            branching_rows_in_one_run: false,
            // A unit's neighbours may idle meanwhile.
            piece_tiles: 32,
            short_segment_vectors: 0,
            gathered_len: None,
            select: SelectPolicy {
                lanes: 1,
                sort_lanes: 1,
                held_tiles: 1,
                // A unit has 32 registers of keys, and twice that for wider keys.
                largest_team: [team(512), team(256)],
                radix_units: self.resident_units,
                // For lavapipe's limit on loops.
                radix_tiles: 512,
                merge_len: 8,
                prefilters_insertion: true,
            },
            rules: Box::new(self),
        }
    }
}

impl Rules for Gpu {
    fn width(&self, context: &PassContext) -> usize {
        (LOAD_BYTES / context.element_bytes()).min(context.hardware.max_width)
    }

    fn packed_len(&self, _: &PassContext) -> usize {
        PACKED_LEN
    }

    /// Neighbouring units must read neighbouring addresses; nothing else comes close.
    fn axis_cost(
        &self,
        _: &PassContext,
        geometry: &Geometry,
        _: Reader,
        dim: &Dim,
        _: usize,
    ) -> f32 {
        f32::from(geometry.is_scattered(dim) || geometry.stride(dim) == 0) + f32::from(dim.len == 1)
    }

    fn rows_to_join(
        &self,
        context: &PassContext,
        geometry: &Geometry,
        cells: &Dim,
        width: usize,
    ) -> Option<usize> {
        let wanted = width * COLUMN_UNITS;
        let helps =
            !cells.len.is_multiple_of(width) || cells.len < wanted && !cells.len.is_power_of_two();
        let best =
            |to_align: usize, _| (wanted / (to_align * cells.len)).max(1).next_power_of_two();
        context.rows_to_join(geometry.span(), cells, width, best).filter(|_| helps)
    }

    fn tune(&self, context: &PassContext, geometry: &Geometry, loads: &mut Loads) {
        if loads.regime.is_parallel() && context.strategy.tile.is_none() {
            loads.tile = (self.row_tile)(geometry.span().len);
        }
    }

    fn mapping(
        &self,
        context: &PassContext,
        geometry: &Geometry,
        loads: &Loads,
    ) -> Result<ThreadMapping> {
        let (hardware, strategy) = (context.hardware, &context.strategy);
        let planes = hardware.planes;
        let units =
            strategy.units.unwrap_or(floor_power_of_two(self.cube_units.min(hardware.max_units)));
        require(
            units.is_power_of_two() && units <= hardware.max_units && units >= planes.size,
            "a cube's units must be a power of two, from one plane to the device's limit",
        )?;

        let parallel = loads.regime.is_parallel();
        let vectors = geometry.cell_axis().len.div_ceil(loads.width);
        let side_by_side =
            if parallel { 1 } else { vectors.next_power_of_two().min(COLUMN_UNITS).min(units) };
        let steps =
            if parallel { geometry.span().len.div_ceil(loads.width) } else { geometry.span().len };
        let teams = if parallel { geometry.cells() } else { vectors * geometry.batches() };
        let size = match strategy.sharing {
            None if loads.regime == Regime::PackedRows => 1,
            None => (self.team_size)(
                self,
                context,
                loads,
                &Work { teams, steps, lines: geometry.lines(), side_by_side, units },
            ),
            Some(Sharing::Unit) => 1,
            Some(Sharing::Group(size)) => size,
            Some(Sharing::Plane) => {
                require(planes.size > 1, "this device has no planes")?;
                planes.size
            }
            Some(Sharing::Cube) => units,
        };
        require(
            size.is_power_of_two() && size <= units,
            "a group is a power of two within a cube",
        )?;

        let state_bytes = context.signature.state_bytes() * if parallel { 1 } else { loads.width };
        let mut layout = fitting_layout(context, units, size, side_by_side, state_bytes)?;
        let size = layout.team.size;
        // A problem that leaves most of one cube idle gets a smaller cube.
        let least = (size * layout.team.stride).max(planes.size).max(COLUMN_UNITS);
        if strategy.units.is_none() && teams * size <= least {
            layout.units = least.min(units);
        } else if strategy.units.is_none() && teams * size < units * self.multiprocessors {
            // And one that would leave multiprocessors idle gets more cubes.
            layout.units = least.max(units / 2).min(units);
        }
        let span_units = match geometry.lines() {
            1 => size,
            _ => floor_power_of_two(steps / loads.tile).min(size),
        };
        Ok(ThreadMapping { layout, span_units, line_units: size / span_units })
    }

    fn blocks(
        &self,
        _: &PassContext,
        geometry: &Geometry,
        loads: &Loads,
        mapping: &ThreadMapping,
    ) -> Blocks {
        let len = if loads.regime.is_parallel() { 1 } else { loads.width };
        // Padding keeps the units that work side by side on one row.
        let count =
            geometry.cell_axis().len.div_ceil(len).next_multiple_of(mapping.layout.team.stride);
        Blocks { count, len, outputs_per_task: 1 }
    }

    fn parts(
        &self,
        context: &PassContext,
        geometry: &Geometry,
        mapping: &ThreadMapping,
        blocks: usize,
        least: usize,
    ) -> usize {
        if !context.invariant && context.bytes(geometry) < self.split_bytes {
            return 1;
        }
        let teams = if context.invariant { INVARIANT_ROWS } else { blocks };
        (self.resident_units / (teams * mapping.layout.team.size)).max(least)
    }

    fn select_units(
        &self,
        context: &PassContext,
        team: usize,
        _: usize,
        _: usize,
    ) -> Result<usize> {
        let Hardware { max_units, planes, .. } = *context.hardware;
        Ok(floor_power_of_two(SELECT_UNITS.min(max_units)).max(team).max(planes.size))
    }

    fn insertion_pays(&self, rows: usize, len: usize, _: usize) -> bool {
        len <= 2 * TILE_KEYS || rows >= self.resident_units / 8
    }
}

/// A cube with teams of `size`, or of less where their states would not fit shared memory.
fn fitting_layout(
    context: &PassContext,
    units: usize,
    mut size: usize,
    side_by_side: usize,
    state_bytes: usize,
) -> Result<CubeLayout> {
    let (hardware, strategy, planes) =
        (context.hardware, &context.strategy, context.hardware.planes);
    let budget = SHARED_BYTES.min(hardware.max_shared_bytes);
    loop {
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
        let few_turns = layout.plan != DrainPlan::OneSlot
            || layout.team.spanned_planes(planes) <= PLANES_IN_TURN;
        if few_turns && layout.shared_states() * state_bytes <= hardware.max_shared_bytes {
            return Ok(layout);
        }
        require(
            strategy.sharing.is_none(),
            "the team needs too much shared memory, or too many turns at it",
        )?;
        size /= 2;
    }
}

/// Enough members for a plane to read adjacent memory, and more while the device is short of work
/// or a member would have many tiles.
fn coalescing_team(gpu: &Gpu, context: &PassContext, loads: &Loads, work: &Work) -> usize {
    let tiles = floor_power_of_two(work.steps / loads.tile);
    let coalescing = tiles.min(COLUMN_UNITS / work.side_by_side);
    let teams = if context.invariant { INVARIANT_ROWS } else { work.teams };
    let filling = (gpu.resident_units / teams).next_power_of_two();
    let long_rows = if loads.regime.is_parallel() { tiles / 2 } else { tiles / 16 };
    let size = coalescing.max(long_rows).max(filling.min(tiles * floor_power_of_two(work.lines)));
    size.min(work.units / work.side_by_side)
}

fn floor_power_of_two(n: usize) -> usize {
    1 << n.max(1).ilog2()
}
