//! An element of any type, held exactly.

use cubecl::ir::ElemType;
use cubefold_kernels::dtype::*;
use cubefold_kernels::{e4m3, e5m2};
use half::{bf16, f16};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

/// An integer or a float.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i128),
    Float(f64),
}

macro_rules! by_type {
    ($dtype:expr, $T:ident, int => $int:expr, half => $half:expr, float => $float:expr) => {
        by_type!(@arms $dtype, $T, I8 i8 $int, I16 i16 $int, I32 i32 $int, I64 i64 $int,
            U8 u8 $int, U16 u16 $int, U32 u32 $int, U64 u64 $int,
            F16 f16 $half, BF16 bf16 $half, F32 f32 $float, F64 f64 $float)
    };
    (@arms $dtype:expr, $T:ident, $($name:ident $ty:ident $body:expr),*) => {
        match $dtype {
            $($name => { type $T = $ty; $body })*
            other => panic!("cubefold does not read {other}"),
        }
    };
}

impl Number {
    /// The element at the start of `bytes`.
    pub fn read(dtype: ElemType, bytes: &[u8]) -> Self {
        fn first<T: bytemuck::Pod>(bytes: &[u8]) -> T {
            bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()])
        }
        match dtype {
            BOOL => Self::Int((bytes[0] != 0).into()),
            E4M3 => Self::Float(first::<e4m3>(bytes).to_f64()),
            E5M2 => Self::Float(first::<e5m2>(bytes).to_f64()),
            _ => by_type!(dtype, T,
                int => Self::Int(first::<T>(bytes).into()),
                half => Self::Float(first::<T>(bytes).into()),
                float => Self::Float(first::<T>(bytes) as _)),
        }
    }

    /// Writes it at the start of `bytes`. Floats round and integers wrap.
    pub fn write(self, dtype: ElemType, bytes: &mut [u8]) {
        let bytes = &mut bytes[..dtype.size()];
        match dtype {
            BOOL => bytes[0] = self.int() as u8 & 1,
            E4M3 => bytes[0] = e4m3::from_f64(self.float()).to_bits(),
            // Its own conversion saturates.
            E5M2 if self.float().is_infinite() => {
                bytes[0] = f16::from_f64(self.float()).to_be_bytes()[0]
            }
            E5M2 => bytes[0] = e5m2::from_f64(self.float()).to_bits(),
            _ => by_type!(dtype, T,
                int => bytes.copy_from_slice(&(self.int() as T).to_ne_bytes()),
                half => bytes.copy_from_slice(&T::from_f64(self.float()).to_ne_bytes()),
                float => bytes.copy_from_slice(&(self.float() as T).to_ne_bytes())),
        }
    }

    /// The value that `dtype` would hold.
    pub fn stored_as(self, dtype: ElemType) -> Self {
        let mut bytes = [0; 8];
        self.write(dtype, &mut bytes);
        Self::read(dtype, &bytes)
    }

    pub fn float(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    pub fn int(self) -> i128 {
        match self {
            Self::Int(value) => value,
            Self::Float(value) => value.round_ties_even() as i128,
        }
    }

    pub fn is_nan(self) -> bool {
        self.float().is_nan()
    }

    /// Whether this result passes for `want`. Integers must be equal; floats may differ by
    /// `tolerance` where `want` is finite.
    pub fn matches(self, want: Self, tolerance: f64) -> bool {
        match (self, want) {
            (Self::Int(got), Self::Int(want)) => got == want,
            (Self::Int(got), Self::Float(want)) => want.fract() == 0.0 && got == want as i128,
            (Self::Float(got), want) => {
                let want = want.float();
                got.is_nan() && want.is_nan()
                    || got == want
                    || want.is_finite() && (got - want).abs() <= tolerance
            }
        }
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let number = match &value {
            Value::Number(number) => {
                number.as_i128().map(Self::Int).or(number.as_f64().map(Self::Float))
            }
            Value::String(text) => text.parse().ok().map(Self::Float),
            _ => None,
        };
        number.ok_or_else(|| de::Error::custom(format!("{value} is not a number")))
    }
}

/// The element type with this name.
pub fn parse_dtype(name: &str) -> Option<ElemType> {
    readable().find(|dtype| dtype.to_string() == name)
}
