//! The routine of top-k, the k-th value and the median.
//!
//! Every step orders the entries of a row by one integer key, and equal keys by position. No step
//! has a buffer whose use depends on the data.

mod bisect;
mod config;
mod insert;
mod key;
mod radix;
mod routine;
mod rows;
mod sort;
mod threshold;

pub(crate) use radix::{DIGIT_BITS, histogram_len};
pub use {config::*, key::Order, routine::Select};
