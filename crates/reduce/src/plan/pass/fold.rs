//! A pass of a fold: handing its config to the builder.

use cubefold_tile::{Accumulation, Bounds, InitFrom, WriteMode};

use super::builder::{PassBuilder, PassSpec, padded_len};
use crate::Result;
use crate::config::{FoldConfig, Regime};
use crate::memory::Role;
use crate::plan::model::{BufferId, Dim, FoldOperands, PassConfig, PassOperand, PerOperand};
use crate::plan::model::{Strategy, View, require};
use crate::plan::policy::VectorAccess;

/// The outer kept axes, and the outer reduced ones, of the kernels that small inputs share.
const GENERAL_AXES: usize = 3;

/// Where a fold writes, and how.
pub(crate) struct Destination {
    pub sinks: FoldOperands,
    /// The distance between the states of consecutive parts.
    pub part_stride: usize,
    pub mode: WriteMode,
    pub init: InitFrom,
}

impl Destination {
    pub fn new(sinks: FoldOperands, init: InitFrom) -> Self {
        Self { sinks, part_stride: 0, mode: WriteMode::Replace, init }
    }

    pub fn outputs(views: &[View], init: InitFrom) -> Self {
        Self::new(FoldOperands::Tensors(PassOperand::each(views, BufferId::Output)), init)
    }
}

impl PassConfig<'_> {
    /// Adds the pass to the plan.
    pub fn push(&self, builder: &mut PassBuilder, to: &Destination) -> Result<()> {
        let (context, routine) = (&self.context, self.routine(to)?);
        let general = self.bytes() < builder.policy.general_bytes
            && self.layout.units == 1
            && context.level.is_none()
            && context.strategy == Strategy::default();
        let outer_axes = if general { GENERAL_AXES } else { 0 };
        let mut spec = PassSpec {
            sources: context.sources.list().clone(),
            sinks: to.sinks.list().clone(),
            atomic: to.mode == WriteMode::Accumulate,
            strided: [routine.inputs, to.sinks.strided()],
            batch_axes: padded_len((self.geometry.kept.len() - 1).max(1).max(outer_axes)),
            // Any loop over lines makes a kernel take a third longer to compile.
            line_axes: if self.geometry.lines() > 1 { outer_axes } else { 0 },
            split: self.split,
            joined: self.joined,
            sink_pitch: to.sinks.pitch(),
            ..PassSpec::default()
        };
        spec.part_strides.outputs[0] = to.part_stride;
        spec.ahead.inputs = builder.policy.rules.prefetch(self).inputs;
        let mut geometry = self.geometry.clone();
        if let VectorAccess::Aligned { bytes } = builder.policy.vectors {
            self.prove_aligned(&mut spec, routine.cells_per_commit(), bytes);
        } else if geometry.kept[0].len == 1 {
            // One cell has any stride, so it may as well share the kernel of adjacent cells.
            geometry.kept[0].strides.outputs.fill(1);
        }
        if let Some(level) = &context.level {
            let dtype = level.offsets.dtype;
            spec.sources.push(PassOperand::new(Role::SegmentOffsets, BufferId::Offsets, dtype));
        }
        builder.push(context, routine, &geometry, &spec)
    }

    pub(super) fn routine(&self, to: &Destination) -> Result<FoldConfig> {
        let Self { ref context, mut load, layout, outputs_per_task, .. } = *self;
        let edgeless = self.lane_axis().len.is_multiple_of(load.width)
            && matches!(load.regime, Regime::Rows | Regime::Columns(_))
            && context.level.is_none();
        let sound = load.bounds != Bounds::Unchecked || edgeless;
        require(sound, "unchecked reads need whole vectors")?;
        load.table.finishes = !to.sinks.are_states();
        let shared = load.table.finishes && self.split.parts > 1;
        let accumulation =
            Accumulation::new(load.table.combiner, layout, shared, to.mode, to.init)?;
        let (inputs, segment_pass) = (context.sources.strided(), context.segment_pass());
        Ok(FoldConfig { inputs, load, outputs_per_task, segment_pass, accumulation })
    }

    fn lane_axis(&self) -> &Dim {
        let geometry = &self.geometry;
        if self.load.regime.is_parallel() { geometry.span() } else { geometry.cell_axis() }
    }

    /// Gives vectors to each operand whose loads, or whose stores of `cells` cells, are aligned.
    fn prove_aligned(&self, spec: &mut PassSpec, cells: usize, most_bytes: usize) {
        let width = self.load.width;
        for source in spec.sources.iter_mut().filter(|_| width > 1) {
            let fits = width * source.dtype.size() <= most_bytes;
            source.vectors = (fits && self.reads_aligned(source.follows)).then_some(width);
        }
        for sink in spec.sinks.iter_mut().filter(|_| cells > 1 && !spec.atomic) {
            let (axis, output) = (self.geometry.cell_axis(), sink.follows);
            let aligned = axis.strides.outputs[output] == 1
                && axis.len.is_multiple_of(cells)
                && self.batch_starts().all(|start| start.outputs[output].is_multiple_of(cells));
            sink.vectors = (aligned && cells * sink.dtype.size() <= most_bytes).then_some(cells);
        }
    }

    fn reads_aligned(&self, input: usize) -> bool {
        let (axis, width) = (self.lane_axis(), self.load.width);
        let aligned = |start: &PerOperand| start.inputs[input].is_multiple_of(width);
        match self.load.regime {
            Regime::PeeledRows => input == 0,
            Regime::Rows | Regime::ShortSegments(_) if self.context.level.is_some() => false,
            Regime::PackedRows => self.batch_starts().all(aligned),
            _ if axis.strides.inputs[input] != 1 => false,
            _ => self.geometry.starts_aligned(input, axis, width),
        }
    }

    /// The numbers whose multiples add up to the start of each stretch of the cell axis.
    fn batch_starts(&self) -> impl Iterator<Item = &PerOperand> {
        self.geometry.kept[1..].iter().map(|dim| &dim.strides).chain([&self.geometry.origin])
    }
}
