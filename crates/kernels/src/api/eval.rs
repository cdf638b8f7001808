//! Checking, planning and running one host call, with the op's type erased.

use std::rc::Rc;

use cubecl::ir::ElemType;
use cubefold_reduce::op::{AnyOp, Arity};
use cubefold_reduce::plan::{Plan, Problem, Segmented, View, plan};
use cubefold_reduce::{Error, Operand, Result};
use cubefold_tile::InitFrom;
use smallvec::SmallVec;

use crate::api::call::Options;
use crate::api::call_cache::{self, Key};
use crate::api::host_operands::{HostOutputs, HostResults, HostViews, ResultType};
use crate::exec::host::{self, HostBuffers, Prepared};
use crate::host::array::HostArray;
use crate::host::view::{HostView, HostViewMut};

pub(crate) type HostArrays = SmallVec<[HostArray; 2]>;

/// Runs `op` on the host, into new results.
pub(crate) fn eval<A: Arity, R: HostResults<A>>(
    op: &dyn AnyOp,
    options: &Options,
    inputs: &[HostView],
) -> Result<R> {
    let mut types = SmallVec::<[_; 4]>::new();
    R::list(&mut |result| types.push(result));
    let results = HostCall { results: &types, ..HostCall::new(op, options, inputs) }.run()?;
    let mut results = results.into_iter();
    Ok(R::gather(&mut || results.next().expect("the planner counted the outputs")))
}

/// Runs `op` on the host, into the caller's outputs.
pub(crate) fn eval_into<'a, A: Arity>(
    op: &dyn AnyOp,
    options: &Options,
    inputs: &[HostView],
    outputs: impl HostOutputs<'a, A>,
    init: InitFrom,
) -> Result<()> {
    let mut views = HostViews::new();
    outputs.scatter(&mut |output| views.push(output.0));
    HostCall { outputs: Some(&views), init, ..HostCall::new(op, options, inputs) }.run().map(drop)
}

/// Runs `op` on the host. Its output overwrites `data`, whose view is the first of `inputs`.
pub(crate) fn eval_in_place(
    op: &dyn AnyOp,
    options: &Options,
    inputs: &[HostView],
    data: HostViewMut,
) -> Result<()> {
    let call = HostCall::new(op, options, inputs);
    HostCall { outputs: Some(&[data.0]), in_place: true, ..call }.run().map(drop)
}

/// Compiles what `op` needs for row-major inputs of each of `shapes`, side by side.
pub(crate) fn warm_up(
    op: &dyn AnyOp,
    options: &Options,
    dtypes: &[ElemType],
    shapes: &mut dyn Iterator<Item = impl AsRef<[usize]>>,
) -> Result<()> {
    let call = HostCall::new(op, options, &[]);
    let plans = shapes.map(|shape| {
        let inputs: Vec<_> = dtypes.iter().map(|&it| View::dense(it, shape.as_ref())).collect();
        call.plan(op, &inputs)
    });
    host::warm_up(&plans.collect::<Result<Vec<_>>>()?)
}

#[derive(Clone, Copy)]
pub(crate) struct HostCall<'a> {
    pub op: &'a dyn AnyOp,
    pub options: &'a Options,
    pub inputs: &'a [HostView<'a>],
    /// The caller's outputs, which must come from a [`HostViewMut`] each.
    pub outputs: Option<&'a [HostView<'a>]>,
    /// What is asked of new outputs. Those past the list are as the op gives them.
    pub results: &'a [ResultType],
    pub init: InitFrom,
    /// Whether the first output is the first input.
    pub in_place: bool,
}

impl<'a> HostCall<'a> {
    /// A call that allocates its outputs.
    pub fn new(op: &'a dyn AnyOp, options: &'a Options, inputs: &'a [HostView<'a>]) -> Self {
        Self {
            op,
            options,
            inputs,
            outputs: None,
            results: &[],
            init: InitFrom::Identity,
            in_place: false,
        }
    }

    /// Runs the call, and returns the outputs that it allocated.
    pub fn run(&self) -> Result<HostArrays> {
        let offsets = match &self.options.segments {
            Some(segments) => Some(&segments.on_host()?.0),
            None => None,
        };
        let buffers = HostBuffers { inputs: self.inputs, outputs: self.outputs, offsets };
        let prepared = self.prepare(buffers)?;
        // SAFETY: it was prepared for views like these. Each output is an exclusive borrow, so it
        // overlaps nothing else, but for an input that the plan lets it overwrite.
        unsafe { prepared.run(buffers) }
    }

    fn prepare(&self, buffers: HostBuffers) -> Result<Rc<Prepared>> {
        let mut key = Key::new();
        key.add_op(self.op);
        key.add(&(
            self.options,
            self.results,
            self.init,
            self.in_place,
            self.outputs.map(<[_]>::len),
        ));
        for view in self.inputs.iter().chain(self.outputs.unwrap_or_default()) {
            key.add(&(&view.view, view.owns_gaps));
        }
        call_cache::get_or_prepare(&key, self.op, &|op| {
            let inputs: SmallVec<[_; 2]> = self.inputs.iter().map(|it| it.view.clone()).collect();
            Prepared::new(&self.plan(op, &inputs)?, buffers)
        })
    }

    /// The plan whose outputs have the caller's types. The reduced axes are dropped if only that
    /// gives them the caller's rank.
    fn plan(&self, op: &dyn AnyOp, inputs: &[View]) -> Result<Plan> {
        let options = self.options;
        let hardware = options.hardware.as_ref().unwrap_or(host::hardware());
        let segments: Option<Segmented> =
            options.segments.as_ref().map(|it| Ok::<_, Error>(it.on_host()?.1)).transpose()?;
        let planned = |outputs: Option<&[View]>, drops: bool| {
            let problem = options.problem(op, inputs, outputs, segments.as_ref());
            let drop_axes = problem.drop_axes || drops;
            let in_place = std::array::from_fn(|at| (self.in_place && at == 0).then_some(0));
            let problem =
                Problem { drop_axes, init: self.init, in_place, aligned: false, ..problem };
            let plan = plan(&problem, hardware, &options.strategy)?;
            let overlap = Error::Overlap { operand: Operand::Output(0), other: Operand::Input(0) };
            if plan.in_place == in_place { Ok(plan) } else { Err(overlap) }
        };
        if let Some(outputs) = self.outputs {
            let views: SmallVec<[_; 2]> = outputs.iter().map(|it| it.view.clone()).collect();
            return planned(Some(&views), false).or_else(|error| match &error {
                Error::OutputShape { expected, got, .. } if got.len() < expected.len() => {
                    planned(Some(&views), true)
                }
                _ => Err(error),
            });
        }

        let mut natural = planned(None, false)?;
        let drops = self.check_shapes(&natural).is_err();
        if drops {
            natural = planned(None, true)?;
            self.check_shapes(&natural)?;
        }
        let mut typed = natural.outputs.clone();
        for (view, result) in typed.iter_mut().zip(self.results) {
            view.dtype = result.dtype.unwrap_or(view.dtype);
        }
        if typed == natural.outputs { Ok(natural) } else { planned(Some(&typed), drops) }
    }

    fn check_shapes(&self, plan: &Plan) -> Result<()> {
        for (at, (view, result)) in plan.outputs.iter().zip(self.results).enumerate() {
            let wanted = match *result {
                ResultType { single: true, .. } if view.buffer_len != 1 => None,
                ResultType { rank: Some(rank), .. } if rank != view.shape.len() => Some(rank),
                _ => continue,
            };
            let (operand, shape) = (Operand::Output(at), view.shape.to_vec());
            return Err(Error::ResultShape { operand, shape, rank: wanted.unwrap_or(0) });
        }
        Ok(())
    }
}
