//! A row op's problem once it has passed every check, and where its values lie.

use cubecl::ir::ElemType;
use smallvec::SmallVec;

use super::{AxisSplit, BufferId, Hardware, Merge, Problem, Strategy, View, require, types};
use crate::error::within;
use crate::op::{Domain, Graph, RowInputs, Signature};
use crate::{Error, Operand, Result};

/// A value in memory. Its view has every axis of the problem, with a stride of 0 where it is 1 long.
#[derive(Clone)]
pub(crate) struct Place {
    pub buffer: BufferId,
    pub view: View,
}

pub(crate) struct RowCall<'a> {
    pub problem: &'a Problem<'a>,
    pub hardware: &'a Hardware,
    pub strategy: &'a Strategy,
    pub shape: AxisSplit,
    pub signature: Signature,
    pub index: ElemType,
    /// The outputs, as the caller sees them.
    pub views: SmallVec<[View; 2]>,
    pub inputs: Vec<Place>,
    pub outputs: Vec<Place>,
}

impl<'a> RowCall<'a> {
    pub fn new(
        problem: &'a Problem,
        lineup: RowInputs,
        hardware: &'a Hardware,
        strategy: &'a Strategy,
    ) -> Result<Self> {
        if problem.list.is_some() {
            return Err(Error::Unsupported { op: "broadcast", what: "run over a list of tensors" });
        }
        let leading = if lineup == RowInputs::Together { problem.inputs.len() } else { 1 };
        let inputs = &problem.inputs[..leading.min(problem.inputs.len())];
        let mut shape = Problem { inputs, ..*problem }.shape()?;
        let (signature, _, index, dtypes) = types::resolve(problem, &shape, hardware)?;
        let op = signature.name;
        let refusals = [
            (problem.segments.is_some(), "run over segments"),
            (problem.partial, "stop at a fold's state"),
            (problem.first_index > 0, "offset its indices"),
        ];
        if let Some(&(_, what)) = refusals.iter().find(|refusal| refusal.0) {
            return Err(Error::Unsupported { op, what });
        }
        require(strategy.split != Some(0), "a cell has at least one part")?;
        require(
            strategy.merge == Merge::Scratch,
            "the parts of a row meet only in scratch memory",
        )?;
        if lineup == RowInputs::PerRow {
            shape.along_one_axis(op, None)?;
        }
        (shape.drops, shape.per_element) = (lineup == RowInputs::PerRow, true);

        let (views, inputs, outputs) = Default::default();
        let mut call =
            Self { problem, hardware, strategy, shape, signature, index, views, inputs, outputs };
        (0..problem.inputs.len()).try_for_each(|at| call.add_input(at))?;
        dtypes.into_iter().try_for_each(|dtype| call.add_output(dtype))?;
        for view in problem.inputs.iter().chain(&call.views) {
            let bytes = view.end() * view.dtype.size() as u128;
            within("a tensor's reach into its buffer, in bytes,", bytes, hardware.max_reach_bytes)?;
        }
        Ok(call)
    }

    pub fn graph(&self) -> &Graph {
        self.signature.graph().expect("a row op has a graph")
    }

    /// The length of each axis in `domain`.
    pub fn lens(&self, domain: Domain) -> SmallVec<[usize; 6]> {
        let axes = self.shape.lens.iter().zip(&self.shape.reduced);
        match domain {
            Domain::Element => self.shape.lens.clone(),
            Domain::Row => axes.map(|(&len, &reduced)| if reduced { 1 } else { len }).collect(),
            Domain::Whole => axes.map(|_| 1).collect(),
            Domain::Like(input) => self.inputs[input].view.shape[..].into(),
        }
    }

    /// The axes that a caller's tensor in `domain` has.
    fn axes(&self, domain: Domain) -> SmallVec<[usize; 6]> {
        let rank = self.shape.lens.len();
        let has = |&axis: &usize| match domain {
            Domain::Element => true,
            Domain::Row => !(self.shape.drops && self.shape.reduced[axis]),
            Domain::Whole => false,
            Domain::Like(input) => axis + self.problem.inputs[input].shape.len() >= rank,
        };
        (0..rank).filter(has).collect()
    }

    /// `view`, whose axes are the last of `axes`, with every axis of the problem.
    fn aligned(&self, view: &View, axes: &[usize]) -> View {
        let rank = self.shape.lens.len();
        let (mut lens, mut strides) = (vec![1; rank], vec![0; rank]);
        for (&axis, own) in axes.iter().rev().zip((0..view.shape.len()).rev()) {
            lens[axis] = view.shape[own];
            strides[axis] = if lens[axis] == 1 { 0 } else { view.strides[own] };
        }
        View { shape: lens[..].into(), strides: strides[..].into(), ..view.clone() }
    }

    fn add_input(&mut self, at: usize) -> Result<()> {
        let (view, operand) = (&self.problem.inputs[at], Operand::Input(at));
        view.check(operand)?;
        let axes = self.axes(self.graph().domain(at));
        let wanted: Vec<_> = axes.iter().map(|&axis| self.shape.lens[axis]).collect();
        let mut pairs = view.shape.iter().rev().zip(wanted.iter().rev());
        if view.shape.len() > axes.len() || !pairs.all(|(&own, &all)| own == all || own == 1) {
            return Err(Error::Broadcast { operand, shape: view.shape.to_vec(), others: wanted });
        }
        self.inputs.push(Place { buffer: BufferId::Input(at), view: self.aligned(view, &axes) });
        Ok(())
    }

    fn add_output(&mut self, dtype: ElemType) -> Result<()> {
        let at = self.outputs.len();
        let domain = self.graph().domain(self.graph().outputs[at]);
        let (axes, lens) = (self.axes(domain), self.lens(domain));
        let shape: Vec<_> = axes.iter().map(|&axis| lens[axis]).collect();
        let view = self.problem.output(at, &shape, dtype, self.hardware)?;
        self.outputs.push(Place { buffer: BufferId::Output(at), view: self.aligned(&view, &axes) });
        self.views.push(view);
        Ok(())
    }

    /// A row-major view of accumulators, with these lengths along the problem's axes.
    pub fn dense(&self, lens: &[usize]) -> View {
        self.aligned(&View::dense(self.signature.accumulator, lens), &self.axes(Domain::Element))
    }
}
