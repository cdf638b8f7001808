//! States as tensors: their layout, and the passes that merge and finish them.

use std::ops::Range;

use cubecl::ir::ElemType;
use cubefold_tile::InitFrom;
use smallvec::SmallVec;

use super::bindings::Side;
use super::geometry::{Dim, Dims, Geometry, PerOperand};
use super::pass::Destination;
use super::passes::{self, Stage};
use super::{BufferId, Hardware, MAX_OUTPUTS, Plan, View, types};
use crate::engine::Reader;
use crate::op::{FoldTable, Output, Signature};
use crate::{Error, Result};

/// Each type among the slots of `signature`, and how many have it.
///
/// Slots of one type share a buffer, since a launch may have as few as seven.
pub(super) fn layers(signature: &Signature) -> impl Iterator<Item = (ElemType, usize)> {
    let slots = &signature.slots;
    let firsts = slots.iter().enumerate().filter(|&(at, dtype)| !slots[..at].contains(dtype));
    firsts.map(|(_, &dtype)| (dtype, slots.iter().filter(|&&other| other == dtype).count()))
}

/// The buffer and the type of each slot, where `buffer` names that of each type.
pub(super) fn side(signature: &Signature, buffer: impl Fn(usize) -> BufferId) -> Side {
    let place = |dtype| layers(signature).take_while(|&(other, _)| other != dtype).count();
    signature.slots.iter().map(|&dtype| (buffer(place(dtype)), dtype)).collect()
}

/// What the states of a fold that stopped before its finish are.
#[derive(Clone, Debug)]
pub struct States {
    pub(super) signature: Signature,
    pub(super) table: FoldTable,
    pub(super) index: ElemType,
    pub(super) input: ElemType,
    /// The first reduced axis.
    pub(super) axis: usize,
    /// The outputs, once it is finished.
    pub(super) results: SmallVec<[View; 2]>,
}

impl States {
    /// The tensors that hold them: one for each type of slot, with the slots along its first axis.
    pub fn views(&self) -> SmallVec<[View; 2]> {
        let shape = |layers| [&[layers], &self.results[0].shape[..]].concat();
        layers(&self.signature).map(|(dtype, layers)| View::dense(dtype, &shape(layers))).collect()
    }

    /// The op's types.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// Whether the order in which they merge can change the result.
    pub fn round(&self) -> bool {
        self.signature.rounds()
    }

    /// The monoid that merges each slot, if one does.
    pub fn monoid(&self) -> Option<cubefold_tile::Monoid> {
        self.signature.monoid
    }

    /// Checks that `other` can merge with these.
    pub fn check_alike(&self, other: &Self) -> Result<()> {
        let differences = [
            ("input types", self.input != other.input),
            ("ops", !self.signature.is_same_op(&other.signature)),
            ("shapes", self.results[0].shape != other.results[0].shape),
            ("types", self.signature != other.signature || self.results != other.results),
        ];
        match differences.into_iter().find(|&(_, differs)| differs) {
            Some((what, _)) => Err(Error::StateMismatch { what }),
            None => Ok(()),
        }
    }

    /// Checks that indices and counts can go up to `end`.
    pub fn check_reach(&self, end: usize, hardware: &Hardware) -> Result<()> {
        types::check_reach(Output::Count, self.index, end, hardware)?;
        let mut outputs = self.signature.outputs.iter().zip(&self.results);
        outputs.try_for_each(|(&output, view)| types::check_index(output, view.dtype, end))
    }

    /// The plan that folds one set of these states, the inputs, onto another, the outputs. From
    /// the identity, it copies them.
    pub fn plan_merge(&self, hardware: &Hardware, init: InitFrom) -> Result<Plan> {
        let states = Destination::states(side(&self.signature, BufferId::Output), self.cells());
        self.plan(hardware, 0..0, self.views(), Destination { init, ..states })
    }

    /// The plan that finishes states of these `elements`.
    pub fn plan_finish(&self, hardware: &Hardware, elements: Range<usize>) -> Result<Plan> {
        if elements.is_empty() && self.signature.needs_elements {
            return Err(Error::EmptyAxis {
                op: self.signature.culprit(&|op| op.needs_elements).name,
                axis: self.axis,
            });
        }
        let outputs = Destination::outputs(&self.results, InitFrom::Identity);
        self.plan(hardware, elements, self.results.clone(), outputs)
    }

    pub(super) fn cells(&self) -> usize {
        self.results[0].buffer_len
    }

    fn plan(
        &self,
        hardware: &Hardware,
        elements: Range<usize>,
        outputs: SmallVec<[View; 2]>,
        to: Destination,
    ) -> Result<Plan> {
        let mut types = self.signature.slots.iter().chain(outputs.iter().map(|view| &view.dtype));
        if let Some(&dtype) = types.find(|&&dtype| !hardware.types.contains(dtype)) {
            return Err(Error::UnsupportedType { dtype });
        }
        let mut plan = Plan::new(self.signature.clone(), self.index, outputs);
        if self.cells() > 0 {
            let mut stage = Stage::new(hardware, &self.signature, self.table, self.index, elements);
            stage.read_states(side(&self.signature, BufferId::Input), self.cells());
            stage.strategy.reader = Some(Reader::Perpendicular);
            let strides = PerOperand::reading(1, [1; MAX_OUTPUTS]);
            let cells = Dims::from_elem(Dim { len: self.cells(), strides }, 1);
            let geometry = Geometry::normalised(PerOperand::default(), cells, Dims::new(), 0);
            passes::fill(&mut plan, stage, geometry, to)?;
        }
        Ok(plan)
    }
}
