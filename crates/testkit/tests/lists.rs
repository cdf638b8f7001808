//! Folds over lists, planned and interpreted for described devices.

use std::collections::HashSet;

use cubecl::prelude::KernelMetadata;
use cubefold_kernels::dtype::{BF16, BOOL, E4M3, F32, I32, U32};
use cubefold_kernels::ops::L2Norm;
use cubefold_kernels::{Hardware, Plan};
use cubefold_reduce::plan::ListMode::{Each, Together};
use cubefold_reduce::plan::{BufferId, ListMode, Problem, View, plan};
use cubefold_testkit::codegen::kernel;
use cubefold_testkit::described::Described;
use cubefold_testkit::interpret::Interpreter;
use cubefold_testkit::lists::ListTrial;
use cubefold_testkit::number::Number;
use cubefold_testkit::ops::FOLDS;
use cubefold_testkit::simulate::check_limits;
use cubefold_testkit::tensor::HostTensor;
use cubefold_testkit::trial::{Data, Layout};

fn interpret(device: Described, trial: &ListTrial) -> Plan {
    let plan = trial.plan(&device.hardware()).unwrap();
    check_limits(&plan, &device.hardware()).unwrap();
    let poisoned = |view: &View| HostTensor::from_fn(view.clone(), |_| Number::Int(123));
    let mut outputs: Vec<_> = plan.outputs.iter().map(poisoned).collect();
    let run = Interpreter::new(device).run_all(&plan, &trial.tensors, None, &mut outputs);
    run.and_then(|()| trial.check(&outputs))
        .unwrap_or_else(|error| panic!("{device:?}: {error:#}\n{plan}"));
    plan
}

#[test]
fn every_op_stays_in_bounds_and_is_right() {
    let devices: Vec<_> = Described::all().collect();
    for (at, &op) in FOLDS.iter().enumerate() {
        for (turn, mode) in [(at, Together), (at + 3, Each)] {
            let data = [Data::Spread, Data::Ties, Data::Awkward][turn % 3];
            let trial = ListTrial::new(op, mode, data).with_random(40, &[F32], turn as u32);
            interpret(devices[turn % devices.len()], &trial);
        }
    }
}

#[test]
fn narrow_types_share_a_list() {
    for device in [Described::H100, Described::Webgpu, Described::Cpu64] {
        let floats = if device == Described::Webgpu { [E4M3, F32] } else { [E4M3, BF16] };
        for (op, dtypes) in [("var_mean", &floats[..]), ("mean", &[BOOL]), ("argmin", &[I32])] {
            interpret(device, &ListTrial::new(op, Each, Data::Spread).with_random(12, dtypes, 1));
        }
    }
}

#[test]
fn an_op_that_is_not_commutative_keeps_the_order_of_the_list() {
    for device in [Described::H100, Described::Webgpu, Described::Cpu64] {
        for mode in [Together, Each] {
            let trial = ListTrial::new("matrix_product", mode, Data::Spread)
                .with(U32, &[3001], Layout::default())
                .with(U32, &[0], Layout::default());
            interpret(device, &trial.with_random(10, &[U32], 4));
        }
    }
}

#[test]
fn large_tensors_stay_in_bounds_and_are_right() {
    let padded = Layout { axes: vec![(0, 3, 1)], ..Layout::default() };
    for (device, mode) in Described::all().zip([Each, Together].into_iter().cycle()) {
        for op in ["max_with_index", "mean"] {
            let trial = ListTrial::new(op, mode, Data::Spread)
                .with(F32, &[5], Layout::default())
                .with(F32, &[140_001], Layout::default())
                .with(F32, &[300, 111], padded.clone())
                .with(F32, &[33_000], Layout { offset: 1, ..Layout::default() });
            interpret(device, &trial);
        }
    }
}

fn norm_of(lens: impl Iterator<Item = usize>, mode: ListMode, hardware: &Hardware) -> Plan {
    let views: Vec<_> = lens.map(|len| View::dense(F32, &[len])).collect();
    let problem = Problem { list: Some(mode), ..Problem::new(&L2Norm, &views) };
    let plan = plan(&problem, hardware, &Default::default()).unwrap();
    check_limits(&plan, hardware).unwrap();
    plan
}

/// The sizes of the weights of a transformer of 124 million.
fn model() -> impl Iterator<Item = usize> {
    let layer = [1, 1, 2304, 3, 768, 1, 1, 1, 3072, 4, 3072, 1];
    [50257, 1024, 1, 1].into_iter().chain(layer.repeat(12)).map(|rows| rows * 768)
}

#[test]
fn two_hundred_tensors_take_a_few_launches() {
    use Described::*;
    for (device, most) in [(H100, 9), (Cdna, 9), (Cpu64, 9), (Apple, 10), (Webgpu, 42)] {
        for mode in [Together, Each] {
            let launches = norm_of(1..=200, mode, &device.hardware()).passes.len();
            assert!(launches <= most, "{device:?} takes {launches} launches");
        }
    }
}

#[test]
fn a_model_is_read_once_as_vectors_with_little_scratch() {
    let plan = norm_of(model(), Together, &Described::H100.hardware());
    assert_eq!(plan.passes.len(), 6, "{plan}");
    let mut read = HashSet::new();
    for pass in &plan.passes[..5] {
        assert!(pass.tensors.sources.iter().all(|source| source.vectors.is_some()), "{pass}");
        let inputs = pass.buffers.iter().filter(|buffer| matches!(buffer, BufferId::Input(_)));
        assert!(inputs.collect::<HashSet<_>>().into_iter().all(|input| read.insert(input)));
    }
    assert_eq!(read.len(), model().count());
    assert!(plan.scratch.iter().sum::<usize>() < model().sum::<usize>() / 1000);
}

#[test]
fn lists_of_any_length_and_shapes_share_their_kernels() {
    for device in [Described::H100, Described::Apple, Described::Cpu64] {
        let hardware = device.hardware();
        let kernels = |lens: &[usize]| -> HashSet<_> {
            let plan = norm_of(lens.iter().copied(), Together, &hardware);
            plan.passes.iter().map(|pass| kernel(pass, &hardware).id()).collect()
        };
        let first = kernels(&[7]);
        assert_eq!(first.len(), 2);
        assert_eq!(kernels(&[1, 0, 20_000]), first, "{device:?}");
        assert_eq!(kernels(&Vec::from_iter(300..500)), first, "{device:?}");
    }
}
