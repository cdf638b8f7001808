//! In-kernel building blocks for reductions in [CubeCL](https://docs.rs/cubecl).
//!
//! This crate knows no tensors and launches nothing: every item is called from a `#[cube]`
//! function. A *unit* is a thread, a *plane* a warp, a *cube* a block and a *cell* one output
//! element.
//!
//! | layer | items | where the result is valid |
//! |---|---|---|
//! | a unit | [`monoid`], [`order`], [`int`], [`wrapping`], [`lanes`], [`State`], [`Combiner`], [`Bank`], [`scan_lanes()`] | in that unit |
//! | a plane | [`UnitShare`], [`Drain`], [`scan_plane()`] | in every lane that shares the cell |
//! | a cube | [`Team`], [`DrainPlan`], [`scan_cube()`] | in every unit of the team |
//! | memory | [`MaskedView`], [`WriteMode`], [`InitFrom`], [`CellRead`], [`SplitShare`] | in the cell |
//!
//! [`AccumulateView`] puts the last three layers behind two calls, `seed` and `commit`.

mod memory;
mod team;
mod unit;

pub use memory::{accumulate::*, masked::*, slice_cells::*};
pub use team::{cells::*, drain::*, drain_plan::*, scan::*, share::*, write::*};
pub use unit::monoid::Monoid;
pub use unit::{bank::*, combiner::*, state::*, target::*};
pub use unit::{int, lanes, monoid, order, wrapping};
