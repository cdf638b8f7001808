//! What a step of a selection is told.

use cubecl::prelude::*;
use cubefold_tile::CubeLayout;

use super::key::Order;

/// The entries that a unit takes at once: one for each bit of a word.
pub const TILE_KEYS: usize = 32;
/// The entries that are sorted by counting, at a cost of their square, before merging starts.
pub const SORTED_RUN_LEN: usize = 256;

/// What one launch of a selection does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Keeps this many of each row in registers, in order, with a row in each lane.
    Insert(usize),
    /// Holds a row's keys, up to this many tiles in each unit, and bisects for the k-th.
    Bisect(usize),
    /// Counts the keys of a part of a row that reach each value of the next digit.
    Count,
    /// Adds up the parts' counts, and settles that digit of the k-th key.
    Refine,
    /// Collects the entries of a part that come no later than the k-th.
    Gather,
    /// Sorts short runs of a list, by counting the entries that beat each.
    SortRuns,
    /// Merges the sorted runs of a list in pairs.
    Merge,
}

/// The part of a step that is compiled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SelectConfig {
    /// What it does.
    pub step: Step,
    /// Which entries come first.
    pub order: Order,
    /// Whether only the k-th entry is wanted, and not those before it.
    pub only_last: bool,
    /// Whether the entries of a row are adjacent in memory.
    pub contiguous: bool,
    /// Whether a load takes one entry from each of several adjacent rows.
    pub across: bool,
    /// The entries in one load.
    pub width: usize,
    /// The lanes that a unit computes in: on a CPU the width, and on a GPU one.
    pub lanes: usize,
    /// How the cube is arranged.
    pub layout: CubeLayout,
}

/// The numbers of a step, beside its axes and tasks.
#[derive(CubeType, Clone, Copy, Debug, Default)]
#[expand(derive(Clone))]
pub struct Scalars {
    /// The number of rows.
    pub rows: usize,
    /// The entries to select.
    pub k: usize,
    /// A chunk has 2 to this power of elements.
    pub chunk_bits: usize,
    /// The number of the chunk that is too short to have a maximum, and so is always read.
    pub tail: usize,
    /// The parts that a radix round cuts a row into.
    pub parts: usize,
    /// The lowest bit of the digit in hand.
    pub shift: usize,
    /// The entries in a sorted run.
    pub run: usize,
}
