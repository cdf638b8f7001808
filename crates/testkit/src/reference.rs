//! What every op should return, computed plainly in `f64` and `i128`.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use cubecl::ir::ElemType;
use cubefold_kernels::dtype::{BF16, F16, F64, greatest};
use cubefold_reduce::plan::View;

use crate::number::Number;
use crate::ops::{Request, gives_index};
use crate::rowwise;
use crate::tensor::HostTensor;
use crate::{matrix_product, scan_reference};

/// An exact result, and how far a float may be from it before it is rounded to the output type.
#[derive(Clone, Copy, Debug)]
pub struct Expected {
    pub value: Number,
    pub error: f64,
}

fn exact(value: Number) -> Expected {
    Expected { value, error: 0.0 }
}

pub(crate) fn near(value: f64, error: f64) -> Expected {
    // Arithmetic may flush subnormals, so no computed result is held to be exact.
    Expected { value: Number::Float(value), error: error.max(f64::MIN_POSITIVE) }
}

fn relative(value: f64, share: f64) -> Expected {
    near(value, share * value.abs())
}

impl Expected {
    /// Whether `got`, of type `dtype`, is right.
    pub fn admits(self, got: Number, dtype: ElemType) -> bool {
        let rounded = self.value.stored_as(dtype);
        if self.error == 0.0 {
            return got.matches(rounded, 0.0);
        }
        let (relative, least) = match dtype {
            F16 => (2f64.powi(-11), 2f64.powi(-14)),
            BF16 => (2f64.powi(-8), f32::MIN_POSITIVE.into()),
            F64 => (f64::EPSILON, f64::MIN_POSITIVE),
            _ => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        };
        let tolerance = self.error + relative * self.value.float().abs() + least;
        got.matches(rounded, 0.0) || got.matches(self.value, tolerance)
    }
}

/// A sum whose own error is far below that of the kernels.
pub(crate) fn accurate_sum(values: impl Iterator<Item = f64>) -> f64 {
    let (mut sum, mut lost) = (0.0f64, 0.0);
    for value in values {
        let next = sum + value;
        lost += if sum.abs() >= value.abs() { sum - next + value } else { value - next + sum };
        sum = next;
    }
    if sum.is_finite() { sum + lost } else { sum }
}

/// The normal number `value` as a factor from 1 to 2, with its sign, and a power of two.
fn split(value: f64) -> (f64, f64) {
    let power = f64::from_bits(value.to_bits() & f64::INFINITY.to_bits());
    (value / power, power)
}

/// A product that leaves the range of `f64` only at the end.
fn wide_product(values: impl Iterator<Item = f64>) -> f64 {
    let (mut product, mut exponent) = (1.0, 0i64);
    let mut normalised = |value: f64| {
        let (factor, power) = if value.is_normal() { split(value) } else { (value, 1.0) };
        exponent += power.log2() as i64;
        factor
    };
    for value in values {
        let factor = normalised(value);
        product = normalised(product * factor);
    }
    let exponent = exponent.clamp(-2000, 2000) as i32;
    product * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
}

/// The first NaN, or else the first element that no other beats.
fn first_best(elements: &[Number], largest: bool) -> (Expected, Expected) {
    let beats = |a: Number, b: Number| match (a, b) {
        (Number::Int(a), Number::Int(b)) => a != b && (a > b) == largest,
        _ if a.is_nan() || b.is_nan() => !b.is_nan(),
        _ => a != b && (a.float() > b.float()) == largest,
    };
    let at = (0..elements.len())
        .reduce(|best, at| if beats(elements[at], elements[best]) { at } else { best });
    let at = at.expect("an op that selects is given elements");
    (exact(elements[at]), exact(Number::Int(at as i128)))
}

/// The results of `request` along the reduced axis, for the `elements` along it. Each starts
/// from its entry in `olds`, if that has any.
fn results(
    request: &Request,
    dtype: ElemType,
    elements: &[Number],
    olds: &[Number],
) -> Vec<Vec<Expected>> {
    let onto = |old: Number, elements: &[Number]| {
        // An old value stands for an element that contributes as much.
        let old =
            if request.name == "sum_squares" { Number::Float(old.float().sqrt()) } else { old };
        cell(request, dtype, &[&[old], elements].concat())
    };
    let k = request.args.k.unwrap_or(0) as usize;
    let picked = |&at: &usize| vec![exact(elements[at]), exact(Number::Int(at as i128))];
    match (request.name.as_str(), &request.offsets) {
        ("top_k", _) => {
            ordered(elements, request.args.largest != Some(false))[..k].iter().map(picked).collect()
        }
        ("kth", _) => vec![picked(&ordered(elements, false)[k - 1])],
        ("median", _) => {
            let middle = || ordered(elements, false)[(elements.len() - 1) / 2];
            vec![picked(&elements.iter().position(|it| it.is_nan()).unwrap_or_else(middle))]
        }
        (_, Some(offsets)) => {
            let ranges = offsets.windows(2).map(|pair| pair[0] as usize..pair[1] as usize);
            let each = |(at, range): (usize, Range<usize>)| match olds.get(at) {
                Some(&old) => onto(old, &elements[range]),
                None => segment(request, dtype, elements, range),
            };
            ranges.enumerate().map(each).collect()
        }
        (_, None) => vec![
            olds.first().map_or_else(|| cell(request, dtype, elements), |&old| onto(old, elements)),
        ],
    }
}

/// The positions of `elements` in a stable order, where NaN is greatest.
fn ordered(elements: &[Number], descending: bool) -> Vec<usize> {
    let compare = |a: Number, b: Number| match (a, b) {
        (Number::Int(a), Number::Int(b)) => a.cmp(&b),
        _ => a.float().partial_cmp(&b.float()).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())),
    };
    let mut order: Vec<_> = elements.iter().copied().zip(0..).collect();
    order.sort_by(|a, b| if descending { compare(b.0, a.0) } else { compare(a.0, b.0) });
    order.into_iter().map(|(_, at)| at).collect()
}

/// The outputs of `request` for the segment `range` of an axis of `elements`.
pub fn segment(
    request: &Request,
    dtype: ElemType,
    elements: &[Number],
    range: Range<usize>,
) -> Vec<Expected> {
    let name = request.name.as_str();
    let identity = match (dtype.is_float(), name.starts_with("max") || name == "argmax") {
        (true, largest) => Number::Float(if largest { f64::NEG_INFINITY } else { f64::INFINITY }),
        (false, largest) => {
            let least = if dtype.is_signed_int() { -1 << (dtype.size_bits() - 1) } else { 0 };
            Number::Int(if largest { least } else { greatest(dtype).into() })
        }
    };
    let selects = name.contains("min") || name.contains("max");
    let mut outputs = match name {
        _ if !range.is_empty() || !selects || request.args.skip_nan => {
            cell(request, dtype, &elements[range.clone()])
        }
        "max_abs" => vec![exact(Number::Int(0).stored_as(dtype))],
        "min_max" => {
            let other = if dtype.is_float() {
                Number::Float(-identity.float())
            } else {
                Number::Int(!identity.int()).stored_as(dtype)
            };
            vec![exact(identity), exact(other)]
        }
        _ => cell(request, dtype, &[identity]),
    };
    if gives_index(name) {
        let at = outputs.last_mut().expect("an op has an output");
        let all_skipped =
            request.args.skip_nan && elements[range.clone()].iter().all(|it| it.is_nan());
        at.value = Number::Int(match (range.is_empty(), all_skipped) {
            (true, _) => elements.len() as i128,
            (false, true) => range.start as i128,
            (false, false) => range.start as i128 + at.value.int(),
        });
    }
    outputs
}

/// The outputs of `request` for the elements of one cell, which are of type `dtype`.
pub fn cell(request: &Request, dtype: ElemType, elements: &[Number]) -> Vec<Expected> {
    if !request.args.skip_nan {
        return of_all(request, dtype, elements);
    }
    let (positions, present): (Vec<_>, Vec<_>) =
        (0..).zip(elements).filter(|(_, it)| !it.is_nan()).unzip();
    let name = request.name.as_str();
    let selects = name.contains("min") || name.contains("max");
    let stand_in = [Number::Float(f64::NAN).stored_as(dtype)];
    let mut outputs =
        of_all(request, dtype, if selects && present.is_empty() { &stand_in } else { &present });
    if gives_index(name) {
        let at = outputs.last_mut().expect("an op has an output");
        at.value = Number::Int(positions.get(at.value.int() as usize).copied().unwrap_or(0));
    }
    outputs
}

fn of_all(request: &Request, dtype: ElemType, elements: &[Number]) -> Vec<Expected> {
    // The promised bound on a sum, as a share of the sum of magnitudes.
    let accuracy = if dtype == F64 { 2e-6 * 2f64.powi(-29) } else { 2e-6 };
    let floats = || elements.iter().map(|element| element.float());
    let ints = || elements.iter().map(|element| element.int());
    let flag = |flag: bool| exact(Number::Int(flag.into()));
    let count = elements.len() as f64;
    let sum = || (accurate_sum(floats()), floats().map(|it| accuracy * it.abs()).sum::<f64>());
    // Statistics are taken in units of a power of two near the largest element, so that they fit.
    let largest = floats().map(f64::abs).filter(|it| it.is_normal()).reduce(f64::max);
    let unit = largest.map_or(1.0, |largest| split(largest).1);
    let in_units = || floats().map(|value| value / unit);
    let mean = || accurate_sum(in_units()) / count;
    let variance = || {
        let (mean, floats) = (mean(), in_units);
        let freedom = count - request.args.correction.unwrap_or(0.0);
        let residue = accurate_sum(floats().map(|value| value - mean));
        let squares =
            accurate_sum(floats().map(|value| (value - mean).powi(2))) - residue * residue / count;
        if freedom > 0.0 { squares / freedom } else { f64::NAN }
    };
    let name = request.name.as_str();
    let best = || first_best(elements, name.contains("max"));
    vec![match name {
        "sum" if dtype.is_int() => exact(Number::Int(ints().sum())),
        "sum" => near(sum().0, sum().1),
        "prod" if dtype.is_int() => exact(Number::Int(ints().fold(1, i128::wrapping_mul))),
        "prod" => {
            let product = wide_product(floats());
            near(product, product.abs() * count * accuracy / 16.0)
        }
        "mean" if dtype.is_int() => relative(ints().sum::<i128>() as f64 / count, 2e-7),
        "mean" => near(mean() * unit, sum().1 / count),
        "min" | "max" => best().0,
        "argmin" | "argmax" => best().1,
        "min_with_index" | "max_with_index" => return <[_; 2]>::from(best()).into(),
        "max_abs" => {
            let magnitude = |element: &Number| match *element {
                Number::Int(value) => Number::Int(value.abs()),
                Number::Float(value) => Number::Float(value.abs()),
            };
            first_best(&elements.iter().map(magnitude).collect::<Vec<_>>(), true).0
        }
        "min_max" => return [false, true].map(|largest| first_best(elements, largest).0).into(),
        "count_nonzero" => {
            exact(Number::Int(floats().filter(|&value| value != 0.0).count() as i128))
        }
        "l1_norm" => relative(accurate_sum(floats().map(f64::abs)), accuracy),
        "sum_squares" => relative(accurate_sum(floats().map(|value| value * value)), accuracy),
        "l2_norm" => relative(accurate_sum(in_units().map(|it| it * it)).sqrt() * unit, accuracy),
        "var" => relative(variance() * unit * unit, 10.0 * accuracy),
        "std" => relative(variance().sqrt() * unit, 10.0 * accuracy),
        "var_mean" => {
            // Its mean is a sum of deviations from one of the elements.
            let error = accuracy * floats().map(f64::abs).fold(0.0, f64::max);
            return vec![
                relative(variance() * unit * unit, 10.0 * accuracy),
                near(mean() * unit, error),
            ];
        }
        "logsumexp" => {
            let top = floats()
                .reduce(|a, b| if a > b || a.is_nan() { a } else { b })
                .unwrap_or(f64::NEG_INFINITY);
            let ln = accurate_sum(floats().map(|value| (value - top).exp())).ln();
            if top.is_finite() {
                near(top + ln, accuracy * (1.0 + ln))
            } else {
                exact(Number::Float(top))
            }
        }
        "matrix_product" => {
            exact(Number::Int(matrix_product::prefixes(ints()).last().unwrap_or_default().into()))
        }
        "any" => flag(floats().any(|value| value != 0.0)),
        "all" => flag(floats().all(|value| value != 0.0)),
        _ => panic!("the reference lacks `{name}`"),
    }]
}

/// The views of the first element of each cell, and of the elements of the first cell.
pub fn partition(view: &View, reduced: &[bool]) -> (View, View) {
    let only = |wanted: bool| {
        let mut part = view.clone();
        part.shape
            .iter_mut()
            .zip(reduced)
            .filter(|&(_, &reduced)| reduced != wanted)
            .for_each(|(len, _)| *len = 1);
        part
    };
    (only(false), View { offset: 0, ..only(true) })
}

/// Checks `outputs` against the reference. With `onto`, each cell also held that tensor's element.
pub fn check(
    request: &Request,
    input: &HostTensor,
    onto: Option<&HostTensor>,
    outputs: &[HostTensor],
) -> Result<()> {
    if request.args.scan {
        return scan_reference::check(request, input, outputs);
    }
    if rowwise::ROW_OPS.contains(&&*request.name) {
        return rowwise::reference::check(request, input, outputs);
    }
    let reduced = request.reduced(input.view.shape.len());
    let (cells, within) = partition(&input.view, &reduced);
    let within: Vec<_> = within.offsets().collect();
    // For each output, where each cell's results start, and how far apart they are.
    let mut places: Vec<_> = outputs
        .iter()
        .map(|output| {
            let listed = if request.gives_lists() {
                reduced.clone()
            } else {
                vec![false; output.view.shape.len()]
            };
            let (starts, along) = partition(&output.view, &listed);
            (starts.offsets().collect::<Vec<_>>().into_iter(), along.offsets().collect::<Vec<_>>())
        })
        .collect();

    let mut elements = Vec::new();
    for (number, start) in cells.offsets().enumerate() {
        elements.clear();
        let (starts, along) = &places[0];
        let old = onto.zip(starts.as_slice().first());
        let olds: Vec<_> = old
            .iter()
            .flat_map(|&(old, start)| {
                along.iter().map(move |offset| old.get(start.wrapping_add(*offset)))
            })
            .collect();
        elements.extend(within.iter().map(|offset| input.get(start.wrapping_add(*offset))));
        let results = results(request, input.view.dtype, &elements, &olds);
        for (at, (output, (starts, along))) in outputs.iter().zip(&mut places).enumerate() {
            let start = starts.next().with_context(|| format!("output {at} has too few cells"))?;
            ensure!(
                along.len() == results.len(),
                "output {at} has {} results in a cell, expected {}",
                along.len(),
                results.len()
            );
            for (place, (offset, wanted)) in along.iter().zip(&results).enumerate() {
                ensure!(
                    wanted.len() == outputs.len(),
                    "got {} outputs, expected {}",
                    outputs.len(),
                    wanted.len()
                );
                let (got, want) = (output.get(start.wrapping_add(*offset)), wanted[at]);
                ensure!(
                    want.admits(got, output.view.dtype),
                    "output {at}[{number}][{place}] is {got:?}, expected {want:?}"
                );
            }
        }
    }
    ensure!(places.iter().all(|(starts, _)| starts.len() == 0), "an output has too many cells");
    Ok(())
}
