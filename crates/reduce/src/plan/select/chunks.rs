//! Thinning a long row to the chunks that can hold the result.
//!
//! Order the chunks by their best element, and equals by position. Each of the first `k` has an
//! element that comes before all of any later chunk, so no later chunk is needed.

use cubefold_tile::monoid;

use super::family;
use super::steps::{Chunks, Job, List, Side, Steps};
use crate::op::AnyOp;
use crate::op::prelude::*;
use crate::ops::{Extremum, Max};
use crate::plan::strategy::require;
use crate::plan::tuning::select;
use crate::plan::{Family, Problem, Processor, Strategy, View, plan};
use crate::select::Role;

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

/// The elements in a chunk, if thinning a row of `len` pays.
pub(super) fn choose(job: &Job, len: usize) -> Result<Option<usize>> {
    let least = select::LEAST_CHUNK;
    match job.strategy.chunk {
        Some(1) => return Ok(None),
        Some(chunk) => {
            let fits = chunk.is_power_of_two() && chunk >= least && len / chunk >= job.k;
            require(fits, "a chunk is a power of two from 16, and a row has at least k of them")?;
            return Ok(Some(chunk));
        }
        None => {}
    }
    // The square root balances the list of extrema against the list of elements.
    let balanced = (len / job.k).isqrt().next_power_of_two();
    let shortest = if job.k > select::RUN { 2 * least } else { least };
    let chunk = balanced.max(
        shortest
            .max(select::CHUNK_BYTES / job.order.dtype.size())
            .min(1 << (len / (2 * job.k)).max(1).ilog2()),
    );
    let one_launch = len <= family::bisection_len(job) && job.rows * len <= select::FEW_ELEMENTS;
    // An emulated GPU reads no faster than it inserts.
    let inserts = job.hardware.processor == Processor::Emulated
        && family::choose(job, len) == Ok(Family::Insertion);
    Ok((chunk >= shortest && len >= select::THINNED_LEN && !one_launch && !inserts)
        .then_some(chunk))
}

/// Plans the extrema of the chunks of `list` and the choice among them, and gives what is left.
pub(super) fn thin(steps: &mut Steps, list: List, chunk_len: usize) -> Result<List> {
    let job = steps.job;
    let (dtype, count) = (job.order.dtype, list.len / chunk_len);
    let elements = Role::Elements as usize;
    let along = list.along[elements];

    // The extrema lie in the order that the elements do.
    let mut extrema = List { len: count, origin: [0; 4], labels: None, ..list.clone() };
    let inner = list.axes.iter().take_while(|(_, strides)| (1..along).contains(&strides[elements]));
    let (inner, mut stride) = (inner.count(), 1);
    for at in 0..=list.axes.len() {
        if at == inner {
            extrema.along[elements] = stride;
            stride *= count;
        }
        if let Some((len, strides)) = extrema.axes.get_mut(at) {
            strides[elements] = stride;
            stride *= *len;
        }
    }
    extrema.elements = steps.scratch(stride, dtype)?;

    let view = |list: &List, along, chunk: (usize, usize)| {
        let axes = list.axes.iter().map(|&(len, strides)| (len, strides[elements]));
        let (shape, strides): (Vec<_>, Vec<_>) = axes.chain([(count, along), chunk]).unzip();
        let offset = list.origin[elements];
        let view =
            View { dtype, shape: shape.into(), strides: strides.into(), offset, buffer_len: 0 };
        View { buffer_len: view.end() as usize, ..view }
    };
    let inputs = [view(&list, along * chunk_len, (chunk_len, along))];
    let outputs = [view(&extrema, extrema.along[elements], (1, 1))];
    let op: &dyn AnyOp = if job.order.end == End::Largest { &Max } else { &Least };
    let problem =
        Problem { axes: Some(&[-1]), outputs: Some(&outputs), ..Problem::new(op, &inputs) };
    let folds = plan(&problem, job.hardware, &Strategy::default())?;
    steps.plan.adopt(folds, extrema.elements);

    let index = steps.plan.index;
    let chosen = steps.scratch(job.rows * job.k, index)?;
    let sinks = Side::from_elem((Role::Positions, chosen, index), 1);
    steps.pick(family::choose(&job, count)?, &extrema, &sinks, false)?;
    let chunks = Chunks { chosen, bits: chunk_len.ilog2() as usize, tail: count };
    Ok(List { len: job.k * chunk_len + list.len % chunk_len, chunks: Some(chunks), ..list })
}
