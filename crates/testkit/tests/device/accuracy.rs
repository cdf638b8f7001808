//! The promises on accuracy, order and repeatability.

use crate::prelude::*;
use crate::{assert_close, client, floats, has, noise, values};

const LAYOUTS: [(&[usize], &[isize]); 6] = [
    (&[1 << 21], &[0]),
    (&[2, 300_001], &[1]),
    (&[200_003, 3], &[0]),
    (&[2100, 1030], &[0]),
    (&[9000, 80], &[0]),
    (&[3000, 2, 127], &[0, 2]),
];

fn cells_and_count(shape: &[usize], axes: &[isize]) -> (usize, usize) {
    let count: usize = axes.iter().map(|&axis| shape[axis as usize]).product();
    (shape.iter().product::<usize>() / count, count)
}

#[test]
fn small_terms_survive_a_large_first_one() {
    for (shape, axes) in LAYOUTS {
        let (cells, count) = cells_and_count(shape, axes);
        // At each scale, some level of the tree adds terms just under half a unit of the total.
        for scale in 0..14 {
            let small = 0.99 * 2f32.powi(-24 - scale);
            let mut data = vec![small; cells * count];
            data[0] = 1.0;
            let sums = values(
                &reduce(Sum)
                    .axes(axes.iter().copied())
                    .run(client(), &floats(&data, shape))
                    .unwrap(),
            );
            assert_close(&sums[..1], &[1.0 + f64::from(small) * (count - 1) as f64], 2e-6);
            assert_close(&sums[1..], &vec![f64::from(small) * count as f64; cells - 1], 2e-6);
        }
    }
}

#[test]
fn variance_survives_a_large_mean_and_an_outlier_and_is_zero_for_a_constant() {
    for (shape, axes) in LAYOUTS {
        let (cells, count) = cells_and_count(shape, axes);
        let variance = |data: &[f32]| {
            values(
                &reduce(Var::population())
                    .axes(axes.iter().copied())
                    .run(client(), &floats(data, shape))
                    .unwrap(),
            )
        };
        for constant in [0.1, -1e30] {
            assert_eq!(variance(&vec![constant; cells * count]), vec![0.0; cells]);
        }
        let mut data = vec![1e6; cells * count];
        let n = count as f64;
        for first in [0.0, 1e6 + 0.5] {
            data[0] = first;
            assert_close(
                &variance(&data)[..1],
                &[(1e6 - f64::from(first)).powi(2) * (n - 1.0) / (n * n)],
                2e-5,
            );
        }
    }
}

#[test]
fn the_norm_is_right_at_every_scale() {
    let data = noise(5000, 3);
    let norm = data.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
    for exponent in [-125, -80, 0, 70, 120] {
        let scaled: Vec<_> = data.iter().map(|x| x * 2f32.powi(exponent)).collect();
        let got = values(&reduce(L2Norm).run(client(), &floats(&scaled, &[5000])).unwrap());
        assert_close(&got, &[norm * 2f64.powi(exponent)], 2e-6);
    }
    let top = values(&reduce(L2Norm).run(client(), &floats(&[1e-30, 3e38, 1.0], &[3])).unwrap());
    assert_close(&top, &[3e38], 2e-6);
}

#[test]
fn bits_repeat() {
    let x = floats(&noise(1 << 21, 1), &[1 << 21]);
    let all = || {
        let (sum, (variance, _), norm) =
            reduce((Sum, VarMean::sample(), L2Norm)).run(client(), &x).unwrap();
        [sum, variance, norm].map(|result| values(&result)[0].to_bits())
    };
    let first = all();
    assert!((0..10).all(|_| all() == first));
}

#[test]
fn a_selected_value_keeps_its_bits() {
    let nan = f32::from_bits(0xFFC1_2345);
    let tiny = f32::from_bits(3);
    for (data, at) in
        [([-1.0, -0.0, 0.0], 1), ([1.0, nan, f32::NAN], 1), ([f32::from_bits(2), tiny, -0.0], 1)]
    {
        let (value, index) = reduce(MaxWithIndex).run(client(), &floats(&data, &[3])).unwrap();
        assert_eq!(values(&value)[0].to_bits(), data[at].to_bits());
        assert_eq!(download::<u32>(client(), &index).unwrap(), [at as u32]);
    }
    for only in [nan, -0.0, tiny] {
        let (min, max) = reduce(MinMax).run(client(), &floats(&[only; 40], &[40])).unwrap();
        assert_eq!([min, max].map(|it| values(&it)[0].to_bits()), [only.to_bits(); 2]);
    }
}

#[test]
fn the_magnitude_of_the_least_integer_fits() {
    let x = upload(client(), &[5, i32::MIN, i32::MAX], [3]).unwrap();
    assert_eq!(
        download::<u32>(client(), &reduce(MaxAbs).run(client(), &x).unwrap()).unwrap(),
        [1 << 31]
    );
}

#[test]
fn brain_floats_round_to_nearest_even() {
    if has(dtype::BF16) {
        let data = [1.0 + 2f32.powi(-8), 1.0 + 3.0 * 2f32.powi(-8), 1.0039073, f32::MAX, -2.5];
        let rounded = reduce(Sum)
            .axes([])
            .output_type(dtype::BF16)
            .run(client(), &floats(&data, &[5]))
            .unwrap();
        assert_eq!(
            download::<half::bf16>(client(), &rounded).unwrap(),
            data.map(half::bf16::from_f32)
        );
    }
}
