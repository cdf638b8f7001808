//! Writing a row op: a list of folds and maps, each of which reads the values before it.

use std::ops::Range;
use std::sync::Arc;

use super::mapped::describe;
use crate::contract::prelude::*;
use crate::contract::{CallTypes, Domain, Graph, Method, Step, Value, signature_of};
use crate::dtype::F64;

/// A row op that is being written.
pub(crate) struct Program {
    /// Its members are the steps.
    signature: Signature,
    graph: Graph,
    pub types: Types,
}

impl Program {
    /// A program with no inputs yet, whose steps each compute in the type that suits them.
    pub fn new(name: &'static str, types: &Types) -> Self {
        let signature = Signature::float(name, types).inputs(0).slots([]).outputs([]);
        Self { signature, graph: Graph::default(), types: *types }
    }

    /// A program whose steps all compute in one float type, and its first input, a float.
    pub fn of_floats(name: &'static str, types: &Types) -> Result<(Self, Value)> {
        let types = types.writing(0, 1).reading(1);
        let accumulator = Some(Signature::float_only(name, &types)?.accumulator);
        let mut program = Self::new(name, &Types { accumulator, ..types });
        let first = program.input(Domain::Element);
        Ok((program, first))
    }

    /// The next input. All inputs come before the first step.
    pub fn input(&mut self, domain: Domain) -> Value {
        self.graph.values.push((domain, self.types.element(self.signature.inputs)));
        self.signature.inputs += 1;
        self.signature.inputs - 1
    }

    pub fn dtype(&self, value: Value) -> ElemType {
        self.graph.values[value].1
    }

    /// The float type that it computes in.
    pub fn float(&self) -> ElemType {
        self.signature.accumulator
    }

    /// The types of a step that reads these values. A result is never narrowed before it is read.
    pub fn reading(&self, reads: &[Value]) -> Types {
        let inputs = std::array::from_fn(|at| self.dtype(*reads.get(at).unwrap_or(&reads[0])));
        let outputs = self.types.call.outputs.map(|_| self.types.output.filter(|&it| it == F64));
        let call = CallTypes { inputs, outputs, ..self.types.call };
        Types { call, ..self.types }.reading(reads.len())
    }

    /// `map` of `reads`, in floats.
    pub fn map<M: Map>(&mut self, map: M, reads: &[Value]) -> Result<Value> {
        Ok(self.push_map(describe(&map, self.float(), &self.reading(reads))?, reads))
    }

    /// The map of `signature`. It is of rows if all that it reads is.
    pub fn push_map(&mut self, signature: Signature, reads: &[Value]) -> Value {
        let of_elements = reads.iter().any(|&value| self.graph.domain(value) == Domain::Element);
        let domain = if of_elements { Domain::Element } else { Domain::Row };
        self.push(vec![(domain, signature.accumulator)], signature, reads).start
    }

    /// The `N` results of `op` over each row of `reads`.
    pub fn fold<const N: usize>(&mut self, op: impl Op, reads: &[Value]) -> Result<[Value; N]> {
        let signature = signature_of(&op, &self.reading(reads))?;
        let first = self.push_fold(signature, reads, Domain::Row).start;
        Ok(std::array::from_fn(|at| first + at))
    }

    /// The one result of `op` over all the `reads` that each place in `domain` stands for.
    pub fn fold_to(&mut self, domain: Domain, op: impl Op, reads: &[Value]) -> Result<Value> {
        let signature = signature_of(&op, &self.reading(reads))?;
        Ok(self.push_fold(signature, reads, domain).start)
    }

    /// The results of the fold of `signature`.
    pub fn push_fold(
        &mut self,
        signature: Signature,
        reads: &[Value],
        domain: Domain,
    ) -> Range<Value> {
        let wide = signature.accumulators().contains(&F64);
        let result = |output: &Output| match output.natural(self.types.index) {
            natural if natural.is_float() && wide => (domain, F64),
            natural => (domain, dtype::widened(natural)),
        };
        self.push(signature.outputs.iter().map(result).collect(), signature, reads)
    }

    fn push(
        &mut self,
        results: Vec<(Domain, ElemType)>,
        member: Signature,
        reads: &[Value],
    ) -> Range<Value> {
        let Graph { values, steps, .. } = &mut self.graph;
        let gives = values.len()..values.len() + results.len();
        values.extend(results);
        steps.push(Step {
            reads: reads.into(),
            gives: gives.clone(),
            folds: !member.slots.is_empty(),
        });
        self.signature.members.push(member);
        gives
    }

    /// Says that `online` equal `values`. They are for rows that are too long to visit often.
    pub fn for_long_rows<const N: usize>(&mut self, values: [Value; N], online: [Value; N]) {
        self.graph.online.extend(values.into_iter().zip(online));
    }

    /// Makes `value` the next output, of `dtype` by default.
    pub fn output(&mut self, value: Value, dtype: ElemType) {
        self.push_output(value, Output::Value(dtype));
    }

    pub fn push_output(&mut self, value: Value, output: Output) {
        self.graph.outputs.push(value);
        self.signature.outputs.push(output);
    }

    /// Whether `number` is finite in the type that it computes in.
    pub fn holds(&self, number: f64) -> bool {
        if self.float() == F64 { number.is_finite() } else { (number as f32).is_finite() }
    }

    /// Refuses an argument that is not `valid`. The op `takes` another.
    pub fn check_argument(&self, valid: bool, takes: &'static str, got: f64) -> Result<()> {
        let op = self.signature.name;
        if valid { Ok(()) } else { Err(Error::BadArgument { op, takes, got: got.to_string() }) }
    }

    pub fn unsupported(&self, what: &'static str) -> Error {
        Error::Unsupported { op: self.signature.name, what }
    }

    pub fn finish(self) -> Result<(Signature, Method)> {
        let wiring = Some((Arc::new(self.graph), 0));
        Ok((Signature { wiring, opaque: true, ..self.signature }, Method::Rows))
    }
}
