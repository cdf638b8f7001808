//! The one error type.

use std::fmt;

use cubecl::ir::ElemType;
use cubefold_tile::Refusal;

/// The result of planning or running a reduction.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A tensor of a request, by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// An input.
    Input(usize),
    /// An output.
    Output(usize),
    /// The offsets of segments.
    Offsets,
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(at) => write!(f, "input {at}"),
            Self::Output(at) => write!(f, "output {at}"),
            Self::Offsets => write!(f, "the tensor of offsets"),
        }
    }
}

/// Why a request was refused. Nothing was launched or written, except with [`Error::Device`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("axis {axis} is out of range for a tensor of rank {rank}")]
    AxisOutOfRange { axis: isize, rank: usize },
    #[error("axis {axis} is listed twice")]
    DuplicateAxis { axis: usize },
    #[error("`{op}` needs at least one element, but axis {axis} is empty")]
    EmptyAxis { op: &'static str, axis: usize },
    #[error("`{op}` works along exactly one axis, but {axes} are reduced")]
    OneAxis { op: &'static str, axes: usize },
    #[error("`{op}` takes a k from {least} to the axis's length of {len}, but got {k}")]
    KOutOfRange { op: &'static str, k: usize, least: usize, len: usize },
    #[error(
        "offset {at} is {value}, outside {least}..={most}: offsets never decrease or pass the axis's end"
    )]
    BadOffset { at: usize, value: i128, least: usize, most: usize },
    #[error(
        "offsets must be one axis of one or more 32- or 64-bit integers, but are {dtype} of shape {shape:?}"
    )]
    OffsetsTensor { dtype: ElemType, shape: Vec<usize> },
    #[error("`{op}` cannot {what}")]
    Unsupported { op: &'static str, what: &'static str },
    #[error("the partial results differ in their {what}")]
    StateMismatch { what: &'static str },
    #[error(
        "a partial result that starts at index {got} cannot follow one that ends at {expected}"
    )]
    OutOfOrder { expected: usize, got: usize },
    #[error("the stream has had no batch, so its result has no shape")]
    EmptyStream,
    #[error("{operand} has {rank} axes but {strides} strides")]
    StrideCount { operand: Operand, rank: usize, strides: usize },
    #[error("{operand} reaches {needed} elements into a buffer of {available}")]
    OutOfBounds { operand: Operand, needed: u128, available: usize },
    #[error("{len} elements do not fill the shape {shape:?}")]
    DataLength { shape: Vec<usize>, len: usize },
    #[error("{operand} starts at byte {offset}, which is not a multiple of the size of {dtype}")]
    Misaligned { operand: Operand, offset: u64, dtype: ElemType },
    #[error("{operand} has tiled storage; only strided tensors can be reduced")]
    Tiled { operand: Operand },
    #[error("{operand} belongs to another device than the client's")]
    ForeignTensor { operand: Operand },
    #[error("`{op}` takes {expected} {what}, but got {got}")]
    OperandCount { op: &'static str, what: &'static str, expected: usize, got: usize },
    #[error("{operand} of shape {shape:?} does not broadcast with {others:?}")]
    Broadcast { operand: Operand, shape: Vec<usize>, others: Vec<usize> },
    #[error("{operand} has shape {got:?}, but the result has shape {expected:?}")]
    OutputShape { operand: Operand, expected: Vec<usize>, got: Vec<usize> },
    #[error("{operand} overlaps {other}")]
    Overlap { operand: Operand, other: Operand },
    #[error("the strides of {operand} let two of its elements share memory")]
    SelfOverlap { operand: Operand },
    #[error("this device cannot store or compute in {dtype}")]
    UnsupportedType { dtype: ElemType },
    #[error(
        "`{op}` gives {dtype}, which this device lacks; \
         choose a 32-bit `output_type` for a result that wraps"
    )]
    NoWideIntegers { op: &'static str, dtype: ElemType },
    #[error("`{op}` is defined for floats, but the input is {dtype}")]
    FloatOnly { op: &'static str, dtype: ElemType },
    #[error("`{op}` of {input} cannot accumulate in {dtype}")]
    AccumulatorType { op: &'static str, input: ElemType, dtype: ElemType },
    #[error("{operand} cannot be {dtype}: `{op}` gives {natural} there")]
    OutputType { op: &'static str, operand: Operand, dtype: ElemType, natural: ElemType },
    #[error("{operand} is {got}, but {chosen} was chosen")]
    TypeMismatch { operand: Operand, chosen: ElemType, got: ElemType },
    #[error("{dtype} is too narrow for an index or a count of up to {greatest}")]
    IndexTooNarrow { dtype: ElemType, greatest: usize },
    #[error("`{op}` cannot fold onto its output, which is not its state")]
    NotResumable { op: &'static str },
    #[error("{what} is {size}, above the limit of {limit}")]
    TooLarge { what: &'static str, size: u128, limit: u128 },
    #[error("the forced strategy cannot run: {reason}")]
    Strategy { reason: &'static str },
    #[error("the forced strategy cannot run: {0}")]
    WriteMode(#[from] Refusal),
    #[error("`{op}` breaks the law of {law:?} on these samples")]
    BrokenLaw { op: &'static str, law: crate::adapt::Law },
    #[error("samples must be one axis of at least 3 elements, but have shape {shape:?}")]
    Samples { shape: Vec<usize> },
    #[error("the device failed: {reason}")]
    Device { reason: String },
}

/// Refuses a `size` above `limit`.
pub(crate) fn within(what: &'static str, size: u128, limit: usize) -> Result<usize> {
    let limit = limit as u128;
    if size <= limit { Ok(size as usize) } else { Err(Error::TooLarge { what, size, limit }) }
}
