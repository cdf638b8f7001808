//! What a user's map sees, and the type that it computes in.

use cubefold_kernels::dtype::{F16, F32, F64, I8, I32, I64, U8};
use cubefold_kernels::op::prelude::*;

use crate::prelude::*;
use crate::{LANE, assert_close, client, floats, has, list, numbers, values};

#[derive(Clone)]
struct Quotient;

#[cube]
impl Map for Quotient {
    const INPUTS: usize = 2;

    fn apply(item: &Item) -> Lanes {
        item.input(0usize) / item.input(1usize)
    }
}

#[derive(Clone)]
pub struct Minus;

#[cube]
impl Map for Minus {
    const INPUTS: usize = 2;

    fn apply(item: &Item) -> Lanes {
        item.input(0usize) - item.input(1usize)
    }
}

#[derive(Clone)]
pub struct Distance;

#[cube]
impl Map for Distance {
    const INPUTS: usize = 2;

    fn apply(item: &Item) -> Lanes {
        (item.input(0usize) - item.input(1usize)).abs()
    }
}

#[derive(Clone)]
struct Halved;

#[cube]
impl Map for Halved {
    fn apply(item: &Item) -> Lanes {
        item.value() * number(0.5)
    }
}

#[derive(Clone)]
struct Position;

#[cube]
impl Map for Position {
    fn apply(item: &Item) -> Lanes {
        Lanes::cast_from(item.index)
    }
}

#[derive(Clone)]
struct MaskedExp;

#[cube]
impl Map for MaskedExp {
    const INPUTS: usize = 2;

    fn apply(item: &Item) -> Lanes {
        item.input(0usize).exp() * item.input(1usize)
    }
}

#[derive(Clone)]
struct WhereEqual;

#[cube]
impl Map for WhereEqual {
    const INPUTS: usize = 3;

    fn apply(item: &Item) -> Lanes {
        select_many(item.input(1usize).equal(&item.input(2usize)), item.input(0usize), number(0.0))
    }
}

/// The steps of the Collatz sequence down to 1. It would never get there from 0.
#[derive(Clone)]
struct Collatz;

#[cube]
impl Map for Collatz {
    fn apply(item: &Item) -> Lanes {
        let mut steps = number(0.0);
        #[unroll]
        for lane in 0..Width::value() {
            let mut left = i32::cast_from(item.value().extract(lane));
            let mut taken = 0i32;
            while left != 1 {
                left = select(left % 2 == 0, left / 2, 3 * left + 1);
                taken += 1;
            }
            steps.insert(lane, Acc::cast_from(taken));
        }
        steps
    }
}

/// The low bit of an `i32`, by way of a cast that changes its sign.
struct Parity;

#[cube]
impl Map for Parity {
    const FLOAT: bool = true;

    fn apply(item: &Item) -> Lanes {
        Lanes::cast_from(Vector::<u32, Width>::cast_from(item.raw()) & Vector::new(1u32))
    }
}

struct Plus(f64);

#[cube]
impl Map for Plus {
    const PARAMS: fn(&Self) -> Vec<f64> = |plus| vec![plus.0];

    fn apply(item: &Item) -> Lanes {
        item.value() + param(0usize)
    }
}

const LAYOUTS: [([usize; 2], isize); 6] = [
    ([1, 3], 1),
    ([5, 1301], 1),
    ([301, 37], 0),
    ([9001, 3], 1),
    ([30_001, 3], 0),
    ([67, 4099], 1),
];

#[test]
fn a_map_runs_only_on_elements() {
    for (shape, axis) in LAYOUTS {
        // Zeros lie on both sides of the view.
        let len = shape[0] * shape[1];
        let padded = list(&[&[0.0f32; 3][..], &vec![4.0; len], &[0.0; 64]].concat());
        let x = TensorHandle::new(padded.handle.offset_start(12), shape, [shape[1], 1], F32);
        let steps = reduce(Sum.of(Collatz)).axis(axis);
        let count = shape[axis as usize];
        assert_eq!(
            values(&steps.run(client(), &x).unwrap()),
            vec![2.0 * count as f32; len / count]
        );

        let segments = Segments::from_host(client(), &[0, 0, 1, count]).unwrap();
        let totals = values(&steps.segments(&segments).run(client(), &x).unwrap());
        assert_eq!(totals.iter().sum::<f32>(), 2.0 * len as f32);
    }
}

#[test]
fn integers_divide_on_every_layout() {
    if !has(I64) {
        return;
    }
    let quotients =
        reduce(Sum.of(Quotient)).run(client(), [&list(&[10, 20, 30]), &list(&[2, 4, 5])]);
    assert_eq!(numbers(&quotients.unwrap()), [16.0]);
    for (shape, axis) in LAYOUTS {
        let (len, count) = (shape[0] * shape[1], shape[axis as usize]);
        let [x, y] = [-20, 6].map(|value| upload(client(), &vec![value; len], shape).unwrap());
        let sums = reduce(Sum.of(Quotient)).axis(axis).run(client(), [&x, &y]).unwrap();
        assert_eq!(numbers(&sums), vec![-3.0 * count as f64; len / count]);
    }
    // Where a division has no answer, it divides by 1.
    let (x, y) = (list(&[7, i64::MIN]), list(&[0i64, -1]));
    let each = reduce(Sum.of(Quotient)).axes([]).run(client(), [&x, &y]).unwrap();
    assert_eq!(download::<i64>(client(), &each).unwrap(), [7, i64::MIN]);
}

#[test]
fn unsigned_integers_subtract_below_zero_and_multiply_past_63_bits() {
    if !has(I64) {
        return;
    }
    let mut pairs = vec![(list(&[10u32]), list(&[20u32])), (list(&[10u64]), list(&[20u64]))];
    pairs.extend(has(U8).then(|| (list(&[10u8]), list(&[20u8]))));
    for (x, y) in &pairs {
        let all = reduce((Sum.of(Distance), Min.of(Minus), Mean.of(Minus), Dot));
        let (distance, least, mean, dot) = all.run(client(), [x, y]).unwrap();
        assert_eq!([&distance, &least, &mean].map(|it| numbers(it)[0]), [10.0, -10.0, -10.0]);
        assert_eq!(download::<u64>(client(), &dot).unwrap(), [200]);
    }
    let large = list(&[u32::MAX, 3]);
    let largest = reduce(Max.of(Product)).run(client(), [&large, &large]).unwrap();
    assert_eq!(download::<u64>(client(), &largest).unwrap(), [u64::from(u32::MAX).pow(2)]);
}

#[test]
fn a_number_that_an_integer_map_cannot_hold_is_exact_or_refused() {
    if !has(I64) {
        return;
    }
    let x = list(&[3i32, 4]);
    for refused in [
        reduce(Sum.of(Halved)).run(client(), &x),
        reduce(Sum.of(Plus(0.5))).run(client(), &x),
        reduce(Sum.of(Plus(f64::NAN))).run(client(), &x),
    ] {
        assert!(refused.unwrap_err().to_string().contains("`FLOAT`"));
    }
    let shifted = reduce(Max.of(Plus(2f64.powi(40) + 1.0))).run(client(), &x).unwrap();
    assert_eq!(download::<i64>(client(), &shifted).unwrap(), [(1 << 40) + 5]);
}

#[test]
fn integers_beside_floats_are_compared_exactly() {
    let x = list(&[1.0f32, 10.0]);
    let matched = |a: &TensorHandle, b: &TensorHandle| {
        values(&reduce(Sum.of(WhereEqual)).run(client(), [&x, a, b]).unwrap())
    };
    assert_eq!(matched(&list(&[20_000_000; 2]), &list(&[20_000_001, 20_000_000])), [10.0]);
    if has(I64) {
        for id in [20_000_000i64, 1 << 60] {
            assert_eq!(matched(&list(&[id; 2]), &list(&[id + 1, id])), [10.0]);
        }
    }
}

#[test]
fn integers_keep_their_digits_through_a_float_map() {
    let x = list(&[100_000_001, 100_000_002, 100_000_003]);
    assert_eq!(values(&reduce(MinMax.then(Minus)).run(client(), &x).unwrap()), [-2.0]);
    if has(F64) {
        let deviation = reduce(Std::population().of(Scale(1.0))).run(client(), &x).unwrap();
        assert_close(&values(&deviation), &[(2.0f64 / 3.0).sqrt()], 1e-6);
        assert_eq!(numbers(&reduce(ArgMax.of(Scale(1.0))).run(client(), &x).unwrap()), [2.0]);
    }
}

#[test]
fn a_map_that_calls_exp_runs_beside_integers_and_into_f64() {
    let inputs = [&list(&[0.0f32, 1.0, 2.0]), &list(&[1i32, 1, 0])];
    let expected = 1.0 + std::f64::consts::E;
    assert_close(
        &values(&reduce(Sum.of(MaskedExp)).run(client(), inputs).unwrap()),
        &[expected],
        1e-5,
    );
    if has(F64) {
        let wide = reduce(Sum.of(MaskedExp)).output_type(F64).run(client(), inputs).unwrap();
        let tolerance = if LANE.hardware.is_cpu() { 1e-14 } else { 1e-5 };
        assert!((numbers(&wide)[0] - expected).abs() < tolerance);
    }
}

#[test]
fn a_map_that_reads_the_index_gets_it() {
    for (shape, axis) in LAYOUTS {
        let (len, count) = (shape[0] * shape[1], shape[axis as usize]);
        let last =
            reduce(Max.of(Position)).axis(axis).run(client(), &floats(&vec![0.0; len], &shape));
        assert_eq!(values(&last.unwrap()), vec![(count - 1) as f32; len / count]);
    }
}

#[test]
fn the_output_type_does_not_reach_into_a_map() {
    if !has(I64) {
        return;
    }
    let flag = list(&[7u32]);
    for x in [list(&[65_536i32]), list(&[1i64 << 32])] {
        reduce(Any.of(Product)).run_into(client(), [&x, &x], &flag).unwrap();
        assert_eq!(numbers(&flag), [1.0]);
    }
    let x = list(&[100_000i32]);
    let narrow = reduce(Max.of(Product)).output_type(I32).run(client(), [&x, &x]);
    assert!(matches!(narrow, Err(Error::OutputType { .. })), "{narrow:?}");
    if has(F64) {
        let total = list(&[0.25f64]);
        reduce(Sum.of(Quotient))
            .accumulate_into(client(), [&list(&[10]), &list(&[4])], &total)
            .unwrap();
        assert_eq!(numbers(&total), [2.25]);
    }
}

#[test]
fn a_member_of_a_tuple_sees_only_the_inputs_that_it_reads() {
    let (x, y) = (list(&[1.5f32]), list(&[f32::NAN]));
    let (sum, dot) = reduce((Sum.skip_nan(), Dot)).run(client(), [&x, &y]).unwrap();
    assert!(values(&sum) == [1.5] && values(&dot)[0].is_nan());
    if has(F16) {
        let (x, y) = (list(&[100_000i32]), list(&[half::f16::ONE]));
        let (max, _) = reduce((Max, Dot)).run(client(), [&x, &y]).unwrap();
        assert_eq!(download::<i32>(client(), &max).unwrap(), [100_000]);
    }
}

#[derive(Clone)]
struct Sign;

#[op]
impl Map for Sign {
    fn apply(item: &Item) -> Lanes {
        let x = item.value();
        select_many(x.greater_than(&0.0), 1.0, select_many(x.less_than(&0.0), -1.0, 0.0))
    }
}

#[test]
fn an_integer_keeps_its_sign_as_it_is_widened() {
    if has(I64) {
        let signs = reduce(Sum.of(Sign)).axes([]);
        assert_eq!(numbers(&signs.run(client(), &list(&[-5, 0, 3])).unwrap()), [-1.0, 0.0, 1.0]);
        assert_eq!(numbers(&signs.run(client(), &list(&[u32::MAX])).unwrap()), [1.0]);
    }
}

#[test]
fn a_cast_in_one_member_leaves_the_sign_of_another_alone() {
    let all = reduce((Sum.of(Parity), MaxAbs, Sum.of(Scale(1.0)), Mean));
    let (odd, largest, sum, mean) = all.run(client(), &list(&[-3, -4, -5])).unwrap();
    assert_eq!([odd, largest, sum, mean].map(|it| numbers(&it)[0]), [2.0, 5.0, -12.0, -4.0]);
}

#[test]
fn a_map_of_results_sees_what_an_empty_segment_gives() {
    let segments = Segments::from_host(client(), &[0, 0, 3]).unwrap();
    let at = reduce(ArgMax.then(Scale(1.0))).segments(&segments);
    assert_eq!(values(&at.run(client(), &list(&[1.0f32, 5.0, 2.0])).unwrap()), [3.0, 1.0]);
    if has(I8) {
        let (x, held) = (list(&[1i8, 5, 2]), list(&[1000i32, 1000]));
        let scaled = reduce(Max.then(Scale(1.0))).segments(&segments).run(client(), &x).unwrap();
        assert_eq!(values(&scaled), [-128.0, 5.0]);
        reduce(Max).segments(&segments).accumulate_into(client(), &x, &held).unwrap();
        assert_eq!(numbers(&held), [1000.0; 2]);
    }
}
