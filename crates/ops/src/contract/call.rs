//! Calling the code of the current op, or of one of its members.

use cubecl::prelude::*;
use cubefold_tile::{State, StateExpand};

use super::code::{Code, Masks, Owner, Tile};
use super::item::{Indices, Item, ItemExpand};
use super::signature::Signature;
use super::{empty, frame, ir};

fn call(scope: &Scope, expand: impl FnOnce(Code) -> StateExpand) -> StateExpand {
    let Signature { code, traits, .. } = frame::current(scope);
    let code = code.expect("a fold has code");
    if !traits.needs_amending {
        return expand(code);
    }
    let (state, emitted) = ir::record(scope, || expand(code));
    emitted.iter().for_each(|op| op.amend(scope));
    state
}

/// `item` with only the inputs that the current op reads.
fn own(scope: &Scope, item: &ItemExpand) -> ItemExpand {
    let inputs = item.inputs.__expand_part_method(scope, 0, frame::current(scope).inputs);
    ItemExpand { inputs, index: item.index }
}

pub(crate) fn identity(scope: &Scope) -> StateExpand {
    call(scope, |code| (code.identity)(scope))
}

pub(crate) fn lift(scope: &Scope, item: &ItemExpand) -> StateExpand {
    call(scope, |code| (code.lift)(scope, &own(scope, item)))
}

pub(crate) fn combine(scope: &Scope, a: &StateExpand, b: &StateExpand) -> StateExpand {
    call(scope, |code| (code.combine)(scope, a, b))
}

pub(crate) fn absorb(
    scope: &Scope,
    state: &StateExpand,
    tile: &Tile,
    masks: &Masks,
) -> StateExpand {
    let tile = map_tile(scope, tile, |item| own(scope, item));
    call(scope, |code| (code.absorb)(scope, state, &tile, masks))
}

pub(crate) fn finish(
    scope: &Scope,
    state: &StateExpand,
    count: NativeExpand<Indices>,
) -> StateExpand {
    let outputs = call(scope, |code| (code.finish)(scope, state, count));
    // An adapter's members have settled their own outputs, before any map saw them.
    let is_adapter = !frame::current(scope).members.is_empty();
    if is_adapter { outputs } else { empty::settle(scope, &outputs, count) }
}

pub(crate) fn resume(scope: &Scope, output: &StateExpand) -> StateExpand {
    call(scope, |code| (code.resume)(scope, output))
}

pub(crate) fn map_tile(
    scope: &Scope,
    tile: &Tile,
    map: impl Fn(&ItemExpand) -> ItemExpand,
) -> Tile {
    let mut mapped = Sequence::<Item>::__expand_new(scope);
    tile.iter_cloned().for_each(|item| mapped.__expand_push_method(scope, map(&item)));
    mapped
}

/// Picks a member's own slots from a state of the whole.
type Share<'a> = &'a dyn Fn(&StateExpand) -> StateExpand;

/// What `each` gives for each member that has a state, side by side.
fn each_member(scope: &Scope, each: impl Fn(Share) -> StateExpand) -> StateExpand {
    let (mut all, mut first) = (State::__expand_empty(scope), 0);
    for (at, member) in frame::current(scope).members.iter().enumerate() {
        let len = member.slots.len();
        if len > 0 {
            let share = |state: &StateExpand| state.__expand_part_method(scope, first, len);
            all.__expand_extend_method(scope, &frame::in_member(scope, at, || each(&share)));
            first += len;
        }
    }
    all
}

impl Code {
    /// The code of `Adapter`, as far as it hands each call on to its members.
    pub(crate) fn of_members<Adapter: 'static>() -> Self {
        Self {
            owner: Owner::of::<Adapter>(),
            slots: None,
            identity: |scope| each_member(scope, |_| identity(scope)),
            lift: |scope, item| each_member(scope, |_| lift(scope, item)),
            combine: |scope, a, b| each_member(scope, |own| combine(scope, &own(a), &own(b))),
            absorb: |scope, state, tile, masks| {
                each_member(scope, |own| absorb(scope, &own(state), tile, masks))
            },
            finish: |scope, state, count| {
                each_member(scope, |own| finish(scope, &own(state), count))
            },
            resume: |scope, output| each_member(scope, |_| resume(scope, output)),
        }
    }
}

/// The members of the current op as one fold, for an adapter that is written in `#[cube]` code.
pub(crate) mod members {
    use cubecl::prelude::*;
    use cubefold_tile::State;

    use super::super::code::Code;
    use super::super::item::{Indices, Item, Mask};

    fn code() -> Code {
        Code::of_members::<()>()
    }

    #[cube]
    pub fn identity() -> State {
        intrinsic!(|scope| (code().identity)(scope))
    }

    #[cube]
    pub fn lift(item: &Item) -> State {
        intrinsic!(|scope| (code().lift)(scope, item))
    }

    #[cube]
    pub fn combine(a: &State, b: &State) -> State {
        intrinsic!(|scope| (code().combine)(scope, a, b))
    }

    #[cube]
    pub fn absorb(state: &State, tile: &Sequence<Item>, masks: &Sequence<Mask>) -> State {
        intrinsic!(|scope| (code().absorb)(scope, state, tile, masks))
    }

    #[cube]
    pub fn finish(state: &State, count: Indices) -> State {
        intrinsic!(|scope| (code().finish)(scope, state, count))
    }
}
