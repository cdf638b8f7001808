//! A pass of a fold: choosing its config, and handing it to the builder.

use cubefold_tile::{Accumulation, Bounds, InitFrom, WriteMode};

use super::builder::{PassBuilder, PassSpec, padded_len};
use super::loads::choose_loads;
use super::tiling::choose_tiling;
use crate::Result;
use crate::config::{FoldConfig, LoadConfig, Regime};
use crate::memory::Role;
use crate::plan::model::{BufferId, Dim, FoldOperands, Geometry, PassConfig, PassContext};
use crate::plan::model::{PassOperand, PerOperand, View, require};
use crate::plan::policy::{Policy, VectorAccess};

/// Where a fold writes, and how.
#[derive(Clone)]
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

impl PassConfig {
    pub fn choose(policy: &Policy, context: &PassContext, mut geometry: Geometry) -> Result<Self> {
        let loads = choose_loads(policy, context, &mut geometry)?;
        let mapping = policy.rules.mapping(context, &geometry, &loads)?;
        let tiling = choose_tiling(policy, context, &geometry, &loads, &mapping);
        Ok(Self { geometry, loads, mapping, tiling })
    }

    /// Adds the pass to the plan.
    pub fn push(
        &self,
        builder: &mut PassBuilder,
        context: &PassContext,
        to: &Destination,
    ) -> Result<()> {
        let routine = self.routine(&builder.policy, context, to)?;
        let mut spec = PassSpec {
            sources: context.sources.list().clone(),
            sinks: to.sinks.list().clone(),
            atomic: to.mode == WriteMode::Accumulate,
            strided: [routine.inputs, to.sinks.strided()],
            batch_axes: padded_len((self.geometry.kept.len() - 1).max(1)),
            split: self.tiling.split,
            joined: self.loads.joined,
            sink_pitch: to.sinks.pitch(),
            ..PassSpec::default()
        };
        spec.part_strides.outputs[0] = to.part_stride;
        spec.ahead.inputs = builder.policy.rules.prefetch(context, self).inputs;
        let mut geometry = self.geometry.clone();
        match builder.policy.vectors {
            VectorAccess::Aligned { bytes } => {
                self.prove_aligned(context, &mut spec, routine.cells_per_commit(), bytes)
            }
            // One cell has any stride, so it may as well share the kernel of adjacent cells.
            VectorAccess::Anywhere if geometry.kept[0].len == 1 => {
                geometry.kept[0].strides.outputs.fill(1)
            }
            VectorAccess::Anywhere => {}
        }
        if let Some(level) = &context.level {
            let dtype = level.offsets.dtype;
            spec.sources.push(PassOperand::new(Role::SegmentOffsets, BufferId::Offsets, dtype));
        }
        builder.push(context, routine, &geometry, &spec)
    }

    fn routine(
        &self,
        policy: &Policy,
        context: &PassContext,
        to: &Destination,
    ) -> Result<FoldConfig> {
        let Self { loads, mapping, tiling, .. } = self;
        let bounds = context.strategy.bounds.unwrap_or(Bounds::Mask);
        let edgeless = self.lane_axis().len.is_multiple_of(loads.width)
            && matches!(loads.regime, Regime::Rows | Regime::Columns(_))
            && context.level.is_none();
        require(bounds != Bounds::Unchecked || edgeless, "unchecked reads need whole vectors")?;
        let table = context.table(!to.sinks.are_states());
        let shared = table.finishes && tiling.split.parts > 1;
        Ok(FoldConfig {
            table,
            inputs: context.sources.strided(),
            load: LoadConfig {
                regime: loads.regime,
                width: loads.width,
                tile: loads.tile,
                leftovers_first: policy.leftovers_first,
                run: tiling.run,
                span_units: mapping.span_units,
                line_units: mapping.line_units,
                bounds,
            },
            outputs_per_task: tiling.outputs_per_task,
            segment_pass: context.segment_pass(),
            accumulation: Accumulation::new(
                table.combiner,
                mapping.layout,
                shared,
                to.mode,
                to.init,
            )?,
        })
    }

    fn lane_axis(&self) -> &Dim {
        if self.loads.regime.is_parallel() {
            self.geometry.span()
        } else {
            self.geometry.cell_axis()
        }
    }

    /// Gives vectors to each operand whose loads, or whose stores of `cells` cells, are aligned.
    fn prove_aligned(
        &self,
        context: &PassContext,
        spec: &mut PassSpec,
        cells: usize,
        most_bytes: usize,
    ) {
        let width = self.loads.width;
        for source in spec.sources.iter_mut().filter(|_| width > 1) {
            source.vectors = self.reads_aligned(context, source.follows).then_some(width);
        }
        for sink in spec.sinks.iter_mut().filter(|_| cells > 1 && !spec.atomic) {
            let (axis, output) = (self.geometry.cell_axis(), sink.follows);
            let aligned = axis.strides.outputs[output] == 1
                && axis.len.is_multiple_of(cells)
                && self.batch_starts().all(|start| start.outputs[output].is_multiple_of(cells));
            sink.vectors = (aligned && cells * sink.dtype.size() <= most_bytes).then_some(cells);
        }
    }

    fn reads_aligned(&self, context: &PassContext, input: usize) -> bool {
        let (axis, width) = (self.lane_axis(), self.loads.width);
        match self.loads.regime {
            Regime::PeeledRows => true,
            Regime::Rows | Regime::ShortSegments(_) if context.level.is_some() => false,
            Regime::PackedRows => {
                self.batch_starts().all(|start| start.inputs[input].is_multiple_of(width))
            }
            _ => {
                axis.strides.inputs[input] == 1 && self.geometry.starts_aligned(input, axis, width)
            }
        }
    }

    /// The numbers whose multiples add up to the start of each stretch of the cell axis.
    fn batch_starts(&self) -> impl Iterator<Item = &PerOperand> {
        self.geometry.kept[1..].iter().map(|dim| &dim.strides).chain([&self.geometry.origin])
    }
}
