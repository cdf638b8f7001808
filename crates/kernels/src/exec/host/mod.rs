//! Carrying out a plan on the caller's memory and threads, with the kernels of the CPU back end.

mod compile;
mod prepared;
mod threads;

pub(crate) use compile::{hardware, warm_up};
pub(crate) use prepared::{HostBuffers, Prepared};
