//! Timing each case under forced strategies, to find where the planner's defaults lose.

use anyhow::Result;
use cubefold_kernels::{Error, Strategy};
use cubefold_testkit::lane::Lane;

use crate::clock::{median, turn};
use crate::compare::Selection;
use crate::workload::Workload;

/// Prints, for each case, the default plan and then each variation's time over the default's.
pub fn run(lane: &Lane, selection: &Selection) -> Result<()> {
    let (cases, missing) = selection.cases(lane)?;
    for id in missing {
        println!("SKIP {id}: its op does not exist yet");
    }
    for (case, way) in cases {
        if !lane.hardware.types.contains(case.dtype) {
            continue;
        }
        let mut workload = Workload::called(lane, &case, way)?;
        let plan =
            |workload: &Workload| workload.request.plan_new(&lane.hardware, &workload.input.view);
        let time = |workload: &mut Workload| turn(&lane.client, || workload.call()).map(median);
        let default = plan(&workload)?;
        let default_us = time(&mut workload)?;
        println!("\n{}: {default_us:.1} µs by default\n{default}", case.id);

        let mut seen = vec![default.to_string()];
        let mut timed = Vec::new();
        for (name, strategy) in Strategy::candidates() {
            workload.request.strategy = strategy;
            match plan(&workload).map(|plan| plan.to_string()) {
                Ok(text) if !seen.contains(&text) => seen.push(text),
                Ok(_) | Err(Error::Strategy { .. } | Error::TooLarge { .. }) => continue,
                Err(error) => return Err(error.into()),
            }
            timed.push((time(&mut workload)? / default_us, name, strategy));
        }
        timed.sort_by(|a, b| a.0.total_cmp(&b.0));
        if let Some(&(.., best)) = timed.first() {
            workload.request.strategy = best;
            workload.check()?;
        }
        let ratios: Vec<_> =
            timed.iter().map(|(ratio, name, _)| format!("{name} {ratio:.2}")).collect();
        println!("time over the default's: {}", ratios.join(", "));
    }
    Ok(())
}
