#![expect(non_upper_case_globals, reason = "the constants are used as unit structs are")]

use cubefold_tile::{Target, current_target};

use crate::contract::in_order::is_in_order;
use crate::contract::prelude::*;
use crate::math::bits::misses_any;

/// The position of the first largest or smallest element, and with `VALUE` the element too.
///
/// The first NaN wins, `-0` equals `0`, and no elements is an error.
#[derive(Clone, Copy, Debug)]
pub struct ArgExtremum<const LARGEST: bool, const VALUE: bool>;

/// The position of the largest element; see [`ArgExtremum`].
pub const ArgMax: ArgExtremum<true, false> = ArgExtremum;
/// The position of the smallest element; see [`ArgExtremum`].
pub const ArgMin: ArgExtremum<false, false> = ArgExtremum;
/// The largest element and its position, in one pass; see [`ArgExtremum`].
pub const MaxWithIndex: ArgExtremum<true, true> = ArgExtremum;
/// The smallest element and its position, in one pass; see [`ArgExtremum`].
pub const MinWithIndex: ArgExtremum<false, true> = ArgExtremum;

const RANK: usize = 0;
const AT: usize = 1;
/// The element's own bits, since equal ranks need not mean equal bits.
const BITS: usize = 2;

impl<const LARGEST: bool> Op for ArgExtremum<LARGEST, false> {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let signature = Signature::selection(if LARGEST { "argmax" } else { "argmin" }, types);
        let slots = [order::key_type(types.widened()), types.index];
        Ok(signature.slots(slots).outputs([Output::Position]).needs_positions())
    }
}

impl<const LARGEST: bool> Op for ArgExtremum<LARGEST, true> {
    type Outputs = Two;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let mut signature = ArgExtremum::<LARGEST, false>.signature(types)?;
        signature.name = if LARGEST { "max_with_index" } else { "min_with_index" };
        signature.slots.push(signature.slots[RANK]);
        Ok(signature.outputs([Output::Value(types.input), Output::Position]))
    }
}

#[cube]
impl<const LARGEST: bool, const VALUE: bool> Fold for ArgExtremum<LARGEST, VALUE> {
    fn identity() -> State {
        let least = Keys::new(Key::min_value());
        let state = State::of(least).and(Indices::new(Index::max_value()));
        let end = comptime!(if LARGEST { End::Largest } else { End::Smallest });
        if VALUE { state.and(Keys::reinterpret(order::sentinel::<Acc, Width>(end))) } else { state }
    }

    fn lift(item: &Item) -> State {
        let end = comptime!(if LARGEST { End::Largest } else { End::Smallest });
        let state = State::of(order::rank::<Acc, Key, Width>(item.value(), end)).and(item.index);
        if VALUE { state.and(Keys::reinterpret(item.value())) } else { state }
    }

    fn combine(a: &State, b: &State) -> State {
        let (in_order, dtype) = (is_in_order().comptime(), elem_type_of::<Acc>().comptime());
        let at = a.get::<Index, Width>(AT);
        if comptime!(in_order && dtype.is_float()) {
            b.or_else(outranks(b, a), a)
        } else if in_order {
            // An integer can have the rank of the identity.
            b.or_else(outranks(b, a).or(at.equal(&Indices::new(Index::max_value()))), a)
        } else {
            let earlier = at.less_than(&b.get::<Index, Width>(AT));
            let tied = a.get::<Key, Width>(RANK).equal(&b.get::<Key, Width>(RANK));
            a.or_else(outranks(a, b).or(tied.vec_and(earlier)), b)
        }
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        // Positions ascend within a tile, so only its winner needs the tie-break.
        let (target, dtype) = (current_target().comptime(), elem_type_of::<Acc>().comptime());
        let len = tile.len().comptime();
        let best = if comptime!(target == Target::Cpu && dtype.is_float() && len > 1) {
            Self::lift(&best_float(tile, LARGEST))
        } else {
            let mut best = Self::lift(tile.index(0usize));
            #[unroll]
            for at in 1..tile.len() {
                let next = Self::lift(tile.index(at));
                let winner = next.or_else(outranks(&next, &best), &best);
                best.assign(&winner);
            }
            best
        };
        Self::combine(state, &best)
    }

    fn finish(state: &State, _count: Indices) -> State {
        let at = state.get::<Index, Width>(AT);
        if VALUE {
            State::of(Lanes::reinterpret(state.get::<Key, Width>(BITS))).and(at)
        } else {
            State::of(at)
        }
    }
}

#[cube]
fn outranks(a: &State, b: &State) -> Vector<bool, Width> {
    a.get::<Key, Width>(RANK).greater_than(&b.get::<Key, Width>(RANK))
}

/// The first NaN of `tile`, or else its first extremum. A CPU honours NaN and subnormals when it
/// compares floats, which takes half the instructions of ranking each.
#[cube]
fn best_float(tile: &Sequence<Item>, #[comptime] largest: bool) -> Item {
    let len = tile.len().comptime();
    let mut value = tile.index(0usize).value();
    let mut index = tile.index(0usize).index;
    let mut sum = value;
    #[unroll]
    for at in 1..len {
        let next = tile.index(at).value();
        let better = if largest { next.greater_than(&value) } else { next.less_than(&value) };
        value = select_many(better, next, value);
        index = select_many(better, tile.index(at).index, index);
        sum += next;
    }
    // A NaN among the elements shows in their sum.
    if misses_any(sum.is_nan().equal(&Vector::new(false))) {
        #[unroll]
        for back in 0..len {
            let item = tile.index(comptime!(len - 1 - back));
            value = select_many(item.value().is_nan(), item.value(), value);
            index = select_many(item.value().is_nan(), item.index, index);
        }
    }
    Item { inputs: State::of(value), index }
}
