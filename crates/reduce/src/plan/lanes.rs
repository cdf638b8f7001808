//! Choosing the axis that vectors lie along, and their width.

use super::geometry::{Dim, Geometry};
use super::passes::Stage;
use super::strategy::require;
use super::tuning::{cpu, emulated, gpu};
use super::{Merge, Processor, Sharing};
use crate::Result;
use crate::engine::{Arrangement, CACHE_LINE_BYTES, Flattening, Ragged, Reader};

/// How vectors lie in a geometry whose first kept and first reduced axis were chosen to suit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lanes {
    pub reader: Reader,
    pub arrangement: Arrangement,
    pub width: usize,
    pub tile: usize,
    pub streams: bool,
    pub prefetches: bool,
    pub flat: Flattening,
}

/// Chooses the lanes, and reorders and reshapes `geometry` for them.
pub(super) fn choose(stage: &Stage, geometry: &mut Geometry) -> Result<Lanes> {
    let strategy = &stage.strategy;
    let (native, tile) = match stage.hardware.cpu_lanes() {
        Some(lanes) => (lanes, cpu::TILE),
        None => ((gpu::LOAD_BYTES / stage.element_bytes).min(stage.hardware.max_width), gpu::TILE),
    };
    let width = strategy.width.unwrap_or(native);
    let tile = strategy.tile.unwrap_or(tile);
    require(
        width.is_power_of_two() && width <= native,
        "the width must be a power of two that the device loads at once",
    )?;
    require((1..=16).contains(&tile), "a tile has 1 to 16 vectors")?;

    let plain = |reader, width| Lanes {
        reader,
        arrangement: Arrangement::Plain,
        width,
        tile,
        streams: false,
        prefetches: stage.hardware.is_cpu(),
        flat: Flattening::default(),
    };
    // Few kernels serve all small inputs, where compiling another costs more than it ever saves.
    let tuned = stage.is_large(geometry);
    if stage.repays_reshaping(geometry) && is_packable(stage, geometry, width) {
        let tile = geometry.span().len;
        return Ok(Lanes {
            arrangement: Arrangement::Packed,
            tile,
            ..plain(Reader::Perpendicular, width)
        });
    }
    let (reader, axis) = cheapest_axis(stage, geometry, width);
    if reader == Reader::Parallel {
        geometry.reduced[..=if stage.invariant { 0 } else { axis }].rotate_right(1);
        let span = *geometry.span();
        // A row that fills no tile would be nearly all edges.
        let width = usable_width(stage, geometry, &span, width, tile * width);
        let mut lanes = plain(reader, width);
        if tuned && stage.hardware.is_cpu() && stage.table.lifts && strategy.tile.is_none() {
            lanes.tile = cpu_row_tile(stage, span.len, width);
        }
        if stage.hardware.processor == Processor::Emulated && span.len >= emulated::LONG_ROW_LEN {
            lanes.tile = strategy.tile.unwrap_or(emulated::LONG_ROW_TILE);
        }
        if tuned && needs_peeling(stage, geometry, &lanes) {
            lanes.arrangement = Arrangement::Peeled;
        }
        return Ok(lanes);
    }
    geometry.kept[..=axis].rotate_right(1);
    // Tiles fill only along an axis that is long enough.
    if geometry.span().len < 4 * tile {
        let longest = (0..geometry.reduced.len()).max_by_key(|&at| geometry.reduced[at].len);
        geometry.reduced[..=longest.unwrap_or(0)].rotate_right(1);
    }
    let mut lanes = match rows_to_join(stage, geometry, geometry.cell_axis(), width) {
        Some(rows) => Lanes {
            arrangement: Arrangement::Flat,
            flat: join_rows(geometry, rows),
            ..plain(reader, width)
        },
        None => plain(reader, usable_width(stage, geometry, geometry.cell_axis(), width, width)),
    };
    if !tuned {
        return Ok(lanes);
    }
    lanes.streams = has_streams(stage, geometry);
    let wide = geometry.cell_axis().len * stage.element_bytes >= cpu::STREAM_BYTES;
    if lanes.streams && is_light(stage) {
        lanes.tile = cpu::LIGHT_COLUMN_STREAMS;
        // Loads that straddle cache lines still gain from it.
        lanes.prefetches = !geometry.cell_axis().len.is_multiple_of(width);
    } else if lanes.streams && strategy.tile.is_none() || wide && is_light(stage) {
        lanes.tile = cpu::COLUMN_STREAMS;
    } else if stage.ragged == Some(Ragged::Short)
        && is_light(stage)
        && geometry.span().len < cpu::STREAM_ROWS / 4
    {
        let in_order = geometry.cell_axis().len >= cpu::IN_ORDER_VECTORS * width;
        lanes.tile = if in_order { 1 } else { cpu::BAG_TILE };
    }
    Ok(lanes)
}

/// The vectors in a CPU's tile along large rows of `len`.
fn cpu_row_tile(stage: &Stage, len: usize, width: usize) -> usize {
    let long = len * stage.element_bytes >= 2 * cpu::STREAM_BYTES;
    match len / width {
        _ if long && stage.signature.is_light() => cpu::LONG_ROW_TILE,
        _ if !stage.signature.branches() => cpu::TILE,
        _ if long => cpu::BRANCHING_ROW_TILE,
        // A short row is one tile, so that the op checks its range only once.
        vectors @ 2..cpu::TILE if stage.ragged.is_none() => vectors,
        _ => cpu::TILE,
    }
}

/// Whether a CPU's block of columns is many whole rows that lie end to end.
fn has_streams(stage: &Stage, geometry: &Geometry) -> bool {
    let (span, cells) = (geometry.span(), geometry.cell_axis());
    stage.hardware.is_cpu()
        && stage.may_rearrange()
        && (geometry.stride(cells), geometry.stride(span)) == (1, cells.len)
        && cells.len * stage.hot_state_bytes().max(stage.element_bytes) <= cpu::BLOCK_BYTES
        && span.len >= cpu::STREAM_ROWS
}

/// Whether a CPU's tile is free to suit the memory system, because the op needs next to nothing.
fn is_light(stage: &Stage) -> bool {
    stage.hardware.is_cpu()
        && stage.table.lifts
        && stage.signature.is_light()
        && stage.strategy.tile.is_none()
}

/// Whether the cells are short rows that lie end to end in every input.
fn is_packable(stage: &Stage, geometry: &Geometry, width: usize) -> bool {
    let (span, cells, strategy) = (geometry.span(), geometry.cell_axis(), &stage.strategy);
    let longest = match (stage.hardware.is_cpu(), is_light(stage)) {
        (true, true) => cpu::LIGHT_PACKED_LEN,
        (true, false) => cpu::PACKED_LEN,
        (false, _) => gpu::PACKED_LEN,
    };
    let dense =
        |input: usize| span.strides.inputs[input] == 1 && cells.strides.inputs[input] == span.len;
    stage.may_rearrange()
        && width > 1
        && geometry.reduced.len() == 1
        && (2..=longest).contains(&span.len)
        && cells.len >= 4 * width
        && (0..stage.inputs).all(dense)
        && strategy.reader != Some(Reader::Parallel)
        && strategy.sharing.is_none_or(|sharing| sharing == Sharing::Unit)
        && strategy.split.is_none_or(|parts| parts == 1)
        && strategy.tile.is_none()
}

/// The reader, and the axis of its list, with the least cost for each element.
fn cheapest_axis(stage: &Stage, geometry: &Geometry, width: usize) -> (Reader, usize) {
    let fastest =
        geometry.dims().map(|dim| geometry.stride(dim)).filter(|&stride| stride > 0).min();
    let cost = |reader, dim: &Dim| {
        let stride = geometry.stride(dim);
        let scattered = fastest.is_some_and(|fastest| stride > fastest);
        if !stage.hardware.is_cpu() {
            // Neighbouring units must read neighbouring addresses; nothing else comes close.
            let unfit = u8::from(scattered || stride == 0) + u8::from(dim.len == 1);
            return f32::from(unfit);
        }
        let load = if stride <= 1 { 1.0 } else { width as f32 * if scattered { 1.0 } else { 0.5 } };
        let vectors = dim.len.div_ceil(width) as f32;
        // What cells cost beside their loads matters when they have few elements.
        let overhead = |cells: &Dim, task: f32| {
            if !stage.repays_reshaping(geometry) {
                return 0.0;
            }
            let store = if cells.strides.outputs[0] <= 1 { 1.0 } else { width as f32 };
            let cost = task + cells.len.div_ceil(width) as f32 * store;
            cost / (cells.len as f32 * geometry.count().max(1) as f32)
        };
        match reader {
            Reader::Parallel => {
                (vectors * load + cpu::ROW_COST) / dim.len.max(1) as f32
                    + overhead(geometry.cell_axis(), cpu::STRIP_COST)
            }
            Reader::Perpendicular if rows_to_join(stage, geometry, dim, width).is_some() => {
                1.0 / width as f32
            }
            Reader::Perpendicular => {
                vectors * load * refetches(stage, geometry, dim) / dim.len as f32
                    + overhead(dim, cpu::BLOCK_COST)
            }
        }
    };
    let reader = stage.strategy.reader.or(stage.invariant.then_some(Reader::Parallel));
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

/// How much dearer lanes along `cells` are because the tasks of nearer cells fetch the same lines.
fn refetches(stage: &Stage, geometry: &Geometry, cells: &Dim) -> f32 {
    let nearer = geometry
        .kept
        .iter()
        .filter(|dim| (1..geometry.stride(cells)).contains(&geometry.stride(dim)));
    let bytes = nearer.fold(stage.element_bytes, |bytes, dim| bytes.saturating_mul(dim.len));
    (bytes.min(CACHE_LINE_BYTES) / cpu::GATHER_BYTES).max(1) as f32
}

/// On a GPU, a vector pays only where it is one load; elsewhere the units side by side do its job.
fn usable_width(
    stage: &Stage,
    geometry: &Geometry,
    axis: &Dim,
    width: usize,
    least_len: usize,
) -> usize {
    // A batch of one has other strides than a larger batch, so invariance cannot look at them.
    let adjacent = geometry.stride(axis) == 1 || stage.invariant;
    let one_load = stage.table.lifts && adjacent && axis.len >= least_len;
    if stage.hardware.is_cpu() || stage.strategy.width.is_some() || one_load { width } else { 1 }
}

fn needs_peeling(stage: &Stage, geometry: &Geometry, lanes: &Lanes) -> bool {
    let span = geometry.span();
    // A CPU loads from any address, so a second edge pays only in a long row.
    let pays = !stage.hardware.is_cpu() || span.len * stage.element_bytes >= cpu::STREAM_BYTES;
    stage.table.lifts
        && stage.inputs == 1
        && geometry.stride(span) == 1
        && pays
        && !stage.invariant
        && (stage.ragged.is_some() || !starts_aligned(geometry, 0, span, lanes.width))
}

/// Whether every stretch of `axis` in `input` starts at a multiple of `width`.
pub(super) fn starts_aligned(geometry: &Geometry, input: usize, axis: &Dim, width: usize) -> bool {
    let others = geometry.dims().filter(|&dim| !std::ptr::eq(dim, axis));
    let mut starts =
        others.map(|dim| dim.strides.inputs[input]).chain([geometry.origin.inputs[input]]);
    starts.all(|start| start.is_multiple_of(width))
}

/// How many dense rows of `cells` to read as one, so that whole, aligned vectors cover them.
fn rows_to_join(stage: &Stage, geometry: &Geometry, cells: &Dim, width: usize) -> Option<usize> {
    let span = geometry.span();
    let dense =
        |input: usize| cells.strides.inputs[input] == 1 && span.strides.inputs[input] == cells.len;
    let wanted =
        width * if stage.hardware.is_cpu() { cpu::FLAT_VECTORS } else { gpu::COLUMN_UNITS };
    let to_align = width >> cells.len.trailing_zeros().min(width.trailing_zeros());
    let helps = match stage.hardware.is_cpu() {
        true => cells.len < 4 * width,
        false => to_align > 1 || cells.len < wanted && !cells.len.is_power_of_two(),
    };
    // Joining adds a pass, whose input must be small beside this one's.
    let most = span.len / stage.least_part_len().max(1) / to_align;
    let best = (wanted / (to_align * cells.len)).max(1).next_power_of_two();
    let rows =
        to_align * if stage.hardware.is_cpu() { best.min(1 << most.max(1).ilog2()) } else { best };
    let long = rows > 1 && rows <= most * to_align && stage.repays_reshaping(geometry);
    let allowed = stage.may_rearrange() && stage.strategy.merge == Merge::Scratch && width > 1;
    (allowed && helps && long && (0..stage.inputs).all(dense)).then_some(rows)
}

fn join_rows(geometry: &mut Geometry, rows: usize) -> Flattening {
    let (cells, span) = (&mut geometry.kept[0], &mut geometry.reduced[0]);
    let last_rows = (span.len - 1) % rows + 1;
    let flat = Flattening {
        period: cells.len,
        position_stride: span.strides.position,
        last_len: last_rows * cells.len,
    };
    cells.len *= rows;
    *span = Dim { len: span.len.div_ceil(rows), strides: span.strides.times(rows) };
    flat
}
