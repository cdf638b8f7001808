//! Plane operations that are sound on every back end.

use cubecl::prelude::*;

use crate::unit::target::{Target, current_target};

/// Brings the units of a plane back together.
///
/// On CUDA, CubeCL's plane operations take in only the units that arrive at the same time, and
/// those that left a loop or a branch apart need not. Other back ends reconverge by themselves.
#[cube]
pub(crate) fn converge() {
    let target = current_target().comptime();
    if comptime!(target == Target::Cuda) {
        sync_plane();
    }
}

/// Whether `T` is too wide for a plane operation: Metal's take no 64-bit integers.
#[cube]
pub(crate) fn is_too_wide<T: Scalar>() -> comptime_type!(bool) {
    let dtype = elem_type_of::<T>().comptime();
    comptime!(dtype.is_int() && dtype.size() == 8)
}

/// `x` of the unit whose position in the plane differs by `mask`. Call [`converge()`] first.
#[cube]
pub(crate) fn shuffle_xor<T: Scalar, N: Size>(x: Vector<T, N>, mask: u32) -> Vector<T, N> {
    let too_wide = is_too_wide::<T>().comptime();
    if comptime!(too_wide) {
        let bits = Vector::<u64, N>::cast_from(x);
        let half = Vector::new(32u64);
        let low = plane_shuffle_xor(Vector::<u32, N>::cast_from(bits), mask);
        let high = plane_shuffle_xor(Vector::<u32, N>::cast_from(bits >> half), mask);
        let high = Vector::<u64, N>::cast_from(high) << half;
        Vector::cast_from(high | Vector::<u64, N>::cast_from(low))
    } else {
        plane_shuffle_xor(x, mask)
    }
}
