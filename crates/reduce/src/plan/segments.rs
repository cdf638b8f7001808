//! Planning a segmented reduction, level by level; `engine/segments.rs` explains the levels.

use cubecl::ir::ElemType;

use super::geometry::{Dim, Dims, Geometry, PerOperand};
use super::pass::{Destination, Draft};
use super::passes::Stage;
use super::strategy::require;
use super::tuning::cpu;
use super::{Merge, Plan, Segmented, cuts, lanes, team};
use crate::Result;
use crate::engine::{Ragged, Reader};

/// The segments, as one level sees them.
#[derive(Clone, Copy, Default)]
pub(super) struct Level {
    /// The type of the offsets.
    pub dtype: Option<ElemType>,
    pub segments: usize,
    pub first_offset: usize,
    pub offset_stride: usize,
    pub bits: usize,
    pub piece_bits: usize,
    pub result_strides: PerOperand,
}

/// Plans the passes from `stage`. The reduced axis of `geometry` is the one with the segments.
pub(super) fn fill(
    plan: &mut Plan,
    mut stage: Stage,
    mut geometry: Geometry,
    segmented: &Segmented,
    result_strides: PerOperand,
    results: &Destination,
) -> Result<()> {
    let Segmented { offsets, extent } = segmented;
    let (axis_len, segments) = (stage.count, offsets.shape[0] - 1);
    let strategy = stage.strategy;
    require(
        strategy.merge == Merge::Scratch && strategy.split.is_none(),
        "segments split themselves",
    )?;
    stage.largest = stage.largest.max(offsets.end() as usize);
    stage.level = Level {
        dtype: Some(offsets.dtype),
        segments,
        first_offset: offsets.offset,
        offset_stride: offsets.strides[0],
        result_strides,
        ..Level::default()
    };
    let columns =
        (1..geometry.stride(geometry.span())).contains(&geometry.stride(geometry.cell_axis()));
    // A very short axis cannot fill a CPU's vector with segments, but its rows can.
    let columns = columns
        || stage.hardware.is_cpu()
            && axis_len <= cpu::GATHERED_LEN
            && geometry.kept.iter().any(|dim| dim.len >= cpu::GATHERED_LEN);
    let reader =
        strategy.reader.unwrap_or(if columns { Reader::Perpendicular } else { Reader::Parallel });
    let longest = extent.map_or(axis_len, |extent| extent.longest);
    let mut typical =
        extent.map_or(axis_len, |extent| extent.end - extent.start).div_ceil(segments);
    let mut cells = Dim { len: segments, strides: result_strides };

    for ragged in std::iter::once(Ragged::Short).chain(std::iter::repeat(Ragged::Long)) {
        stage.strategy.reader = Some(reader);
        stage.ragged = Some(ragged);
        let mut pieces = Stage { ragged: Some(Ragged::Pieces), ..stage.clone() };
        let (whole, most) = draft(&stage, &geometry, cells, typical)?;
        let (len, longest) = (axis_len >> stage.level.bits, longest >> stage.level.bits);
        if longest < most {
            stage.level.piece_bits = (longest + 1).next_power_of_two().ilog2() as usize;
            plan.passes.push(whole.finish(&stage, results)?);
            break;
        }

        // The last piece of a segment takes the remainder, and so is up to twice as long.
        let slots = |piece| Dim { len: len / piece, ..Dim::single() };
        let most = most.min(draft(&pieces, &geometry, slots(most), most)?.1);
        let piece: usize = 1 << (most / 2).max(2).ilog2();
        stage.level.piece_bits = piece.ilog2() as usize;
        pieces.level = stage.level;
        plan.passes.push(whole.finish(&stage, results)?);

        let (to_states, slots, from_states, states) = divert(&geometry, slots(piece), reader);
        let states = stage.scratch_states(plan, states)?;
        let sharing = Some(whole.crew.layout.team.size).filter(|_| !stage.hardware.is_cpu());
        let (mut cut, fits) = draft(&pieces, &to_states, slots, 2 * piece)?;
        if fits < 2 * piece {
            pieces.strategy.sharing = sharing.map(super::Sharing::Group);
            cut = draft(&pieces, &to_states, slots, 2 * piece)?.0;
        }
        plan.passes.push(cut.finish(&pieces, &states)?);

        stage.read_states(states.side, states.pitch.unwrap_or(0));
        stage.level.bits += stage.level.piece_bits;
        (geometry, cells, typical) =
            (from_states, Dim { strides: PerOperand::default(), ..slots }, longest / piece);
    }
    Ok(())
}

/// A pass over `cells` of about `len` entries, and the most entries that it takes in one.
fn draft(stage: &Stage, geometry: &Geometry, mut cells: Dim, len: usize) -> Result<(Draft, usize)> {
    let mut geometry = geometry.clone();
    geometry.reduced[0].len = len.max(1);
    let lanes = lanes::choose(stage, &mut geometry)?;
    // Lanes never lie across segments, and neighbouring tasks take neighbouring ones.
    cells.strides.segment = 1;
    if lanes.reader == Reader::Parallel {
        geometry.kept.retain(|dim| dim.len > 1);
        geometry.kept.insert(0, cells);
    } else {
        geometry.kept.insert(1, cells);
    }
    let crew = team::choose(stage, &geometry, &lanes)?;
    let (cutting, most) = cuts::ragged(stage, &geometry, &lanes, &crew);
    Ok((Draft { geometry, lanes, crew, cutting }, most))
}

/// Lays out a state for each of `slots` in each cell. Gives the geometry and the slots that write
/// them, the geometry that reads them, and their number.
fn divert(geometry: &Geometry, mut slots: Dim, reader: Reader) -> (Geometry, Dim, Geometry, usize) {
    let mut writing = geometry.clone();
    let (step, slot_stride) = match reader {
        Reader::Parallel => (slots.len, 1),
        Reader::Perpendicular => (1, geometry.cell_axis().len),
    };
    let (origin, kept, states) = writing.divert(step, slots.len);
    slots.strides.outputs[0] = slot_stride;
    let span =
        Dim { len: slots.len, strides: PerOperand::reading(slot_stride, Default::default()) };
    (writing, slots, Geometry { origin, kept, reduced: Dims::from_elem(span, 1), lead: 0 }, states)
}
