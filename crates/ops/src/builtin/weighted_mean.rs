use cubefold_tile::monoid;

use crate::contract::prelude::*;
use crate::contract::{Mask, Words, filled, pack, unpack};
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
        Ok(signature.inputs(2))
    }
}

/// The sums of `x * w` and of `w`.
#[state]
pub struct Sums {
    products: Scaled,
    weights: Scaled,
}

/// The element, or 0 where its weight is.
#[op]
fn counted(item: &Item) -> Lanes {
    let has_weight = order::is_nonzero::<Acc, Width>(item.input(1));
    select_many(has_weight, item.input(0), 0.0)
}

/// Whether `sum` lost nothing to its range. `terms` is 0 only if all its terms truly are.
#[op]
fn is_plain(sum: Lanes, terms: Words) -> Mask {
    let size = magnitude(sum);
    within(size, comptime!(-PLAIN_RANGE), PLAIN_RANGE).or((terms | size).equal(&word(0i64)))
}

#[op]
impl TypedFold for WeightedMean {
    type State = Sums;
    type Results = Lanes;

    fn identity() -> Sums {
        let zero = Scaled::plain(0.0);
        Sums { products: zero, weights: zero }
    }

    fn lift(item: &Item) -> Sums {
        let weights = Scaled::of(item.input(1));
        Sums { products: Scaled::of(counted(item)).times(&weights), weights }
    }

    fn combine(a: &Sums, b: &Sums) -> Sums {
        Sums { products: a.products.plus(&b.products), weights: a.weights.plus(&b.weights) }
    }

    fn absorb(state: &Sums, tile: &Sequence<Item>) -> Sums {
        let mut products = Sequence::new();
        let mut weights = Sequence::new();
        let mut element_bits = word(0i64);
        let mut weight_bits = word(0i64);
        #[unroll]
        for at in 0..tile.len() {
            let (x, weight) = (counted(tile.index(at)), tile.index(at).input(1));
            products.push(x * weight);
            weights.push(weight);
            element_bits |= magnitude(x);
            weight_bits |= magnitude(weight);
        }
        let products = monoid::fold::<Acc, Width>(Monoid::Sum, 0.0, &products);
        let weights = monoid::fold::<Acc, Width>(Monoid::Sum, 0.0, &weights);
        let plain = is_plain(products, element_bits).vec_and(is_plain(weights, weight_bits));
        let sums = Sums { products: Scaled::plain(products), weights: Scaled::plain(weights) };
        let mut added = pack::<Sums>(&sums);
        if misses_any(plain) {
            let mut rescued = pack::<Sums>(&Self::lift(tile.index(0)));
            #[unroll]
            for at in 1..tile.len() {
                let next = Self::combine(&unpack::<Sums>(&rescued), &Self::lift(tile.index(at)));
                rescued.assign(&pack::<Sums>(&next));
            }
            let chosen = added.or_else(plain, &rescued);
            added.assign(&chosen);
        }
        Self::combine(state, &unpack::<Sums>(&added))
    }

    fn absorb_masked(state: &Sums, tile: &Sequence<Item>, masks: &Sequence<Mask>) -> Sums {
        Self::absorb(state, &filled(tile, masks, 0i64))
    }

    fn finish(sums: &Sums, _count: Indices) -> Lanes {
        let mut mean = sums.products.value / sums.weights.value;
        let in_range = within(magnitude(mean), comptime!(-PLAIN_RANGE), PLAIN_RANGE);
        let plain = sums.products.exponent.equal(&sums.weights.exponent).vec_and(in_range);
        if misses_any(plain) {
            let defined = order::is_nonzero::<Acc, Width>(sums.weights.value);
            let rescued = sums.products.over(&sums.weights);
            mean =
                select_many(plain, mean, select_many(defined, rescued, order::nan::<Acc, Width>()));
        }
        mean
    }
}
