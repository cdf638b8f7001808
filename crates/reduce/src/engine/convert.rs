//! Converting between the types in buffers and the types that ops compute in.

use cubecl::prelude::*;
use cubefold_tile::{State, order, set_type};

use crate::dtype::{self, BF16, F16};

#[doc(hidden)]
pub struct StoredMarker;

/// The element type of the buffer in hand.
pub type Stored = DynamicScalar<StoredMarker>;

/// Elements of `dtype`, as stored, widened to at least 32 bits.
#[cube]
pub(crate) fn widen<N: Size>(stored: Vector<Stored, N>, #[comptime] dtype: ElemType) -> State {
    if comptime!(dtype == BF16) {
        let bits = Vector::<u32, N>::cast_from(stored) << Vector::new(16u32);
        State::of(Vector::<f32, N>::reinterpret(bits))
    } else {
        let define!(Wide) = comptime!(dtype::widened(dtype));
        State::of(Vector::<Wide, N>::cast_from(stored))
    }
}

/// Slot `at` of `state` as stored elements of `dtype`.
#[cube]
pub(crate) fn narrow<N: Size>(
    state: &State,
    #[comptime] at: usize,
    #[comptime] dtype: ElemType,
) -> Vector<Stored, N> {
    let define!(Slot) = state.dtype(at);
    let value = state.get::<Slot, N>(at);
    set_type::<Stored>(comptime!(dtype::stored(dtype)));
    if comptime!(dtype == BF16) {
        Vector::cast_from(round_to_bf16::<N>(Vector::cast_from(value)))
    } else if comptime!(dtype == F16) {
        // Not every back end converts to f16 from anything but f32.
        Vector::cast_from(Vector::<f32, N>::cast_from(value))
    } else {
        Vector::cast_from(value)
    }
}

/// The bits of the nearest `bf16`, ties to even. The CPU JIT cannot link the native conversion.
#[cube]
fn round_to_bf16<N: Size>(x: Vector<f32, N>) -> Vector<u32, N> {
    let bits = Vector::<u32, N>::reinterpret(x);
    let sixteen = Vector::new(16u32);
    let high = bits >> sixteen;
    let rounded = (bits + Vector::new(0x7fffu32) + (high & Vector::new(1u32))) >> sixteen;
    // A NaN keeps its payload, unless all of that is cut off.
    let lost = (high & Vector::new(0x7fu32)).equal(&Vector::new(0u32));
    let nan = select_many(lost, high | Vector::new(0x40u32), high);
    select_many(order::is_nan::<f32, N>(x), nan, rounded)
}
