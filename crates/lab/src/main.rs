//! The one program that links the runtimes: conformance, dumps and comparisons.
//! `cargo xtask` builds it with the right features.

#[cfg(feature = "codegen")]
mod offline;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand, ValueEnum};
use cubecl::device::DeviceUnavailable;
use cubefold_benches::{compare, tune};
use cubefold_testkit::conform::{self, Tally};
use cubefold_testkit::lane::{Lane, LaneOptions};
use cubefold_testkit::trials::{self, Topic};
use cubefold_testkit::{endurance, huge};

/// The usual status of a skipped test. No panic or error gives it.
const NO_DEVICE: u8 = 77;

#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    lane: LaneOptions,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Prints the device's name; or why there is none, and then exits with status 77.
    Probe,
    /// Runs case files through the public API.
    Conform {
        /// Runs one case in this many.
        #[arg(long, default_value = "1")]
        every: NonZeroUsize,
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Checks every path, and seeded random calls, against the reference.
    Trials {
        #[arg(long, default_value_t = 100)]
        count: u32,
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// One topic, and not each in turn.
        #[arg(long)]
        topic: Option<Topic>,
    },
    /// Checks a tensor of more than 2^32 elements.
    Huge,
    /// Checks that a million calls leak no memory.
    Leaks,
    /// Prints a hash of some results, to compare between processes.
    Digest,
    /// Times a suite beside its peers.
    Bench(compare::Options),
    /// Times a suite under forced strategies.
    Tune(compare::Selection),
    /// Serves the comparison as its cubek-reduce peer.
    #[command(hide = true)]
    CubekPeer { input_file: PathBuf },
    /// Prints the plan, the IR or the target code of a case.
    #[cfg(feature = "codegen")]
    Dump(offline::Dump),
    /// Compiles kernels for CUDA or HIP, with no device.
    #[cfg(feature = "codegen")]
    Compile(offline::Compile),
    /// Searches the MSL and C++ of kernels for what their compilers refuse or get wrong.
    #[cfg(feature = "codegen")]
    Search(offline::Search),
    /// Has Tint, the shader compiler of Chromium, check the WGSL of kernels.
    #[cfg(feature = "codegen")]
    Browser(offline::Browser),
}

fn main() -> ExitCode {
    perform(Cli::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn perform(Cli { lane: options, command }: Cli) -> Result<ExitCode> {
    let lane = || Lane::open(options);
    match command {
        Command::Probe => match lane() {
            Err(error) if error.is::<DeviceUnavailable>() => {
                println!("{error:#}");
                return Ok(ExitCode::from(NO_DEVICE));
            }
            lane => println!("{}", lane?.name()),
        },
        Command::Conform { every, files } => {
            return Ok(conclude(conform::run(&lane()?, &files, every.get())?));
        }
        Command::Trials { count, seed, topic } => {
            let lane = lane()?;
            trials::every_path(&lane.hardware, |trial, planned| trial.check(&lane, planned))?;
            for &each in
                Topic::value_variants().iter().filter(|&&each| topic.is_none_or(|it| it == each))
            {
                trials::random(each, &lane.hardware, count, seed, |trial, planned| {
                    trial.check(&lane, planned)
                })?;
                println!("{each:?}: {count} random calls are right on {}", lane.name());
            }
        }
        Command::Huge => {
            anyhow::ensure!(huge::check(&lane()?)?, "this device cannot hold the tensor");
            println!("sums and positions past 2^32 elements are right");
        }
        Command::Leaks => endurance::leaks(&lane()?)?,
        Command::Digest => println!("{:016x}", endurance::digest(&lane()?)?),
        Command::Bench(bench) => {
            compare::run(&lane()?, &format!("{:?}", options.backend).to_lowercase(), &bench)?
        }
        Command::Tune(selection) => tune::run(&lane()?, &selection)?,
        Command::CubekPeer { input_file } => {
            cubefold_benches::serve_cubek(&lane()?.client, &input_file)?
        }
        #[cfg(feature = "codegen")]
        Command::Dump(dump) => dump.run()?,
        #[cfg(feature = "codegen")]
        Command::Compile(compile) => return Ok(conclude(compile.run(options.backend)?)),
        #[cfg(feature = "codegen")]
        Command::Search(search) => return Ok(conclude(search.run()?)),
        #[cfg(feature = "codegen")]
        Command::Browser(browser) => return Ok(conclude(browser.run()?)),
    }
    Ok(ExitCode::SUCCESS)
}

fn conclude(tally: Tally) -> ExitCode {
    println!("{tally}");
    ExitCode::from(u8::from(tally.failed > 0))
}
