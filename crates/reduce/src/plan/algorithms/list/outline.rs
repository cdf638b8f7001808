//! Checking a problem over a list, and settling its types and its outputs.

use super::passes::Passes;
use crate::plan::algorithms::states;
use crate::plan::model::{Checked, Hardware, ListMode, Members, Plan, Problem, Strategy};
use crate::plan::model::{View, require};
use crate::plan::pass::{Destination, PassBuilder};
use crate::{Error, Result};

pub(crate) fn plan(
    problem: &Problem,
    mode: ListMode,
    hardware: &Hardware,
    strategy: &Strategy,
) -> Result<Plan> {
    let members = Members::new(problem, hardware)?;
    let (each, counts) = (mode == ListMode::Each, &members.counts);

    // The op's types, and all that it refuses, are those of one row as long as the longest cell.
    let longest = counts.iter().copied().max().unwrap_or(0).max(1);
    let row = repeated(&members, if each { longest } else { counts.iter().sum() });
    let given = problem.outputs.map(|outputs| outputs.iter().map(|it| View::dense(it.dtype, &[])));
    let cells: Option<Vec<_>> = given.map(Iterator::collect);
    let mut cell = Problem { inputs: &row, axes: None, segments: None, ..*problem };
    if each {
        (cell.outputs, cell.drop_axes) = (cells.as_deref(), true);
    }
    let mut call = Checked::new(&cell, hardware, strategy)?;
    check_options(problem, &call)?;
    if each {
        if let Some(axis) = members.empty_axis.filter(|_| call.signature.needs_elements) {
            let op = call.signature.culprit(&|op| op.needs_elements).name;
            return Err(Error::EmptyAxis { op, axis });
        }
        let column = repeated(&members, counts.len());
        let column = Problem { inputs: &column, axes: Some(&[]), segments: None, ..*problem };
        let dtypes: Vec<_> = call.outputs.iter().map(|output| output.dtype).collect();
        call.outputs = column.outputs(&column.shape()?, &dtypes, hardware)?;
        call.outputs.iter().try_for_each(|output| hardware.check_view(output))?;
    }

    let mut builder = PassBuilder::new(hardware, call.empty_plan());
    let mut context = call.context();
    let ends = problem.inputs.iter().map(|view| view.end() as usize);
    context.largest = ends.fold(context.largest, usize::max);
    let results = match problem.partial {
        true => states::destination(&call, &mut context, &mut builder)?,
        false => Destination::outputs(&call.outputs, problem.init),
    };
    Passes { call: &call, members: &members, each, context }.push(&mut builder, results)?;
    Ok(builder.finish())
}

/// For each input, one element `len` times.
fn repeated(members: &Members, len: usize) -> Vec<View> {
    let view =
        |&dtype| View { shape: [len].into(), strides: [0].into(), ..View::dense(dtype, &[]) };
    members.dtypes.iter().map(view).collect()
}

fn check_options(problem: &Problem, call: &Checked) -> Result<()> {
    let refusals = [
        (problem.axes.is_some(), "reduce chosen axes of a list, as it reduces them all"),
        (problem.segments.is_some(), "run over segments of a list"),
        (problem.batch_invariant, "be batch-invariant over a list"),
        (
            problem.partial && problem.list == Some(ListMode::Each),
            "give a partial result for each tensor",
        ),
    ];
    if let Some((_, what)) = refusals.into_iter().find(|&(refused, _)| refused) {
        return Err(Error::Unsupported { op: call.signature.name, what });
    }
    let unforced = Strategy { wide_addresses: false, ..*call.strategy } == Strategy::default();
    require(unforced, "a list chooses its own passes")
}
