//! What is asked for, and the checks on its shapes and views.

use cubecl::ir::ElemType;
use cubecl::zspace::{Shape, Strides};
use cubefold_tile::InitFrom;
use smallvec::SmallVec;

use super::{Hardware, Segmented, TypeChoice};
use crate::error::within;
use crate::op::{AnyOp, MAX_INPUTS, MAX_OUTPUTS};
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

    /// Whether its elements are the whole of its buffer, given that none share memory.
    pub(super) fn fills_buffer(&self) -> bool {
        self.shape.iter().fold(1, |all, &len| len.saturating_mul(all)) == self.buffer_len
    }

    /// Whether some axis fails to step past all the axes of smaller stride.
    fn may_overlap_itself(&self) -> bool {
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

/// A reduction to plan.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// The op.
    pub op: &'a dyn AnyOp,
    /// Its inputs, which broadcast together.
    pub inputs: &'a [View],
    /// The axes to reduce, negative from the end; `None` for all.
    pub axes: Option<&'a [isize]>,
    /// Whether reduced axes are dropped from the outputs, or kept with length 1.
    pub drop_axes: bool,
    /// The types that the caller chose.
    pub types: TypeChoice,
    /// The caller's outputs; `None` to have dense ones planned.
    pub outputs: Option<&'a [View]>,
    /// Whether to fold onto what the output holds.
    pub init: InitFrom,
    /// The segments of the reduced axis, if it has any.
    pub segments: Option<&'a Segmented>,
    /// The index of the first element.
    pub first_index: usize,
    /// Whether a cell's bits must not depend on the other cells.
    pub batch_invariant: bool,
    /// Whether the outputs are the op's states, for [`States`](super::States) to go on with.
    pub partial: bool,
}

/// The shape that the inputs broadcast to, divided into kept and reduced axes.
pub(super) struct Partition {
    pub lens: SmallVec<[usize; 6]>,
    pub reduced: SmallVec<[bool; 6]>,
    /// The product of the kept axes.
    pub cells: usize,
    /// The product of the reduced axes.
    pub count: usize,
    /// Whether the outputs lack the reduced axes.
    pub drops: bool,
    /// The length of a reduced axis in the outputs.
    pub results: usize,
}

impl Partition {
    /// The shape of the outputs.
    pub fn result_shape(&self) -> SmallVec<[usize; 6]> {
        let axes =
            self.lens.iter().zip(&self.reduced).filter(|&(_, &reduced)| !(reduced && self.drops));
        axes.map(|(&len, &reduced)| if reduced { self.results } else { len }).collect()
    }

    /// Checks that exactly one axis is reduced. With `results`, it stays and has that length.
    pub fn along_one_axis(&mut self, op: &'static str, results: Option<usize>) -> Result<()> {
        let axes = self.reduced.iter().filter(|&&reduced| reduced).count();
        (self.drops, self.results) = (self.drops && results.is_none(), results.unwrap_or(1));
        if axes == 1 { Ok(()) } else { Err(Error::OneAxis { op, axes }) }
    }

    /// The stride of each output along the one reduced axis.
    pub fn result_strides(&self, outputs: &[View]) -> [usize; MAX_OUTPUTS] {
        let axis = self.reduced.iter().position(|&reduced| reduced).filter(|_| self.results > 1);
        std::array::from_fn(|at| {
            outputs.get(at).zip(axis).map_or(0, |(view, axis)| view.strides[axis])
        })
    }
}

impl<'a> Problem<'a> {
    /// `op` over all axes of `inputs`, into new outputs.
    pub fn new(op: &'a dyn AnyOp, inputs: &'a [View]) -> Self {
        let types = TypeChoice::default();
        Self {
            op,
            inputs,
            axes: None,
            drop_axes: false,
            types,
            outputs: None,
            init: InitFrom::Identity,
            segments: None,
            first_index: 0,
            batch_invariant: false,
            partial: false,
        }
    }

    pub(super) fn shape(&self) -> Result<Partition> {
        let lens = self.broadcast()?;
        let rank = lens.len();
        let mut reduced = SmallVec::from_elem(self.axes.is_none(), rank);
        for &given in self.axes.unwrap_or_default() {
            let axis =
                if given < 0 { rank.checked_add_signed(given) } else { Some(given as usize) };
            let axis = axis
                .filter(|&axis| axis < rank)
                .ok_or(Error::AxisOutOfRange { axis: given, rank })?;
            if std::mem::replace(&mut reduced[axis], true) {
                return Err(Error::DuplicateAxis { axis });
            }
        }
        let product = |wanted| {
            let lens = lens.iter().zip(&reduced).filter(|&(_, &reduced)| reduced == wanted);
            lens.fold(1u128, |product, (&len, _)| product.saturating_mul(len as u128))
        };
        let (cells, count) = (product(false), product(true));
        within("the number of elements", cells.max(1).saturating_mul(count.max(1)), MAX_ELEMENTS)?;
        within("the last index", self.first_index as u128 + count, usize::MAX / 2)?;
        let (cells, count) = (cells as usize, count as usize);
        Ok(Partition { lens, reduced, cells, count, drops: self.drop_axes, results: 1 })
    }

    fn broadcast(&self) -> Result<SmallVec<[usize; 6]>> {
        within("the number of inputs", self.inputs.len() as u128, MAX_INPUTS)?;
        let rank = self.inputs.iter().map(|input| input.shape.len()).max().unwrap_or(0);
        let mut lens = SmallVec::<[usize; 6]>::from_elem(1, rank);
        for (at, input) in self.inputs.iter().enumerate() {
            let operand = Operand::Input(at);
            input.check(operand)?;
            let mut pairs = lens.iter().rev().zip(input.shape.iter().rev());
            if !pairs.all(|(&all, &own)| all == own || all == 1 || own == 1) {
                return Err(Error::Broadcast {
                    operand,
                    shape: input.shape.to_vec(),
                    others: lens.to_vec(),
                });
            }
            for (all, &own) in lens.iter_mut().rev().zip(input.shape.iter().rev()) {
                *all = if own == 1 { *all } else { own };
            }
        }
        Ok(lens)
    }

    /// The caller's outputs once checked, or dense ones of `dtypes`.
    pub(super) fn outputs(
        &self,
        shape: &Partition,
        dtypes: &[ElemType],
        hardware: &Hardware,
    ) -> Result<SmallVec<[View; 2]>> {
        let expected = shape.result_shape();
        let Some(given) = self.outputs else {
            let dense = |&dtype: &ElemType| {
                let bytes = shape.cells as u128 * shape.results as u128 * dtype.size() as u128;
                within("an output's size in bytes", bytes, hardware.max_buffer_bytes)?;
                Ok(View::dense(dtype, &expected))
            };
            return dtypes.iter().map(dense).collect();
        };
        for (at, output) in given.iter().enumerate() {
            let operand = Operand::Output(at);
            output.check(operand)?;
            if output.shape[..] != expected[..] {
                return Err(Error::OutputShape {
                    operand,
                    expected: expected.to_vec(),
                    got: output.shape.to_vec(),
                });
            }
            if output.may_overlap_itself() {
                return Err(Error::SelfOverlap { operand });
            }
        }
        Ok(given.into())
    }
}
