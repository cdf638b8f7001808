//! How a result meets what its cell already holds.

use crate::team::share::{SplitShare, UnitShare};
use crate::unit::monoid::Monoid;

/// How a finished state is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WriteMode {
    /// A plain store.
    Replace,
    /// An atomic add. Float results then depend on timing.
    Accumulate,
    /// Read, combine, store. Writers take turns in a fixed order, so bits repeat with no atomic.
    Exclusive,
}

/// Why a [`WriteMode`] cannot serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WriteModeError {
    /// Cubes cannot take turns: one that waited for another might wait for ever.
    #[error("only atomic adds can write a cell that several cubes share")]
    SplitAcrossCubes,
    /// The atomic adds, so the op must too.
    #[error("atomic adds can only write a sum")]
    NotASum,
}

impl WriteMode {
    /// Whether this mode can write a fold of `monoid` (`None` for any other op) that is so split.
    pub fn admits(self, split: SplitShare, monoid: Option<Monoid>) -> Result<(), WriteModeError> {
        match self {
            Self::Accumulate if monoid != Some(Monoid::Sum) => Err(WriteModeError::NotASum),
            Self::Replace | Self::Exclusive if split.cubes => Err(WriteModeError::SplitAcrossCubes),
            _ => Ok(()),
        }
    }
}

/// What a fold starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InitFrom {
    /// The identity. A mode that adds expects the cell to hold it.
    Identity,
    /// The value in the cell.
    Cell,
}

/// When the old value of a cell is read, so that it enters exactly once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CellRead {
    /// It is not wanted, or the store itself adds to it.
    Never,
    /// The cell's only owner starts from it.
    AtSeed,
    /// The one unit that writes a shared cell merges it in.
    AtCommit,
}

impl CellRead {
    /// The choice for a cell that is so shared and so written.
    pub fn choose(init: InitFrom, mode: WriteMode, unit: UnitShare, split: SplitShare) -> Self {
        if init == InitFrom::Identity || mode != WriteMode::Replace {
            Self::Never
        } else if unit == UnitShare::Own && split == SplitShare::default() {
            Self::AtSeed
        } else {
            Self::AtCommit
        }
    }
}
