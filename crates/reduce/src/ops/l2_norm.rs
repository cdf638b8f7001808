use cubefold_tile::monoid;

use crate::op::prelude::*;

/// `sqrt(sum(x^2))`, of floats: 0 for no elements.
///
/// It is right whenever the result fits, even where the squares do not.
#[derive(Clone, Copy, Debug)]
pub struct L2Norm;

/// The bits of a power of two near the largest magnitude so far. Scaling by one is exact.
const SCALE: usize = 0;
/// `sum((x / scale)^2)`.
const SQUARES: usize = 1;

impl Op for L2Norm {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float_only("l2_norm", types)?.slots([order::key_type(types.float()), types.float()]))
    }
}

#[cube]
impl Fold for L2Norm {
    fn identity() -> State {
        State::of(exponent_step()).and(number(0.0))
    }

    fn lift(item: &Item) -> State {
        Self::absorb(&Self::identity(), &seq![item.clone()])
    }

    fn combine(a: &State, b: &State) -> State {
        let scale = max(a.get::<Key, Width>(SCALE), b.get::<Key, Width>(SCALE));
        State::of(scale).and(rescaled(a, scale) + rescaled(b, scale))
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        let mut magnitudes = Sequence::new();
        #[unroll]
        for at in 0..tile.len() {
            magnitudes.push(order::magnitude::<Acc, Key, Width>(tile.index(at).value()));
        }
        let largest = monoid::fold::<Key, Width>(Monoid::Max, state.get(SCALE), &magnitudes);
        // Negating an exponent mirrors the bits around those of 1. The cap keeps the mirror normal.
        let mirror = bits_of(1.0) + bits_of(1.0);
        let scale = min(largest & (Keys::new(Key::from_int(0)) - exponent_step()), mirror - exponent_step());
        let inverse = Lanes::reinterpret(mirror - scale);
        let mut squares = Sequence::new();
        #[unroll]
        for at in 0..tile.len() {
            let scaled = tile.index(at).value() * inverse;
            squares.push(scaled * scaled);
        }
        State::of(scale).and(monoid::fold::<Acc, Width>(Monoid::Sum, rescaled(state, scale), &squares))
    }

    fn finish(state: &State, _count: Indices) -> State {
        State::of(state.value(SQUARES).sqrt() * Lanes::reinterpret(state.get::<Key, Width>(SCALE)))
    }
}

#[cube]
fn bits_of(#[comptime] value: f64) -> Keys {
    Keys::reinterpret(number(value))
}

/// What doubling a float adds to its bits, which are also the bits of the least normal float.
#[cube]
fn exponent_step() -> Keys {
    bits_of(2.0) - bits_of(1.0)
}

/// The squares of `state` under a scale that is no smaller than its own.
#[cube]
fn rescaled(state: &State, scale: Keys) -> Lanes {
    let ratio = bits_of(1.0) - (scale - state.get::<Key, Width>(SCALE));
    let ratio = Lanes::reinterpret(max(ratio, Keys::new(Key::from_int(0))));
    state.value(SQUARES) * ratio * ratio
}
