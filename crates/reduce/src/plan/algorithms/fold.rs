//! A fold: passes are chained until every cell is whole.

use cubefold_tile::{InitFrom, WriteMode};

use crate::Result;
use crate::error::within;
use crate::plan::model::{Checked, Dim, Dims, Geometry, Merge, PassConfig, PassContext};
use crate::plan::model::{Strategy, require};
use crate::plan::pass::{Destination, PassBuilder};

/// A shorter row wastes lanes and cache lines, so where it can be it is reduced last.
const DEFERRED_SPAN_LEN: usize = 100;
/// The most launches of [`Merge::Ordered`].
const ORDERED_LAUNCHES: usize = 1 << 12;

pub(crate) fn plan(call: &Checked, builder: &mut PassBuilder) -> Result<()> {
    let results = Destination::outputs(&call.outputs, call.problem.init);
    chain(builder, call.context(), call.geometry(call.signature.needs_positions), results)
}

/// Adds the passes from `context` over `geometry` to `results`.
pub(super) fn chain(
    builder: &mut PassBuilder,
    mut context: PassContext,
    geometry: Geometry,
    mut results: Destination,
) -> Result<()> {
    if defers_span(builder, &context, &geometry) {
        return chain_columns_first(builder, context, geometry, results);
    }
    let PassContext { hardware, signature, strategy, .. } = context;
    let output = results.sinks.list()[0].dtype;
    let mut config = PassConfig::choose(&builder.policy, &context, geometry.clone())?;
    let is_state =
        signature.resumable && !results.sinks.are_states() && output == signature.accumulator;
    require(
        strategy.merge == Merge::Scratch || is_state,
        "parts can meet in the output only if it is the op's state, in the accumulator's type",
    )?;
    match strategy.merge {
        Merge::Scratch => {
            while config.tiling.split.parts > 1 || config.loads.regime.joins_rows() {
                let (states, rest) = divert_to_scratch(builder, &context, &mut config)?;
                config.push(builder, &context, &states)?;
                context.read_states(states.sinks);
                config = PassConfig::choose(&builder.policy, &context, rest)?;
            }
            config.push(builder, &context, &results)
        }
        Merge::Atomic => {
            if results.init == InitFrom::Identity {
                let context = PassContext { strategy: Strategy::default(), ..context.clone() };
                PassConfig::choose(&builder.policy, &context, geometry.without_elements())?
                    .push(builder, &context, &results)?;
            }
            config.push(
                builder,
                &context,
                &Destination { mode: WriteMode::Accumulate, ..results },
            )?;
            require(
                hardware.atomic_types.contains(output),
                "this device has no atomic add for the output's type",
            )
        }
        Merge::Ordered => {
            let split = &mut config.tiling.split;
            let parts =
                within("the number of ordered launches", split.parts as u128, ORDERED_LAUNCHES)?;
            (split.parts, split.tasks) = (1, split.tasks / parts);
            for part in 0..parts {
                config.tiling.split.first_part = part;
                config.push(builder, &context, &results)?;
                results.mode = WriteMode::Exclusive;
            }
            Ok(())
        }
    }
}

/// Whether each cell is a short row in each of many lines, as a channel of small images is.
fn defers_span(builder: &PassBuilder, context: &PassContext, geometry: &Geometry) -> bool {
    context.may_rearrange()
        && context.strategy == Strategy::default()
        && !context.signature.needs_positions
        && geometry.span().len < DEFERRED_SPAN_LEN
        && geometry.lines() >= context.least_part_len().max(2)
        && context.bytes(geometry) >= builder.policy.reshaped_bytes
        && context.is_dense(geometry.span(), geometry.cell_axis())
}

/// Folds the lines as the columns that they make, and only then each short row of states.
fn chain_columns_first(
    builder: &mut PassBuilder,
    mut context: PassContext,
    mut geometry: Geometry,
    results: Destination,
) -> Result<()> {
    let span = geometry.reduced.remove(0);
    let (origin, kept, states) = geometry.divert(span.len, span.len);
    geometry.kept[0] = Dim { len: geometry.kept[0].len * span.len, strides: span.strides };
    geometry.kept[0].strides.outputs[0] = 1;
    let states = builder.scratch_states(&context, states)?;
    chain(
        builder,
        context.clone(),
        geometry,
        Destination::new(states.clone(), InitFrom::Identity),
    )?;
    context.read_states(states);
    let row = Dims::from_elem(Dim::of_states(span.len, 1), 1);
    chain(builder, context, Geometry::normalised(origin, kept, row, 0), results)
}

/// Sends the states of `config` to new scratch buffers laid out as `[batch][part][cell]`, and gives
/// the geometry that merges them.
fn divert_to_scratch(
    builder: &mut PassBuilder,
    context: &PassContext,
    config: &mut PassConfig,
) -> Result<(Destination, Geometry)> {
    let (row, parts) = (config.geometry.cell_axis().len, config.tiling.split.parts);
    let cells = if config.loads.regime.joins_rows() { config.loads.joined.period } else { row };
    let (origin, mut kept, states) = config.geometry.divert(1, parts);
    kept[0].len = cells;
    let reduced = Dims::from_elem(Dim::of_states(row / cells * parts, cells), 1);
    let states = Destination::new(builder.scratch_states(context, states)?, InitFrom::Identity);
    Ok((Destination { part_stride: row, ..states }, Geometry::normalised(origin, kept, reduced, 0)))
}
