//! Treating NaNs as absent. The state is that of the op, and then the number of elements that count.

use cubefold_tile::{StateExpand, monoid};

use crate::contract::call::members;
use crate::contract::code::Code;
use crate::contract::prelude::*;
use crate::contract::{HasCode, Mask, SkipNan, frame, signature_of};

impl<F: Op> HasCode for SkipNan<F> {}

impl<F: Op> Op for SkipNan<F> {
    type Outputs = F::Outputs;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let code = Code {
            identity: identity::expand,
            lift: lift::expand,
            combine: combine::expand,
            absorb: absorb::expand,
            finish,
            ..Code::of_members::<SkipNan<()>>()
        };
        let mut signature = signature_of(&self.0, types)?.wrapped(code);
        signature.slots.push(types.index);
        Ok(Signature { resumable: false, monoid: None, ..signature })
    }
}

#[cube]
fn identity() -> State {
    members::identity().and(Indices::new(Index::from_int(0)))
}

#[cube]
fn lift(item: &Item) -> State {
    let counted = members::lift(item).and(Indices::new(Index::from_int(1)));
    counted.or_else(is_present(item), &identity())
}

#[cube]
fn combine(a: &State, b: &State) -> State {
    members::combine(a, b).and(count(a) + count(b))
}

#[cube]
fn absorb(state: &State, tile: &Sequence<Item>, outer: &Sequence<Mask>) -> State {
    let nested = outer.len().comptime() > 0;
    let (one, zero) = (Indices::new(Index::from_int(1)), Indices::new(Index::from_int(0)));
    let mut masks = Sequence::new();
    let mut counts = Sequence::new();
    #[unroll]
    for at in 0..tile.len() {
        let present = is_present(tile.index(at));
        let present = if comptime!(nested) { present.vec_and(outer[at]) } else { present };
        masks.push(present);
        counts.push(select_many(present, one, zero));
    }
    let total = monoid::fold::<Index, Width>(Monoid::Sum, count(state), &counts);
    members::absorb(state, tile, &masks).and(total)
}

fn finish(scope: &Scope, state: &StateExpand, _: NativeExpand<Indices>) -> StateExpand {
    let outer = std::mem::replace(&mut frame::notes(scope).skips_nan, true);
    let outputs = members::finish::expand(scope, state, count::expand(scope, state));
    frame::notes(scope).skips_nan = outer;
    outputs
}

#[cube]
fn count(state: &State) -> Indices {
    let slots = state.slots().comptime();
    state.get::<Index, Width>(comptime!(slots - 1))
}

#[cube]
fn is_present(item: &Item) -> Mask {
    let mut absent = Vector::new(false);
    #[unroll]
    for at in 0..item.inputs.slots() {
        absent = absent.or(order::is_nan::<Input, Width>(item.raw_input(at)));
    }
    !absent
}
