//! The readers, which decide which unit reads which element, and fold what they read.

mod loader;
mod parallel;
mod perpendicular;
mod row_block;
mod segments;

pub(crate) use {loader::*, row_block::*, segments::*};
pub use {parallel::*, perpendicular::*};
