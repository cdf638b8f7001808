//! Timing calls on the host and on a device.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cubecl::client::Client;
use cubecl::future::block_on;

/// A turn ends after this long, or after this many samples.
const TURN: Duration = Duration::from_millis(20);
const MOST_SAMPLES: usize = 200;
/// Shorter calls are timed in batches of at least this many microseconds, to hide
/// the clock's own cost.
const BATCH_US: f64 = 25.0;

pub fn is_cpu(client: &Client) -> bool {
    client.properties().hardware.num_cpu_cores.is_some()
}

/// Runs `call` and waits for the device.
pub fn complete(client: &Client, call: impl FnOnce() -> Result<()>) -> Result<()> {
    call()?;
    Ok(block_on(client.sync())?)
}

fn samples(mut sample: impl FnMut() -> Result<f64>) -> Result<Vec<f64>> {
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.is_empty() || start.elapsed() < TURN && samples.len() < MOST_SAMPLES {
        samples.push(sample()?);
    }
    Ok(samples)
}

/// One contestant's turn at a call that is complete when it returns: calls to warm up, and then
/// the microseconds that a call takes, several times over.
pub fn host_turn(mut call: impl FnMut() -> Result<()>) -> Result<Vec<f64>> {
    let mut time = |batch: u32| -> Result<f64> {
        let start = Instant::now();
        (0..batch).try_for_each(|_| call())?;
        Ok(start.elapsed().as_secs_f64() * 1e6 / f64::from(batch))
    };
    time(1)?;
    let mut batch = 1;
    samples(|| {
        loop {
            let each = time(batch)?;
            if each * f64::from(batch) >= BATCH_US {
                return Ok(each);
            }
            batch *= 2;
        }
    })
}

/// The same for a call that queues work: by the wall clock on a CPU, and by a GPU's own.
pub fn turn(client: &Client, mut call: impl FnMut() -> Result<()> + Send) -> Result<Vec<f64>> {
    if is_cpu(client) {
        return host_turn(|| complete(client, &mut call));
    }
    complete(client, &mut call)?;
    samples(|| {
        let (outcome, profile) = client.profile(&mut call, "cubefold-bench")?;
        outcome?;
        let ticks = block_on(profile.resolve()).context("the device gave no timing")?;
        Ok(ticks.duration().as_secs_f64() * 1e6)
    })
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
