use crate::contract::prelude::*;

/// The number of elements that are not zero. NaN and subnormals count.
#[derive(Clone, Copy, Debug)]
pub struct CountNonzero;

impl Op for CountNonzero {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::new("count_nonzero", types.index, Output::Count))
    }
}

#[cube]
impl MonoidFold for CountNonzero {
    const MONOID: Monoid = Monoid::Sum;

    fn map(item: &Item) -> Lanes {
        select_many(order::is_nonzero::<Input, Width>(item.raw()), number(1.0), number(0.0))
    }
}
