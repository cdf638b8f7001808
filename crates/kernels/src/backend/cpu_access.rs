//! Memory instructions that CubeCL's language lacks, added to its CPU compiler as IR operations.

use cubecl::ir::Scope;
use cubecl::ir::interfaces::side_effects::{MemoryEffect, MemoryEffectsOp};
use cubecl::ir::prelude::*;
use cubecl_llvm::shared::intrinsic::{call_op, i32_const_op};
use cubecl_llvm::shared::to_llvm::ToLLVMDialect;
use cubecl_llvm::shared::to_llvm::ty::{cube_type_to_llvm, llvm_mangled_ty};
use cubefold_reduce::memory::{CpuAccess, STREAM_ALIGNMENT};
use pliron_llvm::metadata::{MdNodeAttr, attach_new_metadata};
use pliron_llvm::op_interfaces::{AlignableOpInterface, CastOpInterface};
use pliron_llvm::ops::{LoadOp, PtrToIntOp, StoreOp};
use pliron_llvm::types::VoidType;

pub(crate) const ACCESS: CpuAccess = CpuAccess {
    prefetch,
    load,
    store,
    masked_load,
    masked_store,
    free_masks: false,
    stream,
    fence,
    address,
};

fn prefetch(scope: &Scope, pointer: Value) {
    emit::<PrefetchOp>(scope, vec![], vec![pointer]);
}

fn load(scope: &Scope, pointer: Value, vector: TypeHandle) -> Value {
    emit::<UnalignedLoadOp>(scope, vec![vector], vec![pointer]).deref(scope.ctx()).get_result(0)
}

fn store(scope: &Scope, pointer: Value, vector: Value) {
    emit::<UnalignedStoreOp>(scope, vec![], vec![pointer, vector]);
}

fn masked_load(scope: &Scope, pointer: Value, mask: Value, rest: Value) -> Value {
    let load =
        emit::<MaskedLoadOp>(scope, vec![rest.get_type(scope.ctx())], vec![pointer, mask, rest]);
    load.deref(scope.ctx()).get_result(0)
}

fn masked_store(scope: &Scope, pointer: Value, mask: Value, vector: Value) {
    emit::<MaskedStoreOp>(scope, vec![], vec![pointer, mask, vector]);
}

fn stream(scope: &Scope, pointer: Value, vector: Value) {
    emit::<StreamingStoreOp>(scope, vec![], vec![pointer, vector]);
}

fn fence(scope: &Scope) {
    // Elsewhere, the barriers that hand work between threads order streaming stores too.
    if cfg!(target_arch = "x86_64") {
        emit::<StoreFenceOp>(scope, vec![], vec![]);
    }
}

fn address(scope: &Scope, pointer: Value, integer: TypeHandle) -> Value {
    emit::<AddressOp>(scope, vec![integer], vec![pointer]).deref(scope.ctx()).get_result(0)
}

fn emit<O: Op>(scope: &Scope, results: Vec<TypeHandle>, operands: Vec<Value>) -> Ptr<Operation> {
    let op =
        Operation::new(scope.ctx_mut(), O::get_concrete_op_info(), results, operands, vec![], 0);
    scope.inserter().append_operation(scope.ctx(), op);
    op
}

fn operand(op: &impl Op, ctx: &Context, at: usize) -> Value {
    op.get_operation().deref(ctx).get_operand(at)
}

/// Declares an operation whose first operand is a pointer that it reads or writes through.
macro_rules! memory_op {
    ($op:ident, $name:literal, $effect:ident) => {
        #[pliron_op(name = $name, format, verifier = "succ")]
        struct $op;

        #[op_interface_impl]
        impl MemoryEffectsOp for $op {
            fn memory_effects(&self, ctx: &Context) -> Vec<MemoryEffect> {
                vec![MemoryEffect::$effect(operand(self, ctx, 0))]
            }
        }
    };
}

memory_op!(PrefetchOp, "cubefold.prefetch", Read);
memory_op!(UnalignedLoadOp, "cubefold.unaligned_load", Read);
memory_op!(UnalignedStoreOp, "cubefold.unaligned_store", Write);
memory_op!(MaskedLoadOp, "cubefold.masked_load", Read);
memory_op!(MaskedStoreOp, "cubefold.masked_store", Write);
memory_op!(StreamingStoreOp, "cubefold.streaming_store", Write);
// It touches no memory, but a read is what keeps CubeCL from taking the pointer for unused.
memory_op!(AddressOp, "cubefold.address", Read);

#[pliron_op(name = "cubefold.store_fence", format, verifier = "succ")]
struct StoreFenceOp;

#[op_interface_impl]
impl MemoryEffectsOp for StoreFenceOp {
    fn memory_effects(&self, _: &Context) -> Vec<MemoryEffect> {
        vec![MemoryEffect::Opaque]
    }
}

#[op_interface_impl]
impl ToLLVMDialect for PrefetchOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let mut arguments = vec![operand(self, ctx, 0)];
        // For reading, into every level of cache, and of data.
        for flag in [0, 3, 1] {
            let constant = i32_const_op(ctx, flag);
            rewriter.insert_op(ctx, &constant);
            arguments.push(constant.get_result(ctx));
        }
        let void = VoidType::get(ctx).into();
        let call = call_op(ctx, "llvm.prefetch.p0", void, arguments);
        rewriter.insert_op(ctx, &call);
        rewriter.erase_operation(ctx, self.get_operation());
        Ok(())
    }
}

#[op_interface_impl]
impl ToLLVMDialect for UnalignedLoadOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let vector = cube_type_to_llvm(ctx, self.get_operation().deref(ctx).get_type(0));
        let load = LoadOp::new(ctx, operand(self, ctx, 0), vector);
        load.set_alignment(ctx, 1);
        rewriter.insert_op(ctx, &load);
        rewriter.replace_operation_with_values(
            ctx,
            self.get_operation(),
            vec![load.get_result(ctx)],
        );
        Ok(())
    }
}

#[op_interface_impl]
impl ToLLVMDialect for UnalignedStoreOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let store = StoreOp::new(ctx, operand(self, ctx, 1), operand(self, ctx, 0));
        store.set_alignment(ctx, 1);
        rewriter.insert_op(ctx, &store);
        rewriter.erase_operation(ctx, self.get_operation());
        Ok(())
    }
}

#[op_interface_impl]
impl ToLLVMDialect for MaskedLoadOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let vector = cube_type_to_llvm(ctx, self.get_operation().deref(ctx).get_type(0));
        let arguments = [0, 1, 2].map(|at| operand(self, ctx, at));
        let call = call_op(
            ctx,
            &format!("llvm.masked.load.{}.p0", llvm_mangled_ty(ctx, vector)),
            vector,
            arguments.into(),
        );
        rewriter.insert_op(ctx, &call);
        let loaded = call.get_operation().deref(ctx).get_result(0);
        rewriter.replace_operation_with_values(ctx, self.get_operation(), vec![loaded]);
        Ok(())
    }
}

#[op_interface_impl]
impl ToLLVMDialect for MaskedStoreOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let (void, arguments) =
            (VoidType::get(ctx).into(), [2, 0, 1].map(|at| operand(self, ctx, at)));
        let vector = llvm_mangled_ty(ctx, cube_type_to_llvm(ctx, arguments[0].get_type(ctx)));
        let call = call_op(ctx, &format!("llvm.masked.store.{vector}.p0"), void, arguments.into());
        rewriter.insert_op(ctx, &call);
        rewriter.erase_operation(ctx, self.get_operation());
        Ok(())
    }
}

#[op_interface_impl]
impl ToLLVMDialect for StreamingStoreOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let store = StoreOp::new(ctx, operand(self, ctx, 1), operand(self, ctx, 0));
        store.set_alignment(ctx, STREAM_ALIGNMENT as u32);
        rewriter.insert_op(ctx, &store);
        let mark = MdNodeAttr::new_tuple(Vec::new());
        attach_new_metadata(ctx, store.get_operation(), "nontemporal", mark)?;
        rewriter.erase_operation(ctx, self.get_operation());
        Ok(())
    }
}

#[op_interface_impl]
impl ToLLVMDialect for StoreFenceOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let void = VoidType::get(ctx).into();
        let call = call_op(ctx, "llvm.x86.sse.sfence", void, Vec::new());
        rewriter.insert_op(ctx, &call);
        rewriter.erase_operation(ctx, self.get_operation());
        Ok(())
    }
}

#[op_interface_impl]
impl ToLLVMDialect for AddressOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let integer = cube_type_to_llvm(ctx, self.get_operation().deref(ctx).get_type(0));
        let cast = PtrToIntOp::new(ctx, operand(self, ctx, 0), integer);
        rewriter.insert_op(ctx, &cast);
        rewriter.replace_operation_with_values(
            ctx,
            self.get_operation(),
            vec![cast.get_result(ctx)],
        );
        Ok(())
    }
}
