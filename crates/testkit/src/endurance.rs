//! Checks that take minutes, or a second process.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, ensure};
use cubecl::MemoryScope;
use cubecl::future::block_on;
use cubefold_kernels::prelude::*;

use crate::case::hash;
use crate::lane::Lane;

const CALLS: usize = 1_000_000;
/// Two bytes for each call, which is less than any allocation.
const SLACK_KIB: usize = 2000;

fn noise(client: &Client, shape: [usize; 2]) -> Result<TensorHandle> {
    let data: Vec<_> = (0..shape[0] * shape[1]).map(|at| hash(at, 1) as f32 / 3e9 - 0.7).collect();
    Ok(upload(client, &data, shape)?)
}

fn resident_kib() -> Result<usize> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse()?)
}

/// Checks that a million calls, of ever new shapes, leave host and device memory as they were.
pub fn leaks(lane: &Lane) -> Result<()> {
    let client = &lane.client;
    let (x, segments) = (noise(client, [64, 64])?, Segments::from_host(client, &[0, 1, 9])?);
    let make_calls = |calls: usize| {
        for call in 0..calls {
            let shape = [2 + call / 4 % 7, 17 + call / 28 % 13];
            let x = TensorHandle::new(x.handle.clone(), shape, [64, 1], x.dtype);
            match call % 4 {
                0 => drop(reduce(Sum).axis(1).run(client, &x)?),
                1 => drop(reduce(VarMean::sample()).axis(0).run(client, &x)?),
                2 => drop(reduce(TopK::largest(2)).axis(1).run(client, &x)?),
                _ => drop(reduce(Max).axis(1).segments(&segments).run(client, &x)?),
            }
            // CubeCL's client spins while its queue is full, and can starve the thread that
            // empties it.
            if call % 4 == 3 {
                block_on(client.sync())?;
            }
            // More lengths than the cache of host calls holds.
            #[cfg(feature = "cpu")]
            if call % 16 == 0 {
                reduce(Sum).eval::<f32>(&[1f32; 3000][call / 16 % 3000..])?;
            }
        }
        let device = client.memory_report(MemoryScope::Device).usage();
        anyhow::Ok((resident_kib()?, device.bytes_in_use, device.bytes_reserved))
    };
    let (before, after) = (make_calls(CALLS / 20)?, make_calls(CALLS)?);
    println!(
        "host KiB, device bytes in use and reserved: {before:?}, and {CALLS} calls later {after:?}"
    );
    ensure!(
        after.0 <= before.0 + SLACK_KIB && after.1 <= before.1 && after.2 <= before.2,
        "memory grew"
    );
    Ok(())
}

/// A hash of the bits of results whose order of addition matters.
pub fn digest(lane: &Lane) -> Result<u64> {
    let client = &lane.client;
    let (x, mut hasher) = (noise(client, [1001, 3001])?, DefaultHasher::new());
    let segments = Segments::from_host(client, &[0, 3, 40, 1001])?;
    let mut results = vec![reduce(Mean).axis(0).segments(&segments).run(client, &x)?];
    for axes in [&[0][..], &[1], &[0, 1]] {
        let (sum, variance, lse) =
            reduce((Sum, Var::sample(), LogSumExp)).axes(axes.iter().copied()).run(client, &x)?;
        results.extend([sum, variance, lse]);
    }
    for result in results {
        download::<f32>(client, &result)?.into_iter().for_each(|it| it.to_bits().hash(&mut hasher));
    }
    Ok(hasher.finish())
}
