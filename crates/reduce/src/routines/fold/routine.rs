//! A fold as a routine: which of its numbers are compiled in, and how it prints.

use std::fmt::{self, Formatter};

use cubecl::prelude::*;
use cubefold_tile::{CellRead, CubeLayout, DrainPlan};

use super::kernel::fold;
use crate::config::{FoldConfig, Regime, SegmentPass};
use crate::index::{Declarer, IterSpace, IterSpaceExpand, POSITION};
use crate::index::{JoiningExpand, SegmentingExpand, TaskSplitExpand};
use crate::op::Signature;
use crate::routines::{Arguments, Routine, TensorRefs, shown_axes};

/// This many units can have 128 registers each, and some of them load while the others compute.
const RESIDENT_UNITS: usize = 512;
/// The most bytes of states and of loaded vectors that leave enough of those registers to compute in.
const LIGHT_BYTES: usize = 224;

impl Routine for FoldConfig {
    fn layout(&self) -> CubeLayout {
        self.accumulation.layout()
    }

    fn resident_cubes(&self, signature: &Signature) -> usize {
        let held = signature.state_bytes() * self.load.width + self.inputs * self.load.tile * 16;
        if held <= LIGHT_BYTES { (RESIDENT_UNITS / self.layout().units).max(1) } else { 1 }
    }

    fn id(&self) -> KernelId {
        KernelId::new::<Self>().info(*self)
    }

    /// A number is fixed only if the config implies it, or if it is a stride of 0 or 1 along the
    /// lanes, or an output's stride or a prefetch distance of 0.
    fn declare(&self, space: &IterSpace, to: &mut Declarer) -> Arguments {
        let load = self.load;
        let parallel = load.regime.is_parallel();
        let packed = load.regime == Regime::PackedRows;
        let joined = load.regime.joins_rows();
        let position = |operand| operand == POSITION;
        let output = |operand| operand > self.inputs;
        let along_lanes = |stride| stride <= 1 && load.width > 1;
        let commits_vectors = self.cells_per_commit() > 1;

        let (split, segments, dense) = (&space.split, &space.segments, self.segment_pass.is_none());
        let whole =
            split.span_parts == 1 && split.line_part_len >= split.lines && self.load.table.finishes;
        let one_line = space.lines.is_empty();
        let one_commit = self.outputs_per_task == 1;
        let space = IterSpaceExpand {
            origin: to.offsets(&space.origin, |operand, start| position(operand) && start == 0),
            cells: to.axis(&space.cells, false, |operand, stride| match output(operand) {
                true => stride == 1 && commits_vectors,
                false => position(operand) || packed || !parallel && along_lanes(stride),
            }),
            batches: to.sequence(&space.batches, |to, _, axis| {
                to.axis(axis, false, |operand, _| position(operand))
            }),
            span: to.axis(&space.span, packed, |operand, stride| match output(operand) {
                true => stride == 0,
                false => packed || !position(operand) && parallel && along_lanes(stride),
            }),
            lines: to.sequence(&space.lines, |to, _, axis| {
                to.axis(axis, false, |operand, stride| output(operand) && stride == 0)
            }),
            part_strides: to.offsets(&space.part_strides, |operand, _| !output(operand)),
            ahead: to.offsets(&space.ahead, |operand, distance| {
                position(operand) || output(operand) || distance == 0
            }),
            split: TaskSplitExpand {
                blocks: to.number(split.blocks, false),
                block_len: to.number(split.block_len, one_commit),
                parts: to.number(split.parts, whole),
                first_part: to.number(split.first_part, whole),
                span_parts: to.number(split.span_parts, whole),
                span_part_len: to.number(split.span_part_len, packed),
                lines: to.number(split.lines, one_line),
                line_part_len: to.number(split.line_part_len, one_line),
                tasks: to.number(split.tasks, false),
                tasks_per_team: to
                    .number(split.tasks_per_team, one_commit && split.tasks_per_team == 1),
            },
            joined: JoiningExpand {
                period: to.number(space.joined.period, !joined),
                position_stride: to.number(space.joined.position_stride, !joined),
                last_len: to.number(space.joined.last_len, !joined),
            },
            segments: SegmentingExpand {
                count: to.number(segments.count, dense),
                first: to.number(segments.first, dense),
                stride: to.number(segments.stride, segments.stride <= 1),
                level_bits: to.number(segments.level_bits, self.load.table.lifts || dense),
                piece_bits: to.number(segments.piece_bits, dense),
                result_strides: to.offsets(&segments.result_strides, |operand, _| {
                    !output(operand) || self.segment_pass != Some(SegmentPass::Long)
                }),
                stretch_bits: to.number(segments.stretch_bits, dense || split.tasks_per_team == 1),
            },
            first_index: to.number(space.first_index, false),
            count: to.number(space.count, false),
            source_pitch: to.number(space.source_pitch, false),
            sink_pitch: to.number(space.sink_pitch, false),
        };
        Arguments { space, scalars: Vec::new() }
    }

    fn expand(&self, scope: &Scope, sources: &TensorRefs, sinks: &TensorRefs, args: &Arguments) {
        fold::expand(scope, sources, sinks, &args.space, *self)
    }

    fn describe(&self, space: &IterSpace, aligned: bool, f: &mut Formatter) -> fmt::Result {
        if let Some(pass) = self.segment_pass {
            write!(f, "{pass:?} segments, in pieces of {}: ", 1u64 << space.segments.piece_bits)?;
        }
        let (load, how, layout) = (self.load, self.accumulation, self.layout());
        let kept = shown_axes(&space.cells, &space.batches);
        writeln!(f, "keep [{kept}], reduce [{}]", shown_axes(&space.span, &space.lines))?;

        let regime = match load.regime {
            Regime::Rows | Regime::ShortSegments(_) | Regime::Columns(_) => "",
            Regime::PeeledRows => ", Peeled",
            Regime::PackedRows => ", Packed",
            Regime::JoinedRows(_) => ", Joined",
        };
        let (reader, tile, width) = (load.regime.reader(), load.tile, load.width);
        write!(f, "  read   {reader:?}{regime}, tiles of {tile} x {width} lanes")?;
        if load.regime.streams() {
            write!(f, " in streams")?;
        }
        writeln!(f, "{}, {:?} at edges", if aligned { ", aligned" } else { "" }, load.bounds)?;

        write!(f, "  share  {} per cell, {:?}", layout.team.size, layout.plane_drain())?;
        if layout.plan != DrainPlan::Direct {
            write!(f, ", {:?}", layout.plan)?;
        }
        writeln!(f, "; {} parts; {} cells per task", space.split.parts, space.split.block_len)?;

        let written = if self.load.table.finishes { "outputs" } else { "states" };
        write!(f, "  write  {written}, {:?}", how.mode())?;
        if how.cell_read() != CellRead::Never {
            write!(f, ", old value {:?}", how.cell_read())?;
        }
        Ok(())
    }
}
