//! Set-up, the back-end matrix and benchmarks. It does not depend on CubeCL, so it builds in seconds.

mod backend;
mod cargo;
mod demo;
mod endure;
mod lint;
mod matrix;
mod pack;
mod package;
mod setup;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use clap::{Args, Parser};

use backend::Backend;
use cargo::Build;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Prints statistics of each tensor in a .safetensors file, or of generated tensors.
    Demo {
        file: Option<PathBuf>,
        #[command(flatten)]
        on: On,
    },
    /// Runs everything that this machine can run, or one back end.
    Test(matrix::Options),
    /// Runs case files through the public API.
    Conform {
        #[command(flatten)]
        on: On,
        #[arg(required = true)]
        files: Vec<PathBuf>,
    },
    /// Prints the plan, the IR or the target code of a case; see `dump --help`.
    #[command(disable_help_flag = true)]
    Dump {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Times a suite beside its peers.
    Bench {
        #[command(flatten)]
        on: On,
        /// A file in the case format. By default, the suite for the back end.
        #[arg(long)]
        suite: Option<PathBuf>,
        /// In place of a suite, a few hundred random problems from this seed, beside PyTorch.
        #[arg(long, value_name = "SEED", conflicts_with = "suite")]
        sweep: Option<u32>,
        /// Only cases whose id or class contains this.
        #[arg(long)]
        filter: Option<String>,
        /// Also writes the timings to this file.
        #[arg(long)]
        json: Option<PathBuf>,
        /// Also draws the lead over the best peer, as SVG, in this file.
        #[arg(long)]
        chart: Option<PathBuf>,
        /// Times cubefold and the floor only, and sets up no peer.
        #[arg(long)]
        no_peers: bool,
    },
    /// Runs the criterion benchmarks whose names contain FILTER.
    Criterion {
        filter: Option<String>,
        #[command(flatten)]
        on: On,
    },
    /// Makes one archive that tests and times cubefold on a machine with no Rust and no network.
    Pack {
        #[command(flatten)]
        on: On,
        #[arg(long)]
        out: PathBuf,
    },
    /// Runs the slow checks: leaks, bits across processes, 2^32 elements and valgrind.
    Endure {
        #[command(flatten)]
        on: On,
    },
    /// Packages the crates, and runs the README's example from them outside the checkout.
    Package,
    /// Runs rustfmt, clippy, rustdoc, ruff and mypy, with warnings denied.
    Lint,
}

#[derive(Args)]
struct On {
    #[arg(long, default_value = "cpu")]
    backend: Backend,
}

fn main() -> ExitCode {
    perform(Task::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

fn perform(task: Task) -> Result<ExitCode> {
    match task {
        Task::Demo { file, on: On { backend } } => {
            // A typing mistake should not cost a build.
            if let Some(file) = &file {
                std::fs::File::open(file)
                    .with_context(|| format!("cannot read {}", file.display()))?;
            }
            let demo = backend.prepare()?.example("demo")?;
            finish(backend.command(demo).args(["--backend", backend.name(), "--"]).args(file))
        }
        Task::Test(options) => matrix::run_lanes(&options),
        Task::Conform { on: On { backend }, files } => {
            finish(backend.command(backend.prepare()?.lab()?).args(["conform", "--"]).args(files))
        }
        Task::Dump { args } => {
            let lab = Build::Llvm.prepare()?.lab()?;
            finish(Command::new(lab).arg("dump").args(args))
        }
        Task::Bench { on: On { backend }, suite, sweep, filter, json, chart, no_peers } => {
            let build = backend.prepare()?;
            let mut bench = backend.command(if no_peers {
                build.lab()?
            } else {
                build.lab_with_peers(None)?
            });
            let default = if backend == Backend::Cpu { "cpu.jsonl" } else { "gpu.jsonl" };
            let suite = suite.unwrap_or(cargo::root().join("benches/suites").join(default));
            match sweep {
                Some(seed) => bench.args(["bench", "--sweep", &seed.to_string()]),
                None => bench.args(["bench", "--suite"]).arg(suite),
            };
            bench.args(chart.iter().flat_map(|chart| ["--chart".as_ref(), chart.as_os_str()]));
            bench.args(filter.iter().flat_map(|filter| ["--filter", filter]));
            bench.args(json.iter().flat_map(|json| ["--json".as_ref(), json.as_os_str()]));
            if !no_peers {
                setup::peers(backend, &mut bench)?;
            }
            finish(&mut bench)
        }
        Task::Criterion { filter, on: On { backend } } => {
            let mut bench = backend.prepare()?.cargo("bench");
            finish(
                backend
                    .configure(&mut bench)
                    .args(["--profile", "dev", "--bench", "reduce", "--"])
                    .args(filter),
            )
        }
        Task::Pack { on: On { backend }, out } => {
            pack::bundle(backend, &out).map(|()| ExitCode::SUCCESS)
        }
        Task::Endure { on: On { backend } } => endure::run_all(backend).map(|()| ExitCode::SUCCESS),
        Task::Package => package::check().map(|()| ExitCode::SUCCESS),
        Task::Lint => lint::run_all().map(|()| ExitCode::SUCCESS),
    }
}

/// Runs a program that explains its own failures.
fn finish(command: &mut Command) -> Result<ExitCode> {
    Ok(if command.status()?.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Runs a program that must succeed.
fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    anyhow::ensure!(status.success(), "{program} failed: {status}");
    Ok(())
}
