use cubefold_tile::monoid;

use crate::math::rough_inverse;
use crate::op::prelude::*;

/// `sum((x - mean)^2) / (n - correction)`, of floats, or what comes with it; see [`Var`], [`Std`]
/// and [`VarMean`].
///
/// It is stable under a large mean, never negative, exactly 0 for a constant input, and NaN when
/// `n <= correction`.
#[derive(Clone, Copy, Debug)]
pub struct Spread<const ROOT: bool, const MEAN: bool> {
    correction: f64,
}

/// The variance.
pub type Var = Spread<false, false>;
/// The standard deviation.
pub type Std = Spread<true, false>;
/// The variance and the mean, in one pass.
pub type VarMean = Spread<false, true>;

impl<const ROOT: bool, const MEAN: bool> Spread<ROOT, MEAN> {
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
        Ok(Signature::float_only(name, types)?.slots([types.float(); 4]).params([self.correction]))
    }
}

impl<const ROOT: bool> Op for Spread<ROOT, false> {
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

/// Sums of deviations from a finite pivot near the mean.
///
/// Absorbing keeps the pivot, so it needs no division; combining moves it to the mean. The engine
/// combines after every short run, so the pivot never lies far off.
#[derive(CubeType)]
struct Moments {
    count: Lanes,
    pivot: Lanes,
    deviations: Lanes,
    squares: Lanes,
}

#[cube]
impl Moments {
    fn of(state: &State) -> Moments {
        Moments { count: state.value(0usize), pivot: state.value(1usize), deviations: state.value(2usize), squares: state.value(3usize) }
    }

    fn state(&self) -> State {
        State::of(self.count).and(self.pivot).and(self.deviations).and(self.squares)
    }

    fn pivot_or(&self, other: Lanes) -> Lanes {
        select_many(self.count.greater_than(&number(0.0)), self.pivot, other)
    }

    fn about(&self, pivot: Lanes) -> Moments {
        let shift = self.pivot - pivot;
        let deviations = fma(self.count, shift, self.deviations);
        Moments { count: self.count, pivot, deviations, squares: fma(shift, deviations + self.deviations, self.squares) }
    }
}

#[cube]
fn finite_or(x: Lanes, other: Lanes) -> Lanes {
    select_many(order::is_finite::<Acc, Width>(x), x, other)
}

/// The mean of up to four elements, which is exact where they are equal.
#[cube]
fn leading_mean(tile: &Sequence<Item>) -> Lanes {
    let len = tile.len().comptime();
    let taken = comptime!(len.min(4));
    let first = tile.index(0usize).value();
    let mut deviations = number(0.0);
    #[unroll]
    for at in 1..taken {
        deviations += tile.index(at).value() - first;
    }
    if comptime!(taken == 1) { first } else { fma(deviations, number(comptime!(1.0 / taken as f64)), first) }
}

#[cube]
impl<const ROOT: bool, const MEAN: bool> Fold for Spread<ROOT, MEAN> {
    fn identity() -> State {
        let zero = number(0.0);
        Moments { count: zero, pivot: zero, deviations: zero, squares: zero }.state()
    }

    fn lift(item: &Item) -> State {
        Self::absorb(&Self::identity(), &seq![item.clone()])
    }

    fn combine(a: &State, b: &State) -> State {
        let a = Moments::of(a);
        let b = Moments::of(b);
        let count = a.count + b.count;
        let base = a.pivot_or(b.pivot);
        let offset = (a.deviations + b.about(base).deviations) * rough_inverse(max(count, number(1.0)));
 let pivot = finite_or(base + offset, base);
        let a = a.about(pivot);
        let b = b.about(pivot);
        Moments { count, pivot, deviations: a.deviations + b.deviations, squares: a.squares + b.squares }.state()
    }

    fn absorb(state: &State, tile: &Sequence<Item>) -> State {
        let old = Moments::of(state);
        let len = tile.len().comptime();
        let pivot = old.pivot_or(finite_or(leading_mean(tile), number(0.0)));
        let mut deviations = Sequence::new();
        let mut squares = Sequence::new();
        #[unroll]
        for at in 0..len {
            let deviation = tile.index(at).value() - pivot;
            deviations.push(deviation);
            squares.push(deviation * deviation);
        }
        let new = Moments {
            count: old.count + number(comptime!(len as f64)),
            pivot,
            deviations: monoid::fold::<Acc, Width>(Monoid::Sum, old.deviations, &deviations),
            squares: monoid::fold::<Acc, Width>(Monoid::Sum, old.squares, &squares),
        };
        new.state()
    }

    fn finish(state: &State, count: Indices) -> State {
        let moments = Moments::of(state);
        let count = Lanes::cast_from(count);
        let (zero, nan) = (number(0.0), order::nan::<Acc, Width>());
        let offset = moments.deviations / max(count, number(1.0));
        let squares = moments.squares - moments.deviations * offset;
        let freedom = count - param(0usize);
        let variance = select_many(squares.less_than(&zero), zero, squares) / freedom;
        let has_elements = count.greater_than(&zero);
        let defined = freedom.greater_than(&zero).vec_and(has_elements).vec_and(order::is_finite::<Acc, Width>(offset));
        let spread = State::of(select_many(defined, if ROOT { variance.sqrt() } else { variance }, nan));
        if MEAN { spread.and(select_many(has_elements, moments.pivot + offset, nan)) } else { spread }
    }
}
