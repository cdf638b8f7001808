//! An op's kernel code as a value, so that rustc compiles the engine and the adapters once.

use std::any::{TypeId, type_name};
use std::fmt;

use cubecl::prelude::*;
use cubefold_tile::StateExpand;

use super::item::{Indices, Item, ItemExpand, Mask};
use super::slots::SlotTypes;

pub(crate) type Tile = SequenceExpand<Item>;
pub(crate) type Masks = SequenceExpand<Mask>;

/// The expansions of a [`Fold`](super::Fold)'s functions.
#[doc(hidden)]
#[derive(Clone, Copy)]
pub struct Code {
    pub(crate) owner: Owner,
    /// Lists the types of the slots, if the code knows them and not the signature.
    pub(crate) slots: Option<fn(SlotTypes, &mut Vec<ElemType>)>,
    pub(crate) identity: fn(&Scope) -> StateExpand,
    pub(crate) lift: fn(&Scope, &ItemExpand) -> StateExpand,
    pub(crate) combine: fn(&Scope, &StateExpand, &StateExpand) -> StateExpand,
    /// It takes a mask for each item, or none if all of them count.
    pub(crate) absorb: fn(&Scope, &StateExpand, &Tile, &Masks) -> StateExpand,
    pub(crate) finish: fn(&Scope, &StateExpand, NativeExpand<Indices>) -> StateExpand,
    /// The state that finishes as the given output.
    pub(crate) resume: fn(&Scope, &StateExpand) -> StateExpand,
}

/// The type that some code belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Owner(TypeId, pub &'static str);

impl Owner {
    pub fn of<T: ?Sized + 'static>() -> Self {
        Self(TypeId::of::<T>(), type_name::<T>())
    }
}

impl PartialEq for Code {
    fn eq(&self, other: &Self) -> bool {
        self.owner.0 == other.owner.0
    }
}

impl Eq for Code {}

impl std::hash::Hash for Code {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.owner.0.hash(state);
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.owner.1)
    }
}
