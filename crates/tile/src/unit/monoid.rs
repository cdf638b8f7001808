//! The four monoids that hardware knows: sum, product, max and min.
//!
//! Float `Max` and `Min` start from true infinities, let NaN win, keep subnormals in order and
//! return the bits of one operand. Several operands are combined as a balanced tree.

use cubecl::prelude::*;

use crate::unit::order::{self, End};
use crate::unit::{lanes, plane, wrapping};

/// An identity and an associative, commutative operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Monoid {
    /// `a + b`, from 0. Integers wrap.
    Sum,
    /// `a * b`, from 1. Integers wrap.
    Product,
    /// The larger operand, from the least value.
    Max,
    /// The smaller operand, from the greatest value.
    Min,
}

impl Monoid {
    /// The end of the order that this monoid selects, if it is one that selects.
    pub fn end(self) -> Option<End> {
        match self {
            Monoid::Sum | Monoid::Product => None,
            Monoid::Max => Some(End::Largest),
            Monoid::Min => Some(End::Smallest),
        }
    }

    /// The type that values of `dtype` are combined in: an integer key for float extrema, and
    /// otherwise their own. A long fold saves work by staying in it; see [`encode()`].
    pub fn working_type(self, dtype: ElemType) -> ElemType {
        self.keyed(dtype).map_or(dtype, |_| order::key_type(dtype))
    }

    fn keyed(self, dtype: ElemType) -> Option<End> {
        self.end().filter(|_| dtype.is_float())
    }
}

/// [`Monoid::working_type`] of `T`.
#[cube]
pub fn working_type<T: Numeric>(#[comptime] monoid: Monoid) -> comptime_type!(ElemType) {
    let dtype = elem_type_of::<T>().comptime();
    comptime!(monoid.working_type(dtype))
}

/// `x` in `K`, the [`working_type()`] of `T`, where the same monoid gives the same result.
#[cube]
pub fn encode<T: Numeric, K: Int, N: Size>(
    #[comptime] monoid: Monoid,
    x: Vector<T, N>,
) -> Vector<K, N> {
    let dtype = elem_type_of::<T>().comptime();
    if comptime!(monoid.keyed(dtype).is_some()) {
        order::to_key::<T, K, N>(x, comptime!(monoid.end().unwrap()))
    } else {
        Vector::reinterpret(x)
    }
}

/// The inverse of [`encode()`].
#[cube]
pub fn decode<T: Numeric, K: Int, N: Size>(
    #[comptime] monoid: Monoid,
    x: Vector<K, N>,
) -> Vector<T, N> {
    let dtype = elem_type_of::<T>().comptime();
    if comptime!(monoid.keyed(dtype).is_some()) {
        order::from_key::<T, K, N>(x, comptime!(monoid.end().unwrap()))
    } else {
        Vector::reinterpret(x)
    }
}

#[cube]
fn native<K: Numeric, N: Size>(
    #[comptime] monoid: Monoid,
    a: Vector<K, N>,
    b: Vector<K, N>,
) -> Vector<K, N> {
    match monoid {
        Monoid::Sum => wrapping::add::<K, N>(a, b),
        Monoid::Product => wrapping::mul::<K, N>(a, b),
        Monoid::Max => max(a, b),
        Monoid::Min => min(a, b),
    }
}

#[cube]
fn native_tree<K: Numeric, N: Size>(
    #[comptime] monoid: Monoid,
    values: &Sequence<Vector<K, N>>,
    #[comptime] start: usize,
    #[comptime] len: usize,
) -> Vector<K, N> {
    if comptime!(len == 1) {
        values[start]
    } else {
        let half = comptime!(len / 2);
        let low = native_tree::<K, N>(monoid, values, start, half);
        let high =
            native_tree::<K, N>(monoid, values, comptime!(start + half), comptime!(len - half));
        native::<K, N>(monoid, low, high)
    }
}

#[cube]
fn native_lanes<K: Numeric, N: Size>(#[comptime] monoid: Monoid, x: Vector<K, N>) -> K {
    let mut scalars = Sequence::<Vector<K, Const<1>>>::new();
    let width = N::value().comptime();
    // Bit-reversed order makes each level of the tree one vector instruction on two halves.
    #[unroll]
    for lane in 0..width {
        let reversed = comptime!(lane.reverse_bits().unbounded_shr(usize::BITS - width.ilog2()));
        scalars.push(Vector::new(x.extract(reversed)));
    }
    native_tree::<K, Const<1>>(monoid, &scalars, 0usize, width).extract(0usize)
}

/// The value that changes nothing.
#[cube]
pub fn identity<T: Numeric, N: Size>(#[comptime] monoid: Monoid) -> Vector<T, N> {
    match monoid {
        Monoid::Sum => Vector::new(T::from_int(0)),
        Monoid::Product => Vector::new(T::from_int(1)),
        Monoid::Max => order::sentinel::<T, N>(End::Largest),
        Monoid::Min => order::sentinel::<T, N>(End::Smallest),
    }
}

/// Combines `values`, lane by lane, onto `seed`.
#[cube]
pub fn fold<T: Numeric, N: Size>(
    #[comptime] monoid: Monoid,
    seed: Vector<T, N>,
    values: &Sequence<Vector<T, N>>,
) -> Vector<T, N> {
    let count = values.len().comptime();
    if comptime!(count == 0) {
        seed
    } else {
        let define!(K) = working_type::<T>(monoid);
        let mut keys = Sequence::<Vector<K, N>>::new();
        #[unroll]
        for at in 0..count {
            keys.push(encode::<T, K, N>(monoid, values[at]));
        }
        let all = native_tree::<K, N>(monoid, &keys, 0usize, count);
        decode::<T, K, N>(monoid, native::<K, N>(monoid, encode::<T, K, N>(monoid, seed), all))
    }
}

/// Combines two vectors lane by lane.
#[cube]
pub fn combine<T: Numeric, N: Size>(
    #[comptime] monoid: Monoid,
    a: Vector<T, N>,
    b: Vector<T, N>,
) -> Vector<T, N> {
    fold::<T, N>(monoid, a, &seq![b])
}

/// Combines two scalars.
#[cube]
pub fn combine_scalars<T: Numeric>(#[comptime] monoid: Monoid, a: T, b: T) -> T {
    combine::<T, Const<1>>(monoid, Vector::new(a), Vector::new(b)).extract(0usize)
}

/// Combines the lanes of a vector whose width is a power of two.
#[cube]
pub fn fold_lanes<T: Numeric, N: Size>(#[comptime] monoid: Monoid, x: Vector<T, N>) -> T {
    let define!(K) = working_type::<T>(monoid);
    let key = native_lanes::<K, N>(monoid, encode::<T, K, N>(monoid, x));
    decode::<T, K, Const<1>>(monoid, lanes::from_scalars::<K, Const<1>>(seq![key])).extract(0usize)
}

#[cube]
fn native_plane<K: Numeric, N: Size>(#[comptime] monoid: Monoid, x: Vector<K, N>) -> Vector<K, N> {
    let define!(W) = wrapping::working_type::<K>();
    plane::converge();
    match monoid {
        Monoid::Sum => Vector::cast_from(plane_sum(Vector::<W, N>::cast_from(x))),
        Monoid::Product => Vector::cast_from(plane_prod(Vector::<W, N>::cast_from(x))),
        Monoid::Max => plane_max(x),
        Monoid::Min => plane_min(x),
    }
}

#[cube]
fn shuffled_plane<K: Numeric, N: Size>(
    #[comptime] monoid: Monoid,
    x: Vector<K, N>,
) -> Vector<K, N> {
    let mut all = x;
    let mut mask = 1u32;
    while mask < min(PLANE_DIM, CUBE_DIM) {
        plane::converge();
        all = native::<K, N>(monoid, all, plane::shuffle_xor::<K, N>(all, mask));
        mask *= 2;
    }
    all
}

/// Combines `x` over the whole plane, with the native instruction where its type has one. Every
/// unit of the plane must call it, and every unit gets the result.
#[cube]
pub fn fold_plane<T: Numeric, N: Size>(
    #[comptime] monoid: Monoid,
    x: Vector<T, N>,
) -> Vector<T, N> {
    let define!(K) = working_type::<T>(monoid);
    let key = encode::<T, K, N>(monoid, x);
    let too_wide = plane::is_too_wide::<K>().comptime();
    let all = if comptime!(too_wide) {
        shuffled_plane::<K, N>(monoid, key)
    } else {
        native_plane::<K, N>(monoid, key)
    };
    decode::<T, K, N>(monoid, all)
}
