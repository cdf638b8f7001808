//! Finding the elements of a cell in a segmented reduction.
//!
//! A segment shorter than a piece is folded whole. A longer one is cut into pieces, the last of
//! which takes the remainder, and their states are a segment of the next level: one that starts
//! at `start / piece` and has `len / piece` entries. Those ranges never overlap, so each piece has
//! a slot of its own in a launch whose size does not depend on the offsets.
//!
//! With offsets `[0, 3, 13]` and pieces of 4, the `Short` pass folds `0..3`. In the `Pieces` pass,
//! the team of slot 0 folds `3..7` and that of slot 1 folds `7..13`. The `Long` pass merges those.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, MaskedView, State, Window, int};

use crate::config::SegmentPass;
use crate::index::{IterSpace, Offsets, Task, TaskExpand};
use crate::memory::TensorRef;
use crate::op::Index;

/// The elements `start..start + len` of the axis.
#[derive(CubeType)]
pub(crate) struct Range {
    pub start: usize,
    pub len: usize,
}

/// The tensor of offsets.
#[derive(CubeType)]
pub(crate) struct Boundaries {
    pub tensor: TensorRef,
    #[cube(comptime)]
    pub segment_pass: Option<SegmentPass>,
}

#[cube]
impl Boundaries {
    /// Offsets may not have been checked, so each is brought within the axis.
    fn offset(&self, space: &IterSpace, at: usize) -> usize {
        let at = space.segments.first + int::mul::<usize>(at, space.segments.stride);
        min(self.tensor.number::<usize>(at), space.count)
    }

    fn range(&self, space: &IterSpace, segment: usize) -> Range {
        let start = self.offset(space, segment);
        Range { start, len: int::saturating_sub::<usize>(self.offset(space, segment + 1), start) }
    }

    /// The start and the length of each of the `width` segments of `task`, a slot each.
    pub fn ranges(&self, space: &IterSpace, task: &Task, #[comptime] width: usize) -> State {
        let size!(N) = width;
        let mut bounds = Sequence::<Vector<Index, N>>::new();
        #[unroll]
        for next in 0..2usize {
            let view = MaskedView {
                offset: space.segments.first
                    + int::mul::<usize>(task.first_cell + next, space.segments.stride),
                stride: space.segments.stride,
                window: Window::leading(task.cells),
            };
            let offsets = self.tensor.read::<N>(&view, Bounds::Mask);
            let define!(Offset) = offsets.dtype(0usize);
            let offsets = Vector::<Index, N>::cast_from(offsets.get::<Offset, N>(0usize));
            bounds.push(min(offsets, Vector::cast_from(space.count)));
        }
        State::of(bounds[0]).and(max(bounds[1], bounds[0]) - bounds[0])
    }

    /// The only segment that can have an entry in `slot`, of a level of `bits`.
    fn owner(&self, space: &IterSpace, slot: usize, bits: usize) -> usize {
        let element = ((slot + 1) << bits) - 1;
        let mut first = 0usize;
        let mut left = space.segments.count;
        while left > 1 {
            let half = left / 2;
            first = select(self.offset(space, first + half) <= element, first + half, first);
            left -= half;
        }
        first
    }

    /// `task` for its cell number `row`, restricted to that cell's entries; and the elements that
    /// the result stands for.
    pub fn restrict(&self, space: &IterSpace, task: &Task, row: usize) -> (Task, Range) {
        let origin = task.origin.step(&space.cells.strides, row);
        let segment_pass = comptime!(self.segment_pass);
        if comptime!(segment_pass.is_none()) {
            let range = Range { start: space.first_index, len: space.count };
            (task.within(&origin, task.span_len, task.cells), range)
        } else {
            let operands = origin.operands.len().comptime();
            // An idle task may lie past the last cell.
            let cell = select(task.cells > 0, origin.of(comptime!(operands - 1)), 0usize);
            let (level, piece) = (space.segments.level_bits, space.segments.piece_bits);
            let along = &space.span.strides;
            if comptime!(segment_pass == Some(SegmentPass::Short)) {
                let range = self.range(space, cell);
                let len = select(range.len >> piece == 0 && task.cells > 0, range.len, 0usize);
                (task.within(&origin.step(along, range.start), len, task.cells), range)
            } else if comptime!(segment_pass == Some(SegmentPass::Pieces)) {
                let range = self.range(space, self.owner(space, cell, level + piece));
                let (start, len) = (range.start >> level, range.len >> level);
                let (first, pieces) = (start >> piece, len >> piece);
                let live = task.cells > 0 && first <= cell && cell < first + pieces;
                let skipped = select(live, cell - first, 0usize) << piece;
                let len = select(cell + 1 == first + pieces, len - skipped, 1usize << piece);
                let origin = origin.step(along, start + skipped);
                (task.within_if(live, &origin, len), range)
            } else {
                let segment = self.owner(space, cell, level);
                let range = self.range(space, segment);
                let (start, len) = (range.start >> level, range.len >> level);
                let live = task.cells > 0 && start == cell && len > 0 && len >> piece == 0;
                let origin =
                    origin.step(along, start).step(&space.segments.result_strides, segment);
                (task.within_if(live, &origin, len), range)
            }
        }
    }
}

#[cube]
impl Task {
    fn within_if(&self, live: bool, origin: &Offsets, len: usize) -> Task {
        self.within(origin, select(live, len, 0usize), select(live, self.cells, 0usize))
    }

    fn within(&self, origin: &Offsets, span_len: usize, cells: usize) -> Task {
        intrinsic!(|_scope| TaskExpand { origin: origin.clone(), cells, span_len, ..self.clone() })
    }
}
