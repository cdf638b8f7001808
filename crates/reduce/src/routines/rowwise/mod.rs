//! The routine of row ops: it folds each row, once or more, and then maps its elements.

mod cached;
mod config;
mod held;
mod operands;
mod routine;

pub use config::*;
