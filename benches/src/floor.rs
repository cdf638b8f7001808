//! The floor: one read of a buffer, by a kernel that does nothing else.

use anyhow::{Result, ensure};
use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::clock::{is_cpu, median, turn};

/// Each unit adds up `steps` vectors, `step` apart, from each of `streams` places.
#[cube(launch_unchecked, address_type = "dynamic")]
fn read_all<N: Size>(
    input: &[Vector<u32, N>],
    sums: &mut [Vector<u32, N>],
    unit_stride: usize,
    step: usize,
    steps: usize,
    stream_stride: usize,
    #[comptime] streams: usize,
) {
    let mut sum = Vector::new(0u32);
    for turn in 0..steps {
        #[unroll]
        for stream in 0..streams {
            sum += input[ABSOLUTE_POS * unit_stride + turn * step + stream * stream_stride];
        }
    }
    sums[ABSOLUTE_POS] = sum;
}

/// A way to read a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Floor {
    width: usize,
    units: usize,
    cubes: usize,
    streams: usize,
    steps: usize,
}

impl Floor {
    /// The fastest of several ways to read `buffer`, which holds `bytes`.
    pub fn fastest(client: &Client, buffer: &Handle, bytes: &[u8]) -> Result<Self> {
        let hardware = &client.properties().hardware;
        let (width, grids) = match hardware.num_cpu_cores {
            Some(cores) => (16, [(1, 1), (cores as usize, 1)]),
            None => (
                4,
                [8, 64].map(|waves| {
                    (256, waves * hardware.num_streaming_multiprocessors.unwrap_or(32) as usize)
                }),
            ),
        };
        let vectors = bytes.len() / (4 * width);
        let mut timed = Vec::new();
        for ((units, cubes), streams) in
            grids.into_iter().flat_map(|grid| [1, 2, 4, 8].map(|streams| (grid, streams)))
        {
            let steps =
                (vectors / (units * cubes * streams)).max(usize::from(vectors >= units * streams));
            let cubes = (vectors / (units * streams * steps.max(1))).clamp(1, 65535);
            let floor = Self { width, units, cubes, streams, steps };
            floor.check(client, buffer, bytes)?;
            let call = || {
                floor.read(client, buffer);
                Ok(())
            };
            timed.push((floor.scale(median(turn(client, call)?), bytes.len()), floor));
        }
        // A way that is too wide for a tiny buffer reads none of it.
        let rank = |(time, floor): &(f64, Self)| if floor.steps == 0 { f64::MAX } else { *time };
        Ok(timed
            .into_iter()
            .min_by(|a, b| rank(a).total_cmp(&rank(b)))
            .expect("there are several ways")
            .1)
    }

    /// The bytes that it reads, which leave out a ragged end.
    pub fn bytes(&self) -> usize {
        4 * self.width * self.units * self.cubes * self.streams * self.steps
    }

    /// The time to read `bytes`, if this took `time`.
    pub fn scale(&self, time: f64, bytes: usize) -> f64 {
        if self.steps == 0 { time } else { time * bytes as f64 / self.bytes() as f64 }
    }

    /// Queues the read, and returns each unit's sum.
    pub fn read(&self, client: &Client, buffer: &Handle) -> Handle {
        let Self { width, units, cubes, streams, steps } = *self;
        let workers = units * cubes;
        let (unit_stride, step, stream_stride) = if is_cpu(client) {
            (steps * streams, 1, steps)
        } else {
            (1, workers * streams, workers)
        };
        let sums = client.empty(4 * width * workers);
        let address = AddressType::from_len(self.bytes() / 4);
        // SAFETY: the units read `self.bytes()` bytes, which `fastest` kept within the buffer, and
        // write one vector each.
        unsafe {
            let input = BufferArg::from_raw_parts(buffer.clone(), self.bytes() / 4);
            let output = BufferArg::from_raw_parts(sums.clone(), width * workers);
            let (count, dim) =
                (CubeCount::Static(cubes as u32, 1, 1), CubeDim::new_1d(units as u32));
            read_all::launch_unchecked(
                client,
                count,
                dim,
                address,
                width,
                input,
                output,
                unit_stride,
                step,
                steps,
                stream_stride,
                streams,
            );
        }
        sums
    }

    fn check(&self, client: &Client, buffer: &Handle, bytes: &[u8]) -> Result<()> {
        let total = |bytes: &[u8]| {
            bytes
                .as_chunks()
                .0
                .iter()
                .fold(0u32, |sum, word| sum.wrapping_add(u32::from_ne_bytes(*word)))
        };
        let sums = client.read_one(self.read(client, buffer))?;
        ensure!(
            total(&sums) == total(&bytes[..self.bytes()]),
            "the floor kernel did not read its buffer"
        );
        Ok(())
    }
}
