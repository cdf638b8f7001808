//! Loading and storing elements whose type is known only when a kernel is built.

mod access;
mod convert;
mod tensor;

pub use {access::*, convert::*, tensor::*};
