//! What an op implements.
//!
//! An op is a type with two parts. [`Op`] runs on the host and names the types. [`Fold`], or the
//! shorter [`MonoidFold`], is `#[cube]` code that works lane by lane on vectors.

mod arity;
pub(crate) mod call;
pub(crate) mod code;
mod empty;
mod fold;
pub(crate) mod frame;
mod ir;
mod item;
mod map;
mod method;
pub mod prelude;
mod reduction;
mod rehearsal;
mod signature;
mod signs;
mod table;
mod types;

pub use arity::*;
pub use fold::*;
pub use frame::{Param, enter, number, param};
pub use item::*;
pub use map::Map;
pub use method::*;
pub use reduction::*;
pub(crate) use rehearsal::rehearse;
pub use signature::*;
#[doc(hidden)]
pub use signs::keep_signs;
#[doc(hidden)]
pub use table::*;
pub use types::*;
