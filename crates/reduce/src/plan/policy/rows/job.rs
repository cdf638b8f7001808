//! What a device is asked about a row op, and what it answers.

use std::cmp::Reverse;

use cubefold_tile::CubeLayout;

use crate::Result;
use crate::config::{Reader, Regime, RowOrder};
use crate::index::TaskSplit;
use crate::plan::model::{Dim, Geometry, PassContext, PerOperand, require};
use crate::routines::rowwise::Residence;

/// A task adds up totals over at most this many rows, which bounds their error, and over at least
/// this many where it can, which bounds their scratch memory.
const TOTALLED_ROWS: [usize; 2] = [16, 256];

/// A pass of a row op, as far as the device's choices depend on it.
pub(crate) struct RowJob<'a> {
    pub context: &'a PassContext<'a>,
    /// A map alone has all its axes as reduced ones.
    pub geometry: Geometry,
    /// The visits that fold.
    pub folds: usize,
    /// The place of the last visit that reads elements.
    pub last_reader: usize,
    /// The first visit that calls `exp` or the like for each element.
    pub heavy: Option<usize>,
    /// The bytes of its largest state.
    pub state_bytes: usize,
    /// The size of the widest element that it reads or writes a row of.
    pub element_bytes: usize,
    /// The sources that differ from row to row.
    pub row_tensors: usize,
    /// The bytes of each element's outputs, unless one of those overwrites an input.
    pub written_bytes: usize,
    pub totals: usize,
}

/// A device's choices for a [`RowJob`].
pub(crate) struct RowTiling {
    pub geometry: Geometry,
    pub regime: Regime,
    pub width: usize,
    /// Whether a vector may be ragged.
    pub has_edges: bool,
    /// The tiles in a run of a fold.
    pub run: Option<usize>,
    pub layout: CubeLayout,
    pub residence: Residence,
    pub split: TaskSplit,
    pub group: usize,
    pub ahead: PerOperand,
}

impl RowJob<'_> {
    /// Settles the axis that vectors lie along. A map's rows are that axis alone.
    pub(super) fn orient(&mut self, least_lanes: usize) -> Regime {
        let (forced, invariant) = (self.context.strategy.reader, self.context.invariant);
        let geometry = &mut self.geometry;
        let lead = geometry.lead;
        let merit = |dim: &Dim| {
            (dim.len.min(least_lanes), Reverse(dim.strides.inputs[lead].wrapping_sub(1)))
        };
        for dims in [&mut geometry.reduced, &mut geometry.kept] {
            let best = (0..dims.len()).rev().max_by_key(|&at| merit(&dims[at]));
            dims[..=best.unwrap_or(0)].rotate_right(1);
        }
        if self.folds == 0 {
            let outer = geometry.reduced.drain(1..).collect();
            *geometry =
                Geometry::normalised(geometry.origin, outer, geometry.reduced.clone(), lead);
            return Regime::Rows;
        }
        let across = !invariant && merit(geometry.cell_axis()) > merit(geometry.span());
        match forced.map_or(across, |reader| reader == Reader::Perpendicular) {
            true => Regime::Columns(RowOrder::Adjacent),
            false => Regime::Rows,
        }
    }

    /// Tasks of `block_len` rows and `part_len` elements of the span.
    pub(super) fn split(&self, block_len: usize, part_len: usize) -> TaskSplit {
        let geometry = &self.geometry;
        let (blocks, parts) =
            (geometry.cell_axis().len.div_ceil(block_len), geometry.span().len.div_ceil(part_len));
        let (lines, tasks) = (geometry.lines(), blocks * geometry.batches() * parts);
        TaskSplit {
            blocks,
            block_len,
            parts,
            span_parts: parts,
            span_part_len: part_len,
            lines,
            line_part_len: lines,
            tasks,
            ..TaskSplit::default()
        }
    }

    /// The rows that a task adds totals over, to make about `tasks`; none if that saves nothing.
    pub(super) fn totalled_rows(&self, regime: Regime, tasks: usize) -> Option<usize> {
        let ([least, most], rows) = (TOTALLED_ROWS, self.geometry.cell_axis().len);
        let wanted = self.geometry.cells().div_ceil(tasks).clamp(least, most);
        (regime == Regime::Rows && rows >= least).then(|| rows.div_ceil(rows.div_ceil(wanted)))
    }

    pub(super) fn forced_width(&self, native: usize) -> Result<usize> {
        let width = self.context.strategy.width.unwrap_or(native);
        let fits = width.is_power_of_two() && width <= native;
        require(fits, "the width must be a power of two that the device loads at once")?;
        Ok(width)
    }
}
