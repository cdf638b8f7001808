//! The integer key that every step orders entries by: the greater, the earlier.

use cubecl::prelude::*;
use cubefold_tile::order::{self, End};
use cubefold_tile::wrapping;

use crate::dtype::{self, E4M3, E5M2, F16};
use crate::op::{Acc, Key};

/// Which entries come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Order {
    /// The element type.
    pub dtype: ElemType,
    /// The end that comes first.
    pub end: End,
    /// Whether the first NaN is the answer. Otherwise NaN is greater than any number.
    pub nan_wins: bool,
}

impl Order {
    /// The bits that keys differ in. Refine types have fewer, and so take fewer steps.
    pub fn bits(self) -> usize {
        // Widening turns a float's 4 or 5 bits of exponent into 8.
        let added = match self.dtype {
            E4M3 => 4,
            E5M2 | F16 => 3,
            _ => 0,
        };
        self.dtype.size_bits() + added
    }

    fn spare_bits(self) -> i64 {
        (dtype::widened(self.dtype).size_bits() - self.bits()) as i64
    }
}

/// The least key. Entries past the end of a row have it too, and lose by their position.
#[cube]
pub(super) fn least(#[comptime] order: Order) -> Key {
    if comptime!(order.spare_bits() == 0) { Key::min_value() } else { Key::from_int(0) }
}

#[cube]
pub(super) fn greatest(#[comptime] order: Order) -> Key {
    let bits = comptime!(order.bits() - usize::from(order.spare_bits() == 0));
    Key::from_int(comptime!(i64::MAX >> (63 - bits)))
}

#[cube]
pub(super) fn key_of<N: Size>(x: Vector<Acc, N>, #[comptime] by: Order) -> Vector<Key, N> {
    let define!(Bits) = wrapping_type();
    let spare = Vector::new(Bits::from_int(comptime!(by.spare_bits())));
    let x = if comptime!(by.dtype.is_int()) {
        Vector::<Acc, N>::reinterpret(Vector::<Bits, N>::reinterpret(x) << spare)
    } else {
        x
    };
    let rank = if comptime!(by.end == End::Largest || by.nan_wins) {
        order::rank::<Acc, Key, N>(x, by.end)
    } else {
        order::rank::<Acc, Key, N>(x, End::Largest) ^ Vector::new(Key::from_int(-1))
    };
    if comptime!(by.spare_bits() == 0) {
        rank
    } else {
        let from_zero = Vector::<Bits, N>::reinterpret(rank ^ Vector::new(Key::min_value()));
        Vector::reinterpret(from_zero >> spare)
    }
}

/// The unsigned type as wide as a key. CubeCL's LLVM paths shift signed vectors as unsigned ones,
/// and C++ does not wrap them, so all arithmetic on keys is done in this type.
#[cube]
pub(super) fn wrapping_type() -> comptime_type!(ElemType) {
    wrapping::working_type::<Key>()
}

/// The key halfway from `low` to `high`, rounded up.
#[cube]
pub(super) fn halfway(low: Key, high: Key) -> Key {
    let define!(Bits) = wrapping_type();
    let gap = Bits::cast_from(high) - Bits::cast_from(low);
    Key::cast_from(Bits::cast_from(high) - (gap >> Bits::from_int(1)))
}
