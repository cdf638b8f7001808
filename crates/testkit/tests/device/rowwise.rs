//! Row ops: folds that are broadcast back over their rows, and the built-in ones.

use cubefold_kernels::{Operand, Strategy};
use cubefold_testkit::number::Number;
use cubefold_testkit::rowwise::ROW_OPS;
use cubefold_testkit::rowwise::trial::{RowTrial, check_all};
use cubefold_testkit::tensor::HostTensor;

use crate::prelude::*;
use crate::{LANE, assert_close, client, floats, has, list, noise, numbers, values};

const INF: f32 = f32::INFINITY;

/// The plan that visits each row in one launch, and the one with a launch for each phase.
fn both_plans() -> [Strategy; 2] {
    [Strategy::default(), Strategy { split: Some(2), ..Strategy::default() }]
}

#[test]
fn random_calls_are_right() {
    let count = std::env::var("CUBEFOLD_ROW_TRIALS").map_or(8, |count| count.parse().unwrap());
    let trials = (0..).map(|seed| RowTrial::random(seed, &LANE.hardware, 40_000, false));
    let trials = trials.filter(|trial| !trial.is_refused(&LANE.hardware)).take(count);
    check_all(trials, &LANE.hardware, |request, input| request.results(&LANE, input, None))
        .unwrap();
}

/// Along a random direction, the loss `sum(grad * output)` changes as each gradient says.
#[test]
fn each_backward_pass_agrees_with_finite_differences() {
    let wide = LANE.hardware.types.contains(dtype::F64);
    let (dtype, step, tolerance) =
        if wide { (dtype::F64, 1e-5, 1e-7) } else { (dtype::F32, 1e-2, 3e-3) };
    for (op, seed) in ROW_OPS.into_iter().flat_map(|op| (1..4).map(move |seed| (op, seed))) {
        let mut trial = RowTrial::dense(op, dtype, &[17 + seed, 5 + 2 * seed], 1, true);
        let args = &mut trial.call.args;
        (args.scale, args.label_smoothing, trial.call.seed) = (Some(0.4), Some(0.1), seed as u32);
        let (mut request, x) = trial.request();
        if let Some(targets) = request.with.get_mut("targets") {
            // A target that is out of range has no loss to differentiate.
            *targets =
                HostTensor::from_fn(targets.view.clone(), |at| Number::Int([0, 4, -100][at % 3]))
                    .into();
        }
        let dot = |a: &HostTensor, b: &HostTensor| -> Vec<f64> {
            a.elements().zip(b.elements()).map(|(a, b)| a.float() * b.float()).collect()
        };
        // A request keeps what it has uploaded, so only copies of this one run.
        let outputs = request.clone().results(&LANE, &x, None).unwrap();
        for (name, gradient) in ["x", "weight", "bias"].into_iter().zip(&outputs[1..]) {
            let turns = noise(gradient.view.buffer_len, 9);
            let direction = HostTensor::from_fn(gradient.view.clone(), |at| {
                Number::Float(f64::from(turns[at]) * 2.0 - 3.0)
            });
            let loss = |by: f64| -> f64 {
                let (mut request, mut x) = (request.clone(), x.clone());
                let mut moved = request.with.get(name).map_or(&x, |it| it.tensor()).clone();
                for at in 0..turns.len() {
                    moved.set(
                        at,
                        Number::Float(moved.get(at).float() + by * direction.get(at).float()),
                    );
                }
                match request.with.get_mut(name) {
                    Some(operand) => *operand = moved.into(),
                    None => x = moved,
                }
                let grad = request.with.remove("grad").unwrap();
                dot(&request.results(&LANE, &x, None).unwrap()[0], grad.tensor()).iter().sum()
            };
            let (measured, terms) =
                ((loss(step) - loss(-step)) / (2.0 * step), dot(gradient, &direction));
            let (claimed, size): (f64, f64) =
                (terms.iter().sum(), terms.iter().map(|it| it.abs()).sum());
            assert!(
                (measured - claimed).abs() < tolerance * size,
                "{op} {name}: {claimed}, not {measured}"
            );
        }
    }
}

/// The distance of each element from the position of its row's largest.
struct FromPeak;

const _: () = {
    use cubefold_kernels::op::prelude::*;

    #[op]
    impl Map for FromPeak {
        const INPUTS: usize = 2;
        const FLOAT: bool = true;

        fn apply(item: &Item) -> Lanes {
            Lanes::cast_from(item.index) - item.input(1)
        }
    }
};

#[test]
fn any_op_broadcasts_through_any_map() -> Result<(), Error> {
    let x = floats(&[1.0, f32::NAN, 3.0, 8.0, 2.0, 4.0, 0.0, 6.0], &[2, 2, 2]);
    let weight = floats(&[1.0, 10.0], &[2]);
    for strategy in both_plans() {
        let centred = reduce((Mean.skip_nan(), Max.skip_nan())).axes([0, 2]).strategy(strategy);
        let y = centred
            .broadcast(map!(|x, w, mean, top| (x - mean) * w + top))
            .run(client(), [&x, &weight])?;
        let y = values(&y);
        assert!(y[1].is_nan());
        assert_close(&[y[0], y[2], y[3], y[5]], &[8.0 / 3.0, 6.75, 45.5, 62.0 / 3.0], 1e-6);

        let peaks = reduce(ArgMax).axes([1, 2]).strategy(strategy).broadcast(FromPeak);
        assert_eq!(values(&peaks.run(client(), &x)?), [-1.0, 0.0, 1.0, 2.0, -3.0, -2.0, -1.0, 0.0]);
    }
    Ok(())
}

#[test]
fn integers_stay_exact() -> Result<(), Error> {
    let x = list(&[2_000_000_001i32, 2_000_000_003]);
    let below = reduce(Max).broadcast(Difference).output_type(dtype::I32).run(client(), &x)?;
    assert_eq!(download::<i32>(client(), &below)?, [-2, 0]);
    Ok(())
}

#[test]
fn a_map_of_elements_broadcasts_its_inputs_and_runs_in_place() -> Result<(), Error> {
    let (data, scale) = (noise(3 * 1001, 1), 0.5);
    let (x, rows) = (floats(&data, &[3, 1001]), floats(&[1.0, 2.0, 4.0], &[3, 1]));
    elementwise(map!([scale] | x, row | x * row * scale)).run_into(client(), [&x, &rows], &x)?;
    let expected: Vec<_> = (0..).zip(&data).map(|(at, x)| x * [0.5, 1.0, 2.0][at / 1001]).collect();
    assert_eq!(values(&x), expected);
    Ok(())
}

#[test]
fn in_place_gives_the_same_bits() -> Result<(), Error> {
    let (shape, weight) = ([40, 36], list(&noise(36, 3)));
    let fresh = |seed| floats(&noise(40 * 36, seed), &shape);
    for strategy in both_plans() {
        let (op, x) = (softmax().strategy(strategy), fresh(1));
        let expected = op.run(client(), &x)?;
        op.run_into(client(), &x, &x)?;
        assert_eq!(values(&x), values(&expected));

        let backward = rms_norm(1e-5).strategy(strategy).weight(&weight).backward();
        let (x, grad, dw) = (fresh(1), fresh(2), list(&[0f32; 36]));
        let expected = backward.run(client(), [&x, &grad])?;
        backward.run_into(client(), [&x, &grad], (&grad, &dw))?;
        assert_eq!((values(&grad), values(&dw)), (values(&expected.0), values(&expected.1)));
    }
    Ok(())
}

#[test]
fn a_norm_gives_its_residual_and_its_statistics() -> Result<(), Error> {
    for strategy in both_plans() {
        let (x, skip) =
            (floats(&[1.0, 2.0, 3e37, 3e37], &[2, 2]), floats(&[1.0, 6.0, 0.0, 0.0], &[2, 2]));
        let (y, mean, inverse) =
            (floats(&[0.0; 4], &[2, 2]), floats(&[0.0; 2], &[2, 1]), floats(&[0.0; 2], &[2, 1]));
        let op = layer_norm(16.0).strategy(strategy).residual(&skip).statistics();
        op.run_into(client(), &x, (&y, &skip, &mean, &inverse))?;
        assert_close(&values(&y), &[-0.6, 0.6, 0.0, 0.0], 1e-6);
        assert_eq!(values(&skip), [2.0, 8.0, 3e37, 3e37]);
        assert_close(&values(&mean), &[5.0, 3e37], 1e-6);
        assert_close(&values(&inverse), &[0.2, 0.25], 1e-6);
    }
    Ok(())
}

#[test]
fn a_norm_is_right_at_both_ends_of_the_range() -> Result<(), Error> {
    let x = floats(&[3e38, -3e38, 1e-30, 3e-30, 0.1, 0.1], &[3, 2]);
    for strategy in both_plans() {
        let run =
            |epsilon| layer_norm(epsilon).strategy(strategy).run(client(), &x).map(|y| values(&y));
        assert_close(&run(0.0)?, &[1.0, -1.0, -1.0, 1.0, 0.0, 0.0], 1e-6);
        assert_close(&run(100.0)?, &[1.0, -1.0, -1e-31, 1e-31, 0.0, 0.0], 1e-6);
    }
    Ok(())
}

#[test]
fn a_scale_beside_huge_logits_and_a_mask_over_nan_are_harmless() -> Result<(), Error> {
    let (x, keep) = (
        list(&[3.3e30, 3.3e30, f32::NAN, -INF]),
        upload(client(), &[true, true, false, true], [4])?,
    );
    for strategy in both_plans() {
        let y = softmax().strategy(strategy).scale(0.3).mask(&keep).run(client(), &x)?;
        assert_eq!(values(&y), [0.5, 0.5, 0.0, 0.0]);
    }
    Ok(())
}

#[test]
fn a_mean_loss_leaves_ignored_rows_out() -> Result<(), Error> {
    let logits = floats(&[0.0, 0.0, f32::NAN, 1.0, 0.0, 100.0], &[3, 2]);
    let (targets, grad) = (list(&[1i32, 7, 0]), floats(&[4.0], &[]));
    for strategy in both_plans() {
        let op = cross_entropy().strategy(strategy).ignore_index(7).mean();
        let loss = op.run(client(), [&logits, &targets])?;
        assert!(loss.shape().is_empty());
        assert_close(&values(&loss), &[(2f64.ln() + 100.0) / 2.0], 1e-6);
        let gradient = op.backward().run(client(), [&logits, &targets, &grad])?;
        assert_close(&values(&gradient), &[1.0, -1.0, 0.0, 0.0, -2.0, 2.0], 1e-6);
    }
    let sum = cross_entropy().ignore_index(7).sum().run(client(), [&logits, &targets])?;
    assert_close(&values(&sum), &[2f64.ln() + 100.0], 1e-6);
    Ok(())
}

#[test]
fn a_target_is_compared_in_all_its_bits() -> Result<(), Error> {
    if has(dtype::I64) {
        let (far, logits) = (1i64 << 32, floats(&[0.0, 50.0].repeat(4), &[4, 2]));
        let op = cross_entropy().ignore_index(-far - 1);
        let loss = values(&op.run(client(), [&logits, &list(&[0, far, -1, -far - 1])])?);
        assert!(
            loss[0] == 50.0 && loss[1].is_nan() && loss[2].is_nan() && loss[3] == 0.0,
            "{loss:?}"
        );
    }
    Ok(())
}

#[test]
fn no_rows_give_gradients_of_zero_and_no_classes_give_nan() -> Result<(), Error> {
    let (none, weight) = (floats(&[], &[0, 3]), list(&[1f32; 3]));
    let (dx, dw) = rms_norm(0.1).weight(&weight).backward().run(client(), [&none, &none])?;
    assert_eq!((&dx.shape()[..], values(&dw)), (&[0, 3][..], vec![0.0; 3]));
    let loss = cross_entropy().axis(0).run(client(), [&none, &list(&[0i32, -100, 1])])?;
    let loss = numbers(&loss);
    assert!(loss[0].is_nan() && loss[1] == 0.0 && loss[2].is_nan(), "{loss:?}");
    Ok(())
}

#[test]
fn an_invariant_row_has_the_same_bits_in_any_batch() -> Result<(), Error> {
    for len in [300, 70_000] {
        let (data, op) = (noise(20 * len, 4), rms_norm(1e-5).batch_invariant());
        let all = values(&op.run(client(), &floats(&data, &[20, len]))?);
        let one = values(&op.run(client(), &floats(&data[17 * len..][..len], &[1, len]))?);
        assert!(one == all[17 * len..][..len], "rows of {len}");
    }
    Ok(())
}

#[test]
fn bad_requests_are_refused_with_nothing_written() {
    let (x, out) = (floats(&[1.0; 6], &[2, 3]), floats(&[7.0; 6], &[2, 3]));
    let (two, targets, larger) =
        (list(&[1f32; 2]), list(&[0i32; 2]), floats(&[0.0; 12], &[2, 2, 3]));
    let argument = |outcome| matches!(outcome, Err(Error::BadArgument { .. }));
    assert!(argument(layer_norm(-1e-5).run_into(client(), &x, &out)));
    assert!(argument(rms_norm(f64::NAN).run_into(client(), &x, &out)));
    assert!(argument(softmax().scale(1e39).run_into(client(), &x, &out)));
    assert!(argument(cross_entropy().label_smoothing(1.5).run_into(
        client(),
        [&x, &targets],
        &two
    )));

    let unfit =
        |outcome| matches!(outcome, Err(Error::Broadcast { operand: Operand::Input(1), .. }));
    assert!(unfit(rms_norm(0.0).weight(&two).run_into(client(), &x, &out)));
    assert!(unfit(softmax().mask(&larger).run_into(client(), &x, &out)));
    assert!(unfit(cross_entropy().axis(0).run(client(), [&x, &targets]).map(drop)));

    let error = |outcome: Result<TensorHandle, Error>| outcome.map(drop).unwrap_err();
    assert!(matches!(error(cross_entropy().run(client(), [&x, &two])), Error::IntegersOnly { .. }));
    assert!(matches!(
        error(cross_entropy().axes([0, 1]).run(client(), [&x, &targets])),
        Error::OneAxis { .. }
    ));
    assert!(matches!(error(softmax().run(client(), &targets)), Error::FloatOnly { .. }));
    assert!(matches!(
        error(softmax().mask(&[0f32; 3]).run(client(), &x)),
        Error::ForeignTensor { .. }
    ));
    assert!(matches!(
        error(rms_norm(0.0).weight(&x).weight(&x).run(client(), &x)),
        Error::Unsupported { .. }
    ));
    assert!(matches!(
        error(reduce(MinMax).broadcast(Product).run(client(), &x)),
        Error::OperandCount { .. }
    ));

    let transposed = TensorHandle::new(out.handle.clone(), [2, 3], [1, 2], dtype::F32);
    assert!(matches!(softmax().run_into(client(), &out, &transposed), Err(Error::Overlap { .. })));
    let shared = cross_entropy().backward().run_into(client(), [&x, &targets, &two], &larger);
    assert!(matches!(shared, Err(Error::OutputShape { .. })));
    assert_eq!((values(&out), values(&two)), (vec![7.0; 6], vec![1.0; 2]));
}

#[test]
fn small_probabilities_keep_their_relative_accuracy() -> Result<(), Error> {
    for (dtype, bound) in
        [(dtype::F32, 1e-5), (dtype::F64, 3e-14)].into_iter().filter(|it| has(it.0))
    {
        let logits: Vec<_> =
            noise(1 << 16, 5).iter().flat_map(|it| [0.0, 87.0 * (1.0 - it)]).collect();
        let p = softmax().output_type(dtype).run(client(), &floats(&logits, &[1 << 16, 2]))?;
        let error = |(p, logits): (&[f64], &[f32])| {
            (p[1] * (1.0 + f64::from(-logits[1]).exp()) - 1.0).abs()
        };
        let worst = numbers(&p).chunks(2).zip(logits.chunks(2)).map(error).max_by(f64::total_cmp);
        println!("the greatest relative error in {dtype} is {:.1e}", worst.unwrap());
        assert!(worst.unwrap() < bound);
    }
    Ok(())
}

#[test]
fn elements_round_to_the_nearest_even_bf16() -> Result<(), Error> {
    if has(dtype::BF16) {
        let ties = [0x3f80_8000, 0x3f81_8000, 0x7f7f_ffff, 0xff80_0000, 0x8000_0000, 0x0041_8000];
        let data: Vec<_> = ties.map(f32::from_bits).into_iter().chain(noise(58, 1)).collect();
        let y = elementwise(map!(|x| x)).output_type(dtype::BF16).run(client(), &list(&data))?;
        let expected: Vec<_> = data.iter().map(|&x| half::bf16::from_f32(x).to_f64()).collect();
        assert_eq!(numbers(&y), expected);
    }
    Ok(())
}
