//! Rows that stay in the registers of a GPU's team. The numbers are reasoned, not measured.

use cubefold_tile::{CubeLayout, DrainPlan, Team};

use super::{RowJob, RowTiling};
use crate::Result;
use crate::config::Regime;
use crate::plan::model::{PassContext, PerOperand, Sharing, require};
use crate::plan::policy::RegisterPolicy;
use crate::routines::rowwise::Residence;

/// The most vectors that a unit holds of a row with several axes, where each has offsets of its own.
const SCATTERED: usize = 16;

impl RegisterPolicy {
    pub(super) fn tile(self, mut job: RowJob) -> Result<Option<RowTiling>> {
        let regime = job.orient(2);
        let (geometry, along) = (&job.geometry, regime == Regime::Rows);
        let weight = job.row_tensors.max(1) + job.totals;
        let most = self.held / weight.min(4);
        let width = self.width(&job, along, most)?;
        let most = if geometry.reduced.len() > 1 { most.min(SCATTERED * width) } else { most };
        let vectors = geometry.count() / if along { width } else { 1 };

        // 64 bytes a unit keep enough loads in flight. Across rows, a team costs a barrier.
        let loads = if weight <= 2 { 4 } else { 2 };
        let wanted = if along { loads * (4 / width).max(1) } else { most / width };
        let size = self.team_size(
            &job,
            vectors / wanted.max(1),
            vectors.div_ceil(most.div_ceil(width)),
            along,
        );
        let all = vectors.div_ceil(size);
        let cuts = job.folds == 0 && all >= 2 * wanted;
        let layout = self.layout(&job, size, if along { None } else { Some(width) })?;
        let Some(layout) = layout.filter(|_| job.folds == 0 || all * width <= most.max(width))
        else {
            return Ok(None);
        };

        let block_len = match job.totals {
            0 if along => Some(1),
            0 => Some(width),
            _ => job.totalled_rows(regime, self.resident_units.div_ceil(4 * size)),
        };
        let Some(block_len) = block_len else { return Ok(None) };
        let (residence, part_len) = match cuts {
            true => {
                let sure = if vectors.is_multiple_of(wanted * size) { wanted } else { 0 };
                (Residence::Registers { vectors: wanted, sure }, wanted * size * width)
            }
            false => {
                (Residence::Registers { vectors: all, sure: vectors / size }, geometry.span().len)
            }
        };
        let (split, ahead) = (job.split(block_len, part_len), PerOperand::default());
        let geometry = job.geometry;
        Ok(Some(RowTiling {
            geometry,
            regime,
            width,
            has_edges: false,
            run: None,
            layout,
            residence,
            split,
            group: 1,
            ahead,
        }))
    }

    /// The widest vectors that are never ragged. Across rows, a unit should hold `most` elements.
    fn width(self, job: &RowJob, along: bool, most: usize) -> Result<usize> {
        let (PassContext { hardware, strategy, invariant, .. }, geometry) =
            (job.context, &job.geometry);
        let axis = if along { geometry.span() } else { geometry.cell_axis() };
        let widest =
            job.forced_width(hardware.max_width.min(self.load_bytes / job.element_bytes))?;
        let adjacent = geometry.stride(axis) == 1 || *invariant || strategy.width.is_some();
        let fits = |&width: &usize| {
            adjacent
                && axis.len.is_multiple_of(width)
                && (along || geometry.count() * width <= most)
        };
        Ok((0..=widest.ilog2()).rev().map(|bits| 1 << bits).find(fits).unwrap_or(1))
    }

    /// The units that share a row: about `best`, and at least `least` if it is folded.
    fn team_size(self, job: &RowJob, best: usize, least: usize, along: bool) -> usize {
        let PassContext { hardware, strategy, .. } = job.context;
        // Two vectors side by side fill a sector of memory.
        let best =
            best.max(if along && job.geometry.count() * job.element_bytes >= 32 { 2 } else { 1 });
        let size = match strategy.sharing {
            None if job.folds == 0 => best.min(self.cube_units),
            None => best.min(self.largest_team).max(least.next_power_of_two()),
            Some(Sharing::Unit) => 1,
            Some(Sharing::Group(size)) => size.max(1),
            Some(Sharing::Plane) => hardware.planes.size,
            Some(Sharing::Cube) => strategy.units.unwrap_or(self.cube_units).max(1),
        };
        1 << size.ilog2()
    }

    /// A cube of teams of `size`, if they can merge their states. Rows lie along the vectors, or
    /// `across` vectors of that width.
    fn layout(
        self,
        job: &RowJob,
        size: usize,
        across: Option<usize>,
    ) -> Result<Option<CubeLayout>> {
        let PassContext { hardware, strategy, .. } = job.context;
        let teams = across.filter(|_| size > 1).map(|width| job.geometry.cell_axis().len / width);
        let side_by_side = teams.unwrap_or(1).next_power_of_two();
        let stride = side_by_side.min(32).min(self.largest_team / size).max(1);
        if job.folds > 0 && (size > self.largest_team || stride < side_by_side.min(8)) {
            return Ok(None);
        }
        let units = strategy.units.unwrap_or(self.cube_units.max(size * stride));
        let least = hardware.planes.size.max(size * stride);
        require(
            units.is_power_of_two() && (least..=hardware.max_units).contains(&units),
            "a cube's units must be a power of two, from one plane or team to the device's limit",
        )?;
        let state_bytes = job.state_bytes * across.unwrap_or(1);
        let budget = hardware.max_shared_bytes / job.folds.max(1);
        let layout =
            CubeLayout::new(units, Team { size, stride }, hardware.planes, state_bytes, budget);
        Ok(Some(layout).filter(|layout| layout.plan != DrainPlan::OneSlot))
    }
}
