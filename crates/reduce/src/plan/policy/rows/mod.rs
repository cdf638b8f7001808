//! How each kind of device visits the rows of a row op.

mod cache;
mod choose;
mod job;
mod registers;

pub(crate) use job::*;
