//! A result that fits its type is right, whatever the intermediates do.

use cubefold_kernels::dtype::{BF16, F32, F64, I32, I64, U32, U64};
use cubefold_testkit::ops::Args;
use cubefold_testkit::trial::{Call, Data, Trial};

use crate::prelude::*;
use crate::{LANE, assert_close, check, client, floats, has, list, noise, numbers, values};

const LAYOUTS: [([usize; 2], isize); 5] =
    [([3, 2], 1), ([2, 70_002], 1), ([9000, 4], 1), ([302, 37], 0), ([30_002, 3], 0)];

#[test]
fn statistics_are_right_near_every_limit() {
    for op in ["mean", "std", "var_mean", "prod"] {
        for (shape, axis) in LAYOUTS {
            for seed in 0..6 {
                check(&Trial {
                    data: Data::Extreme,
                    seed,
                    ..Trial::dense(op, F32, &shape, &[axis])
                });
            }
        }
        let args = Args { correction: Some(0.0), skip_nan: true, ..Args::default() };
        let types = [F32, BF16, F64].into_iter().filter(|&it| LANE.hardware.types.contains(it));
        for (dtype, seed) in types.flat_map(|dtype| (0..6).map(move |seed| (dtype, seed))) {
            let trial =
                Trial { data: Data::Extreme, seed, ..Trial::dense(op, dtype, &[2, 777], &[1]) };
            check(&Trial { offsets: Some(vec![0, 2, 2, 70, 777]), ..trial.clone() });
            check(&Trial { args, call: Call::Stream(vec![1, 100]), ..trial });
        }
    }
}

#[test]
fn a_mean_of_integers_is_exact() {
    for dtype in [I32, U32, I64, U64].into_iter().filter(|&it| LANE.hardware.types.contains(it)) {
        for (shape, axis) in LAYOUTS {
            let trial =
                Trial { data: Data::Extreme, ..Trial::dense("mean", dtype, &shape, &[axis]) };
            check(&trial);
            check(&Trial { call: Call::Stream(vec![100]), ..trial });
        }
    }
    if has(I64) && has(F64) {
        let times: Vec<i64> = (0..1001).map(|at| 1_700_000_000_000 + at).collect();
        let mean = reduce(Mean).output_type(F64).run(client(), &list(&times)).unwrap();
        assert_eq!(numbers(&mean), [1_700_000_000_500.0]);
    }
}

#[test]
fn a_wider_output_widens_the_accumulator_of_each_member() {
    if has(F64) {
        let (x, sum, max) = (list(&[1e8f32, 1.0, -1e8]), list(&[0.0f64]), list(&[0.0f32]));
        assert_eq!(numbers(&reduce(Sum).output_type(F64).run(client(), &x).unwrap()), [1.0]);
        reduce((Max, Sum)).run_into(client(), &x, (&max, &sum)).unwrap();
        assert_eq!((numbers(&max), numbers(&sum)), (vec![1e8], vec![1.0]));
    }
}

/// A tensor of `shape` whose element at position `at` along `axis` is `element(at)`.
fn along(shape: [usize; 2], axis: isize, element: impl Fn(usize) -> f32) -> TensorHandle {
    let position = |at| if axis == 1 { at % shape[1] } else { at / shape[1] };
    floats(&(0..shape[0] * shape[1]).map(|at| element(position(at))).collect::<Vec<_>>(), &shape)
}

#[test]
fn a_product_comes_back_into_range() {
    for (shape, axis) in LAYOUTS {
        let (count, cells) = (shape[axis as usize], shape[1 - axis as usize]);
        let (huge, tiny) = (2f32.powi(120), 2f32.powi(-120));
        for first_half in [true, false] {
            let is_huge = |at| if first_half { at < count / 2 } else { at % 2 == 0 };
            let x = along(
                shape,
                axis,
                |at| if is_huge(at) { huge } else { tiny } * if at == 0 { -3.0 } else { 1.0 },
            );
            assert_eq!(
                values(&reduce(Prod).axis(axis).run(client(), &x).unwrap()),
                vec![-3.0; cells]
            );
        }
    }
    let subnormal = f32::from_bits(3);
    let (x, held) = (list(&[2f32.powi(100), subnormal, 2f32.powi(100)]), list(&[2f32.powi(-51)]));
    reduce(Prod).accumulate_into(client(), &x, &held).unwrap();
    assert_eq!(values(&held), [3.0]);
    assert_eq!(
        values(&reduce(Prod).run(client(), &list(&[-1e30f32; 3])).unwrap()),
        [f32::NEG_INFINITY]
    );
}

#[test]
fn a_weighted_mean_is_right_at_every_scale_of_either_input() {
    for (shape, axis) in LAYOUTS {
        let (count, cells) = (shape[axis as usize], shape[1 - axis as usize]);
        let (x, mut w) = (noise(count, 1), noise(count, 2));
        w[1] = 0.0;
        let sum = |of: &dyn Fn(usize) -> f64| (0..count).map(of).sum::<f64>();
        let mean = sum(&|at| f64::from(x[at]) * f64::from(w[at])) / sum(&|at| f64::from(w[at]));
        for (x_scale, w_scale) in
            [(127, 0), (126, 127), (0, 127), (-100, -100), (-120, 100), (0, 0)]
        {
            let x = along(shape, axis, |at| x[at] * 2f32.powi(x_scale));
            let w = along(shape, axis, |at| w[at] * 2f32.powi(w_scale));
            let means = reduce(WeightedMean).axis(axis).run(client(), [&x, &w]).unwrap();
            assert_close(&values(&means), &vec![mean * 2f64.powi(x_scale); cells], 4e-6);
        }
    }
}

#[test]
fn a_mean_of_squared_errors_outlasts_its_squares() {
    for (shape, axis) in LAYOUTS {
        let (count, cells) = (shape[axis as usize], shape[1 - axis as usize]);
        let error = 1.5e19 * (count as f32).sqrt();
        let x = along(shape, axis, |at| if at == 1 { error } else { 0.0 });
        let errors =
            reduce(MeanSquaredError).axis(axis).run(client(), [&x, &list(&[0.0f32])]).unwrap();
        assert_close(&values(&errors), &vec![f64::from(error).powi(2) / count as f64; cells], 2e-6);
    }
    let inputs = [&list(&[i32::MAX, 100_000_001]), &list(&[i32::MIN, 100_000_000])];
    let each = reduce(MeanSquaredError).axes([]).run(client(), inputs).unwrap();
    assert_close(&values(&each), &[2f64.powi(64), 1.0], 2e-6);
    if has(I64) {
        let composed = reduce(Mean.of(SquaredDifference)).axes([]).run(client(), inputs).unwrap();
        assert_close(&values(&composed), &[2f64.powi(64), 1.0], 2e-6);
    }
}

#[test]
fn the_mean_of_the_greatest_float_is_finite() {
    for len in [3, 7, 1001] {
        let (x, w) = (list(&vec![f32::MAX; len]), list(&noise(len, 1)));
        let all = reduce((Mean, VarMean::population(), WeightedMean));
        let (mean, (variance, second), weighted) = all.run(client(), [&x, &w]).unwrap();
        assert_close(
            &[mean, second, weighted].map(|it| values(&it)[0]),
            &[f32::MAX.into(); 3],
            2e-6,
        );
        assert_eq!(values(&variance), [0.0]);
    }
}
