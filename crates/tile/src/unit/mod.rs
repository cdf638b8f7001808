//! What one unit computes: numbers, their order, and states.

pub mod bank;
pub mod combiner;
pub mod int;
pub mod lanes;
pub mod monoid;
pub mod order;
pub mod plane;
pub mod state;
pub mod target;
pub mod wrapping;
