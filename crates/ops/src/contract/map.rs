//! Element-wise functions.

use cubecl::prelude::*;

use super::frame::unmarked;
use super::item::{Item, ItemExpand, Lanes};

/// An element-wise function of one or more values. Implement it with `#[op] impl`, or write one
/// in place with [`map!`](crate::map).
///
/// [`Op::of`](super::Op::of) applies it to the inputs as they are read, and
/// [`Op::then`](super::Op::then) to an op's results as they are written.
pub trait Map: Sized + 'static {
    /// How many values it takes: input tensors, or results.
    const INPUTS: usize = 1;

    /// Whether it computes in floats even on integers, which otherwise stay 64-bit integers.
    const FLOAT: bool = false;

    /// Its run-time parameters, which [`param()`](super::param()) reads.
    const PARAMS: fn(&Self) -> Vec<f64> = |_| Vec::new();

    /// For a built-in polynomial, the widest integers for which its value always fits 64 bits.
    #[doc(hidden)]
    const FITS_UP_TO_BITS: Option<usize> = None;

    /// Whether its value is never below 0, though it subtracts.
    #[doc(hidden)]
    const NEVER_NEGATIVE: bool = false;

    /// The value for [`Item::input`] 0, 1, and so on.
    fn apply(item: &Item) -> Lanes;

    #[doc(hidden)]
    fn __expand_apply(scope: &Scope, _: &ItemExpand) -> NativeExpand<Lanes> {
        unmarked(scope)
    }
}
