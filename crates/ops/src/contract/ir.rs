//! Reading the operations that an op's code expanded to, and mending two kinds of them.
//!
//! - An integer division by 0, or of the least value by -1, would end a CPU's whole process, even
//!   in a lane that is never written. It divides by 1 instead.
//! - Two integers that meet in a float comparison or subtraction may each have been rounded. They
//!   are subtracted as integers first.

use cubecl::ir::OpInserter;
use cubecl::ir::interfaces::TypedExt;
use cubecl::ir::pliron::basic_block::BasicBlock;
use cubecl::ir::pliron::linked_list::{ContainsLinkedList, LinkedList};
use cubecl::ir::prelude::{Context, Operation, Ptr, Value};
use cubecl::prelude::*;

use super::item::Marker;
use crate::dtype;

/// One operation, with its name, such as `math.f_add`.
pub(super) struct Emitted {
    pub op: Ptr<Operation>,
    pub name: String,
}

/// Runs `expand`, and also gives every operation that it emitted, nested ones included.
pub(super) fn record<T>(scope: &Scope, expand: impl FnOnce() -> T) -> (T, Vec<Emitted>) {
    let block = current_block(scope);
    let before = block.deref(scope.ctx()).get_tail();
    let result = expand();
    let mut emitted = Vec::new();
    collect(scope.ctx(), block, before, &mut emitted);
    (result, emitted)
}

/// Every operation so far in the block that is being built, nested ones included.
pub(super) fn so_far(scope: &Scope) -> Vec<Emitted> {
    let mut emitted = Vec::new();
    collect(scope.ctx(), current_block(scope), None, &mut emitted);
    emitted
}

fn current_block(scope: &Scope) -> Ptr<BasicBlock> {
    scope.inserter().get_insertion_block(scope.ctx()).expect("a scope has a block")
}

fn collect(
    ctx: &Context,
    block: Ptr<BasicBlock>,
    after: Option<Ptr<Operation>>,
    emitted: &mut Vec<Emitted>,
) {
    let first = after.map_or(block.deref(ctx).get_head(), |op| op.deref(ctx).get_next());
    for op in std::iter::successors(first, |op| op.deref(ctx).get_next()) {
        emitted.push(Emitted { op, name: Operation::get_opid(op, ctx).to_string() });
        for inner in op.deref(ctx).regions().filter_map(|region| region.deref(ctx).get_head()) {
            collect(ctx, inner, None, emitted);
        }
    }
}

pub(super) type Integer = DynamicScalar<Marker<6>>;
type Rounded = DynamicScalar<Marker<7>>;
pub(super) type Lanes = DynamicSize<Marker<8>>;

impl Emitted {
    pub fn operand(&self, scope: &Scope, at: usize) -> Value {
        self.op.deref(scope.ctx()).get_operand(at)
    }

    pub fn divides_integers(&self) -> bool {
        let division = ["s_div", "u_div", "s_rem", "u_rem", "s_mod_floor"];
        self.name.strip_prefix("math.").is_some_and(|name| division.contains(&name))
    }

    /// The integers behind both operands of a float comparison or subtraction, if they may round.
    fn rounded_integers(&self, scope: &Scope) -> Option<[Value; 2]> {
        let compares = ["cmp.f_equal", "cmp.f_not_equal", "cmp.f_less", "cmp.f_greater"];
        if self.name != "math.f_sub" && !compares.iter().any(|it| self.name.starts_with(it)) {
            return None;
        }
        let ctx = scope.ctx();
        let source = |at| {
            let float = self.operand(scope, at);
            let cast = float.defining_op()?;
            (Operation::get_opid(cast, ctx).to_string() == "cube.cast").then_some(())?;
            let integer = cast.deref(ctx).get_operand(0);
            (integer.scalar_ty(ctx).is_int(ctx) && integer.size(ctx) >= float.size(ctx))
                .then_some(integer)
        };
        let (a, b) = (source(0)?, source(1)?);
        (a.scalar_ty(ctx) == b.scalar_ty(ctx)).then_some([a, b])
    }

    pub fn needs_amending(&self, scope: &Scope) -> bool {
        self.divides_integers() || self.rounded_integers(scope).is_some()
    }

    /// Mends it, if it is of either kind.
    pub fn amend(&self, scope: &Scope) {
        let before = scope.child(OpInserter::new_before_operation(self.op));
        let replace = |at, value| Operation::replace_operand(self.op, scope.ctx(), at, value);
        if self.divides_integers() {
            let [dividend, divisor] = [0, 1].map(|at| self.operand(scope, at));
            scope.register_value_type::<Integer, Lanes>(divisor);
            let safe = safe_divisor::expand(&before, dividend.into(), divisor.into());
            replace(1, safe.read_value(&before));
        } else if let Some([a, b]) = self.rounded_integers(scope) {
            scope.register_value_type::<Integer, Lanes>(a);
            scope.register_value_type::<Rounded, Lanes>(self.operand(scope, 0));
            let (excess, shortfall) = exact_difference::expand(&before, a.into(), b.into());
            replace(0, excess.read_value(&before));
            replace(1, shortfall.read_value(&before));
        }
    }
}

#[cube]
fn safe_divisor(
    dividend: Vector<Integer, Lanes>,
    divisor: Vector<Integer, Lanes>,
) -> Vector<Integer, Lanes> {
    let dtype = elem_type_of::<Integer>().comptime();
    let mut traps = divisor.equal(&Vector::new(Integer::from_int(0)));
    if comptime!(dtype.is_signed_int()) {
        let is_least = dividend.equal(&Vector::new(Integer::min_value()));
        traps = traps.or(is_least.vec_and(divisor.equal(&Vector::new(Integer::from_int(-1)))));
    }
    select_many(traps, Vector::new(Integer::from_int(1)), divisor)
}

/// How far `a` and `b` each lie above the smaller of them. One of the two is 0.
#[cube]
fn exact_difference(
    a: Vector<Integer, Lanes>,
    b: Vector<Integer, Lanes>,
) -> (Vector<Rounded, Lanes>, Vector<Rounded, Lanes>) {
    let dtype = elem_type_of::<Integer>().comptime();
    let define!(Unsigned) = comptime!(dtype::unsigned(dtype));
    let smaller = Vector::<Unsigned, Lanes>::reinterpret(min(a, b));
    (
        Vector::cast_from(Vector::<Unsigned, Lanes>::reinterpret(a) - smaller),
        Vector::cast_from(Vector::<Unsigned, Lanes>::reinterpret(b) - smaller),
    )
}
