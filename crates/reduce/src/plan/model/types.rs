//! Settling and checking the element types of a problem.

use cubecl::ir::ElemType;
use cubefold_tile::InitFrom;
use smallvec::SmallVec;

use super::reach::check_index;
use super::{AxisSplit, Hardware, Problem, TypeChoice};
use crate::dtype::{self, BOOL, E4M3, E5M2, I64, U32, U64};
use crate::error::within;
use crate::op::{MAX_OUTPUTS, Method, Output, Signature, Types};
use crate::{Error, Operand, Result};

type Resolved = (Signature, Method, ElemType, SmallVec<[ElemType; 2]>);

/// The op's signature and code, the kernel's index type, and the type of each output.
pub(crate) fn resolve(
    problem: &Problem,
    shape: &AxisSplit,
    hardware: &Hardware,
) -> Result<Resolved> {
    let supported = |dtype| match hardware.types.contains(dtype) {
        true => Ok(()),
        false => Err(Error::UnsupportedType { dtype }),
    };
    let inputs = || problem.inputs.iter().map(|input| input.dtype);
    let given = problem.outputs.unwrap_or_default();
    let TypeChoice { accumulator, output, index } = problem.types;
    let chosen = [accumulator, output, index].into_iter().flatten();
    inputs()
        .chain(given.iter().map(|output| output.dtype))
        .chain(chosen)
        .try_for_each(supported)?;

    let end = problem.first_index + shape.count;
    // How far a stream will go is not known at its start.
    let streamed = problem.partial || problem.scan.is_some_and(|mode| mode.streamed);
    let open_ended =
        streamed && hardware.has_wide_indices() && index.is_none_or(|index| index.size() == 8);
    let index = if u32::try_from(end).is_ok() && !open_ended { U32 } else { U64 };
    let resumes = problem.init == InitFrom::Cell;
    let mut types =
        Types { accumulator, index, ..hardware.types_for(&inputs().collect::<SmallVec<[_; 4]>>()) };
    types.call.outputs = std::array::from_fn(|at| output.or(given.get(at).map(|view| view.dtype)));
    types.call.resumes = resumes;
    types.call.count = if streamed { dtype::greatest(index) } else { shape.count as u64 };
    let (signature, method) = problem.op.describe(&types)?;
    let (op, input) = (signature.name, types.reading(signature.inputs).input);

    check_counts(problem, &signature)?;
    if resumes && !signature.resumable {
        return Err(Error::NotResumable { op });
    }
    let empty = (0..shape.lens.len()).find(|&axis| shape.reduced[axis] && shape.lens[axis] == 0);
    let whole = problem.segments.is_none() && !problem.partial && problem.scan.is_none();
    if let Some(axis) = empty.filter(|_| signature.needs_elements && whole) {
        return Err(Error::EmptyAxis { op: signature.culprit(&|op| op.needs_elements).name, axis });
    }
    if let Some(dtype) =
        accumulator.filter(|&dtype| dtype != signature.accumulator || dtype.size() < 4)
    {
        return Err(Error::AccumulatorType { op, input, dtype });
    }
    for (at, output) in signature.outputs.iter().enumerate() {
        if let &Output::Wrapping(dtype @ (I64 | U64)) = output
            && !hardware.types.contains(dtype)
        {
            return Err(Error::NoWideIntegers { op: signature.giver_of(at).name, dtype });
        }
    }

    let dtypes = (0..signature.outputs.len())
        .map(|at| output_type(problem, &signature, at, end, index))
        .collect::<Result<SmallVec<[ElemType; 2]>>>()?;
    signature.slots.iter().chain(&dtypes).chain([&index]).copied().try_for_each(supported)?;
    signature.accumulators().into_iter().try_for_each(supported)?;
    if dtypes.contains(&BOOL) && !hardware.has_bytes() {
        return Err(Error::UnsupportedType { dtype: BOOL });
    }
    Ok((signature, method, index, dtypes))
}

fn check_counts(problem: &Problem, signature: &Signature) -> Result<()> {
    let outputs = within("the number of outputs", signature.outputs.len() as u128, MAX_OUTPUTS)?;
    let counts = [
        ("inputs", signature.inputs, problem.inputs.len()),
        ("outputs", outputs, problem.outputs.map_or(outputs, <[_]>::len)),
    ];
    match counts.into_iter().find(|(_, expected, got)| expected != got) {
        Some((what, expected, got)) => {
            Err(Error::OperandCount { op: signature.name, what, expected, got })
        }
        None => Ok(()),
    }
}

fn output_type(
    problem: &Problem,
    signature: &Signature,
    at: usize,
    count: usize,
    index: ElemType,
) -> Result<ElemType> {
    let operand = Operand::Output(at);
    let output = signature.outputs[at];
    let natural = output.natural(index);
    let is_index = matches!(output, Output::Position | Output::Count);
    let chosen = if is_index { problem.types.index } else { problem.types.output };
    let given = problem.outputs.map(|outputs| outputs[at].dtype);
    if let (Some(chosen), Some(got)) = (chosen, given)
        && chosen != got
    {
        return Err(Error::TypeMismatch { operand, chosen, got });
    }
    let dtype = given.or(chosen).unwrap_or(dtype::of_result(natural));
    let fits = match output {
        _ if matches!(dtype, E4M3 | E5M2) => false,
        _ if dtype == BOOL => matches!(output, Output::Flag | Output::Value(BOOL)),
        Output::Value(_) => dtype.is_float() || dtype::holds(dtype, natural),
        Output::Wrapping(_) => dtype.is_float() || natural.is_int(),
        Output::Flag => true,
        Output::Position | Output::Count => dtype.is_int(),
    };
    let accumulator = signature.accumulator;
    let readable = match output {
        Output::Wrapping(_) if accumulator.is_int() => {
            dtype.is_int() && dtype.size() <= accumulator.size()
        }
        Output::Flag => dtype.is_int() && dtype.size() <= accumulator.size(),
        _ => dtype::holds(accumulator, dtype),
    };
    if !fits || problem.init == InitFrom::Cell && !readable {
        let natural = dtype::of_result(natural);
        return Err(Error::OutputType { op: signature.giver_of(at).name, operand, dtype, natural });
    }
    // The position among no elements is the length of the axis.
    let may_be_empty = problem.scan.map_or(problem.segments.is_some(), |mode| mode.exclusive);
    let vacant = output == Output::Position && may_be_empty;
    check_index(output, dtype, count + usize::from(vacant)).map(|()| dtype)
}
