//! Names for the element types that cubefold reads, and how they relate.

use cubecl::ir::{ElemType, FloatKind, IntKind, UIntKind};

macro_rules! dtypes {
    ($($name:ident = $class:ident($kind:ident)),*) => {
        $(
            #[doc = concat!("The element type `", stringify!($name), "`.")]
            pub const $name: ElemType = ElemType::$class($kind::$name);
        )*
        /// Every element type that cubefold both reads and gives results in.
        pub const ALL: [ElemType; 12] = [$($name),*];
    };
}

dtypes!(
    F16 = Float(FloatKind),
    BF16 = Float(FloatKind),
    F32 = Float(FloatKind),
    F64 = Float(FloatKind),
    I8 = Int(IntKind),
    I16 = Int(IntKind),
    I32 = Int(IntKind),
    I64 = Int(IntKind),
    U8 = UInt(UIntKind),
    U16 = UInt(UIntKind),
    U32 = UInt(UIntKind),
    U64 = UInt(UIntKind)
);

/// One byte, which is true unless it is 0. An op receives the unsigned integer 0 or 1.
pub const BOOL: ElemType = ElemType::Bool;
/// The 8-bit float with 4 bits of exponent. It reaches 448, and has NaN but no infinity.
pub const E4M3: ElemType = ElemType::Float(FloatKind::E4M3);
/// The 8-bit float with 5 bits of exponent. It reaches 57344, and has NaN and infinities.
pub const E5M2: ElemType = ElemType::Float(FloatKind::E5M2);

/// The types that every device reads, and whose results are [`widened`] by default.
pub const COMPACT: [ElemType; 3] = [BOOL, E4M3, E5M2];

/// Every element type that cubefold reads: [`ALL`], and then [`COMPACT`].
pub fn readable() -> impl Iterator<Item = ElemType> {
    ALL.into_iter().chain(COMPACT)
}

/// The type of the same class with at least 32 bits, which is what an op receives.
pub fn widened(dtype: ElemType) -> ElemType {
    match dtype {
        E4M3 | E5M2 | F16 | BF16 => F32,
        I8 | I16 => I32,
        BOOL | U8 | U16 => U32,
        wide => wide,
    }
}

/// The default type of a result that is a value of `dtype`. Not every device can write a byte.
#[doc(hidden)]
pub fn of_result(dtype: ElemType) -> ElemType {
    if COMPACT.contains(&dtype) { widened(dtype) } else { dtype }
}

/// The unsigned type as wide as a signed integer type; any other type unchanged.
pub fn unsigned(dtype: ElemType) -> ElemType {
    match dtype {
        I8 => U8,
        I16 => U16,
        I32 => U32,
        I64 => U64,
        other => other,
    }
}

/// The type of a buffer's elements in a kernel. `bf16` and the [`COMPACT`] types are converted
/// with integer operations, which every back end has.
#[doc(hidden)]
pub fn stored(dtype: ElemType) -> ElemType {
    match dtype {
        BF16 => U16,
        BOOL | E4M3 | E5M2 => U8,
        native => native,
    }
}

/// The greatest value of an integer type.
#[doc(hidden)]
pub fn greatest(dtype: ElemType) -> u64 {
    let bits = if dtype == BOOL { 1 } else { dtype.size_bits() };
    u64::MAX >> (64 - bits + usize::from(dtype.is_signed_int()))
}

/// The least value of an integer type.
pub(crate) fn least(dtype: ElemType) -> i64 {
    if dtype.is_signed_int() { !(greatest(dtype) as i64) } else { 0 }
}

/// Whether every value of `inner` is a value of `outer`, in the same class.
#[doc(hidden)]
pub fn holds(outer: ElemType, inner: ElemType) -> bool {
    match (outer.is_float(), inner.is_float()) {
        (true, true) => outer == inner || outer.size() > inner.size(),
        (false, false) => {
            greatest(outer) >= greatest(inner) && (outer.is_signed_int() || !inner.is_signed_int())
        }
        _ => false,
    }
}

/// The type of a result of two inputs.
#[doc(hidden)]
pub fn common(a: ElemType, b: ElemType) -> ElemType {
    match (a.is_float(), b.is_float()) {
        (true, false) => a,
        (false, true) => b,
        _ if holds(a, b) => a,
        _ if holds(b, a) => b,
        (true, true) => F32,
        (false, false) => I64,
    }
}

/// A set of element types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct TypeSet(u16);

impl TypeSet {
    /// Whether `dtype` is in the set.
    pub fn contains(self, dtype: ElemType) -> bool {
        self.0 & Self::bit(dtype) != 0
    }

    fn bit(dtype: ElemType) -> u16 {
        readable().position(|known| known == dtype).map_or(0, |at| 1 << at)
    }
}

impl FromIterator<ElemType> for TypeSet {
    fn from_iter<I: IntoIterator<Item = ElemType>>(dtypes: I) -> Self {
        Self(dtypes.into_iter().fold(0, |set, dtype| set | Self::bit(dtype)))
    }
}
