use crate::contract::prelude::*;

/// Whether all elements, or any, are non-zero; see [`All`] and [`Any`].
#[derive(Clone, Copy, Debug)]
pub struct AnyAll<const ALL: bool>;

/// 1 if every element is non-zero, and so for no elements. NaN and subnormals are non-zero.
#[expect(non_upper_case_globals, reason = "it is used as a unit struct is")]
pub const All: AnyAll<true> = AnyAll;

/// 1 if some element is non-zero, and else 0. NaN and subnormals are non-zero.
#[expect(non_upper_case_globals, reason = "it is used as a unit struct is")]
pub const Any: AnyAll<false> = AnyAll;

impl<const ALL: bool> Op for AnyAll<ALL> {
    type Outputs = One;

    fn signature(&self, _: &Types) -> Result<Signature> {
        Ok(Signature::new(if ALL { "all" } else { "any" }, dtype::U32, Output::Flag).resumable())
    }
}

#[cube]
impl<const ALL: bool> MonoidFold for AnyAll<ALL> {
    const MONOID: Monoid = if ALL { Monoid::Min } else { Monoid::Max };
    const CONCLUDES_IN_PLACE: bool = true;

    fn map(item: &Item) -> Lanes {
        let nonzero = order::is_nonzero::<Input, Width>(item.raw());
        select_many(nonzero, number(1.0), number(0.0))
    }

    fn conclude(total: Lanes, _count: Indices) -> Lanes {
        // The identity of `Min`, and a cell that is folded onto, may be any number.
        min(total, number(1.0))
    }
}
