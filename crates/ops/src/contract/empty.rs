//! The outputs of a cell with no elements: an empty segment, or one that was all NaN.

use cubecl::prelude::*;
use cubefold_tile::{State, StateExpand, Width, order, set_type};

use super::frame;
use super::item::{Index, Indices, Input};
use super::signature::Output;
use crate::dtype;

/// What stands in for one output.
#[derive(Clone, Copy, PartialEq)]
enum Fallback {
    Unchanged,
    VacantIndex,
    /// NaN, or 0 for an integer.
    Missing,
    /// The identity, brought within this narrower integer type.
    Within(ElemType),
}

/// The `outputs` of the current op, with their stand-ins in the lanes where `count` is 0.
pub(super) fn settle(
    scope: &Scope,
    outputs: &StateExpand,
    count: NativeExpand<Indices>,
) -> StateExpand {
    let (signature, notes) = (frame::current(scope), *frame::notes(scope));
    if !(notes.segments || notes.skips_nan) {
        return outputs.clone();
    }
    let mut settled = State::__expand_empty(scope);
    for (at, &output) in signature.outputs.iter().enumerate() {
        let slot = outputs.__expand_dtype_method(scope, at);
        let fallback = match output {
            Output::Position => Fallback::VacantIndex,
            _ if notes.skips_nan && signature.needs_elements => Fallback::Missing,
            Output::Value(natural) if natural.is_int() && natural.size() < slot.size() => {
                Fallback::Within(natural)
            }
            _ => Fallback::Unchanged,
        };
        let vacant = notes.vacant_index.map_or(count, Into::into);
        let own = outputs.__expand_part_method(scope, at, 1);
        settled
            .__expand_extend_method(scope, &replace::expand(scope, &own, count, vacant, fallback));
    }
    settled
}

#[cube]
fn replace(
    output: &State,
    count: Indices,
    vacant_index: Indices,
    #[comptime] fallback: Fallback,
) -> State {
    let dtype = output.dtype(0usize).comptime();
    set_type::<Input>(dtype);
    let value = output.get::<Input, Width>(0usize);
    if comptime!(fallback == Fallback::Unchanged) {
        State::of(value)
    } else {
        let stand_in = match fallback {
            Fallback::Within(natural) => {
                let least = Vector::new(Input::from_int(comptime!(dtype::least(natural))));
                let greatest = Input::from_int(comptime!(dtype::greatest(natural) as i64));
                min(max(value, least), Vector::new(greatest))
            }
            Fallback::VacantIndex => Vector::cast_from(vacant_index),
            _ => missing(dtype),
        };
        State::of(select_many(count.equal(&Indices::new(Index::from_int(0))), stand_in, value))
    }
}

#[cube]
fn missing(#[comptime] dtype: ElemType) -> Vector<Input, Width> {
    if comptime!(dtype.is_float()) {
        order::nan::<Input, Width>()
    } else {
        Vector::new(Input::from_int(0))
    }
}
