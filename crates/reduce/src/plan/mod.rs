//! The planner: a pure function from a problem and a description of a device to passes.
//!
//! It validates, drops axes of length 1, sorts by stride and merges neighbours. Then, for each
//! pass, it picks the lanes, the team and the cuts. A forced [`Strategy`] meets the same checks.

mod bindings;
mod cuts;
mod display;
mod geometry;
mod hardware;
mod lanes;
mod pass;
mod passes;
mod prefetch;
mod problem;
mod strategy;
mod team;
pub(crate) mod tuning;
mod types;

pub use bindings::{Binding, BufferId, Ports};
pub use hardware::{Hardware, Processor};
pub use pass::Pass;
pub use problem::{MAX_ELEMENTS, MAX_INPUTS, MAX_OUTPUTS, Problem, View};
pub use strategy::{Merge, Sharing, Strategy};
pub use types::TypeChoice;

use cubecl::ir::ElemType;
use smallvec::SmallVec;

use crate::Result;
use crate::op::Signature;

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
}

/// Plans `problem` for `hardware`, with whatever `strategy` forces.
pub fn plan(problem: &Problem, hardware: &Hardware, strategy: &Strategy) -> Result<Plan> {
    let shape = problem.shape()?;
    let (signature, table, index, dtypes) = types::resolve(problem, &shape, hardware)?;
    let outputs = problem.outputs(&shape, &dtypes, hardware)?;
    let mut plan = Plan { signature, index, outputs, scratch: SmallVec::new(), passes: Vec::new() };
    if shape.cells > 0 {
        passes::fill(&mut plan, problem, &shape, table, hardware, strategy)?;
    }
    Ok(plan)
}
