use crate::op::prelude::*;

/// `sum(x) / n`: NaN for no elements. Integers give `f32`.
#[derive(Clone, Copy, Debug)]
pub struct Mean;

impl Op for Mean {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float("mean", types))
    }
}

#[cube]
impl MonoidFold for Mean {
    const MONOID: Monoid = Monoid::Sum;

    fn map(item: &Item) -> Lanes {
        item.value()
    }

    fn conclude(total: Lanes, count: Indices) -> Lanes {
        // A shader compiler need not make NaN of 0 / 0.
        let count = Lanes::cast_from(count);
        select_many(count.equal(&number(0.0)), order::nan::<Acc, Width>(), total / count)
    }
}
