//! The kernel side of a fold: locate the cells, fold a range, merge lanes, merge the team, finish
//! and commit.
//!
//! [`reduce_row()`] runs it inside a kernel of your own.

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

pub use blueprint::Reader;
pub use inline::*;
pub(crate) use memory::CACHE_LINE_BYTES;
// For the crate that launches, and for the simulation, which runs the index arithmetic on the host.
#[doc(hidden)]
pub use {
    blueprint::{Arrangement, Blueprint, Reading},
    convert::Stored,
    declare::*,
    memory::CpuAccess,
    offsets::*,
    parallel::Row,
    perpendicular::Columns,
    pipeline::*,
    port::*,
    segments::{Ragged, Segmenting, SegmentingExpand},
    walk::*,
};
