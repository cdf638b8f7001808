//! The Rust types that host calls read and write.

use cubecl::ir::ElemType;
use cubecl::{e4m3, e5m2};
use cubefold_reduce::dtype;
use half::{bf16, f16};

/// A type whose slices and arrays a host call can read and write. The 8-bit floats are only read.
#[diagnostic::on_unimplemented(
    message = "cubefold cannot reduce elements of `{Self}`",
    note = "the elements are Rust's integers, floats and `bool`, `half`'s `f16` and `bf16`, and `e4m3` and `e5m2`"
)]
pub trait Element: Copy + Send + Sync + 'static + sealed::Sealed {
    /// Its name at run time.
    const DTYPE: ElemType;
}

mod sealed {
    /// Kernels rely on [`Element::DTYPE`](super::Element::DTYPE) to describe memory.
    pub trait Sealed {}
}

macro_rules! elements {
    ($($ty:ty = $dtype:expr),* $(,)?) => {$(
        impl sealed::Sealed for $ty {}
        impl Element for $ty {
            const DTYPE: ElemType = $dtype;
        }
    )*};
}

elements!(
    // A kernel writes a `bool` only as 0 or 1.
    bool = dtype::BOOL,
    e4m3 = dtype::E4M3,
    e5m2 = dtype::E5M2,
    f16 = dtype::F16,
    bf16 = dtype::BF16,
    f32 = dtype::F32,
    f64 = dtype::F64,
    i8 = dtype::I8,
    i16 = dtype::I16,
    i32 = dtype::I32,
    i64 = dtype::I64,
    isize = if isize::BITS == 64 { dtype::I64 } else { dtype::I32 },
    u8 = dtype::U8,
    u16 = dtype::U16,
    u32 = dtype::U32,
    u64 = dtype::U64,
    usize = if usize::BITS == 64 { dtype::U64 } else { dtype::U32 },
);
