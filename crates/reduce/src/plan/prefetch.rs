//! How far ahead of its reads a CPU asks for memory.

use super::geometry::{Dim, PerOperand};
use super::pass::Draft;
use super::passes::Stage;
use super::tuning::cpu;
use crate::engine::{Arrangement, Reader};

/// The distance, in each input, from a vector to one that is read a little later.
pub(super) fn distance(draft: &Draft, stage: &Stage) -> PerOperand {
    let element_bytes = stage.element_bytes;
    let Draft { geometry, lanes, cutting, .. } = draft;
    let (span, cells) = (geometry.span(), geometry.cell_axis());
    let bytes = if lanes.reader == Reader::Parallel || lanes.tile == 1 {
        cpu::ROW_PREFETCH_BYTES
    } else {
        cpu::COLUMN_PREFETCH_BYTES
    };
    let wanted = bytes / element_bytes;
    // Enough steps along `axis` to pass that many elements, if each step reads `len`.
    let ahead = |axis: &Dim, len: usize| axis.strides.times(wanted.div_ceil(len.max(1)));
    match lanes.reader {
        Reader::Parallel => {
            let next =
                geometry.reduced.get(1).filter(|_| cutting.cuts.line_part_len > 1).unwrap_or(cells);
            let long = span.len > wanted || stage.ragged.is_some() || next.len == 1;
            if long || geometry.stride(next) == span.len {
                ahead(span, 1)
            } else {
                ahead(next, span.len)
            }
        }
        Reader::Perpendicular if lanes.arrangement == Arrangement::Packed => ahead(cells, span.len),
        Reader::Perpendicular if lanes.streams => {
            cells.strides.times(cpu::STREAM_PREFETCH_BYTES / element_bytes)
        }
        Reader::Perpendicular => {
            let block = cutting.cuts.block_len.min(cells.len);
            if block * element_bytes >= cpu::STREAM_BYTES
                || span.len < 4 * lanes.tile && geometry.stride(span) != block && cells.len > 1
            {
                cells.strides.times(cpu::WIDE_PREFETCH_BYTES / element_bytes)
            } else {
                span.strides.times(wanted.div_ceil(block).next_multiple_of(lanes.tile))
            }
        }
    }
}
