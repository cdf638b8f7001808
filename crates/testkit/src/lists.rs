//! A fold over a list of tensors, checked against the reference.

use anyhow::{Context, Result, ensure};
use cubecl::ir::ElemType;
use cubefold_kernels::{Error, Hardware, Plan};
use cubefold_reduce::plan::{ListMode, Problem, plan};

use crate::case::hash;
use crate::host;
use crate::lane::Lane;
use crate::ops::{Args, Request};
use crate::reference;
use crate::tensor::HostTensor;
use crate::trial::{Data, Layout, Trial};

/// Of ranks 0 to 4, on both sides of a vector, a tile and a piece. The last two are empty.
const SHAPES: [&[usize]; 14] = [
    &[],
    &[1],
    &[3],
    &[16],
    &[129],
    &[2500],
    &[7, 5],
    &[3, 64],
    &[40, 2],
    &[2, 1100],
    &[2, 3, 17],
    &[3, 2, 4, 5],
    &[0],
    &[4, 0, 2],
];

/// An op and a list.
pub struct ListTrial {
    pub request: Request,
    pub tensors: Vec<HostTensor>,
    op: &'static str,
    data: Data,
}

impl ListTrial {
    /// An empty list, whose elements will be like `data`.
    pub fn new(op: &'static str, mode: ListMode, data: Data) -> Self {
        let args = Args { correction: Some(1.0), ..Args::default() };
        let mut request = Request::new(op, args).expect("trials name known ops");
        request.list = Some(mode);
        Self { request, tensors: Vec::new(), op, data }
    }

    /// With one more tensor, whose gaps are poisoned.
    pub fn with(mut self, dtype: ElemType, shape: &[usize], layout: Layout) -> Self {
        let (data, seed) = (self.data, self.tensors.len() as u32);
        let trial = Trial { layout, data, seed, ..Trial::dense(self.op, dtype, shape, &[]) };
        self.tensors.push(trial.input());
        self
    }

    /// With `count` more tensors of seeded shapes and `dtypes`. Half are dense, and the others are
    /// offset, permuted, padded or broadcast. Some are empty, unless the op would refuse that.
    pub fn with_random(mut self, count: usize, dtypes: &[ElemType], seed: u32) -> Self {
        let selects = self.op.contains("min") || self.op.contains("max");
        let may_be_empty = !selects || self.request.list == Some(ListMode::Together);
        let mut rolls = 0..;
        let mut roll = |end: usize| hash(rolls.next().unwrap_or(0), seed) as usize % end;
        for _ in 0..count {
            let shape = SHAPES[roll(SHAPES.len() - if may_be_empty { 0 } else { 2 })];
            let mut layout = Layout::default();
            if roll(2) == 0 {
                let axis = |_| (roll(3) as u8, roll(3), [1, 1, 1, 2, 0][roll(5)]);
                layout.axes = shape.iter().map(axis).collect();
                layout.offset = roll(6);
            }
            self = self.with(dtypes[roll(dtypes.len())], shape, layout);
        }
        self
    }

    /// Plans it, with no device.
    pub fn plan(&self, hardware: &Hardware) -> Result<Plan, Error> {
        let views: Vec<_> = self.tensors.iter().map(|tensor| tensor.view.clone()).collect();
        let problem =
            Problem { list: self.request.list, ..Problem::new(self.request.op(), &views) };
        plan(&problem, hardware, &self.request.strategy)
    }

    /// The outputs, by the lane's way of calling.
    pub fn run(&self, lane: &Lane) -> Result<Vec<HostTensor>> {
        if lane.host {
            let inputs: Vec<_> = self.tensors.iter().collect();
            return Ok(host::eval_guarded(&self.request.host_call(lane)?, &inputs, None)?);
        }
        let list: Vec<_> = self.tensors.iter().map(|tensor| tensor.upload(&lane.client)).collect();
        let outputs = self.request.run_list(lane, &list)?;
        outputs.iter().map(|output| HostTensor::download(&lane.client, output)).collect()
    }

    pub fn check(&self, outputs: &[HostTensor]) -> Result<()> {
        let cells: Vec<&[HostTensor]> = match self.request.list {
            Some(ListMode::Each) => self.tensors.chunks(1).collect(),
            _ => vec![&self.tensors],
        };
        ensure!(outputs.iter().all(|it| it.view.shape[..] == [cells.len()]), "a shape is wrong");
        let mut results: Vec<_> = outputs.iter().map(HostTensor::elements).collect();
        for (number, cell) in cells.into_iter().enumerate() {
            let elements: Vec<_> = cell.iter().flat_map(HostTensor::elements).collect();
            let dtype = cell.first().map_or(outputs[0].view.dtype, |tensor| tensor.view.dtype);
            for (at, want) in reference::cell(&self.request, dtype, &elements).iter().enumerate() {
                let got = results[at].next().context("an output is too short")?;
                let right = want.admits(got, outputs[at].view.dtype);
                ensure!(
                    right,
                    "`{}`: output {at}[{number}] is {got:?}, expected {want:?}",
                    self.op
                );
            }
        }
        Ok(())
    }
}
