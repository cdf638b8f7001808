//! The order of a selection's phases.

use cubefold_tile::order;

use super::steps::{List, Steps};
use super::{family, prefilter};
use crate::Result;
use crate::memory::Role;
use crate::op::{Selection, Wanted};
use crate::plan::model::{BufferId, Checked, PassContext, PassOperand, selection_depth};
use crate::plan::pass::PassBuilder;
use crate::routines::select::Order;

pub(crate) fn plan<'a>(
    call: &'a Checked,
    selection: &Selection,
    builder: &mut PassBuilder<'a>,
) -> Result<()> {
    let (inputs, len) = (call.problem.inputs, call.shape.count);
    let dtype = inputs[0].dtype;
    let nan_wins = selection.wanted == Wanted::Median && dtype.is_float();
    let mut steps = Steps {
        context: PassContext { first_index: call.problem.first_index, ..call.context() },
        policy: builder.policy.select,
        builder,
        order: Order { dtype, end: selection.end, nan_wins },
        k: selection_depth(selection, call.signature.name, len)?,
        rows: call.shape.cells,
    };
    let mut outputs = PassOperand::each(&call.outputs, BufferId::Output);
    let roles =
        [selection.values.then_some(Role::Values), selection.indices.then_some(Role::Indices)];
    for (output, role) in outputs.iter_mut().zip(roles.into_iter().flatten()) {
        output.role = role;
    }
    let payload = PassOperand::each(inputs, BufferId::Input)
        .get(1)
        .map(|&input| PassOperand { role: Role::Payload, ..input });
    let geometry = call.geometry(false);
    let mut list = List { elements: BufferId::Input(0), payload, geometry, chunks: None };

    if !nan_wins && let Some(chunk_len) = prefilter::chunk_len(&steps, len)? {
        list = prefilter::apply(&mut steps, list, chunk_len)?;
    }
    let family = family::choose(&steps, list.len())?;
    if matches!(selection.wanted, Wanted::Sorted(2..)) && !family.sorts() {
        let picked = steps.new_list(order::key_type(call.signature.accumulator))?;
        steps.pick(family, &list, &picked, false)?;
        steps.sort(&list, picked, &outputs)
    } else {
        steps.pick(family, &list, &outputs, selection.list_len().is_none())
    }
}
