//! Every decision that depends on the kind of device.

mod choose;
mod cpu;
mod emulated;
mod gpu;
mod rows;
mod value;

pub(crate) use {rows::*, value::*};
