//! Test support for cubefold: the case format, an `f64` reference, the conformance runner, seeded
//! property tests and a simulation of plans.

pub mod case;
pub mod codegen;
pub mod conform;
pub mod coverage;
pub mod described;
pub mod endurance;
pub mod guarded;
pub mod host;
pub mod huge;
pub mod interpret;
pub mod lane;
pub mod lists;
pub mod matrix_product;
pub mod number;
pub mod ops;
pub mod reference;
pub mod rowwise;
pub mod scan_reference;
mod scans;
pub mod simulate;
pub mod suite;
pub mod tensor;
pub mod trial;
pub mod trials;

/// Every example in the manual is compiled and run.
#[cfg(all(doctest, feature = "cpu"))]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/extending.md")]
#[doc = include_str!("../../../docs/inputs.md")]
#[doc = include_str!("../../../docs/ndarray.md")]
#[doc = include_str!("../../../docs/porting.md")]
#[doc = include_str!("../../../docs/rowwise.md")]
#[doc = include_str!("../../../docs/scans.md")]
#[doc = include_str!("../../../docs/segments.md")]
#[doc = include_str!("../../../docs/selection.md")]
#[doc = include_str!("../../../docs/semantics.md")]
#[doc = include_str!("../../../docs/streaming.md")]
struct Manual;
