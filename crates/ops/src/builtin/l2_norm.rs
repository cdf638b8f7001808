use cubefold_tile::monoid;

use crate::contract::prelude::*;
use crate::contract::values_of;
use crate::math::bits::{
    gain_for, inverse_power, largest_magnitude, lesser_power, ratio_of_powers, word,
};

/// `sqrt(sum(x^2))`, of floats: 0 for no elements.
///
/// It is right whenever the result fits, even where the squares do not.
#[derive(Clone, Copy, Debug)]
pub struct L2Norm;

/// The power of two that brings the largest magnitude so far near 1. Scaling by one is exact.
const GAIN: usize = 0;
/// `sum((x * gain)^2)`.
const SQUARES: usize = 1;

impl Op for L2Norm {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float_only("l2_norm", types)?.slots([types.float(); 2]))
    }
}

#[cube]
impl Fold for L2Norm {
    fn identity() -> State {
        State::of(gain_for(word(0i64))).and(number(0.0))
    }

    fn lift(item: &Item) -> State {
        Self::absorb(&Self::identity(), &seq![item.clone()])
    }

    fn combine(a: &State, b: &State) -> State {
        let gain = lesser_power(a.value(GAIN), b.value(GAIN));
        State::of(gain).and(rescaled(a, gain) + rescaled(b, gain))
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        let values = values_of(tile);
        let gain = lesser_power(state.value(GAIN), gain_for(largest_magnitude(&values)));
        let mut squares = Sequence::new();
        #[unroll]
        for at in 0..tile.len() {
            let scaled = values[at] * gain;
            squares.push(scaled * scaled);
        }
        State::of(gain).and(monoid::fold::<Acc, Width>(
            Monoid::Sum,
            rescaled(state, gain),
            &squares,
        ))
    }

    fn finish(state: &State, _count: Indices) -> State {
        State::of(state.value(SQUARES).sqrt() * inverse_power(state.value(GAIN)))
    }
}

/// The squares of `state` under a gain that is no greater than its own.
#[cube]
fn rescaled(state: &State, gain: Lanes) -> Lanes {
    let ratio = ratio_of_powers(gain, state.value(GAIN));
    state.value(SQUARES) * ratio * ratio
}
