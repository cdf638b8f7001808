//! New views of the elements of a checked view. None reaches an element that it did not.

use std::ops::{Bound, Range};

use cubecl::zspace::Strides;
use smallvec::SmallVec;

use super::View;
use crate::{Error, Operand, Result};

/// The place of `axis`, which counts from the end if it is negative.
pub(crate) fn axis_number(axis: isize, rank: usize) -> Result<usize> {
    let number = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
    number.filter(|&number| number < rank).ok_or(Error::AxisOutOfRange { axis, rank })
}

impl View {
    /// With axes `a` and `b` swapped.
    pub fn transposed(mut self, a: isize, b: isize) -> Result<Self> {
        let (a, b) = (axis_number(a, self.shape.len())?, axis_number(b, self.shape.len())?);
        self.shape[..].swap(a, b);
        self.strides[..].swap(a, b);
        Ok(self)
    }

    /// With `axes[i]` as axis `i`.
    pub fn permuted(self, axes: &[isize]) -> Result<Self> {
        let rank = self.shape.len();
        if axes.len() != rank {
            return Err(Error::AxisCount { rank, got: axes.len() });
        }
        let (mut view, mut taken) = (self.clone(), SmallVec::<[_; 8]>::from_elem(false, rank));
        for (to, &axis) in axes.iter().enumerate() {
            let axis = axis_number(axis, rank)?;
            if std::mem::replace(&mut taken[axis], true) {
                return Err(Error::DuplicateAxis { axis });
            }
            (view.shape[to], view.strides[to]) = (self.shape[axis], self.strides[axis]);
        }
        Ok(view)
    }

    /// With each `step`-th element within `bounds` of `axis`. A negative step starts at the last.
    pub fn sliced(mut self, axis: isize, bounds: [Bound<usize>; 2], step: isize) -> Result<Self> {
        let axis = axis_number(axis, self.shape.len())?;
        let range = within_axis(bounds, self.shape[axis])?;
        if step == 0 {
            return Err(Error::Unsupported { op: "slice_by", what: "take a step of 0" });
        }
        let stride = self.strides[axis];
        self.shape[axis] = range.len().div_ceil(step.unsigned_abs());
        if !self.shape.contains(&0) {
            let first = if step > 0 { range.start } else { range.end - 1 };
            self.offset = self.offset.wrapping_add(first.wrapping_mul(stride));
            // A step that is never taken may be of any size.
            if self.shape[axis] > 1 {
                self.strides[axis] = stride.wrapping_mul(step as usize);
            }
        }
        Ok(self)
    }

    /// With the same elements, in row-major order, in another shape.
    pub fn reshaped(self, shape: &[usize]) -> Result<Self> {
        let len = element_count(&self.shape)?;
        if element_count(shape) != Ok(len) {
            return Err(Error::DataLength { shape: shape.into(), len });
        }
        let strides = if len == 0 {
            Self::dense(self.dtype, shape).strides
        } else {
            self.strides_for(shape).ok_or_else(|| Error::NeedsCopy {
                shape: self.shape.to_vec(),
                strides: self.strides.iter().map(|&stride| stride as isize).collect(),
                wanted: shape.into(),
            })?
        };
        Ok(Self { shape: shape.into(), strides, ..self })
    }

    /// Each new axis, the fastest first, is cut from a run of evenly spaced elements. A run takes in
    /// the next old axis when it does not divide, and that axis must then continue it.
    fn strides_for(&self, shape: &[usize]) -> Option<Strides> {
        let old = self.shape.iter().zip(self.strides.iter()).rev();
        let mut old = old.filter(|&(&len, _)| len > 1);
        let (mut strides, mut run, mut step) = (Strides::from(shape), 1usize, 1usize);
        for (stride, &len) in strides.iter_mut().zip(shape).rev() {
            while !run.is_multiple_of(len) {
                let (&more, &apart) = old.next()?;
                if run == 1 {
                    step = apart;
                } else if apart != step.wrapping_mul(run) {
                    return None;
                }
                run *= more;
            }
            *stride = step;
            (run, step) = (run / len, step.wrapping_mul(len));
        }
        Some(strides)
    }

    /// With its axes of length 1, and new ones in front, repeated to fill `shape`.
    pub fn broadcast_to(self, shape: &[usize]) -> Result<Self> {
        let old = || self.shape.iter().rev();
        let fits = old().zip(shape.iter().rev()).all(|(&own, &len)| own == len || own == 1);
        if !fits || shape.len() < self.shape.len() {
            let (operand, others) = (Operand::Input(0), shape.into());
            return Err(Error::Broadcast { operand, shape: self.shape.to_vec(), others });
        }
        let mut strides: Strides = shape.iter().map(|_| 0).collect();
        let old = old().zip(self.strides.iter().rev());
        for ((stride, len), (own, &kept)) in strides.iter_mut().zip(shape).rev().zip(old) {
            *stride = if own == len { kept } else { 0 };
        }
        Ok(Self { shape: shape.into(), strides, ..self })
    }
}

fn within_axis([start, end]: [Bound<usize>; 2], len: usize) -> Result<Range<usize>> {
    let start = match start {
        Bound::Included(at) => at as u128,
        Bound::Excluded(at) => at as u128 + 1,
        Bound::Unbounded => 0,
    };
    let end = match end {
        Bound::Included(at) => at as u128 + 1,
        Bound::Excluded(at) => at as u128,
        Bound::Unbounded => len as u128,
    };
    if start > end || end > len as u128 {
        return Err(Error::SliceOutOfRange { start, end, len });
    }
    Ok(start as usize..end as usize)
}

fn element_count(shape: &[usize]) -> Result<usize> {
    let count = shape.iter().fold(1u128, |count, &len| count.saturating_mul(len as u128));
    crate::error::within("the number of elements", count, usize::MAX)
}
