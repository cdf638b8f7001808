//! Folds over lists of tensors of mixed shapes.

use cubefold_kernels::dtype::{F32, I32};
use cubefold_kernels::{Operand, Strategy};
use cubefold_reduce::plan::ListMode::{Each, Together};
use cubefold_testkit::lists::ListTrial;
use cubefold_testkit::trial::{Data, Layout};

use crate::prelude::*;
use crate::{LANE, assert_close, client, floats, list, noise, numbers, values};

/// Checks `trial` with the client and, on a CPU, as a host call. Both must give the same bits.
fn check(trial: &ListTrial) {
    let [first, again] = [false, true].map(|host| trial.run(&LANE.on_host(host)).unwrap());
    trial.check(&first).unwrap();
    assert!(first.iter().zip(&again).all(|(first, again)| first.bytes == again.bytes));
}

#[test]
fn the_norms_of_many_tensors_are_right_and_repeat_their_bits() {
    for mode in [Together, Each] {
        let trial = ListTrial::new("l2_norm", mode, Data::Spread).with_random(150, &[F32], 1);
        check(&trial.with(F32, &[600, 500], Layout::default()));
    }
}

#[test]
fn an_index_counts_through_the_list() {
    let padded = Layout { axes: vec![(0, 3, 1)], ..Layout::default() };
    let trial = ListTrial::new("max_with_index", Together, Data::Spread).with_random(9, &[F32], 2);
    check(&trial.with(F32, &[300, 111], padded).with_random(9, &[F32], 3));
}

#[test]
fn a_sum_of_many_tensors_keeps_the_accuracy_bound() {
    // One after another, each tenth would be lost in the total.
    let (large, tenths) = (list(&[3e7f32]), floats(&[0.1; 5], &[5]));
    let all: Vec<_> = [&large].into_iter().chain([&tenths; 3000]).collect();
    let total = reduce(Sum).together().run(client(), all).unwrap();
    assert_close(&values(&total), &[3e7 + 1500.0], 2e-6);
}

#[test]
fn an_op_of_two_inputs_takes_one_list_after_the_other() {
    let (x, y) = (floats(&[1.0, 2.0, 3.0, 4.0], &[2, 2]), list(&[10.0f32, f32::NAN, 30.0]));
    let (columns, ends) = (list(&[false, true]), list(&[true, false, true]));
    let masked = || reduce(WeightedMean).each();
    assert_eq!(values(&masked().run(client(), [&x, &y, &columns, &ends]).unwrap()), [3.0, 20.0]);
    let error = masked().run(client(), [&x, &y, &columns]).unwrap_err();
    assert_eq!(error, Error::ListLength { op: "weighted_mean", lists: 2, got: 3 });
    let error = masked().run(client(), [&x, &y, &columns, &columns]).unwrap_err();
    assert!(matches!(error, Error::Broadcast { operand: Operand::Input(3), .. }), "{error}");
}

#[test]
fn empty_tensors_and_an_empty_list_give_the_value_for_no_elements() {
    let (none, empty) = (Vec::<TensorHandle>::new(), floats(&[], &[3, 0]));
    let norm = || reduce(L2Norm);
    assert_eq!(values(&norm().together().run(client(), &none).unwrap()), [0.0]);
    assert_eq!(norm().each().run(client(), &none).unwrap().shape()[..], [0]);
    assert_eq!(values(&norm().each().run(client(), [&empty, &empty]).unwrap()), [0.0; 2]);
    assert_eq!(reduce(Max).each().run(client(), &none).unwrap().shape()[..], [0]);
    let refused = reduce(Max).together().run(client(), &none);
    assert!(matches!(refused, Err(Error::EmptyAxis { op: "max", .. })), "{refused:?}");
    let refused = reduce(Max).each().run(client(), [&list(&[1.0f32]), &empty]);
    assert_eq!(refused.unwrap_err(), Error::EmptyAxis { op: "max", axis: 1 });
}

#[test]
fn results_go_into_and_onto_the_callers_tensors() {
    let tensors = [list(&[1.0f32, 2.0]), floats(&[4.0], &[]), list(&[8.0f32; 3])];
    let all = list(&[100.0f32; 7]);
    let odd = all.slice_by(0, 1.., 2).unwrap();
    reduce(Sum).each().accumulate_into(client(), &tensors, &odd).unwrap();
    let first = all.slice(0, ..1).unwrap().reshape([]).unwrap();
    reduce(Sum).together().drop_axes().run_into(client(), &tensors[..], &first).unwrap();
    assert_eq!(values(&all), [31.0, 103.0, 100.0, 104.0, 100.0, 124.0, 100.0]);
    let refused = reduce(Sum).each().run_into(client(), &tensors[1..], &odd);
    assert!(matches!(refused, Err(Error::OutputShape { .. })), "{refused:?}");
    let refused = reduce(Sum).each().run_into(client(), &tensors, &tensors[2]);
    assert!(matches!(refused, Err(Error::Overlap { other: Operand::Input(2), .. })), "{refused:?}");
}

#[test]
fn lists_are_batches_of_a_stream() {
    let data = noise(900, 1);
    let tensors: Vec<_> = data.chunks(70).map(list).collect();
    let mut stream = reduce(L2Norm).together().stream();
    tensors.chunks(5).for_each(|shard| stream.push(client(), shard).unwrap());
    let squares: f64 = data.iter().map(|&it| f64::from(it).powi(2)).sum();
    assert_close(&values(&stream.finish(client()).unwrap()), &[squares.sqrt()], 2e-6);
}

#[test]
fn what_a_list_cannot_do_is_refused() {
    let (x, integers) = (list(&[1.0f32, 2.0]), list(&[1i32]));
    let both = [&x, &x];
    let segments = Segments::from_host(client(), &[0, 2]).unwrap();
    let sum = || reduce(Sum).together();
    for refused in [
        sum().axis(0).run(client(), both).map(drop),
        sum().segments(&segments).run(client(), both).map(drop),
        sum().batch_invariant().run(client(), both).map(drop),
        sum().each().partial(client(), both).map(drop),
        sum().broadcast(Ratio).run(client(), &x).map(drop),
        reduce(Median).together().run(client(), both).map(drop),
        reduce(TopK::largest(3)).each().run(client(), both).map(drop),
    ] {
        assert!(matches!(refused, Err(Error::Unsupported { .. })), "{refused:?}");
    }
    let forced = sum().strategy(Strategy { split: Some(2), ..Strategy::default() });
    assert!(matches!(forced.run(client(), both), Err(Error::Strategy { .. })));
    assert_eq!(
        sum().run(client(), [&x, &integers]).unwrap_err(),
        Error::MixedTypes { operand: Operand::Input(1), got: I32, first: F32 }
    );
    let long = x.slice(0, ..1).unwrap().broadcast([200]).unwrap();
    let narrow = || reduce(ArgMax).index_type(dtype::I8);
    if LANE.hardware.types.contains(dtype::I8) {
        let half = long.slice(0, ..100).unwrap();
        assert!(narrow().each().plan(client(), [&half, &half]).is_ok());
        let refused = narrow().together().plan(client(), [&half, &half]);
        assert!(matches!(refused, Err(Error::IndexTooNarrow { greatest: 199, .. })));
    }
}

#[test]
fn inputs_are_any_list_of_tensors() {
    let owned = vec![list(&[1.0f32, 2.0]), list(&[3.0f32, 4.0])];
    let borrowed: Vec<_> = owned.iter().collect();
    let dot = reduce(Dot);
    for result in [
        dot.run(client(), &owned),
        dot.run(client(), &owned[..]),
        dot.run(client(), &borrowed[..]),
        dot.run(client(), borrowed.clone()),
    ] {
        assert_eq!(numbers(&result.unwrap()), [11.0]);
    }
}
