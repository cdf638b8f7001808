//! An operand that a builder holds before it is known where the call will run.

use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::{Error, Operand, Result};

use crate::host::view::HostView;

/// A tensor on a device, or anything that converts to a [`HostView`]. It must be where the call runs.
#[derive(Clone, Debug)]
pub enum AnyTensor<'a> {
    /// One for a call with a client.
    Device(&'a TensorHandle),
    /// One for a host call.
    Host(HostView<'a>),
}

impl<'a> AnyTensor<'a> {
    /// The tensor, if it is on a device.
    ///
    /// # Errors
    ///
    /// One on the host is an [`Error::ForeignTensor`], which calls it `operand`.
    pub fn on_device(&self, operand: Operand) -> Result<&'a TensorHandle> {
        match self {
            Self::Device(tensor) => Ok(tensor),
            Self::Host(_) => Err(Error::ForeignTensor { operand }),
        }
    }

    /// The view, if it is on the host.
    ///
    /// # Errors
    ///
    /// One on a device is an [`Error::ForeignTensor`], which calls it `operand`.
    pub fn on_host(&self, operand: Operand) -> Result<HostView<'a>> {
        match self {
            Self::Host(view) => Ok(view.clone()),
            Self::Device(_) => Err(Error::ForeignTensor { operand }),
        }
    }
}

impl<'a> From<&'a TensorHandle> for AnyTensor<'a> {
    fn from(tensor: &'a TensorHandle) -> Self {
        Self::Device(tensor)
    }
}

impl<'a, T: Into<HostView<'a>>> From<T> for AnyTensor<'a> {
    fn from(view: T) -> Self {
        Self::Host(view.into())
    }
}
