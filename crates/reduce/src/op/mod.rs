//! What an op implements.
//!
//! An op is a type with two parts. [`Op`] runs on the host and names the types. [`Fold`], or the
//! shorter [`MonoidFold`], is `#[cube]` code that works lane by lane on vectors.

mod arity;
mod fold;
mod frame;
mod item;
mod member;
mod method;
mod signature;
mod table;

pub use arity::*;
pub use fold::*;
pub use frame::*;
pub use item::*;
pub(crate) use member::Member;
pub use method::*;
pub use signature::*;
pub use table::*;

/// Everything that the file of an op needs.
pub mod prelude {
    pub use cubecl;
    pub use cubecl::prelude::*;
    pub use cubefold_tile::order::{self, End};
    pub use cubefold_tile::{Monoid, State, Width};

    pub use super::StateValues;
    pub use super::StateValuesExpand;
    pub use super::{Acc, Index, Indices, Input, Item, Key, Keys, Lanes};
    pub use super::{Fold, MonoidFold, One, Op, Output, Signature, Two, Types};
    pub use super::{number, param};
    pub use crate::adapt::Map;
    pub use crate::{Error, Result, dtype};
}
