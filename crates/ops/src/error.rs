//! The one error type.

use std::fmt;

use cubecl::ir::ElemType;
use cubefold_tile::WriteModeError;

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
    /// `axis` is not in `-rank..rank`.
    #[error("axis {axis} is out of range for a tensor of rank {rank}")]
    AxisOutOfRange { axis: isize, rank: usize },
    /// `axis` is listed twice, perhaps once from the end.
    #[error("axis {axis} is listed twice")]
    DuplicateAxis { axis: usize },
    /// A permutation lists `got` axes, and not each of `rank`.
    #[error("a permutation of a tensor of rank {rank} lists {got} axes")]
    AxisCount { rank: usize, got: usize },
    /// `start..end` is not a range of an axis of `len`.
    #[error("{start}..{end} is not a range within an axis of length {len}")]
    SliceOutOfRange { start: u128, end: u128, len: usize },
    /// No strides give the elements of a view the `wanted` shape.
    #[error(
        "a view of shape {shape:?} and strides {strides:?} cannot become {wanted:?} without a copy"
    )]
    NeedsCopy { shape: Vec<usize>, strides: Vec<isize>, wanted: Vec<usize> },
    /// `op` has no value for no elements, and the reduced `axis` is empty.
    #[error("`{op}` needs at least one element, but axis {axis} is empty")]
    EmptyAxis { op: &'static str, axis: usize },
    /// A selection, or a fold over segments, was given `axes` axes and not one.
    #[error("`{op}` works along exactly one axis, but {axes} are reduced")]
    OneAxis { op: &'static str, axes: usize },
    /// `k` is not in `least..=len`.
    #[error("`{op}` takes a k from {least} to the axis's length of {len}, but got {k}")]
    KOutOfRange { op: &'static str, k: usize, least: usize, len: usize },
    /// Offset number `at` has a `value` outside `least..=most`.
    #[error(
        "offset {at} is {value}, outside {least}..={most}: offsets never decrease or pass the axis's end"
    )]
    BadOffset { at: usize, value: i128, least: usize, most: usize },
    /// A tensor of this `dtype` and `shape` cannot hold offsets.
    #[error(
        "offsets must be one axis of one or more 32- or 64-bit integers, but are {dtype} of shape {shape:?}"
    )]
    OffsetsTensor { dtype: ElemType, shape: Vec<usize> },
    /// `op` `takes` another argument than the one that it `got`.
    #[error("`{op}` takes {takes}, but got {got}")]
    BadArgument { op: &'static str, takes: &'static str, got: String },
    /// A tensor that must hold integers, such as targets, is of `dtype`.
    #[error("{operand} must hold integers, but is {dtype}")]
    IntegersOnly { operand: Operand, dtype: ElemType },
    /// `op` cannot do `what` was asked.
    #[error("`{op}` cannot {what}")]
    Unsupported { op: &'static str, what: &'static str },
    /// Two partial results cannot merge, as `what` differs.
    #[error("the partial results differ in their {what}")]
    StateMismatch { what: &'static str },
    /// A partial result that holds indices starts at `got`, and not where `expected`.
    #[error(
        "a partial result that starts at index {got} cannot follow one that ends at {expected}"
    )]
    OutOfOrder { expected: usize, got: usize },
    /// A stream was finished before its first batch.
    #[error("the stream has had no batch, so its result has no shape")]
    EmptyStream,
    /// The numbers of axes and of strides differ.
    #[error("{operand} has {rank} axes but {strides} strides")]
    StrideCount { operand: Operand, rank: usize, strides: usize },
    /// A view passes the end of its buffer; both lengths are in elements.
    #[error("{operand} reaches {needed} elements into a buffer of {available}")]
    OutOfBounds { operand: Operand, needed: u128, available: usize },
    /// A slice of `len` elements does not match `shape`.
    #[error("{len} elements do not fill the shape {shape:?}")]
    DataLength { shape: Vec<usize>, len: usize },
    /// A handle's `offset`, in bytes, falls inside an element.
    #[error("{operand} starts at byte {offset}, which is not a multiple of the size of {dtype}")]
    Misaligned { operand: Operand, offset: u64, dtype: ElemType },
    /// A tensor is tiled, and not strided.
    #[error("{operand} has tiled storage; only strided tensors can be reduced")]
    Tiled { operand: Operand },
    /// A tensor is not where the call runs: on the client's device, or on the host.
    #[error("{operand} belongs to another device than the one that the call runs on")]
    ForeignTensor { operand: Operand },
    /// `op` was given the wrong number of inputs or outputs.
    #[error("`{op}` takes {expected} {what}, but got {got}")]
    OperandCount { op: &'static str, what: &'static str, expected: usize, got: usize },
    /// `op` takes a list of tensors for each of its inputs, and those given do not divide into them.
    #[error("`{op}` takes {lists} lists of equal length, one after another, but got {got} tensors")]
    ListLength { op: &'static str, lists: usize, got: usize },
    /// A tensor of a list does not widen to the same type as the `first`.
    #[error("{operand} is {got}, which cannot share a list with {first}")]
    MixedTypes { operand: Operand, got: ElemType, first: ElemType },
    /// An input's `shape` does not broadcast with that of the `others`.
    #[error("{operand} of shape {shape:?} does not broadcast with {others:?}")]
    Broadcast { operand: Operand, shape: Vec<usize>, others: Vec<usize> },
    /// An output does not have the shape of the result.
    #[error("{operand} has shape {got:?}, but the result has shape {expected:?}")]
    OutputShape { operand: Operand, expected: Vec<usize>, got: Vec<usize> },
    /// A host call was asked for a number, or for an array of `rank` axes, which cannot hold `shape`.
    #[error("{operand} has shape {shape:?}, which does not fit a result of {rank} axes")]
    ResultShape { operand: Operand, shape: Vec<usize>, rank: usize },
    /// An output shares memory with the `other` tensor.
    #[error("{operand} overlaps {other}")]
    Overlap { operand: Operand, other: Operand },
    /// An output shares memory with itself.
    #[error("the strides of {operand} let two of its elements share memory")]
    SelfOverlap { operand: Operand },
    /// The device, or cubefold, lacks `dtype`.
    #[error("this device cannot store or compute in {dtype}")]
    UnsupportedType { dtype: ElemType },
    /// An integer result needs 64 bits, which the device lacks.
    #[error(
        "`{op}` gives {dtype}, which this device lacks; \
         choose a 32-bit `output_type` for a result that wraps"
    )]
    NoWideIntegers { op: &'static str, dtype: ElemType },
    /// A float op was given integers.
    #[error("`{op}` is defined for floats, but the input is {dtype}")]
    FloatOnly { op: &'static str, dtype: ElemType },
    /// The chosen accumulator does not suit the `input` type.
    #[error("`{op}` of {input} cannot accumulate in {dtype}")]
    AccumulatorType { op: &'static str, input: ElemType, dtype: ElemType },
    /// An output's `dtype` cannot hold a result whose default type is `natural`.
    #[error("{operand} cannot be {dtype}: `{op}` gives {natural} there")]
    OutputType { op: &'static str, operand: Operand, dtype: ElemType, natural: ElemType },
    /// A tensor's type is not the `chosen` one.
    #[error("{operand} is {got}, but {chosen} was chosen")]
    TypeMismatch { operand: Operand, chosen: ElemType, got: ElemType },
    /// The chosen index type cannot hold `greatest`.
    #[error("{dtype} is too narrow for an index or a count of up to {greatest}")]
    IndexTooNarrow { dtype: ElemType, greatest: usize },
    /// `op` does not fold onto an output.
    #[error("`{op}` cannot fold onto its output, which is not its state")]
    NotResumable { op: &'static str },
    /// `what` passes a limit of cubefold or of the device.
    #[error("{what} is {size}, above the limit of {limit}")]
    TooLarge { what: &'static str, size: u128, limit: u128 },
    /// A forced strategy does not suit the problem or the device.
    #[error("the forced strategy cannot run: {reason}")]
    Strategy { reason: &'static str },
    /// A forced merge does not suit the op.
    #[error("the forced strategy cannot run: {0}")]
    WriteMode(#[from] WriteModeError),
    /// A user's op failed the check of `law`.
    #[error("`{op}` breaks the law of {law:?} on these samples")]
    BrokenLaw { op: &'static str, law: crate::law::Law },
    /// The op or map `op` has a `mistake` in its code or its signature, which names the fix.
    #[error("`{op}` {mistake}")]
    BadOp { op: &'static str, mistake: String },
    /// A tensor of this `shape` cannot serve as samples for that check.
    #[error("samples must be one axis of at least 3 elements, but have shape {shape:?}")]
    Samples { shape: Vec<usize> },
    /// An allocation, a compilation or a launch failed, as `reason` says.
    #[error("the device failed: {reason}")]
    Device { reason: String },
}

/// Refuses a `size` above `limit`.
pub fn within(what: &'static str, size: u128, limit: usize) -> Result<usize> {
    let limit = limit as u128;
    if size <= limit { Ok(size as usize) } else { Err(Error::TooLarge { what, size, limit }) }
}
