//! Layer norm and RMS norm.
//!
//! All sums are of the elements times a *gain*, a power of two that keeps the squares in range.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use super::folds::{Deviations, Peak, Pivot, ScaledSquares, Total};
use crate::adapt::maps::{Product, Square};
use crate::adapt::{Program, map};
use crate::builtin::Sum;
use crate::contract::prelude::*;
use crate::contract::{AnyOp, Domain, Method, RowInputs, Value};
use crate::math::bits::{format, gain_for, inverse_power, lesser_power, magnitude, power};
use crate::math::bits::{ratio_of_powers, saturated};

/// Layer norm if it is `CENTERED`, and otherwise RMS norm. Each of its parts adds an input,
/// outputs, or both, in their order.
#[derive(Clone, Debug)]
pub struct Norm<const CENTERED: bool> {
    /// What is added to the variance.
    pub epsilon: f64,
    /// What it has beside the input and the output.
    pub parts: SmallVec<[NormPart; 4]>,
}

/// An optional part of a [`Norm`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NormPart {
    /// An input that multiplies the result.
    Weight,
    /// An input that is added last.
    Bias,
    /// An input that is added first, and that sum as an output.
    Residual,
    /// As outputs, each row's mean if it is subtracted, and `1 / sqrt(variance + epsilon)`.
    Statistics,
}

/// The gradients of the input of a [`Norm`], and then of its weight and bias in their order. Its
/// inputs are the norm's input, the gradient of the output, and then those parts.
#[derive(Clone, Debug)]
pub struct NormBackward<const CENTERED: bool>(pub Norm<CENTERED>);

/// A row, standardised.
struct Standard {
    gain: Value,
    count: Value,
    /// Each element times the gain, less a pivot near the mean.
    deviation: Value,
    /// The pivot, and how far the mean lies above it.
    center: Option<(Value, Value)>,
    /// `1 / sqrt(variance + epsilon)`, and the same for values under the gain.
    inverse: Value,
    factor: Value,
    /// Each element, standardised.
    value: Value,
}

/// The gain, lowered where that is needed to keep `root` in range.
#[op]
fn gain_with(gain: Lanes, root: Lanes) -> Lanes {
    lesser_power(gain, gain_for(magnitude(root)))
}

/// `1 / sqrt(variance + root^2)` under [`gain_with`], of a `variance` under `gain`. It is finite.
#[op]
fn inverse_root(variance: Lanes, gain: Lanes, root: Lanes) -> Lanes {
    let (lowered, format) = (gain_with(gain, root), format().comptime());
    let (ratio, root) = (ratio_of_powers(lowered, gain), root * lowered);
    let square = fma(root, root, variance * ratio * ratio);
    let least = power(comptime!(1 - format.bias));
    1.0 / select_many(magnitude(square).less_than(&magnitude(least)), least, square).sqrt()
}

#[op]
fn inverse_deviation(variance: Lanes, gain: Lanes, root: Lanes) -> Lanes {
    // The gain of a huge, constant row takes epsilon out of range.
    let varies = order::is_nonzero::<Acc, Width>(variance);
    select_many(varies, inverse_root(variance, gain, root) * gain_with(gain, root), 1.0 / root)
}

/// The variance, from sums about a pivot that lies `offset` below the mean. NaN stays.
#[op]
fn variance(squares: Lanes, deviations: Lanes, offset: Lanes, count: Lanes) -> Lanes {
    let variance = (squares - deviations * offset) / count;
    select_many(variance.less_than(&0.0), 0.0, variance)
}

#[op]
fn mean(pivot: Lanes, offset: Lanes, gain: Lanes) -> Lanes {
    saturated((pivot + offset) * inverse_power(gain), order::is_finite::<Acc, Width>(offset))
}

impl<const CENTERED: bool> Norm<CENTERED> {
    fn start(&self, types: &Types) -> Result<(Program, Value)> {
        let op = if CENTERED { "layer_norm" } else { "rms_norm" };
        let (program, x) = Program::of_floats(op, types)?;
        let valid = self.epsilon >= 0.0 && program.holds(self.epsilon);
        program.check_argument(valid, "a finite epsilon of 0 or more", self.epsilon)?;
        if (1..self.parts.len()).any(|at| self.parts[..at].contains(&self.parts[at])) {
            return Err(Error::Unsupported { op, what: "take one of its options twice" });
        }
        Ok((program, x))
    }

    /// Adds the inputs of its parts, and gives the weight, the bias and the residual.
    fn operands(&self, program: &mut Program) -> [Option<Value>; 3] {
        let mut operands = [None; 3];
        for &part in self.parts.iter().filter(|&&part| part != NormPart::Statistics) {
            operands[part as usize] = Some(program.input(Domain::Element));
        }
        operands
    }

    fn standardise(&self, program: &mut Program, x: Value) -> Result<Standard> {
        let (gain, count, deviation, center, variance);
        if CENTERED {
            let [own_gain, pivot] = program.fold(Pivot, &[x])?;
            let online = program.fold(Deviations, &[x])?;
            gain = own_gain;
            deviation = program.map(map!(|x, gain, pivot| x * gain - pivot), &[x, gain, pivot])?;
            let [sum, own_count] = program.fold(Total, &[deviation])?;
            let [squares] = program.fold(Sum.of(Square), &[deviation])?;
            count = own_count;
            program.for_long_rows([gain, pivot, sum, squares, count], online);
            let offset = program.map(map!(|sum, count| sum / count), &[sum, count])?;
            let map = map!(|squares, sum, offset, count| variance(squares, sum, offset, count));
            (center, variance) =
                (Some((pivot, offset)), program.map(map, &[squares, sum, offset, count])?);
        } else {
            let [peak] = program.fold(Peak.of(map!(|x| x.abs())), &[x])?;
            let online = program.fold(ScaledSquares, &[x])?;
            gain = program.map(map!(|peak| gain_for(magnitude(peak))), &[peak])?;
            (center, deviation) = (None, program.map(Product, &[x, gain])?);
            let squares;
            [squares, count] = program.fold(Total.of(Square), &[deviation])?;
            program.for_long_rows([gain, squares, count], online);
            variance = program.map(map!(|squares, count| squares / count), &[squares, count])?;
        }

        let root = self.epsilon.sqrt();
        let factor = map!(
            [root] | variance,
            gain | {
                inverse_root(variance, gain, root) * ratio_of_powers(gain_with(gain, root), gain)
            }
        );
        let factor = program.map(factor, &[variance, gain])?;
        let inverse = map!([root] | variance, gain | inverse_deviation(variance, gain, root));
        let inverse = program.map(inverse, &[variance, gain])?;
        let value = match center {
            Some((_, offset)) => {
                let map = map!(|deviation, offset, factor| (deviation - offset) * factor);
                program.map(map, &[deviation, offset, factor])?
            }
            None => program.map(Product, &[deviation, factor])?,
        };
        Ok(Standard { gain, count, deviation, center, inverse, factor, value })
    }
}

fn weighted(program: &mut Program, x: Value, weight: Option<Value>) -> Result<Value> {
    weight.map_or(Ok(x), |weight| program.map(Product, &[x, weight]))
}

fn plus(program: &mut Program, x: Value, other: Option<Value>) -> Result<Value> {
    other.map_or(Ok(x), |other| program.map(map!(|x, other| x + other), &[x, other]))
}

impl<const CENTERED: bool> AnyOp for Norm<CENTERED> {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        let (mut program, x) = self.start(types)?;
        let [weight, bias, residual] = self.operands(&mut program);
        let sum = plus(&mut program, x, residual)?;
        let row = self.standardise(&mut program, sum)?;
        let scaled = weighted(&mut program, row.value, weight)?;
        let result = plus(&mut program, scaled, bias)?;

        let (dtype, float) = (program.dtype(x), program.float());
        program.output(result, dtype);
        for part in &self.parts {
            match (part, row.center) {
                (NormPart::Weight | NormPart::Bias, _) => {}
                (NormPart::Residual, _) => program.output(sum, dtype),
                (NormPart::Statistics, None) => program.output(row.inverse, float),
                (NormPart::Statistics, Some((pivot, offset))) => {
                    let map = map!(|pivot, offset, gain| mean(pivot, offset, gain));
                    let mean = program.map(map, &[pivot, offset, row.gain])?;
                    program.output(mean, float);
                    program.output(row.inverse, float);
                }
            }
        }
        program.finish()
    }

    fn row_inputs(&self) -> Option<RowInputs> {
        Some(RowInputs::LikeFirst)
    }

    fn hash_fields(&self, mut state: &mut dyn Hasher) -> bool {
        (CENTERED, self.epsilon.to_bits(), &self.parts).hash(&mut state);
        true
    }
}

impl<const CENTERED: bool> AnyOp for NormBackward<CENTERED> {
    /// With `u = g * weight` and `s` the standardised input, the input's gradient is
    /// `(u - mean(u) - s * mean(u * s)) * inverse`. RMS norm lacks `mean(u)`.
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        let (mut program, x) = self.0.start(types)?;
        let g = program.input(Domain::Element);
        let [weight, bias, _] = self.0.operands(&mut program);
        let Standard { count, deviation, center, inverse, factor, value, .. } =
            self.0.standardise(&mut program, x)?;

        // In terms of the deviations, no sum waits for the variance.
        let u = weighted(&mut program, g, weight)?;
        let [dot] = program.fold(Sum.of(Product), &[u, deviation])?;
        let slope = map!(|dot, factor, count| dot * factor / count * factor);
        let gradient = if let Some((_, offset)) = center {
            let [sum] = program.fold(Sum, &[u])?;
            let dot = program.map(map!(|dot, sum, by| dot - by * sum), &[dot, sum, offset])?;
            let slope = program.map(slope, &[dot, factor, count])?;
            let level = map!(|sum, count, offset, slope| sum / count - offset * slope);
            let level = program.map(level, &[sum, count, offset, slope])?;
            let map = map!(|u, d, slope, level, inverse| (u - fma(d, slope, level)) * inverse);
            program.map(map, &[u, deviation, slope, level, inverse])?
        } else {
            let slope = program.map(slope, &[dot, factor, count])?;
            let map = map!(|u, d, slope, inverse| (u - d * slope) * inverse);
            program.map(map, &[u, deviation, slope, inverse])?
        };
        program.output(gradient, program.dtype(x));

        for part in &self.0.parts {
            let (input, term) = match (part, weight, bias) {
                (NormPart::Weight, Some(weight), _) => (weight, program.map(Product, &[g, value])?),
                (NormPart::Bias, _, Some(bias)) => (bias, program.map(map!(|g| g), &[g])?),
                _ => return Err(program.unsupported("run backward with a residual or statistics")),
            };
            let total = program.fold_to(Domain::Like(input), Sum, &[term])?;
            let own = program.dtype(input);
            program.output(total, if own.is_float() { own } else { program.float() });
        }
        program.finish()
    }

    fn row_inputs(&self) -> Option<RowInputs> {
        self.0.row_inputs()
    }

    fn hash_fields(&self, state: &mut dyn Hasher) -> bool {
        self.0.hash_fields(state)
    }
}
