//! Cutting a pass into tasks: blocks of cells, and parts of their elements.

use super::Processor;
use super::geometry::Geometry;
use super::lanes::Lanes;
use super::passes::Stage;
use super::team::{Crew, resident_units};
use super::tuning::{self, cpu, emulated, gpu};
use crate::engine::{Arrangement, Cuts, Ragged, Reader};

/// The cuts of a pass, and what its kernel must know of them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cutting {
    pub cuts: Cuts,
    pub strip: usize,
    pub run: Option<usize>,
}

pub(super) fn choose(stage: &Stage, geometry: &Geometry, lanes: &Lanes, crew: &Crew) -> Cutting {
    let (strip, block_len, blocks) = blocks(stage, geometry, lanes, crew);
    let teams = blocks * geometry.batches();

    let (span, lines) = (geometry.span().len, geometry.lines());
    let lane_len = if lanes.reader == Reader::Parallel { lanes.width } else { 1 };
    let tile_len = lane_len * lanes.tile * crew.span_ways;
    let depth = Depth::of(stage);
    let least_span_parts = span.div_ceil(depth.tiles.saturating_mul(tile_len)).max(1);
    let tiles = span.div_ceil(least_span_parts).div_ceil(tile_len);
    let most_lines = depth.lines(tiles).min(cached_lines(stage, geometry, lanes));
    let least_line_parts = lines.div_ceil(most_lines.saturating_mul(crew.line_ways));

    let least = least_span_parts * least_line_parts;
    let wanted = match stage.strategy.split {
        Some(parts) => parts.min(geometry.count()),
        None if lanes.arrangement == Arrangement::Packed || !stage.table.lifts => 1,
        None => {
            let shortest = stage.least_part_len().max(2 * tile_len * crew.line_ways);
            let filling = match (stage.invariant, stage.hardware.is_cpu()) {
                (true, true) => geometry.count().div_ceil(cpu::INVARIANT_PART_LEN),
                (true, false) => parts_to_fill(stage, crew, tuning::INVARIANT_ROWS, least),
                (false, _)
                    if stage.hardware.processor == Processor::Emulated
                        && stage.bytes(geometry) < emulated::SPLIT_BYTES =>
                {
                    1
                }
                (false, _) => parts_to_fill(stage, crew, teams, least),
            };
            filling.min(geometry.count() / shortest)
        }
    };
    // Whole lines are cut first: a piece of the span has an edge of its own.
    let line_parts =
        wanted.div_ceil(least_span_parts).min(lines.div_ceil(crew.line_ways)).max(least_line_parts);
    let line_part_len = lines.div_ceil(line_parts);
    let line_parts = lines.div_ceil(line_part_len);
    let piece = span.div_ceil((wanted / line_parts).max(least_span_parts)).max(1);
    let span_part_len = piece.next_multiple_of(if piece > tile_len { tile_len } else { lane_len });
    let span_parts = span.div_ceil(span_part_len).max(1);

    let parts = span_parts * line_parts;
    let cuts = Cuts {
        blocks,
        block_len,
        parts,
        first_part: 0,
        span_parts,
        span_part_len,
        lines,
        line_part_len,
        tasks: teams * parts,
        tasks_per_team: 1,
    };
    // One short run needs no second accumulator.
    let most_tiles = match lanes.reader {
        Reader::Perpendicular => 2,
        Reader::Parallel if stage.hardware.is_cpu() && stage.signature.branches() => {
            depth.run.unwrap_or(0)
        }
        Reader::Parallel => 0,
    };
    let one_run = lines == 1
        && span_part_len <= most_tiles * tile_len
        && (stage.is_large(geometry) || lanes.arrangement == Arrangement::Packed);
    Cutting { cuts, strip, run: depth.run.filter(|_| !one_run) }
}

/// The most lines in a part that suit a CPU's caches.
fn cached_lines(stage: &Stage, geometry: &Geometry, lanes: &Lanes) -> usize {
    // A short row shares cache lines with the next cell's, which must come while they are hot.
    let shares = lanes.reader == Reader::Parallel
        && geometry.cells() > 1
        && geometry.span().len * stage.element_bytes <= cpu::SHARED_ROW_BYTES;
    if shares && stage.hardware.is_cpu() && !stage.invariant { cpu::HOT_LINES } else { usize::MAX }
}

/// The cuts of a segmented pass, which leave each cell whole, and the most entries in a cell.
pub(super) fn ragged(
    stage: &Stage,
    geometry: &Geometry,
    lanes: &Lanes,
    crew: &Crew,
) -> (Cutting, usize) {
    let parallel = lanes.reader == Reader::Parallel;
    // Only segments themselves have neighbours to share a store with.
    let (strip, block_len, blocks) = match stage.ragged {
        Some(Ragged::Pieces | Ragged::Long) if parallel => (1, 1, geometry.cell_axis().len),
        _ => blocks(stage, geometry, lanes, crew),
    };
    let cuts = Cuts {
        blocks,
        block_len,
        parts: 1,
        span_parts: 1,
        lines: 1,
        line_part_len: 1,
        tasks: blocks * geometry.batches(),
        ..Cuts::default()
    };
    let depth = Depth::of(stage);
    let tile_len = if parallel { lanes.width } else { 1 } * lanes.tile * crew.span_ways;
    let balanced = if stage.hardware.is_cpu() { cpu::PIECE_TILES } else { gpu::PIECE_TILES };
    let wanted = (balanced * tile_len).max(2 * stage.least_part_len());
    (Cutting { cuts, strip, run: depth.run }, wanted.min(depth.tiles.saturating_mul(tile_len)))
}

/// How much one member may fold.
struct Depth {
    run: Option<usize>,
    tiles: usize,
}

impl Depth {
    fn of(stage: &Stage) -> Self {
        match (stage.signature.rounds(), stage.table.lifts) {
            (true, true) => {
                Self { run: Some(tuning::RUN), tiles: tuning::RUN * tuning::RUNS_PER_PART }
            }
            (true, false) => Self { run: Some(tuning::MERGE_RUN), tiles: tuning::MERGE_RUN.pow(2) },
            (false, _) if stage.hardware.is_cpu() => Self { run: None, tiles: usize::MAX },
            (false, _) => Self { run: None, tiles: gpu::TILES_PER_UNIT },
        }
    }

    /// How many lines of `tiles` tiles that is.
    fn lines(&self, tiles: usize) -> usize {
        let run = self.run.unwrap_or(1);
        (self.tiles / run / tiles.div_ceil(run).max(1)).max(1)
    }
}

/// The strip, the cells in a block, and the blocks along the cell axis.
fn blocks(stage: &Stage, geometry: &Geometry, lanes: &Lanes, crew: &Crew) -> (usize, usize, usize) {
    let (cells, width) = (geometry.cell_axis().len, lanes.width);
    let parallel = lanes.reader == Reader::Parallel;
    if !stage.hardware.is_cpu() {
        let block_len = if parallel { 1 } else { width };
        // Padding keeps the units that work side by side on one row.
        return (1, block_len, cells.div_ceil(block_len).next_multiple_of(crew.layout.team.stride));
    }
    let (units, batches) = (crew.layout.units, geometry.batches());
    if parallel {
        let tasks = if units == 1 { 1 } else { units * cpu::TASKS_PER_CORE };
        let block_len = (geometry.cells() / tasks).clamp(1, width);
        return (width, block_len, cells.div_ceil(block_len));
    }
    let strip = (cpu::BLOCK_BYTES / (stage.hot_state_bytes() * width)).max(2);
    // Where lanes are far apart, the next tile wants the cache lines of this one.
    let spread =
        geometry.stride(geometry.cell_axis()).max(1).saturating_mul(stage.element_bytes * width);
    let most = (cpu::BLOCK_BYTES / spread).clamp(1, strip) * width;
    let mut blocks = cells.div_ceil(most);
    let can_split = geometry.count() >= units * stage.least_part_len();
    if !can_split && blocks * batches < units * cpu::TASKS_PER_CORE {
        blocks = blocks.next_multiple_of(units);
    }
    let block_len = cells.div_ceil(blocks).next_multiple_of(width);
    (strip, block_len, cells.div_ceil(block_len))
}

/// The parts, at least `least`, that keep the whole device busy on `teams` blocks of cells.
fn parts_to_fill(stage: &Stage, crew: &Crew, teams: usize, least: usize) -> usize {
    let units = crew.layout.units;
    if !stage.hardware.is_cpu() {
        return (resident_units(stage.hardware.processor) / (teams * crew.layout.team.size))
            .max(least);
    }
    let even = |&parts: &usize| {
        (teams * parts).is_multiple_of(units) || teams * parts >= units * cpu::TASKS_PER_CORE
    };
    (least..).find(even).unwrap_or(least)
}
