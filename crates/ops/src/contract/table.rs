//! The current op, as one pass of the engine calls it.

use cubecl::prelude::*;
use cubefold_tile::{Combiner, State, Width, set_width};

use super::item::{Index, Indices, Item, Mask};
use super::signature::Signature;
use super::{call, frame};

/// How a pass uses its op.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FoldTable {
    /// How its states merge.
    pub combiner: Combiner,
    /// Whether items are elements. If not, they are the states of an earlier pass.
    pub lifts: bool,
    /// Whether results are outputs. If not, they are states for a later pass.
    pub finishes: bool,
    has_effects: bool,
}

impl FoldTable {
    /// The table of the op of `signature`, for a pass from elements to outputs.
    pub fn of(signature: &Signature) -> Self {
        let current = || Combiner::custom::<Self>(call::identity, call::combine);
        Self {
            combiner: signature.native_combiner().unwrap_or_else(current),
            lifts: true,
            finishes: true,
            has_effects: signature.any(&|part| part.traits.has_effects),
        }
    }

    /// The same op in one pass of several.
    pub fn stage(self, lifts: bool, finishes: bool) -> Self {
        Self { lifts, finishes, ..self }
    }

    /// Whether a lane whose result is dropped may hold anything, as nothing could tell.
    pub fn takes_padding(&self) -> bool {
        !(self.lifts && self.has_effects)
    }
}

#[cube]
pub fn absorb(#[comptime] table: FoldTable, state: &State, tile: &Sequence<Item>) -> State {
    set_width(state.width());
    if comptime!(table.lifts) {
        call_absorb(state, tile, &Sequence::<Mask>::new())
    } else {
        let mut states = Sequence::new();
        #[unroll]
        for at in 0..tile.len() {
            states.push(tile.index(at).inputs.clone());
        }
        state.combine_all(&states, table.combiner)
    }
}

/// In each of `width` lanes, the index of a cell's first element and the number of its elements.
#[cube]
pub fn extents(first: usize, count: usize, #[comptime] width: usize) -> State {
    set_width(width);
    State::of(Indices::cast_from(first)).and(Indices::cast_from(count))
}

/// The outputs of `state`, or itself in a pass that does not finish.
///
/// With `segments`, a cell may be empty, and its index is then `axis_len`.
#[cube]
pub fn finish(
    #[comptime] table: FoldTable,
    state: &State,
    extents: &State,
    axis_len: usize,
    #[comptime] segments: bool,
) -> State {
    set_width(state.width());
    if comptime!(table.finishes) {
        let first = extents.get::<Index, Width>(0usize);
        let count = extents.get::<Index, Width>(1usize);
        let vacant_index = if segments {
            let empty = count.equal(&Indices::new(Index::from_int(0)));
            select_many(empty, Indices::cast_from(axis_len), first)
        } else {
            first
        };
        call_finish(state, count, vacant_index, segments)
    } else {
        state.clone()
    }
}

/// The state that finishes as `output`.
#[cube]
pub fn resume(output: &State) -> State {
    intrinsic!(|scope| {
        scope.register_size::<Width>(output.__expand_width_method(scope));
        call::resume(scope, output)
    })
}

#[cube]
fn call_absorb(state: &State, tile: &Sequence<Item>, masks: &Sequence<Mask>) -> State {
    intrinsic!(|scope| call::absorb(scope, state, tile, masks))
}

#[cube]
fn call_finish(
    state: &State,
    count: Indices,
    vacant_index: Indices,
    #[comptime] segments: bool,
) -> State {
    intrinsic!(|scope| {
        let (outer, vacant_index) = (*frame::notes(scope), Some(vacant_index.expand));
        *frame::notes(scope) = frame::Notes { vacant_index, segments, ..outer };
        let outputs = call::finish(scope, state, count);
        *frame::notes(scope) = outer;
        outputs
    })
}
