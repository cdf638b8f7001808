//! Making kernels read the sign of an integer from its own type, so that -1 never becomes 4294967295.
//!
//! - CubeCL's LLVM and SPIR-V compilers drop a change of sign, as it changes no bit. A later cast of
//!   the original value then takes its sign from that twin.
//! - wgpu's compiler widens an integer by the sign of the type that it is cast to.
//! - Mesa 22 takes a widened negative integer for a positive one when it compares it with a constant.

use cubecl::ir::OpInserter;
use cubecl::ir::dialect::general::{CastOp, ReinterpretCastOp};
use cubecl::ir::interfaces::TypedExt;
use cubecl::ir::prelude::Operation;
use cubecl::prelude::*;
use cubefold_tile::{Target, current_target};

use super::ir::{self, Emitted, Integer, Lanes};
use crate::dtype;

/// Mends everything that has been emitted so far in this block.
#[cube]
pub fn keep_signs() {
    intrinsic!(|scope| {
        let emitted = ir::so_far(scope);
        let casts = emitted.iter().filter(|op| op.name == "cube.cast" && reads_integer(scope, op));
        match current_target::expand(scope) {
            Target::Cpu | Target::Cuda | Target::Hip => {
                casts.filter(|op| changes_sign(scope, op)).for_each(|op| reinterpret(scope, op));
            }
            // SPIR-V drops reinterpretations too, so each conversion gets a value that has no twin.
            Target::NativeShader | Target::Portable => {
                let has_twins = emitted.iter().any(|op| changes_sign(scope, op));
                for cast in casts.filter(|op| converts(scope, op)) {
                    if has_twins {
                        copy_operand(scope, cast);
                    }
                    widen_first(scope, cast);
                }
                let comparisons = emitted.iter().filter(|op| compares_64_bits(scope, op));
                comparisons.for_each(|op| hide_operands(scope, op));
            }
        }
    })
}

fn reads_integer(scope: &Scope, op: &Emitted) -> bool {
    op.operand(scope, 0).scalar_ty(scope.ctx()).is_int(scope.ctx())
}

fn changes_sign(scope: &Scope, op: &Emitted) -> bool {
    if !matches!(&*op.name, "cube.cast" | "cube.reinterpret_cast") {
        return false;
    }
    let ctx = scope.ctx();
    let [from, to] =
        [op.operand(scope, 0), op.op.deref(ctx).get_result(0)].map(|side| side.scalar_ty(ctx));
    from.is_int(ctx) && to.is_int(ctx) && from.size(ctx) == to.size(ctx)
}

/// Whether the result of `cast` has other bits than its operand.
fn converts(scope: &Scope, cast: &Emitted) -> bool {
    let to = cast.op.deref(scope.ctx()).get_result(0).scalar_ty(scope.ctx());
    to.is_float(scope.ctx()) || to.is_int(scope.ctx()) && !changes_sign(scope, cast)
}

/// The cast stays, as its result may be held, but its operand then has its type already.
fn reinterpret(scope: &Scope, cast: &Emitted) {
    let before = scope.child(OpInserter::new_before_operation(cast.op));
    let target = cast.op.deref(scope.ctx()).get_type(0);
    let same_bits = ReinterpretCastOp::new(scope.ctx_mut(), target, cast.operand(scope, 0));
    Operation::replace_operand(cast.op, scope.ctx(), 0, before.register_with_result(&same_bits));
}

fn copy_operand(scope: &Scope, cast: &Emitted) {
    let before = scope.child(OpInserter::new_before_operation(cast.op));
    let operand = cast.operand(scope, 0);
    scope.register_value_type::<Integer, Lanes>(operand);
    let copy = flip_twice::expand(&before, operand.into()).read_value(&before);
    Operation::replace_operand(cast.op, scope.ctx(), 0, copy);
}

/// Splits a cast that both widens an integer and changes its sign, so that it widens first.
fn widen_first(scope: &Scope, cast: &Emitted) {
    let (ctx, operand) = (scope.ctx(), cast.operand(scope, 0));
    let (from, to) = (operand.scalar_ty(ctx), cast.op.deref(ctx).get_result(0).scalar_ty(ctx));
    let signed = from.is_signed_int(ctx);
    if !to.is_int(ctx) || to.size(ctx) <= from.size(ctx) || to.is_signed_int(ctx) == signed {
        return;
    }
    let is_wider = |it: &ElemType| {
        it.is_int() && it.is_signed_int() == signed && it.size() == to.size(scope.ctx())
    };
    scope.register_value_type::<Integer, Lanes>(operand);
    scope.register_type::<Integer>(dtype::ALL.into_iter().find(is_wider).expect("sizes pair up"));
    let before = scope.child(OpInserter::new_before_operation(cast.op));
    let wider = Vector::<Integer, Lanes>::__expand_as_type(scope);
    let widen = CastOp::new(scope.ctx_mut(), wider, operand);
    Operation::replace_operand(cast.op, scope.ctx(), 0, before.register_with_result(&widen));
}

fn compares_64_bits(scope: &Scope, op: &Emitted) -> bool {
    ["cmp.s_less", "cmp.s_greater"].iter().any(|it| op.name.starts_with(it))
        && op.operand(scope, 0).scalar_ty(scope.ctx()).size(scope.ctx()) == 8
}

fn hide_operands(scope: &Scope, comparison: &Emitted) {
    let before = scope.child(OpInserter::new_before_operation(comparison.op));
    for at in 0..2 {
        let operand = comparison.operand(scope, at);
        scope.register_value_type::<Integer, Lanes>(operand);
        let hidden = opaque::expand(&before, operand.into()).read_value(&before);
        Operation::replace_operand(comparison.op, scope.ctx(), at, hidden);
    }
}

/// `x`, by a way that no compiler can fold.
#[cube]
fn opaque(x: Vector<Integer, Lanes>) -> Vector<Integer, Lanes> {
    x | Vector::new(Integer::cast_from(CUBE_COUNT_Z >> 31))
}

/// `x`, by a way that a driver folds and CubeCL does not.
#[cube]
fn flip_twice(x: Vector<Integer, Lanes>) -> Vector<Integer, Lanes> {
    let bits = Vector::new(Integer::from_int(0x5a));
    x ^ bits ^ bits
}
