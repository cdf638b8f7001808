//! The distinct kernels that a device needs for cases, and for calls with forced strategies.

use std::cell::RefCell;
use std::collections::HashSet;

use anyhow::{Context, Result};
use cubecl::prelude::KernelMetadata;
use cubefold_kernels::{Error, Hardware, Plan, dtype};
use cubefold_reduce::plan::{ListMode, Pass};

use super::kernel;
use crate::case::Case;
use crate::lists::ListTrial;
use crate::trial::{Data, Planned, Trial};
use crate::trials::{self, Topic};

/// The random calls on each topic. They reach the steps that no case's default plan has.
const TRIALS: u32 = 12;

/// A pass for each distinct kernel, with a name for where it was first met.
pub fn distinct_passes(cases: &[Case], hardware: &Hardware) -> Result<Vec<(String, Pass)>> {
    let plans = RefCell::new(Vec::new());
    for case in cases.iter().filter(|case| case.error.is_none()) {
        let plan = plan(case, hardware).with_context(|| case.id.clone())?;
        plans.borrow_mut().extend(plan.map(|plan| (case.id.clone(), plan)));
    }
    let keep = |trial: &Trial, planned: &Planned| {
        plans.borrow_mut().push((format!("{trial:?}"), planned.plan.clone()));
        Ok(())
    };
    trials::every_path(hardware, keep)?;
    for topic in [Topic::Folds, Topic::Selections, Topic::Segments, Topic::Compact, Topic::Scans] {
        trials::random(topic, hardware, TRIALS, 1, keep)?;
    }
    plans.borrow_mut().extend(beyond_cases(hardware)?);

    let mut seen = HashSet::new();
    let passes = plans.into_inner().into_iter().flat_map(|(name, plan)| {
        (1..).zip(plan.passes).map(move |(number, pass)| (format!("pass {number} of {name}"), pass))
    });
    Ok(passes.filter(|(_, pass)| seen.insert(kernel(pass, hardware).id())).collect())
}

/// Named plans of what no case file has: lists, `bool` and the 8-bit floats.
pub fn beyond_cases(hardware: &Hardware) -> Result<Vec<(String, Plan)>> {
    let mut plans = Vec::new();
    for (op, mode) in [("l2_norm", ListMode::Together), ("max_with_index", ListMode::Each)] {
        let list = ListTrial::new(op, mode, Data::Spread).with_random(20, &[dtype::F32], 1);
        let plan = list.with(dtype::F32, &[40_000], Default::default()).plan(hardware)?;
        plans.push((format!("{op} of a list, {mode:?}"), plan));
    }
    for (op, dtype) in ["mean", "sum", "argmax"].into_iter().zip(dtype::COMPACT) {
        let planned = Trial::dense(op, dtype, &[4096, 1001], &[1]).plan(hardware)?;
        plans.push((format!("{op} of {dtype}"), planned.plan));
    }
    Ok(plans)
}

/// The plan of `case`, unless the device lacks its type or the room for it.
fn plan(case: &Case, hardware: &Hardware) -> Result<Option<Plan>> {
    let mut request = case.request()?;
    let mut plan = request.plan_new(hardware, &case.view());
    if matches!(plan, Err(Error::NoWideIntegers { .. })) {
        request.output_type = Some(dtype::widened(case.dtype));
        plan = request.plan_new(hardware, &case.view());
    }
    match plan {
        Err(Error::UnsupportedType { .. } | Error::TooLarge { .. }) => Ok(None),
        plan => Ok(Some(plan?)),
    }
}
