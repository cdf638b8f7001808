use crate::adapt::maps::Product;
use crate::adapt::{MapInput, Named};
use crate::contract::prelude::*;

/// The sum: 0 for no elements. Integers give 64 bits and wrap there.
#[derive(Clone, Copy, Debug)]
pub struct Sum;

impl Op for Sum {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::total("sum", types))
    }
}

#[cube]
impl MonoidFold for Sum {
    const MONOID: Monoid = Monoid::Sum;

    fn map(item: &Item) -> Lanes {
        item.value()
    }
}

/// `sum(x * y)`, of inputs `[x, y]`: 0 for no elements. Integers give 64 bits and wrap there.
#[expect(non_upper_case_globals, reason = "it is used as a unit struct is")]
pub const Dot: Named<MapInput<Sum, Product>> = Named("dot", MapInput(Sum, Product));
