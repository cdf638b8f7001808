//! Choices that a caller can take from the planner.

use cubefold_tile::{Bounds, DrainPlan};

use crate::config::Reader;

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
    /// States go to scratch memory, and a later launch merges them. It serves every op, repeats its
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

/// How top-k, the k-th value and the median pick entries from a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    /// A sorted list in registers, with a row in each lane. For a `k` up to 16, and short rows.
    Insertion,
    /// A team holds the row's keys, and bisects on the value of the k-th.
    Bisection,
    /// Many teams share the row, and settle the k-th key a digit at a time. For any row.
    Radix,
}

impl Family {
    /// Whether its results are in order already.
    pub(crate) fn sorts(self) -> bool {
        self == Self::Insertion
    }
}

/// What to force on the first pass of a fold, or on a selection. The default forces nothing.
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
    /// This has no effect: [`Merge::Scratch`] always merges in a launch of its own.
    pub separate_merge: bool,
    /// How a team that spans planes merges them.
    pub drain_plan: Option<DrainPlan>,
    /// How edges are read.
    pub bounds: Option<Bounds>,
    /// How a selection picks entries.
    pub family: Option<Family>,
    /// The elements in the chunks that a selection prefilters a row by: a power of two from 16, or 1
    /// for no prefilter.
    pub chunk: Option<usize>,
    /// Whether to use 64-bit addresses even where 32 bits would do.
    pub wide_addresses: bool,
}

impl Strategy {
    /// The default, and then each parameter varied alone, with a name for each. Any one problem
    /// refuses some of them.
    pub fn candidates() -> Vec<(String, Self)> {
        let mut all = vec![("default".to_string(), Self::default())];
        macro_rules! vary {
            ($($field:ident: $values:expr),*) => {$(
                all.extend($values.map(|value| {
                    (format!("{}={value:?}", stringify!($field)), Self { $field: Some(value), ..Self::default() })
                }));
            )*};
        }
        vary!(
            reader: [Reader::Parallel, Reader::Perpendicular],
            tile: [2, 4, 8, 16],
            units: [1, 128, 512, 1024],
            sharing: [1, 2, 8, 32, 64, 256].map(Sharing::Group),
            split: [1, 4, 16, 64, 256, 1024, 4096],
            family: [Family::Insertion, Family::Bisection, Family::Radix],
            chunk: [1, 16, 32, 64, 256]
        );
        all
    }
}

pub(crate) fn require(condition: bool, reason: &'static str) -> crate::Result<()> {
    if condition { Ok(()) } else { Err(crate::Error::Strategy { reason }) }
}
