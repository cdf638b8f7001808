//! The cubek-reduce peer: it serves [`protocol`](crate::protocol) on standard input and output.

use std::path::Path;

use anyhow::{Context, Result, bail};
use cubecl::config::autotune::AutotuneLevel;
use cubefold_kernels::prelude::*;
use cubefold_testkit::ops::Request;
use cubefold_testkit::reference;
use cubefold_testkit::tensor::HostTensor;
use cubek_reduce::components::instructions::ReduceOperationConfig as Operation;
use cubek_reduce::launch::{RoutineStrategy, VectorizationStrategy};
use cubek_reduce::routines::BlueprintStrategy::Inferred;
use cubek_reduce::routines::{cube::CubeStrategy, plane::PlaneStrategy, unit::UnitStrategy};
use cubek_reduce::{ReduceStrategy, ReduceWithIndicesDtypes};

use crate::clock::turn;
use crate::protocol::Job;
use crate::workload::Rotation;

/// Its top-k unrolls a list of k slots, and with many more it does not finish.
const MOST_SLOTS: usize = 256;

pub fn serve(client: &Client, input_file: &Path) -> Result<()> {
    let mut loaded = None;
    for line in std::io::stdin().lines() {
        match answer(client, input_file, &mut loaded, &line?) {
            Ok(reply) => println!("ok {reply}"),
            Err(error) => {
                println!("{}", format!("{error:#}").lines().next().unwrap_or("it failed"))
            }
        }
    }
    Ok(())
}

fn answer(
    client: &Client,
    input_file: &Path,
    loaded: &mut Option<Loaded>,
    line: &str,
) -> Result<String> {
    let (verb, rest) = line.split_once(' ').context("a request has two words")?;
    if verb == "case" {
        *loaded = Loaded::new(client, rest.parse()?, input_file)?;
        return Ok(loaded.as_ref().map_or(0, |loaded| loaded.ways.len()).to_string());
    }
    let (loaded, way) = (loaded.as_mut().context("no case is loaded")?, rest.parse()?);
    if verb == "check" {
        return loaded.check(client, way).map(|()| String::new());
    }
    let samples = turn(client, || loaded.call(client, way).map(drop))?;
    Ok(samples.iter().map(f64::to_string).collect::<Vec<_>>().join(" "))
}

enum Way {
    Reduce(ReduceStrategy),
    /// Its one-launch sum of a whole tensor, with this many cubes.
    SharedSum(u32),
}

/// Neighbouring axes that are both kept or both reduced, merged where their strides allow.
struct MergedAxis {
    len: usize,
    stride: usize,
    reduced: bool,
}

struct Loaded {
    job: Job,
    operation: Operation,
    axes: Vec<MergedAxis>,
    input: HostTensor,
    rotation: Rotation,
    ways: Vec<Way>,
}

impl Loaded {
    fn new(client: &Client, job: Job, input_file: &Path) -> Result<Option<Self>> {
        let k = job.args.k.unwrap_or(0) as usize;
        let operation = match job.op.as_str() {
            _ if job.args.skip_nan || job.args.largest == Some(false) => return Ok(None),
            _ if job.offsets > 0 => return Ok(None),
            "top_k" if (1..=MOST_SLOTS).contains(&k) => Operation::TopK(k),
            "sum" => Operation::Sum,
            "prod" => Operation::Prod,
            "mean" => Operation::Mean,
            "min" | "min_with_index" => Operation::Min,
            "max" | "max_with_index" => Operation::Max,
            "max_abs" => Operation::MaxAbs,
            "argmin" => Operation::ArgMin,
            "argmax" => Operation::ArgMax,
            "any" => Operation::Any,
            "all" => Operation::All,
            _ => return Ok(None),
        };
        let mut axes = Vec::<MergedAxis>::new();
        for ((&len, &stride), &reduced) in
            job.view.shape.iter().zip(job.view.strides.iter()).zip(&job.reduced)
        {
            match axes.last_mut() {
                Some(last) if last.reduced == reduced && last.stride == stride * len => {
                    *last = MergedAxis { len: last.len * len, stride, reduced }
                }
                _ => axes.push(MergedAxis { len, stride, reduced }),
            }
        }
        let mut ways = Vec::new();
        for parallel_output_vectorization in [false, true] {
            let routines = [
                RoutineStrategy::Unit(Inferred(UnitStrategy)),
                RoutineStrategy::Plane(Inferred(PlaneStrategy { independent: true })),
                RoutineStrategy::Plane(Inferred(PlaneStrategy { independent: false })),
                RoutineStrategy::Cube(Inferred(CubeStrategy { use_planes: true })),
                RoutineStrategy::Cube(Inferred(CubeStrategy { use_planes: false })),
            ];
            let vectorization = VectorizationStrategy { parallel_output_vectorization };
            ways.extend(routines.map(|routine| {
                Way::Reduce(ReduceStrategy {
                    routine,
                    vectorization,
                    autotune_level: AutotuneLevel::Full,
                })
            }));
        }
        if job.op == "sum" && axes.iter().all(|axis| axis.reduced) {
            ways.extend([8, 128, 1024].map(Way::SharedSum));
        }
        let input = HostTensor { view: job.view.clone(), bytes: std::fs::read(input_file)? };
        Ok(Some(Self {
            rotation: Rotation::new(client, &input),
            job,
            operation,
            axes,
            input,
            ways,
        }))
    }

    /// One launch for each merged axis that is reduced, the innermost first.
    fn call(&mut self, client: &Client, way: usize) -> Result<Vec<TensorHandle>> {
        let dtype = self.job.view.dtype;
        let mut shape: Vec<_> = self.axes.iter().map(|axis| axis.len).collect();
        let strides: Vec<_> = self.axes.iter().map(|axis| axis.stride).collect();
        let mut tensor =
            TensorHandle::new(self.rotation.turn().handle.clone(), shape.clone(), strides, dtype);
        let dense = |shape: &[usize], dtype: cubecl::ir::ElemType| {
            TensorHandle::new_contiguous(
                shape,
                client.empty(shape.iter().product::<usize>() * dtype.size()),
                dtype,
            )
        };
        let strategy = match &self.ways[way] {
            Way::Reduce(strategy) => strategy,
            &Way::SharedSum(cubes) => {
                let total = TensorHandle::new_contiguous(
                    [1],
                    client.create_from_slice(&[0; 8][..dtype.size()]),
                    dtype,
                );
                cubek_reduce::shared_sum(
                    client,
                    tensor.binding(),
                    total.clone().binding(),
                    cubes,
                    dtype,
                )?;
                return Ok(vec![total]);
            }
        };
        let flags_or_indices = ["argmin", "argmax", "any", "all"].contains(&self.job.op.as_str());
        let dtypes = self.operation.precision(dtype, flags_or_indices.then_some(dtype::U32));
        for axis in (0..shape.len()).rev().filter(|&axis| self.axes[axis].reduced) {
            shape[axis] = self.job.args.k.unwrap_or(1) as usize;
            let output = dense(&shape, dtypes.output);
            if tensor.dtype != dtype {
                bail!("it reduces one axis only for this op");
            } else if self.job.op.ends_with("_with_index") || self.job.op == "top_k" {
                let indices = dense(&shape, dtype::U32);
                let dtypes = ReduceWithIndicesDtypes {
                    input: dtype,
                    values: dtypes.output,
                    indices: dtype::U32,
                    accumulation: dtypes.accumulation,
                };
                let (values, at) = (output.clone().binding(), indices.clone().binding());
                cubek_reduce::reduce_with_indices(
                    client,
                    tensor.binding(),
                    values,
                    at,
                    axis,
                    strategy.clone(),
                    self.operation,
                    dtypes,
                )?;
                return Ok(vec![output, indices]);
            }
            cubek_reduce::reduce(
                client,
                tensor.binding(),
                output.clone().binding(),
                axis,
                strategy.clone(),
                self.operation,
                dtypes,
            )?;
            tensor = output;
        }
        Ok(vec![tensor])
    }

    fn check(&mut self, client: &Client, way: usize) -> Result<()> {
        let mut request = Request::new(&self.job.op, self.job.args)?;
        request.axes = Some(
            (0..)
                .zip(&self.job.reduced)
                .filter(|(_, reduced)| **reduced)
                .map(|(axis, _)| axis)
                .collect(),
        );
        let outputs = self.call(client, way)?;
        let outputs = outputs.iter().map(|output| HostTensor::download(client, output));
        reference::check(&request, &self.input, None, &outputs.collect::<Result<Vec<_>>>()?)
            .context("its result is wrong")
    }
}
