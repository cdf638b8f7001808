use cubefold_tile::wrapping;

use crate::contract::frame::slot_type;
use crate::contract::prelude::*;
use crate::contract::{HasCode, Mask, Words, filled, signature_of};
use crate::math::bits::{format, misses_any, power_bits, word};
use crate::math::scaled::Scaled;

/// The product: 1 for no elements. Integers give 64 bits and wrap there.
///
/// A float product is right whenever it fits, even where a part of it does not.
#[derive(Clone, Copy, Debug)]
pub struct Prod;

impl HasCode for Prod {}

impl Op for Prod {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        match types.total().is_float() {
            true => signature_of(&FloatProduct, types),
            false => signature_of(&IntegerProduct, types),
        }
    }
}

struct IntegerProduct;

impl Op for IntegerProduct {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::total("prod", types))
    }
}

#[cube]
impl MonoidFold for IntegerProduct {
    const MONOID: Monoid = Monoid::Product;

    fn map(item: &Item) -> Lanes {
        item.value()
    }
}

/// A product as a value from 1 to 2, or else 0, an infinity or NaN, and then a power of two.
struct FloatProduct;

/// The exponents of this many factors add up within a quarter of 32 bits.
const SHORT: u64 = 1 << 21;

impl Op for FloatProduct {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let long = types.call.count > SHORT && types.has(dtype::I64);
        let exponent = if long { dtype::I64 } else { order::key_type(types.total()) };
        Ok(Signature::total("prod", types).slots([types.total(), exponent]))
    }
}

#[cube]
impl Fold for FloatProduct {
    fn identity() -> State {
        let define!(Exponent) = slot_type(1usize);
        State::of(number(1.0)).and(Vector::<Exponent, Width>::new(Exponent::from_int(0)))
    }

    fn lift(item: &Item) -> State {
        Self::resume(item.value())
    }

    fn combine(a: &State, b: &State) -> State {
        let define!(Exponent) = slot_type(1usize);
        let dtype = slot_type(1usize).comptime();
        // On a device without 64-bit integers, an exponent far out of range must stay there.
        let exponent = wrapping::add::<Exponent, Width>(a.get(1usize), b.get(1usize));
        let exponent = clamped::<Exponent>(exponent, comptime!(1i64 << (dtype.size_bits() - 3)));
        let value = a.value(0usize) * b.value(0usize);
        advanced(&State::of(value).and(exponent), &normalised(value))
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        let len = tile.len().comptime();
        let old = state.value(0usize);
        let (factor, strays) = checked_product(tile, 0usize, len);
        let total = old * factor;
        let stays_zero =
            !order::is_nonzero::<Acc, Width>(old).or(order::is_nonzero::<Acc, Width>(total));
        let in_range = (strays | stray_bit(total)).equal(&word(0i64)).or(stays_zero);
        let plain = Scaled::of_normal(total);
        let value = select_many(stays_zero, total, plain.value);
        let mut next = advanced(state, &Scaled { value, exponent: plain.exponent });
        if misses_any(in_range) {
            let factor = scaled_product(tile, 0usize, len);
            let total = normalised(old * factor.value);
            let exponent = wrapping::add::<Key, Width>(total.exponent, factor.exponent);
            let rescued = advanced(state, &Scaled { value: total.value, exponent });
            next.assign(&rescued);
        }
        next
    }

    fn absorb_masked(state: &State, tile: &Sequence<Item>, masks: &Sequence<Mask>) -> State {
        Self::absorb(state, &filled(tile, masks, 1i64))
    }

    fn finish(state: &State, _count: Indices) -> State {
        let define!(Exponent) = slot_type(1usize);
        let exponent =
            Keys::cast_from(clamped::<Exponent>(state.get(1usize), comptime!(1i64 << 16)));
        State::of(Scaled { value: state.value(0usize), exponent }.rounded())
    }

    fn resume(output: Lanes) -> State {
        advanced(&Self::identity(), &Scaled::of(output))
    }
}

#[cube]
fn clamped<I: Int>(x: Vector<I, Width>, #[comptime] reach: i64) -> Vector<I, Width> {
    min(max(x, Vector::new(I::from_int(comptime!(-reach)))), Vector::new(I::from_int(reach)))
}

/// `state` with the value of `step`, and both exponents.
#[cube]
fn advanced(state: &State, step: &Scaled) -> State {
    let define!(Exponent) = slot_type(1usize);
    let exponent =
        wrapping::add::<Exponent, Width>(state.get(1usize), Vector::cast_from(step.exponent));
    State::of(step.value).and(exponent)
}

/// [`Scaled::of`] a number that is not subnormal. That of 0, an infinity or NaN has any exponent.
#[cube]
fn normalised(x: Lanes) -> Scaled {
    let regular = order::is_finite::<Acc, Width>(x).vec_and(order::is_nonzero::<Acc, Width>(x));
    let normal = Scaled::of_normal(x);
    Scaled { value: select_many(regular, normal.value, x), exponent: normal.exponent }
}

/// One bit, which is set unless the exponent of `x` lies in the middle half of its range.
#[cube]
fn stray_bit(x: Lanes) -> Words {
    let format = format().comptime();
    (Words::reinterpret(x) - power_bits(comptime!(-format.bias / 2))) & power_bits(1i64)
}

/// The plain product of `len` items from `first`, and the [`stray_bit`] of every step to it.
#[cube]
fn checked_product(
    tile: &Sequence<Item>,
    #[comptime] first: usize,
    #[comptime] len: usize,
) -> (Lanes, Words) {
    if comptime!(len == 1) {
        (tile.index(first).value(), word(0i64))
    } else {
        let half = comptime!(len / 2);
        let (low, low_strays) = checked_product(tile, first, half);
        let (high, high_strays) =
            checked_product(tile, comptime!(first + half), comptime!(len - half));
        let product = low * high;
        (product, low_strays | high_strays | stray_bit(product))
    }
}

/// The same product, which has the same bits where the plain one stays in range.
#[cube]
fn scaled_product(
    tile: &Sequence<Item>,
    #[comptime] first: usize,
    #[comptime] len: usize,
) -> Scaled {
    if comptime!(len == 1) {
        Scaled::of(tile.index(first).value())
    } else {
        let half = comptime!(len / 2);
        let high = scaled_product(tile, comptime!(first + half), comptime!(len - half));
        scaled_product(tile, first, half).times(&high)
    }
}
