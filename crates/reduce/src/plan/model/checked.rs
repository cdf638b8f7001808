//! A problem that has passed every check, which is what an algorithm starts from.

use cubecl::ir::ElemType;
use cubefold_tile::InitFrom;
use smallvec::SmallVec;

use super::{AxisSplit, BufferId, FoldOperands, Geometry, Hardware, PassContext, PassOperand};
use super::{Carried, Plan, Problem, ScanMode, Strategy, View, require, types};
use crate::op::{Method, Signature, Wanted};
use crate::{Error, Result};

pub(crate) struct Checked<'a> {
    pub problem: &'a Problem<'a>,
    pub hardware: &'a Hardware,
    pub strategy: &'a Strategy,
    pub shape: AxisSplit,
    pub signature: Signature,
    pub method: Method,
    pub index: ElemType,
    pub outputs: SmallVec<[View; 2]>,
}

impl<'a> Checked<'a> {
    pub fn new(
        problem: &'a Problem,
        hardware: &'a Hardware,
        strategy: &'a Strategy,
    ) -> Result<Self> {
        let mut shape = problem.shape()?;
        let (signature, method, index, dtypes) = types::resolve(problem, &shape, hardware)?;
        require(strategy.split != Some(0), "a cell has at least one part")?;
        let op = signature.name;
        let refuse = |what| Err(Error::Unsupported { op, what });
        match (method, problem.segments) {
            _ if let Some(mode) = problem.scan => {
                shape.along_one_axis(op, None)?;
                shape.per_element = !problem.partial;
                check_scan(problem, mode, method, &signature, &shape)?;
            }
            (Method::Select(_), Some(_)) => refuse("run over segments")?,
            (Method::Select(_), None) if problem.partial => refuse("stop at a fold's state")?,
            (_, Some(_)) if problem.partial => refuse("give a partial result over segments")?,
            (_, Some(_)) if problem.batch_invariant => refuse("be batch-invariant over segments")?,
            (_, Some(_)) if problem.first_index > 0 => refuse("offset its indices over segments")?,
            (Method::Select(selection), None) => {
                shape.along_one_axis(op, selection.list_len())?;
                selection_depth(selection.wanted, op, shape.count)?;
            }
            (_, Some(segmented)) => {
                shape.along_one_axis(op, Some(segmented.count()?))?;
                segmented.check_within(shape.count)?;
            }
            (Method::Fold(_) | Method::Rows, None) => {}
        }

        let outputs = problem.outputs(&shape, &dtypes, hardware)?;
        let offsets = problem.segments.map(|segmented| &segmented.offsets);
        for view in problem.inputs.iter().chain(&outputs).chain(offsets) {
            hardware.check_view(view)?;
        }
        Ok(Self { problem, hardware, strategy, shape, signature, method, index, outputs })
    }

    /// Whether the outputs have no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.output_len() == 0
    }

    pub fn empty_plan(&self) -> Plan {
        Plan::new(self.signature.clone(), self.index, self.outputs.clone())
    }

    /// Its axes, with the position of each element if `positions`.
    pub fn geometry(&self, positions: bool) -> Geometry {
        Geometry::of(self.problem, &self.shape, &self.outputs, positions)
    }

    /// The context of a pass that reads the inputs.
    pub fn context(&self) -> PassContext<'_> {
        let Self { problem, shape, signature, .. } = self;
        let elements = problem.first_index..problem.first_index + shape.count;
        let ends = problem.inputs.iter().chain(&self.outputs).map(|view| view.end() as usize);
        let inputs = FoldOperands::Tensors(PassOperand::each(problem.inputs, BufferId::Input));
        PassContext {
            strategy: *self.strategy,
            largest: ends.fold(elements.end.max(shape.cells), usize::max),
            reverse: problem.scan.is_some_and(|mode| mode.reverse),
            // Every order gives the same bits to an op that does not round.
            invariant: problem.batch_invariant && signature.rounds(),
            aligned: problem.aligned,
            ..PassContext::new(self.hardware, signature, inputs, elements)
        }
    }
}

fn check_scan(
    problem: &Problem,
    mode: ScanMode,
    method: Method,
    signature: &Signature,
    shape: &AxisSplit,
) -> Result<()> {
    let refuse = |what| Err(Error::Unsupported { op: signature.name, what });
    let fits = |carried: Carried| {
        (carried.signature(), carried.states.cells()) == (signature, shape.cells)
    };
    match problem.segments {
        _ if matches!(method, Method::Select(_)) => refuse("be scanned"),
        _ if problem.init == InitFrom::Cell => refuse("scan onto its output"),
        _ if !problem.carried.is_none_or(fits) => {
            Err(Error::StateMismatch { what: "types or shapes" })
        }
        _ if mode.streamed && mode.reverse && signature.reads_index() => {
            refuse("know its indices in a reverse stream, whose length is open")
        }
        Some(_) if mode.streamed => refuse("scan a stream by segments"),
        Some(segmented) => segmented.count().and_then(|_| segmented.check_within(shape.count)),
        None => Ok(()),
    }
}

/// How far into the order a selection reaches in a row of `len`.
pub(crate) fn selection_depth(wanted: Wanted, op: &'static str, len: usize) -> Result<usize> {
    let (k, least) = match wanted {
        Wanted::Sorted(k) | Wanted::Unsorted(k) => (k, 0),
        Wanted::Kth(k) => (k, 1),
        Wanted::Median => (len.div_ceil(2), 0),
    };
    if (least..=len).contains(&k) { Ok(k) } else { Err(Error::KOutOfRange { op, k, least, len }) }
}
