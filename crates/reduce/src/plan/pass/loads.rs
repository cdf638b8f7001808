//! Choosing the regime of a fold: the axis that vectors lie along, and their width.

use crate::Result;
use crate::config::{Reader, Regime, RowOrder};
use crate::index::Joining;
use crate::plan::model::{Dim, Geometry, Loads, PassContext, Sharing, require};
use crate::plan::policy::{Policy, VectorAccess};

/// Chooses the loads, and reorders and reshapes `geometry` for them.
pub(crate) fn choose_loads(
    policy: &Policy,
    context: &PassContext,
    geometry: &mut Geometry,
) -> Result<Loads> {
    let native = policy.rules.width(context);
    let width = context.strategy.width.unwrap_or(native);
    let tile = context.strategy.tile.unwrap_or(policy.tile);
    require(
        width.is_power_of_two() && width <= native,
        "the width must be a power of two that the device loads at once",
    )?;
    require((1..=16).contains(&tile), "a tile has 1 to 16 vectors")?;

    let mut loads = Loads { regime: Regime::Rows, width, tile, joined: Joining::default() };
    if is_packable(policy, context, geometry, width) {
        return Ok(Loads { regime: Regime::PackedRows, tile: geometry.span().len, ..loads });
    }
    let large = policy.is_large(context, geometry);
    let (reader, axis) = cheapest_axis(policy, context, geometry, width);
    if reader == Reader::Parallel {
        geometry.reduced[..=if context.invariant { 0 } else { axis }].rotate_right(1);
        // A row that fills no tile would be nearly all edges.
        if !vectors_pay(policy, context, geometry, geometry.span(), tile * width) {
            loads.width = 1;
        }
        if large && needs_peeling(policy, context, geometry, loads.width) {
            loads.regime = Regime::PeeledRows;
        }
    } else {
        geometry.kept[..=axis].rotate_right(1);
        // Tiles fill only along an axis that is long enough.
        if geometry.span().len < 4 * tile {
            let longest = (0..geometry.reduced.len()).max_by_key(|&at| geometry.reduced[at].len);
            geometry.reduced[..=longest.unwrap_or(0)].rotate_right(1);
        }
        loads.regime = Regime::Columns(RowOrder::Adjacent);
        if let Some(rows) =
            policy.rules.rows_to_join(context, geometry, geometry.cell_axis(), width)
        {
            loads.regime = Regime::JoinedRows(RowOrder::Adjacent);
            loads.joined = join_rows(geometry, rows);
        } else if !vectors_pay(policy, context, geometry, geometry.cell_axis(), width) {
            loads.width = 1;
        }
    }
    if large {
        policy.rules.tune(context, geometry, &mut loads);
    }
    Ok(loads)
}

/// Whether the cells are short rows that lie end to end in every input.
fn is_packable(policy: &Policy, context: &PassContext, geometry: &Geometry, width: usize) -> bool {
    let (span, cells, strategy) = (geometry.span(), geometry.cell_axis(), &context.strategy);
    context.may_rearrange()
        && context.bytes(geometry) >= policy.reshaped_bytes
        && width > 1
        && geometry.reduced.len() == 1
        && (2..=policy.rules.packed_len(context)).contains(&span.len)
        && cells.len >= 4 * width
        && context.is_dense(span, cells)
        && strategy.reader != Some(Reader::Parallel)
        && strategy.sharing.is_none_or(|sharing| sharing == Sharing::Unit)
        && strategy.split.is_none_or(|parts| parts == 1)
        && strategy.tile.is_none()
}

/// The reader, and the axis of its list, with the least cost for each element.
fn cheapest_axis(
    policy: &Policy,
    context: &PassContext,
    geometry: &Geometry,
    width: usize,
) -> (Reader, usize) {
    let cost = |reader, dim| policy.rules.axis_cost(context, geometry, reader, dim, width);
    let reader = context.strategy.reader.or(context.invariant.then_some(Reader::Parallel));
    let candidates =
        [(Reader::Parallel, &geometry.reduced), (Reader::Perpendicular, &geometry.kept)];
    let allowed = candidates
        .into_iter()
        .filter(|&(candidate, _)| reader.is_none_or(|forced| forced == candidate));
    let costs = allowed.flat_map(|(reader, dims)| {
        dims.iter().enumerate().map(move |(at, dim)| (cost(reader, dim), reader, at))
    });
    let (_, reader, at) =
        costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("neither list of axes is empty");
    (reader, at)
}

/// Where vectors must be aligned, one pays only if it is one load; elsewhere the units side by side
/// do its job.
fn vectors_pay(
    policy: &Policy,
    context: &PassContext,
    geometry: &Geometry,
    axis: &Dim,
    least_len: usize,
) -> bool {
    // A batch of one has other strides than a larger batch, so invariance cannot look at them.
    let adjacent = geometry.stride(axis) == 1 || context.invariant;
    let one_load = context.reads_elements() && adjacent && axis.len >= least_len;
    policy.vectors == VectorAccess::Anywhere || context.strategy.width.is_some() || one_load
}

fn needs_peeling(
    policy: &Policy,
    context: &PassContext,
    geometry: &Geometry,
    width: usize,
) -> bool {
    let span = geometry.span();
    context.reads_elements()
        && context.sources.strided() == 1
        && geometry.stride(span) == 1
        && span.len * context.element_bytes() >= policy.peeled_bytes
        && !context.invariant
        && (context.level.is_some() || !geometry.starts_aligned(0, span, width))
}

fn join_rows(geometry: &mut Geometry, rows: usize) -> Joining {
    let (cells, span) = (&mut geometry.kept[0], &mut geometry.reduced[0]);
    let last_rows = (span.len - 1) % rows + 1;
    let joined = Joining {
        period: cells.len,
        position_stride: span.strides.position,
        last_len: last_rows * cells.len,
    };
    cells.len *= rows;
    *span = Dim { len: span.len.div_ceil(rows), strides: span.strides.times(rows) };
    joined
}
