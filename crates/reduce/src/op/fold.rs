//! The kernel side of an op.
//!
//! `#[cube]` cannot expand a trait's default methods, so these traits spell out the `__expand`
//! half that the macro would write. Implement them with an ordinary `#[cube] impl`.

use cubecl::prelude::*;
use cubefold_tile::{Combiner, Monoid, State, StateExpand, Width, monoid};

use super::{Acc, Indices, Item, ItemExpand, Lanes};

/// A fold over a [`State`] of a few slots, lane by lane.
///
/// The engine may combine states in any order and grouping, so `combine` must be associative and
/// commutative; an op that needs order keeps [`Item::index`] in its state.
pub trait Fold: 'static {
    /// The monoid, if the state is one accumulator combined by one.
    const NATIVE: Option<Monoid> = None;

    /// The state of no elements.
    fn identity() -> State;

    /// The state of one element.
    fn lift(item: &Item) -> State;

    /// The state of the elements of both `a` and `b`.
    fn combine(a: &State, b: &State) -> State;

    /// `state` with several more elements, in ascending order of position. Override it where a
    /// tile is cheaper than its elements one by one.
    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        lift_and_combine::<Self>(state, tile)
    }

    /// The outputs, one slot each, given the number of elements reduced. By default, the state.
    fn finish(state: &State, _count: Indices) -> State {
        state.clone()
    }

    #[doc(hidden)]
    fn __expand_identity(scope: &Scope) -> StateExpand;

    #[doc(hidden)]
    fn __expand_lift(scope: &Scope, item: &ItemExpand) -> StateExpand;

    #[doc(hidden)]
    fn __expand_combine(scope: &Scope, a: &StateExpand, b: &StateExpand) -> StateExpand;

    #[doc(hidden)]
    fn __expand_absorb(
        scope: &Scope,
        state: &StateExpand,
        tile: &SequenceExpand<Item>,
    ) -> StateExpand {
        lift_and_combine::expand::<Self>(scope, state, tile)
    }

    #[doc(hidden)]
    fn __expand_finish(_: &Scope, state: &StateExpand, _: NativeExpand<Indices>) -> StateExpand {
        state.clone()
    }
}

/// How the states of `F` merge, when it accumulates in `accumulator`.
pub fn combiner<F: Fold + ?Sized>(accumulator: ElemType) -> Combiner {
    match F::NATIVE {
        Some(monoid) => Combiner::Monoid(monoid, monoid.working_type(accumulator)),
        None => Combiner::custom::<std::marker::PhantomData<F>>(
            F::__expand_identity,
            F::__expand_combine,
        ),
    }
}

#[cube]
pub(crate) fn lift_and_combine<F: Fold + ?Sized>(state: &State, tile: &Sequence<Item>) -> State {
    let mut lifted = Sequence::new();
    #[unroll]
    for at in 0..tile.len() {
        lifted.push(F::lift(tile.index(at)));
    }
    let accumulator = elem_type_of::<Acc>().comptime();
    state.combine_all(&lifted, comptime!(combiner::<F>(accumulator)))
}

/// A fold that maps each element and combines the results with a [`Monoid`].
pub trait MonoidFold: 'static {
    /// How mapped elements combine.
    const MONOID: Monoid;

    /// What one element contributes.
    fn map(item: &Item) -> Lanes;

    /// The output, given the number of elements reduced. By default, the total.
    fn conclude(total: Lanes, _count: Indices) -> Lanes {
        total
    }

    #[doc(hidden)]
    fn __expand_map(scope: &Scope, item: &ItemExpand) -> NativeExpand<Lanes>;

    #[doc(hidden)]
    fn __expand_conclude(
        _: &Scope,
        total: NativeExpand<Lanes>,
        _: NativeExpand<Indices>,
    ) -> NativeExpand<Lanes> {
        total
    }
}

#[cube]
impl<M: MonoidFold> Fold for M {
    const NATIVE: Option<Monoid> = Some(M::MONOID);

    fn identity() -> State {
        let define!(Slot) = monoid::working_type::<Acc>(M::MONOID);
        State::of(monoid::identity::<Slot, Width>(M::MONOID))
    }

    fn lift(item: &Item) -> State {
        monoid_state(M::map(item), M::MONOID)
    }

    fn combine(a: &State, b: &State) -> State {
        let define!(Slot) = monoid::working_type::<Acc>(M::MONOID);
        State::of(monoid::combine::<Slot, Width>(M::MONOID, a.get(0usize), b.get(0usize)))
    }

    fn finish(state: &State, count: Indices) -> State {
        let define!(Slot) = monoid::working_type::<Acc>(M::MONOID);
        State::of(M::conclude(
            monoid::decode::<Acc, Slot, Width>(M::MONOID, state.get(0usize)),
            count,
        ))
    }
}

/// The state of a [`MonoidFold`] whose total so far is `total`.
#[cube]
pub(crate) fn monoid_state(total: Lanes, #[comptime] monoid: Monoid) -> State {
    let define!(Slot) = monoid::working_type::<Acc>(monoid);
    State::of(monoid::encode::<Acc, Slot, Width>(monoid, total))
}
