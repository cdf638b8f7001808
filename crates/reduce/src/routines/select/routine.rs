//! A step of a selection as a routine.

use std::fmt::{self, Formatter};

use cubecl::prelude::*;
use cubefold_tile::{CubeLayout, int};

use super::config::{Scalars, ScalarsExpand, SelectConfig, Step};
use super::rows::Rows;
use super::{bisect, insert, radix, sort};
use crate::index::{Declarer, FIRST_INPUT, IterSpace, POSITION, team_number};
use crate::memory::TensorRef;
use crate::routines::{Arguments, Routine, TensorRefs};

/// A step of a selection. Its span is the entries of a row: the elements, or those of the chosen
/// chunks and then of the tail.
#[derive(Clone, Copy, Debug)]
pub struct Select {
    /// What is compiled in.
    pub config: SelectConfig,
    /// What is passed at launch.
    pub scalars: Scalars,
}

impl Routine for Select {
    fn layout(&self) -> CubeLayout {
        self.config.layout
    }

    fn id(&self) -> KernelId {
        KernelId::new::<Self>().info(self.config)
    }

    /// A number is fixed only if the config implies it.
    fn declare(&self, space: &IterSpace, to: &mut Declarer) -> Arguments {
        let Self { config, scalars: Scalars { rows, k, chunk_bits, tail, parts, shift, run } } =
            *self;
        let whole_rows = matches!(config.step, Step::Insert(_) | Step::Bisect(_) | Step::Refine);
        let position = |operand, _| operand == POSITION;
        let mut used = to.unused_space();
        used.origin = to.offsets(&space.origin, position);
        used.cells = to.axis(&space.cells, false, position);
        used.batches = to.sequence(&space.batches, |to, _, axis| to.axis(axis, false, position));
        used.span = to.axis(&space.span, false, |operand, _| {
            operand == POSITION || config.contiguous && operand == FIRST_INPUT
        });
        used.first_index = to.number(space.first_index, false);
        used.split.span_part_len = to.number(space.split.span_part_len, false);
        used.split.parts = to.number(space.split.parts, whole_rows);
        used.split.tasks = to.number(space.split.tasks, false);
        used.split.tasks_per_team = to.number(space.split.tasks_per_team, config.lanes == 1);
        let scalars = [rows, k, chunk_bits, tail, parts, shift, run];
        Arguments { space: used, scalars: scalars.map(|value| to.number(value, false)).into() }
    }

    fn expand(&self, scope: &Scope, sources: &TensorRefs, sinks: &TensorRefs, args: &Arguments) {
        let [rows, k, chunk_bits, tail, parts, shift, run] =
            std::array::from_fn(|at| args.scalars[at]);
        let scalars = ScalarsExpand { rows, k, chunk_bits, tail, parts, shift, run };
        run_step::expand(scope, sources, sinks, &args.space, scalars, self.config)
    }

    fn describe(&self, space: &IterSpace, _: bool, f: &mut Formatter) -> fmt::Result {
        let SelectConfig { step, width, layout, .. } = self.config;
        let Scalars { rows, k, .. } = self.scalars;
        writeln!(f, "{step:?} for {k} of {} in {rows} rows", space.span.len)?;
        writeln!(f, "  read   {width} at a time")?;
        write!(f, "  share  {} per task; {} tasks", layout.team.size, space.split.tasks)
    }
}

#[cube]
fn run_step(
    sources: &Sequence<TensorRef>,
    sinks: &Sequence<TensorRef>,
    space: &IterSpace,
    scalars: Scalars,
    #[comptime] config: SelectConfig,
) {
    let rows = Rows {
        sources: sources.clone(),
        sinks: sinks.clone(),
        space: space.clone(),
        scalars,
        config,
    };
    let split = &space.split;
    let team = team_number(CUBE_POS, UNIT_POS as usize, config.layout);
    for iteration in 0..split.tasks_per_team {
        let number = int::add::<usize>(int::mul::<usize>(team, split.tasks_per_team), iteration);
        // An idle team repeats the last task and writes nothing, so it reaches every barrier.
        let live = number < split.tasks;
        let task = min(number, split.tasks - 1);
        let row = int::div::<usize>(task, split.parts);
        let part = int::rem::<usize>(task, split.parts);
        match config.step {
            Step::Insert(slots) => insert::insert(&rows, task, live, slots),
            Step::Bisect(tiles) => bisect::bisect(&rows, row, live, tiles),
            Step::Count => radix::count(&rows, row, part, live),
            Step::Refine => radix::refine(&rows, row, live),
            Step::Gather => radix::gather(&rows, row, part, live),
            Step::SortRuns => sort::sort_runs(&rows, row, part, live),
            Step::Merge => sort::merge(&rows, row, part, live),
        }
    }
}
