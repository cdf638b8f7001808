//! The kernel side of an op.
//!
//! `#[cube]` cannot expand a trait's default methods, so these traits spell out the `__expand`
//! half that the macro would write. Implement them with `#[op] impl` or `#[cube] impl`.

use cubecl::prelude::*;
use cubefold_tile::{Combiner, Monoid, State, StateExpand, Width, monoid};

use super::code::{Code, Masks, Owner, Tile};
use super::frame::{self, unmarked};
use super::item::{Acc, Index, Indices, Item, ItemExpand, Lanes, Mask};

/// A fold over a [`State`] of a few slots, lane by lane.
///
/// The engine may combine states in any grouping, so `combine` must be associative. It must be
/// commutative too, unless the signature is [`non_commutative`](super::Signature::non_commutative).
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

    /// As [`Self::absorb`], but each item counts only in the lanes of its mask.
    #[doc(hidden)]
    fn absorb_masked(state: &State, tile: &Sequence<Item>, masks: &Sequence<Mask>) -> State {
        absorb_one_by_one::<Self>(state, tile, masks)
    }

    /// The state that finishes as `output`, for `accumulate_into`.
    #[doc(hidden)]
    fn resume(_output: Lanes) -> State {
        Self::identity()
    }

    #[doc(hidden)]
    fn __expand_absorb_masked(
        scope: &Scope,
        state: &StateExpand,
        tile: &SequenceExpand<Item>,
        masks: &SequenceExpand<Mask>,
    ) -> StateExpand {
        absorb_one_by_one::expand::<Self>(scope, state, tile, masks)
    }

    #[doc(hidden)]
    fn __expand_resume(scope: &Scope, _: NativeExpand<Lanes>) -> StateExpand {
        frame::notes(scope).concludes = true;
        Self::__expand_identity(scope)
    }

    #[doc(hidden)]
    fn __expand_identity(scope: &Scope) -> StateExpand {
        State::__expand_of(scope, unmarked(scope))
    }

    #[doc(hidden)]
    fn __expand_lift(scope: &Scope, _: &ItemExpand) -> StateExpand {
        State::__expand_of(scope, unmarked(scope))
    }

    #[doc(hidden)]
    fn __expand_combine(scope: &Scope, _: &StateExpand, _: &StateExpand) -> StateExpand {
        State::__expand_of(scope, unmarked(scope))
    }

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

impl Code {
    /// The code of `F`.
    pub(crate) fn of<F: Fold>() -> Self {
        let absorb = |scope: &Scope, state: &StateExpand, tile: &Tile, masks: &Masks| {
            if masks.len() == 0 {
                F::__expand_absorb(scope, state, tile)
            } else {
                F::__expand_absorb_masked(scope, state, tile, masks)
            }
        };
        Self {
            owner: Owner::of::<F>(),
            slots: None,
            identity: F::__expand_identity,
            lift: F::__expand_lift,
            combine: F::__expand_combine,
            absorb,
            finish: F::__expand_finish,
            resume: resume_from::expand::<F>,
        }
    }
}

#[cube]
fn resume_from<F: Fold>(output: &State) -> State {
    let define!(Held) = output.dtype(0usize);
    F::resume(Lanes::cast_from(output.get::<Held, Width>(0usize)))
}

/// How the states of `F`, the current op, merge.
#[cube]
#[allow(clippy::extra_unused_type_parameters, reason = "only its expansion uses `F`")]
fn combiner<F: Fold + ?Sized>() -> comptime_type!(Combiner) {
    intrinsic!(|scope| frame::current(scope).native_combiner().unwrap_or(Combiner::custom::<
        std::marker::PhantomData<F>,
    >(
        F::__expand_identity,
        F::__expand_combine
    )))
}

#[cube]
pub(super) fn lift_and_combine<F: Fold + ?Sized>(state: &State, tile: &Sequence<Item>) -> State {
    let mut lifted = Sequence::new();
    #[unroll]
    for at in 0..tile.len() {
        lifted.push(F::lift(tile.index(at)));
    }
    state.combine_all(&lifted, combiner::<F>())
}

#[cube]
pub(super) fn absorb_one_by_one<F: Fold + ?Sized>(
    state: &State,
    tile: &Sequence<Item>,
    masks: &Sequence<Mask>,
) -> State {
    let combiner = combiner::<F>().comptime();
    if comptime!(combiner.monoid().is_some()) {
        let mut lifted = Sequence::new();
        #[unroll]
        for at in 0..tile.len() {
            lifted.push(F::lift(tile.index(at)).or_else(masks[at], &F::identity()));
        }
        state.combine_all(&lifted, combiner)
    } else {
        // Other ops absorb an element more cheaply than they combine its state.
        let mut fresh = F::identity();
        #[unroll]
        for at in 0..tile.len() {
            let next = F::absorb(&fresh, &seq![tile.index(at).clone()]).or_else(masks[at], &fresh);
            fresh.assign(&next);
        }
        F::combine(state, &fresh)
    }
}

/// `tile` with `filler` in every input, in the lanes outside `masks`.
#[cube]
pub(crate) fn filled(
    tile: &Sequence<Item>,
    masks: &Sequence<Mask>,
    #[comptime] filler: i64,
) -> Sequence<Item> {
    let mut filled = Sequence::new();
    #[unroll]
    for at in 0..tile.len() {
        let item = tile.index(at);
        let mut fillers = State::empty();
        #[unroll]
        for input in 0..item.inputs.slots() {
            let define!(Element) = item.inputs.dtype(input);
            fillers.push(Vector::<Element, Width>::new(Element::from_int(filler)));
        }
        filled.push(Item { inputs: item.inputs.or_else(masks[at], &fillers), index: item.index });
    }
    filled
}

/// A fold that maps each element and combines the results with a [`Monoid`].
pub trait MonoidFold: 'static {
    /// How mapped elements combine.
    const MONOID: Monoid;

    /// Whether a fold can go on from what [`Self::conclude`] gives, though that is not the total.
    #[doc(hidden)]
    const CONCLUDES_IN_PLACE: bool = false;

    /// What one element contributes.
    fn map(item: &Item) -> Lanes;

    /// The output, given the number of elements reduced. By default, the total.
    fn conclude(total: Lanes, _count: Indices) -> Lanes {
        total
    }

    #[doc(hidden)]
    fn __expand_map(scope: &Scope, _: &ItemExpand) -> NativeExpand<Lanes> {
        unmarked(scope)
    }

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

    fn resume(output: Lanes) -> State {
        if comptime!(!M::CONCLUDES_IN_PLACE) {
            note_change(output, M::conclude(output, Indices::new(Index::from_int(1))));
        }
        monoid_state(output, M::MONOID)
    }
}

/// Notes whether `conclude` gave back anything but its very argument.
#[cube]
fn note_change(total: Lanes, concluded: Lanes) {
    intrinsic!(|scope| {
        frame::notes(scope).concludes |= total.read_value(scope) != concluded.read_value(scope)
    })
}

/// The state of a [`MonoidFold`] whose total so far is `total`.
#[cube]
fn monoid_state(total: Lanes, #[comptime] monoid: Monoid) -> State {
    let define!(Slot) = monoid::working_type::<Acc>(monoid);
    State::of(monoid::encode::<Acc, Slot, Width>(monoid, total))
}
