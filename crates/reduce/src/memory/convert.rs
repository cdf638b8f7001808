//! Converting between the types in buffers and the types that ops compute in.

use cubecl::prelude::*;
use cubefold_tile::{State, Target, current_target, order, set_type};

use crate::dtype::{self, BF16, F16};

#[doc(hidden)]
pub struct StoredMarker;

/// The element type of the buffer in hand.
pub type Stored = DynamicScalar<StoredMarker>;

/// Whether `dtype` is an `f16` that is converted on its bits. A shader's own conversions may flush
/// subnormals, and WGSL cannot see the bits.
#[cube]
fn is_soft_f16(#[comptime] dtype: ElemType) -> comptime_type!(bool) {
    let target = current_target().comptime();
    comptime!(dtype == F16 && target == Target::NativeShader)
}

/// Elements of `dtype`, as stored, widened to at least 32 bits.
#[cube]
pub(crate) fn widen<N: Size>(stored: Vector<Stored, N>, #[comptime] dtype: ElemType) -> State {
    let soft = is_soft_f16(dtype).comptime();
    if comptime!(dtype == BF16) {
        let bits = Vector::<u32, N>::cast_from(stored) << Vector::new(16u32);
        State::of(Vector::<f32, N>::reinterpret(bits))
    } else if comptime!(soft) {
        State::of(widen_f16::<N>(Vector::cast_from(Vector::<u16, N>::reinterpret(stored))))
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
    let soft = is_soft_f16(dtype).comptime();
    if comptime!(dtype == BF16) {
        Vector::cast_from(round_to_bf16::<N>(Vector::cast_from(value)))
    } else if comptime!(soft) {
        Vector::reinterpret(Vector::<u16, N>::cast_from(round_to_f16::<N>(Vector::cast_from(
            value,
        ))))
    } else if comptime!(dtype == F16) {
        // Not every back end converts to f16 from anything but f32.
        Vector::cast_from(Vector::<f32, N>::cast_from(value))
    } else {
        Vector::cast_from(value)
    }
}

/// The `f16` with these bits.
#[cube]
fn widen_f16<N: Size>(bits: Vector<u32, N>) -> Vector<f32, N> {
    let size = bits & Vector::new(0x7fffu32);
    // The exponent's bias grows by 112, and that of an infinity or a NaN by as much again.
    let finite = size.less_than(&Vector::new(0x7c00u32));
    let bias = select_many(finite, Vector::new(112u32 << 23), Vector::new(224u32 << 23));
    let normal = (size << Vector::new(13u32)) + bias;
    let subnormal = Vector::<f32, N>::cast_from(size) * Vector::new(comptime!(2f32.powi(-24)));
    let is_normal = size.greater_equal(&Vector::new(0x400u32));
    let wide = select_many(is_normal, normal, Vector::<u32, N>::reinterpret(subnormal));
    Vector::reinterpret(wide | ((bits ^ size) << Vector::new(16u32)))
}

/// The bits of the nearest `f16`, ties to even.
#[cube]
fn round_to_f16<N: Size>(x: Vector<f32, N>) -> Vector<u32, N> {
    let bits = Vector::<u32, N>::reinterpret(x);
    let one = Vector::new(1u32);
    let place = Vector::new(23u32);
    // Whatever is below 2^-26 rounds to zero, as that does.
    let size = max(bits & Vector::new(0x7fff_ffffu32), Vector::new(101u32 << 23));
    // Below the least normal exponent, each step down cuts one more bit off.
    let exponent = min(size >> place, Vector::new(113u32));
    let cut = Vector::new(126u32) - exponent;
    let rebased = size - ((exponent - one) << place);
    let rounded = (rebased + (one << (cut - one)) - one + ((rebased >> cut) & one)) >> cut;
    // A NaN keeps its payload, unless all of that is cut off.
    let payload = (size >> cut) & Vector::new(0x3ffu32);
    let payload = select_many(payload.equal(&Vector::new(0u32)), Vector::new(0x200u32), payload);
    let infinity = Vector::new(0x7c00u32);
    let half = select_many(order::is_nan::<f32, N>(x), infinity | payload, min(rounded, infinity));
    half | ((bits >> Vector::new(16u32)) & Vector::new(0x8000u32))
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
