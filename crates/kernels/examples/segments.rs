//! Embedding bags: the mean of each ragged group of rows.

mod common;

use cubefold_kernels::prelude::*;

fn main() -> anyhow::Result<()> {
    let client = common::client()?;
    let rows = upload(&client, &[1.0f32, 10.0, 3.0, 30.0, 5.0, 2.0, 4.0, 8.0, 9.0, 5.0], [5, 2])?;
    // Checked once, and used twice.
    let bags = Segments::from_host(&client, &[0, 2, 5])?;

    let means = reduce(Mean).axis(0).segments(&bags).run(&client, &rows)?;
    let means = download::<f32>(&client, &means)?;
    println!("means: {means:?}");
    common::assert_close(&means, &[2.0, 20.0, 6.0, 5.0]);

    let winners = reduce(ArgMax).axis(0).segments(&bags).run(&client, &rows)?;
    let winners = download::<u32>(&client, &winners)?;
    println!("the row of each maximum: {winners:?}");
    assert_eq!(winners, [1, 1, 4, 3]);
    Ok(())
}
