//! The commands that need no device.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::{Args, ValueEnum};
use cubefold_testkit::case::Case;
use cubefold_testkit::codegen::audit::{self, Audit};
use cubefold_testkit::codegen::browser::{self, Tint};
use cubefold_testkit::codegen::{self, hazards, targets};
use cubefold_testkit::conform::Tally;
use cubefold_testkit::described::Described;
use cubefold_testkit::lane::Backend;
use cubefold_testkit::suite::Suite;

#[derive(Clone, Copy, ValueEnum)]
enum Form {
    Plan,
    Ir,
    /// The IR, folded into expressions.
    Outline,
    Wgsl,
    /// CUDA C++, HIP C++ or MSL.
    Cpp,
    /// PTX, or the LLVM IR of an AMD kernel.
    Native,
    /// NVIDIA's machine code.
    Sass,
}

#[derive(Args)]
pub struct Dump {
    /// A case file or a benchmark suite.
    file: PathBuf,
    /// The id of a case in it.
    id: String,
    #[arg(long, default_value = "h100")]
    device: Described,
    #[arg(long = "as", default_value = "plan")]
    form: Form,
    /// The folder of ptxas and nvdisasm.
    #[arg(long, required_if_eq("form", "sass"))]
    cuda_tools: Option<PathBuf>,
}

impl Dump {
    pub fn run(&self) -> Result<()> {
        let cases = Suite::load(&self.file)?.cases;
        let case = cases.iter().find(|case| case.id == self.id).with_context(|| {
            format!("{} has no case `{}` that can run", self.file.display(), self.id)
        })?;
        let hardware = self.device.hardware();
        let plan = case.request()?.plan_new(&hardware, &case.view())?;
        for pass in &plan.passes {
            let text = match self.form {
                Form::Plan => break,
                Form::Ir => codegen::define(pass, self.device).body.to_string(),
                Form::Outline => codegen::outline(&codegen::define(pass, self.device)),
                Form::Wgsl => targets::wgsl(pass, self.device)?,
                Form::Cpp => targets::cpp(pass, self.device)?,
                Form::Native => targets::native(pass, self.device)?,
                Form::Sass => audit::sass(
                    self.cuda_tools.as_deref().context("--cuda-tools is needed")?,
                    pass,
                )?,
            };
            println!("{text}");
        }
        if matches!(self.form, Form::Plan) {
            println!("{plan}");
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Compile {
    /// Case files.
    files: Vec<PathBuf>,
    /// A benchmark suite, which is compiled whole and whose main loops are checked.
    #[arg(long)]
    suite: Option<PathBuf>,
    /// Takes one case in this many from the files.
    #[arg(long, default_value = "1")]
    every: NonZeroUsize,
    /// Takes one kernel in this many through nvcc, which is slow. By default, as `--every`.
    #[arg(long)]
    nvcc_every: Option<NonZeroUsize>,
    /// The folder of ptxas, nvdisasm and nvcc.
    #[arg(long)]
    cuda_tools: Option<PathBuf>,
}

impl Compile {
    pub fn run(&self, backend: Backend) -> Result<Tally> {
        let devices: &[_] = match backend {
            Backend::Cuda => &[Described::H100],
            Backend::Hip => &[Described::Rdna3, Described::Cdna],
            other => bail!("{other:?} is tested on a device"),
        };
        let nvcc_every = self.nvcc_every.unwrap_or(self.every).get();
        let mut total = Tally::default();
        for &device in devices {
            let mut audit = Audit::new(device, self.cuda_tools.as_deref(), nvcc_every);
            if let Some(suite) = &self.suite {
                Suite::runnable(suite)?.iter().for_each(|case| audit.case(case, true));
            }
            for file in &self.files {
                Case::load_all(file)?
                    .iter()
                    .step_by(self.every.get())
                    .for_each(|case| audit.case(case, false));
            }
            audit.beyond_cases()?;
            total.passed += audit.tally.passed;
            total.failed += audit.tally.failed;
        }
        Ok(total)
    }
}

#[derive(Args)]
pub struct Search {
    /// Case files and benchmark suites.
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

impl Search {
    pub fn run(&self) -> Result<Tally> {
        let (cases, mut tally) = (load_all(&self.files)?, Tally::default());
        for device in [Described::Apple, Described::H100, Described::Rdna3] {
            hazards::search(&cases, device, &mut tally)?;
        }
        Ok(tally)
    }
}

#[derive(Args)]
pub struct Browser {
    /// Case files and benchmark suites.
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// The `tint` command.
    #[arg(long, required_unless_present = "chromium")]
    tint: Option<PathBuf>,
    /// Chromium, which has Tint built in.
    #[arg(long, conflicts_with = "tint")]
    chromium: Option<PathBuf>,
}

impl Browser {
    pub fn run(self) -> Result<Tally> {
        let tint = self.tint.map(Tint::Command).or(self.chromium.map(Tint::Chromium));
        browser::check(&load_all(&self.files)?, &tint.context("Tint is needed")?)
    }
}

fn load_all(files: &[PathBuf]) -> Result<Vec<Case>> {
    Ok(files.iter().map(|file| Suite::runnable(file)).collect::<Result<Vec<_>>>()?.concat())
}
