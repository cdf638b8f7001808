//! Timing each case under forced strategies, to find where the planner's defaults lose.

use anyhow::Result;
use cubefold_kernels::{Error, Family, Reader, Sharing, Strategy};
use cubefold_testkit::lane::Lane;

use crate::clock::{median, turn};
use crate::compare::Selection;
use crate::workload::Workload;

/// Each parameter, varied alone.
fn variations(parts: usize) -> Vec<(String, Strategy)> {
    let base = Strategy::default();
    let mut all = Vec::new();
    all.extend(
        [Reader::Parallel, Reader::Perpendicular]
            .map(|it| (format!("reader={it:?}"), Strategy { reader: Some(it), ..base })),
    );
    all.extend([2, 4, 8, 16].map(|it| (format!("tile={it}"), Strategy { tile: Some(it), ..base })));
    all.extend(
        [128, 512, 1024].map(|it| (format!("units={it}"), Strategy { units: Some(it), ..base })),
    );
    all.extend(
        [1, 2, 8, 32, 64, 256].map(|it| {
            (format!("team={it}"), Strategy { sharing: Some(Sharing::Group(it)), ..base })
        }),
    );
    all.extend(
        [parts.div_ceil(4), parts.div_ceil(2), 2 * parts, 4 * parts]
            .map(|it| (format!("split={it}"), Strategy { split: Some(it), ..base })),
    );
    let families = [Family::Insertion, Family::Bisection, Family::Radix];
    all.extend(
        families.map(|it| (format!("family={it:?}"), Strategy { family: Some(it), ..base })),
    );
    all.extend(
        [1, 16, 32, 64, 256]
            .map(|it| (format!("chunk={it}"), Strategy { chunk: Some(it), ..base })),
    );
    all
}

/// Prints, for each case, the default plan and then each variation's time over the default's.
pub fn run(lane: &Lane, selection: &Selection) -> Result<()> {
    for (case, way) in selection.cases(lane)? {
        if case.request().is_err() || !lane.hardware.types.contains(case.dtype) {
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
        for (name, strategy) in variations(
            default
                .passes
                .first()
                .and_then(|pass| pass.program.folding())
                .map_or(1, |pass| pass.walk.cuts.parts),
        ) {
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
