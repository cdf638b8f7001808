//! Cutting a long row down to the chunks that can hold the result.
//!
//! Order the chunks by their best element, and equals by position. Each of the first `k` has an
//! element that comes before all of any later chunk, so no later chunk is needed.

use cubefold_tile::monoid;

use super::family;
use super::steps::{List, Steps};
use crate::memory::Role;
use crate::op::AnyOp;
use crate::op::prelude::*;
use crate::ops::{Extremum, Max};
use crate::plan::algorithms::fold;
use crate::plan::model::{Checked, Family, PerOperand, Problem, Strategy, View, require};
use crate::plan::pass::PassBuilder;
use crate::routines::select::{SORTED_RUN_LEN, Scalars};

/// A chunk is a whole number of loads.
const LEAST_CHUNK: usize = 16;
/// Shorter chunks slow the pass that finds their extrema.
const CHUNK_BYTES: usize = 256;
/// A shorter row is not prefiltered.
const LEAST_LEN: usize = 512;
/// With no more elements than this, two more launches cost more than a prefilter saves.
const FEW_ELEMENTS: usize = 1 << 15;

/// The smallest element, with NaN greater than any number.
struct Least;

impl Op for Least {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        Ok(Signature::selection("least", types))
    }
}

/// It takes the minimum of the keys that a maximum works on.
#[cube]
impl Fold for Least {
    const NATIVE: Option<Monoid> = Some(Monoid::Min);

    fn identity() -> State {
        let define!(Slot) = monoid::working_type::<Acc>(Monoid::Min);
        State::of(monoid::identity::<Slot, Width>(Monoid::Min))
    }

    fn lift(item: &Item) -> State {
        Extremum::<true>::lift(item)
    }

    fn combine(a: &State, b: &State) -> State {
        let define!(Slot) = monoid::working_type::<Acc>(Monoid::Min);
        State::of(min(a.get::<Slot, Width>(0usize), b.get::<Slot, Width>(0usize)))
    }

    fn finish(state: &State, count: Indices) -> State {
        Extremum::<true>::finish(state, count)
    }
}

/// The elements in a chunk, if a prefilter pays on these rows.
pub(super) fn chunk_len(steps: &Steps) -> Result<Option<usize>> {
    let (Scalars { rows, k, .. }, len) = (steps.list.scalars, steps.len());
    match steps.context.strategy.chunk {
        Some(1) => return Ok(None),
        Some(chunk) => {
            let fits = chunk.is_power_of_two() && chunk >= LEAST_CHUNK && len / chunk >= k;
            require(fits, "a chunk is a power of two from 16, and a row has at least k of them")?;
            return Ok(Some(chunk));
        }
        None => {}
    }
    // The square root balances the list of extrema against the list of elements.
    let balanced = (len / k).isqrt().next_power_of_two();
    let shortest = if k > SORTED_RUN_LEN { 2 * LEAST_CHUNK } else { LEAST_CHUNK };
    let fast = shortest.max(CHUNK_BYTES / steps.order.dtype.size());
    let chunk = balanced.max(fast.min(1 << (len / (2 * k)).max(1).ilog2()));
    let one_launch = len <= steps.held_keys() && rows * len <= FEW_ELEMENTS;
    let inserts =
        !steps.policy.prefilters_insertion && family::choose(steps) == Ok(Family::Insertion);
    Ok((chunk >= shortest && len >= LEAST_LEN && !one_launch && !inserts).then_some(chunk))
}

/// Plans the extrema of the chunks and the choice among them, and leaves the chosen as the list.
pub(super) fn apply(steps: &mut Steps, chunk_len: usize) -> Result<()> {
    let (count, scalars) = (steps.len() / chunk_len, steps.list.scalars);
    // The extrema lie in the order that the elements do.
    let mut geometry = steps.list.geometry.clone();
    let along = geometry.span().strides.inputs[0];
    (geometry.origin, geometry.reduced[0].len) = (PerOperand::default(), count);
    let is_inner = |at: &usize| (1..along).contains(&geometry.kept[*at].strides.inputs[0]);
    let inner = (0..geometry.kept.len()).take_while(is_inner).count();
    let (inner, outer) = geometry.kept.split_at_mut(inner);
    let mut len = 1;
    for dim in inner.iter_mut().chain(&mut geometry.reduced).chain(outer) {
        dim.strides.inputs[0] = len;
        len *= dim.len;
    }
    let elements = steps.scratch(Role::Elements, len, dtype::of_result(steps.order.dtype))?;
    let extrema = List { elements, payload: None, geometry, chunks: None, scalars };
    let list = std::mem::replace(&mut steps.list, extrema);

    let view = |List { elements, geometry, .. }: &List, chunk_len: usize| {
        let along = geometry.span().strides.inputs[0];
        let axes = geometry.kept.iter().map(|dim| (dim.len, dim.strides.inputs[0]));
        let (shape, strides): (Vec<_>, Vec<_>) =
            axes.chain([(count, along.wrapping_mul(chunk_len)), (chunk_len, along)]).unzip();
        let (dtype, offset) = (elements.dtype, geometry.origin.inputs[0]);
        let view =
            View { dtype, shape: shape.into(), strides: strides.into(), offset, buffer_len: 0 };
        [View { buffer_len: view.end() as usize, ..view }]
    };
    let (inputs, outputs) = (view(&list, chunk_len), view(&steps.list, 1));
    let op: &dyn AnyOp = if steps.order.end == End::Largest { &Max } else { &Least };
    let problem =
        Problem { axes: Some(&[-1]), outputs: Some(&outputs), ..Problem::new(op, &inputs) };
    let strategy = Strategy::default();
    let call = Checked::new(&problem, steps.context.hardware, &strategy)?;
    let mut folds = PassBuilder::new(call.hardware, call.empty_plan());
    fold::plan(&call, &mut folds)?;
    steps.builder.adopt(folds.finish(), elements.buffer);

    let chosen =
        steps.scratch(Role::Positions, scalars.rows * scalars.k, steps.builder.plan.index)?;
    steps.pick(family::choose(steps)?, &[chosen], false)?;
    let scalars = Scalars { chunk_bits: chunk_len.ilog2() as usize, tail: count, ..scalars };
    steps.list = List { chunks: Some(chosen), scalars, ..list };
    steps.list.geometry.reduced[0].len = scalars.k * chunk_len + steps.len() % chunk_len;
    Ok(())
}
