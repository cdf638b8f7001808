//! Chaining passes until every cell is whole.

use cubefold_tile::{InitFrom, WriteMode};

use super::bindings::Side;
use super::geometry::{Dim, Dims, Geometry, PerOperand};
use super::pass::{Destination, Draft};
use super::problem::Partition;
use super::strategy::require;
use super::{BufferId, Hardware, Merge, Plan, Problem, Strategy, cuts, lanes, team, tuning};
use crate::Result;
use crate::engine::Arrangement;
use crate::error::within;
use crate::op::{FoldTable, Signature};

/// Slots in a scratch buffer start at a multiple of this, so that any vector stays aligned.
const SLOT_ALIGNMENT: usize = 16;

/// What one pass starts from.
pub(super) struct Stage<'a> {
    pub hardware: &'a Hardware,
    pub signature: &'a Signature,
    pub table: FoldTable,
    pub strategy: Strategy,
    pub sources: Side,
    /// The operands that are read: every slot of a state follows the same one.
    pub inputs: usize,
    /// The distance between slots that share a buffer.
    pub pitch: usize,
    /// The size of the widest element that is read.
    pub element_bytes: usize,
    /// The elements in each cell of the whole reduction.
    pub count: usize,
    /// The largest length or offset so far.
    pub largest: usize,
}

impl Stage<'_> {
    /// The fewest elements that are worth a state in scratch memory.
    pub fn least_part_len(&self) -> usize {
        tuning::PART_TO_STATE_BYTES * self.signature.state_bytes() / self.element_bytes
    }

    fn draft(&self, mut geometry: Geometry) -> Result<Draft> {
        let lanes = lanes::choose(self, &mut geometry)?;
        let crew = team::choose(self, &geometry, &lanes)?;
        let cutting = cuts::choose(self, &geometry, &lanes, &crew)?;
        Ok(Draft { geometry, lanes, crew, cutting })
    }

    fn read_from(&mut self, sources: Side) {
        self.element_bytes = sources.iter().map(|(_, dtype)| dtype.size()).max().unwrap_or(1);
        self.sources = sources;
    }
}

pub(super) fn fill(
    plan: &mut Plan,
    problem: &Problem,
    shape: &Partition,
    table: FoldTable,
    hardware: &Hardware,
    strategy: &Strategy,
) -> Result<()> {
    let Plan { signature, outputs, scratch, passes, .. } = plan;
    let ends = problem.inputs.iter().chain(outputs.iter()).map(|view| view.end() as usize);
    let mut stage = Stage {
        hardware,
        signature,
        table,
        strategy: *strategy,
        sources: Side::new(),
        inputs: problem.inputs.len(),
        pitch: 0,
        element_bytes: 0,
        count: shape.count,
        largest: ends.fold(shape.count.max(shape.cells), usize::max),
    };
    stage.read_from(
        problem
            .inputs
            .iter()
            .enumerate()
            .map(|(at, view)| (BufferId::Input(at), view.dtype))
            .collect(),
    );
    let side =
        outputs.iter().enumerate().map(|(at, view)| (BufferId::Output(at), view.dtype)).collect();
    let mut results = Destination {
        side,
        pitch: None,
        part_stride: 0,
        mode: WriteMode::Replace,
        init: problem.init,
    };
    let geometry = Geometry::of(problem, shape, outputs, signature.needs_positions);
    let mut draft = stage.draft(geometry.clone())?;

    if strategy.merge != Merge::Scratch {
        let is_state = signature.resumable
            && table.combiner.monoid().is_some()
            && outputs[0].dtype == signature.accumulator;
        require(
            is_state,
            "parts can meet in the output only if it is the op's state, in the accumulator's type",
        )?;
    }
    match strategy.merge {
        Merge::Scratch => {
            while draft.cutting.cuts.parts > 1 || draft.lanes.arrangement == Arrangement::Flat {
                let (states, rest) = divert_to_scratch(&stage, &mut draft, scratch)?;
                passes.push(draft.finish(&stage, &states)?);
                stage.pitch = states.pitch.unwrap_or(0);
                stage.largest = stage.largest.max(stage.pitch * states.side.len());
                stage.table = table.stage(false, true);
                stage.strategy = Strategy::default();
                stage.inputs = 1;
                stage.read_from(states.side);
                draft = stage.draft(rest)?;
            }
            passes.push(draft.finish(&stage, &results)?);
        }
        Merge::Atomic => {
            let adding =
                Destination { mode: WriteMode::Accumulate, side: results.side.clone(), ..results };
            let add = draft.finish(&stage, &adding)?;
            require(
                hardware.atomic_types.contains(outputs[0].dtype),
                "this device has no atomic add for the output's type",
            )?;
            if problem.init == InitFrom::Identity {
                stage.strategy = Strategy::default();
                passes.push(stage.draft(geometry.without_elements())?.finish(&stage, &results)?);
            }
            passes.push(add);
        }
        Merge::Ordered => {
            let cuts = &mut draft.cutting.cuts;
            let parts = within(
                "the number of ordered launches",
                cuts.parts as u128,
                tuning::ORDERED_LAUNCHES,
            )?;
            (cuts.parts, cuts.tasks) = (1, cuts.tasks / parts);
            for part in 0..parts {
                draft.cutting.cuts.first_part = part;
                passes.push(draft.finish(&stage, &results)?);
                results.mode = WriteMode::Exclusive;
            }
        }
    }
    Ok(())
}

/// Sends the states of `draft` to new scratch buffers laid out as `[batch][part][cell]`, and gives
/// the geometry that merges them.
fn divert_to_scratch(
    stage: &Stage,
    draft: &mut Draft,
    scratch: &mut smallvec::SmallVec<[usize; 4]>,
) -> Result<(Destination, Geometry)> {
    let geometry = &mut draft.geometry;
    let (row, parts) = (geometry.cell_axis().len, draft.cutting.cuts.parts);
    let cells =
        if draft.lanes.arrangement == Arrangement::Flat { draft.lanes.flat.period } else { row };
    let reading = |stride, outputs| PerOperand { inputs: [stride, 0, 0, 0], outputs, position: 0 };

    let mut kept = Dims::new();
    let mut stride = 1;
    for (at, dim) in geometry.kept.iter_mut().enumerate() {
        let outputs = std::mem::take(&mut dim.strides.outputs);
        kept.push(Dim {
            len: if at == 0 { cells } else { dim.len },
            strides: reading(stride, outputs),
        });
        dim.strides.outputs[0] = stride;
        stride *= if at == 0 { row * parts } else { dim.len };
    }
    let origin = reading(0, std::mem::take(&mut geometry.origin.outputs));
    let reduced = Dim { len: row / cells * parts, strides: reading(cells, Default::default()) };
    let rest = Geometry::normalised(origin, kept, Dims::from_elem(reduced, 1), 0);

    // Slots of one type share a buffer, since a launch may have as few as seven.
    let pitch = stride.next_multiple_of(SLOT_ALIGNMENT);
    let mut side = Side::new();
    for &dtype in &stage.signature.slots {
        let shared = side.iter().find(|&&(_, other)| other == dtype).map(|&(buffer, _)| buffer);
        side.push((shared.unwrap_or(BufferId::Scratch(scratch.len())), dtype));
        if shared.is_none() {
            let layers = stage.signature.slots.iter().filter(|&&other| other == dtype).count();
            let bytes = pitch as u128 * (layers * dtype.size()) as u128;
            scratch.push(within(
                "the scratch memory in bytes",
                bytes,
                stage.hardware.max_buffer_bytes,
            )?);
        }
    }
    let states = Destination {
        side,
        pitch: Some(pitch),
        part_stride: row,
        mode: WriteMode::Replace,
        init: InitFrom::Identity,
    };
    Ok((states, rest))
}
