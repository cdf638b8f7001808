//! The row ops: each folds a row, and then maps its elements. Their builders are in
//! `cubefold-kernels`, and `docs/rowwise.md` has the answer to every edge case.

mod cross_entropy;
mod folds;
mod norm;
mod softmax;

pub use {cross_entropy::*, norm::*, softmax::*};
