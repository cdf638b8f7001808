//! The kernels, behind one trait.

mod fold;
mod routine;
pub mod select;

pub use routine::*;
