//! A row op as a routine: which of its numbers are compiled in, and how it prints.

use std::fmt::{self, Formatter};

use cubecl::prelude::*;
use cubefold_tile::CubeLayout;

use super::cached::{self, Caching};
use super::config::{Action, Residence, Rowwise};
use super::held;
use super::operands::OperandsExpand;
use crate::index::{Declarer, IterSpace, POSITION};
use crate::routines::{Arguments, Routine, TensorRefs, shown_axes};

impl Routine for Rowwise {
    fn layout(&self) -> CubeLayout {
        self.config.layout
    }

    fn id(&self) -> KernelId {
        KernelId::new::<Self>().info(self.config)
    }

    /// A number is fixed only if the config implies it, if it is a stride or a distance of 0, or if
    /// it is a stride of 1 along the first axis of either list.
    fn declare(&self, space: &IterSpace, to: &mut Declarer) -> Arguments {
        let (config, split) = (self.config, &space.split);
        let (cached, fixed_len) = match config.residence {
            Residence::Cache { fixed_len, .. } => (true, fixed_len),
            Residence::Registers { .. } => (false, false),
        };
        let (zero, plain) = (|_, number| number == 0, |_, stride| stride <= 1);
        let (whole, one_line) = (split.parts == 1, space.lines.is_empty());
        let mut used = to.unused_space();
        used.origin = to.offsets(&space.origin, |operand, _| operand == POSITION);
        used.cells = to.axis(&space.cells, false, plain);
        used.batches = to.sequence(&space.batches, |to, _, axis| to.axis(axis, false, zero));
        used.span = to.axis(&space.span, fixed_len, plain);
        used.lines = to.sequence(&space.lines, |to, _, axis| to.axis(axis, false, zero));
        used.part_strides = to.offsets(&space.part_strides, zero);
        used.ahead = to.offsets(&space.ahead, zero);
        used.split.blocks = to.number(split.blocks, false);
        used.split.block_len = to.number(split.block_len, !cached && config.totals == 0);
        used.split.parts = to.number(split.parts, whole);
        used.split.span_parts = used.split.parts;
        used.split.span_part_len =
            if whole { used.span.len } else { to.number(split.span_part_len, false) };
        used.split.lines = to.number(split.lines, one_line);
        used.split.line_part_len = used.split.lines;
        used.split.tasks = to.number(split.tasks, false);
        used.split.tasks_per_team = to.number(split.tasks_per_team, !cached);
        used.count = to.number(space.count, false);
        Arguments { space: used, scalars: vec![to.number(self.group, !cached)] }
    }

    fn expand(&self, scope: &Scope, sources: &TensorRefs, sinks: &TensorRefs, args: &Arguments) {
        let (sources, sinks, space) = (sources.clone(), sinks.clone(), args.space.clone());
        let operands = OperandsExpand { sources, sinks, space, config: self.config };
        match self.config.residence {
            Residence::Cache { prefetching, map_tile, streams, .. } => {
                let caching = Caching { prefetching, map_tile, streams };
                cached::run::expand(scope, &operands, args.scalars[0], caching)
            }
            Residence::Registers { vectors, sure } => {
                held::run::expand(scope, &operands, vectors, sure)
            }
        }
    }

    fn describe(&self, space: &IterSpace, aligned: bool, f: &mut Formatter) -> fmt::Result {
        let (config, split) = (self.config, space.split);
        let kept = shown_axes(&space.cells, &space.batches);
        writeln!(f, "keep [{kept}], visit [{}]", shown_axes(&space.span, &space.lines))?;
        let actions: Vec<Action> = config.visits.iter().flatten().map(|it| it.action).collect();
        writeln!(f, "  visits {actions:?}")?;

        let (reader, width) = (config.load.regime.reader(), config.load.width);
        write!(f, "  read   {reader:?}, {width} lanes{}", if aligned { ", aligned" } else { "" })?;
        match config.residence {
            Residence::Cache { .. } => writeln!(f, ", {} rows in cache", self.group)?,
            Residence::Registers { vectors, .. } => writeln!(f, ", {vectors} vectors held")?,
        }
        let (size, parts, rows) = (config.layout.team.size, split.parts, split.block_len);
        write!(f, "  share  {size} per row; {parts} parts; {rows} rows per task")?;
        if let Residence::Cache { streams: true, .. } = config.residence {
            write!(f, "\n  write  past the cache")?;
        }
        Ok(())
    }
}
