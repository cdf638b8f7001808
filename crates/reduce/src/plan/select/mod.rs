//! Planning top-k, the k-th value and the median.
//!
//! A long row is first thinned to the `k` chunks with the best extrema, which must hold the result.
//! One family then picks `k` entries, and a sort puts them in order.

mod chunks;
mod family;
mod steps;

use cubefold_tile::order;

use self::steps::{Job, List, Side, Steps};
use super::geometry::Geometry;
use super::problem::Partition;
use super::{BufferId, Hardware, Plan, Problem, Strategy};
use crate::op::{Selection, Wanted};
use crate::select::{Order, Role};
use crate::{Error, Result};

/// How far into the order `selection` reaches in a row of `len`.
pub(super) fn depth(selection: &Selection, op: &'static str, len: usize) -> Result<usize> {
    let (k, least) = match selection.wanted {
        Wanted::Sorted(k) | Wanted::Unsorted(k) => (k, 0),
        Wanted::Kth(k) => (k, 1),
        Wanted::Median => (len.div_ceil(2), 0),
    };
    if (least..=len).contains(&k) { Ok(k) } else { Err(Error::KOutOfRange { op, k, least, len }) }
}

pub(super) fn fill(
    plan: &mut Plan,
    problem: &Problem,
    shape: &Partition,
    selection: &Selection,
    hardware: &Hardware,
    strategy: &Strategy,
) -> Result<()> {
    let (len, dtype) = (shape.count, problem.inputs[0].dtype);
    let k = depth(selection, plan.signature.name, len)?;
    let geometry = Geometry::of(problem, shape, &plan.outputs, false);
    let nan_wins = selection.wanted == Wanted::Median && dtype.is_float();
    let job = Job {
        hardware,
        strategy,
        order: Order { dtype, end: selection.end, nan_wins },
        k,
        rows: shape.cells,
        first_index: problem.first_index,
        largest: super::largest(problem, shape, &plan.outputs),
    };

    let roles =
        [selection.values.then_some(Role::Values), selection.indices.then_some(Role::Indices)];
    let outputs = roles.into_iter().flatten().zip(&plan.outputs).enumerate();
    let outputs: Side =
        outputs.map(|(at, (role, view))| (role, BufferId::Output(at), view.dtype)).collect();
    let mut list = List::of_input(problem, shape, &geometry, &plan.outputs, &outputs);
    let mut steps = Steps { job, plan };

    let chunk_len = if nan_wins { None } else { chunks::choose(&job, len)? };
    if let Some(chunk_len) = chunk_len {
        list = chunks::thin(&mut steps, list, chunk_len)?;
    }
    let family = family::choose(&job, list.len)?;
    if matches!(selection.wanted, Wanted::Sorted(2..)) && !family.sorts() {
        let key = order::key_type(steps.plan.signature.accumulator);
        let picked = steps.new_list(key)?;
        steps.pick(family, &list, &picked, false)?;
        steps.sort(&list, picked, &outputs)
    } else {
        steps.pick(family, &list, &outputs, selection.list_len().is_none())
    }
}
