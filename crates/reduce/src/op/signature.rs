//! The host side of an op: its types and what it needs.

use cubecl::ir::ElemType;
use smallvec::{SmallVec, smallvec};

use super::{Arity, Fold};
use crate::adapt::{Map, MapInput, MapOutput, SkipNan};
use crate::dtype::{self, F32, F64, I32, I64, U32, U64};
use crate::{Error, Result};

/// A reduction that can be planned and run.
pub trait Op: Fold + Sized {
    /// How many tensors it returns: [`One`](super::One), [`Two`](super::Two) or a longer tuple.
    type Outputs: Arity;

    /// Its types for this input, or why it has none.
    fn signature(&self, types: &Types) -> Result<Signature>;

    /// This op over the elements that are not NaN.
    fn skip_nan(self) -> SkipNan<Self> {
        SkipNan(self)
    }

    /// This op over `map` of the inputs, which broadcast together: `Sum.of(Product)`.
    fn of<M: Map>(self, map: M) -> MapInput<Self, M> {
        MapInput(self, map)
    }

    /// `map` of this op's results: `Var::population().then(Rsqrt { epsilon })`.
    fn then<M: Map>(self, map: M) -> MapOutput<Self, M> {
        MapOutput(self, map)
    }
}

/// The signature of `op`, with the slot of a monoid in the type that it is combined in.
pub(crate) fn signature_of<F: Op>(op: &F, types: &Types) -> Result<Signature> {
    let signature = op.signature(types)?;
    let slot = F::NATIVE.map(|monoid| monoid.working_type(signature.accumulator));
    Ok(if slot.is_some() { signature.slots(slot) } else { signature })
}

/// The types of a request, from which an op derives its [`Signature`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Types {
    /// The element type of the input; with several, the widest.
    pub input: ElemType,
    /// The accumulator that the caller chose. The helpers below honour it where it suits.
    pub accumulator: Option<ElemType>,
    /// The output type that the caller chose.
    pub output: Option<ElemType>,
    /// The type of [`Index`](super::Index).
    pub index: ElemType,
}

impl Types {
    /// The input type with at least 32 bits: the accumulator of an op that selects.
    pub fn widened(&self) -> ElemType {
        dtype::widened(self.input)
    }

    /// A float accumulator: `f32`, or `f64` for `f64` input.
    pub fn float(&self) -> ElemType {
        let natural = if self.input.is_float() { self.widened() } else { F32 };
        self.accumulator.filter(|chosen| chosen.is_float()).unwrap_or(natural)
    }

    /// The result type of a float op: the input's own, or `f32` for integers.
    pub fn float_result(&self) -> ElemType {
        if self.input.is_float() { self.input } else { self.float() }
    }

    /// The accumulator of a sum or a product: [`Self::float`] for floats, and for integers 64
    /// bits, or 32 when the output has no more.
    pub fn total(&self) -> ElemType {
        if self.input.is_float() {
            return self.float();
        }
        let narrow = self.output.is_some_and(|output| output.is_int() && output.size() <= 4);
        self.accumulator.unwrap_or(match (self.input.is_signed_int(), narrow) {
            (true, true) => I32,
            (true, false) => I64,
            (false, true) => U32,
            (false, false) => U64,
        })
    }
}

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
    pub(crate) params: Params,
    /// The ops that it is made of.
    pub(crate) members: Vec<Signature>,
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
            params: Params::default(),
            members: Vec::new(),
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

    /// Makes an empty axis an error.
    pub fn needs_elements(self) -> Self {
        Self { needs_elements: true, ..self }
    }

    /// Has the engine compute positions.
    pub fn needs_positions(self) -> Self {
        Self { needs_positions: true, ..self }
    }

    /// Allows `accumulate_into`. Only for a [`MonoidFold`](super::MonoidFold) whose output is its
    /// total.
    pub fn resumable(self) -> Self {
        Self { resumable: true, ..self }
    }

    /// Sets the run-time parameters, which [`param`](super::param()) reads. Changing their values
    /// compiles no new kernel.
    pub fn params(self, params: impl IntoIterator<Item = f64>) -> Self {
        Self { params: Params(params.into_iter().collect()), ..self }
    }

    /// Its own parameters, and then those of the ops that it is made of.
    pub fn all_params(&self) -> Vec<f64> {
        self.params
            .0
            .iter()
            .copied()
            .chain(self.members.iter().flat_map(Self::all_params))
            .collect()
    }

    /// Its name, or the names of the ops that it is made of.
    pub fn full_name(&self) -> String {
        let members: Vec<_> = self.members.iter().map(Self::full_name).collect();
        if members.len() > 1 {
            format!("({})", members.join(", "))
        } else {
            members.into_iter().next().unwrap_or(self.name.into())
        }
    }

    /// The type that parameters reach the kernel in: `f64` if any part of the op computes in it.
    pub fn param_type(&self) -> ElemType {
        if self.accumulators().any(|dtype| dtype == F64) { F64 } else { F32 }
    }

    /// Its own accumulator type, and those of the ops that it is made of.
    pub(crate) fn accumulators(&self) -> impl Iterator<Item = ElemType> {
        let members: Vec<_> = self.members.iter().flat_map(Self::accumulators).collect();
        members.into_iter().chain([self.accumulator])
    }

    /// The signature of an adapter whose first member is this op, before the adapter's changes.
    pub(crate) fn wrapped(self) -> Self {
        Self { params: Params::default(), members: vec![self.clone()], ..self }
    }

    /// Whether its result depends on how additions are grouped.
    pub(crate) fn rounds(&self) -> bool {
        self.slots.iter().any(ElemType::is_float)
    }

    /// The bytes in one lane of the state.
    pub fn state_bytes(&self) -> usize {
        self.slots.iter().map(ElemType::size).sum()
    }
}
