//! Cutting a fold into tasks: blocks of cells, and parts of their elements.

use crate::config::{Regime, SegmentPass};
use crate::plan::model::PassConfig;
use crate::plan::policy::Policy;

/// Tiles in a run, and runs in a part, of an op that rounds. With the tile's own tree, a chain of
/// additions is about 25 long, and `25 * 2^-24` is within the promised `2e-6`.
pub(crate) const TILES_PER_RUN: usize = 8;
pub(super) const RUNS_PER_PART: usize = 16;
/// The same for the passes that merge states, which are cheap and so kept shallow.
const MERGE_RUN: usize = 4;

impl PassConfig<'_> {
    /// Cuts it into tasks, with as many parts as accuracy and the device call for.
    pub fn tile(&mut self, policy: &Policy) {
        policy.rules.cut_blocks(self);
        let (most_tiles, tile_len) = (self.limit_depth(policy), self.tile_len());
        let Self { context, geometry, load, .. } = &*self;
        let (span, lines, run) = (geometry.span().len, geometry.lines(), load.run.unwrap_or(1));
        let least_span_parts = span.div_ceil(most_tiles.saturating_mul(tile_len)).max(1);
        let runs = span.div_ceil(least_span_parts).div_ceil(tile_len).div_ceil(run).max(1);
        let most_lines = (most_tiles / run / runs).max(1).min(policy.rules.cached_lines(self));
        let least_line_parts = lines.div_ceil(most_lines.saturating_mul(load.line_units));

        let packed = load.regime == Regime::PackedRows;
        let wanted = match context.strategy.split {
            Some(parts) => parts.min(geometry.count()),
            None if packed || !context.reads_elements() => 1,
            None => {
                let shortest = context.least_part_len().max(2 * tile_len * load.line_units);
                let filling = policy.rules.parts(self, least_span_parts * least_line_parts);
                filling.min(geometry.count() / shortest)
            }
        };
        // Whole lines are cut first: a piece of the span has an edge of its own.
        let line_parts = wanted.div_ceil(least_span_parts).min(lines.div_ceil(load.line_units));
        let line_part_len = lines.div_ceil(line_parts.max(least_line_parts));
        let line_parts = lines.div_ceil(line_part_len);
        let piece = span.div_ceil((wanted / line_parts).max(least_span_parts)).max(1);
        let piece =
            piece.next_multiple_of(if piece > tile_len { tile_len } else { self.lane_len() });

        // One short run needs no second accumulator.
        let branches = policy.branching_rows_in_one_run && context.signature.branches();
        let short = if load.regime.is_parallel() { usize::from(branches) * run } else { 2 };
        if lines == 1 && piece <= short * tile_len && (packed || policy.is_large(self)) {
            self.load.run = None;
        }
        (self.split.span_part_len, self.split.line_part_len) = (piece, line_part_len);
        self.count_tasks(span.div_ceil(piece).max(1), line_parts);
    }

    /// Cuts a segmented pass, leaving each cell whole, and gives the most entries in a cell.
    pub fn tile_segments(&mut self, policy: &Policy) -> usize {
        // Only segments themselves have neighbours to share a store with.
        if self.load.regime.is_parallel() && self.context.segment_pass() != Some(SegmentPass::Short)
        {
            (self.split.blocks, self.split.block_len) = (self.geometry.cell_axis().len, 1);
        } else {
            policy.rules.cut_blocks(self);
        }
        self.split.line_part_len = 1;
        self.count_tasks(1, 1);
        let wanted = (policy.piece_tiles * self.tile_len()).max(2 * self.context.least_part_len());
        wanted.min(self.limit_depth(policy).saturating_mul(self.tile_len()))
    }

    fn count_tasks(&mut self, span_parts: usize, line_parts: usize) {
        let Self { split, geometry, .. } = self;
        (split.span_parts, split.parts) = (span_parts, span_parts * line_parts);
        (split.lines, split.tasks) =
            (geometry.lines(), split.blocks * geometry.batches() * split.parts);
    }

    /// The elements of the span that a team reads in one tile.
    pub(super) fn tile_len(&self) -> usize {
        self.lane_len() * self.load.tile * self.load.span_units
    }

    /// Sets the length of a run, and gives the most tiles that one unit may fold.
    pub(super) fn limit_depth(&mut self, policy: &Policy) -> usize {
        // With short tiles, shallow merges would need more passes, which round as much.
        let deep = self.context.reads_elements() || policy.merge_tile(&self.context).is_some();
        let (run, runs) = match (self.context.signature.rounds(), deep) {
            (true, true) => (TILES_PER_RUN, RUNS_PER_PART),
            (true, false) => (MERGE_RUN, MERGE_RUN),
            (false, _) => return policy.tiles_per_unit,
        };
        self.load.run = Some(run);
        run * runs
    }
}
