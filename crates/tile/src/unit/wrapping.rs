//! Arithmetic whose integers wrap on every back end.
//!
//! Metal, CUDA and HIP can compile through C++, where a signed integer that overflows is undefined
//! behaviour. So signed integers go through the unsigned type of their width. Floats and unsigned
//! integers use the plain operator.
//!
//! They reinterpret and do not cast: after a cast between signed and unsigned, CubeCL's LLVM paths
//! can widen the original value with the wrong sign.

use cubecl::ir::{ElemType, IntKind, UIntKind};
use cubecl::prelude::*;

fn unsigned(dtype: ElemType) -> ElemType {
    match dtype {
        ElemType::Int(IntKind::I8) => ElemType::UInt(UIntKind::U8),
        ElemType::Int(IntKind::I16) => ElemType::UInt(UIntKind::U16),
        ElemType::Int(IntKind::I32) => ElemType::UInt(UIntKind::U32),
        ElemType::Int(IntKind::I64) => ElemType::UInt(UIntKind::U64),
        other => other,
    }
}

/// The type that arithmetic on `T` is done in: `T`, without its sign if it is an integer.
#[cube]
pub fn working_type<T: Scalar>() -> comptime_type!(ElemType) {
    let dtype = elem_type_of::<T>().comptime();
    comptime!(unsigned(dtype))
}

/// `a + b`.
#[cube]
pub fn add<T: Numeric, N: Size>(a: Vector<T, N>, b: Vector<T, N>) -> Vector<T, N> {
    let define!(W) = working_type::<T>();
    Vector::reinterpret(Vector::<W, N>::reinterpret(a) + Vector::<W, N>::reinterpret(b))
}

/// `a - b`.
#[cube]
pub fn sub<T: Numeric, N: Size>(a: Vector<T, N>, b: Vector<T, N>) -> Vector<T, N> {
    let define!(W) = working_type::<T>();
    Vector::reinterpret(Vector::<W, N>::reinterpret(a) - Vector::<W, N>::reinterpret(b))
}

/// `a * b`.
#[cube]
pub fn mul<T: Numeric, N: Size>(a: Vector<T, N>, b: Vector<T, N>) -> Vector<T, N> {
    let define!(W) = working_type::<T>();
    Vector::reinterpret(Vector::<W, N>::reinterpret(a) * Vector::<W, N>::reinterpret(b))
}
