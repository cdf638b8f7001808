//! A real tensor of more than 2^32 elements.

use anyhow::{Result, ensure};
use cubecl::bytes::Bytes;
use cubefold_kernels::prelude::*;

use crate::lane::Lane;

const ROWS: usize = 3;
const COLUMNS: usize = (1 << 32) / ROWS + 1001;

/// Checks sums and positions in 4 GiB of `u8`. `false` if the device cannot hold that.
pub fn check(lane: &Lane) -> Result<bool> {
    let (client, len) = (&lane.client, ROWS * COLUMNS);
    if !lane.hardware.wide_addresses || lane.hardware.max_buffer_bytes < len {
        return Ok(false);
    }
    let peak = len - 77;
    let mut data = vec![2u8; len];
    data[peak] = 9;
    let x = TensorHandle::new_contiguous(
        [ROWS, COLUMNS],
        client.create(Bytes::from_bytes_vec(data)),
        dtype::U8,
    );

    let total = download::<u64>(client, &reduce(Sum).run(client, &x)?)?;
    ensure!(total == [2 * len as u64 + 7], "the sum is {total:?}");
    let at = download::<u64>(client, &reduce(ArgMax).run(client, &x)?)?;
    ensure!(at == [peak as u64], "the maximum is at {at:?}, not {peak}");
    let by_row = download::<u32>(client, &reduce(ArgMax).axis(1).run(client, &x)?)?;
    ensure!(by_row == [0, 0, (peak % COLUMNS) as u32], "the rows' maxima are at {by_row:?}");
    let by_column = reduce(Max).axis(0).run(client, &x)?;
    let total = download::<u64>(client, &reduce(Sum).run(client, &by_column)?)?;
    ensure!(total == [2 * COLUMNS as u64 + 7], "the columns' maxima add up to {total:?}");
    Ok(true)
}
