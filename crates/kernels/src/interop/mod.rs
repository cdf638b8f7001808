//! The arrays of other libraries.

#[cfg(feature = "ndarray")]
pub(crate) mod array;
#[cfg(feature = "ndarray")]
mod array_views;
