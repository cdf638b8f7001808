//! A sum that lets a test watch its kernels being built, or break them.

use cubefold_kernels::op::prelude::*;

/// Each method is called while a kernel is built, and says whether that kernel is to fail.
pub trait Probe: Send + Sync + 'static {
    const NAME: &str;

    fn at_tile(len: usize) -> bool;

    fn at_finish() -> bool {
        false
    }
}

#[derive(Clone, Debug)]
pub struct ProbedSum<P>(pub P);

impl<P: Probe> Op for ProbedSum<P> {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float(P::NAME, types))
    }
}

#[cube]
fn fail() {
    intrinsic!(|scope| scope.push_error("this kernel is broken on purpose"))
}

#[cube]
impl<P: Probe> Fold for ProbedSum<P> {
    fn identity() -> State {
        State::of(number(0.0))
    }

    fn lift(item: &Item) -> State {
        State::of(item.value())
    }

    fn combine(a: &State, b: &State) -> State {
        State::of(a.value(0usize) + b.value(0usize))
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        let len = tile.len().comptime();
        if comptime!(P::at_tile(len)) {
            fail();
        }
        let mut total = state.value(0usize);
        #[unroll]
        for at in 0..len {
            total += tile.index(at).value();
        }
        State::of(total)
    }

    fn finish(state: &State, _count: Indices) -> State {
        if comptime!(P::at_finish()) {
            fail();
        }
        state.clone()
    }
}
