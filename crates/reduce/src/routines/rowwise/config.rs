//! The part of a row op's kernel that is compiled in.

use cubefold_tile::CubeLayout;

use crate::config::LoadConfig;
use crate::op::{FoldTable, MAX_OUTPUTS};

/// The most visits in one kernel.
pub const MAX_VISITS: usize = 6;

/// What a phase of a row op does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    /// It folds each row.
    Fold,
    /// It maps the values that are known of each row to more of them.
    MapRows,
    /// It maps each element, and writes the results.
    MapElements,
}

/// One phase of a row op, as its kernel runs it.
///
/// Its items hold the first `tensors` sources, and then all that is known of their row: the sources
/// of rows, and the results of the visits before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Visit {
    /// What it does.
    pub action: Action,
    /// Its place among the op's phases.
    pub phase: usize,
    /// How it folds.
    pub table: FoldTable,
    /// The sources that it reads.
    pub tensors: usize,
}

/// Where a row stays between the visits to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Residence {
    /// In a CPU's cache. Each visit loads it again.
    Cache {
        /// The visit that prefetches.
        prefetching: usize,
        /// The vectors that a map loads at a time.
        map_tile: usize,
        /// Whether the length of a row is compiled in.
        fixed_len: bool,
        /// Whether outputs go to memory past the cache.
        streams: bool,
    },
    /// In the registers of a team.
    Registers {
        /// The vectors that a unit holds.
        vectors: usize,
        /// The leading ones that are in range in every unit.
        sure: usize,
    },
}

/// Everything that selects the kernel of a row op, but its tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RowwiseConfig {
    /// Its visits, in order.
    pub visits: [Option<Visit>; MAX_VISITS],
    /// How it reads. The regime is `Rows` or `Columns`.
    pub load: LoadConfig,
    /// How the cube is arranged.
    pub layout: CubeLayout,
    /// Where a row stays.
    pub residence: Residence,
    /// The sources that have a value for each element. The rest have one for each row.
    pub element_sources: usize,
    /// The sinks that have a value for each element. They come first.
    pub element_sinks: usize,
    /// The next sinks, which add up a value of each element over the rows of a task.
    pub totals: usize,
    /// For each of the last sinks, the place of its value among those known of a row.
    pub row_sinks: [u8; MAX_OUTPUTS],
}

impl RowwiseConfig {
    /// The number of its visits.
    pub fn visit_count(&self) -> usize {
        self.visits.iter().flatten().count()
    }

    /// Visit `at`.
    pub fn visit(&self, at: usize) -> Visit {
        self.visits[at].expect("visits are counted")
    }

    /// Whether vectors lie along the rows. If not, each lane has a row of its own.
    pub fn along_rows(&self) -> bool {
        self.load.regime.is_parallel()
    }
}

/// A row op's kernel, configured for one pass.
#[derive(Clone, Copy, Debug)]
pub struct Rowwise {
    /// What is compiled in.
    pub config: RowwiseConfig,
    /// The rows that a CPU visits together, a lane for each.
    pub group: usize,
}
