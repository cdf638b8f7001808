use cubefold_tile::monoid;

use crate::contract::prelude::*;
use crate::contract::values_of;
use crate::math::elementary::{exp_nonpositive, ln_of_sum};

/// `ln(sum(exp(x)))`, of floats, with no overflow: -inf for no elements.
///
/// All -inf gives -inf, any +inf gives +inf, and NaN wins.
#[derive(Clone, Copy, Debug)]
pub struct LogSumExp;

/// The largest element. Where it is not finite it is the result, and the sum means nothing.
const TOP: usize = 0;
/// `sum(exp(x - top))`.
const SUM: usize = 1;

impl Op for LogSumExp {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float_only("logsumexp", types)?.slots([types.float(); 2]))
    }
}

#[cube]
impl Fold for LogSumExp {
    fn identity() -> State {
        State::of(monoid::identity::<Acc, Width>(Monoid::Max)).and(number(0.0))
    }

    fn lift(item: &Item) -> State {
        State::of(item.value()).and(number(1.0))
    }

    fn combine(a: &State, b: &State) -> State {
        let top = monoid::combine::<Acc, Width>(Monoid::Max, a.value(TOP), b.value(TOP));
        let shift = shift_for(top);
        State::of(top).and(shifted_sum(a, shift) + shifted_sum(b, shift))
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        let values = values_of(tile);
        let top = monoid::fold::<Acc, Width>(Monoid::Max, state.value(TOP), &values);
        let shift = shift_for(top);
        let mut terms = Sequence::new();
        #[unroll]
        for at in 0..tile.len() {
            terms.push(exp_nonpositive(values[at] - shift));
        }
        State::of(top).and(monoid::fold::<Acc, Width>(
            Monoid::Sum,
            shifted_sum(state, shift),
            &terms,
        ))
    }

    fn finish(state: &State, _count: Indices) -> State {
        let top = state.value(TOP);
        State::of(select_many(
            order::is_finite::<Acc, Width>(top),
            top + ln_of_sum(state.value(SUM)),
            top,
        ))
    }
}

/// Subtracting -inf from -inf would make NaN of a masked stretch.
#[cube]
fn shift_for(top: Lanes) -> Lanes {
    select_many(order::is_finite::<Acc, Width>(top), top, number(0.0))
}

#[cube]
fn shifted_sum(state: &State, shift: Lanes) -> Lanes {
    state.value(SUM) * exp_nonpositive(state.value(TOP) - shift)
}
