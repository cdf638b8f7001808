//! Choices that a caller can take from the planner.

use cubefold_tile::{Bounds, DrainPlan};

use crate::engine::Reader;

/// Who shares the elements of one cell. Only a GPU has more than [`Sharing::Unit`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sharing {
    /// One unit.
    Unit,
    /// This many units, a power of two.
    Group(usize),
    /// One plane.
    Plane,
    /// One cube.
    Cube,
}

/// How the parts of a cell that is split across cubes come together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Merge {
    /// States go to scratch memory and a later pass merges them. It serves every op, repeats its
    /// bits and keeps the accuracy bound.
    #[default]
    Scratch,
    /// Each part adds to the output atomically, in one launch. Only for sums. Float results
    /// depend on timing, and their error grows with the number of parts.
    Atomic,
    /// One launch for each part folds onto the output. It needs no scratch memory and repeats its
    /// bits, but float error grows with the number of parts.
    Ordered,
}

/// What to force on the first pass. The default forces nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Strategy {
    /// Which way a vector lies.
    pub reader: Option<Reader>,
    /// The lanes in a vector: a power of two, up to what the device loads at once.
    pub width: Option<usize>,
    /// The vectors that a unit loads before it folds them, from 1 to 16.
    pub tile: Option<usize>,
    /// Who shares a cell.
    pub sharing: Option<Sharing>,
    /// The units in a cube, a power of two on a GPU.
    pub units: Option<usize>,
    /// The parts to cut each cell into. There are fewer if it is too short, and more if accuracy
    /// or the device needs them.
    pub split: Option<usize>,
    /// How those parts come together.
    pub merge: Merge,
    /// How a team that spans planes merges them.
    pub drain_plan: Option<DrainPlan>,
    /// How edges are read.
    pub bounds: Option<Bounds>,
    /// Whether to use 64-bit addresses even where 32 bits would do.
    pub wide_addresses: bool,
}

pub(super) fn require(condition: bool, reason: &'static str) -> crate::Result<()> {
    if condition { Ok(()) } else { Err(crate::Error::Strategy { reason }) }
}
