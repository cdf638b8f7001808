//! The reduction engine of cubefold: ops, readers, writers, one pipeline and a pure planner.
//!
//! This crate neither allocates device memory nor launches; `cubefold-kernels` does both.
//!
//! - [`op`] is what an op implements, and [`ops`] holds the built-in ones.
//! - [`adapt`] makes ops of other ops.
//! - [`plan`] turns a problem and a description of a device into passes.
//! - [`engine`] is the `#[cube]` code that carries out a pass of a fold.

pub mod adapt;
pub mod dtype;
pub mod engine;
mod error;
mod math;
pub mod op;
pub mod ops;
pub mod plan;
#[doc(hidden)]
pub mod program;
#[doc(hidden)]
pub mod select;

pub use error::{Error, Operand, Result};
