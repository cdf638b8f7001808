//! Carrying out a plan on a device.

pub(crate) mod kernel;
pub(crate) mod launch;
pub(crate) mod tensor;
