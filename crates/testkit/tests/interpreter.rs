//! The kernels of selections, segments, scans and row ops, interpreted for described devices.

use std::cell::Cell;
use std::sync::Arc;

use anyhow::{Result, ensure};
use cubefold_kernels::dtype::{F32, I32};
use cubefold_kernels::ops::ArgMax;
use cubefold_kernels::{Family, Sharing, Strategy};
use cubefold_reduce::index::IterSpace;
use cubefold_reduce::plan::{Problem, Segmented, View, plan};
use cubefold_reduce::routines::select::{Scalars, Select};
use cubefold_testkit::case::hash;
use cubefold_testkit::described::Described;
use cubefold_testkit::interpret::Interpreter;
use cubefold_testkit::number::Number;
use cubefold_testkit::ops::Args;
use cubefold_testkit::rowwise::trial::{RowTrial, check_all};
use cubefold_testkit::tensor::HostTensor;
use cubefold_testkit::trial::Trial;
use cubefold_testkit::trials::{self, Topic};

/// A larger random selection takes seconds to interpret.
const MOST_ELEMENTS: usize = 6000;

fn on_every_device(check: impl Fn(Described, &Interpreter, u64) -> Result<()>) {
    for (device, seed) in Described::all().zip(1..) {
        check(device, &Interpreter::new(device), seed)
            .unwrap_or_else(|error| panic!("{device:?}: {error:#}"));
    }
}

fn random_calls(topic: Topic, most_elements: usize) {
    on_every_device(|device, interpreter, seed| {
        let checked = Cell::new(0);
        trials::random(topic, &device.hardware(), 50, seed, |trial, planned| {
            if trial.shape.iter().product::<usize>() > most_elements {
                return Ok(());
            }
            checked.set(checked.get() + 1);
            interpreter.check(trial, planned)
        })?;
        ensure!(checked.get() >= 20, "only {} calls were small enough", checked.get());
        Ok(())
    });
}

/// Shapes and strategies with which every device cuts a segment of the first axis into pieces.
fn long_axes() -> [(&'static [usize], Strategy); 3] {
    let alone = Strategy { sharing: Some(Sharing::Unit), ..Strategy::default() };
    [(&[300_001], Strategy::default()), (&[70_001], alone), (&[9001, 9], alone)]
}

fn top_k(shape: [usize; 2], k: i64, strategy: Strategy) -> Trial {
    let args = Args { k: Some(k), ..Args::default() };
    Trial { args, strategy, ..Trial::dense("top_k", F32, &shape, &[1]) }
}

fn forcing(family: Family, chunk: usize) -> Strategy {
    Strategy { family: Some(family), chunk: Some(chunk), ..Strategy::default() }
}

#[test]
fn random_selections_stay_in_bounds_and_are_right() {
    random_calls(Topic::Selections, MOST_ELEMENTS);
}

#[test]
fn random_segments_stay_in_bounds_and_are_right() {
    random_calls(Topic::Segments, usize::MAX);
}

#[test]
fn bytes_in_words_stay_in_bounds_and_are_right() {
    let (device, checked) = (Described::Webgpu, Cell::new(0));
    let interpreter = Interpreter::new(device);
    trials::random(Topic::Compact, &device.hardware(), 60, 1, |trial, planned| {
        if trial.shape.iter().product::<usize>() > MOST_ELEMENTS {
            return Ok(());
        }
        checked.set(checked.get() + 1);
        interpreter.check(trial, planned)
    })
    .unwrap();
    assert!(checked.get() >= 20, "only {} calls were small enough", checked.get());
}

#[test]
fn random_scans_stay_in_bounds_and_are_right() {
    random_calls(Topic::Scans, MOST_ELEMENTS);
}

#[test]
fn random_calls_keep_the_order_of_an_op_that_is_not_commutative() {
    random_calls(Topic::Ordered, MOST_ELEMENTS);
}

#[test]
fn every_step_of_a_selection_stays_in_bounds_and_is_right() {
    on_every_device(|device, interpreter, _| {
        [
            top_k([19, 37], 5, forcing(Family::Insertion, 1)),
            top_k([3, 1003], 7, forcing(Family::Bisection, 16)),
            top_k([2, 1001], 601, Strategy { split: Some(3), ..forcing(Family::Radix, 1) }),
        ]
        .iter()
        .try_for_each(|trial| interpreter.check(trial, &trial.plan(&device.hardware())?))
    });
}

#[test]
fn long_segments_stay_in_bounds_and_are_right() {
    on_every_device(|device, interpreter, _| {
        long_axes().into_iter().try_for_each(|(shape, strategy)| {
            let offsets = Some(vec![0, 0, 3, 700, shape[0] as i64 - 1, shape[0] as i64]);
            let trial = Trial { offsets, strategy, ..Trial::dense("argmax", F32, shape, &[0]) };
            let planned = trial.plan(&device.hardware())?;
            assert!(planned.plan.passes.len() >= 3, "no segment is cut up: {}", planned.plan);
            interpreter.check(&trial, &planned)
        })
    });
}

#[test]
fn offsets_that_nobody_checked_stay_in_bounds() {
    on_every_device(|device, interpreter, seed| {
        long_axes().into_iter().try_for_each(|(shape, strategy)| {
            let input = HostTensor::from_fn(View::dense(F32, shape), |at| Number::Float(at as f64));
            // Out of order, negative, and past the end.
            let offsets = HostTensor::from_fn(View::dense(I32, &[6]), |at| {
                let len = shape[0] as i128;
                Number::Int(i128::from(hash(at, seed as u32)) % (2 * len) - len / 2)
            });
            let segments = Segmented { offsets: offsets.view.clone(), extent: None };
            let inputs = [input.view.clone()];
            let problem = Problem {
                axes: Some(&[0]),
                segments: Some(&segments),
                ..Problem::new(&ArgMax, &inputs)
            };
            let plan = plan(&problem, &device.hardware(), &strategy)?;
            let output = HostTensor::from_fn(plan.outputs[0].clone(), |_| Number::Int(0));
            interpreter.run(&plan, &input, Some(&offsets), &mut [output])
        })
    });
}

#[test]
fn a_damaged_selection_is_caught() {
    let interpreter = Interpreter::new(Described::H100);
    type Damage = fn(&mut IterSpace, &mut Scalars);
    let damages: [(Damage, &str); 3] = [
        (|space, _| space.span.len += 1, "out of bounds"),
        (|_, scalars| scalars.k += 1, "out of bounds"),
        (|space, _| space.split.tasks -= 1, "expected"),
    ];
    for (damage, complaint) in damages {
        let trial = top_k([19, 37], 5, forcing(Family::Insertion, 1));
        let mut planned = trial.plan(&Described::H100.hardware()).unwrap();
        let pass = &mut planned.plan.passes[0];
        let mut select = *pass.routine.downcast::<Select>().expect("an insertion is one step");
        damage(&mut pass.space, &mut select.scalars);
        pass.routine = Arc::new(select);
        let error = format!("{:#}", interpreter.check(&trial, &planned).unwrap_err());
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn row_ops_stay_in_bounds_and_are_right() {
    let count = std::env::var("CUBEFOLD_ROW_TRIALS").map_or(10, |count| count.parse().unwrap());
    on_every_device(|device, interpreter, seed| {
        let (hardware, first) = (device.hardware(), 1000 * seed as u32);
        let random = (first..first + count).map(|it| RowTrial::random(it, &hardware, 3000, false));
        // Partial sums of a weight's gradient, a team of many planes, and a row too long for one.
        let chosen = [
            RowTrial::dense("layer_norm", F32, &[37, 40], 1, true),
            RowTrial::dense("log_softmax", F32, &[2, 2004], 1, false),
            RowTrial::dense("cross_entropy", F32, &[1, 33_001], 1, true),
        ];
        check_all(random.chain(chosen), &hardware, |request, x| interpreter.row_results(request, x))
    });
}

#[test]
fn a_damaged_row_op_is_caught() {
    let (device, trial) = (Described::H100, RowTrial::dense("softmax", F32, &[19, 40], 1, false));
    type Damage = fn(&mut IterSpace);
    let damages: [(Damage, &str); 2] = [
        (|space| space.origin.operands[1] += 4, "out of bounds"),
        (|space| space.split.tasks -= 1, "expected"),
    ];
    for (damage, complaint) in damages {
        let outcome = trial.check(&device.hardware(), |request, x| {
            let mut plan = request.plan_new(&device.hardware(), &x.view)?;
            damage(&mut plan.passes[0].space);
            let mut outputs = [x.clone()];
            Interpreter::new(device).run(&plan, x, None, &mut outputs).map(|()| outputs.into())
        });
        let error = format!("{:#}", outcome.unwrap_err());
        assert!(error.contains(complaint), "{error}");
    }
}
