//! The arithmetic that the built-in ops share.

pub(crate) mod bits;
pub(crate) mod elementary;
pub(crate) mod scaled;
