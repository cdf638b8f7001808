//! The types of a request, as one op or one member of a tuple sees them.
//!
//! One rule keeps the parts of a composed op independent: each is typed from the inputs that it
//! reads and the outputs that it writes, and a choice may widen it but never narrows what it sees.

use cubecl::ir::ElemType;

use crate::dtype::{self, E4M3, E5M2, F16, F32, F64, I32, I64, TypeSet, U32, U64};

/// The most inputs of an op.
pub const MAX_INPUTS: usize = 8;
/// The most outputs of an op.
pub const MAX_OUTPUTS: usize = 8;

/// The types of a request, from which an op derives its [`Signature`](super::Signature).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Types {
    /// The element type of the input; with several, the widest.
    pub input: ElemType,
    /// The accumulator that the caller chose. The helpers below honour it where it suits.
    pub accumulator: Option<ElemType>,
    /// The type of the op's output, if the caller chose or gave it.
    pub output: Option<ElemType>,
    /// The type of [`Index`](super::Index).
    pub index: ElemType,
    #[doc(hidden)]
    pub call: CallTypes,
}

/// The rest of a request, which adapters hand on to their members.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallTypes {
    /// The type of each input. Past the last, the first repeats.
    pub inputs: [ElemType; MAX_INPUTS],
    /// The type of each output that the caller chose or gave.
    pub outputs: [Option<ElemType>; MAX_OUTPUTS],
    /// The type that a map computed the elements in, which may be wider than their own.
    pub mapped: Option<ElemType>,
    /// Whether the fold goes on from what the output holds.
    pub resumes: bool,
    /// The most elements in a cell.
    pub count: u64,
    /// The types that the device has.
    pub supported: TypeSet,
    /// Whether it has `exp`, `ln` and the like in `f64`.
    pub f64_functions: bool,
}

impl Types {
    /// The default types for any number of elements of `inputs`, on a device that has `supported`.
    #[doc(hidden)]
    pub fn new(inputs: &[ElemType], supported: TypeSet) -> Self {
        let input = inputs.first().copied().unwrap_or(F32);
        let call = CallTypes {
            inputs: std::array::from_fn(|at| inputs.get(at).copied().unwrap_or(input)),
            outputs: [None; MAX_OUTPUTS],
            mapped: None,
            resumes: false,
            count: u32::MAX.into(),
            supported,
            f64_functions: true,
        };
        Self { input, accumulator: None, output: None, index: U32, call }
    }

    /// The input type with at least 32 bits: the accumulator of an op that selects.
    pub fn widened(&self) -> ElemType {
        let held = self.output.filter(|_| self.call.resumes).map(dtype::widened);
        let wider = [held, self.call.mapped].into_iter().flatten();
        let wider = wider.filter(|&wider| dtype::holds(wider, self.input));
        wider.max_by_key(ElemType::size).unwrap_or(dtype::widened(self.input))
    }

    /// A float accumulator: `f32`, or `f64` where the input or the output is.
    pub fn float(&self) -> ElemType {
        let asks = [self.output, self.call.mapped].contains(&Some(F64)) && self.has(F64);
        let natural = if self.input == F64 || asks { F64 } else { F32 };
        self.chosen_float().unwrap_or(natural)
    }

    /// The result type of a float op: the input's own, or `f32` for integers.
    pub fn float_result(&self) -> ElemType {
        if self.input.is_float() { self.input } else { self.chosen_float().unwrap_or(F32) }
    }

    /// The accumulator of a sum or a product: [`Self::float`] for floats, and for integers 64
    /// bits, or 32 when the output has no more.
    pub fn total(&self) -> ElemType {
        if self.input.is_float() {
            return self.float();
        }
        let held = self.output.filter(|output| self.call.resumes && output.size() == 8);
        let natural = match (self.input.is_signed_int(), self.has_narrow_integer_output()) {
            (true, true) => I32,
            (true, false) => I64,
            (false, true) => U32,
            (false, false) => U64,
        };
        self.accumulator.or(held).unwrap_or(natural)
    }

    pub(crate) fn has(&self, dtype: ElemType) -> bool {
        self.call.supported.contains(dtype)
    }

    pub(crate) fn has_narrow_integer_output(&self) -> bool {
        self.output.is_some_and(|output| output.is_int() && output.size() <= 4)
    }

    fn chosen_float(&self) -> Option<ElemType> {
        self.accumulator.filter(ElemType::is_float)
    }

    /// [`Self::float`], or `f64` if the device has it and `f32` would round one of `values`.
    pub(crate) fn float_holding(&self, values: &[ElemType]) -> ElemType {
        let wide = |&value: &ElemType| value == F64 || value.is_int() && value.size() >= 4;
        let widens = values.iter().any(wide) && self.has(F64);
        self.chosen_float().unwrap_or(if widens { F64 } else { self.float() })
    }

    /// The type that the elements of input `at` arrive in, before they are widened.
    pub(crate) fn element(&self, at: usize) -> ElemType {
        self.call.mapped.unwrap_or(self.call.inputs[at])
    }

    /// Whether no sum of the float elements can overflow [`Self::float`].
    pub(crate) fn has_headroom(&self) -> bool {
        [E4M3, E5M2, F16].contains(&self.element(0))
            || self.float() == F64 && self.element(0) != F64
    }

    /// These types, for an op that reads the first `count` inputs.
    #[doc(hidden)]
    pub fn reading(&self, count: usize) -> Self {
        let inputs = self.call.inputs.into_iter().take(count);
        Self { input: inputs.reduce(dtype::common).unwrap_or(self.input), ..*self }
    }

    /// These types, for an op that writes the `count` outputs from `first`.
    pub(crate) fn writing(&self, first: usize, count: usize) -> Self {
        let own = |at| self.call.outputs.get(first + at).copied().flatten().filter(|_| at < count);
        let outputs = std::array::from_fn(own);
        let widest = outputs.into_iter().flatten().max_by_key(|&it| (it == F64, it.size()));
        Self { output: widest, call: CallTypes { outputs, ..self.call }, ..*self }
    }

    /// These types, on a device that is taken to have no `f64`.
    pub(crate) fn without_f64(&self) -> Self {
        let others = dtype::readable().filter(|&dtype| dtype != F64 && self.has(dtype));
        Self { call: CallTypes { supported: others.collect(), ..self.call }, ..*self }
    }
}
