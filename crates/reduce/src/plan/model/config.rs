//! The choices for a pass of a fold, before its destination is known.

use cubefold_tile::CubeLayout;

use super::{Dim, Geometry, Merge, PassContext};
use crate::config::LoadConfig;
use crate::index::{Joining, TaskSplit};

/// They are made in order: the loads, the thread mapping, and then the tiling.
#[derive(Clone)]
pub(crate) struct PassConfig<'a> {
    pub context: PassContext<'a>,
    /// Its first kept and first reduced axis are chosen to suit the loads.
    pub geometry: Geometry,
    pub load: LoadConfig,
    pub joined: Joining,
    pub layout: CubeLayout,
    pub split: TaskSplit,
    pub outputs_per_task: usize,
}

impl PassConfig<'_> {
    /// The bytes that it reads.
    pub fn bytes(&self) -> usize {
        self.context.bytes(&self.geometry)
    }

    /// The elements of the span in one vector.
    pub fn lane_len(&self) -> usize {
        if self.load.regime.is_parallel() { self.load.width } else { 1 }
    }

    /// The vectors along the span.
    pub fn steps(&self) -> usize {
        self.geometry.span().len.div_ceil(self.lane_len())
    }

    /// The vectors along the cell axis.
    pub fn cell_vectors(&self) -> usize {
        self.geometry.cell_axis().len.div_ceil(self.load.width / self.lane_len())
    }

    /// The rows of `cells` to join so that whole, aligned vectors cover them: a multiple of the
    /// least number that would. `times` is given that number and the greatest multiple allowed.
    pub fn join(&self, cells: &Dim, times: impl Fn(usize, usize) -> usize) -> Option<usize> {
        let (context, span, width) = (&self.context, self.geometry.span(), self.load.width);
        let to_align = width >> cells.len.trailing_zeros().min(width.trailing_zeros());
        // Joining adds a pass, whose input must be small beside this one's.
        let most = span.len / context.least_part_len().max(1) / to_align;
        let rows = to_align * times(to_align, most);
        let allowed = context.may_rearrange() && context.strategy.merge == Merge::Scratch;
        let long = width > 1 && (2..=most * to_align).contains(&rows);
        (allowed && long && context.is_dense(cells, span)).then_some(rows)
    }
}
