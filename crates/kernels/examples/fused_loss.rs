//! A Huber loss with per-class weights, in one read of its inputs and with no temporary.

mod common;

use cubefold_kernels::op::prelude::*;
use cubefold_kernels::prelude::*;

/// The weighted loss of one element, from inputs `[prediction, target, weight]`.
struct Huber {
    delta: f64,
}

#[op]
impl Map for Huber {
    const INPUTS: usize = 3;
    const PARAMS: fn(&Self) -> Vec<f64> = |huber| vec![huber.delta];

    fn apply(item: &Item) -> Lanes {
        let error = (item.input(0) - item.input(1)).abs();
        let inner = min(error, param(0));
        inner * (error - inner * 0.5) * item.input(2)
    }
}

fn main() -> anyhow::Result<()> {
    let client = common::client()?;
    let prediction = upload(&client, &[1.0f32, 2.0, 0.0, 5.0], [2, 2])?;
    let target = upload(&client, &[1.5f32, 2.0, 3.0, 4.0], [2, 2])?;
    // One weight for each column, broadcast over the rows.
    let weight = upload(&client, &[2.0f32, 1.0], [2])?;

    let loss =
        reduce(Mean.of(Huber { delta: 1.0 })).run(&client, [&prediction, &target, &weight])?;
    let loss = download::<f32>(&client, &loss)?;
    println!("Huber loss: {loss:?}");
    common::assert_close(&loss, &[(0.25 + 0.0 + 5.0 + 0.5) / 4.0]);

    let errors = reduce(MeanSquaredError).axis(1).run(&client, [&prediction, &target])?;
    let errors = download::<f32>(&client, &errors)?;
    println!("mean squared error of each row: {errors:?}");
    common::assert_close(&errors, &[0.125, 5.0]);
    Ok(())
}
