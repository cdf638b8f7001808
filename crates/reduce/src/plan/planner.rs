//! Sending a problem to its algorithm.

use super::algorithms::{fold, segments, selection, states};
use super::algorithms::{list, rowwise, scan};
use super::model::{Checked, Hardware, Plan, Problem, RowCall, Strategy};
use super::pass::PassBuilder;
use crate::Result;
use crate::op::Method;

/// Plans `problem` for `hardware`, with whatever `strategy` forces.
///
/// # Errors
///
/// If the views, axes or types do not suit the op or the device, or if the strategy does not suit
/// the problem.
pub fn plan(problem: &Problem, hardware: &Hardware, strategy: &Strategy) -> Result<Plan> {
    if let Some(mode) = problem.list {
        return list::plan(problem, mode, hardware, strategy);
    }
    if let Some(lineup) = problem.op.row_inputs() {
        return rowwise::plan(&RowCall::new(problem, lineup, hardware, strategy)?);
    }
    let call = Checked::new(problem, hardware, strategy)?;
    let mut builder = PassBuilder::new(hardware, call.empty_plan());
    match (call.method, problem.segments) {
        _ if problem.partial => states::plan(&call, &mut builder)?,
        _ if call.is_empty() => {}
        _ if let Some(mode) = problem.scan => scan::plan(&call, mode, &mut builder)?,
        (Method::Select(wanted), _) => selection::plan(&call, &wanted, &mut builder)?,
        (Method::Fold(_), Some(segmented)) => segments::plan(&call, segmented, &mut builder)?,
        (Method::Fold(_), None) => fold::plan(&call, &mut builder)?,
        (Method::Rows, _) => unreachable!("a row op says how its inputs line up"),
    }
    Ok(builder.finish())
}
