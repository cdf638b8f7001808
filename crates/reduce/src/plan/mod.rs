//! The planner: a pure function from a problem and a description of a device to passes.
//!
//! It validates, drops axes of length 1, sorts by stride and merges neighbours. Then, for each
//! pass, it picks the lanes, the team and the cuts. A forced [`Strategy`] meets the same checks.

mod bindings;
mod cuts;
mod display;
mod geometry;
mod grid;
mod hardware;
mod lanes;
mod offsets;
mod pass;
mod passes;
mod prefetch;
mod problem;
mod segments;
mod select;
mod states;
mod strategy;
mod team;
pub(crate) mod tuning;
mod types;

pub use bindings::{Binding, BufferId, Ports};
pub use hardware::{Hardware, Processor};
pub use offsets::{Extent, Segmented};
pub use pass::Pass;
pub use problem::{MAX_ELEMENTS, Problem, View};

pub use crate::op::{MAX_INPUTS, MAX_OUTPUTS};
pub use states::States;
pub use strategy::{Family, Merge, Sharing, Strategy};
pub use types::{TypeChoice, check_reach};

use cubecl::ir::ElemType;
use smallvec::SmallVec;

use self::geometry::{Geometry, PerOperand};
use self::pass::Destination;
use self::passes::Stage;
use self::problem::Partition;
use crate::error::within;
use crate::op::{FoldTable, Method, Signature};
use crate::{Error, Result};

/// How a problem will run. `Display` prints it.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The op's types.
    pub signature: Signature,
    /// The type of positions and counts in the kernel.
    pub index: ElemType,
    /// The outputs: the caller's, or dense ones to allocate.
    pub outputs: SmallVec<[View; 2]>,
    /// The bytes in each scratch buffer.
    pub scratch: SmallVec<[usize; 4]>,
    /// The launches, in order. There are none when the output is empty.
    pub passes: Vec<Pass>,
    /// What the outputs are, if they are a fold's states, and the elements in each.
    pub states: Option<(Box<States>, usize)>,
}

impl Plan {
    fn new(signature: Signature, index: ElemType, outputs: SmallVec<[View; 2]>) -> Self {
        Self {
            signature,
            index,
            outputs,
            scratch: SmallVec::new(),
            passes: Vec::new(),
            states: None,
        }
    }

    fn add_scratch(
        &mut self,
        len: usize,
        dtype: ElemType,
        hardware: &Hardware,
    ) -> Result<BufferId> {
        let bytes = len as u128 * dtype.size() as u128;
        self.scratch.push(within("the scratch memory in bytes", bytes, hardware.max_buffer_bytes)?);
        Ok(BufferId::Scratch(self.scratch.len() - 1))
    }

    /// Marks each binding through which a pass writes only a part of what an output's buffer holds.
    fn mark_amended_outputs(&mut self) {
        let mut holds_more: SmallVec<[_; MAX_OUTPUTS]> =
            self.outputs.iter().map(|view| !view.fills_buffer()).collect();
        for pass in &mut self.passes {
            let earlier = holds_more.clone();
            for (buffer, binding) in pass.buffers.iter().zip(&mut pass.ports.bindings) {
                if let &BufferId::Output(at) = buffer {
                    (binding.amended, holds_more[at]) = (earlier[at] && !binding.atomic, true);
                }
            }
        }
    }

    /// Adds the passes of `other`, which has the same input, and writes its one output to `output`.
    fn adopt(&mut self, other: Self, output: BufferId) {
        for mut pass in other.passes {
            for buffer in &mut pass.buffers {
                *buffer = match *buffer {
                    BufferId::Output(_) => output,
                    BufferId::Scratch(at) => BufferId::Scratch(self.scratch.len() + at),
                    input => input,
                };
            }
            self.passes.push(pass);
        }
        self.scratch.extend(other.scratch);
    }
}

/// Plans `problem` for `hardware`, with whatever `strategy` forces.
pub fn plan(problem: &Problem, hardware: &Hardware, strategy: &Strategy) -> Result<Plan> {
    let mut shape = problem.shape()?;
    let (signature, method, index, dtypes) = types::resolve(problem, &shape, hardware)?;
    strategy::require(strategy.split != Some(0), "a cell has at least one part")?;
    let op = signature.name;
    let unsupported = |what| Err(Error::Unsupported { op, what });
    match (method, problem.segments) {
        (Method::Select(_), Some(_)) => return unsupported("run over segments"),
        (Method::Select(_), None) if problem.partial => {
            return unsupported("stop at a fold's state");
        }
        (_, Some(_)) if problem.partial => {
            return unsupported("give a partial result over segments");
        }
        (_, Some(_)) if problem.batch_invariant => {
            return unsupported("be batch-invariant over segments");
        }
        (_, Some(_)) if problem.first_index > 0 => {
            return unsupported("offset its indices over segments");
        }
        (Method::Select(selection), None) => {
            shape.along_one_axis(op, selection.list_len())?;
            select::depth(&selection, op, shape.count)?;
        }
        (_, Some(segmented)) => {
            shape.along_one_axis(op, Some(segmented.count()?))?;
            segmented.check_within(shape.count)?;
        }
        (Method::Fold(_), None) => {}
    }
    let outputs = problem.outputs(&shape, &dtypes, hardware)?;
    let offsets = problem.segments.map(|segmented| &segmented.offsets);
    grid::check_reach(hardware, problem.inputs.iter().chain(&outputs).chain(offsets))?;
    let mut plan = Plan::new(signature.clone(), index, outputs);
    match method {
        Method::Fold(table) => {
            fold(&mut plan, problem, &shape, (&signature, table), hardware, strategy)?
        }
        Method::Select(selection) if shape.cells > 0 && shape.results > 0 => {
            select::fill(&mut plan, problem, &shape, &selection, hardware, strategy)?
        }
        Method::Select(_) => {}
    }
    plan.mark_amended_outputs();
    Ok(plan)
}

fn fold(
    plan: &mut Plan,
    problem: &Problem,
    shape: &Partition,
    (signature, table): (&Signature, FoldTable),
    hardware: &Hardware,
    strategy: &Strategy,
) -> Result<()> {
    let geometry = (shape.cells > 0 && shape.results > 0)
        .then(|| Geometry::of(problem, shape, &plan.outputs, signature.needs_positions));
    let mut results = Destination::outputs(&plan.outputs, problem.init);
    if problem.partial {
        let states = States {
            signature: signature.clone(),
            table,
            index: plan.index,
            input: problem.inputs[0].dtype,
            axis: shape.reduced.iter().take_while(|&&reduced| !reduced).count(),
            results: std::mem::take(&mut plan.outputs),
        };
        plan.outputs = states.views();
        for view in &plan.outputs {
            let bytes = view.buffer_len as u128 * view.dtype.size() as u128;
            within("a state's size in bytes", bytes, hardware.max_buffer_bytes)?;
        }
        results = Destination::states(states::side(signature, BufferId::Output), shape.cells);
        plan.states = Some((Box::new(states), shape.count));
    }
    let Some(geometry) = geometry else { return Ok(()) };
    let elements = problem.first_index..problem.first_index + shape.count;
    let mut stage = Stage::new(hardware, signature, table, plan.index, elements);
    stage.read_inputs(problem, largest(problem, shape, &plan.outputs), strategy);
    match problem.segments {
        Some(segmented) => {
            let strides = PerOperand {
                outputs: shape.result_strides(&plan.outputs),
                ..PerOperand::default()
            };
            segments::fill(plan, stage, geometry, segmented, strides, &results)
        }
        None => passes::fill(plan, stage, geometry, results),
    }
}

/// The largest length, offset or index of a problem.
fn largest(problem: &Problem, shape: &Partition, outputs: &[View]) -> usize {
    let ends = problem.inputs.iter().chain(outputs).map(|view| view.end() as usize);
    ends.fold((problem.first_index + shape.count).max(shape.cells), usize::max)
}
