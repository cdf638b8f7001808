//! Element-wise maps fused into the read and the write.

use crate::op::prelude::*;
use crate::op::{ItemExpand, Member, enter_member, leave_member, signature_of};

/// An element-wise function of one or more values. Implement it with `#[cube] impl`.
///
/// [`Op::of`] applies it to the inputs as they are read, and [`Op::then`] to an op's results as
/// they are written.
pub trait Map: Sized + 'static {
    /// How many values it takes: input tensors, or results.
    const INPUTS: usize = 1;

    /// Whether it computes in floats even on integers, which otherwise stay 64-bit integers.
    const FLOAT: bool = false;

    /// Its run-time parameters, which [`param()`] reads.
    const PARAMS: fn(&Self) -> Vec<f64> = |_| Vec::new();

    /// The value for [`Item::input`] 0, 1, and so on.
    fn apply(item: &Item) -> Lanes;

    #[doc(hidden)]
    fn __expand_apply(scope: &Scope, item: &ItemExpand) -> NativeExpand<Lanes>;
}

/// A map is the second member of its adapter, so that it has its own type and parameters.
fn adapter<M: Map>(inner: Signature, map: &M, accumulator: ElemType) -> Signature {
    let mut signature = inner.wrapped();
    let own = Signature::new("map", accumulator, Output::Flag).outputs([]).slots([]);
    signature.members.push(own.params(M::PARAMS(map)));
    signature
}

#[cube]
fn apply<M: Map>(item: &Item) -> Item {
    enter_member(1usize);
    let inputs = State::of(M::apply(item));
    leave_member();
    Item { inputs, index: item.index }
}

/// `F` of a map of the inputs, with no temporary; see [`Op::of`].
#[derive(Clone, Copy, Debug)]
pub struct MapInput<F, M>(pub F, pub M);

impl<F: Op, M: Map> Op for MapInput<F, M> {
    type Outputs = F::Outputs;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let computed = if M::FLOAT { types.float() } else { types.total() };
        // A result keeps the type of half-precision inputs, though the map works in more.
        let input =
            if computed.is_float() && computed == types.widened() { types.input } else { computed };
        let inner = signature_of(&self.0, &Types { input, ..*types })?;
        if inner.inputs != 1 {
            return Err(Error::OperandCount {
                op: inner.name,
                what: "inputs",
                expected: inner.inputs,
                got: 1,
            });
        }
        Ok(Signature { inputs: M::INPUTS, ..adapter(inner, &self.1, computed) })
    }
}

#[cube]
impl<F: Fold, M: Map> Fold for MapInput<F, M> {
    const NATIVE: Option<Monoid> = F::NATIVE;

    fn identity() -> State {
        Member::<F>::identity()
    }

    fn lift(item: &Item) -> State {
        Member::<F>::lift(&apply::<M>(item))
    }

    fn combine(a: &State, b: &State) -> State {
        Member::<F>::combine(a, b)
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        let mut mapped = Sequence::new();
        #[unroll]
        for at in 0..tile.len() {
            mapped.push(apply::<M>(tile.index(at)));
        }
        Member::<F>::absorb(state, &mapped)
    }

    fn finish(state: &State, count: Indices) -> State {
        Member::<F>::finish(state, count)
    }
}

/// A map of the results of `F`, as one float output; see [`Op::then`].
#[derive(Clone, Copy, Debug)]
pub struct MapOutput<F, M>(pub F, pub M);

impl<F: Op, M: Map> Op for MapOutput<F, M> {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let inner = signature_of(&self.0, &Types { output: None, ..*types })?;
        if inner.outputs.len() != M::INPUTS {
            return Err(Error::OperandCount {
                op: "map",
                what: "results",
                expected: M::INPUTS,
                got: inner.outputs.len(),
            });
        }
        let signature =
            adapter(inner, &self.1, types.float()).outputs([Output::Value(types.float_result())]);
        Ok(Signature { resumable: false, ..signature })
    }
}

#[cube]
impl<F: Fold, M: Map> Fold for MapOutput<F, M> {
    const NATIVE: Option<Monoid> = F::NATIVE;

    fn identity() -> State {
        Member::<F>::identity()
    }

    fn lift(item: &Item) -> State {
        Member::<F>::lift(item)
    }

    fn combine(a: &State, b: &State) -> State {
        Member::<F>::combine(a, b)
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        Member::<F>::absorb(state, tile)
    }

    fn finish(state: &State, count: Indices) -> State {
        apply::<M>(&Item { inputs: Member::<F>::finish(state, count), index: count }).inputs
    }
}
