//! Timing calls on a device.

use std::time::{Duration, Instant};

use anyhow::Result;
use cubecl::client::Client;
use cubecl::future::block_on;

/// A turn ends after this long, or after this many calls.
const TURN: Duration = Duration::from_millis(20);
const MOST_CALLS: usize = 200;

pub fn is_cpu(client: &Client) -> bool {
    client.properties().hardware.num_cpu_cores.is_some()
}

/// Runs `call` and waits for the device.
pub fn complete(client: &Client, call: impl FnOnce() -> Result<()>) -> Result<()> {
    call()?;
    Ok(block_on(client.sync())?)
}

/// The microseconds of one call: by the wall clock on a CPU, and by the device's own on a GPU.
fn time(client: &Client, call: &mut (impl FnMut() -> Result<()> + Send)) -> Result<f64> {
    let elapsed = if is_cpu(client) {
        let start = Instant::now();
        complete(client, call)?;
        start.elapsed()
    } else {
        let (outcome, profile) = client.profile(call, "cubefold-bench")?;
        outcome?;
        let ticks = block_on(profile.resolve());
        anyhow::Context::context(ticks, "the device gave no timing")?.duration()
    };
    Ok(elapsed.as_secs_f64() * 1e6)
}

/// One contestant's turn: a call to warm up, and then the microseconds of each timed call.
pub fn turn(client: &Client, mut call: impl FnMut() -> Result<()> + Send) -> Result<Vec<f64>> {
    complete(client, &mut call)?;
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.is_empty() || start.elapsed() < TURN && samples.len() < MOST_CALLS {
        samples.push(time(client, &mut call)?);
    }
    Ok(samples)
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
