//! Floats with an exponent of their own, for results that fit though their terms do not.

use cubefold_tile::wrapping;

use super::bits::{format, magnitude, power_bits, saturated, word};
use crate::contract::prelude::*;
use crate::contract::{Mask, Words};

/// The exponent of 0: below that of any product of two floats, so that it never sets a sum's.
const ZERO_EXPONENT: i64 = -(1 << 20);

/// `value * 2^exponent`.
#[state]
pub(crate) struct Scaled {
    pub value: Lanes,
    pub exponent: Keys,
}

#[cube]
fn key(#[comptime] value: i64) -> Keys {
    Keys::new(Key::from_int(value))
}

/// Which lanes are neither zero, infinite nor NaN.
#[cube]
fn is_regular(x: Lanes) -> Mask {
    order::is_finite::<Acc, Width>(x).vec_and(order::is_nonzero::<Acc, Width>(x))
}

/// The power of two whose exponent field is `field`.
#[cube]
fn from_field(field: Words) -> Lanes {
    let format = format().comptime();
    Lanes::reinterpret(field << word(format.fraction_bits))
}

#[cube]
impl Scaled {
    /// `x` as it is.
    pub fn plain(x: Lanes) -> Scaled {
        let nonzero = order::is_nonzero::<Acc, Width>(x);
        Scaled { value: x, exponent: select_many(nonzero, key(0i64), key(ZERO_EXPONENT)) }
    }

    /// The normal number `x` with a value from 1 to 2, and its sign.
    pub fn of_normal(x: Lanes) -> Scaled {
        let format = format().comptime();
        let bits = Words::reinterpret(x);
        let field = bits & power_bits(comptime!(format.bias + 1));
        Scaled {
            value: Lanes::reinterpret(bits ^ field | power_bits(0i64)),
            exponent: Keys::reinterpret((field >> word(format.fraction_bits)) - word(format.bias)),
        }
    }

    /// Any `x` with a value from 1 to 2, unless it is 0, infinite or NaN.
    pub fn of(x: Lanes) -> Scaled {
        let format = format().comptime();
        // A subnormal is a whole number of the least one, and a GPU's arithmetic may flush it.
        let size = magnitude(x);
        let subnormal = size.less_than(&power_bits(comptime!(1 - format.bias)));
        let whole = Words::reinterpret(Lanes::cast_from(Keys::reinterpret(size)));
        let signed = Lanes::reinterpret(Words::reinterpret(x) ^ size | whole);
        let normal = Scaled::of_normal(select_many(subnormal, signed, x));
        let unit = key(comptime!(1 - format.bias - format.fraction_bits));
        let exponent =
            wrapping::add::<Key, Width>(normal.exponent, select_many(subnormal, unit, key(0i64)));
        Scaled { value: normal.value, exponent }.or_else(is_regular(x), &Scaled::plain(x))
    }

    /// This in the lanes where `keep` holds, and `other` in the rest.
    pub fn or_else(&self, keep: Mask, other: &Scaled) -> Scaled {
        Scaled {
            value: select_many(keep, self.value, other.value),
            exponent: select_many(keep, self.exponent, other.exponent),
        }
    }

    pub fn times(&self, other: &Scaled) -> Scaled {
        let exponent = wrapping::add::<Key, Width>(self.exponent, other.exponent);
        Scaled { value: self.value * other.value, exponent }
    }

    pub fn plus(&self, other: &Scaled) -> Scaled {
        let exponent = max(self.exponent, other.exponent);
        Scaled { value: self.value_at(exponent) + other.value_at(exponent), exponent }
    }

    /// The value under a greater `exponent`. Its factor is never 0, which keeps an infinity one.
    fn value_at(&self, exponent: Keys) -> Lanes {
        let format = format().comptime();
        let gap = Words::reinterpret(wrapping::sub::<Key, Width>(exponent, self.exponent));
        self.value * from_field(word(format.bias) - min(gap, word(comptime!(format.bias - 1))))
    }

    /// The nearest float, for a value from 1/2 to 4, or one that is 0, infinite or NaN.
    pub fn rounded(&self) -> Lanes {
        let format = format().comptime();
        let reach = comptime!(2 * format.bias - 2);
        let exponent = min(max(self.exponent, key(comptime!(-reach))), key(reach));
        let fields = Words::reinterpret(exponent) + word(comptime!(2 * format.bias));
        let half = fields >> word(1i64);
        let product = self.value * from_field(half) * from_field(fields - half);
        select_many(is_regular(self.value), product, self.value)
    }

    /// `self / divisor` as a float. One that only its own rounding took past the greatest, fits.
    pub fn over(&self, divisor: &Scaled) -> Lanes {
        let (top, bottom) = (Scaled::of(self.value), Scaled::of(divisor.value));
        let exponent = wrapping::sub::<Key, Width>(
            wrapping::add::<Key, Width>(self.exponent, top.exponent),
            wrapping::add::<Key, Width>(divisor.exponent, bottom.exponent),
        );
        let value = top.value / bottom.value;
        let format = format().comptime();
        let slack = number(comptime!(1.0 - 2f64.powi(3 - format.fraction_bits as i32)));
        let fits =
            order::is_finite::<Acc, Width>(Scaled { value: value * slack, exponent }.rounded());
        saturated(Scaled { value, exponent }.rounded(), fits)
    }
}
