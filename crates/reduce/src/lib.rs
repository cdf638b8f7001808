//! The reduction engine of cubefold: ops, readers, writers, one pipeline and a pure planner.
//!
//! This crate neither allocates device memory nor launches; `cubefold-kernels` does both.
//!
//! - [`op`] is what an op implements, and [`ops`] holds the built-in ones.
//! - [`adapt`] makes ops of other ops.
//! - [`plan`] turns a problem and a description of a device into passes.
//! - [`engine`] is the `#[cube]` code that carries out a pass of a fold.

pub mod engine;
pub mod plan;
#[doc(hidden)]
pub mod program;
#[doc(hidden)]
pub mod select;

use cubefold_ops::error;
pub use cubefold_ops::{Error, Operand, Result, adapt, builtin as ops, contract as op, dtype};
