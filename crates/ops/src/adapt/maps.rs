//! Common [`Map`]s.

use cubefold_tile::wrapping;

use crate::contract::prelude::*;
// The maps below hide the traits of their names.
use cubecl::prelude::{Exp as _, Sqrt as _};

/// `|x|`.
#[derive(Clone, Copy, Debug)]
pub struct Abs;

#[op]
impl Map for Abs {
    const FITS_UP_TO_BITS: Option<usize> = Some(32);
    const NEVER_NEGATIVE: bool = true;

    fn apply(item: &Item) -> Lanes {
        let (x, dtype) = (item.value(), elem_type_of::<Acc>().comptime());
        if comptime!(dtype.is_float()) {
            Lanes::reinterpret(order::magnitude::<Acc, Key, Width>(x))
        } else {
            select_many(x.less_than(&0.0), wrapping::sub::<Acc, Width>(0.0, x), x)
        }
    }
}

/// `x * x`.
#[derive(Clone, Copy, Debug)]
pub struct Square;

#[op]
impl Map for Square {
    const FITS_UP_TO_BITS: Option<usize> = Some(32);

    fn apply(item: &Item) -> Lanes {
        wrapping::mul::<Acc, Width>(item.value(), item.value())
    }
}

/// `e^x`, in floats.
#[derive(Clone, Copy, Debug)]
pub struct Exp;

#[op]
impl Map for Exp {
    const FLOAT: bool = true;

    fn apply(item: &Item) -> Lanes {
        item.value().exp()
    }
}

/// The square root, in floats: NaN where `x` is negative.
#[derive(Clone, Copy, Debug)]
pub struct Sqrt;

#[op]
impl Map for Sqrt {
    const FLOAT: bool = true;

    fn apply(item: &Item) -> Lanes {
        let x = item.value();
        select_many(x.less_than(&0.0), order::nan::<Acc, Width>(), x.sqrt())
    }
}

/// `x - y`, which is signed even where they are not.
#[derive(Clone, Copy, Debug)]
pub struct Difference;

#[op]
impl Map for Difference {
    const INPUTS: usize = 2;
    const FITS_UP_TO_BITS: Option<usize> = Some(32);

    fn apply(item: &Item) -> Lanes {
        wrapping::sub::<Acc, Width>(item.input(0), item.input(1))
    }
}

/// `x * y`.
#[derive(Clone, Copy, Debug)]
pub struct Product;

#[op]
impl Map for Product {
    const INPUTS: usize = 2;
    const FITS_UP_TO_BITS: Option<usize> = Some(32);

    fn apply(item: &Item) -> Lanes {
        wrapping::mul::<Acc, Width>(item.input(0), item.input(1))
    }
}

/// `x * w`, and 0 wherever `w` is.
#[derive(Clone, Copy, Debug)]
pub struct Weighted;

#[op]
impl Map for Weighted {
    const INPUTS: usize = 2;
    const FITS_UP_TO_BITS: Option<usize> = Some(32);

    fn apply(item: &Item) -> Lanes {
        let weight = item.input(1);
        select_many(
            order::is_nonzero::<Acc, Width>(weight),
            wrapping::mul::<Acc, Width>(item.input(0), weight),
            0.0,
        )
    }
}

/// The second of two values.
#[derive(Clone, Copy, Debug)]
pub struct Second;

#[op]
impl Map for Second {
    const INPUTS: usize = 2;

    fn apply(item: &Item) -> Lanes {
        item.input(1)
    }
}

/// `(x - y)^2`.
#[derive(Clone, Copy, Debug)]
pub struct SquaredDifference;

#[op]
impl Map for SquaredDifference {
    const INPUTS: usize = 2;
    const FITS_UP_TO_BITS: Option<usize> = Some(16);
    const NEVER_NEGATIVE: bool = true;

    fn apply(item: &Item) -> Lanes {
        let difference = wrapping::sub::<Acc, Width>(item.input(0), item.input(1));
        wrapping::mul::<Acc, Width>(difference, difference)
    }
}

/// `x / y`, of floats: NaN where `y` is 0.
#[derive(Clone, Copy, Debug)]
pub struct Ratio;

#[op]
impl Map for Ratio {
    const INPUTS: usize = 2;
    const FLOAT: bool = true;

    fn apply(item: &Item) -> Lanes {
        let divisor = item.input(1);
        select_many(
            order::is_nonzero::<Acc, Width>(divisor),
            item.input(0) / divisor,
            order::nan::<Acc, Width>(),
        )
    }
}

/// `x * factor`.
#[derive(Clone, Copy, Debug)]
pub struct Scale(pub f64);

#[op]
impl Map for Scale {
    const FLOAT: bool = true;
    const PARAMS: fn(&Self) -> Vec<f64> = |scale| vec![scale.0];

    fn apply(item: &Item) -> Lanes {
        item.value() * param(0)
    }
}

/// `1 / sqrt(x + epsilon)`, the factor of a normalisation layer.
#[derive(Clone, Copy, Debug)]
pub struct Rsqrt {
    /// What is added first.
    pub epsilon: f64,
}

#[op]
impl Map for Rsqrt {
    const FLOAT: bool = true;
    const PARAMS: fn(&Self) -> Vec<f64> = |rsqrt| vec![rsqrt.epsilon];

    fn apply(item: &Item) -> Lanes {
        1.0 / (item.value() + param(0)).sqrt()
    }
}
