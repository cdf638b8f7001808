//! The one pass builder. An algorithm says what a pass does, and this binds its buffers, lays out
//! its numbers, sizes its grid and checks the device's limits.

use std::sync::Arc;

use cubecl::prelude::{AddressType, ElemType, Sequence};
use cubefold_tile::CubeLayout;
use smallvec::SmallVec;

use super::bindings::{Access, Binder};
use crate::Result;
use crate::config::SegmentPass;
use crate::error::within;
use crate::index::{Axis, FIRST_INPUT, IterSpace, Joining, Offsets, Segmenting, TaskSplit};
use crate::op::MAX_OUTPUTS;
use crate::plan::model::{BufferId, Dim, FoldOperands, Geometry, Hardware, Operands, Pass};
use crate::plan::model::{PassContext, PerOperand, Plan, Problem, layers, require};
use crate::plan::policy::{Policy, Schedule};
use crate::routines::Routine;

/// Slots in a scratch buffer start at a multiple of this, so that any vector stays aligned.
const SLOT_ALIGNMENT: usize = 16;

/// What an algorithm says of a pass, beside its routine and its axes.
#[derive(Default)]
pub(crate) struct PassSpec {
    pub sources: Operands,
    pub sinks: Operands,
    /// Whether the sinks are added to atomically.
    pub atomic: bool,
    /// The inputs and the outputs that have strides.
    pub strided: [usize; 2],
    /// The kept axes after the first, once they are padded.
    pub batch_axes: usize,
    /// The reduced axes after the first are padded to at least this many.
    pub line_axes: usize,
    pub split: TaskSplit,
    pub joined: Joining,
    pub part_strides: PerOperand,
    pub ahead: PerOperand,
    pub sink_pitch: usize,
}

/// Padding to 1, 3, 7, ... axes lets many ranks share a kernel.
pub(crate) fn padded_len(axes: usize) -> usize {
    (axes + 1).next_power_of_two() - 1
}

/// A plan that is being made.
pub(crate) struct PassBuilder {
    hardware: Hardware,
    pub policy: Policy,
    pub plan: Plan,
}

impl PassBuilder {
    pub fn new(hardware: &Hardware, plan: Plan) -> Self {
        Self { hardware: *hardware, policy: Policy::of(hardware), plan }
    }

    /// Lets outputs overwrite the inputs that they are. A unit must then read an element before it
    /// writes it, and no other unit or later pass may read it.
    pub fn allow_in_place(&mut self, problem: &Problem) {
        self.plan.in_place = problem.in_place;
    }

    /// Adds scratch memory for `len` elements.
    pub fn scratch(&mut self, len: usize, dtype: ElemType) -> Result<BufferId> {
        let (bytes, limit) = (len as u128 * dtype.size() as u128, self.hardware.max_buffer_bytes);
        self.plan.scratch.push(within("the scratch memory in bytes", bytes, limit)?);
        Ok(BufferId::Scratch(self.plan.scratch.len() - 1))
    }

    /// Adds scratch memory for `len` states.
    pub fn scratch_states(&mut self, context: &PassContext, len: usize) -> Result<FoldOperands> {
        let (first, pitch) = (self.plan.scratch.len(), len.next_multiple_of(SLOT_ALIGNMENT));
        for (dtype, layers) in layers(context.signature) {
            self.scratch(pitch.saturating_mul(layers), dtype)?;
        }
        Ok(FoldOperands::states(context.signature, pitch, |at| BufferId::Scratch(first + at)))
    }

    /// Adds a pass that runs `routine` over `geometry`.
    pub fn push(
        &mut self,
        context: &PassContext,
        routine: impl Routine,
        geometry: &Geometry,
        spec: &PassSpec,
    ) -> Result<()> {
        let Binder { tensors, buffers, .. } = self.bind(spec)?;
        let (routine, mut space) = (Arc::new(routine), space(context, geometry, spec));
        let cubes = self.schedule(&mut space, routine.layout())?;

        let largest =
            context.largest.max(2 * spec.split.tasks).max(spec.sink_pitch * spec.sinks.len());
        let (forced, available) = (context.strategy.wide_addresses, self.hardware.wide_addresses);
        let wide =
            self.hardware.needs_wide_addresses(largest)? || forced || self.policy.wide_addresses;
        require(available || !forced, "this device has no 64-bit addresses")?;
        let address = if wide && available { AddressType::U64 } else { AddressType::U32 };

        let (signature, index) = (context.signature.clone(), self.plan.index);
        let pass = Pass { routine, space, signature, index, tensors, address, buffers, cubes };
        self.plan.passes.push(pass);
        Ok(())
    }

    fn bind(&self, spec: &PassSpec) -> Result<Binder> {
        let bind = |read| {
            let mut binder = Binder::new(&self.hardware, &self.plan.in_place, &spec.sinks);
            binder.add(&spec.sources, FIRST_INPUT, read);
            let write = if spec.atomic { Access::AtomicAdd } else { Access::Write };
            binder.add(&spec.sinks, FIRST_INPUT + spec.strided[0], write);
            let (buffers, limit) = (binder.buffers.len() as u128, self.hardware.max_bindings);
            within("the number of buffers in a launch", buffers, limit).map(|_| binder)
        };
        bind(Access::Read).or_else(|_| bind(Access::ReadScalars))
    }

    /// Shares out the tasks of `space` among teams, and gives the cubes along x and y.
    fn schedule(&self, space: &mut IterSpace, layout: CubeLayout) -> Result<[usize; 2]> {
        let rounds = space.split.tasks.div_ceil(layout.teams());
        match self.policy.schedule {
            Schedule::Loop { stretches } => {
                let segmented = space.segments.count > 0;
                let bits = if segmented { (rounds / stretches).max(1).ilog2() as usize } else { 0 };
                space.segments.stretch_bits = bits;
                space.split.tasks_per_team = rounds.next_multiple_of(1 << bits);
                Ok([1, 1])
            }
            Schedule::Grid => {
                let [x, y] = self.hardware.max_cubes;
                // HIP counts the units along each axis in 32 bits, and states no such limit.
                let rows = rounds.div_ceil(x.min(u32::MAX as usize / layout.units));
                within("the number of rows of cubes", rows as u128, y)?;
                space.split.tasks_per_team = 1;
                Ok([rounds.div_ceil(rows), rows])
            }
        }
    }

    /// Adds the passes of `other`, which has the same input, and writes its one output to `output`.
    pub fn adopt(&mut self, other: Plan, output: BufferId) {
        for mut pass in other.passes {
            for buffer in &mut pass.buffers {
                *buffer = match *buffer {
                    BufferId::Output(_) => output,
                    BufferId::Scratch(at) => BufferId::Scratch(self.plan.scratch.len() + at),
                    input => input,
                };
            }
            self.plan.passes.push(pass);
        }
        self.plan.scratch.extend(other.scratch);
    }

    /// Marks the passes so far as writing only a part of the buffers of `operands`.
    pub fn amend(&mut self, operands: &Operands) {
        for pass in &mut self.plan.passes {
            for (buffer, binding) in pass.buffers.iter().zip(&mut pass.tensors.bindings) {
                binding.amended |=
                    binding.written && operands.iter().any(|it| it.buffer == *buffer);
            }
        }
    }

    /// The plan, with a mark on each binding that writes only a part of an output's buffer.
    pub fn finish(mut self) -> Plan {
        let mut holds_more: SmallVec<[_; MAX_OUTPUTS]> =
            self.plan.outputs.iter().map(|view| !view.fills_buffer()).collect();
        for pass in &mut self.plan.passes {
            let earlier = holds_more.clone();
            for (buffer, binding) in pass.buffers.iter().zip(&mut pass.tensors.bindings) {
                if let &BufferId::Output(at) = buffer {
                    (binding.amended, holds_more[at]) = (earlier[at] && !binding.atomic, true);
                }
            }
        }
        self.plan
    }
}

/// The numbers of a pass, as its kernel takes them.
fn space(context: &PassContext, geometry: &Geometry, spec: &PassSpec) -> IterSpace {
    let level = context.level.as_ref();
    let offsets = |numbers: &PerOperand| {
        let mut operands = Sequence::new();
        let all = [
            &[numbers.position],
            &numbers.inputs[..spec.strided[0]],
            &numbers.outputs[..spec.strided[1]],
            &[numbers.segment][..usize::from(level.is_some())],
        ];
        all.into_iter().flatten().for_each(|&number| operands.push(number));
        Offsets { operands }
    };
    let axis = |dim: &Dim| Axis { len: dim.len, strides: offsets(&dim.strides) };
    let padded = |dims: &[Dim], len| {
        let mut axes = Sequence::new();
        (0..len).for_each(|at| axes.push(axis(dims.get(at).unwrap_or(&Dim::single()))));
        axes
    };
    let long = level.filter(|level| level.pass == SegmentPass::Long);
    IterSpace {
        origin: offsets(&geometry.origin),
        cells: axis(geometry.cell_axis()),
        batches: padded(&geometry.kept[1..], spec.batch_axes),
        span: axis(geometry.span()),
        lines: padded(
            &geometry.reduced[1..],
            padded_len(geometry.reduced.len() - 1).max(spec.line_axes),
        ),
        part_strides: offsets(&spec.part_strides),
        ahead: offsets(&spec.ahead),
        split: spec.split,
        joined: spec.joined,
        segments: Segmenting {
            count: level.map_or(0, |level| level.offsets.shape[0] - 1),
            first: level.map_or(0, |level| level.offsets.offset),
            stride: level.map_or(0, |level| level.offsets.strides[0]),
            level_bits: level.map_or(0, |level| level.bits),
            piece_bits: level.map_or(0, |level| level.piece_bits),
            result_strides: offsets(&long.map(|level| level.result_strides).unwrap_or_default()),
            stretch_bits: 0,
        },
        first_index: context.first_index,
        count: context.count,
        source_pitch: context.sources.pitch(),
        sink_pitch: spec.sink_pitch,
    }
}
