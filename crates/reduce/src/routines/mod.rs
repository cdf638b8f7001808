//! The kernels, behind one trait.

mod fold;
mod list;
mod routine;
pub mod rowwise;
pub mod scan;
pub mod select;

pub use list::{List, ListConfig};
pub use routine::*;
