use crate::adapt::Named;
use crate::contract::prelude::*;

/// The largest or the smallest element; see [`Max`] and [`Min`].
#[derive(Clone, Copy, Debug)]
pub struct Extremum<const LARGEST: bool>;

/// The largest element. NaN wins, and no elements is an error.
#[expect(non_upper_case_globals, reason = "it is used as a unit struct is")]
pub const Max: Extremum<true> = Extremum;

/// The smallest element. NaN wins, and no elements is an error.
#[expect(non_upper_case_globals, reason = "it is used as a unit struct is")]
pub const Min: Extremum<false> = Extremum;

/// The smallest and the largest element, in one pass.
#[expect(non_upper_case_globals, reason = "it is used as a unit struct is")]
pub const MinMax: Named<(Extremum<false>, Extremum<true>)> = Named("min_max", (Min, Max));

impl<const LARGEST: bool> Op for Extremum<LARGEST> {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::selection(if LARGEST { "max" } else { "min" }, types).resumable())
    }
}

#[cube]
impl<const LARGEST: bool> MonoidFold for Extremum<LARGEST> {
    const MONOID: Monoid = if LARGEST { Monoid::Max } else { Monoid::Min };

    fn map(item: &Item) -> Lanes {
        item.value()
    }
}
