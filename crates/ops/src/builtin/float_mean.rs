//! Means of floats, and of squared errors.

use cubefold_tile::{Target, current_target, monoid};

use crate::contract::prelude::*;
use crate::contract::{Mask, filled};
use crate::math::bits::{
    always_rescues, format, magnitude, misses_any, power, power_bits, saturated,
};

/// `total / count`, and NaN for no elements, which a shader compiler need not make of 0 / 0.
#[cube]
pub(super) fn average(total: Lanes, count: Indices) -> Lanes {
    let none = count.equal(&Indices::new(Index::from_int(0)));
    select_many(none, order::nan::<Acc, Width>(), total / Lanes::cast_from(count))
}

/// The mean of elements whose sum cannot overflow the accumulator.
pub(super) struct PlainMean;

impl Op for PlainMean {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float("mean", types))
    }
}

#[cube]
impl MonoidFold for PlainMean {
    const MONOID: Monoid = Monoid::Sum;

    fn map(item: &Item) -> Lanes {
        item.value()
    }

    fn conclude(total: Lanes, count: Indices) -> Lanes {
        average(total, count)
    }
}

/// The mean of any floats, or with `ERRORS` of the squared differences of two inputs.
///
/// Its state is two sums. The first takes the terms as they are, which keeps tiny ones. When it grows
/// large it is shrunk and moved to the second, so that neither overflows however states merge.
pub(super) struct FloatMean<const ERRORS: bool>;

/// The shrunk terms are smaller by 2 to this power, which is above any number of elements.
const SHRINK: i64 = 48;

impl<const ERRORS: bool> Op for FloatMean<ERRORS> {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let [x, y] = [0, 1].map(|at| dtype::widened(types.element(at)));
        // Inputs of one type are subtracted before they are rounded.
        let float = if ERRORS && x != y { types.float_holding(&[x, y]) } else { types.float() };
        let name = if ERRORS { "mean_squared_error" } else { "mean" };
        let signature = Signature::new(name, float, Output::Value(types.float_result()));
        Ok(signature.inputs(1 + usize::from(ERRORS)).slots([float; 2]).combined_by(Monoid::Sum))
    }
}

/// `x / 2^bits`.
#[cube]
fn shrink(x: Lanes, #[comptime] bits: i64) -> Lanes {
    let (shrunk, target) = (x * power(comptime!(-bits)), current_target().comptime());
    if comptime!(matches!(target, Target::NativeShader | Target::Portable)) {
        // The choice stops a shader compiler from taking the factor out of a sum again.
        select_many(order::is_finite::<Acc, Width>(x), shrunk, x)
    } else {
        shrunk
    }
}

/// `state` with `tile`, and with everything in its second sum.
#[cube]
fn all_shrunk(state: &State, tile: &Sequence<Item>, #[comptime] errors: bool) -> State {
    let mut shrunk = shrink(state.value(0usize), SHRINK) + state.value(1usize);
    #[unroll]
    for at in 0..tile.len() {
        let base = base_of(tile.index(at), errors);
        shrunk += if errors {
            let root = shrink(base, comptime!(SHRINK / 2));
            root * root
        } else {
            shrink(base, SHRINK)
        };
    }
    State::of(number(0.0)).and(shrunk)
}

/// The term of `item`, or with `errors` its root.
#[cube]
fn base_of(item: &Item, #[comptime] errors: bool) -> Lanes {
    if errors { item.input(0usize) - item.input(1usize) } else { item.value() }
}

#[cube]
impl<const ERRORS: bool> Fold for FloatMean<ERRORS> {
    fn identity() -> State {
        State::of(number(0.0)).and(number(0.0))
    }

    fn lift(item: &Item) -> State {
        Self::absorb(&Self::identity(), &seq![item.clone()])
    }

    fn combine(a: &State, b: &State) -> State {
        State::of(a.value(0usize) + b.value(0usize)).and(a.value(1usize) + b.value(1usize))
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        let format = format().comptime();
        let mut terms = Sequence::new();
        #[unroll]
        for at in 0..tile.len() {
            let base = base_of(tile.index(at), ERRORS);
            terms.push(if ERRORS { base * base } else { base });
        }
        let total = monoid::fold::<Acc, Width>(Monoid::Sum, state.value(0usize), &terms);
        let small = magnitude(total).less_than(&power_bits(comptime!(format.bias - SHRINK)));
        let mut next = State::of(total).and(state.value(1usize));
        if always_rescues().comptime() {
            next.or_else(small, &all_shrunk(state, tile, ERRORS))
        } else {
            if misses_any(small) {
                let chosen = next.or_else(small, &all_shrunk(state, tile, ERRORS));
                next.assign(&chosen);
            }
            next
        }
    }

    fn absorb_masked(state: &State, tile: &Sequence<Item>, masks: &Sequence<Mask>) -> State {
        Self::absorb(state, &filled(tile, masks, 0i64))
    }

    fn finish(state: &State, count: Indices) -> State {
        let (plain, shrunk) = (state.value(0usize), state.value(1usize));
        let large = order::is_nonzero::<Acc, Width>(shrunk);
        let total = select_many(large, fma(plain, power(comptime!(-SHRINK)), shrunk), plain);
        let mean = average(total, count) * select_many(large, power(SHRINK), number(1.0));
        // A mean of finite elements is finite, though rounding may take it past the greatest.
        State::of(if ERRORS {
            mean
        } else {
            saturated(mean, order::is_finite::<Acc, Width>(total))
        })
    }
}
