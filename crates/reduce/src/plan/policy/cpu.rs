//! The policy of a CPU, where a unit is a thread with wide vectors.
//!
//! The numbers were measured with `cargo xtask bench` on the machine in `docs/performance.md`.

use cubefold_tile::DrainPlan;

use super::RowPolicy;
use super::{Policy, Rules, ScanPolicy, ScanSharing, Schedule, SelectPolicy, VectorAccess};
use crate::Result;
use crate::config::{Reader, Regime, RowOrder, SegmentPass};
use crate::memory::CACHE_LINE_BYTES;
use crate::plan::model::{Dim, Geometry, PassConfig, PassContext, PerOperand, Sharing, require};
use crate::routines::select::{SORTED_RUN_LEN, TILE_KEYS};

/// Eight loads hide the latency of one dependent add, and fit 16 registers with room to spare.
const TILE: usize = 8;
/// The states of a block of columns stay in the first-level cache.
const BLOCK_BYTES: usize = 16 << 10;
/// A monoid does so little that the pattern of its loads decides: along long rows, 16 at a
/// time were 15% faster than 8.
const LONG_ROW_TILE: usize = 16;
/// For an op that checks its range in each tile, 8 were up to 10% slower, and 4 were
/// 20% slower on data with many zeros.
const BRANCHING_ROW_TILE: usize = 6;
/// Down columns, 4 streams beat 2 and 8, and were 10 to 25% faster than adjacent rows.
const COLUMN_STREAMS: usize = 4;
/// For a monoid, 8 streams left to the hardware's own prefetching were 15% faster still.
const LIGHT_COLUMN_STREAMS: usize = 8;
/// With fewer rows, the streams are too short to matter.
const STREAM_ROWS: usize = 256;
/// A row or a block of columns with this many bytes is a stream of its own.
const STREAM_BYTES: usize = 4 << 10;
/// How far ahead one stream is prefetched. Between 4 and 32 KiB, 16 was best along rows, by
/// up to 1.6x over the hardware's own prefetching, and 8 down narrow columns.
const ROW_PREFETCH_BYTES: usize = 16 << 10;
const COLUMN_PREFETCH_BYTES: usize = 8 << 10;
/// The same for each of a tile's streams across wide columns.
const WIDE_PREFETCH_BYTES: usize = 1 << 10;
/// And for streams that run on from one row into the next.
const STREAM_PREFETCH_BYTES: usize = 2 << 10;
/// A part has few lines if it has at most this many times as many as a prefetch passes.
const FEW_LINES: usize = 4;
/// Less work than this for each thread does not repay handing it over, even if it is awake.
const BYTES_PER_CORE: usize = 256 << 10;
/// A smaller input is neither packed nor joined.
const RESHAPED_BYTES: usize = 128 << 10;
/// Rows of up to this many bytes are folded this many lines at a time, which was 3x faster.
const SHARED_ROW_BYTES: usize = 128;
const HOT_LINES: usize = 256;
/// With this many tasks for each thread, an uneven share costs little.
const TASKS_PER_CORE: usize = 8;
/// What starting a row and merging its lanes cost, in vector loads.
const ROW_COST: f32 = 4.0;
/// In the same, what it costs to start on a block of columns, and on a vector of rows.
const BLOCK_COST: f32 = 48.0;
const ROW_BLOCK_COST: f32 = 96.0;
/// How much dearer a gather counts in a small input, so that it is the last resort.
const GENERAL_BIAS: f32 = 1000.0;
/// Memory delivers this many bytes in the time that one lane takes to gather.
const GATHER_BYTES: usize = 16;
/// Narrow rows are joined up to this many vectors.
const JOINED_VECTORS: usize = 16;
/// Down the columns of short segments, reading strictly in order was 20% faster, once a row has
/// this many vectors and no add waits for the row above. Narrower rows go in pairs.
const IN_ORDER_VECTORS: usize = 8;
const BAG_TILE: usize = 2;
/// With batch invariance, the elements in a part: a few microseconds' work.
const INVARIANT_PART_LEN: usize = 1 << 16;
/// In vector instructions: to load and transpose a vector, to pass it by a slot of an insertion, to
/// bisect over it, and to start bisecting a row.
const INSERTION_COST: usize = 24;
const SLOT_COST: usize = 5;
const BISECTION_COST: usize = 80;
const BISECTION_ROW_COST: usize = 200;

pub(super) fn policy(cores: usize, vector_bytes: usize) -> Policy {
    let lanes = (vector_bytes / 4).max(8);
    // A load must not cross a prefilter's shortest chunk.
    let select_lanes = lanes.min(16);
    Policy {
        schedule: Schedule::Loop { stretches: 32 },
        vectors: VectorAccess::Anywhere { lanes },
        wide_addresses: true,
        tile: TILE,
        heavy_merge_tile: Some(2),
        leftovers_first: false,
        tuned_bytes: 2 * BYTES_PER_CORE,
        reshaped_bytes: RESHAPED_BYTES,
        general_bytes: 2 * BYTES_PER_CORE,
        // Past 12, a sum is faster row by row.
        packed_len: [16, 12],
        // Any address can be loaded, so a second edge pays only in a long row.
        peeled_bytes: STREAM_BYTES,
        tiles_per_unit: usize::MAX,
        branching_rows_in_one_run: true,
        // Few enough to share out evenly.
        piece_tiles: 128,
        short_segment_vectors: 4,
        gathered_len: Some(16),
        scan: ScanPolicy {
            row_tile: [8, 4],
            // More rows of wide columns are more streams than the cache can follow.
            column_tile: [4, 16],
            joined_len: 7,
            tile_bytes: 24 * 4 * lanes,
            tiled_bytes: RESHAPED_BYTES,
            levels: 12,
            most_rounds: [usize::MAX; 2],
            prefetch_bytes: 4 << 10,
            // Wide columns and short rows were 1.4 to 2.5x as fast that way.
            streamed_bytes: [12 << 20, 256],
            sharing: ScanSharing::Threads { block_bytes: [1 << 10, 8 << 10] },
        },
        select: SelectPolicy {
            lanes: select_lanes,
            sort_lanes: 2 * select_lanes,
            // What the second-level cache holds.
            held_tiles: (1 << 17) / TILE_KEYS,
            largest_team: [1; 2],
            radix_units: 4 * cores,
            radix_tiles: u32::MAX as usize / (2 * TILE_KEYS),
            merge_len: 2 * SORTED_RUN_LEN,
            prefilters_insertion: true,
        },
        rows: RowPolicy::Cache { lanes },
        rules: Box::new(Cpu { cores, select_lanes }),
    }
}

struct Cpu {
    cores: usize,

    select_lanes: usize,
}

impl Rules for Cpu {
    fn axis_cost(&self, pass: &PassConfig, reader: Reader, dim: &Dim) -> f32 {
        let (context, geometry, width) = (&pass.context, &pass.geometry, pass.load.width);
        let (stride, scattered) = (geometry.stride(dim), geometry.is_scattered(dim));
        let load = if stride <= 1 { 1.0 } else { width as f32 * if scattered { 1.0 } else { 0.5 } };
        // Gathering would take another kernel, which a small input does not repay.
        let load =
            if stride > 1 && pass.bytes() < RESHAPED_BYTES { load * GENERAL_BIAS } else { load };
        let vectors = dim.len.div_ceil(width) as f32;
        // What cells cost beside their loads matters when they have few elements.
        let overhead = |cells: &Dim, task: f32| {
            if pass.bytes() < RESHAPED_BYTES {
                return 0.0;
            }
            let store = if cells.strides.outputs[0] <= 1 { 1.0 } else { width as f32 };
            let cost = task + cells.len.div_ceil(width) as f32 * store;
            cost / (cells.len as f32 * geometry.count().max(1) as f32)
        };
        match reader {
            Reader::Parallel => {
                (vectors * load + ROW_COST) / dim.len.max(1) as f32
                    + overhead(geometry.cell_axis(), ROW_BLOCK_COST)
            }
            // One cell would leave all lanes but one idle.
            Reader::Perpendicular if dim.len == 1 => f32::INFINITY,
            _ if self.rows_to_join(pass, dim).is_some() => 1.0 / width as f32,
            Reader::Perpendicular => {
                vectors * load * refetches(context, geometry, dim) / dim.len as f32
                    + overhead(dim, BLOCK_COST)
            }
        }
    }

    fn rows_to_join(&self, pass: &PassConfig, cells: &Dim) -> Option<usize> {
        let width = pass.load.width;
        let rows = pass.join(cells, |to_align, most| {
            let best = (width * JOINED_VECTORS / (to_align * cells.len)).max(1).next_power_of_two();
            best.min(1 << most.max(1).ilog2())
        });
        rows.filter(|_| cells.len < 4 * width && pass.bytes() >= RESHAPED_BYTES)
    }

    fn tune(&self, pass: &mut PassConfig) {
        let PassConfig { context, geometry, load, .. } = pass;
        let (span, cells) = (geometry.span().len, geometry.cell_axis().len);
        let (light, free) = (context.is_light(), context.strategy.tile.is_none());
        let (Regime::Columns(order) | Regime::JoinedRows(order)) = &mut load.regime else {
            if context.reads_elements() && free {
                load.tile = row_tile(context, span, load.width);
            }
            return;
        };
        let streams = has_streams(context, geometry);
        *order = if streams { RowOrder::Streams } else { RowOrder::Adjacent };
        let short_segments =
            context.segment_pass() == Some(SegmentPass::Short) && span < STREAM_ROWS / 4;
        if streams && light {
            load.tile = LIGHT_COLUMN_STREAMS;
        } else if streams && free || light && cells * context.element_bytes() >= STREAM_BYTES {
            load.tile = COLUMN_STREAMS;
        } else if short_segments && light {
            load.tile = if cells >= IN_ORDER_VECTORS * load.width { 1 } else { BAG_TILE };
        }
    }

    fn map_threads(&self, pass: &mut PassConfig) -> Result<()> {
        let (context, strategy) = (&pass.context, &pass.context.strategy);
        let alone = strategy.sharing.is_none_or(|sharing| sharing == Sharing::Unit);
        require(alone, "units do not share a cell on a CPU")?;
        let direct = strategy.drain_plan.is_none_or(|plan| plan == DrainPlan::Direct);
        require(direct, "a CPU has no planes to drain")?;
        let vectors = pass.cell_vectors() * (pass.steps() + ROW_COST as usize);
        let vectors = vectors.saturating_mul(pass.geometry.batches() * pass.geometry.lines());
        let reshaped = matches!(pass.load.regime, Regime::PackedRows | Regime::JoinedRows(_));
        let effort = if reshaped { 2 * BYTES_PER_CORE / RESHAPED_BYTES } else { 1 };
        // A vector takes about as long however few of its lanes are in use.
        let bytes =
            vectors.saturating_mul(effort * pass.load.width * context.element_bytes().max(4));
        pass.layout.units = self.step_units(context, bytes, usize::MAX)?;
        Ok(())
    }

    fn cut_blocks(&self, pass: &mut PassConfig) {
        let (context, geometry, units) = (&pass.context, &pass.geometry, pass.layout.units);
        let (cells, width) = (geometry.cell_axis(), pass.load.width);
        (pass.outputs_per_task, pass.split.block_len) = if pass.load.regime.is_parallel() {
            let tasks = if units == 1 { 1 } else { units * TASKS_PER_CORE };
            (width, (geometry.cells() / tasks).clamp(1, width))
        } else {
            let vectors = (BLOCK_BYTES / (hot_state_bytes(context) * width)).max(2);
            // Where lanes are far apart, the next tile wants the cache lines of this one.
            let spread =
                geometry.stride(cells).max(1).saturating_mul(context.element_bytes() * width);
            let mut blocks = cells.len.div_ceil((BLOCK_BYTES / spread).clamp(1, vectors) * width);
            let can_split = geometry.count() >= units * context.least_part_len();
            if !can_split && blocks * geometry.batches() < units * TASKS_PER_CORE {
                blocks = blocks.next_multiple_of(units);
            }
            (vectors, cells.len.div_ceil(blocks).next_multiple_of(width))
        };
        pass.split.blocks = cells.len.div_ceil(pass.split.block_len);
    }

    fn parts(&self, pass: &PassConfig, least: usize) -> usize {
        if pass.context.invariant {
            return pass.geometry.count().div_ceil(INVARIANT_PART_LEN);
        }
        let (units, blocks) = (pass.layout.units, pass.split.blocks * pass.geometry.batches());
        let even = |tasks: usize| tasks.is_multiple_of(units) || tasks >= units * TASKS_PER_CORE;
        (least..).find(|parts| even(blocks * parts)).unwrap_or(least)
    }

    fn cached_lines(&self, pass: &PassConfig) -> usize {
        let PassConfig { context, geometry, load, .. } = pass;
        // A short row shares cache lines with the next cell's, which must come while they are hot.
        let shares = load.regime.is_parallel()
            && geometry.cells() > 1
            && geometry.span().len * context.element_bytes() <= SHARED_ROW_BYTES;
        if shares && !context.invariant { HOT_LINES } else { usize::MAX }
    }

    fn prefetch(&self, pass: &PassConfig) -> PerOperand {
        let PassConfig { context, geometry, load, split, .. } = pass;
        let (span, cells, bytes) = (geometry.span(), geometry.cell_axis(), context.element_bytes());
        let one_stream = load.regime.is_parallel() || load.tile == 1;
        let wanted = if one_stream { ROW_PREFETCH_BYTES } else { COLUMN_PREFETCH_BYTES } / bytes;
        // Enough steps along `axis` to pass that many elements, if each step reads `len`.
        let ahead = |axis: &Dim, len: usize| axis.strides.times(wanted.div_ceil(len.max(1)));
        let block = split.block_len.min(cells.len);
        let few_rows = span.len < 4 * load.tile && geometry.stride(span) != block && cells.len > 1;
        match load.regime {
            regime if regime.is_parallel() => {
                // Prefetches that run past a part's last line are wasted. So where a part has few
                // lines, they go to the same line of a later cell, unless the cells are fewer still.
                let few = FEW_LINES.min(cells.len) * wanted.div_ceil(span.len.max(1));
                let along_lines = split.line_part_len > if cells.len > 1 { few } else { 1 };
                let line = geometry.reduced.get(1).filter(|_| along_lines);
                let (next, len) =
                    line.map_or((cells, span.len * split.line_part_len), |line| (line, span.len));
                let long = span.len > wanted || context.level.is_some() || next.len == 1;
                let runs_on = long || geometry.stride(next) == len;
                if runs_on { ahead(span, 1) } else { ahead(next, len) }
            }
            Regime::PackedRows => ahead(cells, span.len),
            regime if regime.streams() => {
                // A light op leaves it to the hardware, unless its loads straddle cache lines.
                let unaided =
                    context.is_light() && context.aligned && cells.len.is_multiple_of(load.width);
                cells.strides.times(if unaided { 0 } else { STREAM_PREFETCH_BYTES / bytes })
            }
            _ if block * bytes >= STREAM_BYTES || few_rows => {
                cells.strides.times(WIDE_PREFETCH_BYTES / bytes)
            }
            _ => span.strides.times(wanted.div_ceil(block).next_multiple_of(load.tile)),
        }
    }

    /// The threads that are worth waking.
    fn step_units(&self, context: &PassContext, bytes: usize, tasks: usize) -> Result<usize> {
        let cores = self.cores;
        let worthwhile = (bytes / BYTES_PER_CORE).min(tasks);
        // The number of units is compiled in, so short of all cores it moves in steps of four.
        let automatic =
            if worthwhile >= cores { cores } else { 4usize.pow(worthwhile.max(1).ilog(4)) };
        let units = context.strategy.units.unwrap_or(automatic);
        require((1..=cores).contains(&units), "a CPU runs from one unit to one for each core")?;
        Ok(units)
    }

    fn insertion_pays(&self, rows: usize, len: usize, slots: usize) -> bool {
        let lanes = self.select_lanes;
        let inserting = rows.next_multiple_of(lanes) * len * (INSERTION_COST + slots * SLOT_COST);
        inserting < rows * (len * BISECTION_COST + BISECTION_ROW_COST * lanes)
    }
}

/// The vectors in a tile along large rows of `len`.
fn row_tile(context: &PassContext, len: usize, width: usize) -> usize {
    let long = len * context.element_bytes() >= 2 * STREAM_BYTES;
    match len / width {
        _ if long && context.signature.is_light() => LONG_ROW_TILE,
        _ if !context.signature.branches() => TILE,
        _ if long => BRANCHING_ROW_TILE,
        // A short row is one tile, so that the op checks its range only once.
        vectors @ 2..TILE if context.level.is_none() => vectors,
        _ => TILE,
    }
}

/// Whether a block of columns is many whole rows that lie end to end.
fn has_streams(context: &PassContext, geometry: &Geometry) -> bool {
    let (span, cells) = (geometry.span(), geometry.cell_axis());
    context.may_rearrange()
        && (geometry.stride(cells), geometry.stride(span)) == (1, cells.len)
        && cells.len * hot_state_bytes(context).max(context.element_bytes()) <= BLOCK_BYTES
        && span.len >= STREAM_ROWS
}

/// How much dearer lanes along `cells` are because the tasks of nearer cells fetch the same lines.
fn refetches(context: &PassContext, geometry: &Geometry, cells: &Dim) -> f32 {
    let strides = 1..geometry.stride(cells);
    let nearer = geometry.kept.iter().filter(|dim| strides.contains(&geometry.stride(dim)));
    let bytes = nearer.fold(context.element_bytes(), |bytes, dim| bytes.saturating_mul(dim.len));
    (bytes.min(CACHE_LINE_BYTES) / GATHER_BYTES).max(1) as f32
}

/// The bytes of state that a block of columns is sized by. An op that checks its range has slots
/// for that, and gains more from long streams than it loses by them in the cache.
fn hot_state_bytes(context: &PassContext) -> usize {
    context.signature.state_bytes() / if context.signature.branches() { 2 } else { 1 }
}
