//! Element-wise maps fused into the read and the write.
//!
//! A map is the second member of its adapter, so that it has its own type and parameters.

use cubefold_tile::StateExpand;

use crate::contract::call::{self, members};
use crate::contract::code::Code;
use crate::contract::prelude::*;
use crate::contract::{
    CallTypes, HasCode, ItemExpand, MAX_INPUTS, MAX_OUTPUTS, MapInput, MapOutput,
};
use crate::contract::{frame, rehearse, signature_of, within_device_math};
use crate::dtype::{F64, I32, I64, U32, U64};

#[cube]
fn lift_by<M: Map>(item: &Item) -> State {
    State::of(M::apply(item))
}

/// The signature of `map` on the inputs of `types`, when it computes in `computed`.
pub(super) fn describe<M: Map>(map: &M, computed: ElemType, types: &Types) -> Result<Signature> {
    let path = std::any::type_name::<M>().split('<').next().unwrap_or_default();
    let name = path.rsplit("::").next().unwrap_or(path);
    let code = Some(Code { lift: lift_by::expand::<M>, ..Code::of_members::<M>() });
    let signature = Signature::new(name, computed, Output::Flag).outputs([]).slots([]);
    rehearse(Signature { code, ..signature.inputs(M::INPUTS).params(M::PARAMS(map)) }, types)
}

/// The same in a float type that holds its inputs, as far as the device has one.
pub(super) fn describe_in_floats<M: Map>(map: &M, types: &Types) -> Result<Signature> {
    let inputs = &types.call.inputs[..M::INPUTS.min(MAX_INPUTS)];
    within_device_math(types, |types| describe(map, types.float_holding(inputs), types))
}

/// The same in integers, which are signed if an input is, or if the map subtracts.
pub(super) fn describe_in_integers<M: Map>(
    map: &M,
    wide: bool,
    types: &Types,
) -> Result<Signature> {
    let (signed, unsigned) = if wide { (I64, U64) } else { (I32, U32) };
    let is_signed = types.input.is_signed_int()
        || !M::NEVER_NEGATIVE && describe(map, signed, types)?.traits.subtracts;
    describe(map, if is_signed { signed } else { unsigned }, types)
}

fn apply(scope: &Scope, item: &ItemExpand) -> ItemExpand {
    ItemExpand { inputs: frame::in_member(scope, 1, || call::lift(scope, item)), index: item.index }
}

impl<F: Op, M: Map> MapInput<F, M> {
    /// The signature of the op, over what `map` gives.
    fn over(&self, map: Signature, types: &Types) -> Result<Signature> {
        // A result keeps the type of float inputs, though the map may work in more.
        let computed = map.accumulator;
        let input = if computed.is_float() { types.float_result() } else { computed };
        let call = CallTypes { inputs: [input; MAX_INPUTS], mapped: Some(computed), ..types.call };
        let inner = signature_of(&self.0, &Types { call, ..*types })?;
        if inner.inputs != 1 {
            let (op, expected) = (inner.name, inner.inputs);
            return Err(Error::OperandCount { op, what: "inputs", expected, got: 1 });
        }
        let mut signature = inner.wrapped(Code {
            lift: |scope, item| members::lift::expand(scope, &apply(scope, item)),
            absorb: |scope, state, tile, masks| {
                let mapped = call::map_tile(scope, tile, |item| apply(scope, item));
                members::absorb::expand(scope, state, &mapped, masks)
            },
            ..Code::of_members::<MapInput<(), ()>>()
        });
        (signature.inputs, signature.needs_positions) =
            (map.inputs, signature.needs_positions || map.needs_positions);
        signature.members.push(map);
        Ok(signature)
    }
}

impl<F: Op, M: Map> HasCode for MapInput<F, M> {}

impl<F: Op, M: Map> Op for MapInput<F, M> {
    type Outputs = F::Outputs;

    fn signature(&self, types: &Types) -> Result<Signature> {
        let (map, types) = (&self.1, &types.reading(M::INPUTS));
        if M::FLOAT || types.input.is_float() {
            return self.over(describe_in_floats(map, types)?, types);
        }
        let wide = self.over(describe_in_integers(map, true, types)?, types)?;
        let all_outputs = |test: fn(&Output) -> bool| wide.outputs.iter().all(test);

        // An overflow in the map would be hidden in a mean or a flag, whose own result fits.
        let may_overflow = M::FITS_UP_TO_BITS.is_some_and(|bits| types.input.size_bits() > bits);
        let hides_overflow = all_outputs(|output| match output {
            Output::Value(dtype) | Output::Wrapping(dtype) => dtype.is_float(),
            Output::Flag | Output::Count => true,
            Output::Position => false,
        });
        if may_overflow && hides_overflow {
            return self.over(describe_in_floats(map, types)?, types);
        }

        // Without 64-bit integers, the caller must ask for 32 bits.
        let wraps = all_outputs(|output| matches!(output, Output::Wrapping(_)));
        let asks = types.accumulator.is_some_and(|chosen| [I32, U32].contains(&chosen))
            || wraps && types.has_narrow_integer_output();
        if asks && !types.has(I64) {
            return self.over(describe_in_integers(map, false, types)?, types);
        }
        Ok(wide)
    }
}

impl<F: Op, M: Map> HasCode for MapOutput<F, M> {}

impl<F: Op, M: Map> Op for MapOutput<F, M> {
    type Outputs = One;

    fn signature(&self, types: &Types) -> Result<Signature> {
        // The op's results are never narrowed, but a wide output widens them too.
        let outputs = [types.output.filter(|&output| output == F64); MAX_OUTPUTS];
        let call = CallTypes { outputs, resumes: false, ..types.call };
        let inner = signature_of(&self.0, &Types { call, ..*types })?;
        if inner.outputs.len() != M::INPUTS {
            let (what, got) = ("results, by its `INPUTS`", inner.outputs.len());
            return Err(Error::OperandCount { op: "map", what, expected: M::INPUTS, got });
        }

        let types = types.reading(inner.inputs);
        let result = |at: usize| inner.outputs[at.min(M::INPUTS - 1)].natural(types.index);
        let call = CallTypes { inputs: std::array::from_fn(result), mapped: None, ..types.call };
        let map = describe_in_floats(&self.1, &Types { call, ..types })?;
        let code = Code { finish, ..Code::of_members::<MapOutput<(), ()>>() };
        let mut signature = inner.wrapped(code).outputs([Output::Value(types.float_result())]);
        signature.members.push(map);
        Ok(Signature { resumable: false, ..signature })
    }
}

fn finish(scope: &Scope, state: &StateExpand, count: NativeExpand<Indices>) -> StateExpand {
    let results = members::finish::expand(scope, state, count);
    apply(scope, &ItemExpand { inputs: results, index: count }).inputs
}
