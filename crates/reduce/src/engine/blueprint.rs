//! The part of a pass that is compiled in. It holds no lengths, so many shapes share a kernel.

use cubefold_tile::{Accumulation, Bounds, CubeLayout};

use super::Ragged;
use crate::op::FoldTable;

/// Which way a vector lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reader {
    /// Along a reduced axis: its lanes are parts of one cell.
    Parallel,
    /// Along a kept axis: each lane has its own cell.
    Perpendicular,
}

/// How vectors map to memory, beyond what the strides say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arrangement {
    /// Vectors start where their row or their block of columns does.
    Plain,
    /// Parallel: rows start anywhere, so a masked head brings the body to aligned addresses.
    Peeled,
    /// Perpendicular: a tile is `width` short rows, loaded whole and transposed in registers.
    Packed,
    /// Perpendicular: several narrow rows are read as one wide row, whose last may be short.
    Flat,
}

/// How a pass reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Reading {
    /// Which way a vector lies.
    pub reader: Reader,
    /// How vectors map to memory.
    pub arrangement: Arrangement,
    /// The lanes in a vector.
    pub width: usize,
    /// The vectors that a unit loads before it folds them.
    pub tile: usize,
    /// Perpendicular: whether the rows of a tile come from equal stretches of the task, so that each
    /// is a long stream through memory, and not from next to each other.
    pub streams: bool,
    /// Parallel: whether what follows the last tile is read before the first. On a GPU that frees
    /// registers during the main loop, and on a CPU it would break the stream.
    pub leftovers_first: bool,
    /// On a CPU, segments that this many vectors cover are read with no loop.
    pub brief: usize,
    /// For an op that rounds, the tiles folded apart before they join the total.
    pub run: Option<usize>,
    /// The members of a team that divide the innermost reduced axis.
    pub span_ways: usize,
    /// The members of a team that divide the other reduced axes.
    pub line_ways: usize,
    /// How edges are read.
    pub bounds: Bounds,
}

/// Everything that selects the kernel of a pass, but its bindings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Blueprint {
    /// The op.
    pub table: FoldTable,
    /// How it reads.
    pub reading: Reading,
    /// The most rows (parallel) or vectors of columns (perpendicular) in a task.
    pub strip: usize,
    /// What its cells are, in a segmented reduction.
    pub ragged: Option<Ragged>,
    /// How results reach memory.
    pub accumulation: Accumulation,
}

impl Blueprint {
    /// How the cube is arranged.
    pub fn layout(&self) -> CubeLayout {
        self.accumulation.layout()
    }

    /// The cells that one commit writes.
    pub fn cells_per_commit(&self) -> usize {
        match self.reading.reader {
            Reader::Parallel => self.strip,
            Reader::Perpendicular => self.reading.width,
        }
    }
}
