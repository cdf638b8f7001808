//! The writers, which store results.

mod cells;
mod elements;
mod indices;

pub(crate) use {cells::*, elements::*, indices::*};
