//! Expanding an op's code once on the host, before anything is planned.
//!
//! A mistake then is an error from the call, at any size, and the planner learns what the code needs.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, PoisonError, RwLock};

use cubecl::ir::dialect::general::ReadScalarOp;
use cubecl::ir::interfaces::TypedExt;
use cubecl::ir::pliron::printable::Printable;
use cubecl::prelude::*;
use cubefold_tile::{State, StateExpand, Width};
use foldhash::fast::RandomState;

use super::code::Code;
use super::frame::{self, Param};
use super::ir::{self, Emitted};
use super::item::{Indices, Input, Item, ItemExpand, Mask};
use super::signature::{CodeTraits, Signature};
use super::types::{MAX_INPUTS, Types};
use crate::{Error, Result, dtype};

/// The widths and tiles that are tried: the least of each, and an odd and a long tile.
const SHAPES: [(usize, usize); 3] = [(1, 1), (4, 3), (2, 16)];

/// The math operations that shaders lack for `f64`.
const FUNCTIONS: [&str; 10] =
    ["exp", "log", "pow", "sin", "cos", "tan", "arc", "erf", "hypot", "rhypot"];

/// What is wrong, as the rest of a sentence that starts with the op's name.
type Mistake = String;
type Subject = (Signature, [ElemType; MAX_INPUTS], ElemType);

/// Every call looks here, so the hash is a quick one.
type Outcomes = HashMap<Subject, Result<CodeTraits, Mistake>, RandomState>;

static OUTCOMES: LazyLock<RwLock<Outcomes>> = LazyLock::new(Default::default);

/// `signature`, of one op or map with code of its own, completed by what that code shows.
pub(crate) fn rehearse(signature: Signature, types: &Types) -> Result<Signature> {
    let op = signature.name;
    let refuse = |mistake| Error::BadOp { op, mistake };
    if !(1..=MAX_INPUTS).contains(&signature.inputs) {
        return Err(refuse(format!("takes {} inputs; take 1 to {MAX_INPUTS}", signature.inputs)));
    }
    let accumulator = signature.accumulator;
    let unfit = |&dtype: &&ElemType| dtype.size() < 4 || !dtype::ALL.contains(dtype);
    if let Some(&dtype) = signature.slots.iter().chain([&accumulator]).find(unfit) {
        return Err(Error::AccumulatorType { op, input: types.input, dtype });
    }
    let lacking = |&param| frame::unrepresentable("the parameter", param, accumulator);
    if let Some(mistake) = signature.params.0.iter().find_map(lacking) {
        return Err(refuse(mistake));
    }

    let elements = std::array::from_fn(|at| dtype::widened(types.element(at)));
    let subject = (signature, elements, types.index);
    let known = OUTCOMES.read().unwrap_or_else(PoisonError::into_inner).get(&subject).cloned();
    let outcome = known.unwrap_or_else(|| {
        let outcome = expand_guarded(&subject);
        let mut outcomes = OUTCOMES.write().unwrap_or_else(PoisonError::into_inner);
        outcomes.entry(subject.clone()).or_insert(outcome).clone()
    });
    let (traits, signature) = (outcome.map_err(refuse)?, subject.0);
    Ok(Signature {
        needs_positions: signature.needs_positions || traits.reads_index,
        resumable: signature.resumable && !traits.concludes,
        traits,
        ..signature
    })
}

fn expand_guarded(subject: &Subject) -> Result<CodeTraits, Mistake> {
    let units = CubeDim::new_single().into();
    let scope =
        &Scope::root(KernelSettings::new(units, ExecutionMode::Unchecked, AddressType::U32));
    AddressType::U32.register(scope.state_mut());
    let outcome = catch_unwind(AssertUnwindSafe(|| expand(scope, subject)));
    // What was reported first is the cause of whatever followed.
    if let Some(mistake) = scope.pop_errors().into_iter().next() {
        return Err(mistake);
    }
    outcome.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked");
        Err(format!("cannot be built for every width and for tiles of 1 to 16 items: {text}"))
    })
}

fn expand(scope: &Scope, (signature, elements, index): &Subject) -> Result<CodeTraits, Mistake> {
    let code = signature.code.expect("only code is rehearsed");
    let mut params = Sequence::<Param>::__expand_new(scope);
    for (_, dtype) in signature.all_params() {
        params.__expand_push_method(scope, unknown(scope, dtype).expand.into());
    }
    frame::enter::expand(scope, signature, *index, &params);

    let (mut traits, mut hasher) = (CodeTraits::default(), DefaultHasher::new());
    for (width, len) in SHAPES {
        scope.register_size::<Width>(width);
        let indices = || Indices::__expand_cast_from(scope, unknown(scope, *index));
        let inputs = unknown_state(scope, &elements[..signature.inputs]);
        let (item, count) = (ItemExpand { inputs, index: indices() }, indices());
        let position = item.index.read_value(scope);
        let (outcome, emitted) = ir::record(scope, || match signature.slots.is_empty() {
            true => Ok((code.lift)(scope, &item)),
            false => expand_fold(scope, signature, code, (&item, len), count),
        });
        outcome?;
        traits.reads_index |= position.is_used(scope.ctx());
        emitted.iter().try_for_each(|op| inspect(scope, op, &mut traits))?;
        fingerprint(scope, &emitted, &mut hasher);
    }
    let notes = frame::notes(scope);
    traits.subtracts |= notes.has_negative_number;
    Ok(CodeTraits { fingerprint: hasher.finish(), concludes: notes.concludes, ..traits })
}

/// Calls each function of a fold on a tile of `len` items, and gives its outputs.
fn expand_fold(
    scope: &Scope,
    signature: &Signature,
    code: Code,
    (item, len): (&ItemExpand, usize),
    count: NativeExpand<Indices>,
) -> Result<StateExpand, Mistake> {
    let as_declared = |function: &str, state: StateExpand| {
        let (given, declared) = (slot_types(scope, &state), &signature.slots[..]);
        if given == declared {
            return Ok(state);
        }
        Err(format!(
            "gives a state of {} from `{function}`, but declares {}; every function must give the \
             slots that `Signature::slots` lists",
            listed(&given),
            listed(declared)
        ))
    };
    let identity = as_declared("identity", (code.identity)(scope))?;
    let lifted = as_declared("lift", (code.lift)(scope, item))?;
    let combined = as_declared("combine", (code.combine)(scope, &identity, &lifted))?;
    let mut tile = Sequence::<Item>::__expand_new(scope);
    (0..len).for_each(|_| tile.__expand_push_method(scope, item.clone()));
    let unmasked = Sequence::<Mask>::__expand_new(scope);
    let absorbed = as_declared("absorb", (code.absorb)(scope, &combined, &tile, &unmasked))?;
    if signature.resumable {
        (code.resume)(scope, &unknown_state(scope, &[signature.accumulator]));
    }

    let outputs = (code.finish)(scope, &absorbed, count);
    let (given, declared) = (slot_types(scope, &outputs), &signature.outputs);
    if given.len() != declared.len() {
        return Err(format!(
            "finishes with {} slots, but declares {} outputs; write `finish` to give one slot for \
             each of `Signature::outputs`",
            given.len(),
            declared.len()
        ));
    }
    let truncated = |&at: &usize| given[at].is_float() && declared[at].natural(dtype::U32).is_int();
    match (0..given.len()).find(truncated) {
        Some(at) if declared[at] != super::signature::Output::Flag => Err(format!(
            "finishes with a float for output {at}, but declares {:?}; name a float in \
             `Signature::outputs`, or cast it in `finish`",
            declared[at]
        )),
        _ => Ok(outputs),
    }
}

/// Adds what one operation shows to `traits`, unless no op may have it.
fn inspect(scope: &Scope, op: &Emitted, traits: &mut CodeTraits) -> Result<(), Mistake> {
    let (dialect, name) = op.name.split_once('.').unwrap_or_default();
    let decides = dialect == "branch" && matches!(name, "if" | "condition");
    if decides && op.operand(scope, 0).vector_size(scope.ctx()) > 1 {
        return Err(
            "branches on a vector, whose lanes may disagree; in place of `if a > b`, write \
                    `select_many(a.greater_than(&b), x, y)`"
                .into(),
        );
    }
    if matches!(dialect, "plane" | "sync") {
        return Err(format!(
            "uses `{}`, but other units hold other cells; work lane by lane, and leave the rest to \
             `combine`",
            op.name
        ));
    }
    let has_effects = ["while", "range_loop", "printf", "index", "extract_dynamic"].contains(&name);
    traits.has_effects |= has_effects || op.divides_integers();
    traits.needs_amending |= op.needs_amending(scope);
    traits.branches |= decides;
    traits.subtracts |= matches!(name, "i_sub" | "s_neg");
    traits.calls_functions |= dialect == "math" && FUNCTIONS.iter().any(|it| name.starts_with(it));
    Ok(())
}

fn fingerprint(scope: &Scope, emitted: &[Emitted], hasher: &mut impl Hasher) {
    let (ctx, mut numbers) = (scope.ctx(), HashMap::new());
    for Emitted { op, name } in emitted {
        let op = op.deref(ctx);
        let mut attributes: Vec<_> =
            op.attributes.0.iter().map(|(_, value)| value.disp(ctx).to_string()).collect();
        attributes.sort();
        (name, attributes).hash(hasher);
        for value in op.operands().chain(op.results()) {
            let next = numbers.len();
            numbers.entry(value).or_insert(next).hash(hasher);
        }
    }
}

/// A scalar of `dtype` that no expansion can take for a constant.
fn unknown(scope: &Scope, dtype: ElemType) -> NativeExpand<Input> {
    scope.register_type::<Input>(dtype);
    let read = ReadScalarOp::new(scope.ctx_mut(), dtype.to_type(scope.ctx_mut()), 0usize);
    scope.register_with_result(&read).into()
}

fn unknown_state(scope: &Scope, dtypes: &[ElemType]) -> StateExpand {
    let mut state = State::__expand_empty(scope);
    for &dtype in dtypes {
        let lanes = Vector::<Input, Width>::__expand_new(scope, unknown(scope, dtype));
        state.__expand_push_method(scope, lanes);
    }
    state
}

fn slot_types(scope: &Scope, state: &StateExpand) -> Vec<ElemType> {
    (0..state.__expand_slots_method(scope))
        .map(|at| state.__expand_dtype_method(scope, at))
        .collect()
}

fn listed(dtypes: &[ElemType]) -> String {
    format!("[{}]", dtypes.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
}
