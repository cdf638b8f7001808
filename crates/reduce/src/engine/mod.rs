//! The kernel side of a pass: locate the cells, fold a range, merge lanes, merge the team, finish
//! and commit.
//!
//! The index arithmetic in [`Walk`], [`Task`], [`Row`] and [`Columns`] is `#[cube]` code that also
//! runs on the host, so a simulation checks the very code that the device runs.

mod arrival;
mod blueprint;
mod convert;
mod declare;
mod feed;
mod inline;
mod memory;
mod offsets;
mod parallel;
mod perpendicular;
mod pipeline;
mod port;
mod segments;
mod strip;
mod walk;
mod writer;

pub use arrival::{Handoff, HandoffExpand};
pub use blueprint::*;
pub use convert::Stored;
pub use declare::*;
pub use inline::*;
pub(crate) use memory::CACHE_LINE_BYTES;
pub use memory::CpuAccess;
pub use offsets::*;
pub use parallel::Row;
pub use perpendicular::Columns;
pub use pipeline::*;
pub use port::*;
pub use segments::{Ragged, Segmenting, SegmentingExpand};
pub use walk::*;
