//! Carrying out a plan on a device or on the host.

#[cfg(feature = "cpu")]
pub(crate) mod host;
pub(crate) mod kernel;
pub(crate) mod launch;
pub(crate) mod tensor;
