//! `bool` and the 8-bit floats.

use cubecl::ir::ElemType;
use cubefold_kernels::dtype::{BOOL, E4M3, E5M2, F32, U8, U32};
use cubefold_kernels::{Strategy, e4m3};

use crate::prelude::*;
use crate::{LANE, assert_close, client, floats, list, numbers, values};

/// A tensor of `dtype` with these bytes.
fn coded(bytes: &[u8], dtype: ElemType, shape: &[usize]) -> TensorHandle {
    TensorHandle { dtype, ..upload(client(), bytes, shape).unwrap() }
}

/// The value of `code`, by the definition of its format.
fn decoded(code: u8, dtype: ElemType) -> f64 {
    let (fraction_bits, bias) = if dtype == E4M3 { (3, 7) } else { (2, 15) };
    let size = i32::from(code & 0x7f);
    let (exponent, fraction) = (size >> fraction_bits, size % (1 << fraction_bits));
    let fraction = f64::from(fraction) / f64::from(1 << fraction_bits);
    let magnitude = match (dtype, size) {
        (E5M2, 0x7c) => f64::INFINITY,
        (E5M2, 0x7d..) | (E4M3, 0x7f) => f64::NAN,
        _ if exponent == 0 => fraction * 2f64.powi(1 - bias),
        _ => (1.0 + fraction) * 2f64.powi(exponent - bias),
    };
    if code < 0x80 { magnitude } else { -magnitude }
}

#[track_caller]
fn assert_same(got: &TensorHandle, want: impl IntoIterator<Item = f64>) {
    let bits = |value: f64| if value.is_nan() { u64::MAX } else { value.to_bits() };
    let want: Vec<_> = want.into_iter().map(bits).collect();
    assert_eq!(got.dtype, F32);
    assert_eq!(numbers(got).into_iter().map(bits).collect::<Vec<_>>(), want);
}

#[test]
fn every_fp8_code_has_its_value_and_its_place_in_the_order() {
    let codes: Vec<_> = (0..=255u8).map(|at| at.wrapping_mul(77)).collect();
    for dtype in [E4M3, E5M2] {
        let all: Vec<_> = codes.iter().map(|&code| decoded(code, dtype)).collect();
        let x = coded(&codes, dtype, &[256]);
        let (each, _) = reduce(MaxWithIndex).axes([]).run(client(), &x).unwrap();
        assert_same(&each, all.clone());

        // NaN is greater than any number, and equals stay in order, as -0 and 0 do.
        let key = |at: usize| if all[at].is_nan() { (1, 0.0) } else { (0, all[at]) };
        let mut order: Vec<_> = (0..256).collect();
        order.sort_by(|&a, &b| key(a).partial_cmp(&key(b)).unwrap());
        let (sorted, indices) = reduce(TopK::smallest(256)).run(client(), &x).unwrap();
        assert_eq!(numbers(&indices), order.iter().map(|&at| at as f64).collect::<Vec<_>>());
        assert_same(&sorted, order.iter().map(|&at| all[at]));
    }
}

#[test]
fn fp8_results_are_f32() {
    let x = list(&[448.0, 448.0, -0.5].map(e4m3::from_f32));
    let (sum, least, norm) = reduce((Sum, Min, L1Norm)).run(client(), &x).unwrap();
    assert_eq!([sum, least, norm].map(|it| values(&it)[0]), [895.5, -0.5, 896.5]);
    assert_eq!(download::<e4m3>(client(), &x).unwrap()[2].to_f32(), -0.5);
    let narrow = reduce(Max).output_type(E4M3).run(client(), &x);
    assert!(matches!(narrow, Err(Error::OutputType { natural: F32, .. })), "{narrow:?}");
}

#[test]
fn a_prefilter_keeps_the_best_fp8_values() {
    // Each is below 2, but for an infinity, a 448 and a 2.
    let mut codes: Vec<_> = (0..1001).map(|at| (at % 0x40) as u8).collect();
    (codes[1000], codes[17], codes[500]) = (0x7c, 0x5f, 0x40);
    let best =
        reduce(TopK::largest(3)).strategy(Strategy { chunk: Some(16), ..Default::default() });
    let (best, at) = best.run(client(), &coded(&codes, E5M2, &[1001])).unwrap();
    assert_same(&best, [f64::INFINITY, 448.0, 2.0]);
    assert_eq!(numbers(&at), [1000.0, 17.0, 500.0]);
}

#[test]
fn any_byte_but_zero_is_true() {
    let x = coded(&[0, 0, 0, 0, 0, 0, 2, 255, 0, 128], BOOL, &[2, 5]);
    let (any, sum, mean, first) =
        reduce((Any, CountNonzero, Mean, ArgMax)).axis(1).run(client(), &x).unwrap();
    assert_eq!([any, sum, first].map(|it| numbers(&it)), [[0.0, 1.0], [0.0, 3.0], [0.0, 1.0]]);
    assert_close(&values(&mean), &[0.0, 0.6], 1e-6);
    let total = reduce(Sum).output_type(U32).run(client(), &x).unwrap();
    assert_eq!(numbers(&total), [3.0]);
    assert_eq!(download::<bool>(client(), &x).unwrap()[5..], [false, true, true, false, true]);
}

#[test]
fn a_mask_broadcasts_and_hides_what_it_leaves_out() {
    let x = floats(&[1.0, f32::NAN, 3.0, 5.0, f32::INFINITY, 9.0], &[2, 3]);
    let mask = list(&[true, false, true]);
    let both = reduce((Sum.of(Weighted), WeightedMean)).axis(1);
    let (sums, means) = both.run(client(), [&x, &mask]).unwrap();
    assert_eq!((values(&sums), values(&means)), (vec![4.0, 14.0], vec![2.0, 7.0]));
}

#[test]
fn an_output_of_bool_holds_only_0_and_1() {
    let x = coded(&[0, 0, 7, 0], BOOL, &[2, 2]);
    let any = reduce(Any).axis(1).output_type(BOOL).run(client(), &x);
    if !LANE.hardware.types.contains(U8) {
        assert_eq!(any.unwrap_err(), Error::UnsupportedType { dtype: BOOL });
    } else {
        let bytes = |it| download::<u8>(client(), &TensorHandle { dtype: U8, ..it }).unwrap();
        assert_eq!(bytes(any.unwrap()), [0, 1]);
        let best = reduce(TopK::largest(2).values()).axis(1).output_type(BOOL);
        assert_eq!(bytes(best.run(client(), &x).unwrap()), [0, 0, 1, 0]);
        let mut stream = best.stream();
        (0..2).for_each(|_| stream.push(client(), &x).unwrap());
        assert_eq!(bytes(stream.finish(client()).unwrap()), [0, 0, 1, 1]);
    }
    for refused in [
        reduce(Sum).output_type(BOOL).run(client(), &x),
        reduce(ArgMax).index_type(BOOL).run(client(), &x),
        reduce(Max).output_type(BOOL).run(client(), &list(&[1u32])),
    ] {
        assert!(matches!(refused, Err(Error::OutputType { dtype: BOOL, .. })), "{refused:?}");
    }
}
