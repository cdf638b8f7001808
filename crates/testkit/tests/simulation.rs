//! Plans for described devices, walked on the host.

use std::path::Path;

use cubecl::prelude::KernelMetadata;
use cubefold_kernels::dtype::{BF16, F32, U8};
use cubefold_kernels::{Error, Hardware, Processor, Sharing};
use cubefold_reduce::index::IterSpace;
use cubefold_reduce::plan::{BufferId, Pass, View};
use cubefold_testkit::case::Case;
use cubefold_testkit::described::Described;
use cubefold_testkit::rowwise::trial::RowTrial;
use cubefold_testkit::rowwise::{ROW_OPS, Stage};
use cubefold_testkit::simulate::{Traffic, check_limits, simulate};
use cubefold_testkit::suite::Suite;
use cubefold_testkit::trial::{Call, Layout, Planned, Trial};
use cubefold_testkit::{codegen, ops, trials};

fn walk(hardware: &Hardware, planned: &Planned) -> anyhow::Result<Traffic> {
    let Planned { request, input, init, plan } = planned;
    simulate(plan, hardware, input, &request.reduced(input.shape.len()), *init)
}

fn suite(name: &str) -> impl Iterator<Item = Case> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../benches/suites").join(name);
    Suite::runnable(&path).unwrap().into_iter()
}

#[test]
fn each_element_is_read_once_and_each_cell_written_once() {
    for (device, seed) in Described::all().zip(1..) {
        let hardware = device.hardware();
        let check = |_: &Trial, planned: &Planned| walk(&hardware, planned).map(drop);
        trials::every_path(&hardware, check)
            .unwrap_or_else(|error| panic!("{device:?}: {error:#}"));
        trials::random(trials::Topic::Folds, &hardware, 400, seed, check)
            .unwrap_or_else(|error| panic!("{device:?}: {error:#}"));
    }
}

#[test]
fn selections_segments_and_scans_keep_to_the_limits_of_every_device() {
    for (device, seed) in Described::all().zip(1..) {
        let hardware = device.hardware();
        for topic in [trials::Topic::Selections, trials::Topic::Segments, trials::Topic::Scans] {
            trials::random(topic, &hardware, 1000, seed, |_, planned| {
                check_limits(&planned.plan, &hardware)
            })
            .unwrap_or_else(|error| panic!("{device:?}: {error:#}"));
        }
    }
}

#[test]
fn many_cores_and_rows_of_cubes_divide_the_work() {
    let cpu = Described::Cpu64.hardware();
    let narrow_grid = Hardware { max_cubes: [7, 65535], ..Described::Webgpu.hardware() };
    for (shape, axes) in [
        (&[500, 301][..], &[1][..]),
        (&[500, 301], &[0]),
        (&[30, 50, 101], &[0, 2]),
        (&[50_000, 3], &[1]),
    ] {
        let mut trial = Trial::dense("argmax", F32, shape, axes);
        walk(&narrow_grid, &trial.plan(&narrow_grid).unwrap()).unwrap();
        trial.strategy.units = Some(64);
        walk(&cpu, &trial.plan(&cpu).unwrap()).unwrap();
    }
}

#[test]
fn a_damaged_plan_is_caught() {
    let hardware = Described::H100.hardware();
    let damages: [fn(&mut IterSpace); 4] = [
        |space| space.split.span_part_len -= 4,
        |space| space.split.tasks -= 1,
        |space| space.origin.operands[1] += 4,
        |space| space.cells.strides.operands[2] = 0,
    ];
    for damage in damages {
        let mut planned = Trial::dense("sum", F32, &[5, 1024], &[1]).plan(&hardware).unwrap();
        walk(&hardware, &planned).unwrap();
        damage(&mut planned.plan.passes[0].space);
        assert!(walk(&hardware, &planned).is_err());
    }
}

#[test]
fn large_plans_keep_to_limits_fill_the_device_and_need_little_scratch() {
    for device in Described::all() {
        let hardware = device.hardware();
        let name = if matches!(device, Described::Webgpu | Described::Emulated | Described::Cpu64) {
            "cpu.jsonl"
        } else {
            "gpu.jsonl"
        };
        for case in suite(name).filter(|case| case.class.as_deref() != Some("small")) {
            let view = case.view();
            let plan = match case.request().unwrap().plan_new(&hardware, &view) {
                Err(_) if !hardware.wide_addresses && case.dtype != F32 => continue,
                // Such a device has no 64-bit targets.
                Err(Error::UnsupportedType { .. }) if case.op == "cross_entropy" => continue,
                outcome => outcome.unwrap(),
            };
            check_limits(&plan, &hardware).unwrap();
            let (first, context) = (&plan.passes[0], format!("{} on {device:?}: {plan}", case.id));
            let layout = first.routine.layout();
            let tasks = first.space.split.tasks;
            let bytes = view.buffer_len * case.dtype.size();
            let filled = match hardware.processor {
                Processor::Cpu { cores, .. } => {
                    tasks >= layout.units && (layout.units == cores || bytes < 32 << 20)
                }
                Processor::Gpu { multiprocessors } => {
                    tasks / layout.teams() >= multiprocessors.unwrap_or(32)
                }
                Processor::Emulated => tasks / layout.teams() >= 32,
            };
            assert!(filled, "{context}");
            let percent = match case.args.k {
                None if case.op != "median" => 2,
                Some(k) if 100 * k as usize <= case.shape[case.shape.len() - 1] => 15,
                _ => continue,
            };
            // A backward pass has two large inputs.
            let grad = case.with.get("grad").filter(|grad| grad.shape == case.shape);
            let bytes = if grad.is_some() { 2 * bytes } else { bytes };
            assert!(100 * plan.scratch.iter().sum::<usize>() < percent * bytes, "{context}");
        }
    }
}

#[test]
fn a_scan_takes_at_most_three_launches_on_a_gpu() {
    let hardware = Described::H100.hardware();
    for (op, shape) in ["cumsum", "cummax"].into_iter().flat_map(|op| {
        [&[1 << 30][..], &[1 << 27, 8], &[1 << 24, 3], &[65_537, 1024], &[99]].map(|it| (op, it))
    }) {
        for offsets in [None, Some(vec![0, 5, 9])] {
            let trial = Trial { offsets, ..Trial::dense(op, F32, shape, &[0]) };
            let plan = trial.plan(&hardware).unwrap().plan;
            assert!(plan.passes.len() <= 3, "{plan}");
        }
    }
}

#[test]
fn addresses_widen_past_two_to_the_31() {
    let hardware = Described::H100.hardware();
    let address = |len| Trial::dense("argmax", U8, &[len], &[0]).plan(&hardware).unwrap().plan;
    assert_eq!(address(1 << 30).passes[0].address, cubecl::prelude::AddressType::U32);
    let huge = address(5 << 30);
    assert_eq!(
        (huge.passes[0].address, huge.outputs[0].dtype),
        (cubecl::prelude::AddressType::U64, cubefold_kernels::dtype::U64)
    );
    check_limits(&huge, &hardware).unwrap();
}

#[test]
fn a_launch_of_more_than_two_to_the_32_units_takes_rows_of_cubes() {
    let hardware = Described::Cdna.hardware();
    let mut trial = Trial::dense("max", U8, &[1 << 27, 64], &[1]);
    trial.strategy.sharing = Some(Sharing::Plane);
    let plan = trial.plan(&hardware).unwrap().plan;
    check_limits(&plan, &hardware).unwrap();
    let Pass { cubes: [x, y], routine, .. } = &plan.passes[0];
    assert!(x * y * routine.layout().units >= 1 << 33, "{plan}");
}

#[test]
fn a_view_past_the_reach_of_the_device_is_refused() {
    let hardware = Hardware { max_reach_bytes: 1 << 20, ..Described::H100.hardware() };
    let sum = |rows| Trial::dense("sum", F32, &[rows, 256], &[1]);
    let far = Layout { offset: 1 << 18, ..Layout::default() };
    sum(1024).plan(&hardware).unwrap();
    for trial in [
        sum(1025),
        Trial { layout: far.clone(), ..sum(1) },
        Trial { call: Call::Into(far), ..sum(1) },
    ] {
        let refusal = trial.plan(&hardware).err();
        assert!(matches!(refusal, Some(Error::TooLarge { limit: 0x10_0000, .. })), "{trial:?}");
    }
}

/// The suite's dense cases, with their longest axes cut so that a walk takes a moment.
#[test]
fn dense_cases_touch_few_more_sectors_than_they_need() {
    for mut case in suite("gpu.jsonl").filter(|case| {
        case.strides.is_none() && case.lengths.is_none() && ops::FOLDS.contains(&&*case.op)
    }) {
        while case.shape.iter().product::<usize>() > 1 << 19 {
            let outermost =
                case.shape.iter().position(|&len| len > 64).filter(|_| case.shape[0] <= 2);
            case.shape[outermost.unwrap_or(0)] /= 2;
        }
        // A small device, so that the cut case is still a large one for it.
        let hardware = Hardware {
            processor: Processor::Gpu { multiprocessors: Some(1) },
            ..Described::H100.hardware()
        };
        let (request, input) = (case.request().unwrap(), case.view());
        let plan = request.plan_new(&hardware, &input).unwrap();
        let needed = (input.buffer_len * case.dtype.size()).div_ceil(32);
        let planned = Planned { request, input, init: cubefold_tile::InitFrom::Identity, plan };
        let touched = walk(&hardware, &planned).unwrap().sectors;
        assert!(
            10 * touched <= 11 * needed,
            "{}: {touched} sectors for {needed}\n{}",
            case.id,
            planned.plan
        );
    }
}

#[test]
fn a_thousand_shapes_share_a_few_kernels() {
    let mut rolls = 0;
    let mut roll = |end: usize| {
        rolls += 1;
        cubefold_testkit::case::hash(rolls, 4) as usize % end
    };
    let hardware = Hardware {
        processor: Processor::Cpu { cores: 2, vector_bytes: 64 },
        ..Described::Cpu64.hardware()
    };
    for (op, segmented) in
        [("sum", false), ("argmax", false), ("var", false), ("max", true), ("median", false)]
    {
        let mut kernels = std::collections::HashSet::new();
        for _ in 0..1000 {
            let rank = 1 + roll(4);
            let shape: Vec<_> =
                (0..rank).map(|_| 2f64.powf(roll(2400 / rank) as f64 / 100.0) as usize).collect();
            let first = roll(rank);
            let axes = (0..rank)
                .filter(|&axis| axis == first || !segmented && op != "median" && roll(4) == 0)
                .map(|axis| axis as isize);
            let mut trial = Trial::dense(op, F32, &shape, &axes.collect::<Vec<_>>());
            trial.offsets =
                segmented.then(|| vec![0, roll(shape[first]) as i64, shape[first] as i64]);
            let passes = trial.plan(&hardware).unwrap().plan.passes;
            kernels.extend(passes.iter().map(|pass| codegen::kernel(pass, &hardware).id()));
        }
        assert!(kernels.len() <= 40, "`{op}` needs {} kernels", kernels.len());
    }
}

#[test]
fn row_ops_keep_to_the_limits_of_every_device() {
    for device in Described::all() {
        let hardware = device.hardware();
        for trial in (0..150).map(|seed| RowTrial::random(seed, &hardware, 1 << 14, false)) {
            let (mut request, input) = trial.request();
            // Rows of any length, by broadcasting the input along a new first axis.
            let len = 1 << (trial.call.seed % 14);
            let view = View {
                shape: [&[len], &input.view.shape[..]].concat()[..].into(),
                strides: [&[0], &input.view.strides[..]].concat()[..].into(),
                ..input.view
            };
            let joins = request.name != "cross_entropy" && trial.call.seed % 3 == 0;
            let axes = trial.call.axes.iter().map(|axis| axis + 1).chain(joins.then_some(0));
            request.axes = Some(axes.collect());
            for stage in Stage::all(&request) {
                match stage.plan(&request, &hardware, &view) {
                    Err(Error::TooLarge { what, .. }) if what.contains("output's size") => {}
                    Err(Error::Strategy { .. }) if request.strategy != Default::default() => {}
                    plan => check_limits(&plan.unwrap(), &hardware)
                        .unwrap_or_else(|error| panic!("{trial:?}: {error}")),
                }
            }
        }
    }
}

#[test]
fn a_row_that_fits_a_cube_takes_one_launch_and_one_long_row_fills_the_device() {
    let hardware = Described::H100.hardware();
    for (op, dtype) in ROW_OPS.into_iter().flat_map(|op| [(op, F32), (op, BF16)]) {
        let plan = |shape: &[usize]| {
            let (request, _) = RowTrial::dense(op, dtype, &[1, 1], 1, false).request();
            request.plan_new(&hardware, &View::dense(dtype, shape)).unwrap()
        };
        for len in [1, 3, 16, 100, 768, 1001, 4096, 16_384, 32_000] {
            assert_eq!(plan(&[4096, len]).passes.len(), 1, "{op} over {len}");
        }
        let long = plan(&[1, 1 << 26]);
        let reads = |pass: &&Pass| pass.buffers.contains(&BufferId::Input(0));
        let cubes: Vec<_> = long.passes.iter().filter(reads).map(|pass| pass.cubes[0]).collect();
        assert!(cubes.len() <= 2 && cubes.iter().all(|&cubes| cubes >= 132), "{long}");
    }
}
