//! Scans, and ops that are not commutative. `plans.rs` draws random calls of both.

use cubefold_kernels::adapt::Law;
use cubefold_kernels::op::prelude::*;
use cubefold_kernels::{Strategy, check_laws};
use cubefold_testkit::matrix_product::{MatrixProduct, prefixes};
use cubefold_testkit::ops::Args;
use cubefold_testkit::trial::{Data, Trial};
use cubefold_tile::{Combiner, CubeLayout, Team, scan_cube};

use crate::prelude::*;
use crate::{LANE, assert_close, check, client, floats, list, noise, numbers, skip, values};

fn scanning(op: &'static str, shape: &[usize], axis: isize) -> Trial {
    let trial = Trial::dense(op, dtype::F32, shape, &[axis]);
    Trial { args: Args { scan: true, ..trial.args }, ..trial }
}

fn words(tensor: &TensorHandle) -> Vec<u32> {
    download(client(), tensor).unwrap()
}

#[test]
fn every_prefix_of_a_long_sum_is_as_accurate_as_a_fold() {
    // Beside the first, each element is just under half a unit in the last place.
    let (len, small) = (1 << 20, 0.99 * 2f32.powi(-24));
    for first in [1.0, small] {
        let mut x = vec![small; len];
        x[0] = first;
        for columns in [1, 64] {
            let sums = scan(Sum).axis(0).run(client(), &floats(&x, &[len / columns, columns]));
            let base = |at: usize| if at.is_multiple_of(columns) { first } else { small };
            let exact = |at| f64::from(base(at)) + (at / columns) as f64 * f64::from(small);
            assert_close(&values(&sums.unwrap()), &(0..len).map(exact).collect::<Vec<_>>(), 2e-6);
        }
    }
}

#[test]
fn statistics_stay_in_range_for_every_prefix() {
    for (op, seed) in [("mean", 0), ("std", 1), ("prod", 4), ("l2_norm", 2)] {
        check(&Trial { data: Data::Extreme, seed, ..scanning(op, &[3, 700], 1) });
    }
}

#[test]
fn a_scan_repeats_its_bits() {
    let x = list(&noise(300_001, 3));
    let bits = || values(&scan(Sum).run(client(), &x).unwrap()).into_iter().map(f32::to_bits);
    assert!(bits().eq(bits()));
}

/// Shapes and axes for one long row, many rows, short rows, and wide and narrow columns.
const REGIMES: [([usize; 2], isize); 5] =
    [([1, 300_004], 1), ([301, 1001], 1), ([60_001, 5], 1), ([301, 1004], 0), ([100_001, 3], 0)];

#[test]
fn every_regime_keeps_the_order_at_a_large_size() {
    for ((shape, axis), at) in REGIMES.into_iter().zip(LANE.hardware.planes.size..) {
        let mut trial = Trial { dtype: dtype::U32, ..scanning("matrix_product", &shape, axis) };
        (trial.args.reverse, trial.args.exclusive) = (at % 2 == 0, at % 3 == 0);
        check(&trial);
    }
}

#[test]
fn narrow_columns_keep_the_order_in_both_directions_and_by_segments() {
    for (columns, reverse) in [(2, true), (3, false), (7, true)] {
        let mut trial = scanning("matrix_product", &[2, 50_001, columns], 1);
        (trial.dtype, trial.args.reverse) = (dtype::U32, reverse);
        trial.offsets = (columns == 2).then(|| vec![3, 3, 20, 21, 40_000]);
        trial.strategy.split = (columns == 7).then_some(3);
        check(&trial);
    }
}

#[test]
fn outputs_that_bypass_the_cache_are_right() {
    if !LANE.hardware.is_cpu() {
        skip("only a CPU has streaming stores");
        return;
    }
    for (shape, axis) in [([1, 3_200_001], 1), ([400_001, 8], 1), ([3201, 1024], 0)] {
        check(&Trial { dtype: dtype::U32, ..scanning("matrix_product", &shape, axis) });
    }
}

#[test]
fn a_scan_in_place_gives_the_bits_of_a_new_output() {
    for (shape, axis) in REGIMES {
        let (x, sums) = (floats(&noise(shape[0] * shape[1], 5), &shape), scan(Sum).axis(axis));
        let expected = values(&sums.run(client(), &x).unwrap());
        sums.run_into(client(), &x, &x).unwrap();
        assert!(values(&x) == expected, "{shape:?}");
    }
}

#[test]
fn the_least_integer_has_an_index() {
    let x = list(&[i32::MIN; 70]);
    assert_eq!(words(&scan(ArgMax).run(client(), &x).unwrap()), [0; 70]);
    assert_eq!(words(&scan(ArgMax).reverse().run(client(), &x).unwrap()), [69; 70]);
    assert_eq!(words(&scan(ArgMax).exclusive().run(client(), &x).unwrap())[..2], [70, 0]);
}

#[test]
fn gates_that_overflow_together_do_no_harm_to_a_state_of_zero() {
    let (mut x, mut gate) = (vec![0.0f32; 1000], vec![1e10f32; 1000]);
    (x[997], gate[998], x[998], gate[999]) = (3.0, 0.0, 5.0, 2.0);
    let h = values(&scan(Recurrence).run(client(), [&list(&x), &list(&gate)]).unwrap());
    assert_eq!(h, [&[0.0f32; 997][..], &[3.0, 5.0, 10.0]].concat());

    gate[500] = f32::NAN;
    let h = values(&scan(Recurrence).run(client(), [&list(&x), &list(&gate)]).unwrap());
    assert!(h[..500] == [0.0; 500] && h[500..].iter().all(|h| h.is_nan()));
}

#[test]
fn a_recurrence_folds_to_the_end_of_its_scan_and_composes() {
    let (x, gate) = (floats(&[1.0, 2.0, 4.0, 8.0, f32::NAN, 2.0], &[2, 3]), list(&[0.5f32]));
    let op = (Recurrence.skip_nan(), Max.skip_nan());
    let (h, _) = scan(op).run(client(), [&x, &gate]).unwrap();
    assert_eq!(values(&h), [1.0, 2.5, 5.25, 8.0, 8.0, 6.0]);
    let (last, largest) = reduce(op).run(client(), [&x, &gate]).unwrap();
    assert_eq!((values(&last), values(&largest)), (vec![7.3125], vec![8.0]));
}

/// The sum of the odd parts, by a loop that does not end for 0.
struct OddParts;

impl Op for OddParts {
    type Outputs = One;

    fn signature(&self, _: &Types) -> Result<Signature> {
        Ok(Signature::new("odd_parts", dtype::U32, Output::Wrapping(dtype::U32)))
    }
}

#[cube]
impl MonoidFold for OddParts {
    const MONOID: Monoid = Monoid::Sum;

    fn map(item: &Item) -> Lanes {
        let mut all = item.value();
        #[unroll]
        for lane in 0..Width::value() {
            let mut x = u32::cast_from(item.value().extract(lane));
            while x % 2 == 0 {
                x /= 2;
            }
            all.insert(lane, Acc::cast_from(x));
        }
        all
    }
}

#[test]
fn an_op_sees_only_real_elements() {
    let x = upload(client(), &[12u32; 21], [7, 3]).unwrap();
    let down = scan(OddParts).axis(0).reverse().run(client(), &x).unwrap();
    assert_eq!(words(&down), (0..21).map(|at| 3 * (7 - at / 3)).collect::<Vec<_>>());
    assert_eq!(words(&scan(OddParts).run(client(), &x).unwrap()), [3, 6, 9].repeat(7));
}

/// [`MatrixProduct`], which fails to say that it is not commutative.
struct Careless;

impl Op for Careless {
    type Outputs = One;

    fn signature(&self, _: &Types) -> Result<Signature> {
        Ok(Signature::new("careless", dtype::U32, Output::Wrapping(dtype::U32)))
    }
}

#[op]
impl TypedFold for Careless {
    type State = <MatrixProduct as TypedFold>::State;
    type Results = Lanes;

    fn identity() -> Self::State {
        MatrixProduct::identity()
    }

    fn lift(item: &Item) -> Self::State {
        MatrixProduct::lift(item)
    }

    fn combine(a: &Self::State, b: &Self::State) -> Self::State {
        MatrixProduct::combine(a, b)
    }

    fn finish(state: &Self::State, count: Indices) -> Lanes {
        MatrixProduct::finish(state, count)
    }
}

#[test]
fn only_an_op_that_says_so_may_be_not_commutative() {
    let samples = list(&[2u32, 9, 4, 7]);
    check_laws(client(), &MatrixProduct, &samples).unwrap();
    check_laws(client(), &Recurrence, &list(&[0.5f32, -3.0, 0.0, 2.0, 1.0])).unwrap();
    let broken = Error::BrokenLaw { op: "careless", law: Law::Commutativity };
    assert_eq!(check_laws(client(), &Careless, &samples), Err(broken));
}

#[test]
fn shards_that_are_not_commutative_merge_in_order_or_not_at_all() {
    let x: Vec<u32> = (0..22).map(|at| at * at + 2).collect();
    let shard = |at: usize| {
        reduce(MatrixProduct)
            .starting_at(2 * at)
            .partial(client(), &list(&x[2 * at..][..2]))
            .unwrap()
    };
    let merged = |shards: std::ops::Range<usize>| {
        shards.map(shard).reduce(|mut state, later| {
            state.merge(client(), &later).unwrap();
            state
        })
    };
    let (mut state, later) = (merged(0..4).unwrap(), merged(4..11).unwrap());
    assert_eq!(state.merge(client(), &shard(5)), Err(Error::OutOfOrder { expected: 8, got: 10 }));
    state.merge(client(), &later).unwrap();
    let expected = prefixes(x.iter().map(|&x| x.into())).last();
    assert_eq!(words(&state.finish(client()).unwrap()), expected.as_slice());
}

#[test]
fn a_stream_of_a_recurrence_has_the_results_of_one_scan() {
    // Gates of 1 and -1 keep every sum exact, and every element in sight.
    let x: Vec<f32> = (0..46).map(|at| (at * at % 17) as f32).collect();
    let gate: Vec<f32> = (0..46).map(|at| if at % 5 < 2 { -1.0 } else { 1.0 }).collect();
    let rows = |data: &[f32]| floats(data, &[data.len() / 2, 2]);
    for reverse in [false, true] {
        let start =
            || Some(scan(Recurrence).axis(0)).map(|it| if reverse { it.reverse() } else { it });
        let whole = values(&start().unwrap().run(client(), [&rows(&x), &rows(&gate)]).unwrap());
        let mut stream = start().unwrap().stream();
        let mut batches: Vec<_> = (0..46).step_by(4).map(|at| at..46.min(at + 4)).collect();
        if reverse {
            batches.reverse();
        }
        for batch in batches {
            let inputs = [rows(&x[batch.clone()]), rows(&gate[batch.clone()])];
            assert_eq!(values(&stream.push(client(), inputs.each_ref()).unwrap()), whole[batch]);
        }
    }
}

#[test]
fn a_stream_that_refuses_a_batch_stays_as_it_was() {
    let mut stream = scan(Sum).axis(0).stream();
    stream.push(client(), &floats(&[1.0, 2.0], &[1, 2])).unwrap();
    let refusal = stream.push(client(), &floats(&[9.0; 3], &[1, 3])).err();
    assert_eq!(refusal, Some(Error::StateMismatch { what: "shapes" }));
    assert_eq!(values(&stream.push(client(), &floats(&[3.0, 4.0], &[1, 2])).unwrap()), [4.0, 6.0]);

    let x = list(&[1.0f32, 2.0]);
    let refusal = scan(ArgMax).reverse().stream().push(client(), &x).err();
    assert!(matches!(refusal, Some(Error::Unsupported { op: "argmax", .. })), "{refusal:?}");
    let segments = Segments::from_host(client(), &[0, 2]).unwrap();
    let refusal = scan(Sum).segments(&segments).stream().push(client(), &x).err();
    assert!(matches!(refusal, Some(Error::Unsupported { op: "sum", .. })), "{refusal:?}");
}

#[test]
fn a_bad_scan_is_refused_and_writes_nothing() {
    let x = floats(&[1.0, 2.0, 3.0, 4.0], &[2, 2]);
    let transposed = TensorHandle::new(x.handle.clone(), [2, 2], [1, 2], dtype::F32);
    let past_the_end = Segments::from_host(client(), &[0, 3]).unwrap();
    let atomic = Strategy { merge: cubefold_kernels::Merge::Atomic, ..Strategy::default() };
    let refusal =
        |scan: cubefold_kernels::Scan<Sum>, to| scan.run_into(client(), &x, to).unwrap_err();
    assert!(matches!(refusal(scan(Sum), &transposed), Error::Overlap { .. }));
    assert!(matches!(refusal(scan(Sum).axis(2), &x), Error::AxisOutOfRange { .. }));
    assert!(matches!(refusal(scan(Sum).segments(&past_the_end), &x), Error::BadOffset { .. }));
    assert!(matches!(refusal(scan(Sum).strategy(atomic), &x), Error::Strategy { .. }));
    let short = list(&[0.0f32; 2]);
    assert!(matches!(refusal(scan(Sum), &short), Error::OutputShape { .. }));
    assert_eq!(numbers(&x), [1.0, 2.0, 3.0, 4.0]);
}

/// Digits in base 3 with the power of 3 that they span, which are joined end to end.
#[cube]
fn no_digits() -> State {
    State::of(Vector::<u32, Width>::new(0u32)).and(Vector::<u32, Width>::new(1u32))
}

#[cube]
fn join_digits(a: &State, b: &State) -> State {
    let scale = b.get::<u32, Width>(1usize);
    State::of(a.get::<u32, Width>(0usize) * scale + b.get::<u32, Width>(0usize))
        .and(a.get::<u32, Width>(1usize) * scale)
}

#[cube(launch)]
fn scan_units(out: &mut [u32], #[comptime] combiner: Combiner, #[comptime] layout: CubeLayout) {
    let own =
        State::of(Vector::<u32, Const<1>>::new(UNIT_POS)).and(Vector::<u32, Const<1>>::new(3u32));
    let prefix = scan_cube(&own, combiner, layout);
    out[2 * UNIT_POS as usize] = prefix.before.get::<u32, Const<1>>(0usize).extract(0usize);
    out[2 * UNIT_POS as usize + 1] = prefix.total.get::<u32, Const<1>>(0usize).extract(0usize);
}

#[test]
fn a_cube_scans_with_any_combiner() {
    let (hardware, units) = (LANE.hardware, 256);
    if hardware.is_cpu() {
        skip("a CPU has no teams");
        return;
    }
    let combiner = Combiner::custom::<Careless>(no_digits::expand, join_digits::expand);
    for (size, stride) in [(4, 1), (2, 2), (256, 1), (32, 4)] {
        let layout = CubeLayout::new(units, Team { size, stride }, hardware.planes, 8, usize::MAX);
        if layout.shared_states() * 8 > hardware.max_shared_bytes {
            skip("the device has no shared memory");
            continue;
        }
        let out = list(&vec![0u32; 2 * units]);
        // SAFETY: the tensor has this many elements.
        let argument = unsafe { BufferArg::from_raw_parts(out.handle.clone(), 2 * units) };
        let cube = CubeDim::new_1d(units as u32);
        scan_units::launch(client(), CubeCount::new_single(), cube, argument, combiner, layout);
        let expected = (0..units).flat_map(|unit| {
            let member = unit / stride % size;
            let first = unit - member * stride;
            let join = |all: u32, at: usize| {
                all.wrapping_mul(3).wrapping_add((first + at * stride) as u32)
            };
            [member, size].map(|count| (0..count).fold(0, join))
        });
        assert_eq!(words(&out), expected.collect::<Vec<_>>(), "{layout:?}");
    }
}
