//! Tensors in the caller's own memory.

pub(crate) mod array;
pub(crate) mod element;
pub(crate) mod view;
