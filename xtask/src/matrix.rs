//! Running every lane, and reporting what ran, what was only compiled and what was skipped.

use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Instant;

use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};

use crate::backend::Backend;
use crate::cargo::{Build, root};
use crate::{run, setup};

pub const CASE_FILES: &[&str] = &[
    "cases/core.jsonl",
    "cases/statistics.jsonl",
    "cases/selection.jsonl",
    "cases/segments.jsonl",
];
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
            vec![Backend::Cpu, Backend::Vulkan, Backend::Cuda, Backend::Hip, Backend::Wgpu]
        }
    };
    for backend in backends {
        match backend.prepare().and_then(|build| Ok((build, build.lab()?))) {
            Ok((build, lab)) => Lanes { backend, build, lab }.run(options, &mut report),
            Err(error) => report.lane(backend.name(), || Err(error)),
        }
    }
    println!();
    for [name, verdict, time, detail] in &report.rows {
        println!("{name:<24} {verdict:<14} {time:>6}  {detail}");
    }
    Ok(if report.failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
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
        let device = match self.probe(&[]) {
            Ok(device) => device,
            Err(error) if options.require_device => return report.lane(name, || Err(error)),
            Err(error) => return report.lane(name, || Ok(Outcome::Skipped(format!("{error:#}")))),
        };
        report.lane(name, || self.on_device(&[], true));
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

    /// The device's name.
    fn probe(&self, variables: Variables) -> Result<String> {
        let output = self.lab("probe", variables).output()?;
        let text = String::from_utf8_lossy(&output.stdout).trim().to_string();
        if output.status.success() { Ok(text) } else { Err(anyhow!("no device: {text}")) }
    }

    /// A `whole` lane runs everything. The others differ only in their plans, and run a share.
    fn on_device(&self, variables: Variables, whole: bool) -> Result<Outcome> {
        let device = self.probe(variables)?;
        let test =
            |args: &[&str]| run(self.configure(self.build.cargo("test"), variables).args(args));
        let mut steps = vec![
            (
                "cases",
                run(self
                    .lab("conform", variables)
                    .args(["--every", if whole { "1" } else { "4" }])
                    .args(CASE_FILES)),
            ),
            ("device tests", test(&["--test", "device", "--", if whole { "" } else { "plans::" }])),
        ];
        if whole {
            for &name in EXAMPLES {
                let example = |program| run(&mut self.configure(Command::new(program), variables));
                steps.push((name, self.build.example(name).and_then(example)));
            }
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

    fn compile(&self, full: bool) -> Result<Outcome> {
        let mut compile = self.lab("compile", &[]);
        compile.args(["--every", if full { "1" } else { "12" }]).args(CASE_FILES);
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
        run(self.build.cargo("test").args(["--test", "target_code"]))?;
        run(compile.env("CUDA_PATH", tools.join("..")).arg("--cuda-tools").arg(tools))?;
        Ok(Outcome::Compiled(format!("{share}, through ptxas and nvcc for sm_90a")))
    }
}
