//! What an op implements.
//!
//! An op is a type with two parts. [`Op`] runs on the host and names the types. The other is kernel
//! code that works lane by lane on vectors: [`MonoidFold`] for one total, [`TypedFold`] for a struct
//! of several, or [`Fold`] for slots whose number or types depend on the call.

mod arity;
pub(crate) mod call;
pub(crate) mod code;
mod empty;
mod fold;
pub(crate) mod frame;
mod graph;
#[doc(hidden)]
pub mod in_order;
mod ir;
mod item;
mod map;
mod method;
mod phase;
pub mod prelude;
mod reduction;
mod rehearsal;
mod signature;
mod signs;
mod slots;
mod table;
#[doc(hidden)]
pub mod typed;
mod types;

pub use arity::*;
#[doc(hidden)]
pub use cubefold_macros::formula;
pub use cubefold_macros::{op, state};
pub use fold::*;
pub use frame::{Param, enter, number, param};
#[doc(hidden)]
pub use graph::*;
pub use item::*;
pub use map::Map;
pub use method::*;
#[doc(hidden)]
pub use phase::{apply, enter_phase};
pub use reduction::*;
pub(crate) use rehearsal::rehearse;
pub use signature::*;
#[doc(hidden)]
pub use signs::keep_signs;
pub use slots::{Slots, select_state};
pub(crate) use slots::{pack, unpack};
#[doc(hidden)]
pub use table::*;
pub use typed::TypedFold;
pub use types::*;
