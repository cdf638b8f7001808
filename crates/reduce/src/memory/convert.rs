//! Converting between the types in buffers and the types that ops compute in.

use cubecl::prelude::*;
use cubefold_tile::{State, Target, current_target, lanes, order, set_type};

use crate::dtype::{self, BF16, BOOL, E4M3, E5M2, F16};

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
        let bits = Vector::cast_from(Vector::<u16, N>::reinterpret(stored));
        State::of(widen_float::<N>(bits, comptime!(Format::of(dtype))))
    } else if comptime!(matches!(dtype, E4M3 | E5M2)) {
        State::of(widen_float::<N>(Vector::cast_from(stored), comptime!(Format::of(dtype))))
    } else if comptime!(dtype == BOOL) {
        State::of(min(Vector::<u32, N>::cast_from(stored), Vector::new(1u32)))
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
    comptime!(assert!(!matches!(dtype, E4M3 | E5M2), "the planner refuses {dtype} outputs"));
    if comptime!(dtype == BOOL) {
        // Rust's own `bool` may be no other byte, whatever an op gives.
        let nonzero = order::is_nonzero::<Slot, N>(value);
        Vector::cast_from(select_many(nonzero, Vector::<u32, N>::new(1u32), Vector::new(0u32)))
    } else if comptime!(dtype == BF16) {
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

/// The layout of a float whose exponent is shorter than that of `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
    /// The least magnitude, as bits, that is an infinity or a NaN.
    special: u32,
}

impl Format {
    fn of(dtype: ElemType) -> Self {
        let (exponent_bits, fraction_bits, special) = match dtype {
            E4M3 => (4, 3, 0x7f),
            E5M2 => (5, 2, 0x7c),
            F16 => (5, 10, 0x7c00),
            _ => unreachable!("{dtype} is not converted field by field"),
        };
        Self { exponent_bits, fraction_bits, special }
    }
}

/// The float of `format` with these bits.
#[cube]
fn widen_float<N: Size>(bits: Vector<u32, N>, #[comptime] format: Format) -> Vector<f32, N> {
    let sign_bit = comptime!(format.exponent_bits + format.fraction_bits);
    let size = bits & Vector::new(comptime!((1u32 << sign_bit) - 1));
    // The exponent's bias grows to 127, and that of an infinity or a NaN by as much again.
    let growth = comptime!((128 - (1u32 << (format.exponent_bits - 1))) << 23);
    let finite = size.less_than(&Vector::new(format.special));
    let bias = select_many(finite, Vector::new(growth), Vector::new(comptime!(2 * growth)));
    let normal = (size << Vector::new(comptime!(23 - format.fraction_bits))) + bias;
    let least = comptime!(f32::from_bits(growth + (1 << 23) - (format.fraction_bits << 23)));
    let subnormal = Vector::<f32, N>::cast_from(size) * Vector::new(least);
    let is_normal = size.greater_equal(&Vector::new(comptime!(1u32 << format.fraction_bits)));
    let wide = select_many(is_normal, normal, Vector::<u32, N>::reinterpret(subnormal));
    Vector::reinterpret(wide | ((bits ^ size) << Vector::new(comptime!(31 - sign_bit))))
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

/// Whether this process's CPU converts a vector of `width` lanes to `bf16` in one instruction.
fn host_converts_bf16(width: usize) -> bool {
    #[cfg(target_arch = "x86_64")]
    let has_instruction = is_x86_feature_detected!("avx512bf16");
    #[cfg(not(target_arch = "x86_64"))]
    let has_instruction = false;
    has_instruction && width == 16
}

/// As [`narrow`], for an output as large as the input, where each instruction counts. A NaN may
/// lose its payload.
#[cube]
pub(crate) fn narrow_element<N: Size>(
    state: &State,
    #[comptime] at: usize,
    #[comptime] dtype: ElemType,
) -> Vector<Stored, N> {
    let (target, slot) = (current_target().comptime(), state.dtype(at).comptime());
    let width = N::value().comptime();
    let on_host = comptime!(target == Target::Cpu && host_converts_bf16(width));
    if comptime!(dtype == BF16 && slot == dtype::F32 && (target == Target::Cuda || on_host)) {
        let x = state.get::<f32, N>(at);
        let define!(Half) = dtype;
        set_type::<Stored>(comptime!(dtype::stored(dtype)));
        let mut stored = Vector::<Stored, N>::reinterpret(Vector::<Half, N>::cast_from(x));
        if on_host {
            // A CPU's instruction flushes subnormals.
            let (bits, zero) = (Vector::<u32, N>::reinterpret(x), Vector::new(0u32));
            let is_normal = (bits & Vector::new(0x7f80_0000u32)).not_equal(&zero);
            if !lanes::all::<N>(is_normal.or((bits & Vector::new(0x7f_ffffu32)).equal(&zero))) {
                stored = narrow::<N>(state, at, dtype);
            }
        }
        stored
    } else {
        narrow::<N>(state, at, dtype)
    }
}
