//! Turning the numbers of a pass into kernel values: constants, or arguments of the launch.

use cubecl::prelude::*;

use super::{Axis, AxisExpand, Offsets, OffsetsExpand};
use super::{IterSpaceExpand, Joining, SegmentingExpand, TaskSplit};

/// One number of a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// Compiled in, so it selects the kernel.
    Fixed(usize),
    /// Passed at launch.
    Free(usize),
}

/// Turns each [`Number`] into a kernel value.
///
/// Launching and compiling both go through a routine's `declare`, so they agree on the order.
pub struct Declarer<'a> {
    scope: &'a Scope,
    each: &'a mut dyn FnMut(Number) -> NativeExpand<usize>,
}

impl<'a> Declarer<'a> {
    /// A declarer that hands every number to `each`.
    pub fn new(scope: &'a Scope, each: &'a mut dyn FnMut(Number) -> NativeExpand<usize>) -> Self {
        Self { scope, each }
    }

    /// One number.
    pub fn number(&mut self, value: usize, fixed: bool) -> NativeExpand<usize> {
        (self.each)(if fixed { Number::Fixed(value) } else { Number::Free(value) })
    }

    pub(crate) fn sequence<T: CubeType>(
        &mut self,
        values: &[T],
        mut each: impl FnMut(&mut Self, usize, &T) -> T::ExpandType,
    ) -> SequenceExpand<T> {
        let mut sequence = Sequence::<T>::__expand_new(self.scope);
        for (at, value) in values.iter().enumerate() {
            let value = each(self, at, value);
            sequence.__expand_push_method(self.scope, value);
        }
        sequence
    }

    pub(crate) fn offsets(
        &mut self,
        offsets: &Offsets,
        fixed: impl Fn(usize, usize) -> bool,
    ) -> OffsetsExpand {
        let each = |to: &mut Self, operand, &value: &_| to.number(value, fixed(operand, value));
        OffsetsExpand { operands: self.sequence(&offsets.operands, each) }
    }

    pub(crate) fn axis(
        &mut self,
        axis: &Axis,
        fixed_len: bool,
        fixed: impl Fn(usize, usize) -> bool,
    ) -> AxisExpand {
        let len = self.number(axis.len, fixed_len);
        AxisExpand { len, strides: self.offsets(&axis.strides, fixed) }
    }

    /// A space of zeros, for a routine to fill in the part that it uses.
    pub(crate) fn unused_space(&self) -> IterSpaceExpand {
        let zero = 0usize.into();
        let none = || OffsetsExpand { operands: Sequence::<usize>::__expand_new(self.scope) };
        IterSpaceExpand {
            origin: none(),
            cells: AxisExpand { len: zero, strides: none() },
            batches: Sequence::<Axis>::__expand_new(self.scope),
            span: AxisExpand { len: zero, strides: none() },
            lines: Sequence::<Axis>::__expand_new(self.scope),
            part_strides: none(),
            ahead: none(),
            split: TaskSplit::default().__expand_runtime_method(self.scope),
            joined: Joining::default().__expand_runtime_method(self.scope),
            segments: SegmentingExpand {
                count: zero,
                first: zero,
                stride: zero,
                level_bits: zero,
                piece_bits: zero,
                result_strides: none(),
                stretch_bits: zero,
            },
            first_index: zero,
            count: zero,
            source_pitch: zero,
            sink_pitch: zero,
        }
    }
}
