use cubefold_tile::monoid;

use crate::contract::prelude::*;
use crate::contract::{Mask, Words, filled};
use crate::math::bits::{magnitude, misses_any, within, word};
use crate::math::scaled::Scaled;

/// `sum(x * w) / sum(w)`, of inputs `[x, w]`: NaN where the weights add up to 0.
///
/// With weights of 0 and 1 it is a masked mean: an element of weight 0 is left out even if it is
/// NaN or infinite. It is right whenever the result fits, even where the products do not.
#[derive(Clone, Copy, Debug)]
pub struct WeightedMean;

/// A tile's sums are taken as they are between 2 to the minus and the plus of this power.
const PLAIN_RANGE: i64 = 60;

impl Op for WeightedMean {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        // Products of integers can cancel, and `f64` holds them where `f32` would not.
        let exact = if types.element(0).is_int() { dtype::I64 } else { types.input };
        let float = types.float_holding(&[exact]);
        let signature = Signature::new("weighted_mean", float, Output::Value(types.float_result()));
        Ok(signature.inputs(2).slots([float, order::key_type(float)].repeat(2)))
    }
}

#[derive(CubeType)]
struct Sums {
    products: Scaled,
    weights: Scaled,
}

#[cube]
impl Sums {
    fn of(state: &State) -> Sums {
        Sums {
            products: Scaled { value: state.value(0usize), exponent: state.get(1usize) },
            weights: Scaled { value: state.value(2usize), exponent: state.get(3usize) },
        }
    }

    fn state(&self) -> State {
        let products = State::of(self.products.value).and(self.products.exponent);
        products.and(self.weights.value).and(self.weights.exponent)
    }
}

/// The element, or 0 where its weight is.
#[cube]
fn counted(item: &Item) -> Lanes {
    let has_weight = order::is_nonzero::<Acc, Width>(item.input(1usize));
    select_many(has_weight, item.input(0usize), number(0.0))
}

/// Whether `sum` lost nothing to its range. `terms` is 0 only if all its terms truly are.
#[cube]
fn is_plain(sum: Lanes, terms: Words) -> Mask {
    let size = magnitude(sum);
    within(size, comptime!(-PLAIN_RANGE), PLAIN_RANGE).or((terms | size).equal(&word(0i64)))
}

#[cube]
impl Fold for WeightedMean {
    fn identity() -> State {
        let zero = Scaled::plain(number(0.0));
        Sums { products: zero, weights: zero }.state()
    }

    fn lift(item: &Item) -> State {
        let weights = Scaled::of(item.input(1usize));
        Sums { products: Scaled::of(counted(item)).times(&weights), weights }.state()
    }

    fn combine(a: &State, b: &State) -> State {
        let (a, b) = (Sums::of(a), Sums::of(b));
        Sums { products: a.products.plus(&b.products), weights: a.weights.plus(&b.weights) }.state()
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        let mut products = Sequence::new();
        let mut weights = Sequence::new();
        let mut element_bits = word(0i64);
        let mut weight_bits = word(0i64);
        #[unroll]
        for at in 0..tile.len() {
            let (x, weight) = (counted(tile.index(at)), tile.index(at).input(1usize));
            products.push(x * weight);
            weights.push(weight);
            element_bits |= magnitude(x);
            weight_bits |= magnitude(weight);
        }
        let products = monoid::fold::<Acc, Width>(Monoid::Sum, number(0.0), &products);
        let weights = monoid::fold::<Acc, Width>(Monoid::Sum, number(0.0), &weights);
        let plain = is_plain(products, element_bits).vec_and(is_plain(weights, weight_bits));
        let mut sums =
            Sums { products: Scaled::plain(products), weights: Scaled::plain(weights) }.state();
        if misses_any(plain) {
            let mut rescued = Self::lift(tile.index(0usize));
            #[unroll]
            for at in 1..tile.len() {
                let next = Self::combine(&rescued, &Self::lift(tile.index(at)));
                rescued.assign(&next);
            }
            let chosen = sums.or_else(plain, &rescued);
            sums.assign(&chosen);
        }
        Self::combine(state, &sums)
    }

    fn absorb_masked(state: &State, tile: &Sequence<Item>, masks: &Sequence<Mask>) -> State {
        Self::absorb(state, &filled(tile, masks, 0i64))
    }

    fn finish(state: &State, _count: Indices) -> State {
        let sums = Sums::of(state);
        let mut mean = sums.products.value / sums.weights.value;
        let in_range = within(magnitude(mean), comptime!(-PLAIN_RANGE), PLAIN_RANGE);
        let plain = sums.products.exponent.equal(&sums.weights.exponent).vec_and(in_range);
        if misses_any(plain) {
            let defined = order::is_nonzero::<Acc, Width>(sums.weights.value);
            let rescued = sums.products.over(&sums.weights);
            mean =
                select_many(plain, mean, select_many(defined, rescued, order::nan::<Acc, Width>()));
        }
        State::of(mean)
    }
}
