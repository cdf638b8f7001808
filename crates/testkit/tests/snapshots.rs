//! Plans and IR as text, made with no device. Review a change with `cargo insta review`.

use std::collections::HashMap;
use std::fmt::Write;
use std::path::Path;

use cubecl::prelude::*;
use cubefold_kernels::dtype::F32;
use cubefold_kernels::{DrainPlan, Merge, Sharing, Strategy};
use cubefold_testkit::case::Case;
use cubefold_testkit::codegen::{define, kernel, outline};
use cubefold_testkit::described::Described::{self, Cpu64, H100, Webgpu};
use cubefold_testkit::suite::Suite;
use cubefold_testkit::trial::{Call, Layout, Trial};
use cubefold_tile::int;

/// Two vectors of two lanes show every step, and keep a dump short.
fn small() -> Strategy {
    Strategy {
        width: Some(2),
        tile: Some(2),
        sharing: Some(Sharing::Unit),
        split: Some(1),
        ..Strategy::default()
    }
}

fn trial(op: &'static str, shape: &[usize], axis: isize, strategy: Strategy) -> Trial {
    Trial { strategy, ..Trial::dense(op, F32, shape, &[axis]) }
}

/// Snapshots the last pass.
fn check(name: &str, device: Described, trial: Trial) {
    let hardware = device.hardware();
    let plan = trial.plan(&hardware).unwrap().plan;
    let pass = plan.passes.last().unwrap();
    insta::assert_snapshot!(name, format!("{pass}\n\n{}", outline(&define(pass, device))));
}

#[test]
fn each_path_with_sum() {
    let shared = |sharing| Strategy { sharing: Some(sharing), ..small() };
    let rows = |strategy| trial("sum", &[8, 256], 1, strategy);
    check("rows_unit", H100, rows(small()));
    check("rows_group", H100, rows(shared(Sharing::Group(4))));
    check("rows_plane", H100, rows(shared(Sharing::Plane)));
    check("rows_cube", H100, rows(shared(Sharing::Group(64))));
    check("rows_no_planes", Webgpu, rows(shared(Sharing::Group(16))));
    check(
        "rows_one_slot",
        H100,
        rows(Strategy { drain_plan: Some(DrainPlan::OneSlot), ..shared(Sharing::Cube) }),
    );
    check("rows_peeled", H100, trial("sum", &[8, 255], 1, small()));
    check("rows_packed", H100, trial("sum", &[64, 3], 1, Strategy { tile: None, ..small() }));
    check("rows_cpu", Cpu64, rows(small()));
    check("columns", H100, trial("sum", &[100, 64], 0, small()));
    let flat = trial("sum", &[8191, 3], 0, small()).plan(&H100.hardware()).unwrap().plan;
    insta::assert_snapshot!("columns_flat", outline(&define(&flat.passes[0], H100)));
    let split = Strategy { split: Some(2), ..small() };
    check("merge_of_states", H100, rows(split));
    check("atomic", H100, rows(Strategy { split: Some(2), merge: Merge::Atomic, ..small() }));
    check("onto_the_cell", H100, Trial { call: Call::Onto(Layout::default()), ..rows(small()) });
}

#[test]
fn each_shape_of_state() {
    let scalar = Strategy { width: Some(1), ..small() };
    for (name, op) in [
        ("state_key", "max"),
        ("state_key_and_index", "argmax"),
        ("state_moments", "var"),
        ("state_scaled", "l2_norm"),
        ("state_tuple", "min_max"),
    ] {
        check(name, H100, trial(op, &[8, 256], 1, scalar));
    }
}

#[test]
fn the_indices_writer() {
    check("indices_writer", H100, trial("max_with_index", &[100, 64], 0, small()));
}

/// A 1 x 4 x n index, decoded as general code would.
#[cube]
fn decode(out: &mut [usize], n: usize) {
    let at = UNIT_POS as usize;
    let (one, four, zero) = (1usize.runtime(), 4usize.runtime(), 0usize.runtime());
    let first = int::mul::<usize>(int::rem::<usize>(at, one), n);
    let second = int::mul::<usize>(int::rem::<usize>(int::div::<usize>(at, one), four), one);
    let unused = int::mul::<usize>(n, int::sub::<usize>(int::max::<usize>(four, one), four));
    let known = int::sum_picked::<usize>(&seq![zero, n, int::mul::<usize>(four, four)], 0b101u64);
    let constant = int::as_constant::<usize>(known).comptime();
    comptime!(assert_eq!(constant, Some(16)));
    out[0] = int::add::<usize>(int::add::<usize>(int::add::<usize>(first, second), unused), known);
}

#[test]
fn integer_folding_leaves_no_dead_arithmetic() {
    let settings = KernelSettings::new(
        CubeDim::new_single().into(),
        ExecutionMode::Unchecked,
        AddressType::U32,
    );
    let mut builder = KernelBuilder::new(settings);
    let mut out =
        <[usize] as LaunchArg>::expand(&BufferCompilationArg { inplace: None }, &mut builder);
    let n = usize::expand_scalar(&mut builder);
    decode::expand(&builder.scope, &mut out, n);
    let kernel = builder.build();
    // The outline hides unused values, so count in the raw IR: `% 4`, `+ 16`, and indexing's own add.
    assert_eq!(kernel.body.to_string().matches("= math.").count(), 3, "{}", kernel.body);
    insta::assert_snapshot!("integer_folding", outline(&kernel));
}

fn suite(name: &str) -> Vec<Case> {
    let suites = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../benches/suites");
    Suite::runnable(&suites.join(name)).unwrap()
}

/// One snapshot has every plan, and one for each class has the kernels that its cases need first.
#[test]
fn the_gpu_suite_on_an_h100() {
    let hardware = H100.hardware();
    let (mut plans, mut names, mut classes) = (String::new(), HashMap::new(), HashMap::new());
    for case in suite("gpu.jsonl") {
        let plan = case.request().unwrap().plan_new(&hardware, &case.view()).unwrap();
        writeln!(plans, "# {}\n{plan}", case.id).unwrap();
        for (number, pass) in (1..).zip(&plan.passes) {
            let name = names.entry(kernel(pass, &hardware).id()).or_insert_with(|| {
                let name = format!("{}/{number}", case.id);
                let kernels: &mut String = classes.entry(case.class.clone().unwrap()).or_default();
                writeln!(kernels, "# {name}\n{}", outline(&define(pass, H100))).unwrap();
                name
            });
            writeln!(plans, "kernel {number}: {name}, on {:?}", pass.buffers).unwrap();
        }
        plans.push('\n');
    }
    insta::assert_snapshot!("suite_plans", plans);
    for (class, kernels) in classes {
        insta::assert_snapshot!(format!("suite_kernels_{class}"), kernels);
    }
}

#[test]
fn plans_for_described_devices() {
    let suite = suite("cpu.jsonl");
    let shown = [
        "sum-all",
        "sum-odd-rows",
        "sum-short-rows",
        "sum-narrow-columns",
        "average-pool",
        "argmax-columns",
        "channel-moments",
    ];
    for device in Described::all() {
        let plan = |case: &Case| {
            case.request().unwrap().plan_new(&device.hardware(), &case.view()).unwrap()
        };
        let plans = suite
            .iter()
            .filter(|case| shown.contains(&case.id.as_str()))
            .map(|case| format!("# {}\n{}\n", case.id, plan(case)));
        insta::assert_snapshot!(
            format!("plans_{device:?}").to_lowercase(),
            plans.collect::<Vec<_>>().join("\n")
        );
    }
}
