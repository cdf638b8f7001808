//! Loading and storing elements whose type is known only when a kernel is built.

mod access;
mod convert;
mod tensor;
mod words;

pub use {access::*, convert::*, tensor::*};
