//! The fields of the accumulator's float format, and tests on them.
//!
//! Tests on bits mean the same under every shader compiler, which float comparisons do not.

use cubefold_tile::{Target, current_target, lanes, monoid};

use crate::contract::prelude::*;
use crate::contract::{Bits, Mask, Words};

/// The layout of a float.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub fraction_bits: i64,
    /// The exponent field of 1, which is also the greatest exponent.
    pub bias: i64,
}

#[cube]
pub(crate) fn format() -> comptime_type!(Format) {
    let dtype = elem_type_of::<Acc>().comptime();
    comptime!(match dtype.size() {
        8 => Format { fraction_bits: 52, bias: 1023 },
        _ => Format { fraction_bits: 23, bias: 127 },
    })
}

/// `value` in every lane.
#[cube]
pub(crate) fn word(#[comptime] value: i64) -> Words {
    Words::new(Bits::from_int(value))
}

/// The bits of 2 to the power of `exponent`. One past the greatest gives infinity.
#[cube]
pub(crate) fn power_bits(#[comptime] exponent: i64) -> Words {
    let format = format().comptime();
    word(comptime!((exponent + format.bias) << format.fraction_bits))
}

/// 2 to the power of `exponent`.
#[cube]
pub(crate) fn power(#[comptime] exponent: i64) -> Lanes {
    number(comptime!(2f64.powi(exponent as i32)))
}

/// The greatest finite number.
#[cube]
pub(crate) fn greatest_finite() -> Lanes {
    let format = format().comptime();
    Lanes::reinterpret(word(comptime!(((2 * format.bias + 1) << format.fraction_bits) - 1)))
}

/// The larger of two floats, in one instruction. If one is NaN, it is either.
#[cube]
pub(crate) fn larger(a: Lanes, b: Lanes) -> Lanes {
    let target = current_target().comptime();
    if comptime!(target == Target::Cpu) { select_many(a.greater_than(&b), a, b) } else { max(a, b) }
}

/// The smaller of two floats, in one instruction. If one is NaN, it is either.
#[cube]
pub(crate) fn smaller(a: Lanes, b: Lanes) -> Lanes {
    let target = current_target().comptime();
    if comptime!(target == Target::Cpu) { select_many(a.less_than(&b), a, b) } else { min(a, b) }
}

/// The bits of `|x|`, which order as it does, with NaN above infinity.
#[cube]
pub(crate) fn magnitude(x: Lanes) -> Words {
    Words::reinterpret(order::magnitude::<Acc, Key, Width>(x))
}

/// Which of `magnitudes` lie from `2^low` up to, but not at, `2^high`.
#[cube]
pub(crate) fn within(magnitudes: Words, #[comptime] low: i64, #[comptime] high: i64) -> Mask {
    (magnitudes - power_bits(low)).less_than(&(power_bits(high) - power_bits(low)))
}

/// The power of two that brings a number of this magnitude near 1. It is always a normal number.
#[cube]
pub(crate) fn gain_for(magnitude: Words) -> Lanes {
    let format = format().comptime();
    let least = power_bits(comptime!(1 - format.bias));
    let greatest = power_bits(comptime!(format.bias - 1));
    let scale = min(max(magnitude & power_bits(comptime!(format.bias + 1)), least), greatest);
    inverse_power(Lanes::reinterpret(scale))
}

/// `1 / x`, of a positive power of two.
#[cube]
pub(crate) fn inverse_power(x: Lanes) -> Lanes {
    // Negating an exponent mirrors the bits around those of 1.
    Lanes::reinterpret(power_bits(0i64) + power_bits(0i64) - Words::reinterpret(x))
}

/// The smaller of two positive powers of two.
#[cube]
pub(crate) fn lesser_power(a: Lanes, b: Lanes) -> Lanes {
    Lanes::reinterpret(min(Words::reinterpret(a), Words::reinterpret(b)))
}

/// The greatest [`magnitude()`] among `values`.
#[cube]
pub(crate) fn largest_magnitude(values: &Sequence<Lanes>) -> Words {
    let mut magnitudes = Sequence::new();
    #[unroll]
    for at in 1..values.len() {
        magnitudes.push(magnitude(values[at]));
    }
    monoid::fold::<Bits, Width>(Monoid::Max, magnitude(values[0usize]), &magnitudes)
}

/// `smaller / larger`, of two positive powers of two; 0 where that is not a normal number.
#[cube]
pub(crate) fn ratio_of_powers(smaller: Lanes, larger: Lanes) -> Lanes {
    let divisor = Words::reinterpret(larger);
    Lanes::reinterpret(max(Words::reinterpret(smaller) + power_bits(0i64), divisor) - divisor)
}

/// `x`, but the greatest finite number of its sign where it overflowed though `fits`.
#[cube]
pub(crate) fn saturated(x: Lanes, fits: Mask) -> Lanes {
    let format = format().comptime();
    let overflowed = magnitude(x).equal(&power_bits(comptime!(format.bias + 1))).vec_and(fits);
    select_many(overflowed, Lanes::reinterpret(Words::reinterpret(x) - word(1i64)), x)
}

/// Whether a cheap rescue from overflow is better made for every tile than behind a branch.
///
/// A GPU has arithmetic to spare, and would hold each tile in registers until the branch.
#[cube]
pub(crate) fn always_rescues() -> comptime_type!(bool) {
    // A rehearsal has no device. It must see the branch, by which a CPU's tiles are sized.
    intrinsic!(|scope| {
        let device = scope.state().device_properties.as_deref();
        device.is_some_and(|device| Target::from(device) != Target::Cpu)
    })
}

/// Whether some lane is outside `mask`.
#[cube]
pub(crate) fn misses_any(mask: Mask) -> bool {
    !lanes::all::<Width>(mask)
}
