//! The offsets that bound segments, and the checks on them.

use super::{MAX_ELEMENTS, View};
use crate::dtype::{I32, I64, U32, U64};
use crate::{Error, Operand, Result};

/// The segments of an axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segmented {
    /// Their boundaries: one axis of integers.
    pub offsets: View,
    /// What checking them found; `None` if they were not checked.
    pub extent: Option<Extent>,
}

impl Segmented {
    /// The number of segments, if the offsets are a tensor that can bound any.
    pub fn count(&self) -> Result<usize> {
        self.offsets.check(Operand::Offsets)?;
        match (self.offsets.dtype, &self.offsets.shape[..]) {
            (I32 | I64 | U32 | U64, &[len]) if (1..=MAX_ELEMENTS).contains(&len) => Ok(len - 1),
            (dtype, shape) => Err(Error::OffsetsTensor { dtype, shape: shape.to_vec() }),
        }
    }

    /// Checks that they lie in an axis of `len`, as far as that is known.
    pub(crate) fn check_within(&self, len: usize) -> Result<()> {
        match self.extent.filter(|extent| extent.end > len) {
            Some(Extent { end, .. }) => {
                Err(Error::BadOffset { at: self.count()?, value: end as i128, least: 0, most: len })
            }
            None => Ok(()),
        }
    }
}

/// What is known of offsets that never decrease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Extent {
    /// The first offset.
    pub start: usize,
    /// The last.
    pub end: usize,
    /// The length of the longest segment.
    pub longest: usize,
}

impl Extent {
    /// Checks and measures `offsets`.
    pub fn of<T: Copy + TryInto<i128>>(offsets: &[T]) -> Result<Self> {
        let mut extent = None::<Self>;
        for (at, &offset) in offsets.iter().enumerate() {
            let value = offset.try_into().unwrap_or(i128::MAX);
            let least = extent.map_or(0, |extent| extent.end);
            if !(least as i128..=MAX_ELEMENTS as i128).contains(&value) {
                return Err(Error::BadOffset { at, value, least, most: MAX_ELEMENTS });
            }
            let end = value as usize;
            let so_far = extent.unwrap_or(Self { start: end, end, longest: 0 });
            extent = Some(Self { end, longest: so_far.longest.max(end - so_far.end), ..so_far });
        }
        extent.ok_or(Error::OffsetsTensor { dtype: U32, shape: vec![0] })
    }
}
