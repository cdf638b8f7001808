use crate::op::prelude::*;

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

/// The product: 1 for no elements. Integers give 64 bits and wrap there.
#[derive(Clone, Copy, Debug)]
pub struct Prod;

impl Op for Prod {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::total("prod", types))
    }
}

#[cube]
impl MonoidFold for Prod {
    const MONOID: Monoid = Monoid::Product;

    fn map(item: &Item) -> Lanes {
        item.value()
    }
}
