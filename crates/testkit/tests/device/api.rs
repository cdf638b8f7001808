//! The public calls: their options, and what they refuse.

use cubefold_kernels::{Operand, Strategy};

use crate::prelude::*;
use crate::{client, floats, has, values};

fn at_byte(tensor: &TensorHandle, byte: u64, shape: &[usize], strides: &[usize]) -> TensorHandle {
    TensorHandle::new(tensor.handle.clone().offset_start(byte), shape, strides, tensor.dtype)
}

#[test]
fn axes_stay_or_are_dropped() {
    let x = floats(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3]);
    let kept = reduce(Sum).axis(-1).run(client(), &x).unwrap();
    assert_eq!((&kept.shape()[..], values(&kept)), (&[2, 1][..], vec![6.0, 15.0]));
    let dropped = reduce(Sum).drop_axes().run(client(), &x).unwrap();
    assert_eq!((dropped.shape().len(), values(&dropped)), (0, vec![21.0]));
}

#[test]
fn types_can_be_chosen() {
    let x = upload(client(), &[i32::MAX, 1, 7], [3]).unwrap();
    let wrapped = reduce(Sum).output_type(dtype::I32).run(client(), &x).unwrap();
    assert_eq!(download::<i32>(client(), &wrapped).unwrap(), [i32::MIN + 7]);
    let at = reduce(ArgMin).index_type(dtype::I32).run(client(), &x).unwrap();
    assert_eq!(download::<i32>(client(), &at).unwrap(), [1]);
    if has(dtype::F64) {
        let x = floats(&[1e8, 1.0, -1e8], &[3]);
        assert_eq!(
            values(&reduce(Sum).accumulator_type(dtype::F64).run(client(), &x).unwrap()),
            [1.0]
        );
    }
}

#[test]
fn folding_onto_a_wide_output_keeps_what_it_holds() {
    if has(dtype::F64) {
        let total = upload(client(), &[1e15f64 + 1.0], [1]).unwrap();
        reduce(Sum).accumulate_into(client(), &floats(&[1.0, 2.0], &[2]), &total).unwrap();
        assert_eq!(download::<f64>(client(), &total).unwrap(), [1e15 + 4.0]);
    }
}

#[test]
fn values_and_indices_have_their_own_strides_and_types() {
    let x = floats(&[1.0, 9.0, 3.0, 8.0, 5.0, 6.0], &[2, 3]);
    let (maxima, indices) =
        (floats(&[-1.0; 4], &[4]), upload(client(), &[-1i32; 2], [2, 1]).unwrap());
    reduce(MaxWithIndex)
        .axis(1)
        .run_into(client(), &x, (&at_byte(&maxima, 4, &[2, 1], &[2, 7]), &indices))
        .unwrap();
    assert_eq!(values(&maxima), [-1.0, 9.0, -1.0, 8.0]);
    assert_eq!(download::<i32>(client(), &indices).unwrap(), [1, 0]);
}

#[test]
fn an_output_may_share_a_buffer_with_its_input_but_not_overlap_it() {
    let both = floats(&[1.0, 2.0, 3.0, 4.0, 0.0], &[5]);
    let x = at_byte(&both, 0, &[4], &[1]);
    let overlap = reduce(Sum).run_into(client(), &x, &at_byte(&both, 12, &[1], &[1]));
    assert_eq!(
        overlap,
        Err(Error::Overlap { operand: Operand::Output(0), other: Operand::Input(0) })
    );
    reduce(Sum).run_into(client(), &x, &at_byte(&both, 16, &[1], &[1])).unwrap();
    assert_eq!(values(&both), [1.0, 2.0, 3.0, 4.0, 10.0]);
}

#[test]
fn a_refused_call_writes_nothing() {
    let x = floats(&[1.0; 6], &[2, 3]);
    let out = floats(&[7.0; 2], &[2, 1]);
    let rows = || reduce(Sum).axis(1);
    macro_rules! refused {
        ($call:expr, $error:pat) => {
            let outcome = $call;
            assert!(matches!(outcome, Err($error)), "{outcome:?}");
        };
    }
    refused!(
        reduce(Mean).axis(1).accumulate_into(client(), &x, &out),
        Error::NotResumable { op: "mean" }
    );
    refused!(reduce(Sum).axis(0).run_into(client(), &x, &out), Error::OutputShape { .. });
    refused!(
        rows().run_into(client(), &at_byte(&x, 4, &[2, 3], &[3, 1]), &out),
        Error::OutOfBounds { .. }
    );
    refused!(
        rows().run_into(client(), &at_byte(&x, 1 << 40, &[2, 3], &[3, 1]), &out),
        Error::OutOfBounds { .. }
    );
    refused!(
        rows().run_into(client(), &at_byte(&x, 2, &[2, 1], &[3, 1]), &out),
        Error::Misaligned { .. }
    );
    refused!(
        rows().run_into(client(), &x, &at_byte(&out, 0, &[2, 1], &[0, 1])),
        Error::SelfOverlap { .. }
    );
    refused!(reduce(MinMax).axis(1).run_into(client(), &x, (&out, &out)), Error::Overlap { .. });
    refused!(reduce(ArgMax).axis(1).run_into(client(), &x, &out), Error::OutputType { .. });
    refused!(rows().run_into(client(), [&x, &x], &out), Error::OperandCount { .. });
    let strategy = Strategy { width: Some(3), ..Strategy::default() };
    refused!(rows().strategy(strategy).run_into(client(), &x, &out), Error::Strategy { .. });
    refused!(upload(client(), &[1.0f32; 5], [2, 3]), Error::DataLength { .. });
    refused!(download::<u32>(client(), &x), Error::TypeMismatch { .. });
    assert_eq!(values(&out), [7.0; 2]);
}

#[test]
fn errors_name_the_op_that_was_called_and_count_from_the_start_of_the_buffer() {
    let (x, none) = (floats(&[0.0; 24], &[24]), floats(&[], &[0]));
    let text = |outcome: Result<(), Error>| outcome.unwrap_err().to_string();
    assert_eq!(text(reduce(Dot).run(client(), &x).map(drop)), "`dot` takes 2 inputs, but got 1");
    for (outcome, op) in [
        (reduce(MinMax).run(client(), &none).map(drop), "`min_max`"),
        (reduce((Sum, ArgMax)).run(client(), &none).map(drop), "`argmax`"),
        (reduce((Max, Dot)).run(client(), &x).map(drop), "`tuple`"),
        (reduce((Any, Mean)).output_type(dtype::I32).run(client(), &x).map(drop), "`mean`"),
        (reduce(MeanSquaredError).run(client(), &x).map(drop), "`mean_squared_error`"),
        (reduce(WeightedMean).run(client(), &x).map(drop), "`weighted_mean`"),
    ] {
        let text = text(outcome);
        assert!(text.contains(op), "{text}");
    }
    let past = reduce(Sum).run(client(), &at_byte(&x, 72, &[8], &[1])).map(drop);
    assert_eq!(text(past), "input 0 reaches 26 elements into a buffer of 24");
}

#[test]
fn a_huge_broadcast_view_is_not_copied_out() {
    let huge = at_byte(&floats(&[1.0], &[1]), 0, &[1 << 20, 1 << 20], &[0, 0]);
    assert!(matches!(download::<f32>(client(), &huge), Err(Error::TooLarge { .. })));
    let one = ndarray::arr1(&[1.0f32]);
    let huge = upload_array(client(), one.broadcast([1 << 20, 1 << 20]).unwrap());
    assert!(matches!(huge, Err(Error::TooLarge { .. })));
}

#[test]
fn a_plan_prints() {
    let plan =
        reduce(Sum).axis(1).plan(client(), &floats(&[0.0; 600], &[2, 300])).unwrap().to_string();
    assert!(plan.starts_with("sum: ") && plan.contains("keep [2:300], reduce [300:1]"), "{plan}");
}
