//! Folds whose state is a struct of named slots.

use std::marker::PhantomData;

use cubecl::prelude::*;
use cubefold_tile::State;

use super::code::Owner;
use super::fold::{Fold, absorb_one_by_one, lift_and_combine};
use super::item::{Indices, Item, ItemExpand, Mask};
use super::slots::{Slots, pack, unpack};

// What the code that the macros give refers to.
pub use cubefold_tile::StateExpand;

pub use super::code::Code;
pub use super::reduction::HasCode;
pub use super::slots::SlotTypes;

type Expanded<S> = <S as CubeType>::ExpandType;

/// A fold whose state is a struct marked `#[state]`. Implement it with `#[op] impl`.
///
/// The types of the slots follow from the struct. The engine may combine states in any grouping,
/// so `combine` must be associative. It must be commutative too, unless the signature is
/// [`non_commutative`](super::Signature::non_commutative).
pub trait TypedFold: Sized + 'static {
    /// What it keeps of the elements so far.
    type State: Slots;

    /// Its outputs: `Lanes` or `Indices` for one, and a tuple for several.
    type Results: Slots;

    /// The state of no elements.
    fn identity() -> Self::State;

    /// The state of one element.
    fn lift(item: &Item) -> Self::State;

    /// The state of the elements of both `a` and `b`.
    fn combine(a: &Self::State, b: &Self::State) -> Self::State;

    /// The outputs, given the number of elements reduced.
    fn finish(state: &Self::State, count: Indices) -> Self::Results;

    /// `state` with several more elements, in ascending order of position. Override it where a
    /// tile is cheaper than its elements one by one.
    fn absorb(state: &Self::State, tile: &Sequence<Item>) -> Self::State {
        unpack(&lift_and_combine::<Erased<Self>>(&pack(state), tile))
    }

    /// As [`Self::absorb`], but each item counts only in the lanes of its mask.
    #[doc(hidden)]
    fn absorb_masked(
        state: &Self::State,
        tile: &Sequence<Item>,
        masks: &Sequence<Mask>,
    ) -> Self::State {
        unpack(&absorb_one_by_one::<Erased<Self>>(&pack(state), tile, masks))
    }

    #[doc(hidden)]
    fn __expand_identity(scope: &Scope) -> Expanded<Self::State>;

    #[doc(hidden)]
    fn __expand_lift(scope: &Scope, item: &ItemExpand) -> Expanded<Self::State>;

    #[doc(hidden)]
    fn __expand_combine(
        scope: &Scope,
        a: &Expanded<Self::State>,
        b: &Expanded<Self::State>,
    ) -> Expanded<Self::State>;

    #[doc(hidden)]
    fn __expand_finish(
        scope: &Scope,
        state: &Expanded<Self::State>,
        count: NativeExpand<Indices>,
    ) -> Expanded<Self::Results>;

    #[doc(hidden)]
    fn __expand_absorb(
        scope: &Scope,
        state: &Expanded<Self::State>,
        tile: &SequenceExpand<Item>,
    ) -> Expanded<Self::State> {
        let state = pack::expand::<Self::State>(scope, state);
        let next = lift_and_combine::expand::<Erased<Self>>(scope, &state, tile);
        unpack::expand::<Self::State>(scope, &next)
    }

    #[doc(hidden)]
    fn __expand_absorb_masked(
        scope: &Scope,
        state: &Expanded<Self::State>,
        tile: &SequenceExpand<Item>,
        masks: &SequenceExpand<Mask>,
    ) -> Expanded<Self::State> {
        let state = pack::expand::<Self::State>(scope, state);
        let next = absorb_one_by_one::expand::<Erased<Self>>(scope, &state, tile, masks);
        unpack::expand::<Self::State>(scope, &next)
    }
}

/// The code of `F`, with the types of its slots.
pub fn code_of<F: TypedFold>() -> Code {
    Code { owner: Owner::of::<F>(), slots: Some(F::State::list), ..Code::of::<Erased<F>>() }
}

/// `F` on untyped states.
struct Erased<F>(PhantomData<F>);

#[cube]
impl<F: TypedFold> Fold for Erased<F> {
    fn identity() -> State {
        pack::<F::State>(&F::identity())
    }

    fn lift(item: &Item) -> State {
        pack::<F::State>(&F::lift(item))
    }

    fn combine(a: &State, b: &State) -> State {
        pack::<F::State>(&F::combine(&unpack::<F::State>(a), &unpack::<F::State>(b)))
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        pack::<F::State>(&F::absorb(&unpack::<F::State>(state), tile))
    }

    fn absorb_masked(state: &State, tile: &Sequence<Item>, masks: &Sequence<Mask>) -> State {
        pack::<F::State>(&F::absorb_masked(&unpack::<F::State>(state), tile, masks))
    }

    fn finish(state: &State, count: Indices) -> State {
        pack::<F::Results>(&F::finish(&unpack::<F::State>(state), count))
    }
}
