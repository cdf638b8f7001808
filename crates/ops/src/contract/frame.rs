//! The op whose code is being built.
//!
//! An op's functions take no `self`, so its types and parameters travel with the kernel, as
//! `UNIT_POS` does. An op that is made of others enters each member around the calls to it.

use cubecl::ir::{ContextExt, ExpandValue};
use cubecl::prelude::*;
use cubefold_tile::order;

use super::item::{Acc, Bits, Index, Key, Lanes, Marker};
use super::signature::Signature;
use crate::dtype;

/// A parameter as it is passed to a kernel. Each has the accumulator type of its op or map.
pub type Param = DynamicScalar<Marker<4>>;

struct Frames {
    root: Signature,
    params: Vec<ExpandValue>,
    /// The members that lead from the root to the current op.
    path: Vec<usize>,
    notes: Notes,
}

/// What the calls that surround an op's code tell it, and what it tells them.
#[derive(Clone, Copy, Default)]
pub(crate) struct Notes {
    /// The index to give in a lane that has no elements.
    pub vacant_index: Option<ExpandValue>,
    /// Whether a lane may be an empty segment.
    pub segments: bool,
    /// Whether a lane may have lost all its elements to `skip_nan`.
    pub skips_nan: bool,
    /// Whether the first operand of `combine` is always the earlier one.
    pub in_order: bool,
    pub concludes: bool,
    pub has_negative_number: bool,
}

fn frames(scope: &Scope) -> &mut Frames {
    scope.ctx_mut().aux_ty_mut()
}

pub(crate) fn notes(scope: &Scope) -> &mut Notes {
    &mut frames(scope).notes
}

/// The current op, and where its parameters start among all of them.
fn locate(frames: &Frames) -> (&Signature, usize) {
    frames.path.iter().fold((&frames.root, 0), |(outer, first), &at| {
        let earlier = outer.members[..at].iter().map(|member| member.all_params().len());
        (&outer.members[at], first + outer.params.0.len() + earlier.sum::<usize>())
    })
}

/// The signature of the current op.
pub(crate) fn current(scope: &Scope) -> Signature {
    locate(frames(scope)).0.clone()
}

fn register_types(scope: &Scope) {
    let accumulator = locate(frames(scope)).0.accumulator;
    let key = order::key_type(accumulator);
    scope.register_type::<Acc>(accumulator);
    scope.register_type::<Key>(key);
    scope.register_type::<Bits>(dtype::unsigned(key));
}

/// Makes the op of `signature` current. `params` holds [`Signature::all_params`].
#[cube]
pub fn enter(
    #[comptime] signature: &Signature,
    #[comptime] index: ElemType,
    params: &Sequence<Param>,
) {
    intrinsic!(|scope| {
        scope.ctx_mut().set_aux_ty(Frames {
            root: signature.clone(),
            params: params.iter_cloned().map(|it| it.expand).collect(),
            path: Vec::new(),
            notes: Notes::default(),
        });
        scope.register_type::<Index>(index);
        register_types(scope);
    })
}

/// Makes `root`, which has the same parameters, the current op in place of the outermost.
pub(crate) fn replace_root(scope: &Scope, root: Signature) {
    frames(scope).root = root;
}

/// Runs `expand` with member `at` of the current op as the current one.
pub(crate) fn in_member<T>(scope: &Scope, at: usize, expand: impl FnOnce() -> T) -> T {
    frames(scope).path.push(at);
    register_types(scope);
    let result = expand();
    frames(scope).path.pop();
    register_types(scope);
    result
}

/// The type of slot `at` of the current op.
#[cube]
pub(crate) fn slot_type(#[comptime] at: usize) -> comptime_type!(ElemType) {
    intrinsic!(|scope| locate(frames(scope)).0.slots[at])
}

/// Run-time parameter `at` of the current op or map, in every lane.
#[cube]
pub fn param(#[comptime] at: usize) -> Lanes {
    intrinsic!(|scope| {
        let frames = &*frames(scope);
        let (signature, first) = locate(frames);
        let count = signature.params.0.len();
        if at >= count {
            scope.push_error(format!(
                "reads parameter {at}, but has {count}; list them in `PARAMS` of a map, or \
                 `Signature::params` of an op"
            ));
            return number::expand(scope, 0.0);
        }
        Lanes::__expand_cast_from(scope, NativeExpand::<Param>::from(frames.params[first + at]))
    })
}

/// `value` in the accumulator type, in every lane.
///
/// Where that type is an integer, a `value` that it cannot hold is an error.
#[cube]
pub fn number(#[comptime] value: f64) -> Lanes {
    intrinsic!(|scope| {
        let accumulator = Acc::elem_type(scope);
        notes(scope).has_negative_number |= value < 0.0;
        if let Some(mistake) = unrepresentable("the number", value, accumulator) {
            scope.push_error(mistake);
        }
        Lanes::__expand_new(scope, accumulator.constant(value.into()).into())
    })
}

/// The mistake, if `accumulator` is an integer type that lacks `value`.
pub(crate) fn unrepresentable(what: &str, value: f64, accumulator: ElemType) -> Option<String> {
    let range = || dtype::least(accumulator) as f64..=dtype::greatest(accumulator) as f64;
    (accumulator.is_int() && !(value.fract() == 0.0 && range().contains(&value))).then(|| {
        format!(
            "computes in {accumulator}, which lacks {what} {value}; to compute in floats, set \
             `FLOAT` of a map, or use `Signature::float` for an op"
        )
    })
}

/// Stands in for the kernel code of an `impl` that lacks its attribute, and reports the mistake.
pub(crate) fn unmarked(scope: &Scope) -> NativeExpand<Lanes> {
    scope.push_error("has no kernel code; write `#[op]` above its `impl`");
    number::expand(scope, 0.0)
}
