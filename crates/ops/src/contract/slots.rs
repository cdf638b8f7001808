//! Structs of named slots, and the untyped [`State`] that the engine moves them as.

use cubecl::prelude::*;
use cubefold_tile::{State, StateExpand, Width, order};

use super::item::{Acc, Bits, Index, Key, Mask};
use crate::dtype;

/// The types that those of the slots follow from.
#[derive(Clone, Copy)]
pub struct SlotTypes {
    pub(crate) accumulator: ElemType,
    pub(crate) index: ElemType,
}

/// What a [`TypedFold`](super::TypedFold) keeps or gives: `Lanes`, `Keys`, `Indices`, a tuple of
/// up to four, or a struct marked `#[state]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a part of an op's state or results",
    note = "use `Lanes`, `Keys` or `Indices`, or mark a struct of them `#[state]`"
)]
pub trait Slots: CubeType {
    #[doc(hidden)]
    fn list(types: SlotTypes, slots: &mut Vec<ElemType>);

    #[doc(hidden)]
    fn pack(scope: &Scope, value: &Self::ExpandType, state: &mut StateExpand);

    #[doc(hidden)]
    fn unpack(scope: &Scope, state: &StateExpand, next: &mut usize) -> Self::ExpandType;
}

macro_rules! one_slot {
    ($scalar:ty, $dtype:expr) => {
        impl Slots for Vector<$scalar, Width> {
            fn list(types: SlotTypes, slots: &mut Vec<ElemType>) {
                let dtype: fn(SlotTypes) -> ElemType = $dtype;
                slots.push(dtype(types));
            }

            fn pack(scope: &Scope, value: &Self::ExpandType, state: &mut StateExpand) {
                state.__expand_push_method(scope, *value);
            }

            fn unpack(scope: &Scope, state: &StateExpand, next: &mut usize) -> Self::ExpandType {
                *next += 1;
                state.__expand_get_method::<$scalar, Width>(scope, *next - 1)
            }
        }
    };
}

one_slot!(Acc, |types| types.accumulator);
one_slot!(Key, |types| order::key_type(types.accumulator));
one_slot!(Bits, |types| dtype::unsigned(order::key_type(types.accumulator)));
one_slot!(Index, |types| types.index);

macro_rules! tuple_of_slots {
    ($($member:ident $at:tt),*) => {
        impl<$($member: Slots),*> Slots for ($($member,)*) {
            fn list(types: SlotTypes, slots: &mut Vec<ElemType>) {
                $($member::list(types, slots);)*
            }

            fn pack(scope: &Scope, value: &Self::ExpandType, state: &mut StateExpand) {
                $($member::pack(scope, &value.$at, state);)*
            }

            fn unpack(scope: &Scope, state: &StateExpand, next: &mut usize) -> Self::ExpandType {
                ($($member::unpack(scope, state, next),)*)
            }
        }
    };
}

tuple_of_slots!(A 0, B 1);
tuple_of_slots!(A 0, B 1, C 2);
tuple_of_slots!(A 0, B 1, C 2, D 3);

#[cube]
pub(crate) fn pack<S: Slots>(value: &S) -> State {
    intrinsic!(|scope| {
        let mut state = State::__expand_empty(scope);
        S::pack(scope, value, &mut state);
        state
    })
}

#[cube]
pub(crate) fn unpack<S: Slots>(state: &State) -> S {
    intrinsic!(|scope| S::unpack(scope, state, &mut 0))
}

/// The state `a` in the lanes where `keep` holds, and `b` in the rest.
#[cube]
pub fn select_state<S: Slots>(keep: Mask, a: &S, b: &S) -> S {
    unpack::<S>(&pack::<S>(a).or_else(keep, &pack::<S>(b)))
}
