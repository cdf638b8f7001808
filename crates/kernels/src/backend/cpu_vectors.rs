//! Building vectors in one operation each, so that CubeCL's CPU compiler takes linear time.
//!
//! For every broadcast and every inserted lane, that compiler walks all that depends on it, in the
//! hope of taking the vector apart. It leaves these two operations alone.

use cubecl::ir::dialect::vector::{CompositeExtractOp, CompositeInsertOp, VectorBroadcastOp};
use cubecl::ir::interfaces::TypedExt;
use cubecl::ir::prelude::*;
use cubecl::ir::types::VectorType;
use cubecl::ir::{Pure, Scope};
use cubecl_llvm::shared::intrinsic::i32_const_op;
use cubecl_llvm::shared::to_llvm::ToLLVMDialect;
use cubecl_llvm::shared::to_llvm::ty::cube_type_to_llvm;
use pliron::basic_block::BasicBlock;
use pliron::linked_list::ContainsLinkedList;
use pliron_llvm::attributes::ShuffleVectorMaskAttr;
use pliron_llvm::ops::{InsertElementOp, PoisonOp, ShuffleVectorOp};

/// The vector of its operands, or of its one operand in every lane.
#[pliron_op(name = "cubefold.vector", format, verifier = "succ")]
#[op_traits(Pure)]
struct VectorOp;

/// Some lanes of its two operands, laid end to end.
#[pliron_op(
    name = "cubefold.shuffle",
    format,
    verifier = "succ",
    attributes = (cubefold_lanes: ShuffleVectorMaskAttr)
)]
#[op_traits(Pure)]
struct ShuffleOp;

/// Rewrites all that has been emitted so far. Only the CPU's compiler can take the result.
pub(crate) fn build_at_once(scope: &Scope) {
    let block = scope.inserter().get_insertion_block(scope.ctx()).expect("a scope has a block");
    rewrite_block(scope.ctx_mut(), block);
}

fn rewrite_block(ctx: &mut Context, block: Ptr<BasicBlock>) {
    let ops: Vec<_> = block.deref(ctx).iter(ctx).collect();
    // Only what comes before an operation is erased with it.
    for op in ops {
        let regions: Vec<_> = op.deref(ctx).regions().collect();
        for region in regions {
            let blocks: Vec<_> = region.deref(ctx).iter(ctx).collect();
            blocks.into_iter().for_each(|inner| rewrite_block(ctx, inner));
        }
        if let Some(scalars) = scalars_of(ctx, op) {
            replace(ctx, op, scalars);
        }
    }
}

fn defined_by<O: Op>(ctx: &Context, value: Value) -> Option<O> {
    Operation::get_op::<O>(value.defining_op()?, ctx)
}

/// The lanes of the vector that `op` broadcasts, or completes by inserting each lane in turn.
fn scalars_of(ctx: &Context, op: Ptr<Operation>) -> Option<Vec<Value>> {
    let mut vector = op.deref(ctx).results().next()?;
    // The compiler has passes of its own for the narrow floats.
    let is_vector = vector.get_type(ctx).deref(ctx).is::<VectorType>();
    let scalar = is_vector.then(|| vector.scalar_ty(ctx))?;
    if scalar.is_float(ctx) && scalar.size(ctx) < 4 {
        return None;
    }
    if let Some(broadcast) = defined_by::<VectorBroadcastOp>(ctx, vector) {
        return Some(vec![broadcast.input(ctx)]);
    }
    let mut scalars = Vec::new();
    for lane in (0..vector.vector_size(ctx)).rev() {
        let insert = defined_by::<CompositeInsertOp>(ctx, vector)?;
        (insert.index(ctx).0 == lane).then_some(())?;
        scalars.insert(0, insert.value(ctx));
        vector = insert.composite(ctx);
    }
    Some(scalars)
}

/// The two vectors that all of `scalars` come from, and the lane of each among them.
fn as_shuffle(ctx: &Context, scalars: &[Value]) -> Option<(Vec<Value>, Vec<i32>)> {
    let (mut sources, mut lanes) = (Vec::new(), Vec::new());
    for &scalar in scalars {
        let extract = defined_by::<CompositeExtractOp>(ctx, scalar)?;
        let source = extract.composite(ctx);
        source.get_type(ctx).deref(ctx).is::<VectorType>().then_some(())?;
        if !sources.contains(&source) {
            sources.push(source);
        }
        let first = usize::from(source != sources[0]) * source.vector_size(ctx);
        lanes.push((first + extract.index(ctx).0) as i32);
    }
    let pair = vec![sources[0], sources[sources.len() - 1]];
    let alike = pair[0].get_type(ctx) == pair[1].get_type(ctx);
    (scalars.len() > 1 && sources.len() <= 2 && alike).then_some((pair, lanes))
}

fn replace(ctx: &mut Context, old: Ptr<Operation>, scalars: Vec<Value>) {
    let vector = old.deref(ctx).get_result(0);
    let results = vec![vector.get_type(ctx)];
    let new = match as_shuffle(ctx, &scalars) {
        Some((pair, lanes)) => {
            let op =
                Operation::new(ctx, ShuffleOp::get_concrete_op_info(), results, pair, vec![], 0);
            ShuffleOp { op }.set_attr_cubefold_lanes(ctx, ShuffleVectorMaskAttr(lanes));
            op
        }
        None => Operation::new(ctx, VectorOp::get_concrete_op_info(), results, scalars, vec![], 0),
    };
    new.insert_before(ctx, old);
    let result = new.deref(ctx).get_result(0);
    vector.replace_all_uses_with(ctx, &result);
    erase_unused(ctx, old);
}

/// Erases `op`, and the inserts and extracts that only it used.
fn erase_unused(ctx: &mut Context, op: Ptr<Operation>) {
    let mut unused = vec![op];
    while let Some(op) = unused.pop() {
        let operands: Vec<_> = op.deref(ctx).operands().collect();
        Operation::erase(op, ctx);
        let moves_a_lane = |op: &Ptr<Operation>| {
            op.is_op::<CompositeInsertOp>(ctx) || op.is_op::<CompositeExtractOp>(ctx)
        };
        let freed = operands.into_iter().filter(|operand| !operand.is_used(ctx));
        unused.extend(freed.filter_map(|operand| operand.defining_op()).filter(moves_a_lane));
    }
}

fn inserted(ctx: &Context, rewriter: &mut DialectConversionRewriter, op: impl Op) -> Value {
    rewriter.insert_op(ctx, &op);
    op.get_operation().deref(ctx).get_result(0)
}

#[op_interface_impl]
impl ToLLVMDialect for VectorOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let scalars: Vec<_> = self.op.deref(ctx).operands().collect();
        let ty = self.op.deref(ctx).get_type(0);
        let lowered = cube_type_to_llvm(ctx, ty);
        let blank = PoisonOp::new(ctx, lowered);
        let mut vector = inserted(ctx, rewriter, blank);
        for (lane, &scalar) in (0..).zip(&scalars) {
            let lane = i32_const_op(ctx, lane);
            let lane = inserted(ctx, rewriter, lane);
            let insert = InsertElementOp::new(ctx, vector, scalar, lane);
            vector = inserted(ctx, rewriter, insert);
        }
        if scalars.len() == 1 {
            let lanes = vec![0; ty.vector_size(ctx)];
            let splat = ShuffleVectorOp::new(ctx, vector, vector, lanes);
            vector = inserted(ctx, rewriter, splat);
        }
        rewriter.replace_operation_with_values(ctx, self.op, vec![vector]);
        Ok(())
    }
}

#[op_interface_impl]
impl ToLLVMDialect for ShuffleOp {
    fn rewrite(
        &self,
        ctx: &mut Context,
        rewriter: &mut DialectConversionRewriter,
        _: &OperandsInfo,
    ) -> Result<()> {
        let [first, second] = [0, 1].map(|at| self.op.deref(ctx).get_operand(at));
        let lanes = self.get_attr_cubefold_lanes(ctx).expect("a shuffle has lanes").0.clone();
        let shuffle = ShuffleVectorOp::new(ctx, first, second, lanes);
        let vector = inserted(ctx, rewriter, shuffle);
        rewriter.replace_operation_with_values(ctx, self.op, vec![vector]);
        Ok(())
    }
}
