//! The current op, as a pass calls it that combines strictly in order: a scan.

use cubecl::prelude::*;
use cubefold_tile::{Combiner, State, Width, set_width};

use super::item::{Index, Indices, Item};
use super::{call, frame};

/// Promises the op that from here on the first operand of `combine` is always the earlier one.
#[cube]
pub fn promise_order() {
    intrinsic!(|scope| frame::notes(scope).in_order = true)
}

/// Whether [`promise_order()`] was called.
#[cube]
pub(crate) fn is_in_order() -> comptime_type!(bool) {
    intrinsic!(|scope| frame::notes(scope).in_order)
}

/// The state of one element.
#[cube]
pub fn lift(item: &Item) -> State {
    intrinsic!(|scope| {
        scope.register_size::<Width>(item.inputs.__expand_width_method(scope));
        call::lift(scope, item)
    })
}

/// How states merge in a scan that restarts at segments.
///
/// They have one more slot: where the segment of their last element starts. That never decreases
/// along the scan, so the later state is kept alone exactly where its start is greater.
pub fn restarting_combiner() -> Combiner {
    struct Restarting;
    Combiner::custom::<Restarting>(identity::expand, combine::expand)
}

fn own_combiner() -> Combiner {
    struct Own;
    Combiner::custom::<Own>(call::identity, call::combine)
}

/// The op's own slots of a restarting state, and the start of its segment.
#[cube]
fn split(state: &State) -> (State, Indices) {
    let slots = state.slots().comptime();
    set_width(state.width());
    (state.part(0usize, comptime!(slots - 1)), state.get::<Index, Width>(comptime!(slots - 1)))
}

/// The op's state of the elements in a restarting `state` that belong to the segment from `start`.
#[cube]
pub fn since(state: &State, start: Indices) -> State {
    let (own, own_start) = split(state);
    let identity = State::identity(comptime!(own_combiner()), state.width());
    own.or_else(own_start.equal(&start), &identity)
}

#[cube]
fn identity() -> State {
    let width = Width::value().comptime();
    State::identity(comptime!(own_combiner()), width).and(Indices::new(Index::from_int(0)))
}

#[cube]
fn combine(a: &State, b: &State) -> State {
    let (earlier, start) = split(a);
    let (later, later_start) = split(b);
    let both = earlier.combine(&later, comptime!(own_combiner()));
    b.or_else(later_start.greater_than(&start), &both.and(start))
}
