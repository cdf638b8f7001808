//! Common [`Map`]s.

use cubefold_tile::wrapping;

use crate::contract::prelude::*;

/// `x * y`.
#[derive(Clone, Copy, Debug)]
pub struct Product;

#[cube]
impl Map for Product {
    const INPUTS: usize = 2;
    const FITS_UP_TO_BITS: Option<usize> = Some(32);

    fn apply(item: &Item) -> Lanes {
        wrapping::mul::<Acc, Width>(item.input(0usize), item.input(1usize))
    }
}

/// `x * w`, and 0 wherever `w` is.
#[derive(Clone, Copy, Debug)]
pub struct Weighted;

#[cube]
impl Map for Weighted {
    const INPUTS: usize = 2;
    const FITS_UP_TO_BITS: Option<usize> = Some(32);

    fn apply(item: &Item) -> Lanes {
        let weight = item.input(1usize);
        select_many(
            order::is_nonzero::<Acc, Width>(weight),
            wrapping::mul::<Acc, Width>(item.input(0usize), weight),
            number(0.0),
        )
    }
}

/// The second of two values.
#[derive(Clone, Copy, Debug)]
pub struct Second;

#[cube]
impl Map for Second {
    const INPUTS: usize = 2;

    fn apply(item: &Item) -> Lanes {
        item.input(1usize)
    }
}

/// `(x - y)^2`.
#[derive(Clone, Copy, Debug)]
pub struct SquaredDifference;

#[cube]
impl Map for SquaredDifference {
    const INPUTS: usize = 2;
    const FITS_UP_TO_BITS: Option<usize> = Some(16);

    fn apply(item: &Item) -> Lanes {
        let difference = wrapping::sub::<Acc, Width>(item.input(0usize), item.input(1usize));
        wrapping::mul::<Acc, Width>(difference, difference)
    }
}

/// `x / y`, of floats: NaN where `y` is 0.
#[derive(Clone, Copy, Debug)]
pub struct Ratio;

#[cube]
impl Map for Ratio {
    const INPUTS: usize = 2;
    const FLOAT: bool = true;

    fn apply(item: &Item) -> Lanes {
        let divisor = item.input(1usize);
        select_many(
            order::is_nonzero::<Acc, Width>(divisor),
            item.input(0usize) / divisor,
            order::nan::<Acc, Width>(),
        )
    }
}

/// `x * factor`.
#[derive(Clone, Copy, Debug)]
pub struct Scale(pub f64);

#[cube]
impl Map for Scale {
    const FLOAT: bool = true;
    const PARAMS: fn(&Self) -> Vec<f64> = |scale| vec![scale.0];

    fn apply(item: &Item) -> Lanes {
        item.value() * param(0usize)
    }
}

/// `1 / sqrt(x + epsilon)`, the factor of a normalisation layer.
#[derive(Clone, Copy, Debug)]
pub struct Rsqrt {
    /// What is added first.
    pub epsilon: f64,
}

#[cube]
impl Map for Rsqrt {
    const FLOAT: bool = true;
    const PARAMS: fn(&Self) -> Vec<f64> = |rsqrt| vec![rsqrt.epsilon];

    fn apply(item: &Item) -> Lanes {
        number(1.0) / (item.value() + param(0usize)).sqrt()
    }
}
