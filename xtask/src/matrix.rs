//! Running every lane, and reporting what ran, what was only compiled and what was skipped.

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Instant;

use anyhow::{Result, bail};
use clap::{Args, ValueEnum};

use crate::backend::Backend;
use crate::cargo::{Build, root};
use crate::{demo, run, setup};

pub const CASE_FILES: &[&str] = &[
    "cases/core.jsonl",
    "cases/statistics.jsonl",
    "cases/selection.jsonl",
    "cases/segments.jsonl",
    "cases/range.jsonl",
    "cases/scan.jsonl",
];
/// Each of these compiles up to five large kernels, so most lanes run a share of them.
const ROW_CASES: &str = "cases/rowwise.jsonl";
const SUITES: &[&str] =
    &["benches/suites/gpu.jsonl", "benches/suites/cpu.jsonl", "benches/suites/unfriendly.jsonl"];
/// The status with which `cubefold-lab probe` says that there is no device.
const NO_DEVICE: i32 = 77;
const EXAMPLES: &[&str] = &[
    "demo",
    "custom_op",
    "fused_loss",
    "rms_norm",
    "tile_only",
    "sampling",
    "segments",
    "streaming",
    "batch_invariance",
];

#[derive(Args)]
pub struct Options {
    /// One back end, or `all`, which adds the tests that need no device.
    #[arg(long, default_value = "all", value_parser = parse_choice)]
    backend: Choice,
    /// Fails where a back end has no device.
    #[arg(long)]
    require_device: bool,
    /// Fails unless these back ends ran on a device.
    #[arg(long, value_delimiter = ',', value_name = "BACKENDS")]
    require: Vec<Backend>,
    /// Compiles every CUDA and HIP kernel of the suites and case files, and not a sample.
    #[arg(long)]
    full: bool,
}

#[derive(Clone, Copy)]
struct Choice(Option<Backend>);

fn parse_choice(name: &str) -> Result<Choice, String> {
    let expected = |_| "expected all, cpu, wgpu, vulkan, cuda or hip".to_string();
    Ok(Choice(if name == "all" {
        None
    } else {
        Some(Backend::from_str(name, false).map_err(expected)?)
    }))
}

enum Outcome {
    Ran(String),
    Compiled(String),
    Skipped(String),
}

#[derive(Default)]
struct Report {
    rows: Vec<[String; 4]>,
    failures: usize,
}

impl Report {
    fn lane(&mut self, name: &str, work: impl FnOnce() -> Result<Outcome>) {
        println!("\n=== {name} ===");
        let start = Instant::now();
        let (verdict, detail) = match work() {
            Ok(Outcome::Ran(detail)) => ("ran", detail),
            Ok(Outcome::Compiled(detail)) => ("compiled only", detail),
            Ok(Outcome::Skipped(detail)) => ("skipped", detail),
            Err(error) => {
                self.failures += 1;
                ("FAILED", format!("{error:#}"))
            }
        };
        self.rows.push([
            name.into(),
            verdict.into(),
            format!("{} s", start.elapsed().as_secs()),
            detail,
        ]);
    }

    /// Adds a failure unless the lane of `backend` ran, or has failed already.
    fn require(&mut self, backend: Backend) {
        let name = backend.name();
        if !self.rows.iter().any(|[lane, verdict, ..]| lane == name && verdict != "skipped") {
            self.lane(name, || bail!("it is required, and did not run"));
        }
    }
}

pub fn run_lanes(options: &Options) -> Result<ExitCode> {
    let mut report = Report::default();
    let backends = match options.backend.0 {
        Some(backend) => vec![backend],
        None => {
            report.lane("host", || {
                run(Build::Plain.cargo("test").arg("--no-fail-fast"))?;
                Ok(Outcome::Ran("unit tests, snapshots and plan simulation, with no device".into()))
            });
            check_sources(&mut report);
            vec![Backend::Cpu, Backend::Vulkan, Backend::Cuda, Backend::Hip, Backend::Wgpu]
        }
    };
    for &backend in &backends {
        match backend.prepare().and_then(|build| Ok((build, build.lab()?))) {
            Ok((build, lab)) => Lanes { backend, build, lab }.run(options, &mut report),
            Err(error) => report.lane(backend.name(), || Err(error)),
        }
    }
    for &backend in options.require.iter().chain(backends.iter().filter(|_| options.require_device))
    {
        report.require(backend);
    }
    println!();
    for [name, verdict, time, detail] in &report.rows {
        println!("{name:<24} {verdict:<14} {time:>6}  {detail}");
    }
    Ok(if report.failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The checks on generated source code, which need no device and no GPU toolkit.
fn check_sources(report: &mut Report) {
    let lab = |subcommand: &str| -> Result<Command> {
        let mut lab = Command::new(Build::Llvm.prepare()?.lab()?);
        lab.current_dir(root()).arg(subcommand).args(CASE_FILES).args(SUITES);
        Ok(lab)
    };
    report.lane("MSL and C++", || {
        run(Build::Llvm.prepare()?.cargo("test").args(["--test", "target_code"]))?;
        run(&mut lab("search")?)?;
        Ok(Outcome::Compiled("snapshots, and a search of every kernel".into()))
    });
    report.lane("WGSL for browsers", || {
        let tint = setup::tint()?;
        run(lab("browser")?.arg(format!("--{tint}")).arg(tint))?;
        Ok(Outcome::Compiled(format!("every kernel, through {tint}")))
    });
}

/// What a probe found.
#[derive(Debug, PartialEq, Eq)]
enum Probed {
    /// The device's name.
    Device(String),
    /// Why there is none.
    Absent(String),
}

/// Runs a probe. One that crashes is an error, and never a missing device.
fn probe(command: &mut Command) -> Result<Probed> {
    let output = command.output()?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_string();
    match output.status.code() {
        Some(0) => Ok(Probed::Device(text(&output.stdout))),
        Some(NO_DEVICE) => Ok(Probed::Absent(text(&output.stdout))),
        _ => bail!("the probe failed, with {}: {}", output.status, text(&output.stderr)),
    }
}

/// The lanes of one back end.
struct Lanes {
    backend: Backend,
    build: Build,
    lab: PathBuf,
}

type Variables<'a> = &'a [(&'a str, String)];

impl Lanes {
    fn run(&self, options: &Options, report: &mut Report) {
        let name = self.backend.name();
        if matches!(self.backend, Backend::Cuda | Backend::Hip) {
            report.lane(&format!("{name}, code generation"), || self.compile(options.full));
        }
        let device = match probe(&mut self.lab("probe", &[])) {
            Ok(Probed::Device(device)) => device,
            Ok(Probed::Absent(why)) => return report.lane(name, || Ok(Outcome::Skipped(why))),
            Err(error) => return report.lane(name, || Err(error)),
        };
        report.lane(name, || self.on_device(&[], true));
        if self.backend == Backend::Cpu {
            report.lane("cpu, host calls", || self.on_host());
        }
        if !self.backend.is_wgpu() {
            return;
        }
        let planes = |size: usize| ("CUBEFOLD_PLANES", size.to_string());
        if device.contains("llvmpipe") {
            for size in [4, 8, 16] {
                let variables = [planes(size), ("LP_NATIVE_VECTOR_WIDTH", (32 * size).to_string())];
                report.lane(&format!("{name}, planes of {size}"), || {
                    // The lane above ran everything with an emulator's plans, and this with a GPU's.
                    self.on_device(&variables, size == 8)
                });
            }
        } else {
            report.lane(&format!("{name}, no planes"), || self.on_device(&[planes(1)], false));
        }
        report.lane(&format!("{name}, browser limits"), || {
            self.on_device(&[("CUBEFOLD_BROWSER", "true".into())], false)
        });
    }

    fn configure(&self, mut command: Command, variables: Variables) -> Command {
        self.backend.configure(&mut command).current_dir(root()).envs(variables.iter().cloned());
        command
    }

    fn lab(&self, subcommand: &str, variables: Variables) -> Command {
        let mut lab = self.configure(Command::new(&self.lab), variables);
        lab.arg(subcommand);
        lab
    }

    /// A `whole` lane runs everything. The others differ only in their plans, and run a share.
    fn on_device(&self, variables: Variables, whole: bool) -> Result<Outcome> {
        let device = match probe(&mut self.lab("probe", variables))? {
            Probed::Device(device) => device,
            Probed::Absent(why) => bail!("the device is gone: {why}"),
        };
        let test =
            |args: &[&str]| run(self.configure(self.build.cargo("test"), variables).args(args));
        let mut steps = vec![
            (
                "cases",
                run(self
                    .lab("conform", variables)
                    .args(["--every", if whole { "1" } else { "8" }])
                    .args(CASE_FILES)),
            ),
            ("device tests", test(&["--test", "device", "--", if whole { "" } else { "plans::" }])),
        ];
        // A CPU's client runs the kernels of host calls, whose lane takes every case.
        let every = if variables.is_empty() && self.backend != Backend::Cpu { "1" } else { "12" };
        steps.push((
            "row cases",
            run(self.lab("conform", variables).args(["--every", every, ROW_CASES])),
        ));
        // These steps take no notice of a lane's plans.
        if variables.is_empty() {
            steps.push(("memory of ended threads", test(&["--test", "memory"])));
            for &name in EXAMPLES {
                let example = |program| run(&mut self.configure(Command::new(program), variables));
                steps.push((name, self.build.example(name).and_then(example)));
            }
            let awkward =
                |program| demo::check(|| self.configure(Command::new(&program), variables));
            steps.push(("an awkward file", self.build.example("demo").and_then(awkward)));
        }
        if self.backend == Backend::Cpu {
            steps.push(("doc tests", test(&["--doc"])));
        } else if whole {
            steps.push(("graph capture", test(&["--test", "graph"])));
        }
        let failed: Vec<_> =
            steps.iter().filter(|(_, outcome)| outcome.is_err()).map(|&(name, _)| name).collect();
        anyhow::ensure!(failed.is_empty(), "{} on {device}", failed.join(", "));
        Ok(Outcome::Ran(device))
    }

    /// The case files as host calls, and the tests of those.
    fn on_host(&self) -> Result<Outcome> {
        run(self.lab("conform", &[]).arg("--host").args(CASE_FILES).arg(ROW_CASES))?;
        run(self.configure(self.build.cargo("test"), &[]).args(["--test", "host"]))?;
        Ok(Outcome::Ran("every case, between guard pages".into()))
    }

    fn compile(&self, full: bool) -> Result<Outcome> {
        let mut compile = self.lab("compile", &[]);
        compile.args(["--every", if full { "1" } else { "12" }]).args(CASE_FILES).arg(ROW_CASES);
        compile.args(["--suite", "benches/suites/gpu.jsonl"]);
        let share = if full { "every kernel" } else { "a sample of kernels" };
        if self.backend == Backend::Hip {
            run(&mut compile)?;
            return Ok(Outcome::Compiled(format!("{share}, for gfx1100 and gfx942")));
        }
        let tools = match setup::cuda_tools() {
            Ok(tools) => tools,
            Err(error) => return Ok(Outcome::Skipped(format!("{error:#}"))),
        };
        run(compile.env("CUDA_PATH", tools.join("..")).arg("--cuda-tools").arg(tools))?;
        Ok(Outcome::Compiled(format!("{share}, through ptxas and nvcc for sm_90a")))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_a_probe_that_says_so_means_no_device() {
        let probe = |script| probe(Command::new("sh").args(["-c", script])).ok();
        assert_eq!(probe("echo card"), Some(Probed::Device("card".into())));
        assert_eq!(probe("echo no driver; exit 77"), Some(Probed::Absent("no driver".into())));
        for crash in ["exit 1", "exit 101", "kill -KILL $$"] {
            assert_eq!(probe(crash), None, "{crash}");
        }
    }

    #[test]
    fn a_required_lane_must_have_run() {
        let mut report = Report::default();
        report.lane("cpu", || Ok(Outcome::Ran(String::new())));
        report.lane("wgpu", || Ok(Outcome::Skipped(String::new())));
        report.lane("cuda, code generation", || Ok(Outcome::Compiled(String::new())));
        for (backend, failures) in
            [(Backend::Cpu, 0), (Backend::Wgpu, 1), (Backend::Vulkan, 2), (Backend::Cuda, 3)]
        {
            report.require(backend);
            assert_eq!(report.failures, failures, "{backend:?}");
        }
    }
}
