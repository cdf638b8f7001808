//! States as tensors.

use cubecl::ir::ElemType;

use smallvec::SmallVec;

use super::{BufferId, FoldOperands, Hardware, PassOperand, View, reach};
use crate::memory::Role;
use crate::op::{Output, Signature};
use crate::{Error, Result};

/// Each type among the slots of `signature`, and how many have it.
///
/// Slots of one type share a buffer, since a launch may have as few as seven.
pub(crate) fn layers(signature: &Signature) -> impl Iterator<Item = (ElemType, usize)> {
    let slots = &signature.slots;
    let firsts = slots.iter().enumerate().filter(|&(at, dtype)| !slots[..at].contains(dtype));
    firsts.map(|(_, &dtype)| (dtype, slots.iter().filter(|&&other| other == dtype).count()))
}

impl FoldOperands {
    /// The slots of `signature`, where `buffer` names the buffer of each type.
    pub fn states(signature: &Signature, pitch: usize, buffer: impl Fn(usize) -> BufferId) -> Self {
        let place = |dtype| layers(signature).take_while(|&(other, _)| other != dtype).count();
        let slot = |&dtype: &_| PassOperand::new(Role::Positional, buffer(place(dtype)), dtype);
        Self::States { slots: signature.slots.iter().map(slot).collect(), pitch }
    }
}

/// What the states of a fold that stopped before its finish are.
#[derive(Clone, Debug)]
pub struct States {
    pub(crate) signature: Signature,

    pub(crate) index: ElemType,
    pub(crate) input: ElemType,
    /// The first reduced axis.
    pub(crate) axis: usize,
    /// The outputs, once it is finished.
    pub(crate) results: SmallVec<[View; 2]>,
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
        reach::check_reach(Output::Count, self.index, end, hardware)?;
        let mut outputs = self.signature.outputs.iter().zip(&self.results);
        outputs.try_for_each(|(&output, view)| reach::check_index(output, view.dtype, end))
    }

    pub(crate) fn cells(&self) -> usize {
        self.results[0].buffer_len
    }
}
