//! The host side of an op: its types and what it needs.

use std::sync::Arc;

use cubecl::ir::ElemType;
use cubefold_tile::{Combiner, Monoid};
use smallvec::{SmallVec, smallvec};

use super::code::Code;
use super::graph::Graph;
use super::types::Types;
use crate::dtype::U32;
use crate::{Error, Result};

/// One result of an op: its default type, and which other types may hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Output {
    /// A number. Any float type may hold it, and any integer type that has all its values.
    Value(ElemType),
    /// A number that, as an integer, wraps, so any integer type may hold it too.
    Wrapping(ElemType),
    /// 0 or 1, as `u32` or any other type.
    Flag,
    /// A position among the reduced elements.
    Position,
    /// A number of reduced elements.
    Count,
}

impl Output {
    /// Its default type, where positions and counts are of type `index`.
    #[doc(hidden)]
    pub fn natural(self, index: ElemType) -> ElemType {
        match self {
            Self::Value(natural) | Self::Wrapping(natural) => natural,
            Self::Flag => U32,
            Self::Position | Self::Count => index,
        }
    }
}

/// The types of an op's state and outputs, and what it needs from the engine.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Signature {
    /// The name in plans and errors.
    pub name: &'static str,
    /// The type of [`Acc`](super::Acc).
    pub accumulator: ElemType,
    /// The type of each slot of the state, of 32 or 64 bits.
    pub slots: SmallVec<[ElemType; 4]>,
    /// What each slot of the finished state becomes.
    pub outputs: SmallVec<[Output; 2]>,
    /// The number of input tensors.
    pub inputs: usize,
    /// Whether an empty axis is an error.
    pub needs_elements: bool,
    /// Whether it reads [`Item::index`](super::Item::index).
    pub needs_positions: bool,
    /// Whether its output is its state, so that a fold can go on from it.
    pub resumable: bool,
    /// Whether its states may be combined in any order.
    pub commutative: bool,
    pub(crate) params: Params,
    /// The ops and maps that it is made of. A map has no slots.
    pub(crate) members: Vec<Signature>,
    /// For a row op, how its members are wired, and the phase that it is in.
    pub(crate) wiring: Option<(Arc<Graph>, usize)>,
    /// Whether its name stands for its members too.
    pub(crate) opaque: bool,
    /// Its code. A selection has none.
    pub(crate) code: Option<Code>,
    /// The monoid that combines each slot, if one does.
    #[doc(hidden)]
    pub monoid: Option<Monoid>,
    pub(crate) traits: CodeTraits,
}

/// What a trial expansion of an op's own code showed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct CodeTraits {
    /// A hash of its operations, which tells ops of one name apart in a cache on disk.
    pub fingerprint: u64,
    pub reads_index: bool,
    /// Whether its finish changes the total, so that a fold cannot go on from the output.
    pub concludes: bool,
    /// Whether a value could make it trap, hang or print.
    pub has_effects: bool,
    /// Whether it has operations that `amend` rewrites.
    pub needs_amending: bool,
    /// Whether it can make a negative integer of unsigned ones.
    pub subtracts: bool,
    /// Whether it has a branch, as the ops that check their range do.
    pub branches: bool,
    /// Whether it calls `exp`, `ln` or the like.
    pub calls_functions: bool,
}

/// Run-time parameters. Only their number selects a kernel, so only that is compared.
#[derive(Clone, Default)]
pub(crate) struct Params(pub Vec<f64>);

impl PartialEq for Params {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len()
    }
}

impl Eq for Params {}

impl std::hash::Hash for Params {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.len().hash(state);
    }
}

impl std::fmt::Debug for Params {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} parameters", self.0.len())
    }
}

impl Signature {
    /// An op with one input, one slot of type `accumulator`, and one output.
    pub fn new(name: &'static str, accumulator: ElemType, output: Output) -> Self {
        Self {
            name,
            accumulator,
            slots: smallvec![accumulator],
            outputs: smallvec![output],
            inputs: 1,
            needs_elements: false,
            needs_positions: false,
            resumable: false,
            commutative: true,
            params: Params::default(),
            members: Vec::new(),
            wiring: None,
            opaque: false,
            code: None,
            monoid: None,
            traits: CodeTraits::default(),
        }
    }

    /// A sum or a product: floats return their own type, and integers wrap at 64 bits.
    pub fn total(name: &'static str, types: &Types) -> Self {
        let result = if types.input.is_float() { types.input } else { types.total() };
        Self::new(name, types.total(), Output::Wrapping(result)).resumable()
    }

    /// A float statistic, in the input's type, or in `f32` for integers.
    pub fn float(name: &'static str, types: &Types) -> Self {
        Self::new(name, types.float(), Output::Value(types.float_result()))
    }

    /// As [`Self::float`], but integer input is an error.
    pub fn float_only(name: &'static str, types: &Types) -> Result<Self> {
        match types.input {
            dtype if dtype.is_float() => Ok(Self::float(name, types)),
            dtype => Err(Error::FloatOnly { op: name, dtype }),
        }
    }

    /// An op that returns one of its elements, and so has no answer for none.
    pub fn selection(name: &'static str, types: &Types) -> Self {
        Self::new(name, types.widened(), Output::Value(types.input)).needs_elements()
    }

    /// Replaces the slots.
    pub fn slots(self, slots: impl IntoIterator<Item = ElemType>) -> Self {
        Self { slots: slots.into_iter().collect(), ..self }
    }

    /// Replaces the outputs.
    pub fn outputs(self, outputs: impl IntoIterator<Item = Output>) -> Self {
        Self { outputs: outputs.into_iter().collect(), ..self }
    }

    /// Sets the number of input tensors, which broadcast together.
    pub fn inputs(self, inputs: usize) -> Self {
        Self { inputs, ..self }
    }

    /// Makes an empty axis an error.
    pub fn needs_elements(self) -> Self {
        Self { needs_elements: true, ..self }
    }

    /// Has the engine compute positions, as it does anyway for code that reads them.
    pub fn needs_positions(self) -> Self {
        Self { needs_positions: true, ..self }
    }

    /// Allows `accumulate_into`, if the op is a [`MonoidFold`](super::MonoidFold) whose output is
    /// its total.
    pub fn resumable(self) -> Self {
        Self { resumable: true, ..self }
    }

    /// Declares that `combine(a, b)` need not equal `combine(b, a)`. The engine then always passes
    /// the state of the earlier elements first.
    pub fn non_commutative(self) -> Self {
        // Positions are what tells the engine the order of several axes, or of partial results.
        Self { commutative: false, needs_positions: true, ..self }
    }

    /// Sets the run-time parameters, which [`param`](super::param()) reads. Changing their values
    /// compiles no new kernel.
    pub fn params(self, params: impl IntoIterator<Item = f64>) -> Self {
        Self { params: Params(params.into_iter().collect()), ..self }
    }

    /// Its own parameters, and then those of its members, each with the type that it is passed in.
    pub fn all_params(&self) -> Vec<(f64, ElemType)> {
        let own = self.params.0.iter().map(|&param| (param, self.accumulator));
        own.chain(self.members.iter().flat_map(Self::all_params)).collect()
    }

    /// Its name, or the names of the ops and maps that it is made of.
    pub fn full_name(&self) -> String {
        let members: Vec<_> = self.named_members().iter().map(Self::full_name).collect();
        if members.len() > 1 {
            format!("({})", members.join(", "))
        } else {
            members.into_iter().next().unwrap_or(self.name.into())
        }
    }

    /// Its own accumulator type, and those of all that it is made of.
    #[doc(hidden)]
    pub fn accumulators(&self) -> Vec<ElemType> {
        self.members.iter().flat_map(Self::accumulators).chain([self.accumulator]).collect()
    }

    fn named_members(&self) -> &[Self] {
        if self.opaque { &[] } else { &self.members }
    }

    /// Says that `monoid` combines each slot.
    pub(crate) fn combined_by(self, monoid: Monoid) -> Self {
        Self { monoid: Some(monoid), ..self }
    }

    /// The combiner of a state that is one slot under a monoid, which hardware can merge itself.
    pub(crate) fn native_combiner(&self) -> Option<Combiner> {
        match (self.monoid, &self.slots[..]) {
            (Some(monoid), &[slot]) => Some(Combiner::Monoid(monoid, slot)),
            _ => None,
        }
    }

    /// Whether it, or anything that it is made of, passes `test`.
    pub(crate) fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.members.iter().any(|member| member.any(test))
    }

    /// The innermost op that passes `test`, to name in an error; or else this one.
    #[doc(hidden)]
    pub fn culprit(&self, test: &impl Fn(&Self) -> bool) -> &Self {
        let mut members = self.named_members().iter();
        members.find(|member| test(member)).map_or(self, |member| member.culprit(test))
    }

    /// The innermost op that gives output `at`, to name in an error.
    #[doc(hidden)]
    pub fn giver_of(&self, mut at: usize) -> &Self {
        if self.named_members().iter().flat_map(|member| &member.outputs).eq(&self.outputs) {
            for member in &self.members {
                match at.checked_sub(member.outputs.len()) {
                    Some(later) => at = later,
                    None => return member.giver_of(at),
                }
            }
        }
        self
    }

    /// Whether `other` runs the same code with the same parameters.
    #[doc(hidden)]
    pub fn is_same_op(&self, other: &Self) -> bool {
        let bits = |param: &f64| param.to_bits();
        (self.code, self.members.len()) == (other.code, other.members.len())
            && self.params.0.iter().map(bits).eq(other.params.0.iter().map(bits))
            && self.members.iter().zip(&other.members).all(|(own, other)| own.is_same_op(other))
    }

    /// The signature of an adapter with `code` around this op, before the adapter's changes.
    pub(crate) fn wrapped(self, code: Code) -> Self {
        let (params, traits, opaque) = Default::default();
        Self { params, traits, opaque, members: vec![self.clone()], code: Some(code), ..self }
    }

    /// Whether it does next to nothing for each element, so that its loads decide its speed.
    #[doc(hidden)]
    pub fn is_light(&self) -> bool {
        self.monoid.is_some()
    }

    /// Whether any of its code reads [`Item::index`](super::Item::index).
    #[doc(hidden)]
    pub fn reads_index(&self) -> bool {
        self.any(&|part| part.traits.reads_index)
    }

    /// Whether any of its code has a branch.
    #[doc(hidden)]
    pub fn branches(&self) -> bool {
        self.any(&|part| part.traits.branches)
    }

    /// Whether its result depends on how additions are grouped.
    #[doc(hidden)]
    pub fn rounds(&self) -> bool {
        self.slots.iter().any(ElemType::is_float)
    }

    /// The bytes in one lane of the state.
    pub fn state_bytes(&self) -> usize {
        self.slots.iter().map(ElemType::size).sum()
    }
}
