//! The row ops that users make of their own ops and maps.

use super::mapped::{describe_in_floats, describe_in_integers};
use super::program::Program;
use crate::contract::prelude::*;
use crate::contract::{AnyOp, Arity, Domain, MAX_INPUTS, Method, RowInputs, Value, signature_of};

/// The map `M` of each element and of the results of the fold `F` over its row.
///
/// The map takes the input tensors and then the results. The fold reads the first of the tensors.
#[derive(Clone, Copy, Debug)]
pub struct Broadcast<F, M>(pub F, pub M);

/// The map `M` of each element.
#[derive(Clone, Copy, Debug)]
pub struct Elementwise<M>(pub M);

/// A program with `count` inputs.
fn start(name: &'static str, count: usize, types: &Types) -> Result<(Program, Vec<Value>)> {
    if !(1..=MAX_INPUTS).contains(&count) {
        let mistake = format!("has a map that takes {count} tensors; take 1 to {MAX_INPUTS}");
        return Err(Error::BadOp { op: name, mistake });
    }
    let mut program = Program::new(name, &types.writing(0, 1).reading(count));
    let inputs = (0..count).map(|_| program.input(Domain::Element)).collect();
    Ok((program, inputs))
}

/// `program` with `map` of `reads` as its output.
fn finish<M: Map>(mut program: Program, map: &M, reads: &[Value]) -> Result<(Signature, Method)> {
    let (tensors, types) = (program.types, program.reading(reads));
    let types = Types { output: tensors.output, ..types };
    let signature = match M::FLOAT || types.input.is_float() {
        true => describe_in_floats(map, &types)?,
        false => describe_in_integers(map, types.has(dtype::I64), &types)?,
    };
    let output = match signature.accumulator {
        float if float.is_float() => Output::Value(tensors.float_result()),
        integer => Output::Wrapping(integer),
    };
    let result = program.push_map(signature, reads);
    program.push_output(result, output);
    program.finish()
}

impl<F: Op, M: Map> AnyOp for Broadcast<F, M> {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        let results = F::Outputs::COUNT;
        let tensors = M::INPUTS.saturating_sub(results);
        let (mut program, mut reads) = start("broadcast", tensors.max(1), types)?;
        let fold = signature_of(&self.0, &program.reading(&reads))?;
        if fold.inputs > tensors {
            let (what, expected) = ("values: the tensors, then the results", fold.inputs + results);
            return Err(Error::OperandCount { op: "map", what, expected, got: M::INPUTS });
        }
        if !fold.commutative {
            return Err(program.unsupported("take an op that is not commutative"));
        }
        let read = fold.inputs;
        reads.extend(program.push_fold(fold, &reads[..read], Domain::Row));
        finish(program, &self.1, &reads)
    }

    fn row_inputs(&self) -> Option<RowInputs> {
        Some(RowInputs::Together)
    }
}

impl<M: Map> AnyOp for Elementwise<M> {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        let (program, reads) = start("elementwise", M::INPUTS, types)?;
        finish(program, &self.0, &reads)
    }

    fn row_inputs(&self) -> Option<RowInputs> {
        Some(RowInputs::Together)
    }
}
