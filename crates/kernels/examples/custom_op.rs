//! An op of your own: the p-norm, with `p` as a run-time parameter.

mod common;

use cubefold_kernels::check_laws;
use cubefold_kernels::op::prelude::*;
use cubefold_kernels::prelude::*;

/// `sum(|x|^p)^(1/p)`.
struct PNorm {
    p: f64,
}

impl Op for PNorm {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float_only("p_norm", types)?.params([self.p]))
    }
}

#[op]
impl MonoidFold for PNorm {
    const MONOID: Monoid = Monoid::Sum;

    fn map(item: &Item) -> Lanes {
        item.value().abs().powf(param(0))
    }

    fn conclude(total: Lanes, _count: Indices) -> Lanes {
        total.powf(1.0 / param(0))
    }
}

fn main() -> anyhow::Result<()> {
    let client = common::client()?;
    let samples = upload(&client, &[3.0f32, -4.0, 0.5, 12.0, -1.0, 7.0], [6])?;
    check_laws(&client, &PNorm { p: 3.0 }, &samples)?;

    let x = upload(&client, &[3.0f32, -4.0, 5.0, 1.0, 6.0, -8.0], [2, 3])?;
    for (p, expected) in [(1.0, [12.0, 15.0]), (3.0, [6.0, 9.0])] {
        let norms = download::<f32>(&client, &reduce(PNorm { p }).axis(1).run(&client, &x)?)?;
        println!("{p}-norms of the rows: {norms:?}");
        common::assert_close(&norms, &expected);
    }
    Ok(())
}
