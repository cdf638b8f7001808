//! Running case files through the public API.

use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use cubecl::ir::ElemType;
use cubefold_kernels::Error;
use cubefold_reduce::plan::View;

use crate::case::{Case, Expect};
use crate::lane::Lane;
use crate::tensor::HostTensor;

/// How many cases ended in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped)
    }
}

/// Runs every `stride`-th case of `files`, and prints each failure and each skip.
pub fn run(lane: &Lane, files: &[PathBuf], stride: usize) -> Result<Tally> {
    let mut tally = Tally::default();
    for file in files {
        for case in Case::load(file)?.into_iter().step_by(stride) {
            if let Ok(case) = &case
                && let Some(dtype) = lacking(lane, case)
            {
                println!("SKIP {}: the device cannot store or compute in {dtype}", case.id);
                tally.skipped += 1;
                continue;
            }
            match case.and_then(|case| check(lane, &case).context(case.id)) {
                Ok(()) => tally.passed += 1,
                Err(error) => {
                    println!("FAIL {error:#}");
                    tally.failed += 1;
                }
            }
        }
    }
    Ok(tally)
}

/// The case's dtype, or the 64-bit total of its integers, if the device lacks it.
fn lacking(lane: &Lane, case: &Case) -> Option<ElemType> {
    match case.request().ok()?.plan_new(&lane.hardware, &case.view()) {
        Err(Error::NoWideIntegers { dtype, .. }) => Some(dtype),
        _ => Some(case.dtype).filter(|&dtype| !lane.hardware.types.contains(dtype)),
    }
}

/// Runs one case and compares the outcome.
pub fn check(lane: &Lane, case: &Case) -> Result<()> {
    let request = case.request()?;
    let outcome = request.results(lane, &case.input()?, None);
    match (&case.expect, &case.error, outcome) {
        (Some(expect), None, outcome) => {
            let mut outputs = outcome?;
            if case.op == "cross_entropy" {
                // A loss has the shape of its targets, and a case lists it with the axis kept.
                let axes = case.shape.iter().zip(request.reduced(case.shape.len()));
                let kept: Vec<_> = axes.filter(|axis| !axis.1).map(|axis| *axis.0).collect();
                ensure!(outputs[0].view.shape[..] == kept[..], "the loss has the wrong shape");
                outputs[0].view = View::dense(outputs[0].view.dtype, &expect.shape);
            }
            compare(&outputs, expect, case.with.contains_key("grad"))
        }
        (None, Some(name), Err(error)) if error_name(&error) == Some(name) => Ok(()),
        (None, Some(name), Err(error)) => bail!("expected the error {name}, got: {error}"),
        (None, Some(name), Ok(_)) => bail!("expected the error {name}, got a result"),
        _ => bail!("a case has either `expect` or `error`"),
    }
}

fn error_name(error: &anyhow::Error) -> Option<&'static str> {
    Some(match error.downcast_ref()? {
        Error::AxisOutOfRange { .. } => "axis_out_of_range",
        Error::DuplicateAxis { .. } => "duplicate_axis",
        Error::EmptyAxis { .. } => "empty_axis",
        Error::OutOfBounds { .. } => "out_of_bounds",
        Error::KOutOfRange { .. } => "k_out_of_range",
        Error::BadArgument { .. } => "bad_argument",
        Error::BadOffset { .. } => "bad_offsets",
        _ => return None,
    })
}

fn compare(outputs: &[HostTensor], expect: &Expect, has_gradients: bool) -> Result<()> {
    ensure!(
        outputs.len() == expect.outputs.len(),
        "got {} outputs, expected {}",
        outputs.len(),
        expect.outputs.len()
    );
    for (number, (output, wanted)) in outputs.iter().zip(&expect.outputs).enumerate() {
        let shape = &output.view.shape[..];
        ensure!(
            shape == expect.shape || number > 0 && has_gradients,
            "output {number} has shape {shape:?}, expected {:?}",
            expect.shape
        );
        let step = expect.every.get(number).map_or(1, |step| step.get());
        let len = output.elements().step_by(step).count();
        ensure!(
            len == wanted.len(),
            "output {number} has {len} elements, expected {}",
            wanted.len()
        );
        for (at, (got, &want)) in
            (0..).step_by(step).zip(output.elements().step_by(step).zip(wanted))
        {
            let tolerance = expect.atol.of(number)? + expect.rtol * want.float().abs();
            ensure!(
                got.matches(want, tolerance),
                "output {number}[{at}] is {got:?}, expected {want:?}"
            );
        }
    }
    Ok(())
}
