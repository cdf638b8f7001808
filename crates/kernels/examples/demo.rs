//! Prints statistics of each tensor in a `.safetensors` file, or of generated tensors, from one
//! read of each.

mod common;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use cubecl::prelude::*;
use cubefold_kernels::Reduction;
use cubefold_kernels::op::{One, Reducer, Two};
use cubefold_kernels::prelude::*;
use safetensors::{Dtype, SafeTensors};

/// A longer name pushes the rest of its own line aside, and not the whole table.
const NAME_WIDTH: usize = 80;

#[derive(Parser)]
struct Cli {
    /// A .safetensors file.
    file: Option<PathBuf>,
    #[command(flatten)]
    on: common::On,
}

/// A tensor on the host.
struct Named<'a> {
    name: &'a str,
    dtype: Dtype,
    shape: &'a [usize],
    bytes: &'a [u8],
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match &cli.file {
        Some(path) => of_file(&cli.on, path),
        None => of_generated(&cli.on),
    };
    match outcome {
        Err(error) if !is_closed_pipe(&error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Whether the reader has seen all that it wanted, as `head` does.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn of_file(on: &common::On, path: &Path) -> Result<()> {
    let cannot_read = || format!("cannot read {}", path.display());
    ensure!(!path.is_dir(), "{} is a folder, not a .safetensors file", path.display());
    let file = File::open(path).with_context(cannot_read)?;
    // SAFETY: the mapping is only read. As with any mapped file, nothing may change it meanwhile.
    let bytes = unsafe { memmap2::Mmap::map(&file) }.with_context(cannot_read)?;
    let file = SafeTensors::deserialize(&bytes).map_err(|error| {
        anyhow::anyhow!("{} is damaged, or is not a .safetensors file: {error}", path.display())
    })?;
    let mut views = file.tensors();
    views.sort_by(|a, b| a.0.cmp(&b.0));
    let tensors: Vec<_> = views
        .iter()
        .map(|(name, view)| Named {
            name,
            dtype: view.dtype(),
            shape: view.shape(),
            bytes: view.data(),
        })
        .collect();
    report(on, &tensors)
}

fn of_generated(on: &common::On) -> Result<()> {
    let wave = |at: usize| (at as f32 * 0.37).sin() * (at % 1013) as f32 / 1013.0;
    let weights: Vec<f32> = (0..4096 * 4095).map(wave).collect();
    let gaps: Vec<f32> =
        (0..1 << 20).map(|at| if at % 300_000 == 7 { f32::NAN } else { wave(at) }).collect();
    let tokens: Vec<i32> = (0..1 << 22).map(|at| (wave(at) * 50_000.0) as i32).collect();
    let tensors = [
        Named {
            name: "weights",
            dtype: Dtype::F32,
            shape: &[4096, 4095],
            bytes: f32::as_bytes(&weights),
        },
        Named {
            name: "gaps",
            dtype: Dtype::F32,
            shape: &[16, 256, 256],
            bytes: f32::as_bytes(&gaps),
        },
        Named {
            name: "tokens",
            dtype: Dtype::I32,
            shape: &[2048, 2048],
            bytes: i32::as_bytes(&tokens),
        },
    ];
    report(on, &tensors)
}

/// Where the tensors are reduced.
enum Place {
    /// Where they lie, by host calls.
    #[cfg(feature = "cpu")]
    Host,
    Device(Client),
}

impl Place {
    fn of(on: &common::On) -> Result<Self> {
        #[cfg(feature = "cpu")]
        if on.is_cpu() {
            return Ok(Self::Host);
        }
        Ok(Self::Device(on.client()?))
    }
}

fn report(on: &common::On, tensors: &[Named]) -> Result<()> {
    let (place, mut out) = (Place::of(on)?, io::stdout().lock());
    match &place {
        #[cfg(feature = "cpu")]
        Place::Host => {
            writeln!(out, "cpu, in place")?;
            host::warm_up(tensors);
        }
        Place::Device(client) => {
            writeln!(out, "{} on {}", client.name(), client.properties().identity.name)?
        }
    }
    // A name from a file must not steer the terminal.
    let names: Vec<_> =
        tensors.iter().map(|tensor| tensor.name.escape_debug().to_string()).collect();
    let widths = names.iter().map(|name| name.chars().count());
    let width = widths.filter(|&width| width <= NAME_WIDTH).fold("tensor".len(), usize::max);
    let header = columns(["mean", "std", "min", "max", "at", "NaNs", "GB/s"].map(String::from));
    writeln!(out, "{:<width$} {:<5} {:<18} {header}", "tensor", "type", "shape")?;
    let mut failures = 0;
    for (name, tensor) in names.iter().zip(tensors) {
        let line = describe(&place, tensor).unwrap_or_else(|error| {
            failures += 1;
            format!("not reduced: {error:#}")
        });
        writeln!(
            out,
            "{name:<width$} {:<5} {:<18} {line}",
            tensor.dtype.to_string(),
            format!("{:?}", tensor.shape)
        )?;
    }
    ensure!(failures == 0, "{failures} of {} tensors could not be reduced", tensors.len());
    Ok(())
}

fn columns([mean, std, min, max, at, nans, rate]: [String; 7]) -> String {
    format!("{mean:>13} {std:>13} {min:>13} {max:>13} {at:<16} {nans:>6} {rate:>6}")
}

/// The results of [`statistics`]: the mean, the deviation, the extrema, the place of the maximum, and
/// the number of NaNs.
type Results = (One, One, One, Two, One);

fn statistics(
    dtype: ElemType,
    len: usize,
) -> Reduction<impl Reducer<Results = Results> + Clone + Send> {
    // The map makes floats of integers, so that they have a standard deviation too.
    let std = Std::population().of(map!(|x| x));
    let nans = CountNonzero.of(map!(|x| select_many(order::is_nan::<Acc, Width>(x), 1.0, 0.0)));
    let all = reduce((Mean, std, Min, MaxWithIndex, nans));
    let all = if dtype.is_float() { all.output_type(dtype::widened(dtype)) } else { all };
    if u32::try_from(len).is_ok() { all.index_type(dtype::U32) } else { all }
}

/// The line of the table for `tensor`.
fn describe(place: &Place, tensor: &Named) -> Result<String> {
    let Named { shape, bytes, .. } = *tensor;
    if bytes.is_empty() {
        return Ok("empty".into());
    }
    let dtype = element_type(tensor.dtype)?;
    let (results, reading) = match place {
        #[cfg(feature = "cpu")]
        Place::Host => host::read(dtype, bytes)?,
        Place::Device(client) => device::read(client, dtype, bytes)?,
    };
    let [mean, std, min, max, at, nans] = results.try_into().expect("there are six results");
    let mut rest: usize = at.parse()?;
    let mut position = vec![0; shape.len()];
    for (coordinate, len) in position.iter_mut().zip(shape).rev() {
        (*coordinate, rest) = (rest % len, rest / len);
    }
    let rate = bytes.len() as f64 / reading.as_secs_f64() / 1e9;
    Ok(columns([mean, std, min, max, format!("{position:?}"), nans, format!("{rate:.1}")]))
}

fn element_type(dtype: Dtype) -> Result<ElemType> {
    let name = dtype.to_string().to_lowercase().replace("f8_", "");
    dtype::readable()
        .find(|known| known.to_string() == name)
        .with_context(|| format!("cubefold does not read {dtype}"))
}

/// The number of type `dtype` that `bytes` start with, as text.
fn show(dtype: ElemType, bytes: &[u8]) -> String {
    macro_rules! first {
        ($format:literal, $ty:ty) => {
            format!($format, bytemuck::pod_read_unaligned::<$ty>(&bytes[..dtype.size()]))
        };
    }
    match dtype {
        dtype::F32 => first!("{:.6e}", f32),
        dtype::F64 => first!("{:.6e}", f64),
        dtype::I8 => first!("{}", i8),
        dtype::I16 => first!("{}", i16),
        dtype::I32 => first!("{}", i32),
        dtype::I64 => first!("{}", i64),
        dtype::U8 => first!("{}", u8),
        dtype::U16 => first!("{}", u16),
        dtype::U32 => first!("{}", u32),
        _ => first!("{}", u64),
    }
}

#[cfg(feature = "cpu")]
mod host {
    use std::collections::HashMap;

    use cubefold_kernels::Strategy;

    use super::*;

    /// Each tensor is read once, so compiling takes longer than reading. A plan that is the same at
    /// every size needs only two kernels. Integers are rarely large enough to need more than one.
    fn plan(dtype: ElemType) -> Strategy {
        let units = std::thread::available_parallelism().ok().map(Into::into);
        let fixed =
            Strategy { units, split: units.max(Some(2)), tile: Some(6), ..Strategy::default() };
        if dtype.is_float() { fixed } else { Strategy::default() }
    }

    /// Compiles the kernels of all types side by side.
    pub fn warm_up(tensors: &[Named]) {
        let mut lens = HashMap::<_, Vec<_>>::new();
        for tensor in tensors {
            if let Ok(dtype) = element_type(tensor.dtype) {
                lens.entry(dtype).or_default().push([tensor.bytes.len() / dtype.size()]);
            }
        }
        std::thread::scope(|scope| {
            for (dtype, mut lens) in lens {
                lens.retain(|&[len]| len > 0);
                // A tensor's own line reports any error.
                let all = statistics(dtype, 0).strategy(plan(dtype));
                scope.spawn(move || all.warm_up(&[dtype], lens));
            }
        });
    }

    pub fn read(dtype: ElemType, bytes: &[u8]) -> Result<(Vec<String>, Duration)> {
        let (len, start) = (bytes.len() / dtype.size(), Instant::now());
        let all = statistics(dtype, len).strategy(plan(dtype));
        let results: Vec<HostArray> = all.eval(HostView::from_bytes(dtype, bytes, [len])?)?;
        let reading = start.elapsed();
        Ok((
            results.iter().map(|result| show(result.dtype(), result.as_bytes())).collect(),
            reading,
        ))
    }
}

mod device {
    use cubecl::bytes::Bytes;
    use cubecl::future::block_on;

    use super::*;

    /// A tensor goes to the device in chunks of this size, which every device can hold.
    const CHUNK_BYTES: usize = 64 << 20;

    pub fn read(client: &Client, dtype: ElemType, bytes: &[u8]) -> Result<(Vec<String>, Duration)> {
        let all = statistics(dtype, bytes.len() / dtype.size());
        let (mut stream, mut reading) = (all.clone().stream(), Duration::ZERO);
        let chunks = bytes.chunks(CHUNK_BYTES);
        let count = chunks.len();
        for (done, chunk) in (1..).zip(chunks) {
            let buffer = client.create(Bytes::from_bytes_vec(chunk.to_vec()));
            let x = TensorHandle::new_contiguous([chunk.len() / dtype.size()], buffer, dtype);
            stream.push(client, &x)?;
            // That call may have compiled, so a second one is timed. Waiting also bounds the memory.
            block_on(client.sync())?;
            let start = Instant::now();
            all.partial(client, &x)?;
            block_on(client.sync())?;
            reading += start.elapsed();
            if count > 1 {
                let progress =
                    if done < count { format!("chunk {done} of {count}") } else { String::new() };
                eprint!("\r{progress:<30}\r");
            }
        }
        let (mean, std, min, (max, at), nans) = stream.finish(client)?;
        let text = |result: TensorHandle| Ok(show(result.dtype, &client.read_one(result.handle)?));
        Ok(([mean, std, min, max, at, nans].into_iter().map(text).collect::<Result<_>>()?, reading))
    }
}
