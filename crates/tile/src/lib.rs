//! In-kernel building blocks for reductions in [CubeCL](https://docs.rs/cubecl).
//!
//! This crate knows no tensors and launches nothing: every item is called from a `#[cube]`
//! function. A *unit* is a thread, a *plane* a warp, a *cube* a block and a *cell* one output
//! element.
//!
//! | layer | items | where the result is valid |
//! |---|---|---|
//! | a unit | [`monoid`], [`order`], [`int`], [`wrapping`], [`lanes`], [`State`], [`Combiner`], [`Bank`] | in that unit |
//! | a plane | [`UnitShare`], [`Drain`] | in every lane that shares the cell |
//! | a cube | [`Team`], [`DrainPlan`], [`scan_team()`] | in every unit of the team |
//! | memory | [`MaskedView`], [`WriteMode`], [`InitFrom`], [`CellRead`], [`SplitShare`] | in the cell |
//!
//! [`AccumulateView`] puts the last three layers behind two calls, `seed` and `commit`.

mod accumulate;
mod bank;
mod cells;
mod combiner;
mod drain;
mod drain_plan;
pub mod int;
pub mod lanes;
mod masked;
pub mod monoid;
pub mod order;
mod plane;
mod scan;
mod share;
mod state;
mod target;
pub mod wrapping;
mod write;

pub use accumulate::*;
pub use bank::*;
pub use cells::*;
pub use combiner::*;
pub use drain::*;
pub use drain_plan::*;
pub use masked::*;
pub use monoid::Monoid;
pub use scan::*;
pub use share::*;
pub use state::*;
pub use target::*;
pub use write::*;
