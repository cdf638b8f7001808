//! The second launch bound of a CUDA kernel, which CubeCL lacks, added as an IR operation.
//!
//! Without it, ptxas spills a few registers whenever that fits one more cube on a multiprocessor.
//! Told how many cubes must fit, it spills only where their share of registers runs out.

use cubecl::ir::prelude::*;
use cubecl::ir::{HasSideEffects, NoMemoryEffect, Scope};
use cubecl_cpp::shared::OpToCPP;
use cubecl_cpp::target::Cuda;
use pliron::builtin::attributes::StringAttr;
use pliron_llvm::ToLLVMDialect;
use pliron_llvm::llvm_attrs::LlvmAttrValue;
use pliron_llvm::ops::FuncOp;

/// Says that the CUDA kernel of `scope` needs room for this many `cubes` on a multiprocessor.
pub(crate) fn need_resident(scope: &Scope, cubes: usize) {
    let info = LaunchBoundsOp::get_concrete_op_info();
    let op = Operation::new(scope.ctx_mut(), info, vec![], vec![], vec![], 0);
    let bounds = op.as_op::<LaunchBoundsOp>(scope.ctx()).expect("it was just made");
    bounds.set_attr_cubefold_cubes(scope.ctx(), StringAttr::new(cubes.to_string()));
    scope.inserter().append_operation(scope.ctx(), op);
}

#[pliron_op(name = "cubefold.launch_bounds", format, attributes = (cubefold_cubes: StringAttr), verifier = "succ")]
struct LaunchBoundsOp;

NoMemoryEffect!(LaunchBoundsOp);
HasSideEffects!(LaunchBoundsOp);

/// This is the interface of the last lowering, and not CubeCL's of the same name. Only then is
/// the kernel an LLVM function.
#[op_interface_impl]
impl ToLLVMDialect for LaunchBoundsOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let parent = self.get_operation().deref(ctx).get_parent_op(ctx);
        let kernel = parent.and_then(|parent| parent.as_op::<FuncOp>(ctx));
        let cubes = self.get_attr_cubefold_cubes(ctx).map(|cubes| cubes.clone());
        if let (Some(kernel), Some(cubes)) = (kernel, cubes) {
            let attributes = kernel.get_attr_llvm_func_attrs(ctx).map(|it| it.clone());
            let mut attributes = attributes.unwrap_or_default();
            attributes.set("nvvm.minctasm", LlvmAttrValue::Str(cubes.into()));
            kernel.set_attr_llvm_func_attrs(ctx, attributes);
        }
        rewriter.erase_operation(ctx, self.get_operation());
        Ok(())
    }
}

/// In C++ the bound would have to be in the signature, which CubeCL writes.
#[op_interface_impl]
impl OpToCPP<Cuda> for LaunchBoundsOp {
    fn to_cpp(&self, _: &Context) -> String {
        String::new()
    }
}
