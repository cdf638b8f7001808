//! A fold over segments, level by level; `readers/segments.rs` explains the levels.

use cubefold_tile::{Bounds, InitFrom};

use crate::Result;
use crate::config::{Reader, Regime, SegmentPass};
use crate::plan::model::{Checked, Dim, Dims, Geometry, Level, Merge, PassConfig, PassContext};
use crate::plan::model::{PerOperand, Segmented, Sharing, require};
use crate::plan::pass::{Destination, PassBuilder};
use crate::plan::policy::Policy;

pub(crate) fn plan(call: &Checked, segmented: &Segmented, builder: &mut PassBuilder) -> Result<()> {
    let Segmented { offsets, extent } = segmented;
    let (axis_len, segments, strategy) = (call.shape.count, call.shape.results, call.strategy);
    let unforced = strategy.merge == Merge::Scratch && strategy.split.is_none();
    require(unforced, "segments split themselves")?;
    let results = Destination::outputs(&call.outputs, call.problem.init);
    let mut context = call.context();
    context.largest = context.largest.max(offsets.end() as usize);

    // The outputs advance with the segments, which become a kept axis.
    let mut geometry = call.geometry(call.signature.needs_positions);
    let outputs = std::mem::take(&mut geometry.reduced[0].strides.outputs);
    let result_strides = PerOperand { outputs, ..PerOperand::default() };
    let mut cells = Dim { len: segments, strides: result_strides };
    let mut level =
        Level { pass: SegmentPass::Short, offsets, bits: 0, piece_bits: 0, result_strides };
    let reader = match call.signature.commutative {
        true => natural_reader(&builder.policy, &geometry),
        false => Reader::Perpendicular,
    };
    let reader = strategy.reader.unwrap_or(reader);
    let longest = extent.map_or(axis_len, |extent| extent.longest);
    let mut typical =
        extent.map_or(axis_len, |extent| extent.end - extent.start).div_ceil(segments);

    loop {
        (context.strategy.reader, context.level) = (Some(reader), Some(level));
        let (mut whole, most) = configure(&builder.policy, &context, &geometry, cells, typical)?;
        let (len, longest) = (axis_len >> level.bits, longest >> level.bits);
        if longest < most {
            level.piece_bits = (longest + 1).next_power_of_two().ilog2() as usize;
            whole.context.level = Some(level);
            return whole.push(builder, &results);
        }

        // The last piece of a segment takes the remainder, and so is up to twice as long.
        let slots = |piece| Dim { len: len / piece, ..Dim::single() };
        let of_pieces = |level| Some(Level { pass: SegmentPass::Pieces, ..level });
        let mut pieces = PassContext { level: of_pieces(level), ..context.clone() };
        let most = most.min(configure(&builder.policy, &pieces, &geometry, slots(most), most)?.1);
        let piece: usize = 1 << (most / 2).max(2).ilog2();
        level.piece_bits = piece.ilog2() as usize;
        (whole.context.level, pieces.level) = (Some(level), of_pieces(level));
        whole.push(builder, &results)?;

        let (to_states, slots, from_states, states) = divert(&geometry, slots(piece), reader);
        let states = builder.scratch_states(&context, states)?;
        let (mut cut, fits) = configure(&builder.policy, &pieces, &to_states, slots, 2 * piece)?;
        if fits < 2 * piece && builder.policy.has_teams() {
            pieces.strategy.sharing = Some(Sharing::Group(whole.layout.team.size));
            cut = configure(&builder.policy, &pieces, &to_states, slots, 2 * piece)?.0;
        }
        cut.push(builder, &Destination::new(states.clone(), InitFrom::Identity))?;

        context.read_states(states);
        (level.pass, level.bits) = (SegmentPass::Long, level.bits + level.piece_bits);
        cells = Dim { len: slots.len, ..Dim::single() };
        (geometry, typical) = (from_states, longest / piece);
    }
}

fn natural_reader(policy: &Policy, geometry: &Geometry) -> Reader {
    let (span, cells) = (geometry.span(), geometry.cell_axis());
    let columns = (1..geometry.stride(span)).contains(&geometry.stride(cells));
    // A very short axis cannot fill a vector with segments, but its rows can.
    let gathers = |most| span.len <= most && geometry.kept.iter().any(|dim| dim.len >= most);
    let across = columns || policy.gathered_len.is_some_and(gathers);
    if across { Reader::Perpendicular } else { Reader::Parallel }
}

/// A pass over `cells` of about `len` entries, and the most entries that it takes in one.
fn configure<'a>(
    policy: &Policy,
    context: &PassContext<'a>,
    geometry: &Geometry,
    mut cells: Dim,
    len: usize,
) -> Result<(PassConfig<'a>, usize)> {
    let (mut geometry, len) = (geometry.clone(), len.max(1));
    geometry.reduced[0].len = len;
    let mut pass = PassConfig::new(policy, context.clone(), geometry)?;
    // Lanes never lie across segments, and neighbouring tasks take neighbouring ones.
    cells.strides.segment = 1;
    if pass.load.regime.is_parallel() {
        pass.geometry.kept.retain(|dim| dim.len > 1);
        pass.geometry.kept.insert(0, cells);
    } else {
        pass.geometry.kept.insert(1, cells);
    }
    policy.rules.map_threads(&mut pass)?;
    let most = pass.tile_segments(policy);

    let load = &mut pass.load;
    let reach = if context.signature.is_light() { 2 * len.max(load.width) } else { 3 * len / 2 };
    let vectors = reach.div_ceil(load.width).next_power_of_two();
    if context.segment_pass() == Some(SegmentPass::Short)
        && load.regime == Regime::Rows
        && (2..=32).contains(&pass.outputs_per_task)
        && vectors <= policy.short_segment_vectors
        && load.table.takes_padding()
        && load.bounds != Bounds::Branch
    {
        load.regime = Regime::ShortSegments(vectors);
    }
    Ok((pass, most))
}

/// Lays out a state for each of `slots` in each cell. Gives the geometry and the slots that write
/// them, the geometry that reads them, and their number.
fn divert(geometry: &Geometry, mut slots: Dim, reader: Reader) -> (Geometry, Dim, Geometry, usize) {
    let mut writing = geometry.clone();
    let columns = geometry.cell_axis().len;
    let (step, slot_stride) =
        if reader == Reader::Parallel { (slots.len, 1) } else { (1, columns) };
    let (origin, kept, states) = writing.divert(step, slots.len);
    slots.strides.outputs[0] = slot_stride;
    let span = Dim { strides: PerOperand::of_states(slot_stride, Default::default()), ..slots };
    (writing, slots, Geometry { origin, kept, reduced: Dims::from_elem(span, 1), lead: 0 }, states)
}
