use cubefold_tile::wrapping;

use crate::contract::prelude::*;

/// `max(|x|)`. NaN wins, and no elements is an error.
///
/// Signed integers give the unsigned type of their width, which holds `|MIN|`.
#[derive(Clone, Copy, Debug)]
pub struct MaxAbs;

impl Op for MaxAbs {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let types = Types { input: dtype::unsigned(types.input), ..*types };
        Ok(Signature::selection("max_abs", &types).resumable())
    }
}

#[cube]
impl MonoidFold for MaxAbs {
    const MONOID: Monoid = Monoid::Max;
    const CONCLUDES_IN_PLACE: bool = true;

    fn map(item: &Item) -> Lanes {
        let x = item.raw();
        let dtype = elem_type_of::<Input>().comptime();
        let zero = Vector::new(Input::from_int(0));
        if comptime!(dtype.is_float()) {
            // Clearing the sign bit keeps subnormals, which a float `abs` may flush.
            Lanes::reinterpret(order::magnitude::<Acc, Key, Width>(item.value()))
        } else {
            let define!(Unsigned) = comptime!(dtype::unsigned(dtype));
            let size = select_many(x.less_than(&zero), wrapping::sub::<Input, Width>(zero, x), x);
            Lanes::cast_from(Vector::<Unsigned, Width>::reinterpret(size))
        }
    }

    fn conclude(total: Lanes, _count: Indices) -> Lanes {
        // An empty segment leaves the identity of a maximum.
        select_many(total.less_than(&number(0.0)), number(0.0), total)
    }
}
