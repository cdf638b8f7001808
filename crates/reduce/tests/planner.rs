//! What the planner refuses, and the types that it settles on.

use cubecl::ir::ElemType;
use cubefold_reduce::dtype::*;
use cubefold_reduce::op::AnyOp;
use cubefold_reduce::ops::*;
use cubefold_reduce::plan::{
    Hardware, Merge, Plan, Problem, Processor, Strategy, TypeChoice, View, plan,
};
use cubefold_reduce::{Error, Result};
use cubefold_tile::{InitFrom, Planes, WriteModeError};

fn gpu(types: &[ElemType]) -> Hardware {
    Hardware {
        processor: Processor::Gpu { multiprocessors: None },
        planes: Planes::NONE,
        max_units: 256,
        max_cubes: [65535; 2],
        max_shared_bytes: 16 << 10,
        max_bindings: 7,
        max_width: 4,
        max_buffer_bytes: 128 << 20,
        max_reach_bytes: usize::MAX,
        wide_addresses: false,
        types: types.iter().copied().collect(),
        f64_functions: false,
        atomic_types: [I32].into_iter().collect(),
    }
}

fn typed(
    op: &dyn AnyOp,
    dtype: ElemType,
    types: TypeChoice,
    hardware: &Hardware,
) -> Result<Vec<ElemType>> {
    let inputs = [View::dense(dtype, &[300])];
    let plan =
        plan(&Problem { types, ..Problem::new(op, &inputs) }, hardware, &Strategy::default())?;
    Ok(plan.outputs.iter().map(|output| output.dtype).collect())
}

fn of_view(view: View, axes: &[isize]) -> Result<Plan> {
    plan(
        &Problem { axes: Some(axes), ..Problem::new(&Max, &[view]) },
        &gpu(&ALL),
        &Strategy::default(),
    )
}

macro_rules! refused {
    ($outcome:expr, $error:pat) => {
        let outcome = $outcome;
        assert!(matches!(outcome, Err($error)), "{outcome:?}");
    };
}

#[test]
fn default_output_types() {
    let table: [(&dyn AnyOp, _, &[_]); 10] = [
        (&Sum, F16, &[F16]),
        (&Sum, I8, &[I64]),
        (&Prod, U32, &[U64]),
        (&Mean, I64, &[F32]),
        (&Max, U8, &[U8]),
        (&MaxAbs, I16, &[U16]),
        (&Any, F64, &[U32]),
        (&MinWithIndex, BF16, &[BF16, U32]),
        (&CountNonzero, I8, &[U32]),
        (&VarMean::sample(), F16, &[F16, F16]),
    ];
    for (op, input, outputs) in table {
        assert_eq!(typed(op, input, TypeChoice::default(), &gpu(&ALL)).unwrap(), outputs);
    }
}

#[test]
fn chosen_types_are_checked() {
    let (none, full) = (TypeChoice::default(), gpu(&ALL));
    refused!(
        typed(&ArgMax, F32, TypeChoice { index: Some(U8), ..none }, &full),
        Error::IndexTooNarrow { greatest: 299, .. }
    );
    refused!(
        typed(&Sum, F32, TypeChoice { accumulator: Some(F16), ..none }, &full),
        Error::AccumulatorType { .. }
    );
    refused!(
        typed(&Sum, F32, TypeChoice { accumulator: Some(I64), ..none }, &full),
        Error::AccumulatorType { .. }
    );
    refused!(
        typed(&Sum, F32, TypeChoice { output: Some(I32), ..none }, &full),
        Error::OutputType { .. }
    );
    refused!(
        typed(&Max, I64, TypeChoice { output: Some(I8), ..none }, &full),
        Error::OutputType { .. }
    );
    refused!(typed(&LogSumExp, I32, none, &full), Error::FloatOnly { .. });
}

#[test]
fn a_device_without_wide_integers_names_the_way_out() {
    let (none, bare) = (TypeChoice::default(), gpu(&[F32, I32, U32]));
    assert!(
        typed(&Sum, I32, none, &bare).unwrap_err().to_string().contains("32-bit `output_type`")
    );
    assert_eq!(typed(&Sum, I32, TypeChoice { output: Some(I32), ..none }, &bare).unwrap(), [I32]);
    refused!(typed(&Sum, F64, none, &bare), Error::UnsupportedType { dtype: F64 });
}

#[test]
fn wild_views_and_axes_are_refused() {
    let view = |shape: &[usize], strides: &[usize]| View {
        shape: shape.into(),
        strides: strides.into(),
        ..View::dense(F32, &[10])
    };
    refused!(of_view(view(&[2, 5], &[5, 1]), &[isize::MIN]), Error::AxisOutOfRange { .. });
    refused!(of_view(view(&[2, 5], &[5]), &[0]), Error::StrideCount { .. });
    refused!(of_view(view(&[usize::MAX; 3], &[usize::MAX; 3]), &[0]), Error::OutOfBounds { .. });
    refused!(of_view(view(&[usize::MAX; 3], &[0; 3]), &[0]), Error::TooLarge { .. });
    refused!(of_view(view(&[1 << 30, 2], &[0, 1]), &[1]), Error::TooLarge { .. });
    refused!(of_view(view(&[1 << 33], &[0]), &[0]), Error::TooLarge { .. });
    // The stride of an axis that is never stepped along does not matter.
    assert!(of_view(view(&[1, 10], &[usize::MAX, 1]), &[1]).is_ok());
    assert!(of_view(view(&[0, 7], &[usize::MAX, usize::MAX]), &[1]).unwrap().passes.is_empty());
}

#[test]
fn parts_meet_in_the_output_only_where_that_is_sound() {
    let merged = |op: &dyn AnyOp, dtype, merge| {
        let strategy = Strategy { split: Some(4), merge, ..Strategy::default() };
        plan(&Problem::new(op, &[View::dense(dtype, &[4096])]), &gpu(&ALL), &strategy)
    };
    assert_eq!(merged(&Max, F32, Merge::Ordered).unwrap().passes.len(), 4);
    refused!(merged(&Max, I32, Merge::Atomic), Error::WriteMode(WriteModeError::NotASum));
    refused!(merged(&Sum, F32, Merge::Atomic), Error::Strategy { .. });
    refused!(merged(&Sum, F16, Merge::Ordered), Error::Strategy { .. });
    refused!(merged(&Mean, F32, Merge::Ordered), Error::Strategy { .. });
}

#[test]
fn only_an_op_whose_output_is_its_state_folds_onto_it() {
    let (inputs, outputs) = ([View::dense(F32, &[9])], [View::dense(F32, &[1])]);
    let onto = |op| {
        plan(
            &Problem { outputs: Some(&outputs), init: InitFrom::Cell, ..Problem::new(op, &inputs) },
            &gpu(&ALL),
            &Strategy::default(),
        )
    };
    assert!(
        [&Sum as &dyn AnyOp, &Prod, &Min, &MaxAbs, &SumSquares]
            .into_iter()
            .all(|op| onto(op).is_ok())
    );
    for op in [&Mean as &dyn AnyOp, &L2Norm, &LogSumExp] {
        refused!(onto(op), Error::NotResumable { .. });
    }
}
