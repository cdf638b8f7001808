//! The indices writer: it turns positions along the reduced axes into the indices of the outputs.

use cubecl::prelude::*;
use cubefold_tile::{CellRead, State};

use crate::config::{FoldConfig, SegmentPass};
use crate::index::Offsets;
use crate::memory::{Role, TensorRef, has_role, with_role};
use crate::op;

/// The indices of a vector of a fold's cells. The op carries a position in its state, so an index
/// is one more output of the cell writer.
#[derive(CubeType, Clone)]
#[expand(derive(Clone))]
pub(crate) struct CellIndices {
    /// Where each cell's elements start, and their number.
    pub extents: State,
    /// The index of a cell with no elements.
    pub axis_len: usize,
}

#[cube]
impl CellIndices {
    /// The values and indices that `state` finishes as.
    pub fn finish(&self, state: &State, #[comptime] config: FoldConfig) -> State {
        // An empty segment that is folded onto keeps what its cell holds.
        let may_be_empty = comptime!(
            config.segment_pass == Some(SegmentPass::Short)
                && config.accumulation.cell_read() == CellRead::Never
        );
        op::finish(config.load.table, state, &self.extents, self.axis_len, may_be_empty)
    }
}

/// Writes to `result` the index of the selected `element`: its payload if it has one, or else its
/// `position`.
#[cube]
pub(crate) fn write_index(
    sources: &Sequence<TensorRef>,
    output: &TensorRef,
    element: &Offsets,
    result: &Offsets,
    position: usize,
) {
    let index = if has_role(sources, Role::Payload) {
        let payload = with_role(sources, Role::Payload);
        payload.number::<usize>(payload.offset(element))
    } else {
        position
    };
    output.put::<usize>(output.offset(result), index);
}
