//! Top-k, the k-th value and the median.
//!
//! A prefilter first cuts a long row down to the `k` chunks with the best extrema, which must hold
//! the result. One family then picks `k` entries, and a sort puts them in order.

mod family;
mod outline;
mod prefilter;
mod steps;

pub(crate) use outline::plan;
