//! The ops of cubefold: what each one computes, with no knowledge of tensors or devices.
//!
//! Users reach this crate through `cubefold-kernels`, where [`contract`] is `op` and [`builtin`]
//! is `ops`.
//!
//! - [`contract`] is what an op implements.
//! - [`adapt`] makes ops of other ops.
//! - [`builtin`] holds the ops that come with cubefold.

pub mod adapt;
pub mod builtin;
pub mod contract;
pub mod dtype;
#[doc(hidden)]
pub mod error;
mod law;
mod math;

pub use error::{Error, Operand, Result};
