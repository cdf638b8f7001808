//! Bad requests by the thousand.

use cubecl::ir::ElemType;
use cubefold_kernels::Operand::{Input, Output};
use cubefold_testkit::case::hash;
use cubefold_testkit::ops::{self, Args, Request, Target};

use crate::prelude::*;
use crate::{LANE, floats, values};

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

/// A type that cubefold reads on no device.
const UNSUPPORTED: ElemType = ElemType::Float(cubecl::ir::FloatKind::UE8M0);

#[test]
fn bad_requests_are_refused_and_write_nothing() {
    let (input, marked) = (floats(&[1.0; 24], &[4, 6]), floats(&[7.0; 64], &[64]));
    let lacking =
        dtype::ALL.into_iter().find(|&it| it.size() <= 4 && !LANE.hardware.types.contains(it));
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
        macro_rules! kind {
            ($error:pat) => {
                |error: &Error| matches!(error, $error)
            };
        }
        let fault = roll(18);
        let expected: fn(&Error) -> bool = match fault {
            0 => {
                request.axes = Some(vec![[2, -3, isize::MAX, isize::MIN][roll(4)]]);
                kind!(Error::AxisOutOfRange { .. })
            }
            1 => {
                request.axes = Some(vec![1, -1]);
                kind!(Error::DuplicateAxis { axis: 1 })
            }
            2 => {
                x.metadata.strides[roll(2)] = large;
                kind!(Error::OutOfBounds { operand: Input(0), .. })
            }
            3 => {
                x.metadata.shape[1] = large;
                kind!(Error::OutOfBounds { operand: Input(0), .. })
            }
            4 => {
                x.handle.offset_start = Some([4, large as u64 & !3][roll(2)]);
                kind!(Error::OutOfBounds { operand: Input(0), .. })
            }
            5 => {
                (x.metadata.shape[1], x.handle.offset_start) = (3, Some(1 + roll(3) as u64));
                kind!(Error::Misaligned { operand: Input(0), .. })
            }
            6 => {
                x.metadata.strides = vec![1; [0, 1, 3, 40][roll(4)]].into();
                kind!(Error::StrideCount { operand: Input(0), .. })
            }
            7 => {
                (x.metadata.shape[1], x.metadata.strides[1]) = (WILD[7 + roll(3)], 0);
                kind!(Error::TooLarge { .. })
            }
            8 => {
                x.dtype = UNSUPPORTED;
                kind!(Error::UnsupportedType { .. })
            }
            9 => {
                outputs[out].metadata.shape[0] = [0, 1, 3][roll(3)];
                kind!(Error::OutputShape { .. })
            }
            10 => {
                outputs[out].metadata.strides[0] = 0;
                kind!(Error::SelfOverlap { .. })
            }
            11 => {
                outputs[out].metadata.strides[0] = large;
                kind!(Error::OutOfBounds { operand: Output(_), .. })
            }
            12 => {
                outputs[out].handle = input.handle.clone().offset_start(4 * roll(16) as u64);
                kind!(Error::Overlap { other: Input(0), .. })
            }
            13 => {
                outputs[out].handle.offset_start = Some([252, large as u64 & !3][roll(2)]);
                kind!(Error::OutOfBounds { operand: Output(_), .. })
            }
            14 => {
                outputs[out].dtype = lacking.unwrap_or(UNSUPPORTED);
                kind!(Error::UnsupportedType { .. })
            }
            15 if ops::FOLDS.contains(&&*request.name) => {
                request.offsets = Some([[3, 2], [-1, 2], [0, 7], [0, i64::MAX]][roll(4)].into());
                kind!(Error::BadOffset { .. })
            }
            16 if request.name == "kth" || request.name == "top_k" => {
                let args = Args { k: Some([-1, 7, i64::MAX][roll(3)]), ..Args::default() };
                request = Request::new(&request.name, args).unwrap();
                request.axes = Some(vec![1]);
                kind!(Error::KOutOfRange { .. })
            }
            _ => {
                request.strategy.split = Some(0);
                kind!(Error::Strategy { .. })
            }
        };
        let outcome = request.run(&LANE, &x, Target::Into(&outputs));
        let name = &request.name;
        let refused = outcome.as_ref().is_err_and(expected);
        assert!(refused, "request {number}, `{name}` with fault {fault}, gave {outcome:?}");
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
