//! The operations of the IR on scalars, each held as its bits in a word.

use cubecl::ir::ElemType;
use cubefold_kernels::dtype::BF16;
use half::{bf16, f16};

/// The type of a scalar. A `bool` is an unsigned integer of one bit.
#[derive(Clone, Copy)]
pub struct Kind {
    bits: u32,
    is_signed: bool,
    is_float: bool,
    is_bf16: bool,
}

impl From<ElemType> for Kind {
    fn from(dtype: ElemType) -> Self {
        let bits = if dtype == ElemType::Bool { 1 } else { dtype.size_bits() as u32 };
        Self {
            bits,
            is_signed: dtype.is_signed_int(),
            is_float: dtype.is_float(),
            is_bf16: dtype == BF16,
        }
    }
}

impl Kind {
    pub fn int(self, word: u64) -> i128 {
        let spare = 64 - self.bits;
        if self.is_signed { ((word << spare) as i64 >> spare).into() } else { word.into() }
    }

    fn float(self, word: u64) -> f64 {
        match self.bits {
            16 if self.is_bf16 => bf16::from_bits(word as u16).into(),
            16 => f16::from_bits(word as u16).into(),
            32 => f32::from_bits(word as u32).into(),
            _ => f64::from_bits(word),
        }
    }

    pub fn of_int(self, value: i128) -> u64 {
        if self.is_float { self.of_float(value as f64) } else { self.wrap(value) }
    }

    pub fn of_float(self, value: f64) -> u64 {
        match (self.is_float, self.bits) {
            (false, _) => self.wrap(value as i128),
            (true, 16) if self.is_bf16 => bf16::from_f64(value).to_bits().into(),
            (true, 16) => f16::from_f64(value).to_bits().into(),
            (true, 32) => (value as f32).to_bits().into(),
            (true, _) => value.to_bits(),
        }
    }

    fn wrap(self, value: i128) -> u64 {
        value as u64 & u64::MAX >> (64 - self.bits)
    }
}

#[derive(Clone, Copy)]
enum Function {
    Select,
    Cast,
    /// `None` is a fault.
    Int(fn(i128, i128) -> Option<i128>),
    /// Of a word and its width.
    Bits(fn(u64, u32) -> u32),
    Float(fn(f64, f64, f64) -> f64),
}

/// An operation, with the types of its first operand and of its result.
#[derive(Clone, Copy)]
pub struct Operator {
    function: Function,
    from: Kind,
    to: Kind,
}

impl Operator {
    /// The operation with this name in the IR, less its dialect.
    pub fn named(name: &str, from: Kind, to: Kind) -> Option<Self> {
        let prefixes = ["i_", "s_", "u_", "f_", "bool_"];
        let name = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        let function = match name {
            "select" => Function::Select,
            "cast" => Function::Cast,
            "count_ones" => Function::Bits(|word, _| word.count_ones()),
            "trailing_zeros" => Function::Bits(|word, bits| word.trailing_zeros().min(bits)),
            "leading_zeros" => Function::Bits(|word, bits| word.leading_zeros() + bits - 64),
            _ if from.is_float => Function::Float(of_floats(name)?),
            _ => Function::Int(of_ints(name)?),
        };
        Some(Self { function, from, to })
    }

    /// The result, unless it divides by zero. Operands that it does not take may be anything.
    pub fn apply(&self, [a, b, c]: [u64; 3]) -> Option<u64> {
        let Self { function, from, to } = *self;
        Some(match function {
            Function::Select => [c, b][a as usize & 1],
            Function::Cast if from.is_float => to.of_float(from.float(a)),
            Function::Cast => to.of_int(from.int(a)),
            Function::Int(function) => to.wrap(function(from.int(a), from.int(b))?),
            Function::Bits(function) => function(a, from.bits).into(),
            Function::Float(function) => {
                to.of_float(function(from.float(a), from.float(b), from.float(c)))
            }
        })
    }
}

fn of_ints(name: &str) -> Option<fn(i128, i128) -> Option<i128>> {
    Some(match name {
        "add" | "sum" => |a, b| Some(a + b),
        "sub" => |a, b| Some(a - b),
        "mul" | "prod" => |a, b| Some(a.wrapping_mul(b)),
        "div" => i128::checked_div,
        "rem" => i128::checked_rem,
        "neg" => |a, _| Some(-a),
        "abs" => |a, _| Some(a.abs()),
        "min" => |a, b| Some(a.min(b)),
        "max" => |a, b| Some(a.max(b)),
        "and" => |a, b| Some(a & b),
        "or" => |a, b| Some(a | b),
        "xor" => |a, b| Some(a ^ b),
        "not" => |a, _| Some(!a),
        "shl" => |a, b| Some(a.unbounded_shl(b as u32)),
        "shr" => |a, b| Some(a.unbounded_shr(b as u32)),
        "equal" => |a, b| Some((a == b).into()),
        "not_equal" => |a, b| Some((a != b).into()),
        "less_than" => |a, b| Some((a < b).into()),
        "less_than_or_equal" => |a, b| Some((a <= b).into()),
        "greater_than" => |a, b| Some((a > b).into()),
        "greater_than_or_equal" => |a, b| Some((a >= b).into()),
        _ => return None,
    })
}

fn of_floats(name: &str) -> Option<fn(f64, f64, f64) -> f64> {
    Some(match name {
        "add" | "sum" => |a, b, _| a + b,
        "sub" => |a, b, _| a - b,
        "mul" | "prod" => |a, b, _| a * b,
        "div" => |a, b, _| a / b,
        "fma" => f64::mul_add,
        "neg" => |a, _, _| -a,
        "abs" => |a, _, _| a.abs(),
        "min" => |a, b, _| a.min(b),
        "max" => |a, b, _| a.max(b),
        "sqrt" => |a, _, _| a.sqrt(),
        "exp" => |a, _, _| a.exp(),
        "floor" => |a, _, _| a.floor(),
        "trunc" => |a, _, _| a.trunc(),
        "round" => |a, _, _| a.round_ties_even(),
        "equal" => |a, b, _| (a == b).into(),
        "not_equal" => |a, b, _| (a != b).into(),
        "less_than" => |a, b, _| (a < b).into(),
        "less_than_or_equal" => |a, b, _| (a <= b).into(),
        "greater_than" => |a, b, _| (a > b).into(),
        "greater_than_or_equal" => |a, b, _| (a >= b).into(),
        _ => return None,
    })
}
