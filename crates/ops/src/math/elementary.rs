//! Elementary functions over just the ranges that the ops need.
//!
//! The built-in `exp` and `ln` do not exist for `f64` in shaders, need a device library on CUDA and HIP, and
//! on a CPU take half as long again for ranges that are not needed here.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::bits::{self, power_bits, word};
use crate::contract::Words;
use crate::contract::prelude::*;

/// What depends on the width of the float.
#[derive(Clone, Copy)]
struct Precision {
    /// The least argument whose `exp` is a normal number, with room to spare.
    least: f64,
    /// The degree at which the series is exact to rounding, for `|r| <= ln(2) / 2`.
    degree: usize,
    /// The same for the terms of `atanh(r)`, for `|r| < 0.18`.
    atanh_terms: usize,
}

#[cube]
fn precision() -> comptime_type!(Precision) {
    let dtype = elem_type_of::<Acc>().comptime();
    comptime!(match dtype.size() {
        8 => Precision { least: -600.0, degree: 12, atanh_terms: 11 },
        _ => Precision { least: -60.0, degree: 6, atanh_terms: 5 },
    })
}

fn inverse_factorial(n: usize) -> f64 {
    1.0 / (1..=n).product::<usize>() as f64
}

/// `exp(x)` for `x <= 0`. It is exactly 1 at 0, and bottoms out at a value that no sum with a 1 in
/// it can notice.
#[cube]
pub(crate) fn exp_nonpositive(x: Lanes) -> Lanes {
    let format = bits::format().comptime();
    let precision = precision().comptime();
    let least = number(precision.least);
    let x = select_many(x.greater_than(&least), x, least);
    let twos = (x * number(LOG2_E)).round();
    let rest = fma(twos, number(-LN_2), x);
    let mut series = number(comptime!(inverse_factorial(precision.degree)));
    #[unroll]
    for step in 0..precision.degree {
        series =
            fma(series, rest, number(comptime!(inverse_factorial(precision.degree - 1 - step))));
    }
    let twos = Words::reinterpret(Keys::cast_from(twos)) << word(format.fraction_bits);
    Lanes::reinterpret(Words::reinterpret(series) + twos)
}

/// `ln(sum)` for `sum >= 1`. It is exactly 0 at 1.
///
/// It is `n * ln(2) + 2 * atanh((m - 1) / (m + 1))`, with `m` within a factor of `sqrt(2)` of 1.
#[cube]
pub(crate) fn ln_of_sum(sum: Lanes) -> Lanes {
    let format = bits::format().comptime();
    let terms = precision().comptime().atanh_terms;
    let (bits, fraction) = (Words::reinterpret(sum), word(format.fraction_bits));
    let twos = (bits - Words::reinterpret(number(FRAC_1_SQRT_2))) >> fraction;
    let mantissa = Lanes::reinterpret(bits - (twos << fraction));
    let ratio = (mantissa - number(1.0)) / (mantissa + number(1.0));
    let square = ratio * ratio;
    let mut series = number(comptime!(2.0 / (2 * terms - 1) as f64));
    #[unroll]
    for step in 1..terms {
        series = fma(series, square, number(comptime!(2.0 / (2 * (terms - step) - 1) as f64)));
    }
    fma(Lanes::cast_from(Keys::reinterpret(twos)), number(LN_2), series * ratio)
}

/// `1 / x` for `x >= 1`, to about seven digits, without the cost of a division.
#[cube]
pub(crate) fn rough_inverse(x: Lanes) -> Lanes {
    // Mirroring the bits around those of 1 is within an eighth, and each step squares the error.
    let one = power_bits(0i64);
    let mut inverse = Lanes::reinterpret(one + one - Words::reinterpret(x));
    #[unroll]
    for _ in 0..3 {
        inverse *= number(2.0) - x * inverse;
    }
    inverse
}
