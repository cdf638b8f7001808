//! Calling the public API with an op that is named at run time.
//!
//! An op that is listed here, and in [`reference`](crate::reference), joins every test and
//! benchmark.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use cubecl::ir::ElemType;
use cubefold_kernels::op::{AnyOp, Arity, Op, Reducer};
use cubefold_kernels::prelude::*;
use cubefold_kernels::{Hardware, Plan, Reduction, Result, Strategy};
use cubefold_reduce::plan::{Extent, ListMode, Problem, Segmented, TypeChoice, View, plan};
use cubefold_tile::InitFrom;
use serde::{Deserialize, Serialize};

use crate::host::{self, HostCall};
use crate::lane::Lane;
use crate::matrix_product::MatrixProduct;
use crate::rowwise::{ROW_OPS, RowOp, Stage, Supplied};
use crate::scans::{self, Scanned};
use crate::tensor::HostTensor;

/// The `args` of a case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    pub k: Option<i64>,
    pub largest: Option<bool>,
    pub correction: Option<f64>,
    #[serde(default)]
    pub skip_nan: bool,
    /// Whether the fold is run as a scan. The names of scans imply it.
    #[serde(default)]
    pub scan: bool,
    #[serde(default)]
    pub exclusive: bool,
    #[serde(default)]
    pub reverse: bool,
    pub scale: Option<f64>,
    pub epsilon: Option<f64>,
    pub ignore_index: Option<i64>,
    pub label_smoothing: Option<f64>,
}

macro_rules! ops {
    ($args:ident; $($name:literal => $op:expr),* $(,)?) => {
        /// The name of every fold.
        pub const FOLDS: &[&str] = &[$($name),*];

        fn named(name: &str, $args: Args) -> Option<Arc<dyn Callable>> {
            match name {
                $($name if $args.k.is_none() && $args.largest.is_none() => Some(adapted($op, $args)),)*
                "matrix_product" => Some(adapted(MatrixProduct, $args)),
                _ if ROW_OPS.contains(&name) => Some(Arc::new(RowOp)),
                _ => of_two_inputs(name, $args).or_else(|| selection(name, $args)),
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

/// Whether the last output of the fold `name` is an index.
pub fn gives_index(name: &str) -> bool {
    name.starts_with("arg") || name.ends_with("_with_index")
}

/// What a case calls the second input of the op `name`, if it takes one.
pub fn second_input(name: &str) -> Option<&'static str> {
    match name {
        "dot" | "mean_squared_error" => Some("other"),
        "weighted_mean" => Some("weight"),
        "recurrence" => Some("gate"),
        _ => None,
    }
}

fn of_two_inputs(name: &str, args: Args) -> Option<Arc<dyn Callable>> {
    Some(match name {
        "dot" => adapted(Dot, args),
        "mean_squared_error" => adapted(MeanSquaredError, args),
        "weighted_mean" => adapted(WeightedMean, args),
        "recurrence" => adapted(Recurrence, args),
        _ => return None,
    })
}

fn selection(name: &str, args: Args) -> Option<Arc<dyn Callable>> {
    // A negative k is as far out of range as any.
    let k = args.k.map(|k| usize::try_from(k).unwrap_or(usize::MAX));
    Some(match (name, args.largest.unwrap_or(true)) {
        _ if args.skip_nan || args.scan => return None,
        ("top_k", true) => Arc::new(TopK::largest(k?)),
        ("top_k", false) => Arc::new(TopK::smallest(k?)),
        ("kth", _) => Arc::new(Kth(k?)),
        ("median", _) => Arc::new(Median),
        _ => return None,
    })
}

fn adapted<F: Op + Clone + Send + Sync>(op: F, args: Args) -> Arc<dyn Callable> {
    match (args.scan, args.skip_nan) {
        (true, true) => Arc::new(Scanned(op.skip_nan())),
        (true, false) => Arc::new(Scanned(op)),
        (false, true) => Arc::new(op.skip_nan()),
        (false, false) => Arc::new(op),
    }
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
    pub batch_invariant: bool,
    /// How the inputs are folded, if they are a list.
    pub list: Option<ListMode>,
    /// The second input, for an op that takes one.
    pub second: Option<HostTensor>,
    /// That on the device, once a call has put it there.
    uploaded: OnceLock<TensorHandle>,
    /// The further operands of a row op, by name.
    pub with: BTreeMap<String, Supplied>,
    /// Those on the device, once a call has put them there.
    with_uploaded: OnceLock<Vec<TensorHandle>>,
    /// The boundaries of segments.
    pub offsets: Option<Vec<i64>>,
    /// Those on the device, once a call has put them there.
    pub segments: OnceLock<Segments>,
    op: Arc<dyn Callable>,
}

impl Request {
    pub fn new(name: &str, args: Args) -> anyhow::Result<Self> {
        let (name, args) = scans::unaliased(name, args);
        let op = named(name, args)
            .filter(|_| args.scan || !(args.exclusive || args.reverse))
            .with_context(|| format!("unknown op, or the wrong arguments: `{name}`"))?;

        Ok(Self {
            name: name.into(),
            args,
            axes: None,
            drop_axes: false,
            output_type: None,
            strategy: Strategy::default(),
            batch_invariant: false,
            list: None,
            second: None,
            with: BTreeMap::new(),
            with_uploaded: OnceLock::new(),
            uploaded: OnceLock::new(),
            offsets: None,
            segments: OnceLock::new(),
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

    /// Calls the public API on a list of tensors.
    pub fn run_list(&self, lane: &Lane, list: &[TensorHandle]) -> Result<Vec<TensorHandle>> {
        self.op.call_list(self, lane, list)
    }

    /// The op, with its type erased.
    pub fn op(&self) -> &dyn AnyOp {
        &*self.op
    }

    /// The same as a host call, with the options set once.
    pub fn host_call(&self, lane: &Lane) -> Result<HostCall> {
        self.op.host_call(self, lane)
    }

    /// All the tensors that a call on `input` reads, in the order that a host call takes them.
    pub fn inputs<'a>(&'a self, input: &'a HostTensor) -> Vec<&'a HostTensor> {
        [input]
            .into_iter()
            .chain(&self.second)
            .chain(self.with.values().map(Supplied::tensor))
            .collect()
    }

    /// The tensors of [`Self::with`] on the device, in their order.
    pub(crate) fn uploaded(&self, client: &Client) -> &[TensorHandle] {
        self.with_uploaded
            .get_or_init(|| self.with.values().map(|it| it.tensor().upload(client)).collect())
    }

    /// The outputs for `input`, by the lane's way of calling: new ones, or `given` as they are left.
    pub fn results(
        &self,
        lane: &Lane,
        input: &HostTensor,
        given: Option<(&[HostTensor], InitFrom)>,
    ) -> anyhow::Result<Vec<HostTensor>> {
        if lane.host {
            return Ok(host::eval_guarded(&self.host_call(lane)?, &self.inputs(input), given)?);
        }
        let client = &lane.client;
        let uploaded: Vec<_> =
            given.iter().flat_map(|it| it.0).map(|it| it.upload(client)).collect();
        let target = match given {
            None => Target::New,
            Some((_, InitFrom::Identity)) => Target::Into(&uploaded),
            Some((_, InitFrom::Cell)) => Target::Onto(&uploaded),
        };
        let outputs = self.run(lane, &input.upload(client), target)?;
        outputs.iter().map(|output| HostTensor::download(client, output)).collect()
    }

    /// Calls the public API on a stream of `batches`.
    pub fn run_stream(&self, lane: &Lane, batches: &[TensorHandle]) -> Result<Vec<TensorHandle>> {
        self.op.stream(self, lane, batches)
    }

    /// Views of `whole` that start at these shares, in 256ths, of the first reduced axis.
    pub fn batches(&self, whole: &TensorHandle, shares: &[u8]) -> Vec<TensorHandle> {
        let axis = self.reduced(whole.shape().len()).iter().position(|&reduced| reduced);
        let Some(axis) = axis else { return vec![whole.clone()] };
        let len = whole.shape()[axis];
        let mut cuts: Vec<_> =
            shares.iter().map(|&share| len * usize::from(share) / 256).chain([0, len]).collect();
        cuts.sort_unstable();
        let batch = |range: &[usize]| {
            let mut shape = whole.shape().clone();
            shape[axis] = range[1] - range[0];
            let skipped = if shape.contains(&0) { 0 } else { range[0] * whole.strides()[axis] };
            let handle = whole.handle.clone().offset_start((skipped * whole.dtype.size()) as u64);
            TensorHandle::new(handle, shape, whole.strides().clone(), whole.dtype)
        };
        cuts.windows(2).map(batch).collect()
    }

    /// Whether the outputs have a list of results along the reduced axis.
    pub fn gives_lists(&self) -> bool {
        self.name == "top_k" || self.offsets.is_some()
    }

    /// The plan for `hardware`, made with no device. With a `grad`, it is the backward pass's.
    pub fn plan(
        &self,
        hardware: &Hardware,
        input: &View,
        outputs: Option<&[View]>,
        init: InitFrom,
    ) -> Result<Plan> {
        if ROW_OPS.contains(&&*self.name) {
            return Stage::all(self)
                .pop()
                .expect("it has a forward pass")
                .plan(self, hardware, input);
        }
        let measured = |offsets: &Vec<i64>| {
            let extent = Some(Extent::of(offsets)?);
            Ok::<_, Error>(Segmented { offsets: View::dense(dtype::U32, &[offsets.len()]), extent })
        };
        let segments = self.offsets.as_ref().map(measured).transpose()?;
        let second = self.second.iter().map(|second| &second.view);
        let inputs: Vec<_> = [input].into_iter().chain(second).cloned().collect();
        let problem = Problem {
            axes: self.axes.as_deref(),
            drop_axes: self.drop_axes,
            types: TypeChoice { output: self.output_type, ..TypeChoice::default() },
            outputs,
            init,
            segments: segments.as_ref(),
            batch_invariant: self.batch_invariant,
            scan: self.args.scan_mode(),
            ..Problem::new(&*self.op, &inputs)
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

    pub(crate) fn uploaded_second(&self, client: &Client) -> Option<&TensorHandle> {
        self.second.as_ref().map(|second| self.uploaded.get_or_init(|| second.upload(client)))
    }

    pub(crate) fn segments(&self, lane: &Lane) -> Result<Option<&Segments>> {
        let Some(offsets) = &self.offsets else { return Ok(None) };
        let segments = match self.segments.get() {
            Some(segments) => segments.clone(),
            None if lane.host => Segments::new(offsets)?,
            None => Segments::from_host(&lane.client, offsets)?,
        };
        Ok(Some(self.segments.get_or_init(|| segments)))
    }

    fn configure<F: Reducer>(&self, lane: &Lane, op: F) -> Result<Reduction<F>> {
        let mut reduction = lane.adapt(reduce(op).strategy(self.strategy));
        if let Some(segments) = self.segments(lane)? {
            reduction = reduction.segments(segments);
        }
        reduction = match self.list {
            Some(ListMode::Together) => reduction.together(),
            Some(ListMode::Each) => reduction.each(),
            None => reduction,
        };
        if self.batch_invariant {
            reduction = reduction.batch_invariant();
        }
        if let Some(axes) = &self.axes {
            reduction = reduction.axes(axes.iter().copied());
        }
        if let Some(dtype) = self.output_type {
            reduction = reduction.output_type(dtype);
        }
        Ok(if self.drop_axes { reduction.drop_axes() } else { reduction })
    }
}

pub(crate) trait Callable: AnyOp + Send + Sync {
    fn call(
        &self,
        request: &Request,
        lane: &Lane,
        input: &TensorHandle,
        target: Target,
    ) -> Result<Vec<TensorHandle>>;

    fn stream(
        &self,
        request: &Request,
        lane: &Lane,
        batches: &[TensorHandle],
    ) -> Result<Vec<TensorHandle>>;

    fn call_list(&self, _: &Request, _: &Lane, _: &[TensorHandle]) -> Result<Vec<TensorHandle>> {
        Err(Error::Unsupported { op: self.type_name(), what: "run over a list" })
    }

    /// A build with no `cpu` back end has no host calls.
    fn host_call(&self, _: &Request, _: &Lane) -> Result<HostCall> {
        Err(Error::Unsupported { op: self.type_name(), what: "be a host call in this build" })
    }
}

pub(crate) fn listed<Results: Arity>(results: Results::Of<TensorHandle>) -> Vec<TensorHandle> {
    let mut outputs = Vec::new();
    Results::scatter(results, &mut |output| outputs.push(output));
    outputs
}

impl<F: Reducer + Clone + Send + Sync + 'static> Callable for F {
    #[cfg(feature = "cpu")]
    fn host_call(&self, request: &Request, lane: &Lane) -> Result<HostCall> {
        let reduction = request.configure(lane, self.clone())?;
        Ok(Box::new(move |inputs, given| match given {
            None => reduction.eval(inputs),
            Some((outputs, InitFrom::Identity)) => {
                reduction.eval_into(inputs, outputs).map(|()| vec![])
            }
            Some((outputs, InitFrom::Cell)) => {
                reduction.eval_onto(inputs, outputs).map(|()| vec![])
            }
        }))
    }

    fn call_list(
        &self,
        request: &Request,
        lane: &Lane,
        list: &[TensorHandle],
    ) -> Result<Vec<TensorHandle>> {
        request.configure(lane, self.clone())?.run(&lane.client, list).map(listed::<F::Results>)
    }

    fn stream(
        &self,
        request: &Request,
        lane: &Lane,
        batches: &[TensorHandle],
    ) -> Result<Vec<TensorHandle>> {
        let mut stream = request.configure(lane, self.clone())?.stream();
        batches.iter().try_for_each(|batch| stream.push(&lane.client, batch))?;
        stream.finish(&lane.client).map(listed::<F::Results>)
    }

    fn call(
        &self,
        request: &Request,
        lane: &Lane,
        input: &TensorHandle,
        target: Target,
    ) -> Result<Vec<TensorHandle>> {
        let (reduction, client) = (request.configure(lane, self.clone())?, &lane.client);
        let input = Vec::from_iter([input].into_iter().chain(request.uploaded_second(client)));
        let (Target::Into(given) | Target::Onto(given)) = target else {
            return reduction.run(client, input).map(listed::<F::Results>);
        };
        let mut each = given.iter();
        let outputs = F::Results::gather(&mut || each.next().expect("a tensor for each output"));
        match target {
            Target::Onto(_) => reduction.accumulate_into(client, input, outputs)?,
            _ => reduction.run_into(client, input, outputs)?,
        }
        Ok(given.to_vec())
    }
}
