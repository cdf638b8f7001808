//! A fold over a list of tensors of mixed shapes.
//!
//! Batches of tensors are folded to states in one scratch buffer, a launch for each batch. A large
//! tensor that is not dense gets an ordinary fold, which suits its layout, to one state there. Last,
//! all the states are merged, or those of each tensor.

mod groups;
mod outline;
mod passes;

pub(crate) use outline::plan;
