//! Where a tensor's elements lie.

use cubecl::ir::ElemType;
use cubecl::zspace::{Shape, Strides};
use smallvec::SmallVec;

use crate::{Error, Operand, Result};

/// The most elements in an input, broadcast ones included.
pub const MAX_ELEMENTS: usize =
    if usize::BITS > 40 { (1u64 << 40) as usize } else { usize::MAX / 2 };

/// A strided view of a buffer whose start is aligned for any vector. All numbers are in elements.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    pub fn dense(dtype: ElemType, shape: &[usize]) -> Self {
        let mut strides = Strides::from(shape);
        let mut len = 1usize;
        for stride in strides.iter_mut().rev() {
            len = len.saturating_mul(std::mem::replace(stride, len));
        }
        Self { dtype, shape: shape.into(), strides, offset: 0, buffer_len: len }
    }

    /// One past the last element that it reaches; 0 if it is empty.
    pub fn end(&self) -> u128 {
        if self.shape.contains(&0) {
            return 0;
        }
        let reach = self.axes().map(|(len, stride)| (len as u128 - 1) * stride as u128);
        reach.fold(self.offset as u128 + 1, u128::saturating_add)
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
                    return Some(offset + self.strides[axis]);
                }
                offset -= std::mem::take(coordinate) * self.strides[axis];
            }
            None
        })
    }

    /// Checks that it has a stride for each axis, and lies within its buffer.
    pub fn check(&self, operand: Operand) -> Result<()> {
        let (rank, strides) = (self.shape.len(), self.strides.len());
        if rank != strides {
            return Err(Error::StrideCount { operand, rank, strides });
        }
        let (needed, available) = (self.end(), self.buffer_len);
        if needed > available as u128 {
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
        let mut axes: SmallVec<[_; 6]> = self.axes().filter(|&(len, _)| len > 1).collect();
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
