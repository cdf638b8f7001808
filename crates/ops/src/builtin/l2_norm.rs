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

/// A sum of squares that stays in range.
#[state]
pub struct Squares {
    /// The power of two that brings the largest magnitude so far near 1. Scaling by one is exact.
    pub(super) gain: Lanes,
    /// `sum((x * gain)^2)`.
    pub(super) sum: Lanes,
}

impl Op for L2Norm {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Signature::float_only("l2_norm", types)
    }
}

#[op]
impl TypedFold for L2Norm {
    type State = Squares;
    type Results = Lanes;

    fn identity() -> Squares {
        Squares { gain: gain_for(word(0i64)), sum: 0.0 }
    }

    fn lift(item: &Item) -> Squares {
        Self::absorb(&Self::identity(), &seq![item.clone()])
    }

    fn combine(a: &Squares, b: &Squares) -> Squares {
        let gain = lesser_power(a.gain, b.gain);
        Squares { gain, sum: rescaled(a, gain) + rescaled(b, gain) }
    }

    fn absorb(state: &Squares, tile: &Sequence<Item>) -> Squares {
        let values = values_of(tile);
        let gain = lesser_power(state.gain, gain_for(largest_magnitude(&values)));
        let mut squares = Sequence::new();
        #[unroll]
        for at in 0..tile.len() {
            let scaled = values[at] * gain;
            squares.push(scaled * scaled);
        }
        let sum = monoid::fold::<Acc, Width>(Monoid::Sum, rescaled(state, gain), &squares);
        Squares { gain, sum }
    }

    fn finish(state: &Squares, _count: Indices) -> Lanes {
        state.sum.sqrt() * inverse_power(state.gain)
    }
}

/// The sum of `state` under a gain that is no greater than its own.
#[op]
fn rescaled(state: &Squares, gain: Lanes) -> Lanes {
    let ratio = ratio_of_powers(gain, state.gain);
    state.sum * ratio * ratio
}
