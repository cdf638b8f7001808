//! What is asked for, and the checks on its shapes and views.

use cubecl::ir::ElemType;

use cubefold_tile::InitFrom;
use smallvec::SmallVec;

use super::rearrange::axis_number;
use super::{Carried, Hardware, MAX_ELEMENTS, ScanMode, Segmented, View};
use crate::error::within;
use crate::op::{AnyOp, MAX_INPUTS};
use crate::{Error, Operand, Result};

/// The types that a caller chose; `None` leaves the choice to the op.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TypeChoice {
    /// The type to accumulate in.
    pub accumulator: Option<ElemType>,
    /// The type of value outputs.
    pub output: Option<ElemType>,
    /// The type of index and count outputs.
    pub index: Option<ElemType>,
}

/// How a list of tensors of mixed shapes is folded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ListMode {
    /// Into one result, as if their elements lay end to end.
    Together,
    /// Each into a result of its own.
    Each,
}

/// A reduction to plan.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// The op.
    pub op: &'a dyn AnyOp,
    /// Its inputs, which broadcast together.
    pub inputs: &'a [View],
    /// The axes to reduce, negative from the end; `None` for all.
    pub axes: Option<&'a [isize]>,
    /// Whether reduced axes are dropped from the outputs, or kept with length 1.
    pub drop_axes: bool,
    /// The types that the caller chose.
    pub types: TypeChoice,
    /// The caller's outputs; `None` to have dense ones planned.
    pub outputs: Option<&'a [View]>,
    /// Whether to fold onto what the output holds.
    pub init: InitFrom,
    /// The segments of the reduced axis, if it has any.
    pub segments: Option<&'a Segmented>,
    /// How to fold the inputs, if they are a list and do not broadcast together.
    pub list: Option<ListMode>,
    /// The index of the first element.
    pub first_index: usize,
    /// Whether a cell's bits must not depend on the other cells.
    pub batch_invariant: bool,
    /// Whether it is a scan, and how that runs. A partial result then folds in the same direction.
    pub scan: Option<ScanMode>,
    /// The states that a scan goes on from.
    pub carried: Option<Carried<'a>>,
    /// Whether the outputs are the op's states, for later plans to merge and finish.
    pub partial: bool,
    /// Whether the buffers start on cache lines, as a device's do. It affects only speed.
    pub aligned: bool,
    /// For each input, the output that has its very memory and view, if one has.
    pub in_place: InPlace,
}

/// For each input, the output that overwrites it.
pub type InPlace = [Option<u8>; MAX_INPUTS];

/// The shape that the inputs broadcast to, divided into kept and reduced axes.
pub(crate) struct AxisSplit {
    pub lens: SmallVec<[usize; 6]>,
    pub reduced: SmallVec<[bool; 6]>,
    /// The product of the kept axes.
    pub cells: usize,
    /// The product of the reduced axes.
    pub count: usize,
    /// Whether the outputs lack the reduced axes.
    pub drops: bool,
    /// The length of a reduced axis in the outputs.
    pub results: usize,
    /// Whether the outputs have a value for each element, and so the inputs' shape.
    pub per_element: bool,
}

impl AxisSplit {
    /// The shape of the outputs.
    pub fn result_shape(&self) -> SmallVec<[usize; 6]> {
        if self.per_element {
            return self.lens.clone();
        }
        let axes =
            self.lens.iter().zip(&self.reduced).filter(|&(_, &reduced)| !(reduced && self.drops));
        axes.map(|(&len, &reduced)| if reduced { self.results } else { len }).collect()
    }

    /// The elements in each output.
    pub fn output_len(&self) -> u128 {
        self.cells as u128 * if self.per_element { self.count } else { self.results } as u128
    }

    /// Checks that exactly one axis is reduced. With `results`, it stays and has that length.
    pub fn along_one_axis(&mut self, op: &'static str, results: Option<usize>) -> Result<()> {
        let axes = self.reduced.iter().filter(|&&reduced| reduced).count();
        (self.drops, self.results) = (self.drops && results.is_none(), results.unwrap_or(1));
        if axes == 1 { Ok(()) } else { Err(Error::OneAxis { op, axes }) }
    }
}

impl<'a> Problem<'a> {
    /// `op` over all axes of `inputs`, into new outputs.
    pub fn new(op: &'a dyn AnyOp, inputs: &'a [View]) -> Self {
        let types = TypeChoice::default();
        Self {
            op,
            inputs,
            axes: None,
            drop_axes: false,
            types,
            outputs: None,
            init: InitFrom::Identity,
            segments: None,
            list: None,
            first_index: 0,
            batch_invariant: false,
            scan: None,
            carried: None,
            partial: false,
            aligned: true,
            in_place: InPlace::default(),
        }
    }

    pub(crate) fn shape(&self) -> Result<AxisSplit> {
        let lens = self.broadcast()?;
        let rank = lens.len();
        let mut reduced = SmallVec::from_elem(self.axes.is_none(), rank);
        for &given in self.axes.unwrap_or_default() {
            let axis = axis_number(given, rank)?;
            if std::mem::replace(&mut reduced[axis], true) {
                return Err(Error::DuplicateAxis { axis });
            }
        }
        let product = |wanted| {
            let lens = lens.iter().zip(&reduced).filter(|&(_, &reduced)| reduced == wanted);
            lens.fold(1u128, |product, (&len, _)| product.saturating_mul(len as u128))
        };
        let (cells, count) = (product(false), product(true));
        within("the number of elements", cells.max(1).saturating_mul(count.max(1)), MAX_ELEMENTS)?;
        within("the last index", self.first_index as u128 + count, usize::MAX / 2)?;
        let (cells, count) = (cells as usize, count as usize);
        let drops = self.drop_axes;
        Ok(AxisSplit { lens, reduced, cells, count, drops, results: 1, per_element: false })
    }

    fn broadcast(&self) -> Result<SmallVec<[usize; 6]>> {
        within("the number of inputs", self.inputs.len() as u128, MAX_INPUTS)?;
        let rank = self.inputs.iter().map(|input| input.shape.len()).max().unwrap_or(0);
        let mut lens = SmallVec::<[usize; 6]>::from_elem(1, rank);
        for (at, input) in self.inputs.iter().enumerate() {
            let operand = Operand::Input(at);
            input.check(operand)?;
            let mut pairs = lens.iter().rev().zip(input.shape.iter().rev());
            if !pairs.all(|(&all, &own)| all == own || all == 1 || own == 1) {
                return Err(Error::Broadcast {
                    operand,
                    shape: input.shape.to_vec(),
                    others: lens.to_vec(),
                });
            }
            for (all, &own) in lens.iter_mut().rev().zip(input.shape.iter().rev()) {
                *all = if own == 1 { *all } else { own };
            }
        }
        Ok(lens)
    }

    /// The caller's outputs once checked, or dense ones of `dtypes`.
    pub(crate) fn outputs(
        &self,
        shape: &AxisSplit,
        dtypes: &[ElemType],
        hardware: &Hardware,
    ) -> Result<SmallVec<[View; 2]>> {
        let expected = shape.result_shape();
        let output = |(at, &dtype)| self.output(at, &expected, dtype, hardware);
        dtypes.iter().enumerate().map(output).collect()
    }

    /// The caller's output `at` once checked to have the shape `expected`, or a dense one of `dtype`.
    pub(crate) fn output(
        &self,
        at: usize,
        expected: &[usize],
        dtype: ElemType,
        hardware: &Hardware,
    ) -> Result<View> {
        let Some(output) = self.outputs.map(|given| &given[at]) else {
            let times = |bytes: u128, &len: &usize| bytes.saturating_mul(len as u128);
            let bytes = expected.iter().fold(dtype.size() as u128, times);
            within("an output's size in bytes", bytes, hardware.max_buffer_bytes)?;
            return Ok(View::dense(dtype, expected));
        };
        let operand = Operand::Output(at);
        output.check(operand)?;
        if output.shape[..] != *expected {
            let (expected, got) = (expected.to_vec(), output.shape.to_vec());
            return Err(Error::OutputShape { operand, expected, got });
        }
        if output.may_overlap_itself() {
            return Err(Error::SelfOverlap { operand });
        }
        Ok(output.clone())
    }
}
