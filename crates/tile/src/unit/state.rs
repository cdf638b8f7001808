//! The running state of a fold: a few vectors of equal width.

use cubecl::ir::interfaces::TypedExt;
use cubecl::prelude::*;

use crate::unit::{lanes, plane};

#[doc(hidden)]
pub struct SlotMarker;
#[doc(hidden)]
pub struct WidthMarker;

/// The element type of whichever slot is in hand.
pub(crate) type SlotType = DynamicScalar<SlotMarker>;

/// The number of lanes in the state that is being worked on.
///
/// It is set, while the kernel is built, before each call into a [`Combiner`](crate::Combiner).
pub type Width = DynamicSize<WidthMarker>;

pub(crate) type Slot = Vector<SlotType, Width>;

/// Sets [`Width`] for the code that follows.
#[cube]
pub fn set_width(#[comptime] width: usize) {
    intrinsic!(|scope| scope.register_size::<Width>(width))
}

/// Sets the launch-time type `T` for the code that follows.
#[cube]
pub fn set_type<T: Scalar>(#[comptime] dtype: ElemType) {
    intrinsic!(|scope| scope.register_type::<T>(dtype))
}

/// A few *slots*, each a vector with its own element type. Every lane is a state of its own.
///
/// A sum has one slot, an argmax two and a variance three. Shuffles, shared memory and spills
/// handle any state alike.
#[derive(CubeType, Clone)]
#[expand(derive(Clone))]
pub struct State {
    slots: Sequence<Slot>,
}

#[cube]
impl State {
    /// A state with no slots yet.
    pub fn empty() -> State {
        State { slots: Sequence::new() }
    }

    /// A state of one slot.
    pub fn of<T: Scalar, N: Size>(value: Vector<T, N>) -> State {
        State::empty().and::<T, N>(value)
    }

    /// This state with one more slot.
    pub fn and<T: Scalar, N: Size>(&self, value: Vector<T, N>) -> State {
        intrinsic!(|scope| {
            let mut state = self.clone();
            state.__expand_push_method(scope, value);
            state
        })
    }

    /// Adds a slot, while the kernel is built.
    pub fn push<T: Scalar, N: Size>(&mut self, value: Vector<T, N>) {
        intrinsic!(|scope| self.slots.__expand_push_method(scope, value.read_value(scope).into()))
    }

    /// Slot `at`. If there is none of this type, the kernel fails to compile.
    pub fn get<T: Scalar, N: Size>(&self, #[comptime] at: usize) -> Vector<T, N> {
        intrinsic!(|scope| {
            use cubecl::ir::pliron::r#type::Typed;
            let expected = Vector::<T, N>::__expand_as_type(scope);
            let slot = self.slots.iter_cloned().nth(at).map(|slot| slot.read_value(scope));
            let slot = slot.filter(|slot| slot.get_type(scope.ctx()) == expected);
            slot.map(Into::into).unwrap_or_else(|| {
                scope.push_error(format!(
                    "reads slot {at} of a state of {} as {}, which it does not have; read each \
                     slot in the type that it was given",
                    self.slots.len(),
                    T::elem_type(scope)
                ));
                Vector::<T, N>::__expand_default(scope)
            })
        })
    }

    /// The number of slots.
    pub fn slots(&self) -> comptime_type!(usize) {
        intrinsic!(|_scope| self.slots.len())
    }

    /// The number of lanes.
    pub fn width(&self) -> comptime_type!(usize) {
        intrinsic!(|scope| {
            let first = self.slots.__expand_index_method(scope, 0usize.into());
            first.value(scope).vector_size(scope.ctx())
        })
    }

    /// The element type of slot `at`.
    pub fn dtype(&self, #[comptime] at: usize) -> comptime_type!(ElemType) {
        intrinsic!(|scope| {
            let value = self.slots.__expand_index_method(scope, at.into()).value(scope);
            scope.register_value_type::<SlotType, Width>(value);
            SlotType::elem_type(scope)
        })
    }

    /// Slot `at`, with [`Slot`] set to its type.
    pub(crate) fn focus(&self, #[comptime] at: usize) -> Slot {
        set_type::<SlotType>(self.dtype(at));
        set_width(self.width());
        self.get::<SlotType, Width>(at)
    }

    /// The `len` slots from `start`.
    pub fn part(&self, #[comptime] start: usize, #[comptime] len: usize) -> State {
        let mut part = State::empty();
        #[unroll]
        for at in 0..len {
            part.push(self.focus(comptime!(start + at)));
        }
        part
    }

    /// Adds all the slots of `other`, while the kernel is built.
    pub fn extend(&mut self, other: &State) {
        #[unroll]
        for at in 0..other.slots() {
            self.push(other.focus(at));
        }
    }

    /// Overwrites a state that was declared with `let mut`.
    pub fn assign(&mut self, other: &State) {
        #[unroll]
        for at in 0..self.slots() {
            self.slots[at] = other.focus(at);
        }
    }

    /// This state in the lanes where `keep` holds, and `other` in the rest.
    pub fn or_else<N: Size>(&self, keep: Vector<bool, N>, other: &State) -> State {
        let mut chosen = State::empty();
        #[unroll]
        for at in 0..self.slots() {
            set_type::<SlotType>(self.dtype(at));
            chosen.push(select_many(
                keep,
                self.get::<SlotType, N>(at),
                other.get::<SlotType, N>(at),
            ));
        }
        chosen
    }

    /// Lanes `first, first + step, ...` of `states` laid end to end: `width` in all.
    pub fn pick(
        states: &Sequence<State>,
        #[comptime] first: usize,
        #[comptime] step: usize,
        #[comptime] width: usize,
    ) -> State {
        State::shuffle(states, comptime!(lanes::stepped(first, step, width)))
    }

    /// These lanes of `states` laid end to end.
    pub fn shuffle(states: &Sequence<State>, #[comptime] picks: Vec<usize>) -> State {
        let size!(Picked) = comptime!(picks.len());
        let mut picked = State::empty();
        #[unroll]
        for at in 0..states.index(0usize).slots() {
            let mut vectors = Sequence::<Slot>::new();
            #[unroll]
            for from in 0..states.len() {
                vectors.push(states.index(from).focus(at));
            }
            picked.push(lanes::shuffle::<SlotType, Width, Picked>(
                &vectors,
                comptime!(picks.clone()),
            ));
        }
        picked
    }

    /// The state of the unit whose position in the plane differs by `mask`. A collective.
    pub fn shuffle_xor(&self, mask: u32) -> State {
        plane::converge();
        let mut theirs = State::empty();
        #[unroll]
        for at in 0..self.slots() {
            theirs.push(plane::shuffle_xor::<SlotType, Width>(self.focus(at), mask));
        }
        theirs
    }
}
