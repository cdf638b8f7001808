//! The part of a fold that is compiled in. It holds no lengths, so many shapes share a kernel.

use cubefold_tile::{Accumulation, Bounds};

use crate::op::FoldTable;

/// Which way a vector lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reader {
    /// Along a reduced axis: its lanes are parts of one cell.
    Parallel,
    /// Along a kept axis: each lane has its own cell.
    Perpendicular,
}

/// How vectors map to memory. In the patterns, `K` is a kept axis and `R` a reduced one, and the
/// last is the fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Regime {
    /// `[K, R]`: vectors run along each row, from its start.
    Rows,
    /// `[K, R]`, where rows start anywhere: a masked head brings the body to aligned addresses.
    PeeledRows,
    /// `[K, R]` over segments: those that this many vectors cover are read with no loop.
    ShortSegments(usize),
    /// `[K, short R]`: a tile is `width` rows, loaded whole and transposed in registers.
    PackedRows,
    /// `[R, K]`: vectors run across the columns.
    Columns(RowOrder),
    /// `[R, short K]`: several rows are read as one wide row, whose last may be short.
    JoinedRows(RowOrder),
}

/// Which rows make a tile, down columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RowOrder {
    /// Neighbouring rows.
    Adjacent,
    /// One row from each of several equal stretches, so that each is a long stream through memory.
    Streams,
}

impl Regime {
    /// The reader that serves it.
    pub fn reader(self) -> Reader {
        if self.is_parallel() { Reader::Parallel } else { Reader::Perpendicular }
    }

    /// Whether its vectors lie along a reduced axis.
    pub fn is_parallel(self) -> bool {
        matches!(self, Self::Rows | Self::PeeledRows | Self::ShortSegments(_))
    }

    pub(crate) fn joins_rows(self) -> bool {
        matches!(self, Self::JoinedRows(_))
    }

    pub(crate) fn streams(self) -> bool {
        matches!(self, Self::Columns(RowOrder::Streams) | Self::JoinedRows(RowOrder::Streams))
    }

    /// The vectors that are read of every segment, whatever its length.
    pub fn short_vectors(self) -> usize {
        if let Self::ShortSegments(vectors) = self { vectors } else { 0 }
    }
}

/// What the cells of a segmented pass are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SegmentPass {
    /// The segments. Long ones count as empty, and a later pass writes them again.
    Short,
    /// The slots of the next level, each of which may have a piece.
    Pieces,
    /// The slots of this level, at each of which a segment may start that is now short.
    Long,
}

/// How a pass reads, and what folds that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LoadConfig {
    /// The op.
    pub table: FoldTable,
    /// How vectors map to memory.
    pub regime: Regime,
    /// The lanes in a vector.
    pub width: usize,
    /// The vectors that a unit loads before it folds them.
    pub tile: usize,
    /// Parallel: whether what follows the last tile is read before the first. On a GPU that frees
    /// registers during the main loop, and on a CPU it would break the stream.
    pub leftovers_first: bool,
    /// For an op that rounds, the tiles folded apart before they join the total.
    pub run: Option<usize>,
    /// The members of a team that divide the innermost reduced axis.
    pub span_units: usize,
    /// The members of a team that divide the other reduced axes.
    pub line_units: usize,
    /// How edges are read.
    pub bounds: Bounds,
}

/// Everything that selects the kernel of a fold, but its tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FoldConfig {
    /// The operands that it reads. Every slot of a state follows the same one.
    pub inputs: usize,
    /// How it reads.
    pub load: LoadConfig,
    /// The most rows (parallel) or vectors of columns (perpendicular) in a task.
    pub outputs_per_task: usize,
    /// What its cells are, in a segmented reduction.
    pub segment_pass: Option<SegmentPass>,
    /// How results reach memory.
    pub accumulation: Accumulation,
}

impl FoldConfig {
    /// The cells that one commit writes.
    pub fn cells_per_commit(&self) -> usize {
        if self.load.regime.is_parallel() { self.outputs_per_task } else { self.load.width }
    }
}
