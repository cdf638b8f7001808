//! The calls that users make.

#[cfg(feature = "autotune")]
pub(crate) mod autotune;
pub(crate) mod call;
pub(crate) mod host;
pub(crate) mod laws;
pub(crate) mod operands;
pub(crate) mod partial;
pub(crate) mod reduction;
pub(crate) mod segments;
pub(crate) mod shortlist;
pub(crate) mod state_tree;
pub(crate) mod stream;
pub(crate) mod transfer;
