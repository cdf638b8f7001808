//! Where a tensor's elements lie.

use cubecl::ir::ElemType;
use cubecl::zspace::{Shape, Strides};
use smallvec::SmallVec;

use crate::{Error, Operand, Result};

/// The most elements in an input, broadcast ones included.
pub const MAX_ELEMENTS: usize =
    if usize::BITS > 40 { (1u64 << 40) as usize } else { usize::MAX / 2 };

/// A strided view of a buffer. All numbers are in elements.
///
/// On a device, the buffer's start is aligned for any vector. On the host it need not be, and a stride
/// may be negative: it is kept in two's complement, as the arithmetic of kernels wraps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    /// The element type.
    pub dtype: ElemType,
    /// The length of each axis.
    pub shape: Shape,
    /// The stride of each axis.
    pub strides: Strides,
    /// Where the first element lies.
    pub offset: usize,
    /// The length of the buffer.
    pub buffer_len: usize,
}

impl View {
    /// A row-major view of a buffer that it fills.
    #[inline]
    pub fn dense(dtype: ElemType, shape: &[usize]) -> Self {
        let mut strides = Strides::new(shape);
        let mut len = 1usize;
        for stride in strides.iter_mut().rev() {
            len = len.saturating_mul(std::mem::replace(stride, len));
        }
        Self {
            dtype,
            shape: Shape::new_raw(SmallVec::from_slice(shape)),
            strides,
            offset: 0,
            buffer_len: len,
        }
    }

    /// A view of the shortest buffer that holds it.
    #[inline]
    pub fn spanning(dtype: ElemType, shape: &[usize], strides: &[isize]) -> Self {
        let (mut offset, mut buffer_len) = (0, usize::from(!shape.contains(&0)));
        if buffer_len > 0 {
            for (len, stride) in shape.iter().zip(strides) {
                let reach = (len - 1) * stride.unsigned_abs();
                offset += if *stride < 0 { reach } else { 0 };
                buffer_len += reach;
            }
        }
        let (signed, mut strides) = (strides, Strides::new(shape));
        strides.iter_mut().zip(signed).for_each(|(stride, &signed)| *stride = signed as usize);
        Self {
            dtype,
            shape: Shape::new_raw(SmallVec::from_slice(shape)),
            strides,
            offset,
            buffer_len,
        }
    }

    /// One past the highest element that it reaches; 0 if it is empty.
    pub fn end(&self) -> u128 {
        self.end_by(|stride| (stride as isize).max(0) as usize)
    }

    fn end_by(&self, step: impl Fn(usize) -> usize) -> u128 {
        if self.shape.contains(&0) {
            return 0;
        }
        let reach = self.axes().map(|(len, stride)| (len as u128 - 1) * step(stride) as u128);
        reach.fold(self.offset as u128 + 1, u128::saturating_add)
    }

    /// The elements from the lowest that it reaches to the highest.
    pub(crate) fn reach(&self) -> u128 {
        self.end_by(magnitude).saturating_sub(self.offset as u128)
    }

    /// Whether it steps to lower addresses along some axis.
    pub fn runs_backwards(&self) -> bool {
        self.axes().any(|(len, stride)| len > 1 && (stride as isize) < 0)
    }

    /// Whether its buffer may have elements that it does not reach.
    #[inline]
    pub fn has_gaps(&self) -> bool {
        // With no gaps and no overlap, some axis starts where those of shorter stride end.
        let mut covered = 1;
        while let Some((len, _)) = self.steps().find(|&(_, stride)| stride == covered) {
            covered *= len;
        }
        covered < self.buffer_len
    }

    /// The length, and the size of the stride, of each axis that has more than one element.
    fn steps(&self) -> impl Iterator<Item = (usize, usize)> {
        self.axes().filter(|&(len, _)| len > 1).map(|(len, stride)| (len, magnitude(stride)))
    }

    fn axes(&self) -> impl Iterator<Item = (usize, usize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The offset of each element of a checked view, in row-major order.
    pub fn offsets(&self) -> impl Iterator<Item = usize> {
        let mut coordinates = vec![0; self.shape.len()];
        std::iter::successors((self.end() > 0).then_some(self.offset), move |&last| {
            let mut offset = last;
            for (axis, coordinate) in coordinates.iter_mut().enumerate().rev() {
                if *coordinate + 1 < self.shape[axis] {
                    *coordinate += 1;
                    return Some(offset.wrapping_add(self.strides[axis]));
                }
                offset = offset
                    .wrapping_sub(std::mem::take(coordinate).wrapping_mul(self.strides[axis]));
            }
            None
        })
    }

    /// Checks that it has a stride for each axis, and lies within its buffer.
    pub fn check(&self, operand: Operand) -> Result<()> {
        self.check_by(operand, |view| {
            view.end() <= view.buffer_len as u128 && view.reach() <= view.end()
        })
    }

    /// As [`Self::check`], for a view whose strides are unsigned, however large.
    pub fn check_forwards(&self, operand: Operand) -> Result<()> {
        self.check_by(operand, |view| view.end_by(|stride| stride) <= view.buffer_len as u128)
    }

    fn check_by(&self, operand: Operand, fits: impl Fn(&Self) -> bool) -> Result<()> {
        let (rank, strides) = (self.shape.len(), self.strides.len());
        if rank != strides {
            return Err(Error::StrideCount { operand, rank, strides });
        }
        if !fits(self) {
            let (needed, available) = (self.end_by(|stride| stride), self.buffer_len);
            return Err(Error::OutOfBounds { operand, needed, available });
        }
        Ok(())
    }

    /// Whether, in one buffer, it and `other` have the same element at each index.
    pub fn has_elements_of(&self, other: &Self) -> bool {
        (self.dtype, self.offset, &self.shape) == (other.dtype, other.offset, &other.shape)
            && self.axes().zip(other.axes()).all(|(own, other)| own == other || own.0 == 1)
    }

    /// Whether its elements are the whole of its buffer, given that none share memory.
    pub(crate) fn fills_buffer(&self) -> bool {
        self.shape.iter().fold(1, |all, &len| len.saturating_mul(all)) == self.buffer_len
    }

    /// Whether some axis fails to step past all the axes of smaller stride.
    pub(crate) fn may_overlap_itself(&self) -> bool {
        let mut axes: SmallVec<[_; 6]> = self.steps().collect();
        axes.sort_unstable_by_key(|&(_, stride)| stride);
        let mut reach = 0;
        self.end() > 0
            && axes.into_iter().any(|(len, stride)| {
                let overlaps = stride <= reach;
                reach += (len - 1) * stride;
                overlaps
            })
    }
}

/// The size of a stride that may be negative.
pub(crate) fn magnitude(stride: usize) -> usize {
    (stride as isize).unsigned_abs()
}
