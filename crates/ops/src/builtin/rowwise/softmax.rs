//! Softmax and its logarithm.

use std::hash::{Hash, Hasher};

use super::folds::{Exponentials, Peak, Total};
use crate::adapt::maps::{Difference, Product};
use crate::adapt::{Program, map};
use crate::builtin::Sum;
use crate::contract::prelude::*;
use crate::contract::{AnyOp, Domain, Method, RowInputs, Value};
use crate::math::elementary::{ln_of_sum, native_exp};

/// The softmax of `x * scale + mask`, or its logarithm, of inputs `[x]` or `[x, mask]`.
#[derive(Clone, Copy, Debug)]
pub struct Softmax {
    /// Whether it gives the logarithm.
    pub log: bool,
    /// What the input is multiplied by.
    pub scale: f64,
    /// Whether there is a mask. One of floats is added, and any other keeps where it is not 0.
    pub masked: bool,
}

/// The gradient of the input of a [`Softmax`], of inputs `[output, gradient of the output]`.
#[derive(Clone, Copy, Debug)]
pub struct SoftmaxBackward(pub Softmax);

/// The terms of a softmax, and what they are divided by.
pub(super) struct Partition {
    pub peak: Value,
    /// `exp(x - peak)`.
    pub term: Value,
    /// The sum of the terms: 0 if the row is all -inf, and otherwise at least 1, or NaN.
    pub sum: Value,
    pub count: Value,
}

impl Partition {
    pub fn of(program: &mut Program, x: Value) -> Result<Self> {
        let [peak] = program.fold(Peak, &[x])?;
        let online = program.fold(Exponentials, &[x])?;
        let term = program.map(map!(|x, peak| native_exp(x - peak)), &[x, peak])?;
        let [sum, count] = program.fold(Total, &[term])?;
        program.for_long_rows([peak, sum, count], online);
        Ok(Self { peak, term, sum, count })
    }

    pub fn probability(&self, program: &mut Program) -> Result<Value> {
        let inverse = program.map(map!(|sum| 1.0 / one_if_zero(sum)), &[self.sum])?;
        program.map(Product, &[self.term, inverse])
    }

    /// `ln(sum)`, or 0 for a row that is all -inf.
    pub fn log_sum(&self, program: &mut Program) -> Result<Value> {
        program.map(map!(|sum| logarithm(one_if_zero(sum))), &[self.sum])
    }
}

#[op]
fn one_if_zero(sum: Lanes) -> Lanes {
    select_many(order::is_nonzero::<Acc, Width>(sum), sum, 1.0)
}

#[op]
fn logarithm(sum: Lanes) -> Lanes {
    select_many(order::is_nan::<Acc, Width>(sum), sum, ln_of_sum(sum))
}

#[op]
fn kept(x: Lanes, keep: Lanes) -> Lanes {
    select_many(
        order::is_nonzero::<Acc, Width>(keep),
        x,
        order::sentinel::<Acc, Width>(End::Largest),
    )
}

impl Softmax {
    fn start(&self, types: &Types) -> Result<(Program, Value)> {
        let op = if self.log { "log_softmax" } else { "softmax" };
        let (program, first) = Program::of_floats(op, types)?;
        program.check_argument(program.holds(self.scale), "a finite scale", self.scale)?;
        Ok((program, first))
    }

    fn logits(&self, program: &mut Program, x: Value) -> Result<Value> {
        let (scale, mask) = (self.scale, self.masked.then(|| program.input(Domain::Element)));
        if let Some(mask) = mask.filter(|&mask| program.dtype(mask).is_float()) {
            return program.map(map!([scale] | x, mask | fma(x, scale, mask)), &[x, mask]);
        }
        // A bare product would fuse with the subtraction of the peak, which is itself rounded.
        let zero = 0.0;
        let scaled = match scale == 1.0 {
            true => x,
            false => program.map(map!([scale, zero] | x | fma(x, scale, zero)), &[x])?,
        };
        mask.map_or(Ok(scaled), |mask| program.map(map!(|x, keep| kept(x, keep)), &[scaled, mask]))
    }
}

impl AnyOp for Softmax {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        let (mut program, x) = self.start(types)?;
        let logits = self.logits(&mut program, x)?;
        let partition = Partition::of(&mut program, logits)?;
        let result = if self.log {
            let log_sum = partition.log_sum(&mut program)?;
            let below_peak = program.map(Difference, &[logits, partition.peak])?;
            program.map(Difference, &[below_peak, log_sum])?
        } else {
            partition.probability(&mut program)?
        };
        program.output(result, program.dtype(x));
        program.finish()
    }

    fn row_inputs(&self) -> Option<RowInputs> {
        Some(RowInputs::LikeFirst)
    }

    fn hash_fields(&self, mut state: &mut dyn Hasher) -> bool {
        (self.log, self.scale.to_bits(), self.masked).hash(&mut state);
        true
    }
}

impl AnyOp for SoftmaxBackward {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        let (mut program, y) = self.0.start(types)?;
        let (g, scale) = (program.input(Domain::Element), self.0.scale);
        let gradient = if self.0.log {
            let [sum] = program.fold(Sum, &[g])?;
            let map = map!([scale] | y, g, sum | (g - native_exp(y) * sum) * scale);
            program.map(map, &[y, g, sum])?
        } else {
            let [dot] = program.fold(Sum.of(Product), &[y, g])?;
            program.map(map!([scale] | y, g, dot | y * (g - dot) * scale), &[y, g, dot])?
        };
        program.output(gradient, program.dtype(y));
        program.finish()
    }

    fn row_inputs(&self) -> Option<RowInputs> {
        self.0.row_inputs()
    }

    fn hash_fields(&self, state: &mut dyn Hasher) -> bool {
        self.0.hash_fields(state)
    }
}
