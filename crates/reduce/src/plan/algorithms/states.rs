//! Partial results: a fold that stops at its states, and the passes that merge and finish those.

use std::ops::Range;

use cubefold_tile::InitFrom;

use super::fold;
use crate::config::Reader;
use crate::error::within;
use crate::op::MAX_OUTPUTS;
use crate::plan::model::{BufferId, Checked, Dim, Dims, FoldOperands, Geometry, Hardware};
use crate::plan::model::{PassContext, PerOperand, Plan, States};
use crate::plan::pass::{Destination, PassBuilder};
use crate::{Error, Result};

pub(crate) fn plan(call: &Checked, builder: &mut PassBuilder) -> Result<()> {
    let mut context = call.context();
    let to = destination(call, &mut context, builder)?;
    if call.is_empty() {
        return Ok(());
    }
    fold::chain(builder, context, call.geometry(call.signature.needs_positions), to)
}

/// Makes the states of `call` the outputs of its plan.
pub(super) fn destination(
    call: &Checked,
    context: &mut PassContext,
    builder: &mut PassBuilder,
) -> Result<Destination> {
    let states = States {
        signature: call.signature.clone(),
        index: call.index,
        input: call.problem.inputs[0].dtype,
        axis: call.shape.reduced.iter().take_while(|&&reduced| !reduced).count(),
        results: call.outputs.clone(),
    };
    builder.plan.outputs = states.views();
    builder.plan.states = Some((Box::new(states), call.shape.count));
    for view in &builder.plan.outputs {
        let bytes = view.buffer_len as u128 * view.dtype.size() as u128;
        within("a state's size in bytes", bytes, call.hardware.max_buffer_bytes)?;
        context.largest = context.largest.max(view.buffer_len);
    }
    let sinks = FoldOperands::states(&call.signature, call.shape.cells, BufferId::Output);
    Ok(Destination::new(sinks, InitFrom::Identity))
}

impl States {
    /// The plan that folds one set of these states, the inputs, onto another, the outputs. From
    /// the identity, it copies them.
    pub fn plan_merge(&self, hardware: &Hardware, init: InitFrom) -> Result<Plan> {
        let states = FoldOperands::states(&self.signature, self.cells(), BufferId::Output);
        self.plan(hardware, 0..0, Destination::new(states, init))
    }

    /// The plan that finishes states of these `elements`.
    pub fn plan_finish(&self, hardware: &Hardware, elements: Range<usize>) -> Result<Plan> {
        if elements.is_empty() && self.signature.needs_elements {
            let op = self.signature.culprit(&|op| op.needs_elements).name;
            return Err(Error::EmptyAxis { op, axis: self.axis });
        }
        let outputs = Destination::outputs(&self.results, InitFrom::Identity);
        self.plan(hardware, elements, outputs)
    }

    fn plan(&self, hardware: &Hardware, elements: Range<usize>, to: Destination) -> Result<Plan> {
        let outputs = if to.sinks.are_states() { self.views() } else { self.results.clone() };
        let mut types = self.signature.slots.iter().chain(outputs.iter().map(|view| &view.dtype));
        if let Some(&dtype) = types.find(|&&dtype| !hardware.types.contains(dtype)) {
            return Err(Error::UnsupportedType { dtype });
        }
        let plan = Plan::new(self.signature.clone(), self.index, outputs);
        let mut builder = PassBuilder::new(hardware, plan);
        if self.cells() > 0 {
            let sources = FoldOperands::states(&self.signature, self.cells(), BufferId::Input);
            let mut context = PassContext::new(hardware, &self.signature, sources, elements);
            context.strategy.reader = Some(Reader::Perpendicular);
            let strides = PerOperand::of_states(1, [1; MAX_OUTPUTS]);
            let cells = Dims::from_elem(Dim { len: self.cells(), strides }, 1);
            let geometry = Geometry::normalised(PerOperand::default(), cells, Dims::new(), 0);
            fold::chain(&mut builder, context, geometry, to)?;
        }
        Ok(builder.plan)
    }
}
