//! What every row op should return, computed plainly in `f64`, and how far it may be from that.

use anyhow::{Result, ensure};
use cubecl::ir::ElemType;
use cubefold_kernels::dtype::{self, F64};
use cubefold_reduce::plan::View;

use crate::number::Number;
use crate::ops::Request;
use crate::reference::{accurate_sum, near, partition};
use crate::tensor::HostTensor;

/// An exact value, and the error that it may have.
type Bounded = (f64, f64);

/// A view that is broadcast to the input's shape, as rows.
struct Rows {
    starts: Vec<usize>,
    /// The distance from the start of a row to each of its elements, which may wrap.
    steps: Vec<usize>,
}

impl Rows {
    /// A view with a value `per_row` lacks the reduced axis.
    fn new(view: &View, shape: &[usize], reduced: &[bool], per_row: bool) -> Self {
        let mut strides = vec![0; shape.len()];
        let axes = (0..shape.len()).rev().filter(|&axis| !(per_row && reduced[axis]));
        for (axis, own) in axes.zip((0..view.shape.len()).rev()) {
            strides[axis] = if view.shape[own] == 1 { 0 } else { view.strides[own] };
        }
        let whole = View { shape: shape.into(), strides: strides[..].into(), ..view.clone() };
        let (rows, row) = partition(&whole, reduced);
        let steps = row.offsets().map(|offset| offset.wrapping_sub(row.offset)).collect();
        Self { starts: rows.offsets().collect(), steps }
    }

    fn offsets(&self, row: usize) -> impl Iterator<Item = usize> {
        self.steps.iter().map(move |&step| self.starts[row].wrapping_add(step))
    }
}

/// The values of one row in each tensor. An operand that is absent is empty.
#[derive(Default)]
struct Row {
    x: Vec<f64>,
    /// What the forward pass gave.
    y: Vec<f64>,
    grad: Vec<f64>,
    /// The mask, the weight or the target.
    operand: Vec<f64>,
    bias: Vec<f64>,
}

/// The relative error of one operation in the accumulator's type, and of a whole sum.
#[derive(Clone, Copy)]
struct Precision {
    step: f64,
    sum: f64,
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let len = values.len() as f64;
    accurate_sum(values) / len
}

/// Each logit less the largest, and the logarithm of the sum of their exponentials.
fn log_partition(logits: &[f64]) -> (Vec<f64>, f64) {
    let peak = logits.iter().copied().fold(f64::MIN, f64::max);
    let gaps: Vec<_> = logits.iter().map(|logit| logit - peak).collect();
    let sum = accurate_sum(gaps.iter().map(|gap| gap.exp()));
    (gaps, if sum == 0.0 { 0.0 } else { sum.ln() })
}

fn softmax(request: &Request, row: &Row, precision: Precision) -> Vec<Vec<Bounded>> {
    let (scale, log) = (request.args.scale(), request.name == "log_softmax");
    let is_added = request.with.get("mask").is_some_and(|mask| mask.view.dtype.is_float());
    let logit = |(at, x): (usize, &f64)| match row.operand.get(at) {
        Some(mask) if is_added => x * scale + mask,
        Some(0.0) => f64::NEG_INFINITY,
        _ => x * scale,
    };
    let logits: Vec<_> = row.x.iter().enumerate().map(logit).collect();
    let (gaps, log_sum) = log_partition(&logits);
    // A logit that is computed is rounded, and so is the largest.
    let rounded = f64::from(is_added || scale != 1.0) * 4.0 * precision.step;
    let result = |(gap, logit): (&f64, &f64)| {
        let error =
            precision.sum + 2.0 * precision.step * gap.abs() + rounded * (logit.abs() + gap.abs());
        match (gap - log_sum, log) {
            (value, true) => (value, error),
            (value, false) => (value.exp(), value.exp() * error),
        }
    };
    let forward = gaps.iter().zip(&logits).map(result).collect();

    let pairs = || row.y.iter().zip(&row.grad);
    let terms = || pairs().map(|(y, g)| if log { *g } else { y * g });
    let (sum, size) = (accurate_sum(terms()), accurate_sum(terms().map(f64::abs)));
    let gradient = |(y, g): (&f64, &f64)| {
        let (own, share) = if log { (*g, y.exp()) } else { (y * g, *y) };
        let error = 2.0 * precision.sum * (own.abs() + share * size);
        ((own - share * sum) * scale, error * scale.abs())
    };
    vec![forward, pairs().map(gradient).collect()]
}

fn cross_entropy(request: &Request, row: &Row, precision: Precision) -> Vec<Vec<Bounded>> {
    let (target, spread, len) = (row.operand[0], request.args.label_smoothing(), row.x.len());
    let constant = |value| vec![vec![(value, 0.0); len]; 2];
    if target == request.args.ignore_index() as f64 {
        return constant(0.0);
    } else if !(0.0..len as f64).contains(&target) {
        return constant(f64::NAN);
    }
    let (gaps, log_sum) = log_partition(&row.x);
    let smoothed = if spread > 0.0 { spread * mean(gaps.iter().copied()) } else { 0.0 };
    let loss = log_sum - (1.0 - spread) * gaps[target as usize] - smoothed;
    let gradient = |(at, (gap, g)): (usize, (&f64, &f64))| {
        let aim = f64::from(at == target as usize) * (1.0 - spread) + spread / len as f64;
        let p = (gap - log_sum).exp();
        let error = precision.sum * (p + aim) + 2.0 * precision.step * p * gap.abs().min(1e3);
        ((p - aim) * g, error * g.abs())
    };
    let gradients = gaps.iter().zip(&row.grad).enumerate().map(gradient).collect();
    vec![vec![(loss, precision.sum * (1.0 + loss)); len], gradients]
}

/// The output, the gradient of the input, and the terms of those of the weight and the bias.
fn norm(request: &Request, row: &Row, precision: Precision) -> Vec<Vec<Bounded>> {
    let centered = f64::from(request.name == "layer_norm");
    let centre = |values: Vec<f64>| {
        let mean = if centered == 0.0 { 0.0 } else { mean(values.iter().copied()) };
        values.into_iter().map(|value| value - mean).collect::<Vec<_>>()
    };
    // The second time removes the rounding of the first mean.
    let deviations = centre(centre(row.x.clone()));
    let inverse =
        (mean(deviations.iter().map(|it| it * it)) + request.args.epsilon()).sqrt().recip();
    let standard: Vec<_> = deviations.iter().map(|deviation| deviation * inverse).collect();
    let reach = centered * mean(standard.iter().map(|it| it.abs()));
    let size = |at: usize| standard[at].abs() + reach;
    let weight = |at: usize| row.operand.get(at).copied().unwrap_or(1.0);
    let forward = |at: usize| {
        let bias = row.bias.get(at).copied().unwrap_or(0.0);
        let error = precision.sum * size(at) * weight(at).abs() + precision.step * bias.abs();
        (standard[at] * weight(at) + bias, error)
    };

    let (each, pulled) = (|| 0..row.grad.len(), |at: usize| row.grad[at] * weight(at));
    let (level, slope) =
        (mean(each().map(pulled)), mean(each().map(|at| pulled(at) * standard[at])));
    let level_size = mean(each().map(|at| pulled(at).abs()));
    let slope_size = mean(each().map(|at| pulled(at).abs() * size(at)));
    let gradient = |at: usize| {
        let sizes = pulled(at).abs() + centered * level_size + size(at) * slope_size;
        let level = if centered == 0.0 { 0.0 } else { level };
        (
            (pulled(at) - level - standard[at] * slope) * inverse,
            2.0 * precision.sum * sizes * inverse,
        )
    };
    let term = |at: usize, factor: f64, size: f64| {
        (row.grad[at] * factor, 2.0 * precision.sum * row.grad[at].abs() * size)
    };
    let mut all = vec![(0..standard.len()).map(forward).collect(), each().map(gradient).collect()];
    all.extend(
        row.operand.first().map(|_| each().map(|at| term(at, standard[at], size(at))).collect()),
    );
    all.extend(row.bias.first().map(|_| each().map(|at| term(at, 1.0, 1.0)).collect()));
    all
}

/// The shape and the type of each output of `request` on `x`.
fn described(request: &Request, x: &View, reduced: &[bool]) -> Vec<(Vec<usize>, ElemType)> {
    let (shape, dtype) = (x.shape.to_vec(), dtype::of_result(x.dtype));
    let kept = shape.iter().zip(reduced).filter(|axis| !axis.1).map(|axis| *axis.0);
    let first = if request.name == "cross_entropy" { kept.collect() } else { shape.clone() };
    let mut all = vec![(first, dtype)];
    if request.with.contains_key("grad") {
        let operands = ["weight", "bias"].into_iter().filter_map(|name| request.with.get(name));
        all.push((shape, dtype));
        all.extend(operands.map(|it| (it.view.shape.to_vec(), it.view.dtype)));
    }
    all
}

/// Checks every element of the `outputs` of `request` on `input`, which has elements.
pub fn check(request: &Request, input: &HostTensor, outputs: &[HostTensor]) -> Result<()> {
    let (shape, reduced) = (&input.view.shape[..], request.reduced(input.view.shape.len()));
    let got: Vec<_> = outputs.iter().map(|it| (it.view.shape.to_vec(), it.view.dtype)).collect();
    let expected = described(request, &input.view, &reduced);
    ensure!(got == expected, "the outputs are {got:?}, expected {expected:?}");

    let is_loss = request.name == "cross_entropy";
    let rows = |tensor: &HostTensor, per_row| Rows::new(&tensor.view, shape, &reduced, per_row);
    let named =
        |names: &[&str]| names.iter().find_map(|&name| Some(request.with.get(name)?.tensor()));
    let y = Some(&outputs[0]).filter(|_| request.name.ends_with("softmax") && outputs.len() > 1);
    let sources =
        [Some(input), y, named(&["grad"]), named(&["mask", "weight", "targets"]), named(&["bias"])];
    let sources: Vec<_> =
        (0..).zip(sources).map(|(at, it)| it.map(|it| (it, rows(it, is_loss && at > 0)))).collect();
    let sinks: Vec<_> = (0..).zip(outputs).map(|(at, it)| rows(it, is_loss && at == 0)).collect();
    let precision = match input.view.dtype {
        F64 => Precision { step: f64::EPSILON, sum: 2e-14 },
        _ => Precision { step: f32::EPSILON.into(), sum: 3e-6 },
    };
    let compare = |output: usize, offset: usize, (value, error): Bounded| {
        let (got, dtype) = (outputs[output].get(offset), outputs[output].view.dtype);
        // A value that is infinite or exactly 0 has no error.
        let error = if error.is_finite() { error } else { 0.0 };
        let right = near(value, error).admits(got, dtype)
            && (value != 0.0 || error > 0.0 || got == Number::Float(0.0));
        ensure!(right, "output {output}[{offset}] is {got:?}, expected {value} within {error}");
        Ok(())
    };

    let mut totals: Vec<_> =
        outputs.iter().skip(2).map(|it| vec![(0.0, 0.0); it.view.buffer_len]).collect();
    for at in 0..sinks[0].starts.len() {
        let [x, y, grad, operand, bias] = std::array::from_fn(|source| {
            let values = |(tensor, rows): &(&HostTensor, Rows)| {
                rows.offsets(at).map(|offset| tensor.get(offset).float()).collect()
            };
            sources[source].as_ref().map_or_else(Vec::new, values)
        });
        let formula = match request.name.as_str() {
            "cross_entropy" => cross_entropy,
            "layer_norm" | "rms_norm" => norm,
            _ => softmax,
        };
        let results = formula(request, &Row { x, y, grad, operand, bias }, precision);
        for (output, (sink, values)) in sinks.iter().zip(results).enumerate() {
            for (offset, value) in sink.offsets(at).zip(values) {
                match output.checked_sub(2).map(|total| &mut totals[total][offset]) {
                    Some(total) => *total = (total.0 + value.0, total.1 + value.1),
                    None => compare(output, offset, value)?,
                }
            }
        }
    }
    for (output, totals) in (2..).zip(totals) {
        totals.into_iter().enumerate().try_for_each(|(at, total)| compare(output, at, total))?;
    }
    Ok(())
}
