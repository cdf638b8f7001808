use cubefold_tile::monoid;

use crate::contract::prelude::*;
use crate::contract::values_of;
use crate::math::elementary::{exp_nonpositive, ln_of_sum};

/// `ln(sum(exp(x)))`, of floats, with no overflow: -inf for no elements.
///
/// All -inf gives -inf, any +inf gives +inf, and NaN wins.
#[derive(Clone, Copy, Debug)]
pub struct LogSumExp;

/// `sum(exp(x))`, as `exp(top) * sum`.
#[state]
pub struct ShiftedSum {
    /// The largest element. Where it is not finite it is the result, and the sum means nothing.
    top: Lanes,
    sum: Lanes,
}

impl Op for LogSumExp {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Signature::float_only("logsumexp", types)
    }
}

#[op]
impl TypedFold for LogSumExp {
    type State = ShiftedSum;
    type Results = Lanes;

    fn identity() -> ShiftedSum {
        ShiftedSum { top: monoid::identity::<Acc, Width>(Monoid::Max), sum: 0.0 }
    }

    fn lift(item: &Item) -> ShiftedSum {
        ShiftedSum { top: item.value(), sum: 1.0 }
    }

    fn combine(a: &ShiftedSum, b: &ShiftedSum) -> ShiftedSum {
        // The sum under the larger element needs no shift.
        let key = order::to_key::<Acc, Key, Width>(a.top, End::Largest);
        let leads = key.greater_equal(&order::to_key::<Acc, Key, Width>(b.top, End::Largest));
        let (high, low) =
            (select_state::<ShiftedSum>(leads, a, b), select_state::<ShiftedSum>(leads, b, a));
        ShiftedSum { top: high.top, sum: high.sum + shifted(&low, shift_for(high.top)) }
    }

    fn absorb(state: &ShiftedSum, tile: &Sequence<Item>) -> ShiftedSum {
        let values = values_of(tile);
        let top = monoid::fold::<Acc, Width>(Monoid::Max, state.top, &values);
        let shift = shift_for(top);
        let mut terms = Sequence::new();
        #[unroll]
        for at in 0..tile.len() {
            terms.push(exp_nonpositive(values[at] - shift));
        }
        let sum = monoid::fold::<Acc, Width>(Monoid::Sum, shifted(state, shift), &terms);
        ShiftedSum { top, sum }
    }

    fn finish(state: &ShiftedSum, _count: Indices) -> Lanes {
        let top = state.top;
        select_many(order::is_finite::<Acc, Width>(top), top + ln_of_sum(state.sum), top)
    }
}

/// Subtracting -inf from -inf would make NaN of a masked stretch.
#[op]
fn shift_for(top: Lanes) -> Lanes {
    select_many(order::is_finite::<Acc, Width>(top), top, 0.0)
}

#[op]
fn shifted(state: &ShiftedSum, shift: Lanes) -> Lanes {
    state.sum * exp_nonpositive(state.top - shift)
}
