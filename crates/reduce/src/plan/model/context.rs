//! What a pass starts from, whatever the device.

use std::ops::Range;

use super::{
    Dim, FoldOperands, Geometry, Hardware, PassOperand, PerOperand, Sharing, Strategy, View,
    require,
};
use crate::Result;
use crate::config::{Reader, SegmentPass};
use crate::op::Signature;

/// A part has at least this many times the bytes of its state, which keeps scratch memory under 2%.
const PART_TO_STATE_BYTES: usize = 64;

#[derive(Clone)]
pub(crate) struct PassContext<'a> {
    pub hardware: &'a Hardware,
    pub signature: &'a Signature,
    pub strategy: Strategy,
    pub sources: FoldOperands,
    /// The elements in each cell of the whole reduction.
    pub count: usize,
    /// The index of the first of them, if the op gives indices.
    pub first_index: usize,
    /// The largest length or offset so far.
    pub largest: usize,
    /// Whether the order of a cell's additions must not depend on the other cells.
    pub invariant: bool,
    /// Whether the inputs' buffers start on cache lines.
    pub aligned: bool,
    /// Whether an op that is not commutative takes the elements from the far end.
    pub reverse: bool,
    pub level: Option<Level<'a>>,
    /// A bit for each source that has a value for each cell, and so is small.
    pub small_sources: u32,
}

/// The segments, as one pass sees them.
#[derive(Clone, Copy)]
pub(crate) struct Level<'a> {
    pub pass: SegmentPass,
    pub offsets: &'a View,
    pub bits: usize,
    pub piece_bits: usize,
    pub result_strides: PerOperand,
}

impl<'a> PassContext<'a> {
    /// The context for reading `sources`, in cells of these `elements`.
    pub fn new(
        hardware: &'a Hardware,
        signature: &'a Signature,
        sources: FoldOperands,
        elements: Range<usize>,
    ) -> Self {
        let first_index = if signature.needs_positions { elements.start } else { 0 };
        let count = elements.len();
        let largest = (first_index + count).max(sources.pitch() * sources.list().len());

        Self {
            hardware,
            signature,
            strategy: Strategy::default(),
            sources,
            count,
            first_index,
            largest,
            invariant: false,
            aligned: true,
            reverse: false,
            level: None,
            small_sources: 0,
        }
    }

    /// Goes on to the `states` that this pass wrote.
    pub fn read_states(&mut self, states: FoldOperands) {
        self.largest = self.largest.max(states.pitch() * states.list().len());
        (self.sources, self.strategy, self.small_sources) = (states, Strategy::default(), 0);
    }

    /// Forces what keeps the order of a fold: each cell has one lane of one unit.
    pub fn keep_order(&mut self, geometry: &Geometry) -> Result<()> {
        let strategy = &mut self.strategy;
        let alone = matches!(strategy.sharing, None | Some(Sharing::Unit | Sharing::Group(1)));
        let reason = "lanes and units cannot share the cell of an op that is not commutative";
        require(alone && strategy.reader != Some(Reader::Parallel), reason)?;
        (strategy.reader, strategy.sharing) = (Some(Reader::Perpendicular), Some(Sharing::Unit));
        // A ragged vector of cells is grouped otherwise than a whole one.
        if self.invariant || geometry.cells() == 1 {
            strategy.width = Some(1);
        }
        Ok(())
    }

    pub fn reads_elements(&self) -> bool {
        !self.sources.are_states()
    }

    pub fn segment_pass(&self) -> Option<SegmentPass> {
        self.level.as_ref().map(|level| level.pass)
    }

    /// The size of the widest element that is read.
    pub fn element_bytes(&self) -> usize {
        self.large_sources().map(|(_, source)| source.dtype.size()).max().unwrap_or(1)
    }

    /// The sources that are not small, with their places.
    pub fn large_sources(&self) -> impl Iterator<Item = (usize, &PassOperand)> {
        self.sources.list().iter().enumerate().filter(|(at, _)| self.small_sources >> at & 1 == 0)
    }

    /// The fewest elements that are worth a state in scratch memory.
    pub fn least_part_len(&self) -> usize {
        PART_TO_STATE_BYTES * self.signature.state_bytes() / self.element_bytes()
    }

    /// The bytes that a pass over `geometry` reads.
    pub fn bytes(&self, geometry: &Geometry) -> usize {
        let whole_axis = self.level.is_some() && self.reads_elements();
        let count = if whole_axis { self.count } else { geometry.count() };
        (geometry.cells().saturating_mul(count.max(1))).saturating_mul(self.element_bytes())
    }

    /// Whether rows may be packed, joined or read as streams, which ties them to each other.
    pub fn may_rearrange(&self) -> bool {
        self.reads_elements()
            && self.level.is_none()
            && !self.invariant
            && self.signature.commutative
    }

    /// Whether the tile is free to suit the memory system, because the op needs next to nothing.
    pub fn is_light(&self) -> bool {
        self.reads_elements() && self.signature.is_light() && self.strategy.tile.is_none()
    }

    /// Whether, in every input, the stretches of `inner` lie end to end along `outer`.
    pub fn is_dense(&self, inner: &Dim, outer: &Dim) -> bool {
        let dense =
            |at: usize| inner.strides.inputs[at] == 1 && outer.strides.inputs[at] == inner.len;
        (0..self.sources.strided()).all(dense)
    }
}
