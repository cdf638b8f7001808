use crate::contract::prelude::*;

/// `sum(|x|)` or `sum(x^2)`, of floats; see [`L1Norm`] and [`SumSquares`].
#[derive(Clone, Copy, Debug)]
pub struct PowerSum<const SQUARES: bool>;

/// `sum(|x|)`, of floats: 0 for no elements.
#[expect(non_upper_case_globals, reason = "it is used as a unit struct is")]
pub const L1Norm: PowerSum<false> = PowerSum;

/// `sum(x^2)`, of floats: 0 for no elements.
#[expect(non_upper_case_globals, reason = "it is used as a unit struct is")]
pub const SumSquares: PowerSum<true> = PowerSum;

impl<const SQUARES: bool> Op for PowerSum<SQUARES> {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float_only(if SQUARES { "sum_squares" } else { "l1_norm" }, types)?
            .resumable())
    }
}

#[cube]
impl<const SQUARES: bool> MonoidFold for PowerSum<SQUARES> {
    const MONOID: Monoid = Monoid::Sum;

    fn map(item: &Item) -> Lanes {
        let x = item.value();
        if SQUARES { x * x } else { x.abs() }
    }
}
