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
mod reduction;
mod rehearsal;
mod signature;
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
pub use table::*;
pub use types::*;

/// Everything that the file of an op needs.
pub mod prelude {
    pub use cubecl;
    pub use cubecl::prelude::*;
    pub use cubefold_tile::order::{self, End};
    pub use cubefold_tile::{Monoid, State, Width};

    pub use super::StateValues;
    pub use super::StateValuesExpand;
    pub use super::{Acc, Index, Indices, Input, Item, Key, Keys, Lanes};
    pub use super::{Fold, Map, MonoidFold, One, Op, Output, Signature, Two, Types};
    pub use super::{number, param};
    pub use crate::{Error, Result, dtype};
}
