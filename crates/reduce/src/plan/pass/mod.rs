//! Making passes: the one builder, and the choices that a fold hands it.

mod bindings;
mod builder;
mod elements;
mod fold;
mod list;
mod loads;
mod rowwise;
mod scan;
mod tiling;

pub(crate) use {builder::*, fold::*, tiling::TILES_PER_RUN};
pub(crate) use {list::*, rowwise::*, scan::*};
