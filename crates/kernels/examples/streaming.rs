//! Data that comes in batches, and data that lies in shards.

mod common;

use cubefold_kernels::prelude::*;

const BATCH: usize = 1000;

/// The numbers from `first`, a batch of them.
fn batch(client: &Client, first: usize) -> Result<TensorHandle, Error> {
    upload(client, &(first..first + BATCH).map(|at| at as f32).collect::<Vec<_>>(), [BATCH])
}

fn main() -> anyhow::Result<()> {
    let client = common::client()?;
    let mut moments = reduce(VarMean::population()).stream();
    let mut top = reduce(TopK::largest(3)).index_type(dtype::U32).stream();
    for first in (0..10 * BATCH).step_by(BATCH) {
        let batch = batch(&client, first)?;
        moments.push(&client, &batch)?;
        top.push(&client, &batch)?;
    }
    let (variance, mean) = moments.finish(&client)?;
    let moments = [download::<f32>(&client, &variance)?[0], download::<f32>(&client, &mean)?[0]];
    let top = download::<u32>(&client, &top.finish(&client)?.1)?;
    println!("variance and mean {moments:?}; the largest are at {top:?}");
    common::assert_close(&moments, &[(1e8 - 1.0) / 12.0, 4999.5]);
    assert_eq!(top, [9999, 9998, 9997]);

    // With more devices, each shard has a client of its own.
    let other = client.clone();
    let position = reduce(ArgMax).index_type(dtype::U32);
    let mut all = position.partial(&client, &batch(&client, 0)?)?;
    let shard = position.starting_at(BATCH).partial(&other, &batch(&other, BATCH)?)?;
    all.merge(&client, &shard.to_client(&other, &client)?)?;
    let at = download::<u32>(&client, &all.finish(&client)?)?;
    println!("over both shards, the maximum is at {at:?}");
    assert_eq!(at, [1999]);
    Ok(())
}
