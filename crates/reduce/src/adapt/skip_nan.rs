//! Treating NaNs as absent.

use cubefold_tile::set_type;

use crate::op::prelude::*;
use crate::op::{Member, lift_and_combine, member_state, signature_of, undefined_when_empty};

/// `F` over the elements that are not NaN in any input; see [`Op::skip_nan`].
///
/// With none left, an op that has no answer for no elements gives NaN, and 0 for a position.
#[derive(Clone, Copy, Debug)]
pub struct SkipNan<F>(pub F);

impl<F: Op> Op for SkipNan<F> {
    type Outputs = F::Outputs;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let mut signature = signature_of(&self.0, types)?.wrapped();
        signature.slots.push(types.index);
        Ok(Signature { resumable: false, ..signature })
    }
}

/// The state is that of `F`, and then the number of elements that count.
#[cube]
impl<F: Fold> Fold for SkipNan<F> {
    fn identity() -> State {
        Member::<F>::identity().and(Indices::new(Index::from_int(0)))
    }

    fn lift(item: &Item) -> State {
        let present = Member::<F>::lift(item).and(Indices::new(Index::from_int(1)));
        Self::identity().or_else(is_absent(item), &present)
    }

    fn combine(a: &State, b: &State) -> State {
        Member::<F>::combine(&member_state(a, 0usize), &member_state(b, 0usize))
            .and(present(a) + present(b))
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        if comptime!(F::NATIVE.is_some()) {
            lift_and_combine::<Self>(state, tile)
        } else {
            // Other ops absorb an element more cheaply than they combine its state.
            let mut fresh = Self::identity();
            #[unroll]
            for at in 0..tile.len() {
                let item = tile.index(at);
                let inner = Member::<F>::absorb(&member_state(&fresh, 0usize), &seq![item.clone()]);
                let absorbed = inner.and(present(&fresh) + Indices::new(Index::from_int(1)));
                let next = fresh.or_else(is_absent(item), &absorbed);
                fresh.assign(&next);
            }
            Self::combine(state, &fresh)
        }
    }

    fn finish(state: &State, _count: Indices) -> State {
        let results = Member::<F>::finish(&member_state(state, 0usize), present(state));
        let none = present(state).equal(&Indices::new(Index::from_int(0)));
        let mut fallbacks = State::empty();
        #[unroll]
        for at in 0..results.slots() {
            let dtype = results.dtype(at).comptime();
            let undefined = comptime!(undefined_when_empty(at).is_some());
            set_type::<Input>(dtype);
            fallbacks.push(if comptime!(undefined && dtype.is_float()) {
                order::nan::<Input, Width>()
            } else if undefined {
                Vector::new(Input::from_int(0))
            } else {
                results.get::<Input, Width>(at)
            });
        }
        fallbacks.or_else(none, &results)
    }
}

#[cube]
fn present(state: &State) -> Indices {
    let slots = state.slots().comptime();
    state.get::<Index, Width>(comptime!(slots - 1))
}

#[cube]
fn is_absent(item: &Item) -> Vector<bool, Width> {
    let mut absent = Vector::new(false);
    #[unroll]
    for at in 0..item.inputs.slots() {
        absent = absent.or(order::is_nan::<Input, Width>(item.raw_input(at)));
    }
    absent
}
