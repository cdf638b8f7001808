//! Ops made of other ops: tuples, [`SkipNan`], and maps on read and on write.
//!
//! A tuple of two to six ops is an op. It reads the input once and returns a tuple of results.

mod broadcast;
mod formula;
mod laws;
mod mapped;
pub mod maps;
mod named;
mod program;
mod skip_nan;
mod tuple;

pub use broadcast::{Broadcast, Elementwise};
#[doc(hidden)]
pub use laws::LawGap;
pub use named::Named;
pub(crate) use program::Program;

pub use crate::contract::{Map, MapInput, MapOutput, SkipNan};
pub use crate::law::Law;
pub use crate::map;
