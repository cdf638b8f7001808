//! Elementary functions over just the ranges that the ops need.
//!
//! The built-in `exp` and `ln` do not exist for `f64` in shaders, need a device library on CUDA, and
//! on a CPU take half as long again for ranges that are not needed here.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use cubefold_tile::{Target, current_target};

use super::bits::{self, power_bits, word};
use crate::contract::Words;
use crate::contract::prelude::*;

/// What depends on the width of the float.
#[derive(Clone, Copy)]
struct Precision {
    /// The degree at which the polynomial is exact to rounding, for `|r| <= ln(2) / 2`.
    degree: usize,
    /// The same for the terms of `atanh(r)`, for `|r| < 0.18`.
    atanh_terms: usize,
}

#[cube]
fn precision() -> comptime_type!(Precision) {
    let dtype = elem_type_of::<Acc>().comptime();
    comptime!(match dtype.size() {
        8 => Precision { degree: 12, atanh_terms: 11 },
        _ => Precision { degree: 5, atanh_terms: 5 },
    })
}

/// The polynomial of degree 5 that is 1 at 0 and has the least relative error, which is 9.2e-8.
const FITTED: [f64; 6] =
    [1.0, 0.999_999_7, 0.499_991_5, 0.166_676_37, 0.041_897_975, 0.008_290_307];

impl Precision {
    /// The coefficient of `r^n`. A long polynomial is the Taylor series.
    fn coefficient(self, n: usize) -> f64 {
        if self.degree < FITTED.len() { FITTED[n] } else { 1.0 / (1..=n).product::<usize>() as f64 }
    }
}

/// `exp(x)` for `x <= 0`. It is exactly 1 at 0 and exactly 0 at -inf, and NaN stays. It keeps its
/// relative accuracy down to the least normal number.
///
/// It is `2^n * exp(r)`, with `|r| <= ln(2) / 2`.
#[cube]
pub(crate) fn exp_nonpositive(x: Lanes) -> Lanes {
    let target = current_target().comptime();
    let format = bits::format().comptime();
    let precision = precision().comptime();
    // There the exponent field of `2^n` is 0, and so is the result.
    let least = number(comptime!(-format.bias as f64 * LN_2));
    let x = select_many(least.greater_than(&x), least, x);
    // Beside this number a float has no fraction, and its low bits are the exponent field.
    let shift = number(comptime!((1i64 << format.fraction_bits) as f64 + format.bias as f64));
    // A shader compiler could cancel it.
    let (twos, field) = if comptime!(target == Target::Cpu) {
        let shifted = fma(x, number(LOG2_E), shift);
        (shifted - shift, Words::reinterpret(shifted))
    } else {
        let twos = (x * number(LOG2_E)).round();
        (twos, Words::reinterpret(Keys::cast_from(twos)) + word(format.bias))
    };
    let rest = fma(twos, number(-LN_2), x);
    let mut series = number(comptime!(precision.coefficient(precision.degree)));
    #[unroll]
    for step in 0..precision.degree {
        series = fma(
            series,
            rest,
            number(comptime!(precision.coefficient(precision.degree - 1 - step))),
        );
    }
    series * Lanes::reinterpret(field << word(format.fraction_bits))
}

/// The same by a GPU's own instruction, which CUDA reaches through its device library.
#[cube]
pub(crate) fn native_exp(x: Lanes) -> Lanes {
    let (target, dtype) = (current_target().comptime(), elem_type_of::<Acc>().comptime());
    if comptime!(target == Target::Cpu || dtype.size() == 8) { exp_nonpositive(x) } else { x.exp() }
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
    let (above, below) = (mantissa - number(1.0), mantissa + number(1.0));
    // A GPU's division has a slow path, and a scan takes a logarithm for every element.
    let target = current_target().comptime();
    let divides = comptime!(target == Target::Cpu || format.fraction_bits > 23);
    let ratio = if divides { above / below } else { above * rough_inverse(below) };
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
