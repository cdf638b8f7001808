//! The order of a selection's phases.

use cubefold_tile::order;

use super::steps::{List, Steps};
use super::{family, prefilter};
use crate::Result;
use crate::memory::Role;
use crate::op::{Selection, Wanted};
use crate::plan::model::{BufferId, Checked, PassContext, PassOperand, selection_depth};
use crate::plan::pass::PassBuilder;
use crate::routines::select::{Order, Scalars};

pub(crate) fn plan(call: &Checked, selection: &Selection, builder: &mut PassBuilder) -> Result<()> {
    let context = PassContext { first_index: call.problem.first_index, ..call.context() };
    let inputs = context.sources.list();
    let (elements, dtype) = (PassOperand { role: Role::Elements, ..inputs[0] }, inputs[0].dtype);
    let payload = inputs.get(1).map(|&input| PassOperand { role: Role::Payload, ..input });
    let mut outputs = PassOperand::each(&call.outputs, BufferId::Output);
    for output in &mut outputs {
        let is_values = selection.values && output.follows == 0;
        output.role = if is_values { Role::Values } else { Role::Indices };
    }
    let k = selection_depth(selection.wanted, call.signature.name, call.shape.count)?;
    let scalars = Scalars { rows: call.shape.cells, k, ..Scalars::default() };
    let list = List { elements, payload, geometry: call.geometry(false), chunks: None, scalars };
    let nan_wins = selection.wanted == Wanted::Median && dtype.is_float();
    let order = Order { dtype, end: selection.end, nan_wins };
    let mut steps = Steps { policy: builder.policy.select, builder, context, order, list };

    if !nan_wins && let Some(chunk_len) = prefilter::chunk_len(&steps)? {
        prefilter::apply(&mut steps, chunk_len)?;
    }
    let family = family::choose(&steps)?;
    if matches!(selection.wanted, Wanted::Sorted(2..)) && !family.sorts() {
        let picked = steps.new_list(order::key_type(call.signature.accumulator))?;
        steps.pick(family, &picked, false)?;
        steps.sort(picked, &outputs)
    } else {
        steps.pick(family, &outputs, selection.list_len().is_none())
    }
}
