//! The calls that users make.

pub(crate) mod any_tensor;
#[cfg(feature = "autotune")]
pub(crate) mod autotune;
pub(crate) mod call;
#[cfg(feature = "cpu")]
mod call_cache;
pub(crate) mod cross_entropy;
#[cfg(feature = "cpu")]
pub(crate) mod eval;
pub(crate) mod host;
pub(crate) mod host_operands;
pub(crate) mod laws;
pub(crate) mod norm;
pub(crate) mod operands;
pub(crate) mod partial;
pub(crate) mod reduction;
pub(crate) mod rowwise;
pub(crate) mod scan;
pub(crate) mod scan_stream;
pub(crate) mod segments;
pub(crate) mod shortlist;
pub(crate) mod softmax;
pub(crate) mod state_tree;
pub(crate) mod stream;
pub(crate) mod transfer;
pub(crate) mod views;
