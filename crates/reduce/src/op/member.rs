//! Calling the op that an adapter wraps.

use std::marker::PhantomData;

use cubecl::prelude::*;
use cubefold_tile::State;

use super::{Fold, Indices, Item, enter_member, leave_member};

/// `F` as member `AT` of the current op: each call runs with that member's types and parameters.
pub(crate) struct Member<F, const AT: usize = 0>(PhantomData<F>);

#[cube]
impl<F: Fold, const AT: usize> Fold for Member<F, AT> {
    fn identity() -> State {
        enter_member(AT);
        left(F::identity())
    }

    fn lift(item: &Item) -> State {
        enter_member(AT);
        left(F::lift(item))
    }

    fn combine(a: &State, b: &State) -> State {
        enter_member(AT);
        left(F::combine(a, b))
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        enter_member(AT);
        left(F::absorb(state, tile))
    }

    fn finish(state: &State, count: Indices) -> State {
        enter_member(AT);
        left(F::finish(state, count))
    }
}

#[cube]
fn left(result: State) -> State {
    leave_member();
    result
}
