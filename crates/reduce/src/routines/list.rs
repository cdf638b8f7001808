//! Folding a batch of tensors of different shapes in one launch.
//!
//! Each has an *entry* in a table of launch arguments. A task folds one piece of one line of an
//! entry, and writes one cell. With pieces of 4, a tensor of 10 and one of `[2, 3]` in padded rows:
//!
//! ```text
//! entry   first task   span   lines   tasks
//! 0       0            10     1       0..4   4..8   8..10
//! 1       3            3      2       row 0  row 1
//! ```
//!
//! The same kernel then merges the states. There each entry is one task, and all share a buffer.

use std::fmt::{self, Formatter};

use cubecl::prelude::*;
use cubefold_tile::{CubeLayout, int, member_of};

use crate::config::FoldConfig;
use crate::index::{Axis, AxisExpand, Declarer, IterSpace, IterSpaceExpand};
use crate::index::{Offsets, OffsetsExpand, POSITION, Task};
use crate::memory::TensorRef;
use crate::op::{self, Signature};
use crate::readers::{ListLoader, branch, fold_cell};
use crate::routines::{Arguments, Routine, TensorRefs};
use crate::writers::CellWriter;

/// What a pass over a list compiles in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ListConfig {
    /// How each task reads and writes.
    pub fold: FoldConfig,
    /// The entries of the table. A shorter batch is padded, so that it shares the kernel.
    pub entries: usize,
    /// The axes of an entry after its span.
    pub lines: usize,
    /// Whether a span may have any stride. Otherwise that is 1.
    pub strided: bool,
    /// Whether the op reads positions.
    pub positions: bool,
    /// Whether a team takes several tasks.
    pub loops: bool,
}

impl ListConfig {
    /// The numbers in a record: one of its own, and an offset or a stride for the position and for
    /// each input.
    fn record_len(&self) -> usize {
        2 + self.fold.inputs
    }

    /// The numbers in an entry. Its first record has its origin, with its first task or, in a merge,
    /// the elements that it stands for. The others are its span and its lines.
    fn entry_len(&self) -> usize {
        (2 + self.lines) * self.record_len()
    }

    /// Whether number `at` of the table is compiled in.
    fn fixes(&self, at: usize) -> bool {
        let (record, field) = (at % self.entry_len() / self.record_len(), at % self.record_len());
        field == 1 + POSITION && !self.positions || field > 0 && record == 1 && !self.strided
    }

    /// The launch arguments of an entry.
    pub(crate) fn entry_arguments(&self) -> usize {
        (0..self.entry_len()).filter(|&at| !self.fixes(at)).count()
    }
}

/// A pass over a batch of a list.
#[derive(Clone, Debug)]
pub struct List {
    /// What is compiled in.
    pub config: ListConfig,
    /// The entries that are not padding.
    pub members: usize,
    /// The numbers of each entry in turn.
    pub table: Vec<usize>,
}

impl Routine for List {
    fn layout(&self) -> CubeLayout {
        self.config.fold.layout()
    }

    fn resident_cubes(&self, signature: &Signature) -> usize {
        self.config.fold.resident_cubes(signature)
    }

    fn id(&self) -> KernelId {
        KernelId::new::<Self>().info(self.config)
    }

    /// A number is fixed only if the config implies it, or if it is a prefetch distance of 0.
    fn declare(&self, space: &IterSpace, to: &mut Declarer) -> Arguments {
        let in_table = |operand, _| operand <= self.config.fold.inputs;
        let mut used = to.unused_space();
        used.origin = to.offsets(&space.origin, in_table);
        used.cells.strides = to.offsets(&space.cells.strides, in_table);
        used.ahead = to.offsets(&space.ahead, |_, distance| distance == 0);
        used.split.span_part_len = to.number(space.split.span_part_len, false);
        used.split.tasks = to.number(space.split.tasks, false);
        used.split.tasks_per_team = to.number(space.split.tasks_per_team, !self.config.loops);
        used.first_index = to.number(space.first_index, false);
        used.source_pitch = to.number(space.source_pitch, false);
        used.sink_pitch = to.number(space.sink_pitch, false);
        let table = self.table.iter().enumerate();
        let scalars = table.map(|(at, &number)| to.number(number, self.config.fixes(at))).collect();
        Arguments { space: used, scalars }
    }

    fn expand(&self, scope: &Scope, sources: &TensorRefs, sinks: &TensorRefs, args: &Arguments) {
        let table = sequence(scope, args.scalars.iter().copied());
        fold_list::expand(scope, sources, sinks, &args.space, &table, self.config)
    }

    fn describe(&self, space: &IterSpace, aligned: bool, f: &mut Formatter) -> fmt::Result {
        let ListConfig { fold, entries, strided, .. } = self.config;
        let (load, split) = (fold.load, &space.split);
        let what = if load.table.lifts { "tensors" } else { "runs of states" };
        writeln!(f, "a list of {} {what}, with room for {entries}", self.members)?;
        let layout = [(strided, ", strided"), (aligned, ", aligned")];
        let layout: String = layout.iter().filter(|it| it.0).map(|it| it.1).collect();
        writeln!(f, "  read   tiles of {} x {} lanes{layout}", load.tile, load.width)?;
        let (team, tasks, len) = (self.layout().team.size, split.tasks, split.span_part_len);
        writeln!(f, "  share  {team} per task; {tasks} tasks of up to {len}")?;
        write!(f, "  write  {}", if load.table.finishes { "outputs" } else { "states" })
    }
}

fn sequence<T: CubeType>(
    scope: &Scope,
    values: impl Iterator<Item = T::ExpandType>,
) -> SequenceExpand<T> {
    let mut sequence = Sequence::<T>::__expand_new(scope);
    values.for_each(|value| sequence.__expand_push_method(scope, value));
    sequence
}

/// One entry of the table.
#[derive(CubeType)]
struct Entry {
    /// Its place in the table.
    number: usize,
    /// Its first task or, in a merge, the elements that it stands for.
    head: usize,
    origin: Offsets,
    span: Axis,
    lines: Sequence<Axis>,
}

/// The entry that `task` belongs to.
#[cube]
fn find(table: &Sequence<usize>, task: usize, #[comptime] config: ListConfig) -> Entry {
    intrinsic!(|scope| {
        let table: Vec<_> = table.iter_cloned().collect();
        let row = |entry: usize| {
            let numbers = table[entry * config.entry_len()..][..config.entry_len()].iter();
            numbers.copied().chain([entry.into()])
        };
        let varies = |&at: &usize| at == config.entry_len() || !config.fixes(at);
        let mut chosen: Vec<_> = row(0).collect();
        (0..chosen.len()).filter(varies).for_each(|at| chosen[at] = chosen[at].into_mut(scope));
        let first_task = |entry: usize| match config.fold.load.table.lifts {
            true => table[entry * config.entry_len()],
            false => entry.into(),
        };
        branch(scope, task, 0..config.entries, &first_task, &|scope, entry| {
            for (at, number) in row(entry).enumerate().filter(|(at, _)| varies(at)) {
                { chosen[at] }.__expand_assign_method(scope, number);
            }
        });
        let mut records = chosen.chunks_exact(config.record_len()).map(|record| AxisExpand {
            len: record[0],
            strides: OffsetsExpand { operands: sequence(scope, record[1..].iter().copied()) },
        });
        let [first, span] = [(); 2].map(|()| records.next().expect("an entry has a span"));
        let (number, lines) = (chosen[config.entry_len()], sequence(scope, records));
        EntryExpand { number, head: first.len, origin: first.strides, span, lines }
    })
}

#[cube]
impl Entry {
    /// Where the piece of `task` starts, and its length, in pieces of `piece_len`.
    fn piece(&self, task: usize, piece_len: usize) -> (Offsets, usize) {
        let axes = self.lines.len().comptime();
        let mut piece = task - self.head;
        let mut line = 0usize;
        if comptime!(axes > 0) {
            let pieces = int::div_ceil::<usize>(self.span.len, piece_len);
            line = piece / pieces;
            piece -= line * pieces;
        }
        let first = piece * piece_len;
        let start = self.origin.seek(&self.lines, line, 0usize).step(&self.span.strides, first);
        (start, min(self.span.len - first, piece_len))
    }
}

/// `space`, with `span` as its one reduced axis.
#[cube]
fn along(space: &IterSpace, span: &Axis) -> IterSpace {
    intrinsic!(|_scope| IterSpaceExpand { span: span.clone(), ..space.clone() })
}

#[cube]
fn fold_list(
    sources: &Sequence<TensorRef>,
    sinks: &Sequence<TensorRef>,
    space: &IterSpace,
    table: &Sequence<usize>,
    #[comptime] config: ListConfig,
) {
    let (load, layout) = comptime!((config.fold.load, config.fold.layout()));
    let members = comptime!(if load.table.lifts { config.entries } else { 1 });
    let unit = UNIT_POS as usize;
    for iteration in 0..space.split.tasks_per_team {
        let number = space.task_number(CUBE_POS, unit, iteration, layout);
        let live = number < space.split.tasks;
        let number = min(number, space.split.tasks - 1);
        let entry = find(table, number, config);
        let (start, len) = if comptime!(load.table.lifts) {
            entry.piece(number, space.split.span_part_len)
        } else {
            (entry.origin.clone(), entry.span.len)
        };
        let task = Task {
            origin: space.origin.step(&space.cells.strides, number).step(&start, 1usize),
            first_cell: number,
            cells: usize::cast_from(live),
            span_start: 0usize,
            span_len: select(live, len, 0usize),
            rank: member_of(unit, layout.team),
            first_line: 0usize,
            lines: 1usize,
        };
        let loader =
            ListLoader::new(sources, entry.number, &entry.span.strides, &space.ahead, members);
        let state = fold_cell::<ListLoader>(&loader, &along(space, &entry.span), &task, load);
        let extents = op::extents(space.first_index, entry.head, 1usize);
        CellWriter::new(sinks, space, &task, extents, config.fold)
            .commit(&state.merge_lanes(load.table.combiner));
    }
}
