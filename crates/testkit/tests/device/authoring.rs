//! Ops and maps as the manual writes them: plain literals, typed states and one-line maps.

use cubefold_kernels::check_laws;
use cubefold_kernels::dtype::I64;
use cubefold_kernels::op::prelude::*;

use crate::prelude::*;
use crate::{LANE, assert_close, client, floats, has, list, noise, numbers, skip, values};

#[state]
struct Means {
    x: Lanes,
    y: Lanes,
}

#[state]
struct Comoments {
    count: Lanes,
    means: Means,
    product: Lanes,
}

/// The population covariance, and the mean of the first input.
#[derive(Clone)]
struct Covariance;

impl Op for Covariance {
    type Outputs = Two;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let result = Output::Value(types.float_result());
        Ok(Signature::float("covariance", types).inputs(2).outputs([result; 2]))
    }
}

#[op]
impl TypedFold for Covariance {
    type State = Comoments;
    type Results = (Lanes, Lanes);

    fn identity() -> Comoments {
        Comoments { count: 0.0, means: Means { x: 0.0, y: 0.0 }, product: 0.0 }
    }

    fn lift(item: &Item) -> Comoments {
        Comoments { count: 1.0, means: Means { x: item.input(0), y: item.input(1) }, product: 0.0 }
    }

    fn combine(a: &Comoments, b: &Comoments) -> Comoments {
        let count = a.count + b.count;
        let share = b.count / max(count, 1.0);
        let (dx, dy) = (b.means.x - a.means.x, b.means.y - a.means.y);
        let means = Means { x: a.means.x + dx * share, y: a.means.y + dy * share };
        Comoments { count, means, product: a.product + b.product + dx * dy * a.count * share }
    }

    fn finish(state: &Comoments, _count: Indices) -> (Lanes, Lanes) {
        (state.product / state.count, state.means.x)
    }
}

fn covariance(pairs: &[(f64, f64)]) -> [f64; 2] {
    let mean = |term: &dyn Fn(f64, f64) -> f64| {
        pairs.iter().map(|&(x, y)| term(x, y)).sum::<f64>() / pairs.len() as f64
    };
    let (mean_x, mean_y) = (mean(&|x, _| x), mean(&|_, y| y));
    [mean(&|x, y| (x - mean_x) * (y - mean_y)), mean_x]
}

#[test]
fn a_typed_state_runs_along_rows_and_columns_and_skips_nan() {
    for (shape, axis) in [([3, 40_000], 1), ([5000, 7], 0), ([300, 9], 1)] {
        let mut x = noise(shape[0] * shape[1], 1);
        let y: Vec<_> = x.iter().zip(noise(x.len(), 2)).map(|(x, noise)| 3.0 * x + noise).collect();
        x.iter_mut().step_by(11).for_each(|x| *x = f32::NAN);
        let (covariances, means) = reduce(Covariance.skip_nan())
            .axis(axis as isize)
            .run(client(), [&floats(&x, &shape), &floats(&y, &shape)])
            .unwrap();
        let expected = (0..shape[1 - axis]).map(|cell| {
            let cell_of = |at: usize| [at % shape[1], at / shape[1]][axis];
            let present = (0..x.len()).filter(|&at| cell_of(at) == cell && !x[at].is_nan());
            covariance(&present.map(|at| (x[at].into(), y[at].into())).collect::<Vec<_>>())
        });
        let (covariances_expected, means_expected): (Vec<_>, Vec<_>) =
            expected.map(<(f64, f64)>::from).unzip();
        assert_close(&values(&covariances), &covariances_expected, 1e-5);
        assert_close(&values(&means), &means_expected, 1e-5);
    }
}

#[test]
fn a_typed_state_runs_in_segments_and_streams() {
    let (x, y) = (list(&[1.0f32, 3.0, 0.0, 4.0]), list(&[2i32, 6, 5, 1]));
    let halves = Segments::from_host(client(), &[0, 2, 4]).unwrap();
    let (each, _) = reduce(Covariance).segments(&halves).run(client(), [&x, &y]).unwrap();
    assert_close(&values(&each), &[2.0, -4.0], 1e-6);

    let mut stream = reduce(Covariance).stream();
    (0..3).for_each(|_| stream.push(client(), [&x, &y]).unwrap());
    assert_close(&values(&stream.finish(client()).unwrap().0), &[-1.0], 1e-6);
}

#[state]
struct Last {
    at: Indices,
    value: Lanes,
}

/// The last positive element and its position from 1, or with `BROKEN` whichever comes second.
#[derive(Clone)]
struct LastPositive<const BROKEN: bool>;

impl<const BROKEN: bool> Op for LastPositive<BROKEN> {
    type Outputs = Two;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let outputs = [Output::Value(types.input), Output::Count];
        Ok(Signature::float_only("last_positive", types)?.inputs(2).outputs(outputs))
    }
}

#[op]
impl<const BROKEN: bool> TypedFold for LastPositive<BROKEN> {
    type State = Last;
    type Results = (Lanes, Indices);

    fn identity() -> Last {
        Last { at: Indices::cast_from(0u32), value: 0.0 }
    }

    fn lift(item: &Item) -> Last {
        let found = Last { at: item.index + Indices::cast_from(1u32), value: item.input(1) };
        select_state::<Last>(item.input(0).greater_than(&0.0), &found, &Self::identity())
    }

    fn combine(a: &Last, b: &Last) -> Last {
        let earlier = if BROKEN { Indices::cast_from(0u32) } else { a.at };
        select_state::<Last>(b.at.greater_than(&earlier), b, a)
    }

    fn finish(state: &Last, _count: Indices) -> (Lanes, Indices) {
        (state.value, state.at)
    }
}

#[test]
fn a_typed_state_holds_positions() {
    let flags: Vec<_> = (0..70_000).map(|at| if at % 999 == 0 { 1.0f32 } else { -1.0 }).collect();
    let x = noise(flags.len(), 3);
    let found = reduce(LastPositive::<false>).run(client(), [&list(&flags), &list(&x)]).unwrap();
    assert_eq!((values(&found.0), numbers(&found.1)), (vec![x[69_930]], vec![69_931.0]));
}

#[test]
fn the_laws_of_an_op_of_two_inputs_are_checked() {
    let samples = list(&[3.0f32, 4.0, 0.5, -12.0, 1.0, 7.0]);
    assert_eq!(check_laws(client(), &(Covariance, Dot, LastPositive::<false>), &samples), Ok(()));
    let broken = check_laws(client(), &LastPositive::<true>, &samples);
    assert!(matches!(broken, Err(Error::BrokenLaw { .. })), "{broken:?}");
}

#[test]
fn a_map_takes_one_line() {
    let (x, y) = (list(&[3.0f32, 0.5, -2.0]), list(&[1i32, -1, 2]));
    let hinge = reduce(Sum.of(map!(|x, y| max(1.0 - x * y, 0.0)))).run(client(), [&x, &y]);
    assert_eq!(values(&hinge.unwrap()), [6.5]);
    let scaled = reduce(MinMax.then(map!(|low, high| (high - low) * -2))).run(client(), &x);
    assert_eq!(values(&scaled.unwrap()), [-10.0]);
    for (low, high, expected) in [(0.0, 1.0f32, 1.5), (-1.0, 2.0, 1.5), (1.0, 5.0, 5.0)] {
        let clipped = Sum.of(map!([low, high] | x | min(max(x, low), high)));
        assert_eq!(values(&reduce(clipped).run(client(), &x).unwrap()), [expected]);
    }
}

#[test]
fn the_common_maps_are_built_in() {
    let (x, y) = (list(&[-3.0f32, 4.0]), list(&[1.0f32, 16.0]));
    let all = (Sum.of(Abs), Sum.of(Square).then(Sqrt), Max.of(Exp), Min.of(Difference));
    let results = <[_; 4]>::from(reduce(all).run(client(), [&x, &y]).unwrap());
    assert_close(&results.map(|it| values(&it)[0]), &[7.0, 5.0, 4f64.exp(), -12.0], 1e-6);
    assert!(values(&reduce(Sum.of(Sqrt)).run(client(), &x).unwrap())[0].is_nan());
    if has(I64) {
        let exact = reduce((Max.of(Abs), Sum.of(Square))).run(client(), &list(&[i32::MIN, 3]));
        let exact =
            <[_; 2]>::from(exact.unwrap()).map(|it| download::<i64>(client(), &it).unwrap());
        assert_eq!(exact, [[1 << 31], [(1 << 62) + 9]]);
        let gap = reduce(Sum.of(Difference)).run(client(), [&list(&[1u32]), &list(&[u32::MAX])]);
        assert_eq!(download::<i64>(client(), &gap.unwrap()).unwrap(), [1 - i64::from(u32::MAX)]);
    }
}

/// The fifth input where the sixth, read as an integer, is odd; plus the other six.
#[derive(Clone)]
struct OfEight;

#[op]
impl Map for OfEight {
    const INPUTS: usize = 8;

    fn apply(item: &Item) -> Lanes {
        let odd = Lanes::cast_from(item.input_as::<u32>(5) & Vector::new(1u32));
        let first = item.input(0) + item.input(1) + item.input(2) + item.input(3);
        first + item.input(4) * odd + item.input(6) + item.input(7) * 2.0
    }
}

#[test]
fn eight_inputs_are_each_read_in_their_own_type() {
    let (rows, columns) = (floats(&[1.0, 2.0], &[2, 1]), floats(&[10.0, 20.0, 30.0], &[3]));
    let (ids, small) = (list(&[u32::MAX, u32::MAX - 1, (1 << 30) + 1]), list(&[-1i32]));
    let inputs = [&rows, &columns, &small, &rows, &columns, &ids, &small, &rows];
    match reduce(Sum.of(OfEight)).axis(1).run(client(), inputs) {
        Err(Error::TooLarge { .. }) if LANE.hardware.max_bindings < 10 => {
            skip("a launch has too few buffers");
        }
        sums => assert_eq!(values(&sums.unwrap()), [106.0, 118.0]),
    }
    let nine = reduce(Sum.of(map!(|a, b, c, d, e, f, g, h, i| a + b + c + d + e + f + g + h + i)));
    let nine = nine.run(client(), [&rows; 9]).map(drop);
    assert!(matches!(nine, Err(Error::TooLarge { .. } | Error::BadOp { .. })), "{nine:?}");
}
