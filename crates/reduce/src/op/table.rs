//! An op's kernel code as a value, so that rustc compiles the engine once for all ops.

use std::any::{TypeId, type_name};
use std::fmt;
use std::hash::{Hash, Hasher};

use cubecl::prelude::*;
use cubefold_tile::{Combiner, State, StateExpand, Width, set_width};

use super::{Fold, Index, Indices, Item, combiner};

/// The expansions of a [`Fold`]'s functions.
#[derive(Clone, Copy)]
pub struct FoldTable {
    op: (TypeId, &'static str),
    /// How its states merge.
    pub combiner: Combiner,
    /// Whether items are elements. If not, they are the states of an earlier pass.
    pub lifts: bool,
    /// Whether results are outputs. If not, they are states for a later pass.
    pub finishes: bool,

    absorb: fn(&Scope, &StateExpand, &SequenceExpand<Item>) -> StateExpand,
    finish: fn(&Scope, &StateExpand, NativeExpand<Indices>) -> StateExpand,
}

impl FoldTable {
    /// The table of `F`, when it accumulates in `accumulator`.
    pub fn of<F: Fold>(accumulator: ElemType) -> Self {
        Self {
            op: (TypeId::of::<F>(), type_name::<F>()),
            combiner: combiner::<F>(accumulator),
            lifts: true,
            finishes: true,

            absorb: F::__expand_absorb,
            finish: F::__expand_finish,
        }
    }

    /// The same op in one pass of several.
    pub(crate) fn stage(self, lifts: bool, finishes: bool) -> Self {
        Self { lifts, finishes, ..self }
    }

    fn key(&self) -> (&'static str, Combiner, bool, bool) {
        (self.op.1, self.combiner, self.lifts, self.finishes)
    }
}

impl PartialEq for FoldTable {
    fn eq(&self, other: &Self) -> bool {
        self.op.0 == other.op.0 && self.key() == other.key()
    }
}

impl Eq for FoldTable {}

impl Hash for FoldTable {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl fmt::Debug for FoldTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key().fmt(f)
    }
}

#[cube]
pub(crate) fn absorb(#[comptime] table: FoldTable, state: &State, tile: &Sequence<Item>) -> State {
    set_width(state.width());
    if comptime!(table.lifts) {
        call_absorb(table, state, tile)
    } else {
        let mut states = Sequence::new();
        #[unroll]
        for at in 0..tile.len() {
            states.push(tile.index(at).inputs.clone());
        }
        state.combine_all(&states, table.combiner)
    }
}

/// `count` in each of `width` lanes, for [`finish()`].
#[cube]
pub(crate) fn counted(count: usize, #[comptime] width: usize) -> State {
    set_width(width);
    State::of(Indices::cast_from(count))
}

#[cube]
pub(crate) fn finish(#[comptime] table: FoldTable, state: &State, count: &State) -> State {
    set_width(state.width());
    if comptime!(table.finishes) {
        call_finish(table, state, count.get::<Index, Width>(0usize))
    } else {
        state.clone()
    }
}

#[cube]
fn call_absorb(#[comptime] table: FoldTable, state: &State, tile: &Sequence<Item>) -> State {
    intrinsic!(|scope| (table.absorb)(scope, state, tile))
}

#[cube]
fn call_finish(#[comptime] table: FoldTable, state: &State, count: Indices) -> State {
    intrinsic!(|scope| (table.finish)(scope, state, count))
}
