//! Cross-entropy from logits.
//!
//! The logit of the target is found by comparing positions, so no target is ever an address.

use std::hash::{Hash, Hasher};

use super::softmax::Partition;
use crate::Operand;
use crate::adapt::maps::{Difference, Product, Ratio};
use crate::adapt::{Program, map};
use crate::builtin::{Mean, Sum, WeightedMean};
use crate::contract::prelude::*;
use crate::contract::{AnyOp, Domain, Mask, Method, RowInputs, Value};

/// Which loss a [`CrossEntropy`] gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loss {
    /// One for each row.
    PerRow,
    /// Their sum.
    Sum,
    /// Their mean over the rows that are not ignored.
    Mean,
}

/// The cross-entropy of inputs `[logits, targets]`.
#[derive(Clone, Copy, Debug)]
pub struct CrossEntropy {
    /// The target of a row that has no loss.
    pub ignore_index: i64,
    /// The share of each target's probability that is spread over all classes.
    pub label_smoothing: f64,
    /// Which loss it gives.
    pub loss: Loss,
}

/// The gradient of the logits of a [`CrossEntropy`], of inputs
/// `[logits, targets, gradient of the loss]`.
#[derive(Clone, Copy, Debug)]
pub struct CrossEntropyBackward(pub CrossEntropy);

/// A parameter is a float, which holds this many bits of an integer exactly.
const PIECE_BITS: u32 = 24;

/// 1 for a target that is not ignored, and 0 for one that is. It has none if no target can be.
struct Counted(Option<i64>);

#[op]
impl Map for Counted {
    const FLOAT: bool = true;
    const PARAMS: fn(&Self) -> Vec<f64> = |Self(ignored)| {
        let bits = ignored.unwrap_or(0) as u64;
        let piece = |at: u32| (bits >> (at * PIECE_BITS) & ((1 << PIECE_BITS) - 1)) as f64;
        vec![piece(0), piece(1), piece(2), f64::from(ignored.is_none())]
    };

    fn apply(item: &Item) -> Lanes {
        let dtype = item.inputs.dtype(0usize).comptime();
        let define!(Unsigned) = comptime!(dtype::unsigned(dtype));
        let shift = Vector::<Unsigned, Width>::cast_from(PIECE_BITS);
        let high = Vector::<Unsigned, Width>::cast_from(param(2)) << shift;
        let middle = (high | Vector::cast_from(param(1))) << shift;
        let ignored = middle | Vector::cast_from(param(0));
        select_many(item.input_as::<Unsigned>(0).equal(&ignored), param(3), 1.0)
    }
}

/// Of `[value, target, classes]`, the value, or NaN if the target is no class.
struct IfInRange;

#[op]
impl Map for IfInRange {
    const INPUTS: usize = 3;

    fn apply(item: &Item) -> Lanes {
        // A negative target is past every class once it is unsigned.
        let dtype = item.inputs.dtype(1usize).comptime();
        let define!(Unsigned) = comptime!(dtype::unsigned(dtype));
        let in_range = item.input_as::<Unsigned>(1).less_than(&item.input_as::<Unsigned>(2));
        select_many(in_range, item.value(), order::nan::<Acc, Width>())
    }
}

/// Of `[value, target]`, the value at the target's position, and 0 elsewhere.
struct AtTarget;

#[op]
fn is_target(item: &Item) -> Mask {
    item.index.equal(&item.input_as::<Index>(1))
}

#[op]
impl Map for AtTarget {
    const INPUTS: usize = 2;

    fn apply(item: &Item) -> Lanes {
        select_many(is_target(item), item.value(), 0.0)
    }
}

/// Of `[value, target]`, the value, less this amount at the target's position.
struct LessAtTarget(f64);

#[op]
impl Map for LessAtTarget {
    const INPUTS: usize = 2;
    const PARAMS: fn(&Self) -> Vec<f64> = |Self(amount)| vec![*amount];

    fn apply(item: &Item) -> Lanes {
        select_many(is_target(item), item.value() - param(0), item.value())
    }
}

/// `value` where a row is `counted`, and elsewhere 0, whatever it is.
fn if_counted(program: &mut Program, value: Value, counted: Value) -> Result<Value> {
    let map = map!(|value, counted| select_many(counted.greater_than(&0.0), value, 0.0));
    program.map(map, &[value, counted])
}

impl CrossEntropy {
    /// A program with the logits and the targets.
    fn start(&self, types: &Types) -> Result<(Program, Value, Value)> {
        let (mut program, x) = Program::of_floats("cross_entropy", types)?;
        let valid = (0.0..=1.0).contains(&self.label_smoothing);
        program.check_argument(valid, "a label smoothing from 0 to 1", self.label_smoothing)?;
        let targets = program.input(Domain::Row);
        match program.dtype(targets) {
            dtype if dtype.is_int() => Ok((program, x, targets)),
            dtype => Err(Error::IntegersOnly { operand: Operand::Input(1), dtype }),
        }
    }

    fn counted(&self, targets: ElemType) -> Counted {
        let values = i128::from(dtype::least(targets))..=dtype::greatest(targets).into();
        Counted(Some(self.ignore_index).filter(|&ignored| values.contains(&ignored.into())))
    }
}

impl AnyOp for CrossEntropy {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        let (mut program, x, targets) = self.start(types)?;
        let partition = Partition::of(&mut program, x)?;
        let [logit] = program.fold(Sum.of(AtTarget), &[x, targets])?;
        let mut gap = program.map(Difference, &[partition.peak, logit])?;
        if self.label_smoothing > 0.0 {
            let [mean_gap] = program.fold(Mean.of(Difference), &[partition.peak, x])?;
            let (spread, kept) = (self.label_smoothing, 1.0 - self.label_smoothing);
            let map = map!([spread, kept] | gap, mean_gap | kept * gap + spread * mean_gap);
            gap = program.map(map, &[gap, mean_gap])?;
        }
        let log_sum = partition.log_sum(&mut program)?;
        let loss = program.map(map!(|gap, log_sum| gap + log_sum), &[gap, log_sum])?;
        let loss = program.map(IfInRange, &[loss, targets, partition.count])?;
        let counted = program.map(self.counted(program.dtype(targets)), &[targets])?;
        let loss = if_counted(&mut program, loss, counted)?;
        let result = match self.loss {
            Loss::PerRow => loss,
            Loss::Sum => program.fold_to(Domain::Whole, Sum, &[loss])?,
            Loss::Mean => program.fold_to(Domain::Whole, WeightedMean, &[loss, counted])?,
        };
        program.output(result, program.dtype(x));
        program.finish()
    }

    fn row_inputs(&self) -> Option<RowInputs> {
        Some(RowInputs::PerRow)
    }

    fn hash_fields(&self, mut state: &mut dyn Hasher) -> bool {
        (self.ignore_index, self.label_smoothing.to_bits(), self.loss).hash(&mut state);
        true
    }
}

impl AnyOp for CrossEntropyBackward {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        let (mut program, x, targets) = self.0.start(types)?;
        let (mut g, dtype) = (program.input(Domain::Row), program.dtype(targets));
        if self.0.loss == Loss::Mean {
            let rows = program.fold_to(Domain::Whole, Sum.of(self.0.counted(dtype)), &[targets])?;
            g = program.map(Ratio, &[g, rows])?;
        }
        let partition = Partition::of(&mut program, x)?;
        let (probability, spread) = (partition.probability(&mut program)?, self.0.label_smoothing);
        let mut excess = program.map(LessAtTarget(1.0 - spread), &[probability, targets])?;
        if spread > 0.0 {
            let share =
                program.map(map!([spread] | classes | spread / classes), &[partition.count])?;
            excess = program.map(Difference, &[excess, share])?;
        }
        let g = program.map(IfInRange, &[g, targets, partition.count])?;
        let gradient = program.map(Product, &[excess, g])?;
        let counted = program.map(self.0.counted(dtype), &[targets])?;
        let gradient = if_counted(&mut program, gradient, counted)?;
        program.output(gradient, program.dtype(x));
        program.finish()
    }

    fn row_inputs(&self) -> Option<RowInputs> {
        self.0.row_inputs()
    }

    fn hash_fields(&self, state: &mut dyn Hasher) -> bool {
        self.0.hash_fields(state)
    }
}
