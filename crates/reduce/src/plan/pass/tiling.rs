//! Cutting a fold into tasks: blocks of cells, and parts of their elements.

use crate::config::{Reader, Regime, SegmentPass};
use crate::index::TaskSplit;
use crate::plan::model::{Blocks, Geometry, Loads, PassContext, ThreadMapping, Tiling};
use crate::plan::policy::Policy;

/// Tiles in a run, and runs in a part, of an op that rounds. With the tile's own tree, a chain of
/// additions is about 25 long, and `25 * 2^-24` is within the promised `2e-6`.
pub(crate) const TILES_PER_RUN: usize = 8;
const RUNS_PER_PART: usize = 16;
/// The same for the passes that merge states, which are cheap and so kept shallow.
const MERGE_RUN: usize = 4;

pub(super) fn choose_tiling(
    policy: &Policy,
    context: &PassContext,
    geometry: &Geometry,
    loads: &Loads,
    mapping: &ThreadMapping,
) -> Tiling {
    let blocks = policy.rules.blocks(context, geometry, loads, mapping);
    let all_blocks = blocks.count * geometry.batches();

    let (span, lines) = (geometry.span().len, geometry.lines());
    let lane_len = if loads.regime.is_parallel() { loads.width } else { 1 };
    let tile_len = lane_len * loads.tile * mapping.span_units;
    let depth = Depth::of(policy, context);
    let least_span_parts = span.div_ceil(depth.tiles.saturating_mul(tile_len)).max(1);
    let tiles = span.div_ceil(least_span_parts).div_ceil(tile_len);
    let most_lines = depth.lines(tiles).min(policy.rules.cached_lines(context, geometry, loads));
    let least_line_parts = lines.div_ceil(most_lines.saturating_mul(mapping.line_units));

    let least = least_span_parts * least_line_parts;
    let wanted = match context.strategy.split {
        Some(parts) => parts.min(geometry.count()),
        None if loads.regime == Regime::PackedRows || !context.reads_elements() => 1,
        None => {
            let shortest = context.least_part_len().max(2 * tile_len * mapping.line_units);
            let filling = policy.rules.parts(context, geometry, mapping, all_blocks, least);
            filling.min(geometry.count() / shortest)
        }
    };
    // Whole lines are cut first: a piece of the span has an edge of its own.
    let line_parts = wanted
        .div_ceil(least_span_parts)
        .min(lines.div_ceil(mapping.line_units))
        .max(least_line_parts);
    let line_part_len = lines.div_ceil(line_parts);
    let line_parts = lines.div_ceil(line_part_len);
    let piece = span.div_ceil((wanted / line_parts).max(least_span_parts)).max(1);
    let span_part_len = piece.next_multiple_of(if piece > tile_len { tile_len } else { lane_len });
    let span_parts = span.div_ceil(span_part_len).max(1);

    let parts = span_parts * line_parts;
    let split = TaskSplit {
        blocks: blocks.count,
        block_len: blocks.len,
        parts,
        first_part: 0,
        span_parts,
        span_part_len,
        lines,
        line_part_len,
        tasks: all_blocks * parts,
        tasks_per_team: 1,
    };
    // One short run needs no second accumulator.
    let most_tiles = match loads.regime.reader() {
        Reader::Perpendicular => 2,
        Reader::Parallel if policy.branching_rows_in_one_run && context.signature.branches() => {
            depth.run.unwrap_or(0)
        }
        Reader::Parallel => 0,
    };
    let one_run = lines == 1
        && span_part_len <= most_tiles * tile_len
        && (policy.is_large(context, geometry) || loads.regime == Regime::PackedRows);
    Tiling { split, outputs_per_task: blocks.outputs_per_task, run: depth.run.filter(|_| !one_run) }
}

/// The tiling of a segmented pass, which leaves each cell whole, and the most entries in a cell.
pub(crate) fn segment_tiling(
    policy: &Policy,
    context: &PassContext,
    geometry: &Geometry,
    loads: &Loads,
    mapping: &ThreadMapping,
) -> (Tiling, usize) {
    let parallel = loads.regime.is_parallel();
    // Only segments themselves have neighbours to share a store with.
    let Blocks { count, len, outputs_per_task } = match context.segment_pass() {
        Some(SegmentPass::Pieces | SegmentPass::Long) if parallel => {
            Blocks { count: geometry.cell_axis().len, len: 1, outputs_per_task: 1 }
        }
        _ => policy.rules.blocks(context, geometry, loads, mapping),
    };
    let split = TaskSplit {
        blocks: count,
        block_len: len,
        parts: 1,
        span_parts: 1,
        lines: 1,
        line_part_len: 1,
        tasks: count * geometry.batches(),
        ..TaskSplit::default()
    };
    let depth = Depth::of(policy, context);
    let tile_len = if parallel { loads.width } else { 1 } * loads.tile * mapping.span_units;
    let wanted = (policy.piece_tiles * tile_len).max(2 * context.least_part_len());
    let most = wanted.min(depth.tiles.saturating_mul(tile_len));
    (Tiling { split, outputs_per_task, run: depth.run }, most)
}

/// How much one member may fold.
struct Depth {
    run: Option<usize>,
    tiles: usize,
}

impl Depth {
    fn of(policy: &Policy, context: &PassContext) -> Self {
        match (context.signature.rounds(), context.reads_elements()) {
            (true, true) => Self { run: Some(TILES_PER_RUN), tiles: TILES_PER_RUN * RUNS_PER_PART },
            (true, false) => Self { run: Some(MERGE_RUN), tiles: MERGE_RUN.pow(2) },
            (false, _) => Self { run: None, tiles: policy.tiles_per_unit },
        }
    }

    /// How many lines of `tiles` tiles that is.
    fn lines(&self, tiles: usize) -> usize {
        let run = self.run.unwrap_or(1);
        (self.tiles / run / tiles.div_ceil(run).max(1)).max(1)
    }
}
