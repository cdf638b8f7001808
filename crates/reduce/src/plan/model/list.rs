//! A list of tensors of mixed shapes, and the checks on it.

use cubecl::ir::ElemType;
use smallvec::SmallVec;

use super::{BufferId, Geometry, Hardware, MAX_ELEMENTS, Operands, PassOperand, Problem, View};
use crate::dtype::{self, F32};
use crate::error::within;
use crate::op::Method;
use crate::{Error, Operand, Result};

/// The inputs of a problem, as a list for each input of its op, one list after another. A *member*
/// is the tensors at one place in each of those.
pub(crate) struct Members<'a> {
    problem: &'a Problem<'a>,
    /// The type that holds the elements of each list.
    pub dtypes: SmallVec<[ElemType; 2]>,
    /// The elements of each member.
    pub counts: Vec<usize>,
    /// An axis that leaves some member empty.
    pub empty_axis: Option<usize>,
}

impl<'a> Members<'a> {
    pub fn new(problem: &'a Problem, hardware: &Hardware) -> Result<Self> {
        // An op's first input may be of a type that it takes only beside its others.
        let describe = |dtype| problem.op.describe(&hardware.types_for(&[dtype]));
        // An empty list has no type. It is of integers if a result must be, and the op takes them.
        let results = problem.outputs.unwrap_or_default().iter().map(|view| view.dtype);
        let integer = results.chain(problem.types.output).find(ElemType::is_int);
        let unknown = || integer.filter(|&dtype| describe(dtype).is_ok()).unwrap_or(F32);
        let first = problem.inputs.first().map_or_else(unknown, |view| view.dtype);
        let (signature, method) = describe(first).or_else(|error| describe(F32).or(Err(error)))?;
        let (op, lists, got) = (signature.name, signature.inputs, problem.inputs.len());
        if !matches!(method, Method::Fold(_)) {
            return Err(Error::Unsupported { op, what: "run over a list, as it is not a fold" });
        } else if !got.is_multiple_of(lists) {
            return Err(Error::ListLength { op, lists, got });
        }

        let (len, mut dtypes) = (got / lists, SmallVec::from_elem(first, lists));
        for (at, view) in problem.inputs.iter().enumerate() {
            let (operand, got) = (Operand::Input(at), view.dtype);
            view.check(operand)?;
            hardware.check_view(view)?;
            let first = problem.inputs[at - at % len].dtype;
            if !hardware.types.contains(got) {
                return Err(Error::UnsupportedType { dtype: got });
            } else if dtype::widened(got) != dtype::widened(first) {
                return Err(Error::MixedTypes { operand, got, first });
            }
            let common = &mut dtypes[at / len];
            *common = if at % len == 0 { got } else { dtype::common(*common, got) };
        }

        let mut members = Self { problem, dtypes, counts: vec![0; len], empty_axis: None };
        for at in 0..len {
            let shape = members.alone(&members.views(at)).shape().map_err(|error| match error {
                Error::Broadcast { operand: Operand::Input(list), shape, others } => {
                    Error::Broadcast { operand: Operand::Input(list * len + at), shape, others }
                }
                other => other,
            })?;
            members.counts[at] = shape.count;
            members.empty_axis = members.empty_axis.or(shape.lens.iter().position(|&it| it == 0));
        }
        let total = members.counts.iter().map(|&count| count as u128).sum();
        within("the number of elements", total, MAX_ELEMENTS)?;
        Ok(members)
    }

    fn inputs(&self, member: usize) -> impl Iterator<Item = usize> {
        (member..self.problem.inputs.len()).step_by(self.counts.len())
    }

    fn views(&self, member: usize) -> SmallVec<[View; 2]> {
        self.inputs(member).map(|at| self.problem.inputs[at].clone()).collect()
    }

    fn alone<'b>(&'b self, views: &'b [View]) -> Problem<'b> {
        Problem { drop_axes: true, ..Problem::new(self.problem.op, views) }
    }

    /// The tensors of `member`.
    pub fn sources(&self, member: usize) -> Operands {
        let mut sources = PassOperand::each(&self.views(member), BufferId::Input);
        for (source, at) in sources.iter_mut().zip(self.inputs(member)) {
            source.buffer = BufferId::Input(at);
        }
        sources
    }

    /// The axes of `member`. If the op reads positions, they count from `first_position`.
    pub fn geometry(&self, member: usize, first_position: Option<usize>) -> Result<Geometry> {
        let views = self.views(member);
        let problem = Problem { first_index: first_position.unwrap_or(0), ..self.alone(&views) };
        let (cell, ordered) = ([View::dense(F32, &[])], first_position.is_some());
        Ok(Geometry::of(&problem, &problem.shape()?, &cell, ordered).forwards(!ordered))
    }
}
