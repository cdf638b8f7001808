//! Set-up, the back-end matrix and benchmarks. It does not depend on CubeCL, so it builds in seconds.

mod backend;
mod bench;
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
    Bench(bench::Options),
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
        Task::Bench(options) => finish(&mut options.command()?),
        Task::Criterion { filter, on: On { backend } } => {
            let mut bench = backend.prepare()?.cargo("bench");
            if backend == Backend::Cpu {
                bench.args(["--features", "cubefold-benches/cpu"]);
            }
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
