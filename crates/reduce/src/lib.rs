//! The reduction engine of cubefold: a pure planner, and the kernels that its plans run.
//!
//! This crate neither allocates device memory nor launches; `cubefold-kernels` does both.
//!
//! - [`op`] is what an op implements, and [`ops`] holds the built-in ones.
//! - [`adapt`] makes ops of other ops.
//! - [`plan`] turns a problem and a description of a device into passes.
//! - [`engine`] folds a row inside a kernel of your own.

// Each module imports only from those after it. The hidden ones are public for the crate that
// launches, and for tests that run the index arithmetic on the host.
pub mod engine;

pub mod plan;

#[doc(hidden)]
pub mod routines;

#[doc(hidden)]
pub mod readers;
mod writers;

#[doc(hidden)]
pub mod memory;

#[doc(hidden)]
pub mod index;

#[doc(hidden)]
pub mod config;

use cubefold_ops::error;
pub use cubefold_ops::{Error, Operand, Result, adapt, builtin as ops, contract as op, dtype};
