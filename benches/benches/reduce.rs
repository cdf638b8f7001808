//! Criterion benchmarks. Run them with `cargo xtask criterion [FILTER] [--backend NAME]`.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Bencher, Criterion, Throughput, criterion_group, criterion_main};
use cubefold_benches::clock::{complete, median};
use cubefold_benches::floor::Floor;
use cubefold_benches::workload::Workload;
use cubefold_kernels::op::prelude::*;
use cubefold_kernels::prelude::*;
use cubefold_testkit::case::Case;
use cubefold_testkit::described::Described;
use cubefold_testkit::lane::Lane;
use serde_json::json;

fn case(op: &str, shape: &[usize], axes: &[isize]) -> Case {
    let fill = json!({"seed": 7, "low": -8, "step": 2f64.powi(-20), "levels": 1 << 24});
    let case =
        json!({"id": op, "op": op, "dtype": "f32", "shape": shape, "axes": axes, "fill": fill});
    serde_json::from_value(case).expect("the case is well formed")
}

/// Reports the floor of reading `bytes`, which keeps its own clock.
fn one_read(client: &Client, bytes: usize) -> impl FnMut(&mut Bencher) {
    let mut floor = Floor::fastest(client, bytes, 0).unwrap();
    move |bencher| {
        bencher.iter_custom(|reads| {
            Duration::from_secs_f64(median(floor.turn().unwrap()) * 1e-6 * reads as f64)
        })
    }
}

/// A 64 MiB sum in several layouts, beside the read rate.
fn sum(criterion: &mut Criterion) {
    let lane = Lane::from_env();
    let client = &lane.client;
    let mut group = criterion.benchmark_group("sum");
    for (name, width, axes) in [
        ("whole", 4096, &[0, 1][..]),
        ("rows of 4096", 4096, &[1]),
        ("rows of 4095", 4095, &[1]),
        ("4096 columns", 4096, &[0]),
        ("4095 columns", 4095, &[0]),
    ] {
        let mut workload = Workload::new(&lane, &case("sum", &[4096, width], axes)).unwrap();
        let bytes = workload.input.bytes.len();
        group.throughput(Throughput::Bytes(bytes as u64));
        if name == "whole" {
            group.bench_function("read rate", one_read(client, bytes));
        }
        group.bench_function(name, |bencher| {
            bencher.iter(|| complete(client, || workload.call()).unwrap())
        });
    }
}

/// A sum of squares as a user would write it.
struct OwnSumSquares;

impl Op for OwnSumSquares {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Signature::float_only("own_sum_squares", types)
    }
}

#[cube]
impl MonoidFold for OwnSumSquares {
    const MONOID: Monoid = Monoid::Sum;

    fn map(item: &Item) -> Lanes {
        item.value() * item.value()
    }
}

/// What composing ops costs, each beside what it should match.
fn composition(criterion: &mut Criterion) {
    let lane = Lane::from_env();
    let client = &lane.client;
    let input = case("sum", &[4096, 4096], &[1]).input().unwrap();
    let (x, y) = (input.upload(client), input.upload(client));
    let mut group = criterion.benchmark_group("composition");
    // Each call gives one of its outputs, which is read once so that a broken kernel fails.
    let mut bench = |name: &str, call: &dyn Fn() -> Result<TensorHandle>| {
        assert!(download::<f32>(client, &call().unwrap()).unwrap()[0] > 0.0);
        group.bench_function(name, |bencher| {
            bencher.iter(|| complete(client, || Ok(call().map(drop)?)).unwrap())
        });
    };
    bench("var", &|| reduce(Var::sample()).axis(1).run(client, &x));
    bench("min, max, mean and var", &|| {
        Ok(reduce((Min, Max, Mean, Var::sample())).axis(1).run(client, &x)?.3)
    });
    bench("built-in sum of squares", &|| reduce(SumSquares).axis(1).run(client, &x));
    bench("user's sum of squares", &|| reduce(OwnSumSquares).axis(1).run(client, &x));
    bench("dot", &|| reduce(Dot).run(client, [&x, &y]));
    group.bench_function("one read of both inputs", one_read(client, 2 * input.bytes.len()));
}

/// What batch invariance costs, and how a stream's time grows.
fn policies(criterion: &mut Criterion) {
    let lane = Lane::from_env();
    let client = &lane.client;
    let mut group = criterion.benchmark_group("invariance");
    for (shape, axis) in
        [([1, 4096], 1), ([4096, 4096], 1), ([4096, 4095], 1), ([1 << 22, 4], 1), ([4096, 4096], 0)]
    {
        let mut workload = Workload::new(&lane, &case("sum", &shape, &[axis])).unwrap();
        for invariant in [false, true] {
            workload.request.batch_invariant = invariant;
            workload.check().unwrap();
            group.bench_function(format!("{shape:?} over {axis}, {invariant}"), |bencher| {
                bencher.iter(|| complete(client, || workload.call()).unwrap())
            });
        }
    }
    group.finish();

    let batch = vec![1.0f32; 256 * 4096];
    let mut group = criterion.benchmark_group("stream");
    for batches in [10, 100] {
        let stream = || {
            let mut stream = reduce(Var::sample()).axis(0).stream();
            (0..batches)
                .try_for_each(|_| stream.push(client, &upload(client, &batch, [256, 4096])?))?;
            Ok(stream.finish(client).map(drop)?)
        };
        group.bench_function(format!("{batches} batches"), |bencher| {
            bencher.iter(|| complete(client, stream).unwrap())
        });
    }
}

/// Host calls beside ndarray's own methods.
#[cfg(feature = "cpu")]
fn beside_ndarray(criterion: &mut Criterion) {
    use cubefold_kernels::ndarray::{Array1, Array2, Axis};

    let mut group = criterion.benchmark_group("ndarray");
    for (side, axis) in [16, 256, 4096].into_iter().flat_map(|side| [(side, 0), (side, 1)]) {
        let x = Array2::from_shape_fn((side, side), |(row, column)| ((row + column) % 7) as f32);
        let mut pair =
            |name: &str, ours: &dyn Fn() -> Array1<f32>, theirs: &dyn Fn() -> Array1<f32>| {
                assert!(ours().iter().zip(theirs()).all(|(a, b)| (a - b).abs() <= 1e-3 * b));
                for (who, call) in [("cubefold", ours), ("ndarray", theirs)] {
                    let id = format!("{name} of {side} x {side} over {axis}, {who}");
                    group.bench_function(id, |bencher| bencher.iter(call));
                }
            };
        let sums = || reduce(Sum).axis(axis as isize).eval(black_box(&x)).unwrap();
        pair("sum", &sums, &|| black_box(&x).sum_axis(Axis(axis)));
        let variances = || reduce(Var::sample()).axis(axis as isize).eval(black_box(&x)).unwrap();
        pair("var", &variances, &|| black_box(&x).var_axis(Axis(axis), 1.0));
    }
}

#[cfg(not(feature = "cpu"))]
fn beside_ndarray(_: &mut Criterion) {
    println!("SKIP ndarray: host calls need the cpu back end");
}

/// The planner alone, which needs no device.
fn planning(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("planning");
    for (name, case) in [
        ("one pass", case("sum", &[8, 128], &[1])),
        ("two passes", case("mean", &[512, 64, 56, 56], &[0, 2, 3])),
    ] {
        let (request, view, hardware) =
            (case.request().unwrap(), case.view(), Described::H100.hardware());
        group.bench_function(name, |bencher| {
            bencher.iter(|| request.plan_new(&hardware, black_box(&view)).unwrap())
        });
    }
}

criterion_group! {
    name = benches;
    // Short, so that benchmarks that are compared see a shared machine in the same state.
    config = Criterion::default().warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1)).sample_size(20);
    targets = sum, composition, policies, beside_ndarray, planning
}
criterion_main!(benches);
