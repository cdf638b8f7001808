use crate::contract::prelude::*;

/// `h[i] = gate[i] * h[i - 1] + x[i]` from 0, of inputs `[x, gate]`. Integers give `f32`.
///
/// A scan gives every `h`, and a fold the last. It is not commutative. A gate that is infinite or
/// NaN gives NaN from there on.
#[derive(Clone, Copy, Debug)]
pub struct Recurrence;

/// What a stretch of elements makes of `h`: `gain * h + value`.
#[state]
pub struct AffineMap {
    gain: Lanes,
    value: Lanes,
}

impl Op for Recurrence {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float("recurrence", types).inputs(2).non_commutative())
    }
}

#[op]
impl TypedFold for Recurrence {
    type State = AffineMap;
    type Results = Lanes;

    fn identity() -> AffineMap {
        AffineMap { gain: 1.0, value: 0.0 }
    }

    fn lift(item: &Item) -> AffineMap {
        let (gain, nan) = (item.input(1usize), order::nan::<Acc, Width>());
        let value = select_many(order::is_finite::<Acc, Width>(gain), item.value(), nan);
        AffineMap { gain, value }
    }

    fn combine(a: &AffineMap, b: &AffineMap) -> AffineMap {
        // A gain that overflowed stands for a finite one, so a 0 cancels it.
        let gain = a.gain * b.gain;
        let carried = fma(b.gain, a.value, b.value);
        AffineMap {
            gain: select_many(order::is_nan::<Acc, Width>(gain), 0.0, gain),
            value: select_many(order::is_nonzero::<Acc, Width>(a.value), carried, b.value),
        }
    }

    fn finish(state: &AffineMap, _count: Indices) -> Lanes {
        state.value
    }
}
