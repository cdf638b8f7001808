//! Rows that stay in a CPU's cache. The numbers were measured on the machine in
//! `docs/performance.md`.

use cubefold_tile::{CubeLayout, DrainPlan, Planes, Team};

use super::{RowJob, RowTiling};
use crate::Result;
use crate::config::Regime;
use crate::plan::model::{PerOperand, Sharing, require};
use crate::plan::policy::Policy;
use crate::routines::rowwise::Residence;

/// A row of up to this many bytes stays in a CPU's second-level cache.
const CACHED_ROW_BYTES: usize = 1 << 20;
/// The rows that are visited together fit the first-level cache.
const GROUP_BYTES: usize = 32 << 10;
/// A longer row leaves no room in the cache for the next one, so it is prefetched as it is read.
const PREFETCHED_ROW_BYTES: usize = 256 << 10;
const ROW_PREFETCH_BYTES: usize = 8 << 10;
/// Rows that lie across the vectors are far apart in memory, and few of them stay in a cache.
const CACHED_COLUMN_LEN: usize = 128;
const COLUMN_PREFETCH_BYTES: usize = 1 << 10;
/// Across many rows, a vector is this many registers, which hide each other's latency.
const COLUMN_REGISTERS: usize = 4;
/// The vectors that are mapped in one turn of a loop.
const MAP_TILE: usize = 4;
/// The most tiles in a run, and runs in a row, which bounds a chain of additions.
const MOST_RUNS: usize = 128;
/// With fewer elements side by side, a CPU's lanes are better filled along another axis.
const LEAST_LANES: usize = 4;
/// Rows of up to this many vectors have their length compiled in, which removes their loops.
const FIXED_VECTORS: usize = 8;
/// Larger outputs would push the inputs out of the last-level cache, and so bypass it.
const STREAMED_BYTES: usize = 12 << 20;
/// The edges of a ragged row share cache lines with streaming stores, which only a long row repays.
const STREAMED_ROW_BYTES: usize = 32 << 10;

impl Policy {
    pub(super) fn in_cache(&self, mut job: RowJob, lanes: usize) -> Result<Option<RowTiling>> {
        let (regime, width) = (job.orient(LEAST_LANES), job.forced_width(lanes)?);
        let (context, geometry) = (job.context, &job.geometry);
        let alone = context.strategy.sharing.is_none_or(|sharing| sharing == Sharing::Unit);
        require(alone, "units do not share a cell on a CPU")?;
        let (span, cells, rows) = (*geometry.span(), *geometry.cell_axis(), geometry.cells());
        let is_wide = regime != Regime::Rows
            && context.strategy.width.is_none()
            && geometry.stride(&cells) == 1
            && cells.len >= 16 * COLUMN_REGISTERS * width;
        let width = if is_wide { width * COLUMN_REGISTERS } else { width };
        let row_bytes = geometry.count().saturating_mul(job.element_bytes * job.row_tensors.max(1));
        let effort =
            rows.saturating_mul(geometry.count()).saturating_mul(4 * (1 + job.folds.min(1)));
        let units = self.rules.step_units(context, effort, usize::MAX)?;

        let tiles = span.len.div_ceil(width * self.tile);
        let run = tiles.isqrt().next_power_of_two().max(8);
        let stays = match regime {
            Regime::Rows => {
                row_bytes <= CACHED_ROW_BYTES && tiles.div_ceil(run) * geometry.lines() <= MOST_RUNS
            }
            _ => geometry.count() <= CACHED_COLUMN_LEN,
        };
        let idles = 2 * rows <= units && !context.invariant && row_bytes > PREFETCHED_ROW_BYTES;
        if job.folds > 0 && (!stays || idles) {
            return Ok(None);
        }

        let along = regime == Regime::Rows;
        let group = if along { (GROUP_BYTES / row_bytes).clamp(1, width) } else { width };
        let blocks = if geometry.batches() >= 8 * units { 1 } else { units };
        let block_len = match job.totals {
            // Long rows are few, and share out most evenly one by one.
            0 if along && group == 1 => 1,
            0 => cells.len.div_ceil(blocks).next_multiple_of(if along { 1 } else { width }),
            _ => match job.totalled_rows(regime, units) {
                Some(rows) => rows,
                None => return Ok(None),
            },
        };
        let cuts = job.folds == 0 && rows < 8 * units && span.len >= 8 * width * units;
        let part_len =
            if cuts { span.len.div_ceil(units).next_multiple_of(width) } else { span.len };

        let (prefetching, ahead) = prefetch(&job, along, row_bytes, group);
        let whole = along && span.len.is_multiple_of(width);
        let written = (rows * geometry.count()).saturating_mul(job.written_bytes);
        let streams = written >= STREAMED_BYTES
            && (!along || whole || span.len * job.element_bytes >= STREAMED_ROW_BYTES);
        let fixed_len = whole && !cuts && span.len <= FIXED_VECTORS * width && rows > width;
        let map_tile = if span.len >= MAP_TILE * width { MAP_TILE } else { 1 };
        let (team, planes, plan) = (Team::SOLO, Planes::NONE, DrainPlan::Direct);
        Ok(Some(RowTiling {
            regime,
            width,
            has_edges: !whole,
            run: Some(run).filter(|_| tiles > 8 || geometry.lines() > 1),
            layout: CubeLayout { units, team, planes, plan },
            residence: Residence::Cache { prefetching, map_tile, fixed_len, streams },
            split: job.split(block_len, part_len),
            group,
            ahead: PerOperand { inputs: ahead.inputs, ..PerOperand::default() },
            geometry: job.geometry,
        }))
    }
}

/// The visit that prefetches, and the distance to what it asks for.
///
/// Memory works while a heavy visit computes. With none, loads run best beside the stores.
fn prefetch(job: &RowJob, along: bool, row_bytes: usize, group: usize) -> (usize, PerOperand) {
    let (span, cells) = (job.geometry.span().strides, job.geometry.cell_axis().strides);
    let busiest = job.heavy.unwrap_or(job.last_reader);
    let is_long = match job.folds {
        0 => row_bytes > GROUP_BYTES,
        _ => row_bytes > PREFETCHED_ROW_BYTES && job.heavy.is_none(),
    };
    match along {
        true if is_long => (0, span.times(ROW_PREFETCH_BYTES / job.element_bytes)),
        true => (busiest, cells.times(group)),
        false => (busiest, cells.times(COLUMN_PREFETCH_BYTES / job.element_bytes)),
    }
}
