//! What a scan compiles in, and what it takes at launch beside its axes.

use cubecl::prelude::*;
use cubefold_tile::CubeLayout;

use crate::config::{LoadConfig, Regime};

/// What a pass writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Epilogue {
    /// For each element, the result up to and with it.
    Inclusive,
    /// For each element, the result before it.
    Exclusive,
    /// For each part, one state.
    Total,
}

/// Everything that selects the kernel of a scan, but its tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScanConfig {
    /// How it reads and writes: as `Rows`, `PackedRows`, `Columns` or `JoinedRows`.
    pub load: LoadConfig,
    /// The lanes of a state: the width of a vector, or 1 where a unit takes its rows apart.
    pub lanes: usize,
    /// How the cube is arranged.
    pub layout: CubeLayout,
    /// What it writes.
    pub epilogue: Epilogue,
    /// Whether it runs from the far end.
    pub reverse: bool,
    /// Whether each state has one more slot, for the start of its segment.
    pub segmented: bool,
    /// Whether one tile covers the axis, so that no loop runs along it.
    pub one_round: bool,
    /// Whether whole tiles are stored past the cache.
    pub streams: bool,
    /// Whether a task has many rows, or many vectors of columns.
    pub blocked: bool,
    /// The most states of columns in a task.
    pub block_vectors: usize,
    /// The levels of the tree in which a unit adds up its runs.
    pub levels: usize,
}

impl ScanConfig {
    /// Whether the lanes of a state are neighbours along the axis, and of one cell.
    pub fn along_rows(&self) -> bool {
        self.load.regime.is_parallel() || self.load.regime.joins_rows()
    }

    /// Whether the lanes of a vector in memory are neighbouring cells.
    pub fn reads_across(&self) -> bool {
        matches!(self.load.regime, Regime::Columns(_) | Regime::JoinedRows(_))
    }

    /// The narrow columns that lie interleaved in a tile, and are each scanned as a row.
    pub fn interleaved(&self) -> usize {
        if self.load.regime.joins_rows() { self.block_vectors } else { 1 }
    }

    /// Whether a tile is whole rows, so that nothing is carried.
    pub fn is_packed(&self) -> bool {
        self.load.regime == Regime::PackedRows
    }

    /// The cells that a state has lanes for.
    pub fn cells_per_state(&self) -> usize {
        if self.along_rows() { 1 } else { self.load.width }
    }

    /// The steps that a unit takes in one tile.
    pub fn tile_len(&self) -> usize {
        self.load.tile * self.load.width / self.cells_per_state() / self.interleaved()
    }

    /// The steps that a team takes in one round of tiles.
    pub fn round_len(&self) -> usize {
        self.tile_len() * self.layout.team.size
    }

    /// The states that a cell has in a tile: the consecutive steps that each lane has.
    pub fn states(&self) -> usize {
        self.load.tile * self.load.width / self.lanes / self.interleaved()
    }

    pub(super) fn scans_lanes(&self) -> bool {
        self.along_rows() && self.lanes > 1
    }

    pub(super) fn reads_offsets(&self) -> bool {
        self.segmented && self.load.table.lifts
    }
}

/// The numbers that only a scan has.
#[derive(CubeType, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expand(derive(Clone, Copy))]
pub struct ScanNumbers {
    /// The distance between those slots of the seeds that share a buffer.
    pub seed_pitch: usize,
    /// The elements that came before the axis, in earlier batches.
    pub earlier: usize,
    /// The number of offsets.
    pub offsets: usize,
    /// Where the first of them lies.
    pub first_offset: usize,
    /// The distance between them.
    pub offset_stride: usize,
}
