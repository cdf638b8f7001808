//! The op whose code is being built.
//!
//! An op's functions take no `self`, so its types and parameters are ambient, as `UNIT_POS` is. An
//! op that is made of others enters each member around the calls to it.

use std::cell::RefCell;

use cubecl::ir::ExpandValue;
use cubecl::prelude::*;
use cubefold_tile::{State, StateExpand, order};

use super::{Acc, Index, Key, Lanes, Output, Signature};

/// The type of an op's parameters as they are passed to a kernel.
pub type Param = DynamicScalar<super::Marker<4>>;

struct Frame {
    signature: Signature,
    /// Its own parameters, and then those of its members.
    params: Vec<ExpandValue>,
}

thread_local! {
    /// A kernel is built on one thread, from start to end.
    static FRAMES: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
}

fn current<T>(read: impl FnOnce(&Frame) -> T) -> T {
    FRAMES.with_borrow(|frames| read(frames.last().expect("op code runs only inside the engine")))
}

fn change_frames(scope: &Scope, change: impl FnOnce(&mut Vec<Frame>)) {
    FRAMES.with_borrow_mut(change);
    let accumulator = current(|frame| frame.signature.accumulator);
    scope.register_type::<Acc>(accumulator);
    scope.register_type::<Key>(order::key_type(accumulator));
}

/// Makes the op of `signature` current. `params` holds [`Signature::all_params`], in any type.
#[cube]
pub fn enter(
    #[comptime] signature: &Signature,
    #[comptime] index: ElemType,
    params: &Sequence<Param>,
) {
    intrinsic!(|scope| {
        let frame = Frame {
            signature: signature.clone(),
            params: params.iter_cloned().map(|it| it.expand).collect(),
        };
        scope.register_type::<Index>(index);
        change_frames(scope, |frames| *frames = vec![frame]);
    })
}

/// Makes member `at` of the current op current, until [`leave_member`].
#[cube]
pub(crate) fn enter_member(#[comptime] at: usize) {
    intrinsic!(|scope| {
        let member = current(|Frame { signature, params }| {
            let earlier = signature.members[..at].iter().map(|member| member.all_params().len());
            let start = signature.params.0.len() + earlier.sum::<usize>();
            Frame { signature: signature.members[at].clone(), params: params[start..].to_vec() }
        });
        change_frames(scope, |frames| frames.push(member));
    })
}

#[cube]
pub(crate) fn leave_member() {
    intrinsic!(|scope| change_frames(scope, |frames| drop(frames.pop())))
}

/// The slots of `state` that belong to member `at` of the current op.
#[cube]
pub(crate) fn member_state(state: &State, #[comptime] at: usize) -> State {
    intrinsic!(|scope| {
        let slots = |member: &Signature| member.slots.len();
        let (start, len) = current(|Frame { signature, .. }| {
            (signature.members[..at].iter().map(slots).sum(), slots(&signature.members[at]))
        });
        StateExpand::__expand_part_method(state, scope, start, len)
    })
}

/// Output `at` of the current op.
pub(crate) fn output(at: usize) -> Output {
    current(|frame| frame.signature.outputs[at])
}

/// Output `at` of the current op, if the op has no answer for no elements.
pub(crate) fn undefined_when_empty(at: usize) -> Option<Output> {
    fn find(signature: &Signature, mut at: usize) -> Option<Output> {
        let in_members: usize = signature.members.iter().map(|member| member.outputs.len()).sum();
        if signature.members.is_empty() || in_members != signature.outputs.len() {
            return signature.needs_elements.then(|| signature.outputs[at]);
        }
        let owner = signature.members.iter().find(|member| {
            let owns = at < member.outputs.len();
            at -= if owns { 0 } else { member.outputs.len() };
            owns
        });
        find(owner?, at)
    }
    current(|frame| find(&frame.signature, at))
}

/// Run-time parameter `at` of the current op or map, in every lane.
#[cube]
pub fn param(#[comptime] at: usize) -> Lanes {
    intrinsic!(|scope| {
        let value = current(|frame| {
            assert!(
                at < frame.signature.params.0.len(),
                "`{}` has no parameter {at}",
                frame.signature.name
            );
            frame.params[at]
        });
        Lanes::__expand_cast_from(scope, NativeExpand::<Param>::from(value))
    })
}

/// `value` in the accumulator type, in every lane.
#[cube]
pub fn number(#[comptime] value: f64) -> Lanes {
    intrinsic!(|scope| Lanes::__expand_new(
        scope,
        Acc::elem_type(scope).constant(value.into()).into()
    ))
}
