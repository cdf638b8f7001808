//! The trait of an op, and how its two halves come together.

use cubefold_tile::Monoid;

use super::arity::Arity;
use super::code::Code;
use super::fold::Fold;
use super::map::Map;
use super::rehearsal::rehearse;
use super::signature::Signature;
use super::slots::SlotTypes;
use super::types::Types;
use crate::dtype::F64;
use crate::{Error, Result};

/// A reduction that can be planned and run.
pub trait Op: HasCode + Sized {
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

/// `F` over the elements that are not NaN in any input that it reads; see [`Op::skip_nan`].
///
/// With none left, an op that has no answer for no elements gives NaN, and the first index of its
/// row or segment.
#[derive(Clone, Copy, Debug)]
pub struct SkipNan<F>(pub F);

/// `F` of a map of the inputs, with no temporary; see [`Op::of`].
#[derive(Clone, Copy, Debug)]
pub struct MapInput<F, M>(pub F, pub M);

/// A map of the results of `F`, as one float output; see [`Op::then`].
#[derive(Clone, Copy, Debug)]
pub struct MapOutput<F, M>(pub F, pub M);

/// Any fold, or a built-in op whose signature brings the code of other ops.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no kernel code",
    note = "write `#[op] impl MonoidFold for {Self}`, or `#[op] impl TypedFold` for a state of several slots"
)]
pub trait HasCode: 'static {
    /// Its own code, and the monoid that combines its one slot.
    fn code() -> Option<(Code, Option<Monoid>)> {
        None
    }
}

#[diagnostic::do_not_recommend]
impl<F: Fold> HasCode for F {
    fn code() -> Option<(Code, Option<Monoid>)> {
        Some((Code::of::<F>(), F::NATIVE))
    }
}

/// The checked signature of `op`, with its code, for the first of the inputs and outputs in `types`.
pub(crate) fn signature_of<F: Op>(op: &F, types: &Types) -> Result<Signature> {
    let types = types.writing(0, F::Outputs::COUNT).reading(1);
    let Some((code, monoid)) = F::code() else { return op.signature(&types) };
    within_device_math(&types, |types| {
        let mut signature = op.signature(types)?;
        if signature.inputs > 1 {
            signature = op.signature(&types.reading(signature.inputs))?;
        }
        check_declared(&signature, F::Outputs::COUNT)?;
        rehearse(implemented(signature, code, monoid, types), types)
    })
}

fn check_declared(signature: &Signature, results: usize) -> Result<()> {
    let outputs = signature.outputs.len();
    let mistake = if outputs != results {
        format!(
            "returns {results} tensors by its `type Outputs`, but declares {outputs}; make it agree \
             with `Signature::outputs`"
        )
    } else if signature.slots.is_empty() {
        "has no slots; list at least one in `Signature::slots`".into()
    } else {
        return Ok(());
    };
    Err(Error::BadOp { op: signature.name, mistake })
}

/// `signature` with `code` as its own. The slot of a `monoid` has the type that it is combined in.
fn implemented(
    signature: Signature,
    code: Code,
    monoid: Option<Monoid>,
    types: &Types,
) -> Signature {
    let signature = Signature { code: Some(code), members: Vec::new(), ..signature };
    if let Some(list) = code.slots {
        let mut slots = Vec::new();
        list(SlotTypes { accumulator: signature.accumulator, index: types.index }, &mut slots);
        return signature.slots(slots);
    }
    let Some(monoid) = monoid else { return signature };
    let slot = monoid.working_type(signature.accumulator);
    signature.slots([slot]).combined_by(monoid)
}

/// What `describe` gives, but not widened to `f64` if the device lacks a function of it there.
pub(crate) fn within_device_math(
    types: &Types,
    describe: impl Fn(&Types) -> Result<Signature>,
) -> Result<Signature> {
    let signature = describe(types)?;
    let lacks = signature.traits.calls_functions && !types.call.f64_functions;
    if lacks && signature.accumulator == F64 {
        describe(&types.without_f64())
    } else {
        Ok(signature)
    }
}
