//! The folds that the row ops are made of. Their results are always finite unless a row has an
//! infinity or a NaN, and none of them looks for those: they spread through a later sum.

use cubefold_tile::monoid;

use crate::builtin::variance::Moments;
use crate::builtin::{L2Norm, Std, l2_norm::Squares};
use crate::contract::prelude::*;
use crate::contract::{unpack, values_of};
use crate::math::bits::{gain_for, greatest_finite, larger, magnitude, power, smaller};
use crate::math::elementary::native_exp;

/// Declares a fold of floats with this name and these outputs, of which the last may be a count.
macro_rules! float_fold {
    ($(#[$doc:meta])* $op:ident, $name:literal, $arity:ty, $floats:literal $(, $count:expr)?) => {
        $(#[$doc])*
        pub(super) struct $op;

        impl Op for $op {
            type Outputs = $arity;

            fn signature(&self, types: &Types) -> Result<Signature> {
                let floats = [Output::Value(types.float()); $floats].into_iter();
                Ok(Signature::float($name, types).outputs(floats$(.chain([$count]))?))
            }
        }
    };
}

float_fold!(
    /// The largest element, but no less than the least finite number.
    Peak, "peak", One, 1
);
float_fold!(
    /// The sum, and the number of elements.
    Total, "total", Two, 1, Output::Count
);
float_fold!(
    /// The [`Peak`], and the [`Total`] of `exp(x - peak)`, in one visit.
    Exponentials, "exponentials", (One, Two), 2, Output::Count
);
float_fold!(
    /// A power of two that brings the largest magnitude near 1, and under that gain a pivot near
    /// the mean. In a constant row the pivot is exact.
    Pivot, "pivot", Two, 2
);
float_fold!(
    /// A gain, the sum of squares under it, and the number of elements.
    ScaledSquares, "scaled_squares", (One, Two), 2, Output::Count
);

/// The results of [`Pivot`], then the sums of the deviations and of their squares, and the number
/// of elements, in one visit.
pub(super) struct Deviations;

#[op]
fn sum(seed: Lanes, values: &Sequence<Lanes>) -> Lanes {
    monoid::fold::<Acc, Width>(Monoid::Sum, seed, values)
}

/// The largest or the smallest of `values[start..start + len]`, as a tree.
#[op]
fn extreme(
    values: &Sequence<Lanes>,
    #[comptime] start: usize,
    #[comptime] len: usize,
    #[comptime] end: End,
) -> Lanes {
    if comptime!(len == 1) {
        values[start]
    } else {
        let low = extreme(values, start, comptime!(len / 2), end);
        let high = extreme(values, comptime!(start + len / 2), comptime!(len - len / 2), end);
        if comptime!(end == End::Largest) { larger(low, high) } else { smaller(low, high) }
    }
}

#[op]
fn peak(seed: Lanes, values: &Sequence<Lanes>) -> Lanes {
    larger(extreme(values, 0usize, values.len(), End::Largest), seed)
}

#[op]
impl TypedFold for Peak {
    type State = Lanes;
    type Results = Lanes;

    fn identity() -> Lanes {
        -greatest_finite()
    }

    fn lift(item: &Item) -> Lanes {
        larger(item.value(), Self::identity())
    }

    fn combine(a: &Lanes, b: &Lanes) -> Lanes {
        larger(*a, *b)
    }

    fn absorb(state: &Lanes, tile: &Sequence<Item>) -> Lanes {
        peak(*state, &values_of(tile))
    }

    fn finish(state: &Lanes, _count: Indices) -> Lanes {
        *state
    }
}

#[op]
impl TypedFold for Total {
    type State = Lanes;
    type Results = (Lanes, Indices);

    fn identity() -> Lanes {
        0.0
    }

    fn lift(item: &Item) -> Lanes {
        item.value()
    }

    fn combine(a: &Lanes, b: &Lanes) -> Lanes {
        *a + *b
    }

    fn finish(state: &Lanes, count: Indices) -> (Lanes, Indices) {
        (*state, count)
    }
}

/// `sum(exp(x))`, as `exp(peak) * sum`.
#[state]
pub(super) struct UnderPeak {
    peak: Lanes,
    sum: Lanes,
}

#[op]
impl UnderPeak {
    fn sum_under(&self, peak: Lanes) -> Lanes {
        self.sum * native_exp(self.peak - peak)
    }
}

#[op]
impl TypedFold for Exponentials {
    type State = UnderPeak;
    type Results = (Lanes, Lanes, Indices);

    fn identity() -> UnderPeak {
        UnderPeak { peak: Peak::identity(), sum: 0.0 }
    }

    fn lift(item: &Item) -> UnderPeak {
        Self::absorb(&Self::identity(), &seq![item.clone()])
    }

    fn combine(a: &UnderPeak, b: &UnderPeak) -> UnderPeak {
        let peak = larger(a.peak, b.peak);
        UnderPeak { peak, sum: a.sum_under(peak) + b.sum_under(peak) }
    }

    fn absorb(state: &UnderPeak, tile: &Sequence<Item>) -> UnderPeak {
        let peak = Peak::absorb(&state.peak, tile);
        let mut terms = Sequence::new();
        #[unroll]
        for at in 0..tile.len() {
            terms.push(native_exp(tile.index(at).value() - peak));
        }
        UnderPeak { peak, sum: sum(state.sum_under(peak), &terms) }
    }

    fn finish(state: &UnderPeak, count: Indices) -> (Lanes, Lanes, Indices) {
        (state.peak, state.sum, count)
    }
}

/// Each element enters the sum of a [`Spread`] times 2 to this power, so that it cannot overflow.
const SHRINK: i64 = -24;

/// Where the elements lie.
#[state]
pub(super) struct Spread {
    least: Lanes,
    greatest: Lanes,
    shrunk_sum: Lanes,
}

#[op]
impl TypedFold for Pivot {
    type State = Spread;
    type Results = (Lanes, Lanes);

    fn identity() -> Spread {
        Spread { least: greatest_finite(), greatest: -greatest_finite(), shrunk_sum: 0.0 }
    }

    fn lift(item: &Item) -> Spread {
        Self::absorb(&Self::identity(), &seq![item.clone()])
    }

    fn combine(a: &Spread, b: &Spread) -> Spread {
        Spread {
            least: smaller(a.least, b.least),
            greatest: larger(a.greatest, b.greatest),
            shrunk_sum: a.shrunk_sum + b.shrunk_sum,
        }
    }

    fn absorb(state: &Spread, tile: &Sequence<Item>) -> Spread {
        let values = values_of(tile);
        let mut shrunk = values[0usize] * power(SHRINK);
        #[unroll]
        for at in 1..values.len() {
            shrunk = fma(values[at], power(SHRINK), shrunk);
        }
        Spread {
            least: smaller(extreme(&values, 0usize, values.len(), End::Smallest), state.least),
            greatest: peak(state.greatest, &values),
            shrunk_sum: state.shrunk_sum + shrunk,
        }
    }

    fn finish(state: &Spread, count: Indices) -> (Lanes, Lanes) {
        let gain = gain_for(max(magnitude(state.least), magnitude(state.greatest)));
        let mean = state.shrunk_sum / Lanes::cast_from(count) * power(comptime!(-SHRINK));
        (gain, smaller(larger(mean, state.least), state.greatest) * gain)
    }
}

#[op]
impl TypedFold for ScaledSquares {
    type State = Squares;
    type Results = (Lanes, Lanes, Indices);

    fn identity() -> Squares {
        L2Norm::identity()
    }

    fn lift(item: &Item) -> Squares {
        L2Norm::lift(item)
    }

    fn combine(a: &Squares, b: &Squares) -> Squares {
        L2Norm::combine(a, b)
    }

    fn absorb(state: &Squares, tile: &Sequence<Item>) -> Squares {
        L2Norm::absorb(state, tile)
    }

    fn finish(state: &Squares, count: Indices) -> (Lanes, Lanes, Indices) {
        (state.gain, state.sum, count)
    }
}

impl Op for Deviations {
    type Outputs = (Two, Two, One);

    fn signature(&self, types: &Types) -> Result<Signature> {
        let outputs = [Output::Value(types.float()); 4].into_iter().chain([Output::Count]);
        Ok(Std::population().signature(types)?.outputs(outputs))
    }
}

#[op]
impl Fold for Deviations {
    fn identity() -> State {
        Std::identity()
    }

    fn lift(item: &Item) -> State {
        Std::lift(item)
    }

    fn combine(a: &State, b: &State) -> State {
        Std::combine(a, b)
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        Std::absorb(state, tile)
    }

    fn finish(state: &State, count: Indices) -> State {
        let moments = unpack::<Moments>(state);
        let sums = State::of(moments.gain).and(moments.pivot).and(moments.deviations);
        sums.and(moments.squares).and(count)
    }
}
