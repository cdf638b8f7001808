//! What is chosen for a pass of a fold, before its destination is known.

use cubefold_tile::CubeLayout;

use super::Geometry;
use crate::config::Regime;
use crate::index::{Joining, TaskSplit};

/// How vectors lie in a geometry whose first kept and first reduced axis were chosen to suit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Loads {
    pub regime: Regime,
    pub width: usize,
    pub tile: usize,
    pub joined: Joining,
}

/// A cube's layout, and the units of each team that divide the span and the lines.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadMapping {
    pub layout: CubeLayout,
    pub span_units: usize,
    pub line_units: usize,
}

/// How the cell axis is cut.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blocks {
    pub count: usize,
    pub len: usize,
    pub outputs_per_task: usize,
}

/// The tasks of a pass, and what its kernel must know of them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    pub split: TaskSplit,
    pub outputs_per_task: usize,
    pub run: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct PassConfig {
    pub geometry: Geometry,
    pub loads: Loads,
    pub mapping: ThreadMapping,
    pub tiling: Tiling,
}
