//! The policy of a GPU, where units are many and light. The numbers are reasoned, not measured.

use cubefold_tile::{CubeLayout, DrainPlan, Team};

use super::{
    Policy, Rules, ScanPolicy, ScanSharing, ScanTeams, Schedule, SelectPolicy, VectorAccess,
};
use super::{RegisterPolicy, RowPolicy};
use crate::Result;
use crate::config::{Reader, Regime};
use crate::plan::model::{Dim, Hardware, PassConfig, PassContext, Sharing, require};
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
    pub team_size: fn(&Self, &PassConfig) -> usize,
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
            general_bytes: 0,
            heavy_merge_tile: None,
            // Longer rows give a unit a full tile of its own.
            packed_len: [8; 2],
            peeled_bytes: 0,
            // lavapipe silently ends a unit's loops after 65,535 iterations in all, and a tile at
            // an edge can take about 50.
            tiles_per_unit: 1024,
            branching_rows_in_one_run: false,
            // A unit's neighbours may idle meanwhile.
            piece_tiles: 32,
            short_segment_vectors: 0,
            gathered_len: None,
            scan: ScanPolicy {
                // The longer a unit's stretch, the fewer shuffles each element pays for.
                row_tile: [16, 16],
                column_tile: [2 * TILE; 2],
                joined_len: 0,
                tile_bytes: 48 * 4,
                tiled_bytes: 128 << 10,
                levels: 0,
                // For lavapipe's limit on loops: each element can search the offsets.
                most_rounds: [1024, 32],
                prefetch_bytes: 0,
                streamed_bytes: [usize::MAX; 2],
                sharing: ScanSharing::Teams(ScanTeams {
                    cube_units: self.cube_units,
                    busy_units: self.resident_units,
                    coalescing_units: COLUMN_UNITS,
                    largest_team: self.cube_units,
                    line_bytes: 128,
                    split_bytes: self.split_bytes,
                }),
            },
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
            rows: RowPolicy::Registers(RegisterPolicy {
                load_bytes: LOAD_BYTES,
                // A cube of 512 has 128 registers for each unit.
                held: 64,
                largest_team: team(512),
                cube_units: floor_power_of_two(self.cube_units.min(hardware.max_units)),
                resident_units: self.resident_units,
            }),
            rules: Box::new(self),
        }
    }
}

impl Rules for Gpu {
    /// Neighbouring units must read neighbouring addresses; nothing else comes close.
    fn axis_cost(&self, pass: &PassConfig, _: Reader, dim: &Dim) -> f32 {
        let unfit = pass.geometry.is_scattered(dim) || pass.geometry.stride(dim) == 0;
        f32::from(unfit) + f32::from(dim.len == 1)
    }

    fn rows_to_join(&self, pass: &PassConfig, cells: &Dim) -> Option<usize> {
        let (len, wanted) = (cells.len, pass.load.width * COLUMN_UNITS);
        let helps = !len.is_multiple_of(pass.load.width) || len < wanted && !len.is_power_of_two();
        let best = |to_align: usize, _| (wanted / (to_align * len)).max(1).next_power_of_two();
        pass.join(cells, best).filter(|_| helps)
    }

    fn tune(&self, pass: &mut PassConfig) {
        if pass.load.regime.is_parallel() && pass.context.strategy.tile.is_none() {
            pass.load.tile = (self.row_tile)(pass.geometry.span().len);
        }
    }

    fn map_threads(&self, pass: &mut PassConfig) -> Result<()> {
        let (Hardware { planes, max_units, .. }, strategy) =
            (*pass.context.hardware, pass.context.strategy);
        let units = strategy.units.unwrap_or(floor_power_of_two(self.cube_units.min(max_units)));
        require(
            units.is_power_of_two() && units <= max_units && units >= planes.size,
            "a cube's units must be a power of two, from one plane to the device's limit",
        )?;
        pass.layout.units = units;
        let size = match strategy.sharing {
            None if pass.load.regime == Regime::PackedRows => 1,
            None => (self.team_size)(self, pass),
            Some(Sharing::Unit) => 1,
            Some(Sharing::Group(size)) => size,
            Some(Sharing::Plane) => {
                require(planes.size > 1, "this device has no planes")?;
                planes.size
            }
            Some(Sharing::Cube) => units,
        };
        let fits = size.is_power_of_two() && size <= units;
        require(fits, "a group is a power of two within a cube")?;
        pass.layout = fitting_layout(pass, size)?;

        // A problem that leaves most of one cube idle gets a smaller cube.
        let Team { size, stride } = pass.layout.team;
        let busy = pass.cell_vectors() * pass.geometry.batches() * size;
        let least = (size * stride).max(planes.size).max(COLUMN_UNITS);
        if strategy.units.is_none() && busy <= least {
            pass.layout.units = least.min(units);
        } else if strategy.units.is_none() && busy < units * self.multiprocessors {
            // And one that would leave multiprocessors idle gets more cubes.
            pass.layout.units = least.max(units / 2).min(units);
        }
        let tiles = floor_power_of_two(pass.steps() / pass.load.tile);
        pass.load.span_units = if pass.geometry.lines() == 1 { size } else { tiles.min(size) };
        pass.load.line_units = size / pass.load.span_units;
        Ok(())
    }

    fn cut_blocks(&self, pass: &mut PassConfig) {
        pass.split.block_len = pass.load.width / pass.lane_len();
        // Padding keeps the units that work side by side on one row.
        pass.split.blocks = pass.cell_vectors().next_multiple_of(pass.layout.team.stride);
    }

    fn parts(&self, pass: &PassConfig, least: usize) -> usize {
        let teams = match pass.context.invariant {
            true => INVARIANT_ROWS,
            false if pass.bytes() < self.split_bytes => return 1,
            false => pass.split.blocks * pass.geometry.batches(),
        };
        (self.resident_units / (teams * pass.layout.team.size)).max(least)
    }

    fn step_units(&self, context: &PassContext, _: usize, _: usize) -> Result<usize> {
        let Hardware { max_units, planes, .. } = *context.hardware;
        Ok(floor_power_of_two(SELECT_UNITS.min(max_units)).max(planes.size))
    }

    fn insertion_pays(&self, rows: usize, len: usize, _: usize) -> bool {
        len <= 2 * TILE_KEYS || rows >= self.resident_units / 8
    }
}

/// A cube with teams of `size`, or of less where their states would not fit shared memory.
fn fitting_layout(pass: &PassConfig, mut size: usize) -> Result<CubeLayout> {
    let PassContext { hardware, signature, strategy, .. } = pass.context;
    let (units, planes) = (pass.layout.units, hardware.planes);
    let state_bytes = signature.state_bytes() * pass.load.width / pass.lane_len();
    let budget = SHARED_BYTES.min(hardware.max_shared_bytes);
    loop {
        let adjacent = size == 1 || strategy.sharing == Some(Sharing::Plane);
        let stride = if adjacent { 1 } else { side_by_side(pass).min(units / size) };
        let mut layout = CubeLayout::new(units, Team { size, stride }, planes, state_bytes, budget);
        if let Some(plan) = strategy.drain_plan {
            let agrees = (plan == DrainPlan::Direct) == (layout.plan == DrainPlan::Direct);
            require(agrees, "a team drains directly exactly when it fits one plane")?;
            layout.plan = plan;
        }
        let few_turns = layout.plan != DrainPlan::OneSlot
            || layout.team.spanned_planes(planes) <= PLANES_IN_TURN;
        if few_turns && layout.shared_states() * state_bytes <= hardware.max_shared_bytes {
            return Ok(layout);
        }
        let free = strategy.sharing.is_none();
        require(free, "the team needs too much shared memory, or too many turns at it")?;
        size /= 2;
    }
}

/// Enough members for a plane to read adjacent memory, and more while the device is short of work
/// or a member would have many tiles.
fn coalescing_team(gpu: &Gpu, pass: &PassConfig) -> usize {
    let tiles = floor_power_of_two(pass.steps() / pass.load.tile);
    let coalescing = tiles.min(COLUMN_UNITS / side_by_side(pass));
    let teams = pass.cell_vectors() * pass.geometry.batches();
    let teams = if pass.context.invariant { INVARIANT_ROWS } else { teams };
    let filling = (gpu.resident_units / teams).next_power_of_two();
    let filling = filling.min(tiles * floor_power_of_two(pass.geometry.lines()));
    let long_rows = if pass.load.regime.is_parallel() { tiles / 2 } else { tiles / 16 };
    coalescing.max(long_rows).max(filling).min(pass.layout.units / side_by_side(pass))
}

/// The teams that read one row of columns together.
fn side_by_side(pass: &PassConfig) -> usize {
    let vectors = if pass.load.regime.is_parallel() { 1 } else { pass.cell_vectors() };
    vectors.next_power_of_two().min(COLUMN_UNITS).min(pass.layout.units)
}

fn floor_power_of_two(n: usize) -> usize {
    1 << n.max(1).ilog2()
}
