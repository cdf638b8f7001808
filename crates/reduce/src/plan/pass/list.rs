//! A pass over a batch of a list. Its kernel depends on no length, so that all lists share it.

use cubefold_tile::Bounds;

use super::builder::{PassBuilder, PassSpec, padded_len};
use super::fold::Destination;
use crate::Result;
use crate::config::Reader;
use crate::index::TaskSplit;
use crate::plan::model::{BufferId, Dim, Dims, Geometry, Operands, PassConfig, PassContext};
use crate::plan::model::{FoldOperands, PassOperand, PerOperand, Strategy, layers};
use crate::plan::policy::{Policy, VectorAccess};
use crate::routines::{List, ListConfig};

/// The most tensors in a launch. Each adds its loads to the kernel, and so to the time to compile it.
const MOST_TENSORS: usize = 32;
/// The most runs of states, which add only their numbers.
const MOST_RUNS: usize = 128;
/// The words of a launch's parameters that its entries may take. CUDA allows 512 in all.
const MOST_WORDS: usize = 448;
/// Teams are sized for a launch with this many tasks.
const TYPICAL_TASKS: usize = 1 << 16;
/// A piece is at most this many times as long as the spans that a team is sized for.
const PIECE_TO_TYPICAL_LEN: usize = 8;

/// What the entries of a pass are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EntryKind {
    /// Adjacent elements, which are read as vectors.
    Dense,
    /// Elements with any strides, which are read one by one.
    Strided,
    /// Adjacent states.
    States,
}

/// A tensor, or a run of states.
pub(crate) struct Entry {
    pub sources: Operands,
    /// Where it starts, in the position and in each input.
    pub origin: PerOperand,
    /// Its span, and then its lines.
    pub axes: Dims,
    /// The elements that it has or stands for.
    pub count: usize,
}

/// How entries of one kind and of the same types are read.
pub(crate) struct ListPass<'a> {
    kind: EntryKind,
    pass: PassConfig<'a>,
    /// The most elements or states in a task.
    pub piece_len: usize,
}

impl<'a> ListPass<'a> {
    /// The loads and the teams that the policy gives to many typical rows of the context's sources.
    pub fn new(policy: &Policy, mut context: PassContext<'a>, kind: EntryKind) -> Result<Self> {
        let (len, width) = match kind {
            EntryKind::Dense => (4096, None),
            EntryKind::Strided => (256, Some(1)),
            EntryKind::States => (1024, None),
        };
        let (reader, tile) = (Some(Reader::Parallel), Some(policy.tile));
        let bounds = Some(Bounds::Branch);
        context.strategy = Strategy { reader, width, tile, bounds, ..context.strategy };
        let cells = Dims::from_elem(Dim { len: TYPICAL_TASKS, ..Dim::single() }, 1);
        let span = Dims::from_elem(Self::adjacent(&context, len), 1);
        let geometry = Geometry::normalised(PerOperand::default(), cells, span, 0);
        let mut pass = PassConfig::new(policy, context, geometry)?;
        policy.rules.map_threads(&mut pass)?;
        let deepest = pass.limit_depth(policy).saturating_mul(pass.tile_len());
        Ok(Self { kind, pass, piece_len: deepest.min(PIECE_TO_TYPICAL_LEN * len) })
    }

    /// A span of `len` adjacent elements or states.
    pub fn adjacent(context: &PassContext, len: usize) -> Dim {
        let position = usize::from(context.signature.needs_positions && context.reads_elements());
        let inputs = std::array::from_fn(|at| usize::from(at < context.sources.strided()));
        Dim { len, strides: PerOperand { position, inputs, ..PerOperand::default() } }
    }

    /// Sources of the types that it reads.
    pub fn sources(&self) -> &FoldOperands {
        &self.pass.context.sources
    }

    /// Whether `entry` is one span of adjacent elements, from where the device can load a vector.
    pub fn is_dense(&self, policy: &Policy, entry: &Entry) -> bool {
        let width = self.aligned_width(policy).unwrap_or(1);
        let (span, starts) = (entry.axes[0], entry.origin.inputs);
        entry.axes.len() == 1
            && (span.len == 1 || span == Self::adjacent(&self.pass.context, span.len))
            && starts.iter().all(|start| start.is_multiple_of(width))
    }

    fn aligned_width(&self, policy: &Policy) -> Option<usize> {
        let aligned = matches!(policy.vectors, VectorAccess::Aligned { .. });
        Some(self.pass.load.width).filter(|&width| aligned && width > 1)
    }

    /// The buffers that an entry binds. Aligned vectors take a binding beside the scalars.
    fn bindings(&self, policy: &Policy) -> usize {
        let twice = self.aligned_width(policy).is_some();
        let tensors = self.pass.context.sources.strided() << usize::from(twice);
        if self.kind == EntryKind::States { 0 } else { tensors }
    }

    /// The most entries that the device's limit on bindings allows in a launch.
    fn room(&self, policy: &Policy) -> usize {
        let PassContext { hardware, signature, .. } = self.pass.context;
        // CubeCL may bind the launch's arguments too.
        let free = hardware.max_bindings.saturating_sub(layers(signature).count() + 1);
        free.checked_div(self.bindings(policy)).map_or(MOST_RUNS, |room| room.min(MOST_TENSORS))
    }

    /// Whether the device's limit on bindings makes its batches smaller.
    pub fn is_short_of_bindings(&self, policy: &Policy) -> bool {
        self.room(policy) < MOST_TENSORS
    }

    /// The tasks that `entry` is cut into.
    pub fn tasks(&self, entry: &Entry) -> usize {
        let span = entry.axes[0].len;
        match self.kind {
            EntryKind::States => 1,
            _ => span.div_ceil(self.piece_len) * (entry.count / span),
        }
    }

    /// Adds the passes over `entries`, at most `most` in each. Each task in turn writes a cell of
    /// `to`, whose cells start at `origin` and are `step` apart.
    pub fn push(
        &self,
        builder: &mut PassBuilder,
        context: &PassContext,
        (entries, most): (&[Entry], usize),
        (mut origin, step): (PerOperand, PerOperand),
        to: &Destination,
    ) -> Result<()> {
        let mut config = ListConfig {
            fold: self.pass.routine(to)?,
            entries: 1,
            lines: padded_len(entries.iter().map(|entry| entry.axes.len() - 1).max().unwrap_or(0)),
            strided: self.kind == EntryKind::Strided,
            positions: context.signature.needs_positions && self.kind != EntryKind::States,
            loops: !builder.policy.has_teams(),
        };
        // A binding is an address and a length.
        let words = config.entry_arguments() + 2 * self.bindings(&builder.policy);
        config.entries = self.room(&builder.policy).min(MOST_WORDS / words).clamp(1, most);
        for batch in entries.chunks(config.entries) {
            let tasks = batch.iter().map(|entry| self.tasks(entry)).sum();
            let cells = Dims::from_elem(Dim { len: tasks, strides: step }, 1);
            let reduced = self.pass.geometry.reduced.clone();
            let geometry = Geometry { origin, kept: cells, reduced, lead: 0 };
            self.push_batch(builder, context, config, batch, &geometry, to)?;
            origin = origin.join(step.times(tasks), usize::wrapping_add);
        }
        Ok(())
    }

    fn push_batch(
        &self,
        builder: &mut PassBuilder,
        context: &PassContext,
        mut config: ListConfig,
        batch: &[Entry],
        geometry: &Geometry,
        to: &Destination,
    ) -> Result<()> {
        let (policy, tasks) = (&builder.policy, geometry.cell_axis().len);
        let merges = self.kind == EntryKind::States;
        if config.loops {
            let elements: usize = batch.iter().map(|entry| entry.count).sum();
            let bytes =
                if merges { 0 } else { elements * self.pass.context.element_bytes().max(4) };
            let units = policy.rules.step_units(context, bytes, tasks)?;
            config.fold = self.pass.with_units(units).routine(to)?;
        }

        // Padding repeats the last entry, and starts past the last task.
        let padded = || (0..config.entries).map(|at| &batch[at.min(batch.len() - 1)]);
        let (mut table, mut first_task) = (Vec::new(), 0);
        for entry in padded() {
            let head = if merges { entry.count } else { first_task.min(tasks) };
            first_task += self.tasks(entry);
            let mut axes = entry.axes.clone();
            axes.resize(1 + config.lines, Dim::single());
            if !config.strided {
                axes[0].strides = geometry.span().strides;
            }
            for Dim { len, strides } in
                [Dim { len: head, strides: entry.origin }].iter().chain(&axes)
            {
                table.extend([*len, strides.position]);
                table.extend(&strides.inputs[..config.fold.inputs]);
            }
        }

        // A buffer is bound only once, so until then each place has a name of its own.
        let tensors: Operands = padded().flat_map(|entry| entry.sources.clone()).collect();
        let vectors = self.aligned_width(policy);
        let named = |(at, &it)| PassOperand { buffer: BufferId::Input(at), vectors, ..it };
        let sources = tensors.iter().enumerate().map(named).collect();
        let spec = PassSpec {
            sources: if merges { context.sources.list().clone() } else { sources },
            sinks: to.sinks.list().clone(),
            strided: [config.fold.inputs, to.sinks.strided()],
            split: TaskSplit { span_part_len: self.piece_len, tasks, ..TaskSplit::default() },
            ahead: match self.kind {
                EntryKind::Dense => PerOperand { position: 0, ..self.ahead(policy) },
                _ => PerOperand::default(),
            },
            sink_pitch: to.sinks.pitch(),
            ..PassSpec::default()
        };
        builder.push(context, List { config, members: batch.len(), table }, geometry, &spec)?;
        for buffer in &mut builder.plan.passes.last_mut().expect("it was just added").buffers {
            if let BufferId::Input(at) = *buffer {
                *buffer = tensors[at].buffer;
            }
        }
        Ok(())
    }

    /// The distance to prefetch at, along one long row.
    fn ahead(&self, policy: &Policy) -> PerOperand {
        let mut row = self.pass.with_units(1);
        row.geometry.kept[0].len = 1;
        policy.rules.prefetch(&row)
    }
}

impl PassConfig<'_> {
    fn with_units(&self, units: usize) -> Self {
        let mut pass = self.clone();
        pass.layout.units = units;
        pass
    }
}
