//! The writers, which store results.

mod cells;
mod indices;

pub(crate) use {cells::*, indices::*};
