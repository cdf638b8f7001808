//! Tuples of ops, and maps on read and on write.

use crate::prelude::*;
use crate::{assert_close, client, floats, has, noise, values};

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

#[test]
fn a_tuple_gives_what_its_members_give_alone() {
    for (shape, axis) in [([7, 30_001], 1), ([30_001, 7], 0), ([1000, 5], 1)] {
        let x = floats(&noise(shape[0] * shape[1], 1), &shape);
        macro_rules! alone {
            ($op:expr) => {
                values(&reduce($op).axis(axis).run(client(), &x).unwrap())
                    .into_iter()
                    .map(f64::from)
                    .collect::<Vec<_>>()
            };
        }
        let all =
            reduce((Min, Max, Mean, Var::sample(), (Std::population(), LogSumExp))).axis(axis);
        let (min, max, mean, var, (std, lse)) = all.run(client(), &x).unwrap();
        assert_close(&values(&min), &alone!(Min), 0.0);
        assert_close(&values(&max), &alone!(Max), 0.0);
        assert_close(&values(&mean), &alone!(Mean), 2e-6);
        assert_close(&values(&var), &alone!(Var::sample()), 2e-5);
        assert_close(&values(&std), &alone!(Std::population()), 2e-5);
        assert_close(&values(&lse), &alone!(LogSumExp), 2e-6);
    }
}

#[test]
fn members_keep_their_own_types() {
    if has(dtype::I64) {
        let x = upload(client(), &[i32::MAX, i32::MAX - 1, 3], [3]).unwrap();
        let (at, total) =
            (upload(client(), &[9u32], [1]).unwrap(), upload(client(), &[0i64], [1]).unwrap());
        reduce((ArgMin, Sum)).run_into(client(), &x, (&at, &total)).unwrap();
        assert_eq!(download::<u32>(client(), &at).unwrap(), [2]);
        assert_eq!(download::<i64>(client(), &total).unwrap(), [1 << 32]);
        assert_eq!(
            download::<i64>(client(), &reduce(Dot).run(client(), [&x, &x]).unwrap()).unwrap(),
            [(i32::MAX as i64).pow(2) + (i32::MAX as i64 - 1).pow(2) + 9]
        );
    }
}

#[test]
fn skipping_nan_in_a_tuple_falls_back_member_by_member() {
    let x = floats(&[f32::NAN, f32::NAN, 2.0, f32::NAN], &[2, 2]);
    let (sum, (max, at)) =
        reduce((Sum, MaxWithIndex).skip_nan()).axis(1).run(client(), &x).unwrap();
    assert_eq!(values(&sum), [0.0, 2.0]);
    assert!(matches!(values(&max)[..], [none, 2.0] if none.is_nan()));
    assert_eq!(download::<u32>(client(), &at).unwrap(), [0, 0]);
}

#[test]
fn inputs_broadcast_along_any_axes() {
    for (rows, columns) in [(6, 4099), (4099, 6), (300, 64)] {
        let data = noise(rows * columns, 1);
        for other_shape in [&[rows, columns][..], &[columns], &[rows, 1], &[]] {
            let other = noise(other_shape.iter().product(), 2);
            let term = |row: usize, column: usize| {
                let at = match other_shape {
                    [_, 1] => row,
                    _ => (row * columns + column) % other.len(),
                };
                (f64::from(data[row * columns + column]) - f64::from(other[at])).powi(2)
            };
            // The smaller input goes first, so the second one's layout must decide.
            let inputs = [&floats(&other, other_shape), &floats(&data, &[rows, columns])];
            let along =
                |axis| values(&reduce(MeanSquaredError).axis(axis).run(client(), inputs).unwrap());
            let by_row: Vec<_> =
                (0..rows).map(|row| mean((0..columns).map(|column| term(row, column)))).collect();
            let by_column: Vec<_> =
                (0..columns).map(|column| mean((0..rows).map(|row| term(row, column)))).collect();
            assert_close(&along(1), &by_row, 3e-6);
            assert_close(&along(0), &by_column, 3e-6);
        }
    }
}

#[test]
fn a_masked_mean_leaves_out_what_is_masked() {
    let x = floats(&[1.0, f32::NAN, 5.0, 2.0, 2.0, 2.0], &[2, 3]);
    let mask = upload(client(), &[1u32, 0, 3, 0, 0, 0], [2, 3]).unwrap();
    let means = values(&reduce(WeightedMean).axis(1).run(client(), [&x, &mask]).unwrap());
    assert!(matches!(means[..], [4.0, none] if none.is_nan()), "{means:?}");
}

#[test]
fn results_are_mapped_once_even_when_split() {
    let len = 1 << 20;
    let x = floats(&(0..len).map(|at| (at % 2) as f32 * 4.0).collect::<Vec<_>>(), &[len]);
    for epsilon in [0.0, 12.0] {
        let op = (Var::population().then(Rsqrt { epsilon }), Sum.then(Scale(0.25)));
        let (factor, scaled) = reduce(op).run(client(), &x).unwrap();
        assert_close(&values(&factor), &[1.0 / (4.0 + epsilon).sqrt()], 2e-5);
        assert_eq!(values(&scaled), [len as f32 / 2.0]);
    }
}

#[test]
fn a_mapped_sum_folds_onto_its_output() {
    let (x, total) = (floats(&[1.0, 2.0, 3.0], &[3]), floats(&[100.0], &[1]));
    reduce(Dot).accumulate_into(client(), [&x, &x], &total).unwrap();
    assert_eq!(values(&total), [114.0]);
}

#[test]
fn misuse_is_a_typed_error() {
    let (x, y) = (floats(&[0.0; 6], &[2, 3]), floats(&[0.0; 2], &[2]));
    assert!(matches!(reduce(Dot).run(client(), [&x, &y]), Err(Error::Broadcast { .. })));
    assert!(matches!(
        reduce(Dot).run(client(), &x),
        Err(Error::OperandCount { expected: 2, got: 1, .. })
    ));
    assert!(matches!(
        reduce(MinMax.then(Scale(2.0))).run(client(), &x),
        Err(Error::OperandCount { .. })
    ));
    let integers = upload(client(), &[1, 2], [2]).unwrap();
    assert!(matches!(
        reduce((Max, L2Norm)).run(client(), &integers),
        Err(Error::FloatOnly { op: "l2_norm", .. })
    ));
}
