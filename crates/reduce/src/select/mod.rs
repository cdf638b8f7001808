//! The kernel side of top-k, the k-th value and the median.
//!
//! Every step orders the entries of a row by one integer key, and equal keys by position. No step
//! has a buffer whose use depends on the data.

mod band;
mod bisect;
mod insert;
mod key;
mod radix;
mod rows;
mod sort;

use cubecl::prelude::*;
use cubefold_tile::{CubeLayout, int};

pub use key::Order;
pub(crate) use radix::{DIGIT_BITS, tally_len};
use rows::Rows;
pub use rows::{Role, Sweep, SweepExpand};

use crate::engine::{Port, team_number};

/// The entries that a unit takes at once: one for each bit of a word.
pub const TILE: usize = 32;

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
    Narrow,
    /// Collects the entries of a part that come no later than the k-th.
    Gather,
    /// Sorts short runs of a list, by counting the entries that beat each.
    Rank,
    /// Merges the sorted runs of a list in pairs.
    Merge,
}

/// The part of a step that is compiled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Recipe {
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

/// Carries out a step.
///
/// Nothing is checked: the sweep, the ports and the launch must all come from one
/// [`Pass`](crate::plan::Pass), and [`enter`](crate::op::enter()) must have set the types.
#[cube]
pub fn run_step(
    sources: &Sequence<Port>,
    sinks: &Sequence<Port>,
    sweep: &Sweep,
    #[comptime] recipe: Recipe,
) {
    let rows =
        Rows { sources: sources.clone(), sinks: sinks.clone(), sweep: sweep.clone(), recipe };
    let team = team_number(CUBE_POS, UNIT_POS as usize, recipe.layout);
    for turn in 0..sweep.tasks_per_team {
        let number = int::add::<usize>(int::mul::<usize>(team, sweep.tasks_per_team), turn);
        // An idle team repeats the last task and writes nothing, so it reaches every barrier.
        let live = number < sweep.tasks;
        let task = min(number, sweep.tasks - 1);
        let row = int::div::<usize>(task, sweep.tasks_per_row);
        let part = int::rem::<usize>(task, sweep.tasks_per_row);
        match recipe.step {
            Step::Insert(slots) => insert::insert(&rows, task, live, slots),
            Step::Bisect(tiles) => bisect::bisect(&rows, row, live, tiles),
            Step::Count => radix::count(&rows, row, part, live),
            Step::Narrow => radix::narrow(&rows, row, live),
            Step::Gather => radix::gather(&rows, row, part, live),
            Step::Rank => sort::rank(&rows, row, part, live),
            Step::Merge => sort::merge(&rows, row, part, live),
        }
    }
}
