//! The row ops, as cases name them: their calls, their reference, and random trials of them.

mod call;
pub mod reference;
mod supplied;
pub mod trial;

pub use {call::*, supplied::*};
