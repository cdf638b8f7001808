//! A row whose result has the same bits alone and in a batch.

mod common;

use cubefold_kernels::prelude::*;

const LEN: usize = 20_001;

fn main() -> anyhow::Result<()> {
    let client = common::client()?;
    let row: Vec<_> = (0..LEN).map(|at| (at as f32).sin()).collect();
    let energy = reduce(SumSquares).axis(-1).batch_invariant();

    let alone = download::<f32>(&client, &energy.run(&client, &upload(&client, &row, [1, LEN])?)?)?;
    let batch = upload(&client, &row.repeat(300), [300, LEN])?;
    let batched = download::<f32>(&client, &energy.run(&client, &batch)?)?;
    println!(
        "alone {:#x}, and as row 299 of 300 {:#x}",
        alone[0].to_bits(),
        batched[299].to_bits()
    );
    assert!(batched.iter().all(|result| result.to_bits() == alone[0].to_bits()));
    Ok(())
}
