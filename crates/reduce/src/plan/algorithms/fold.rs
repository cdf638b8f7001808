//! A fold: passes are chained until every cell is whole.

use cubefold_tile::{InitFrom, WriteMode};

use super::scan;
use crate::Result;
use crate::config::Reader;
use crate::error::within;
use crate::plan::model::{Checked, Dim, Geometry, Merge, PassConfig, PassContext};
use crate::plan::model::{Strategy, require};
use crate::plan::pass::{Destination, PassBuilder};
use crate::plan::policy::Policy;

/// A shorter row wastes lanes and cache lines, so where it can be it is reduced last.
const DEFERRED_SPAN_LEN: usize = 100;
/// The most launches of [`Merge::Ordered`].
const ORDERED_LAUNCHES: usize = 1 << 12;

pub(crate) fn plan(call: &Checked, builder: &mut PassBuilder) -> Result<()> {
    let results = Destination::outputs(&call.outputs, call.problem.init);
    let ordered = call.signature.needs_positions;
    let geometry = call.geometry(ordered).forwards(!ordered && !call.problem.batch_invariant);
    chain(builder, call.context(), geometry, results)
}

/// Adds the passes from `context` over `geometry` to `results`.
pub(super) fn chain(
    builder: &mut PassBuilder,
    mut context: PassContext,
    mut geometry: Geometry,
    mut results: Destination,
) -> Result<()> {
    if !context.signature.commutative && context.reads_elements() {
        geometry.reduced.sort_by_key(|dim| dim.strides.position);
        if folds_as_a_scan(&context, &geometry) {
            (context, geometry) = scan::fold_parts(builder, context, geometry)?;
        }
    }
    if defers_span(&builder.policy, &context, &geometry) {
        // The lines are folded as the columns that they make, and then each short row of states.
        let span = geometry.reduced.remove(0);
        let (origin, kept, states) = geometry.divert(span.len, span.len);
        geometry.kept[0] = Dim { len: geometry.kept[0].len * span.len, strides: span.strides };
        geometry.kept[0].strides.outputs[0] = 1;
        let states = builder.scratch_states(&context, states)?;
        let to = Destination::new(states.clone(), InitFrom::Identity);
        chain(builder, context.clone(), geometry, to)?;
        context.read_states(states);
        geometry = Geometry::of_states(origin, kept, span.len, 1);
    }
    let PassContext { hardware, signature, strategy, .. } = context;
    let output = results.sinks.list()[0].dtype;
    let mut pass = configure(&builder.policy, context.clone(), geometry.clone())?;
    let is_state =
        signature.resumable && !results.sinks.are_states() && output == signature.accumulator;
    require(
        strategy.merge == Merge::Scratch || is_state,
        "parts can meet in the output only if it is the op's state, in the accumulator's type",
    )?;
    match strategy.merge {
        Merge::Scratch => {
            while pass.split.parts > 1 || pass.load.regime.joins_rows() {
                pass = spill(builder, pass)?;
            }
            pass.push(builder, &results)
        }
        Merge::Atomic => {
            if results.init == InitFrom::Identity {
                let context = PassContext { strategy: Strategy::default(), ..context };
                let identity = configure(&builder.policy, context, geometry.without_elements())?;
                identity.push(builder, &results)?;
            }
            pass.push(builder, &Destination { mode: WriteMode::Accumulate, ..results })?;
            let adds = hardware.atomic_types.contains(output);
            require(adds, "this device has no atomic add for the output's type")
        }
        Merge::Ordered => {
            let split = &mut pass.split;
            let parts = split.parts;
            within("the number of ordered launches", parts as u128, ORDERED_LAUNCHES)?;
            (split.parts, split.tasks) = (1, split.tasks / parts);
            for part in 0..parts {
                pass.split.first_part = part;
                pass.push(builder, &results)?;
                results.mode = WriteMode::Exclusive;
            }
            Ok(())
        }
    }
}

fn configure<'a>(
    policy: &Policy,
    context: PassContext<'a>,
    axes: Geometry,
) -> Result<PassConfig<'a>> {
    let mut pass = PassConfig::new(policy, context, axes)?;
    policy.rules.map_threads(&mut pass)?;
    pass.tile(policy);
    Ok(pass)
}

/// Whether an op that keeps its order needs the kernel of scans: only that one can run backwards, or
/// share a row among lanes and units.
fn folds_as_a_scan(context: &PassContext, geometry: &Geometry) -> bool {
    let span = geometry.span();
    let long_row = span.len >= context.least_part_len()
        && !geometry.is_scattered(span)
        && !context.invariant
        && context.strategy.reader != Some(Reader::Perpendicular);
    geometry.reduced.len() == 1 && span.len > 1 && (long_row || context.reverse)
}

/// Whether each cell is a short row in each of many lines, as a channel of small images is.
fn defers_span(policy: &Policy, context: &PassContext, geometry: &Geometry) -> bool {
    context.may_rearrange()
        && context.strategy == Strategy::default()
        && !context.signature.needs_positions
        && geometry.span().len < DEFERRED_SPAN_LEN
        && geometry.lines() >= context.least_part_len().max(2)
        && context.bytes(geometry) >= policy.reshaped_bytes
        && context.is_dense(geometry.span(), geometry.cell_axis())
}

/// Adds `pass`, with its states sent to scratch as `[batch][part][cell]`, and gives the pass that
/// merges them.
fn spill<'a>(builder: &mut PassBuilder, mut pass: PassConfig<'a>) -> Result<PassConfig<'a>> {
    let (row, parts) = (pass.geometry.cell_axis().len, pass.split.parts);
    let cells = if pass.load.regime.joins_rows() { pass.joined.period } else { row };
    let (origin, mut kept, states) = pass.geometry.divert(1, parts);
    kept[0].len = cells;
    let states = builder.scratch_states(&pass.context, states)?;
    let to = Destination::new(states.clone(), InitFrom::Identity);
    pass.push(builder, &Destination { part_stride: row, ..to })?;
    pass.context.read_states(states);
    let rest = Geometry::of_states(origin, kept, row / cells * parts, cells);
    configure(&builder.policy, pass.context, rest)
}
