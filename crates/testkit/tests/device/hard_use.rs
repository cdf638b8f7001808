//! Bad requests by the thousand, a device that fails, and threads.

use cubefold_kernels::op::prelude::*;
use cubefold_kernels::prelude::*;
use cubefold_testkit::case::hash;
use cubefold_testkit::ops::{self, Args, Request, Target};
use cubefold_testkit::trial::Trial;

use crate::{LANE, check, client, floats, values};

const WILD: [usize; 10] =
    [0, 1, 2, 7, 1 << 20, 1 << 31, (1 << 32) + 1, 1 << 40, usize::MAX / 2 + 1, usize::MAX];

fn request(roll: &mut impl FnMut(usize) -> usize) -> Request {
    let (name, k) = match roll(4) {
        0 => ["top_k", "kth", "median"].map(|name| (name, Some(2)))[roll(3)],
        _ => (ops::FOLDS[roll(ops::FOLDS.len())], None),
    };
    Request::new(name, Args { k, correction: Some(1.0), ..Args::default() }).unwrap()
}

fn dice() -> impl FnMut(usize) -> usize {
    let mut rolls = 0;
    move |end| {
        rolls += 1;
        hash(rolls, 9) as usize % end
    }
}

#[test]
fn bad_requests_are_refused_and_write_nothing() {
    let (input, marked) = (floats(&[1.0; 24], &[4, 6]), floats(&[7.0; 64], &[64]));
    let lacking = dtype::ALL.into_iter().find(|&dtype| !LANE.hardware.types.contains(dtype));
    let mut roll = dice();
    for number in 0..100_000 {
        // A good request, which then gets one fault.
        let mut request = request(&mut roll);
        request.axes = Some(vec![1]);
        let view = cubefold_reduce::plan::View::dense(dtype::F32, &[4, 6]);
        let planned = request.plan_new(&LANE.hardware, &view).unwrap().outputs;
        let place = |(at, view): (u64, &cubefold_reduce::plan::View)| {
            let handle = marked.handle.clone().offset_start(128 * at);
            TensorHandle::new(handle, view.shape.clone(), view.strides.clone(), view.dtype)
        };
        let (mut x, mut outputs): (_, Vec<_>) =
            (input.clone(), (0..).zip(&planned).map(place).collect());
        let (large, out) = (WILD[4 + roll(6)], roll(outputs.len()));
        let fault = roll(16);
        match fault {
            0 => request.axes = Some(vec![[2, -3, isize::MAX, isize::MIN][roll(4)]]),
            1 => request.axes = Some(vec![1, -1]),
            2 => x.metadata.strides[roll(2)] = large,
            3 => x.metadata.shape[roll(2)] = large,
            4 => x.handle.offset_start = Some([1, 2, 4, large as u64][roll(4)]),
            5 => x.metadata.strides = vec![1; [0, 1, 3, 40][roll(4)]].into(),
            6 => {
                (x.metadata.shape, x.metadata.strides) =
                    ([large, large, 1 << 20].into(), [0, 0, 0].into())
            }
            7 => x.dtype = lacking.unwrap_or(ElemType::Bool),
            8 => outputs[out].metadata.shape[roll(2)] = [0, 3, large][roll(3)],
            9 => outputs[out].metadata.strides[0] = [0, large][roll(2)],
            10 => outputs[out].handle = input.handle.clone().offset_start(4 * roll(16) as u64),
            11 => outputs[out].handle.offset_start = Some([254, 252, large as u64][roll(3)]),
            12 => outputs[out].dtype = lacking.unwrap_or(ElemType::Bool),
            13 => {
                request.offsets = Some(
                    [vec![], vec![3, 2], vec![-1, 2], vec![0, 7], vec![0, i64::MAX]][roll(5)]
                        .clone(),
                )
            }
            14 => request.strategy.split = Some(0),
            _ => {
                let k = [-1, 7, i64::MAX][roll(3)];
                request =
                    Request::new(["top_k", "kth"][roll(2)], Args { k: Some(k), ..Args::default() })
                        .unwrap();
                (request.axes, outputs) = (Some(vec![1]), vec![marked.clone(), marked.clone()]);
            }
        }
        let outcome = request.run(&LANE, &x, Target::Into(&outputs));
        assert!(outcome.is_err(), "request {number}, `{}` with fault {fault}, ran", request.name);
    }
    assert_eq!((values(&marked), values(&input)), (vec![7.0; 64], vec![1.0; 24]));
}

#[test]
fn planning_wild_views_never_panics() {
    let (mut roll, mut planned) = (dice(), 0);
    for _ in 0..100_000 {
        let mut request = request(&mut roll);
        let rank = [0, 1, 1, 2, 2, 3, 5, 70][roll(8)];
        let mut wild = |_| WILD[roll(WILD.len()).min(roll(WILD.len()))];
        let (shape, strides): (Vec<_>, Vec<_>) =
            ((0..rank).map(&mut wild).collect(), (0..rank).map(&mut wild).collect());
        let (offset, dtype) = (wild(0), dtype::ALL[roll(12)]);
        let view = cubefold_reduce::plan::View {
            dtype,
            shape: shape.into(),
            strides: strides.into(),
            offset,
            buffer_len: 1 << 42,
        };
        request.axes = Some((0..roll(3)).map(|_| roll(7) as isize - 3).collect());
        request.offsets = (roll(5) == 0).then(|| vec![0, 0, WILD[roll(8)] as i64]);
        request.batch_invariant = roll(9) == 0;
        if let Ok(plan) = request.plan_new(&LANE.hardware, &view) {
            cubefold_testkit::simulate::check_limits(&plan, &LANE.hardware).unwrap();
            planned += 1;
        }
    }
    assert!(planned > 5000, "only {planned} views were planned");
}

/// Its code gives two outputs, and its signature one.
struct Miscounted;

impl Op for Miscounted {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::float("miscounted", types))
    }
}

#[cube]
impl Fold for Miscounted {
    fn identity() -> State {
        State::of(number(0.0))
    }

    fn lift(item: &Item) -> State {
        State::of(item.value())
    }

    fn combine(a: &State, b: &State) -> State {
        State::of(a.value(0usize) + b.value(0usize))
    }

    fn finish(state: &State, _count: Indices) -> State {
        state.and(number(0.0))
    }
}

#[test]
fn a_kernel_that_cannot_compile_is_an_error_and_the_client_goes_on() {
    let (x, stale) = (floats(&[1.0, 2.0], &[2]), floats(&[7.0], &[1]));
    let fresh =
        reduce(Miscounted).run(client(), &x).and_then(|output| download::<f32>(client(), &output));
    assert!(matches!(fresh, Err(Error::Device { .. })), "{fresh:?}");
    let given = reduce(Miscounted)
        .run_into(client(), &x, &stale)
        .and_then(|()| download::<f32>(client(), &stale));
    assert!(matches!(given, Err(Error::Device { .. })), "{given:?}");
    assert_eq!(values(&reduce(Sum).run(client(), &x).unwrap()), [3.0]);
}

#[test]
fn a_failed_allocation_is_an_error_and_the_client_goes_on() {
    let lost = TensorHandle::new_contiguous([4], client().empty(1 << 46), dtype::F32);
    let total =
        reduce(Sum).run(client(), &lost).and_then(|output| download::<f32>(client(), &output));
    assert!(matches!(total, Err(Error::Device { .. } | Error::TooLarge { .. })), "{total:?}");
    assert_eq!(values(&reduce(Sum).run(client(), &floats(&[1.0, 2.0], &[2])).unwrap()), [3.0]);
}

#[test]
fn eight_threads_share_a_client() {
    std::thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || {
                for round in 0..30 {
                    let (op, k) = [("sum", None), ("argmax", None), ("top_k", Some(20))][round % 3];
                    let (args, seed) = (Args { k, ..Args::default() }, 30 * thread + round as u32);
                    check(&Trial {
                        args,
                        seed,
                        ..Trial::dense(op, dtype::F32, &[3, 20_000], &[1])
                    });
                }
            });
        }
    });
}
