//! The floor: one read of a call's inputs and one write of its outputs, by a kernel that does
//! nothing else.

use anyhow::{Context, Result, ensure};
use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::clock::{is_cpu, median, turn};
use crate::workload::Rotation;

/// On a CPU, one launch repeats its work until it has moved this much. That hides the hand-off to
/// the runtime's threads, which is no part of the floor.
const CPU_LAUNCH_BYTES: usize = 256 << 20;

/// Where a unit finds its vectors: `steps` of them, `step` apart, from each of several streams.
#[derive(CubeLaunch, CubeType)]
struct Walk {
    unit_stride: usize,
    stream_stride: usize,
    step: usize,
    steps: usize,
}

#[cube]
impl Walk {
    fn at(&self, step: usize, stream: usize) -> usize {
        ABSOLUTE_POS * self.unit_stride + step * self.step + stream * self.stream_stride
    }
}

/// Each unit adds up what it reads, and writes each output vector's own position to it.
#[cube(launch_unchecked, address_type = "dynamic")]
fn read_and_write<N: Size>(
    input: &[Vector<u32, N>],
    output: &mut [Vector<u32, N>],
    sums: &mut [Vector<u32, N>],
    reads: &Walk,
    writes: &Walk,
    repeats: usize,
    #[comptime] streams: usize,
) {
    let mut sum = Vector::new(0u32);
    for _ in 0..repeats {
        for step in 0..reads.steps.max(writes.steps) {
            if step < reads.steps {
                #[unroll]
                for stream in 0..streams {
                    sum += input[reads.at(step, stream)];
                }
            }
            if step < writes.steps {
                #[unroll]
                for stream in 0..streams {
                    let at = writes.at(step, stream);
                    output[at] = Vector::new(at as u32);
                }
            }
        }
    }
    sums[ABSOLUTE_POS] = sum;
}

/// A way to share out the work.
#[derive(Clone, Copy)]
struct Grid {
    units: usize,
    cubes: usize,
    streams: usize,
}

/// Buffers as large as a call's inputs and outputs, and the fastest way through them.
pub struct Floor {
    client: Client,
    /// Copies that are used in turn. Each `u32` holds its own position.
    inputs: Vec<Handle>,
    output: Handle,
    /// The bytes to read and to write.
    bytes: [usize; 2],
    /// The `u32`s in a vector.
    width: usize,
    repeats: usize,
    grid: Grid,
}

impl Floor {
    /// Finds the fastest of several ways to read `read` bytes and write `written` bytes.
    pub fn fastest(client: &Client, read: usize, written: usize) -> Result<Self> {
        let hardware = &client.properties().hardware;
        let multiprocessors = hardware.num_streaming_multiprocessors.unwrap_or(32) as usize;
        let (width, repeats, sizes) = match hardware.num_cpu_cores {
            Some(cores) => {
                let repeats = CPU_LAUNCH_BYTES.div_ceil((read + written).max(1024));
                (16, repeats, [(1, 1), (cores as usize, 1)])
            }
            None => (4, 1, [8, 64].map(|waves| (256, waves * multiprocessors))),
        };
        // The least that a launch reads is a vector for each unit of one cube.
        let positions: Vec<_> = (0..(read / 4).max(width * sizes[1].0) as u32).collect();
        let upload = |_| client.create_from_slice(u32::as_bytes(&positions));
        let mut floor = Self {
            client: client.clone(),
            inputs: (0..Rotation::copies_for(client, read)).map(upload).collect(),
            output: client.empty(written.max(4 * width)),
            bytes: [read, written],
            width,
            repeats,
            grid: Grid { units: 1, cubes: 1, streams: 1 },
        };

        let vectors = positions.len() / width;
        let mut timed = Vec::new();
        for ((units, cubes), streams) in
            sizes.into_iter().flat_map(|size| [1, 2, 4, 8].map(|streams| (size, streams)))
        {
            // As many cubes as fill a whole number of steps.
            let steps = (vectors / (units * cubes * streams)).max(1);
            let cubes = (vectors / (units * streams * steps)).min(65535);
            if cubes > 0 {
                floor.grid = Grid { units, cubes, streams };
                timed.push((median(floor.turn()?), floor.grid));
            }
        }
        let fastest = timed.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        floor.grid = fastest.context("no way fits")?.1;
        floor.check()?;
        Ok(floor)
    }

    /// One turn's samples of the floor, in microseconds.
    pub fn turn(&mut self) -> Result<Vec<f64>> {
        let moved = self.repeats * self.steps().iter().sum::<usize>() * self.step_bytes();
        let scale = self.bytes.iter().sum::<usize>() as f64 / moved as f64;
        let client = self.client.clone();
        let samples = turn(&client, || {
            self.launch();
            Ok(())
        })?;
        Ok(samples.into_iter().map(|time| time * scale).collect())
    }

    fn step_bytes(&self) -> usize {
        4 * self.width * self.grid.units * self.grid.cubes * self.grid.streams
    }

    /// The steps that read and that write. They leave out a ragged end.
    fn steps(&self) -> [usize; 2] {
        let [read, written] = self.bytes.map(|bytes| bytes / self.step_bytes());
        [read.max(1), written]
    }

    /// Queues the work, and returns each unit's sum.
    fn launch(&mut self) -> Handle {
        self.inputs.rotate_left(1);
        let (client, Grid { units, cubes, streams }) = (&self.client, self.grid);
        let workers = units * cubes;
        let [reads, writes] = self.steps().map(|steps| {
            if is_cpu(client) {
                WalkLaunch::new(steps * streams, steps, 1, steps)
            } else {
                WalkLaunch::new(1, workers, workers * streams, steps)
            }
        });
        let [read, written] = self.steps().map(|steps| steps * self.step_bytes() / 4);
        let sums = client.empty(4 * self.width * workers);
        // SAFETY: `fastest` keeps one step within the input, and `steps` keeps all others within
        // their buffers. Each unit also writes one vector of sums.
        unsafe {
            read_and_write::launch_unchecked(
                client,
                CubeCount::Static(cubes as u32, 1, 1),
                CubeDim::new_1d(units as u32),
                AddressType::from_len(read.max(written)),
                self.width,
                BufferArg::from_raw_parts(self.inputs[0].clone(), read),
                BufferArg::from_raw_parts(self.output.clone(), written.max(self.width)),
                BufferArg::from_raw_parts(sums.clone(), self.width * workers),
                reads,
                writes,
                self.repeats,
                streams,
            );
        }
        sums
    }

    fn check(&mut self) -> Result<()> {
        let [read, written] = self.steps().map(|steps| steps * self.step_bytes() / 4);
        let sums = self.launch();
        let sums = self.client.read_one(sums)?;
        let total = u32::from_bytes(&sums).iter().fold(0u32, |sum, &part| sum.wrapping_add(part));
        let expected = (read * (read - 1) / 2).wrapping_mul(self.repeats) as u32;
        ensure!(total == expected, "the floor's kernel did not read its input");
        let output = self.client.read_one(self.output.clone())?;
        let mut vectors = u32::from_bytes(&output)[..written].chunks(self.width).zip(0..);
        ensure!(
            vectors.all(|(vector, at)| vector.iter().all(|&word| word == at)),
            "the floor's kernel did not write its output"
        );
        Ok(())
    }
}
