//! Everything that the file of an op needs.

pub use cubecl;
pub use cubecl::prelude::*;
pub use cubefold_tile::order::{self, End};
pub use cubefold_tile::{Monoid, State, Width};

pub use super::StateValues;
pub use super::StateValuesExpand;
#[doc(hidden)]
pub use super::typed as __typed;
pub use super::{Acc, Index, Indices, Input, Item, Key, Keys, Lanes};
pub use super::{Fold, Map, MonoidFold, One, Op, Output, Signature, Two, Types};
pub use super::{Slots, TypedFold, number, op, param, select_state, state};
pub use crate::{Error, Result, dtype};
