//! Finding the elements of a cell in a segmented reduction.
//!
//! A segment shorter than a piece is folded whole. A longer one is cut into pieces, the last of
//! which takes the remainder, and their states are a segment of the next level: one that starts
//! at `start / piece` and has `len / piece` entries. Those ranges never overlap, so each piece has
//! a slot of its own in a launch whose size does not depend on the offsets.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, MaskedView, State, Window, int};

use super::{Offsets, Port, Task, TaskExpand, Walk};
use crate::op::Index;

/// What the cells of a segmented pass are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ragged {
    /// The segments. Long ones count as empty, and a later pass writes them again.
    Short,
    /// The slots of the next level, each of which may have a piece.
    Pieces,
    /// The slots of this level, at each of which a segment may start that is now short.
    Long,
}

/// The segments of a pass. The last operand of its walk counts its cells along their axis.
#[derive(CubeType, Clone, Debug, PartialEq, Eq)]
pub struct Segmenting {
    /// The number of segments.
    pub count: usize,
    /// Where the first offset lies.
    pub first: usize,
    /// The distance between offsets.
    pub stride: usize,
    /// An entry of this level stands for 2 to this power of elements.
    pub level_bits: usize,
    /// A piece has 2 to this power of entries.
    pub piece_bits: usize,
    /// The distance between the results of consecutive segments.
    pub result_strides: Offsets,
    /// A CPU's threads take turns at 2 to this power of tasks, which evens out their work.
    pub turn_bits: usize,
}

/// The elements `start..start + len` of the axis.
#[derive(CubeType)]
pub(super) struct Range {
    pub start: usize,
    pub len: usize,
}

/// The tensor of offsets.
#[derive(CubeType)]
pub(super) struct Boundaries {
    pub port: Port,
    #[cube(comptime)]
    pub ragged: Option<Ragged>,
}

#[cube]
impl Boundaries {
    /// Offsets may not have been checked, so each is brought within the axis.
    fn offset(&self, walk: &Walk, at: usize) -> usize {
        let at = walk.segments.first + int::mul::<usize>(at, walk.segments.stride);
        min(self.port.number::<usize>(at), walk.count)
    }

    fn range(&self, walk: &Walk, segment: usize) -> Range {
        let start = self.offset(walk, segment);
        Range { start, len: int::excess::<usize>(self.offset(walk, segment + 1), start) }
    }

    /// The start and the length of each of the `width` segments of `task`, a slot each.
    pub fn ranges(&self, walk: &Walk, task: &Task, #[comptime] width: usize) -> State {
        let size!(N) = width;
        let mut bounds = Sequence::<Vector<Index, N>>::new();
        #[unroll]
        for next in 0..2usize {
            let view = MaskedView {
                offset: walk.segments.first
                    + int::mul::<usize>(task.first_cell + next, walk.segments.stride),
                stride: walk.segments.stride,
                window: Window::leading(task.cells),
            };
            let offsets = self.port.read_view::<N>(&view, Bounds::Mask);
            let define!(Offset) = offsets.dtype(0usize);
            let offsets = Vector::<Index, N>::cast_from(offsets.get::<Offset, N>(0usize));
            bounds.push(min(offsets, Vector::cast_from(walk.count)));
        }
        State::of(bounds[0]).and(max(bounds[1], bounds[0]) - bounds[0])
    }

    /// The only segment that can have an entry in `slot`, of a level of `bits`.
    fn owner(&self, walk: &Walk, slot: usize, bits: usize) -> usize {
        let element = ((slot + 1) << bits) - 1;
        let mut first = 0usize;
        let mut left = walk.segments.count;
        while left > 1 {
            let half = left / 2;
            first = select(self.offset(walk, first + half) <= element, first + half, first);
            left -= half;
        }
        first
    }

    /// `task` for its cell number `row`, narrowed to that cell's entries; and the elements that
    /// the result stands for.
    pub fn narrow(&self, walk: &Walk, task: &Task, row: usize) -> (Task, Range) {
        let origin = task.origin.step(&walk.cells.strides, row);
        let ragged = comptime!(self.ragged);
        if comptime!(ragged.is_none()) {
            (
                task.within(&origin, task.span_len, task.cells),
                Range { start: walk.first_index, len: walk.count },
            )
        } else {
            let operands = origin.operands.len().comptime();
            // An idle task may lie past the last cell.
            let cell = select(task.cells > 0, origin.of(comptime!(operands - 1)), 0usize);
            let (level, piece) = (walk.segments.level_bits, walk.segments.piece_bits);
            let along = &walk.span.strides;
            if comptime!(ragged == Some(Ragged::Short)) {
                let range = self.range(walk, cell);
                let len = select(range.len >> piece == 0 && task.cells > 0, range.len, 0usize);
                (task.within(&origin.step(along, range.start), len, task.cells), range)
            } else if comptime!(ragged == Some(Ragged::Pieces)) {
                let range = self.range(walk, self.owner(walk, cell, level + piece));
                let (start, len) = (range.start >> level, range.len >> level);
                let (first, pieces) = (start >> piece, len >> piece);
                let live = task.cells > 0 && first <= cell && cell < first + pieces;
                let skipped = select(live, cell - first, 0usize) << piece;
                let len = select(cell + 1 == first + pieces, len - skipped, 1usize << piece);
                let origin = origin.step(along, start + skipped);
                (
                    task.within(
                        &origin,
                        select(live, len, 0usize),
                        select(live, task.cells, 0usize),
                    ),
                    range,
                )
            } else {
                let segment = self.owner(walk, cell, level);
                let range = self.range(walk, segment);
                let (start, len) = (range.start >> level, range.len >> level);
                let live = task.cells > 0 && start == cell && len > 0 && len >> piece == 0;
                let origin = origin.step(along, start).step(&walk.segments.result_strides, segment);
                (
                    task.within(
                        &origin,
                        select(live, len, 0usize),
                        select(live, task.cells, 0usize),
                    ),
                    range,
                )
            }
        }
    }
}

#[cube]
impl Task {
    fn within(&self, origin: &Offsets, span_len: usize, cells: usize) -> Task {
        Task {
            origin: origin.clone(),
            first_cell: self.first_cell,
            cells,
            span_start: self.span_start,
            span_len,
            way: self.way,
            first_line: self.first_line,
            lines: self.lines,
        }
    }
}
