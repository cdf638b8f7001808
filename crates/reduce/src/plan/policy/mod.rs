//! Every decision that depends on the kind of device.

mod choose;
mod cpu;
mod emulated;
mod gpu;
mod value;

pub(crate) use value::*;
