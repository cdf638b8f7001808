use cubefold_tile::monoid;

use crate::contract::prelude::*;
use crate::contract::{Mask, Words, pack, unpack, values_of};
use crate::math::bits::{
    always_rescues, format, gain_for, inverse_power, largest_magnitude, lesser_power,
};
use crate::math::bits::{misses_any, power, power_bits, ratio_of_powers, saturated, within};
use crate::math::elementary::rough_inverse;

/// `sum((x - mean)^2) / (n - correction)`, of floats, or what comes with it; see [`Var`], [`Std`]
/// and [`VarMean`].
///
/// It is stable under a large mean, never negative, exactly 0 for a constant input, and NaN when
/// `n <= correction`. It is right whenever the result fits, even where the squares do not.
#[derive(Clone, Copy, Debug)]
pub struct Variance<const ROOT: bool, const MEAN: bool> {
    correction: f64,
}

/// The variance.
pub type Var = Variance<false, false>;
/// The standard deviation.
pub type Std = Variance<true, false>;
/// The variance and the mean, in one pass.
pub type VarMean = Variance<false, true>;

impl<const ROOT: bool, const MEAN: bool> Variance<ROOT, MEAN> {
    /// Divides by `n`.
    pub const fn population() -> Self {
        Self::with_correction(0.0)
    }

    /// Divides by `n - 1`.
    pub const fn sample() -> Self {
        Self::with_correction(1.0)
    }

    /// Divides by `n - correction`.
    pub const fn with_correction(correction: f64) -> Self {
        Self { correction }
    }

    fn describe(&self, name: &'static str, types: &Types) -> Result<Signature> {
        Ok(Signature::float_only(name, types)?.slots([types.float(); 5]).params([self.correction]))
    }
}

impl<const ROOT: bool> Op for Variance<ROOT, false> {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        self.describe(if ROOT { "std" } else { "var" }, types)
    }
}

impl Op for VarMean {
    type Outputs = Two;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(self.describe("var_mean", types)?.outputs([Output::Value(types.input); 2]))
    }
}

/// Sums of deviations from a finite pivot near the mean, of the elements times a power of two.
///
/// Absorbing keeps the pivot, so it needs no division; combining moves it to the mean. The engine
/// combines after every short run, so the pivot never lies far off.
///
/// On a CPU the gain is 1 until a tile's squares leave a safe range. Then, and on a GPU always, it
/// brings the largest element near 1. Only a root needs tiny squares, so only there may the gain
/// pass 1. A state of nothing but zeros then has the [`free_gain`], which gives way to any other.
#[state]
pub(super) struct Moments {
    count: Lanes,
    pub gain: Lanes,
    pub pivot: Lanes,
    pub deviations: Lanes,
    pub squares: Lanes,
}

#[op]
fn free_gain() -> Lanes {
    let format = format().comptime();
    power(format.bias)
}

#[op]
fn same_bits(a: Lanes, b: Lanes) -> Mask {
    Words::reinterpret(a).equal(&Words::reinterpret(b))
}

#[op]
fn finite_or(x: Lanes, other: Lanes) -> Lanes {
    select_many(order::is_finite::<Acc, Width>(x), x, other)
}

/// The mean of the first `taken` values, which is exact where they are equal.
#[op]
fn leading_mean(values: &Sequence<Lanes>, #[comptime] taken: usize) -> Lanes {
    let first = values[0usize];
    let mut deviations = Sequence::new();
    #[unroll]
    for at in 2..taken {
        deviations.push(values[at] - first);
    }
    if comptime!(taken == 1) {
        first
    } else {
        let total = monoid::fold::<Acc, Width>(Monoid::Sum, values[1usize] - first, &deviations);
        fma(total, number(comptime!(1.0 / taken as f64)), first)
    }
}

#[op]
impl Moments {
    fn pivot_or(&self, other: Lanes) -> Lanes {
        select_many(self.count.greater_than(&0.0), self.pivot, other)
    }

    fn about(&self, pivot: Lanes) -> Moments {
        let shift = self.pivot - pivot;
        let deviations = fma(self.count, shift, self.deviations);
        let squares = fma(shift, deviations + self.deviations, self.squares);
        Moments { count: self.count, gain: self.gain, pivot, deviations, squares }
    }

    /// These moments under a gain that is no greater than their own.
    fn under(&self, gain: Lanes) -> Moments {
        let ratio = ratio_of_powers(gain, self.gain);
        Moments {
            count: self.count,
            gain,
            pivot: self.pivot * ratio,
            deviations: self.deviations * ratio,
            squares: self.squares * ratio * ratio,
        }
    }

    /// These sums with the deviations of `values` from `pivot`, under `gain`, and the new `count`.
    fn adding(&self, values: &Sequence<Lanes>, count: Lanes, gain: Lanes, pivot: Lanes) -> Moments {
        let mut deviations = Sequence::new();
        let mut squares = Sequence::new();
        #[unroll]
        for at in 0..values.len() {
            let deviation = values[at] * gain - pivot;
            deviations.push(deviation);
            squares.push(deviation * deviation);
        }
        Moments {
            count,
            gain,
            pivot,
            deviations: monoid::fold::<Acc, Width>(Monoid::Sum, self.deviations, &deviations),
            squares: monoid::fold::<Acc, Width>(Monoid::Sum, self.squares, &squares),
        }
    }

    /// These moments with `values`, which stand for `added` elements. A new pivot is the mean of
    /// the first `leading`.
    fn with(
        &self,
        values: &Sequence<Lanes>,
        added: Lanes,
        #[comptime] leading: usize,
        #[comptime] root: bool,
    ) -> State {
        if always_rescues().comptime() {
            self.scaled_with(values, added, leading)
        } else {
            self.checked_with(values, added, leading, root)
        }
    }

    /// [`Self::with`], under a gain that brings the largest of `values` no higher than 2.
    fn scaled_with(
        &self,
        values: &Sequence<Lanes>,
        added: Lanes,
        #[comptime] leading: usize,
    ) -> State {
        let gain = lesser_power(self.gain, gain_for(largest_magnitude(values)));
        let mut scaled = Sequence::new();
        #[unroll]
        for at in 0..leading {
            scaled.push(values[at] * gain);
        }
        let old = self.under(gain);
        let pivot = old.pivot_or(finite_or(leading_mean(&scaled, leading), 0.0));
        pack::<Moments>(&old.adding(values, self.count + added, gain, pivot))
    }

    /// [`Self::with`], which changes the gain only where the squares leave a safe range.
    fn checked_with(
        &self,
        values: &Sequence<Lanes>,
        added: Lanes,
        #[comptime] leading: usize,
        #[comptime] root: bool,
    ) -> State {
        let format = format().comptime();
        let count = self.count + added;
        let mut gain = self.gain;
        if root {
            let mut bits = Words::reinterpret(values[0usize]);
            #[unroll]
            for at in 1..values.len() {
                bits |= Words::reinterpret(values[at]);
            }
            let has_numbers = order::is_nonzero::<Acc, Width>(Lanes::reinterpret(bits));
            gain = select_many(same_bits(gain, free_gain()).vec_and(has_numbers), 1.0, gain);
        }
        let plain =
            self.adding(values, count, gain, self.pivot_or(leading_mean(values, leading) * gain));

        // Below the top, the squares of 2^46 such elements still fit. Above the bottom, so does
        // the square of the least difference between two of them.
        let size = Words::reinterpret(fma(plain.pivot, plain.pivot, plain.squares));
        let top = comptime!(format.bias - 47);
        let safe = if root {
            within(size, comptime!(2 * format.fraction_bits + 21 - format.bias), top)
                .or(same_bits(gain, free_gain()))
        } else {
            size.less_than(&power_bits(top))
        };
        let mut next = pack::<Moments>(&plain);
        if misses_any(safe) {
            let chosen = next.or_else(safe, &self.scaled_with(values, added, leading));
            next.assign(&chosen);
        }
        next
    }
}

#[op]
impl<const ROOT: bool, const MEAN: bool> Fold for Variance<ROOT, MEAN> {
    fn identity() -> State {
        let (zero, gain) = (0.0, if ROOT { free_gain() } else { 1.0 });
        pack::<Moments>(&Moments {
            count: zero,
            gain,
            pivot: zero,
            deviations: zero,
            squares: zero,
        })
    }

    fn lift(item: &Item) -> State {
        Self::absorb(&Self::identity(), &seq![item.clone()])
    }

    fn combine(a: &State, b: &State) -> State {
        let (a, b) = (unpack::<Moments>(a), unpack::<Moments>(b));
        let gain = lesser_power(a.gain, b.gain);
        let (a, b) = (a.under(gain), b.under(gain));
        let count = a.count + b.count;
        let base = a.pivot_or(b.pivot);
        let offset = (a.deviations + b.about(base).deviations) * rough_inverse(max(count, 1.0));
        let pivot = finite_or(base + offset, base);
        let (a, b) = (a.about(pivot), b.about(pivot));
        let (deviations, squares) = (a.deviations + b.deviations, a.squares + b.squares);
        pack::<Moments>(&Moments { count, gain, pivot, deviations, squares })
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        let len = tile.len().comptime();
        let added = number(comptime!(len as f64));
        unpack::<Moments>(state).with(&values_of(tile), added, comptime!(len.min(4)), ROOT)
    }

    fn absorb_masked(state: &State, tile: &Sequence<Item>, masks: &Sequence<Mask>) -> State {
        // The first element that counts is the pivot, so in place of an absent one it adds nothing.
        let len = tile.len().comptime();
        let mut first = 0.0;
        let mut added = 0.0;
        #[unroll]
        for back in 0..len {
            let at = comptime!(len - 1 - back);
            first = select_many(masks[at], tile.index(at).value(), first);
            added = select_many(masks[at], added + 1.0, added);
        }
        let mut values = Sequence::new();
        #[unroll]
        for at in 0..len {
            values.push(select_many(masks[at], tile.index(at).value(), first));
        }
        Self::combine(
            state,
            &unpack::<Moments>(&Self::identity()).with(&values, added, 1usize, ROOT),
        )
    }

    fn finish(state: &State, count: Indices) -> State {
        let moments = unpack::<Moments>(state);
        let count = Lanes::cast_from(count);
        let (zero, nan) = (0.0, order::nan::<Acc, Width>());
        let offset = moments.deviations / max(count, 1.0);
        let squares = moments.squares - moments.deviations * offset;
        // On the bits, since a compiler that assumes no NaN could make 0 of one.
        let squares = Lanes::reinterpret(max(Keys::reinterpret(squares), Keys::reinterpret(zero)));
        let freedom = count - param(0);
        let unit = inverse_power(moments.gain);
        let spread = if ROOT {
            // The root of a variance that would be subnormal is not.
            let tiny = squares.less_than(&1.0);
            let root = (squares * select_many(tiny, power(48i64), 1.0) / freedom).sqrt();
            root * select_many(tiny, power(comptime!(-24)), 1.0) * unit
        } else {
            squares / freedom * unit * unit
        };
        let has_elements = count.greater_than(&zero);
        let finite = order::is_finite::<Acc, Width>(offset);
        let defined = freedom.greater_than(&zero).vec_and(has_elements).vec_and(finite);
        let spread = State::of(select_many(defined, spread, nan));
        if MEAN {
            let mean = saturated((moments.pivot + offset) * unit, finite);
            spread.and(select_many(has_elements, mean, nan))
        } else {
            spread
        }
    }
}
