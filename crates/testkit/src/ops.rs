//! Calling the public API with an op that is named at run time.
//!
//! An op that is listed here, and in [`reference`](crate::reference), joins every test and
//! benchmark.

use std::sync::Arc;

use anyhow::{Context, ensure};
use cubecl::ir::ElemType;
use cubefold_kernels::op::{AnyOp, Arity, Op};
use cubefold_kernels::prelude::*;
use cubefold_kernels::{Hardware, Plan, Reduction, Result, Strategy};
use cubefold_reduce::plan::{Problem, TypeChoice, View, plan};
use cubefold_tile::InitFrom;
use serde::Deserialize;

use crate::lane::Lane;

/// The `args` of a case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    pub k: Option<i64>,
    pub largest: Option<bool>,
    pub correction: Option<f64>,
    #[serde(default)]
    pub skip_nan: bool,
}

macro_rules! ops {
    ($args:ident; $($name:literal => $op:expr),* $(,)?) => {
        /// The name of every op.
        pub const NAMES: &[&str] = &[$($name),*];

        fn named(name: &str, $args: Args) -> Option<Arc<dyn Callable>> {
            match name {
                $($name => Some(adapted($op, $args)),)*
                _ => None,
            }
        }
    };
}

ops!(args;
    "sum" => Sum,
    "prod" => Prod,
    "mean" => Mean,
    "min" => Min,
    "max" => Max,
    "max_abs" => MaxAbs,
    "any" => Any,
    "all" => All,
    "argmin" => ArgMin,
    "argmax" => ArgMax,
    "min_with_index" => MinWithIndex,
    "max_with_index" => MaxWithIndex,
    "count_nonzero" => CountNonzero,
    "min_max" => MinMax,
    "var" => Var::with_correction(args.correction?),
    "std" => Std::with_correction(args.correction?),
    "var_mean" => VarMean::with_correction(args.correction?),
    "l1_norm" => L1Norm,
    "l2_norm" => L2Norm,
    "sum_squares" => SumSquares,
    "logsumexp" => LogSumExp,
);

fn adapted<F: Op + Clone + Send + Sync>(op: F, args: Args) -> Arc<dyn Callable> {
    if args.skip_nan { Arc::new(op.skip_nan()) } else { Arc::new(op) }
}

/// Where results go.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    New,
    Into(&'a [TensorHandle]),
    Onto(&'a [TensorHandle]),
}

/// An op with its options.
#[derive(Clone)]
pub struct Request {
    pub name: String,
    pub args: Args,
    pub axes: Option<Vec<isize>>,
    pub drop_axes: bool,
    pub output_type: Option<ElemType>,
    pub strategy: Strategy,
    op: Arc<dyn Callable>,
}

impl Request {
    pub fn new(name: &str, args: Args) -> anyhow::Result<Self> {
        let op = named(name, args)
            .with_context(|| format!("unknown op, or one that lacks an argument: `{name}`"))?;
        ensure!(args.k.is_none() && args.largest.is_none(), "unknown op: `{name}` with {args:?}");
        Ok(Self {
            name: name.into(),
            args,
            axes: None,
            drop_axes: false,
            output_type: None,
            strategy: Strategy::default(),
            op,
        })
    }

    /// Calls the public API, and returns the outputs.
    pub fn run(
        &self,
        lane: &Lane,
        input: &TensorHandle,
        target: Target,
    ) -> Result<Vec<TensorHandle>> {
        self.op.call(self, lane, input, target)
    }

    /// The plan for `hardware`, made with no device.
    pub fn plan(
        &self,
        hardware: &Hardware,
        input: &View,
        outputs: Option<&[View]>,
        init: InitFrom,
    ) -> Result<Plan> {
        let problem = Problem {
            op: &*self.op,
            inputs: std::slice::from_ref(input),
            axes: self.axes.as_deref(),
            drop_axes: self.drop_axes,
            types: TypeChoice { output: self.output_type, ..TypeChoice::default() },
            outputs,
            init,
        };
        plan(&problem, hardware, &self.strategy)
    }

    /// The plan of a call that allocates its outputs.
    pub fn plan_new(&self, hardware: &Hardware, input: &View) -> Result<Plan> {
        self.plan(hardware, input, None, InitFrom::Identity)
    }

    /// Whether each of `rank` axes is reduced.
    pub fn reduced(&self, rank: usize) -> Vec<bool> {
        let listed = |axis, axes: &Vec<isize>| {
            axes.iter().any(|given| given.rem_euclid(rank as isize) == axis as isize)
        };
        (0..rank).map(|axis| self.axes.as_ref().is_none_or(|axes| listed(axis, axes))).collect()
    }

    fn configure<F: Op>(&self, op: F) -> Reduction<F> {
        let mut reduction = reduce(op).strategy(self.strategy);
        if let Some(axes) = &self.axes {
            reduction = reduction.axes(axes.iter().copied());
        }
        if let Some(dtype) = self.output_type {
            reduction = reduction.output_type(dtype);
        }
        if self.drop_axes { reduction.drop_axes() } else { reduction }
    }
}

trait Callable: AnyOp + Send + Sync {
    fn call(
        &self,
        request: &Request,
        lane: &Lane,
        input: &TensorHandle,
        target: Target,
    ) -> Result<Vec<TensorHandle>>;
}

impl<F: Op + Clone + Send + Sync> Callable for F {
    fn call(
        &self,
        request: &Request,
        lane: &Lane,
        input: &TensorHandle,
        target: Target,
    ) -> Result<Vec<TensorHandle>> {
        let (reduction, client) = (lane.adapt(request.configure(self.clone())), &lane.client);
        let (Target::Into(given) | Target::Onto(given)) = target else {
            let mut outputs = Vec::new();
            F::Outputs::scatter(reduction.run(client, input)?, &mut |output| outputs.push(output));
            return Ok(outputs);
        };
        let mut each = given.iter();
        let outputs = F::Outputs::gather(&mut || each.next().expect("a tensor for each output"));
        match target {
            Target::Onto(_) => reduction.accumulate_into(client, input, outputs)?,
            _ => reduction.run_into(client, input, outputs)?,
        }
        Ok(given.to_vec())
    }
}
