//! The readers, which decide which unit reads which element, and fold what they read.

mod list;
mod loader;
mod parallel;
mod perpendicular;
mod row_block;
mod segments;
mod transposition;

pub(crate) use {list::*, loader::*, row_block::*, segments::*, transposition::*};
pub use {parallel::*, perpendicular::*};
