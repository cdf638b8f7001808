//! Integer keys that order numbers.
//!
//! Shader compilers may assume that NaN never occurs and may flush subnormals, so floats are never
//! compared as floats. In every function, `K` is the signed integer type as wide as `T`.

use cubecl::ir::{ElemType, FloatKind, IntKind};
use cubecl::prelude::*;

use crate::unit::wrapping;

/// Which end of the order wins. NaN wins at either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    /// The smallest number.
    Smallest,
    /// The largest number.
    Largest,
}

/// The signed integer type as wide as `dtype`.
pub fn key_type(dtype: ElemType) -> ElemType {
    ElemType::Int(match dtype.size() {
        1 => IntKind::I8,
        2 => IntKind::I16,
        4 => IntKind::I32,
        _ => IntKind::I64,
    })
}

/// Every bit but the sign.
fn magnitude_mask(dtype: ElemType) -> i64 {
    i64::MAX >> (64 - dtype.size_bits())
}

/// The bits of the fraction, which is also the number of NaNs of one sign.
fn fraction_mask(dtype: ElemType) -> i64 {
    let bits = match dtype.as_float() {
        Some(FloatKind::F16) => 10,
        Some(FloatKind::BF16) => 7,
        Some(FloatKind::F64) => 52,
        _ => 23,
    };
    (1 << bits) - 1
}

fn infinity_bits(dtype: ElemType) -> i64 {
    magnitude_mask(dtype) - fraction_mask(dtype)
}

#[cube]
fn splat<K: Int, N: Size>(#[comptime] value: i64) -> Vector<K, N> {
    Vector::new(K::new(value))
}

/// WGSL rejects a constant that is not finite, so the bits pass through a run-time zero.
#[cube]
fn from_bits<T: Numeric, N: Size>(#[comptime] bits: i64) -> Vector<T, N> {
    let dtype = elem_type_of::<T>();
    let define!(K) = key_type_of::<T>();
    let zero = K::cast_from(CUBE_COUNT_Z >> 31);
    comptime!(assert!(dtype.is_float(), "{dtype} has no infinity or NaN"));
    Vector::new(T::reinterpret(splat::<K, Const<1>>(bits).extract(0usize) | zero))
}

/// [`key_type`] of `T`.
#[cube]
pub fn key_type_of<T: Numeric>() -> comptime_type!(ElemType) {
    let dtype = elem_type_of::<T>().comptime();
    comptime!(key_type(dtype))
}

/// The value that loses to every other at `end`: an infinity, or an integer type's limit.
#[cube]
pub fn sentinel<T: Numeric, N: Size>(#[comptime] end: End) -> Vector<T, N> {
    let dtype = elem_type_of::<T>().comptime();
    if comptime!(dtype.is_float()) {
        let sign = comptime!(if end == End::Largest { !magnitude_mask(dtype) } else { 0 });
        from_bits::<T, N>(comptime!(infinity_bits(dtype) | sign))
    } else if comptime!(end == End::Largest) {
        Vector::new(T::min_value())
    } else {
        Vector::new(T::max_value())
    }
}

/// A quiet NaN of the float type `T`.
#[cube]
pub fn nan<T: Numeric, N: Size>() -> Vector<T, N> {
    let dtype = elem_type_of::<T>().comptime();
    from_bits::<T, N>(comptime!(infinity_bits(dtype) | ((fraction_mask(dtype) + 1) / 2)))
}

/// The bits of a float without its sign. They order as `|x|` does, with NaN above infinity.
#[cube]
pub fn magnitude<T: Numeric, K: Int, N: Size>(x: Vector<T, N>) -> Vector<K, N> {
    let dtype = elem_type_of::<T>().comptime();
    Vector::<K, N>::reinterpret(x) & splat::<K, N>(comptime!(magnitude_mask(dtype)))
}

/// Which lanes are NaN; none, for integers.
#[cube]
pub fn is_nan<T: Numeric, N: Size>(x: Vector<T, N>) -> Vector<bool, N> {
    let dtype = elem_type_of::<T>().comptime();
    if comptime!(dtype.is_float()) {
        let define!(K) = key_type_of::<T>();
        magnitude::<T, K, N>(x).greater_than(&splat::<K, N>(comptime!(infinity_bits(dtype))))
    } else {
        Vector::new(false)
    }
}

/// Which lanes of the float `x` are neither infinite nor NaN.
#[cube]
pub fn is_finite<T: Numeric, N: Size>(x: Vector<T, N>) -> Vector<bool, N> {
    let dtype = elem_type_of::<T>().comptime();
    let define!(K) = key_type_of::<T>();
    magnitude::<T, K, N>(x).less_than(&splat::<K, N>(comptime!(infinity_bits(dtype))))
}

/// Which lanes are neither `0` nor `-0`. NaN and subnormals count.
#[cube]
pub fn is_nonzero<T: Numeric, N: Size>(x: Vector<T, N>) -> Vector<bool, N> {
    let dtype = elem_type_of::<T>().comptime();
    if comptime!(dtype.is_float()) {
        let define!(K) = key_type_of::<T>();
        magnitude::<T, K, N>(x).not_equal(&splat::<K, N>(0i64))
    } else {
        x.not_equal(&Vector::new(T::from_int(0)))
    }
}

/// A key that is greater where `x` is nearer to `end`. Both zeros share a key, and all NaNs
/// share the greatest.
#[cube]
pub fn rank<T: Numeric, K: Int, N: Size>(x: Vector<T, N>, #[comptime] end: End) -> Vector<K, N> {
    let dtype = elem_type_of::<T>().comptime();
    let bits = Vector::<K, N>::reinterpret(x);
    let zero = splat::<K, N>(0i64);
    if comptime!(dtype.is_float()) {
        let size = magnitude::<T, K, N>(x);
        let negative = bits.less_than(&zero);
        let negated = wrapping::sub::<K, N>(zero, size);
        let key = if comptime!(end == End::Largest) {
            select_many(negative, negated, size)
        } else {
            select_many(negative, size, negated)
        };
        select_many(is_nan::<T, N>(x), splat::<K, N>(comptime!(magnitude_mask(dtype))), key)
    } else {
        let sign = comptime!(if dtype.is_signed_int() { 0 } else { !magnitude_mask(dtype) });
        bits ^ splat::<K, N>(comptime!(if end == End::Largest { sign } else { !sign }))
    }
}

#[cube]
fn reflect_negatives<K: Int, N: Size>(bits: Vector<K, N>) -> Vector<K, N> {
    let dtype = elem_type_of::<K>().comptime();
    let reflected = bits ^ splat::<K, N>(comptime!(magnitude_mask(dtype)));
    select_many(bits.less_than(&splat::<K, N>(0i64)), reflected, bits)
}

/// The NaNs of each sign lie past the infinity of that sign. This shift wraps the losing ones
/// round to the winning end.
#[cube]
fn nan_shift<T: Numeric, K: Int, N: Size>(#[comptime] end: End) -> Vector<K, N> {
    let dtype = elem_type_of::<T>().comptime();
    let nans = comptime!(fraction_mask(dtype));
    splat::<K, N>(comptime!(if end == End::Largest { -nans } else { nans }))
}

/// A key that ascends as the float `x` does, with every NaN at `end`. [`from_key()`] restores the
/// bits, so `-0` lies just below `0`.
#[cube]
pub fn to_key<T: Numeric, K: Int, N: Size>(x: Vector<T, N>, #[comptime] end: End) -> Vector<K, N> {
    let reflected = reflect_negatives::<K, N>(Vector::reinterpret(x));
    wrapping::add::<K, N>(reflected, nan_shift::<T, K, N>(end))
}

/// The inverse of [`to_key()`].
#[cube]
pub fn from_key<T: Numeric, K: Int, N: Size>(
    key: Vector<K, N>,
    #[comptime] end: End,
) -> Vector<T, N> {
    let reflected = wrapping::sub::<K, N>(key, nan_shift::<T, K, N>(end));
    Vector::reinterpret(reflect_negatives::<K, N>(reflected))
}
