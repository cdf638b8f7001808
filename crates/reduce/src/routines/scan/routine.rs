//! A pass of a scan as a routine: which of its numbers are compiled in, and how it prints.

use std::fmt::{self, Formatter};

use cubecl::prelude::*;
use cubefold_tile::CubeLayout;

use super::config::{ScanConfig, ScanNumbers, ScanNumbersExpand};
use super::kernel::scan;
use crate::config::Regime;
use crate::index::{Declarer, FIRST_INPUT, IterSpace, POSITION};
use crate::routines::{Arguments, Routine, TensorRefs};

/// A pass of a scan. Its span is the steps that it takes, and its count those of the whole axis.
#[derive(Clone, Copy, Debug)]
pub struct Scan {
    /// What is compiled in.
    pub config: ScanConfig,
    /// What is passed at launch.
    pub numbers: ScanNumbers,
}

impl Routine for Scan {
    fn layout(&self) -> CubeLayout {
        self.config.layout
    }

    fn id(&self) -> KernelId {
        KernelId::new::<Self>().info(self.config)
    }

    /// A number is fixed only if the config implies it, or if it is a stride of 0 or 1 along the
    /// lanes, or a prefetch distance of 0.
    fn declare(&self, space: &IterSpace, to: &mut Declarer) -> Arguments {
        let Self { config, numbers } = *self;
        let columns = config.reads_across();
        let position = |operand, _| operand == POSITION;
        let along_lanes = |lanes: bool| {
            move |operand, stride| {
                operand == POSITION || lanes && stride <= 1 && config.load.width > 1
            }
        };
        let (split, packed) = (&space.split, config.is_packed());
        let mut used = to.unused_space();
        used.origin = to.offsets(&space.origin, position);
        used.cells = to.axis(&space.cells, false, along_lanes(columns));
        used.batches = to.sequence(&space.batches, |to, _, axis| to.axis(axis, false, position));
        used.span = to.axis(&space.span, packed, along_lanes(!columns));
        used.part_strides = to.offsets(&space.part_strides, position);
        used.ahead = to.offsets(&space.ahead, |_, distance| distance == 0);
        used.split.blocks = to.number(split.blocks, false);
        used.split.block_len = to.number(split.block_len, !config.blocked);
        used.split.parts = to.number(split.parts, packed);
        used.split.span_parts = used.split.parts;
        used.split.span_part_len = to.number(split.span_part_len, packed);
        used.split.tasks = to.number(split.tasks, false);
        used.split.tasks_per_team = to.number(split.tasks_per_team, !config.blocked);
        used.first_index = to.number(space.first_index, false);
        used.count = to.number(space.count, packed);
        used.source_pitch = to.number(space.source_pitch, false);
        used.sink_pitch = to.number(space.sink_pitch, false);
        let ScanNumbers { seed_pitch, earlier, offsets, first_offset, offset_stride } = numbers;
        let scalars = [seed_pitch, earlier, offsets, first_offset, offset_stride];
        Arguments { space: used, scalars: scalars.map(|value| to.number(value, false)).into() }
    }

    fn expand(&self, scope: &Scope, sources: &TensorRefs, sinks: &TensorRefs, args: &Arguments) {
        let [seed_pitch, earlier, offsets, first_offset, offset_stride] =
            std::array::from_fn(|at| args.scalars[at]);
        let numbers =
            ScanNumbersExpand { seed_pitch, earlier, offsets, first_offset, offset_stride };
        scan::expand(scope, sources, sinks, &args.space, numbers, self.config)
    }

    fn describe(&self, space: &IterSpace, _: bool, f: &mut Formatter) -> fmt::Result {
        let ScanConfig { load, layout, epilogue, reverse, segmented, .. } = self.config;
        let cells = space.batches.iter().fold(space.cells.len, |cells, axis| cells * axis.len);
        let (len, stride) = (space.span.len, space.span.strides.operands[FIRST_INPUT]);
        let reverse = if reverse { ", in reverse" } else { "" };
        let segmented = if segmented { ", by segments" } else { "" };
        writeln!(f, "scan [{len}:{stride}] of {cells} cells{reverse}{segmented}")?;
        let regime = match load.regime {
            Regime::Columns(_) => "Columns",
            Regime::JoinedRows(_) => "JoinedRows",
            Regime::PackedRows => "PackedRows",
            _ => "Rows",
        };
        writeln!(f, "  read   {regime}, tiles of {} x {} lanes", load.tile, load.width)?;
        let (parts, block) = (space.split.parts, space.split.block_len);
        writeln!(
            f,
            "  share  {} per cell; {parts} parts; {block} cells per task",
            layout.team.size
        )?;
        write!(
            f,
            "  write  {epilogue:?} {}",
            if load.table.finishes { "outputs" } else { "states" }
        )
    }
}
