//! A device's policy: numbers where a number is enough, and rules where the shape matters.

use crate::Result;
use crate::config::{Reader, SegmentPass};
use crate::plan::model::{Dim, PassConfig, PassContext, PerOperand};

pub(crate) struct Policy {
    pub schedule: Schedule,
    pub vectors: VectorAccess,
    /// Whether 64-bit addresses cost nothing.
    pub wide_addresses: bool,
    /// The vectors in a tile, unless a rule knows better.
    pub tile: usize,
    /// The same for merging the states of an op that is not light, if compiling them takes longer
    /// than merging ever does.
    pub heavy_merge_tile: Option<usize>,
    /// Whether the end of a row is read before its tiles.
    pub leftovers_first: bool,
    /// A smaller input gets plain loads: compiling another kernel costs more than it ever saves.
    pub tuned_bytes: usize,
    /// A smaller input is neither packed nor joined.
    pub reshaped_bytes: usize,
    /// A smaller input has its axes padded as far as most ranks need, so that all share a kernel.
    pub general_bytes: usize,
    /// The longest rows that are transposed in registers: for any op, and for a light one.
    pub packed_len: [usize; 2],
    /// A shorter row is not peeled.
    pub peeled_bytes: usize,
    /// The most tiles that one unit folds.
    pub tiles_per_unit: usize,
    /// Whether a short row of an op that branches is folded with no second accumulator.
    pub branching_rows_in_one_run: bool,
    /// The most tiles that a unit takes of a long segment.
    pub piece_tiles: usize,
    /// The most vectors that are read of every segment, to save branching on its length.
    pub short_segment_vectors: usize,
    /// The segments of an axis up to this long are folded with a row in each lane.
    pub gathered_len: Option<usize>,
    pub scan: ScanPolicy,
    pub select: SelectPolicy,
    pub rows: RowPolicy,
    pub rules: Box<dyn Rules>,
}

/// How tasks reach units.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Schedule {
    /// One cube, whose units share nothing and each loop over many tasks. Over segments, each
    /// takes this many stretches of them, in turn with the others.
    Loop { stretches: usize },
    /// Enough cubes for each team to have one task.
    Grid,
}

/// Where a vector can be loaded and stored at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum VectorAccess {
    /// At any address, so one kernel serves every alignment. A vector has this many lanes.
    Anywhere { lanes: usize },
    /// Only where it is aligned, and has at most this many bytes.
    Aligned { bytes: usize },
}

/// The numbers of a scan.
#[derive(Clone, Copy)]
pub(crate) struct ScanPolicy {
    /// The consecutive steps that a lane takes along a row: for any op, and for a light one.
    pub row_tile: [usize; 2],
    /// The same down columns: for many vectors of them, and for one.
    pub column_tile: [usize; 2],
    /// The most columns that are read as one row.
    pub joined_len: usize,
    /// The most bytes of state in a tile, which a unit keeps in registers.
    pub tile_bytes: usize,
    /// A smaller input has tiles of one vector, which compile faster.
    pub tiled_bytes: usize,
    /// The levels of the tree in which a unit adds up its runs.
    pub levels: usize,
    /// The most tiles that one unit takes: of a plain scan, and of one by segments.
    pub most_rounds: [usize; 2],
    pub prefetch_bytes: usize,
    /// Outputs bypass the cache from the first of these sizes, where they are written in stretches
    /// of at least the second.
    pub streamed_bytes: [usize; 2],
    pub sharing: ScanSharing,
}

/// Who shares the work of a scan.
#[derive(Clone, Copy)]
pub(crate) enum ScanSharing {
    /// Threads, whose blocks of columns have from the first to the second of these bytes of state.
    Threads {
        block_bytes: [usize; 2],
    },
    Teams(ScanTeams),
}

/// The numbers of a scan by teams.
#[derive(Clone, Copy)]
pub(crate) struct ScanTeams {
    pub cube_units: usize,
    /// The units that keep the device busy.
    pub busy_units: usize,
    /// The fewest units that should read one stretch of memory, and the most in a team.
    pub coalescing_units: usize,
    pub largest_team: usize,
    /// The bytes of a row of columns that teams read side by side.
    pub line_bytes: usize,
    /// A smaller input is not split just to fill the device.
    pub split_bytes: usize,
}

/// Where a device keeps a row between a row op's visits to it.
#[derive(Clone, Copy)]
pub(crate) enum RowPolicy {
    /// In the cache of one unit, whose vectors have this many lanes.
    Cache { lanes: usize },
    /// In the registers of a team.
    Registers(RegisterPolicy),
}

#[derive(Clone, Copy)]
pub(crate) struct RegisterPolicy {
    pub load_bytes: usize,
    /// The most elements that a unit holds.
    pub held: usize,
    pub largest_team: usize,
    /// The units in a cube of smaller teams.
    pub cube_units: usize,
    /// The units that keep the device busy.
    pub resident_units: usize,
}

/// The numbers of top-k, the k-th value and the median.
#[derive(Clone, Copy)]
pub(crate) struct SelectPolicy {
    /// The lanes that a unit computes in, and those that it sorts in.
    pub lanes: usize,
    pub sort_lanes: usize,
    /// The tiles of keys that one unit holds.
    pub held_tiles: usize,
    /// The most units that can add up a count together, for keys of 32 bits and of 64.
    pub largest_team: [usize; 2],
    /// The units that a radix round aims to keep busy.
    pub radix_units: usize,
    /// The most tiles that a unit on its own takes in such a round.
    pub radix_tiles: usize,
    /// The entries that a unit merges, after its search for where to start.
    pub merge_len: usize,
    /// Whether a prefilter pays before an insertion.
    pub prefilters_insertion: bool,
}

pub(crate) trait Rules {
    /// The cost for each element when `reader` has its vectors along `dim`.
    fn axis_cost(&self, pass: &PassConfig, reader: Reader, dim: &Dim) -> f32;

    /// How many rows of `cells` to read as one, if that helps.
    fn rows_to_join(&self, pass: &PassConfig, cells: &Dim) -> Option<usize>;

    /// Suits the tile and the order of rows to a large input.
    fn tune(&self, pass: &mut PassConfig);

    /// Lays out the cube, and says which units of a team divide the span and which the lines.
    fn map_threads(&self, pass: &mut PassConfig) -> Result<()>;

    /// Cuts the cell axis into blocks.
    fn cut_blocks(&self, pass: &mut PassConfig);

    /// The parts of each cell that keep the device busy, given that there must be `least`.
    fn parts(&self, pass: &PassConfig, least: usize) -> usize;

    /// The most lines in a part that suit the caches.
    fn cached_lines(&self, _: &PassConfig) -> usize {
        usize::MAX
    }

    /// The distance from a vector to the one that is prefetched with it.
    fn prefetch(&self, _: &PassConfig) -> PerOperand {
        PerOperand::default()
    }

    /// The units in a cube of a selection's step, whose `tasks` take as long as reading `bytes`.
    fn step_units(&self, context: &PassContext, bytes: usize, tasks: usize) -> Result<usize>;

    /// Whether inserting into `slots` beats bisection. It needs many rows, or very short ones.
    fn insertion_pays(&self, rows: usize, len: usize, slots: usize) -> bool;
}

impl Policy {
    /// The short tile of this pass, if it merges heavy states.
    pub fn merge_tile(&self, context: &PassContext) -> Option<usize> {
        self.heavy_merge_tile.filter(|_| !context.reads_elements() && !context.signature.is_light())
    }

    /// Whether units can share a cell.
    pub fn has_teams(&self) -> bool {
        self.schedule == Schedule::Grid
    }

    /// Whether the pattern of the loads can matter. Invariance must not ask, as a batch is larger.
    pub fn is_large(&self, pass: &PassConfig) -> bool {
        let pieces = pass.context.segment_pass() == Some(SegmentPass::Pieces);
        pass.context.invariant || pieces || pass.bytes() >= self.tuned_bytes
    }
}
