//! The run-time geometry of a pass, and the share of it that falls to a team.

use cubecl::prelude::*;
use cubefold_tile::{CubeLayout, int, team_of};

use super::{Axis, Offsets};
use crate::config::LoadConfig;

/// How the work is cut into tasks. A task is one block of cells and one part of their elements.
#[derive(CubeType, IntoRuntime, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expand(derive(Clone))]
pub struct TaskSplit {
    /// The blocks along the cell axis.
    pub blocks: usize,
    /// The cells in a block.
    pub block_len: usize,
    /// The parts of each cell in this launch.
    pub parts: usize,
    /// The first of them, when launches take turns.
    pub first_part: usize,
    /// The pieces that the span is cut into.
    pub span_parts: usize,
    /// The elements in a piece.
    pub span_part_len: usize,
    /// The lines: the product of the outer reduced axes.
    pub lines: usize,
    /// The lines in a part.
    pub line_part_len: usize,
    /// The tasks in this launch.
    pub tasks: usize,
    /// The consecutive tasks of one team.
    pub tasks_per_team: usize,
}

/// How narrow rows were joined into wide ones, for [`Regime::JoinedRows`](crate::config::Regime).
#[derive(CubeType, IntoRuntime, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expand(derive(Clone))]
pub struct Joining {
    /// The cells in a narrow row.
    pub period: usize,
    /// How far the position advances with each narrow row.
    pub position_stride: usize,
    /// The cells in the last wide row.
    pub last_len: usize,
}

/// The segments of a pass. The last operand of its space counts its cells along their axis.
#[derive(CubeType, Clone, Debug, PartialEq, Eq)]
#[expand(derive(Clone))]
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
    pub stretch_bits: usize,
}

/// The axes of a pass, after they were sorted and merged. Each has a stride in every operand.
#[derive(CubeType, Clone, Debug, PartialEq, Eq)]
#[expand(derive(Clone))]
pub struct IterSpace {
    /// Where the tensors start.
    pub origin: Offsets,
    /// The kept axis that blocks run along.
    pub cells: Axis,
    /// The other kept axes.
    pub batches: Sequence<Axis>,
    /// The reduced axis that tiles run along.
    pub span: Axis,
    /// The other reduced axes.
    pub lines: Sequence<Axis>,
    /// The distance between the results of consecutive parts.
    pub part_strides: Offsets,
    /// The distance to what a CPU prefetches.
    pub ahead: Offsets,
    /// How the work is cut.
    pub split: TaskSplit,
    /// How rows were joined, if they were.
    pub joined: Joining,
    /// The segments, if there are any.
    pub segments: Segmenting,
    /// The index of each cell's first element, if the op gives indices.
    pub first_index: usize,
    /// The elements in each cell of the whole reduction.
    pub count: usize,
    /// The distance between slots that share a buffer, in the sources.
    pub source_pitch: usize,
    /// The same in the sinks.
    pub sink_pitch: usize,
}

/// One member's view of a task. An idle one has no cells and no elements.
#[derive(CubeType, Clone, Debug)]
#[expand(derive(Clone))]
pub struct Task {
    /// The first cell, at the start of the task's piece of the span.
    pub origin: Offsets,
    /// Where the block starts along the cell axis.
    pub first_cell: usize,
    /// The cells in the block.
    pub cells: usize,
    /// Where the piece starts along the span.
    pub span_start: usize,
    /// The elements in the piece.
    pub span_len: usize,
    /// This member's rank among those that divide the span.
    pub rank: usize,
    /// This member's first line.
    pub first_line: usize,
    /// This member's number of lines.
    pub lines: usize,
}

#[cube]
impl IterSpace {
    /// The number of the `iteration`-th task of the team of `unit` in `cube`.
    pub fn task_number(
        &self,
        cube: usize,
        unit: usize,
        iteration: usize,
        #[comptime] layout: CubeLayout,
    ) -> usize {
        int::add::<usize>(
            int::mul::<usize>(team_number(cube, unit, layout), self.split.tasks_per_team),
            iteration,
        )
    }

    /// The number of the `iteration`-th task of `team`, when `teams` take turns at short stretches.
    pub(crate) fn interleaved_task_number(
        &self,
        team: usize,
        iteration: usize,
        #[comptime] teams: usize,
    ) -> usize {
        let bits = self.segments.stretch_bits;
        let stretch = iteration >> bits;
        ((stretch * teams + team) << bits) + iteration - (stretch << bits)
    }

    /// The share of task `number` that falls to `member`. Numbers past the last are idle.
    pub fn locate(&self, number: usize, member: usize, #[comptime] load: LoadConfig) -> Task {
        let split = &self.split;
        let clamped = int::min::<usize>(number, split.tasks - 1);
        let first_cell = int::mul::<usize>(
            int::settled(int::rem::<usize>(clamped, split.blocks)),
            split.block_len,
        );
        let outer = int::settled(int::div::<usize>(clamped, split.blocks));
        let part = int::add::<usize>(int::rem::<usize>(outer, split.parts), split.first_part);
        let live = number < split.tasks && first_cell < self.cells.len;

        let span_start =
            int::mul::<usize>(int::rem::<usize>(part, split.span_parts), split.span_part_len);
        let span_len =
            int::min::<usize>(int::sub::<usize>(self.span.len, span_start), split.span_part_len);
        let cells = int::min::<usize>(
            int::saturating_sub::<usize>(self.cells.len, first_cell),
            split.block_len,
        );

        let line_rank =
            int::rem::<usize>(int::div::<usize>(member, load.span_units), load.line_units);
        let outer_axes = self.lines.len().comptime();
        let line_start = if comptime!(outer_axes == 0) {
            0usize.runtime()
        } else {
            int::mul::<usize>(int::div::<usize>(part, split.span_parts), split.line_part_len)
        };
        let lines =
            int::min::<usize>(int::sub::<usize>(split.lines, line_start), split.line_part_len);

        let origin = self
            .origin
            .seek(&self.batches, int::div::<usize>(outer, split.parts), 0usize)
            .step(&self.cells.strides, first_cell)
            .step(&self.span.strides, span_start)
            .step(&self.part_strides, part);
        Task {
            origin,
            first_cell,
            cells: select(live, cells, 0usize),
            span_start,
            span_len: select(live, span_len, 0usize),
            rank: int::rem::<usize>(member, load.span_units),
            first_line: int::add::<usize>(line_start, line_rank),
            lines: strided_count(lines, line_rank, load.line_units),
        }
    }

    /// Where the `iteration`-th line of `task` starts, for the cell at `origin`.
    pub fn line(
        &self,
        origin: &Offsets,
        task: &Task,
        iteration: usize,
        #[comptime] load: LoadConfig,
    ) -> Offsets {
        let line =
            int::add::<usize>(task.first_line, int::mul::<usize>(iteration, load.line_units));
        origin.seek(&self.lines, line, 0usize)
    }
}

/// The number, in the whole launch, of the team of `unit` in `cube`.
#[cube]
pub(crate) fn team_number(cube: usize, unit: usize, #[comptime] layout: CubeLayout) -> usize {
    int::add::<usize>(
        int::mul::<usize>(cube, comptime!(layout.teams())),
        team_of(unit, layout.team),
    )
}

/// How many of `first, first + units, ...` lie below `end`.
#[cube]
pub(crate) fn strided_count(end: usize, first: usize, #[comptime] units: usize) -> usize {
    int::div_ceil::<usize>(int::saturating_sub::<usize>(end, first), units)
}

/// The tiles `first..end` of one run.
#[derive(CubeType, Clone, Copy, Debug)]
pub struct Run {
    /// The first tile.
    pub first: usize,
    /// One past the last.
    pub end: usize,
}

#[cube]
impl Run {
    /// How many runs `tiles` tiles make.
    pub fn count(tiles: usize, #[comptime] load: LoadConfig) -> usize {
        if comptime!(load.run.is_some()) {
            int::div_ceil::<usize>(tiles, comptime!(load.run.unwrap()))
        } else {
            1usize.runtime()
        }
    }

    /// Run `number` of them.
    pub fn new(number: usize, tiles: usize, #[comptime] load: LoadConfig) -> Run {
        if comptime!(load.run.is_some()) {
            let len = comptime!(load.run.unwrap());
            let first = int::mul::<usize>(number, len);
            Run { first, end: int::min::<usize>(first + len, tiles) }
        } else {
            Run { first: 0usize, end: tiles }
        }
    }
}
