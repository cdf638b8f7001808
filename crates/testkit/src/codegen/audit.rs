//! Compiling the kernels of cases for CUDA and HIP with no device, and checking the result.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cubecl::prelude::{KernelId, KernelMetadata};
use cubefold_kernels::Plan;
use cubefold_reduce::config::{FoldConfig, Regime};
use cubefold_reduce::index::FIRST_INPUT;
use cubefold_reduce::plan::Pass;
use cubefold_reduce::routines::select::{Select, Step};

use super::sass::{Sass, output_of};
use super::{budget, corpus, kernel, targets};
use crate::case::Case;
use crate::conform::Tally;
use crate::described::Described;

/// Compiles each distinct kernel once.
pub struct Audit<'a> {
    device: Described,
    /// The folder of ptxas, nvdisasm and nvcc, which the H100 needs.
    tools: Option<&'a Path>,
    /// One kernel in this many also goes through nvcc, which takes seconds each.
    nvcc_every: usize,
    seen: HashSet<KernelId>,
    pub tally: Tally,
}

impl<'a> Audit<'a> {
    pub fn new(device: Described, tools: Option<&'a Path>, nvcc_every: usize) -> Self {
        Self { device, tools, nvcc_every, seen: HashSet::new(), tally: Tally::default() }
    }

    /// Compiles the kernels of `case`. A `benchmark` must also have a fast main loop.
    pub fn case(&mut self, case: &Case, benchmark: bool) {
        let Some(request) = case.request().ok().filter(|_| case.error.is_none()) else { return };
        let hardware = self.device.hardware();
        let outcome =
            request.plan_new(&hardware, &case.view()).map_err(Into::into).and_then(|plan| {
                // A small case takes as long as its launch, however it reads.
                let large = benchmark && case.class.as_deref() != Some("small");
                let is_row_op = plan.signature.graph().is_some();
                let tools = self.tools.filter(|_| self.device == Described::H100);
                if let Some(tools) = tools.filter(|_| large && is_row_op) {
                    budget::check(case, &plan, tools)?;
                }
                plan.passes.iter().try_for_each(|pass| {
                    let id = kernel(pass, &hardware).id();
                    let timed = large && !is_row_op && reads_the_bulk(&plan, pass);
                    if self.seen.insert(id) || timed {
                        self.pass(&case.id, &plan, pass, timed)
                    } else {
                        Ok(())
                    }
                })
            });
        self.count(&case.id, outcome);
    }

    /// Compiles the kernels of what no case file has.
    pub fn beyond_cases(&mut self) -> Result<()> {
        for (name, plan) in corpus::beyond_cases(&self.device.hardware())? {
            // The first pass reads the bulk of each.
            let mut passes = (0..).zip(&plan.passes);
            let outcome = passes.try_for_each(|(at, pass)| self.pass(&name, &plan, pass, at == 0));
            self.count(&name, outcome);
        }
        Ok(())
    }

    fn count(&mut self, name: &str, outcome: Result<()>) {
        match outcome {
            Ok(()) => self.tally.passed += 1,
            Err(error) => {
                println!("FAIL {name} for {:?}: {error:#}", self.device);
                self.tally.failed += 1;
            }
        }
    }

    fn pass(&self, name: &str, plan: &Plan, pass: &Pass, timed: bool) -> Result<()> {
        let code = targets::native(pass, self.device)?;
        if self.device != Described::H100 {
            ensure!(!code.contains("alloca"), "the kernel has a local array");
            return Ok(());
        }
        let tools = self.tools.context("CUDA's tools are needed")?;
        let sass = Sass::assemble(tools, &code)?;
        if self.seen.len() % self.nvcc_every == 1 % self.nvcc_every {
            let dir = tempfile::tempdir()?;
            // CubeCL writes for NVRTC, which has no <stdint.h> for its own typedefs to clash with.
            let rename = |source: String, bits| {
                source.replace(&format!("int{bits}_t"), &format!("int{bits}_own"))
            };
            let source = [8, 16, 32, 64].into_iter().fold(targets::cpp(pass, self.device)?, rename);
            std::fs::write(dir.path().join("kernel.cu"), source)?;
            output_of(
                Command::new(std::path::absolute(tools.join("nvcc"))?).current_dir(&dir).args([
                    "-arch=sm_90a",
                    "-cubin",
                    "-w",
                    "kernel.cu",
                ]),
            )?;
        }
        if timed {
            ensure!(
                pass.tensors.sources[0].vectors.is_some(),
                "the plan has no vector loads:\n{plan}"
            );
            // A packed pass or a bisection gives each unit one tile, so it has no loop but is one.
            let (fold, select) =
                (pass.routine.downcast::<FoldConfig>(), pass.routine.downcast::<Select>());
            let packed = fold.is_some_and(|fold| fold.load.regime == Regime::PackedRows)
                || select.is_some_and(|select| matches!(select.config.step, Step::Bisect(_)));
            let main = if packed { sass.wide_loads() } else { sass.main_loop() };
            let main = main.context("the main loop has no 128-bit loads")?;
            let elements = main.wide_loads * 16 / pass.tensors.sources[0].dtype.size();
            let density = main.instructions as f64 / elements as f64;
            println!(
                "{:<22} {:>3} registers, {} loads in flight, {density:.1} instructions per element",
                name, sass.registers, main.in_flight
            );
            ensure!(
                main.in_flight >= 2 && !main.divides,
                "the main loop waits for each load, or divides: {main:?}"
            );
        }
        Ok(())
    }
}

/// Whether `pass` streams through the input, in stretches that can be whole vectors.
fn reads_the_bulk(plan: &Plan, pass: &Pass) -> bool {
    let span = &pass.space.span;
    match pass.routine.downcast::<FoldConfig>() {
        // Segments of a few elements start anywhere, so neighbouring units share each sector.
        Some(fold) => fold.load.table.lifts && (fold.segment_pass.is_none() || span.len >= 16),
        // Down columns, a selection's unit loads single entries, and its neighbours those beside them.
        None => std::ptr::eq(pass, &plan.passes[0]) && span.strides.of(FIRST_INPUT) == 1,
    }
}

/// The SASS of `pass`.
pub fn sass(tools: &Path, pass: &Pass) -> Result<String> {
    Ok(Sass::assemble(tools, &targets::native(pass, Described::H100)?)?.text)
}
