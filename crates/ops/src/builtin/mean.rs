use super::float_mean::{FloatMean, PlainMean};
use super::integer_mean::{CarriedMean, IntegerMean};
use crate::contract::prelude::*;
use crate::contract::{HasCode, signature_of};

/// `sum(x) / n`: NaN for no elements.
///
/// It is right whenever the result fits, even where the sum does not. Integers are added exactly,
/// and give `f32`.
#[derive(Clone, Copy, Debug)]
pub struct Mean;

impl HasCode for Mean {}

impl Op for Mean {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        if types.input.is_int() {
            match IntegerMean::of(types) {
                Some(mean) => signature_of(&mean, types),
                None => signature_of(&CarriedMean, types),
            }
        } else if types.has_headroom() {
            signature_of(&PlainMean, types)
        } else {
            signature_of(&FloatMean::<false>, types)
        }
    }
}

/// `mean((x - y)^2)`, of inputs `[x, y]`: NaN for no elements. Integers give `f32`.
///
/// It is right whenever the result fits, even where the squares do not.
#[derive(Clone, Copy, Debug)]
pub struct MeanSquaredError;

impl HasCode for MeanSquaredError {}

impl Op for MeanSquaredError {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        signature_of(&FloatMean::<true>, types)
    }
}
