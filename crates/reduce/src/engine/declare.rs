//! Which numbers of a [`Walk`] or a [`Sweep`] are compiled in, and which are passed at launch.

use cubecl::prelude::*;

use super::{Arrangement, Axis, AxisExpand, Blueprint, Offsets, OffsetsExpand, Ragged, Reader};
use super::{CutsExpand, FlatteningExpand, SegmentingExpand, Walk, WalkExpand};
use crate::select::{Recipe, Role, Step, Sweep, SweepExpand};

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
/// Launching and compiling both go through [`Walk::declare`], so they agree on the order.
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

    fn sequence<T: CubeType>(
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

    fn offsets(
        &mut self,
        offsets: &Offsets,
        fixed: impl Fn(usize, usize) -> bool,
    ) -> OffsetsExpand {
        let operands = self.sequence(&offsets.operands, |this, operand, &value| {
            this.number(value, fixed(operand, value))
        });
        OffsetsExpand { operands }
    }

    fn axis(
        &mut self,
        axis: &Axis,
        fixed_len: bool,
        fixed: impl Fn(usize, usize) -> bool,
    ) -> AxisExpand {
        AxisExpand {
            len: self.number(axis.len, fixed_len),
            strides: self.offsets(&axis.strides, fixed),
        }
    }
}

impl Walk {
    /// This walk as kernel values, where operands `1..=inputs` are read.
    ///
    /// A number is fixed only if the blueprint implies it, or if it is a stride of 0 or 1 along
    /// the lanes, or a prefetch distance of 0.
    pub fn declare(&self, blueprint: &Blueprint, inputs: usize, to: &mut Declarer) -> WalkExpand {
        let reading = blueprint.reading;
        let parallel = reading.reader == Reader::Parallel;
        let packed = reading.arrangement == Arrangement::Packed;
        let flat = reading.arrangement == Arrangement::Flat;
        let position = |operand| operand == super::POSITION;
        let output = |operand| operand > inputs;
        let along_lanes = |stride| stride <= 1 && reading.width > 1;
        let commits_vectors = blueprint.cells_per_commit() > 1;

        let (cuts, segments, dense) = (&self.cuts, &self.segments, blueprint.ragged.is_none());
        let whole =
            cuts.span_parts == 1 && cuts.line_part_len >= cuts.lines && blueprint.table.finishes;
        let one_line = self.lines.is_empty();
        let one_commit = blueprint.strip == 1;
        WalkExpand {
            origin: to.offsets(&self.origin, |operand, start| position(operand) && start == 0),
            cells: to.axis(&self.cells, false, |operand, stride| match output(operand) {
                true => stride == 1 && commits_vectors,
                false => position(operand) || packed || !parallel && along_lanes(stride),
            }),
            batches: to.sequence(&self.batches, |to, _, axis| {
                to.axis(axis, false, |operand, _| position(operand))
            }),
            span: to.axis(&self.span, packed, |operand, stride| {
                output(operand) || packed || !position(operand) && parallel && along_lanes(stride)
            }),
            lines: to.sequence(&self.lines, |to, _, axis| {
                to.axis(axis, false, |operand, _| output(operand))
            }),
            part_strides: to.offsets(&self.part_strides, |operand, _| !output(operand)),
            ahead: to.offsets(&self.ahead, |operand, distance| {
                position(operand) || output(operand) || distance == 0
            }),
            cuts: CutsExpand {
                blocks: to.number(cuts.blocks, false),
                block_len: to.number(cuts.block_len, one_commit),
                parts: to.number(cuts.parts, whole),
                first_part: to.number(cuts.first_part, whole),
                span_parts: to.number(cuts.span_parts, whole),
                span_part_len: to.number(cuts.span_part_len, packed),
                lines: to.number(cuts.lines, one_line),
                line_part_len: to.number(cuts.line_part_len, one_line),
                tasks: to.number(cuts.tasks, false),
                tasks_per_team: to
                    .number(cuts.tasks_per_team, one_commit && cuts.tasks_per_team == 1),
            },
            flat: FlatteningExpand {
                period: to.number(self.flat.period, !flat),
                position_stride: to.number(self.flat.position_stride, !flat),
                last_len: to.number(self.flat.last_len, !flat),
            },
            segments: SegmentingExpand {
                count: to.number(segments.count, dense),
                first: to.number(segments.first, dense),
                stride: to.number(segments.stride, segments.stride <= 1),
                level_bits: to.number(segments.level_bits, blueprint.table.lifts || dense),
                piece_bits: to.number(segments.piece_bits, dense),
                result_strides: to.offsets(&segments.result_strides, |operand, _| {
                    !output(operand) || blueprint.ragged != Some(Ragged::Long)
                }),
                turn_bits: to.number(segments.turn_bits, dense || cuts.tasks_per_team == 1),
            },
            first_index: to.number(self.first_index, false),
            count: to.number(self.count, false),
        }
    }
}

impl Sweep {
    /// This sweep as kernel values. A number is fixed only if the recipe implies it.
    pub fn declare(&self, recipe: &Recipe, to: &mut Declarer) -> SweepExpand {
        let whole_rows = matches!(recipe.step, Step::Insert(_) | Step::Bisect(_) | Step::Narrow);
        let adjacent = |operand, _| recipe.contiguous && operand == Role::Elements as usize;
        SweepExpand {
            origin: to.offsets(&self.origin, |_, _| false),
            axes: to.sequence(&self.axes, |to, _, axis| to.axis(axis, false, |_, _| false)),
            along: to.offsets(&self.along, adjacent),
            rows: to.number(self.rows, false),
            len: to.number(self.len, false),
            k: to.number(self.k, false),
            first_index: to.number(self.first_index, false),
            chunk_bits: to.number(self.chunk_bits, false),
            tail: to.number(self.tail, false),
            parts: to.number(self.parts, false),
            task_len: to.number(self.task_len, false),
            shift: to.number(self.shift, false),
            run: to.number(self.run, false),
            tasks_per_row: to.number(self.tasks_per_row, whole_rows),
            tasks: to.number(self.tasks, false),
            tasks_per_team: to.number(self.tasks_per_team, recipe.lanes == 1),
        }
    }
}
