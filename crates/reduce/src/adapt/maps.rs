//! Common [`Map`]s, and the fused ops made from them.

#![expect(non_upper_case_globals, reason = "the constants are used as unit structs are")]

use super::{Map, MapInput, MapOutput};
use crate::op::prelude::*;
use crate::ops::{Mean, Sum};

type SumOf<M> = MapInput<Sum, M>;

/// `sum(x * y)`, of inputs `[x, y]`.
pub const Dot: MapInput<Sum, Product> = MapInput(Sum, Product);

/// `mean((x - y)^2)`, of inputs `[x, y]`.
pub const MeanSquaredError: MapInput<Mean, SquaredDifference> = MapInput(Mean, SquaredDifference);

/// `sum(x * w) / sum(w)`, of inputs `[x, w]`: NaN where the weights add up to 0.
///
/// With weights of 0 and 1 it is a masked mean: an element of weight 0 is left out even if it is
/// NaN or infinite.
pub const WeightedMean: MapOutput<(SumOf<Weighted>, SumOf<Second>), Ratio> =
    MapOutput((MapInput(Sum, Weighted), MapInput(Sum, Second)), Ratio);

/// `x * y`.
#[derive(Clone, Copy, Debug)]
pub struct Product;

#[cube]
impl Map for Product {
    const INPUTS: usize = 2;

    fn apply(item: &Item) -> Lanes {
        item.input(0usize) * item.input(1usize)
    }
}

/// `x * w`, and 0 wherever `w` is.
#[derive(Clone, Copy, Debug)]
pub struct Weighted;

#[cube]
impl Map for Weighted {
    const INPUTS: usize = 2;

    fn apply(item: &Item) -> Lanes {
        let weight = item.input(1usize);
        select_many(
            order::is_nonzero::<Acc, Width>(weight),
            item.input(0usize) * weight,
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

    fn apply(item: &Item) -> Lanes {
        let difference = item.input(0usize) - item.input(1usize);
        difference * difference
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
