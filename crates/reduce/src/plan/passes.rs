//! Chaining passes until every cell is whole.

use std::ops::Range;

use cubecl::ir::ElemType;
use cubefold_tile::{InitFrom, WriteMode};

use super::bindings::Side;
use super::geometry::{Dim, Dims, Geometry, PerOperand};
use super::pass::{Destination, Draft};
use super::segments::Level;
use super::strategy::require;
use super::{
    BufferId, Hardware, Merge, Plan, Problem, Strategy, cuts, lanes, states, team, tuning,
};
use crate::Result;
use crate::engine::{Arrangement, Ragged};
use crate::error::within;
use crate::op::{FoldTable, Signature};

/// Slots in a scratch buffer start at a multiple of this, so that any vector stays aligned.
const SLOT_ALIGNMENT: usize = 16;

/// What one pass starts from.
#[derive(Clone)]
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
    /// The index of the first of them, if the op gives indices.
    pub first_index: usize,
    /// The largest length or offset so far.
    pub largest: usize,
    pub index: ElemType,
    /// Whether the order of a cell's additions must not depend on the other cells.
    pub invariant: bool,
    pub ragged: Option<Ragged>,
    pub level: Level,
}

impl<'a> Stage<'a> {
    /// A stage with nothing to read yet, for cells of these `elements`.
    pub fn new(
        hardware: &'a Hardware,
        signature: &'a Signature,
        table: FoldTable,
        index: ElemType,
        elements: Range<usize>,
    ) -> Self {
        let first_index = if signature.needs_positions { elements.start } else { 0 };
        let count = elements.len();
        Self {
            hardware,
            signature,
            table,
            strategy: Strategy::default(),
            sources: Side::new(),
            inputs: 0,
            pitch: 0,
            element_bytes: 0,
            count,
            first_index,
            largest: first_index + count,
            index,
            invariant: false,
            ragged: None,
            level: Level::default(),
        }
    }

    /// Makes it the first stage of `problem`.
    pub fn read_inputs(&mut self, problem: &Problem, largest: usize, strategy: &Strategy) {
        let inputs = problem.inputs.iter().enumerate();
        self.read(inputs.map(|(at, view)| (BufferId::Input(at), view.dtype)).collect());
        (self.inputs, self.largest, self.strategy) = (problem.inputs.len(), largest, *strategy);
        // Every order gives the same bits to an op that does not round.
        self.invariant = problem.batch_invariant && self.signature.rounds();
    }

    /// Makes it a stage that merges states.
    pub fn read_states(&mut self, side: Side, pitch: usize) {
        (self.pitch, self.inputs) = (pitch, 1);
        self.largest = self.largest.max(pitch * side.len());
        self.table = self.table.stage(false, true);
        self.strategy = Strategy::default();
        self.read(side);
    }

    fn read(&mut self, sources: Side) {
        self.element_bytes = sources.iter().map(|(_, dtype)| dtype.size()).max().unwrap_or(1);
        self.sources = sources;
    }

    /// The fewest elements that are worth a state in scratch memory.
    pub fn least_part_len(&self) -> usize {
        tuning::PART_TO_STATE_BYTES * self.signature.state_bytes() / self.element_bytes
    }

    /// The bytes of state that a block of columns is sized by. An op that checks its range has
    /// slots for that, and gains more from long streams than it loses by them in the cache.
    pub fn hot_state_bytes(&self) -> usize {
        self.signature.state_bytes() / if self.signature.branches() { 2 } else { 1 }
    }

    /// The bytes that a pass over `geometry` reads.
    pub fn bytes(&self, geometry: &Geometry) -> usize {
        let count =
            if self.ragged.is_some() && self.table.lifts { self.count } else { geometry.count() };
        (geometry.cells().saturating_mul(count.max(1))).saturating_mul(self.element_bytes)
    }

    /// Whether the pattern of its loads can matter. Invariance must not ask, as a batch is larger.
    pub fn is_large(&self, geometry: &Geometry) -> bool {
        !self.hardware.is_cpu()
            || self.invariant
            || self.ragged == Some(Ragged::Pieces)
            || self.bytes(geometry) >= 2 * tuning::cpu::BYTES_PER_CORE
    }

    /// Whether packing or joining rows saves more than a launch takes.
    pub fn repays_reshaping(&self, geometry: &Geometry) -> bool {
        !self.hardware.is_cpu() || self.bytes(geometry) >= tuning::cpu::RESHAPED_BYTES
    }

    /// Whether rows may be packed, joined or read as streams, which ties them to each other.
    pub fn may_rearrange(&self) -> bool {
        self.table.lifts && self.ragged.is_none() && !self.invariant
    }

    pub fn draft(&self, mut geometry: Geometry) -> Result<Draft> {
        let lanes = lanes::choose(self, &mut geometry)?;
        let crew = team::choose(self, &geometry, &lanes)?;
        let cutting = cuts::choose(self, &geometry, &lanes, &crew);
        Ok(Draft { geometry, lanes, crew, cutting })
    }

    /// Adds scratch memory for `len` states.
    pub fn scratch_states(&self, plan: &mut Plan, len: usize) -> Result<Destination> {
        let pitch = len.next_multiple_of(SLOT_ALIGNMENT);
        let first = plan.scratch.len();
        for (dtype, layers) in states::layers(self.signature) {
            plan.add_scratch(pitch.saturating_mul(layers), dtype, self.hardware)?;
        }
        Ok(Destination::states(
            states::side(self.signature, |at| BufferId::Scratch(first + at)),
            pitch,
        ))
    }
}

/// Plans the passes from `stage` over `geometry` to `results`.
pub(super) fn fill(
    plan: &mut Plan,
    mut stage: Stage,
    geometry: Geometry,
    mut results: Destination,
) -> Result<()> {
    let Stage { hardware, signature, strategy, .. } = stage;
    if defers_span(&stage, &geometry) {
        return fill_columns_first(plan, stage, geometry, results);
    }
    let output = results.side[0].1;
    let mut draft = stage.draft(geometry.clone())?;

    if strategy.merge != Merge::Scratch {
        let is_state =
            signature.resumable && results.pitch.is_none() && output == signature.accumulator;
        require(
            is_state,
            "parts can meet in the output only if it is the op's state, in the accumulator's type",
        )?;
    }
    match strategy.merge {
        Merge::Scratch => {
            while draft.cutting.cuts.parts > 1 || draft.lanes.arrangement == Arrangement::Flat {
                let (states, rest) = divert_to_scratch(&stage, &mut draft, plan)?;
                plan.passes.push(draft.finish(&stage, &states)?);
                stage.read_states(states.side, states.pitch.unwrap_or(0));
                draft = stage.draft(rest)?;
            }
            plan.passes.push(draft.finish(&stage, &results)?);
        }
        Merge::Atomic => {
            let adding =
                Destination { mode: WriteMode::Accumulate, side: results.side.clone(), ..results };
            let add = draft.finish(&stage, &adding)?;
            require(
                hardware.atomic_types.contains(output),
                "this device has no atomic add for the output's type",
            )?;
            if results.init == InitFrom::Identity {
                stage.strategy = Strategy::default();
                plan.passes
                    .push(stage.draft(geometry.without_elements())?.finish(&stage, &results)?);
            }
            plan.passes.push(add);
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
                plan.passes.push(draft.finish(&stage, &results)?);
                results.mode = WriteMode::Exclusive;
            }
        }
    }
    Ok(())
}

/// Whether each cell is a short row in each of many lines, as a channel of small images is.
fn defers_span(stage: &Stage, geometry: &Geometry) -> bool {
    let (span, cells) = (geometry.span(), geometry.cell_axis());
    let dense =
        |input: usize| span.strides.inputs[input] == 1 && cells.strides.inputs[input] == span.len;
    stage.may_rearrange()
        && stage.strategy == Strategy::default()
        && !stage.signature.needs_positions
        && span.len < tuning::DEFERRED_SPAN_LEN
        && geometry.lines() >= stage.least_part_len().max(2)
        && stage.repays_reshaping(geometry)
        && (0..stage.inputs).all(dense)
}

/// Folds the lines as the columns that they make, and only then each short row of states.
fn fill_columns_first(
    plan: &mut Plan,
    mut stage: Stage,
    mut geometry: Geometry,
    results: Destination,
) -> Result<()> {
    let span = geometry.reduced.remove(0);
    let (origin, kept, states) = geometry.divert(span.len, span.len);
    geometry.kept[0] = Dim { len: geometry.kept[0].len * span.len, strides: span.strides };
    geometry.kept[0].strides.outputs[0] = 1;
    let states = stage.scratch_states(plan, states)?;
    let (side, pitch) = (states.side.clone(), states.pitch.unwrap_or(0));
    fill(plan, stage.clone(), geometry, states)?;
    stage.read_states(side, pitch);
    let row = Dim { len: span.len, strides: PerOperand::reading(1, Default::default()) };
    fill(plan, stage, Geometry::normalised(origin, kept, Dims::from_elem(row, 1), 0), results)
}

/// Sends the states of `draft` to new scratch buffers laid out as `[batch][part][cell]`, and gives
/// the geometry that merges them.
fn divert_to_scratch(
    stage: &Stage,
    draft: &mut Draft,
    plan: &mut Plan,
) -> Result<(Destination, Geometry)> {
    let geometry = &mut draft.geometry;
    let (row, parts) = (geometry.cell_axis().len, draft.cutting.cuts.parts);
    let cells =
        if draft.lanes.arrangement == Arrangement::Flat { draft.lanes.flat.period } else { row };
    let (origin, mut kept, states) = geometry.divert(1, parts);
    kept[0].len = cells;
    let reduced =
        Dim { len: row / cells * parts, strides: PerOperand::reading(cells, Default::default()) };
    let rest = Geometry::normalised(origin, kept, Dims::from_elem(reduced, 1), 0);

    Ok((Destination { part_stride: row, ..stage.scratch_states(plan, states)? }, rest))
}
