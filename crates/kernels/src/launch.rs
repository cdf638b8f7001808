//! Checking, allocating and launching one call, with the op's type erased.

use cubecl::client::Client;
use cubecl::server::Handle;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::op::AnyOp;
use cubefold_reduce::plan::{BufferId, Hardware, Plan, Problem, Strategy, TypeChoice, View, plan};
use cubefold_reduce::{Error, Operand, Result};
use cubefold_tile::InitFrom;
use smallvec::SmallVec;

use crate::{kernel, tensor};

/// No back end can bind an empty buffer, so none is smaller than the widest vector.
const LEAST_BYTES: usize = 128;

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub axes: Option<SmallVec<[isize; 6]>>,
    pub drop_axes: bool,
    pub types: TypeChoice,
    pub strategy: Strategy,
    pub hardware: Option<Hardware>,
}

pub(crate) struct Call<'a> {
    pub client: &'a Client,
    pub op: &'a dyn AnyOp,
    pub options: &'a Options,
    pub inputs: &'a [&'a TensorHandle],
    pub outputs: Option<&'a [&'a TensorHandle]>,
    pub init: InitFrom,
}

#[derive(Default)]
struct Located {
    buffers: SmallVec<[Handle; 2]>,
    views: SmallVec<[View; 2]>,
}

impl Located {
    fn new(
        client: &Client,
        tensors: &[&TensorHandle],
        operand: fn(usize) -> Operand,
    ) -> Result<Self> {
        let located =
            tensors.iter().enumerate().map(|(at, it)| tensor::locate(client, it, operand(at)));
        let (buffers, views) = located.collect::<Result<_>>()?;
        Ok(Self { buffers, views })
    }

    fn iter(
        &self,
        operand: fn(usize) -> Operand,
    ) -> impl Iterator<Item = (Operand, (&Handle, &View))> {
        (0..).map(operand).zip(self.buffers.iter().zip(&self.views))
    }
}

impl Call<'_> {
    pub fn plan(&self) -> Result<Plan> {
        self.prepare().map(|(plan, ..)| plan)
    }

    /// Runs the call, and returns the outputs that it allocated.
    pub fn run(&self) -> Result<SmallVec<[TensorHandle; 2]>> {
        let client = self.client;
        let (plan, mut inputs, mut outputs) = self.prepare()?;
        let mut allocated = SmallVec::new();
        if self.outputs.is_none() {
            for view in &plan.outputs {
                let buffer = client.empty(view.buffer_len * view.dtype.size());
                allocated.push(TensorHandle::new(
                    buffer.clone(),
                    view.shape.clone(),
                    view.strides.clone(),
                    view.dtype,
                ));
                outputs.buffers.push(buffer);
            }
        }
        for (buffer, view) in inputs.buffers.iter_mut().zip(&inputs.views) {
            if view.end() == 0 {
                *buffer = client.empty(LEAST_BYTES);
            }
        }
        let scratch: SmallVec<[_; 4]> =
            plan.scratch.iter().map(|&bytes| client.empty(bytes)).collect();
        for pass in &plan.passes {
            let buffers = pass.buffers.iter().map(|&buffer| match buffer {
                BufferId::Input(at) => &inputs.buffers[at],
                BufferId::Output(at) => &outputs.buffers[at],
                BufferId::Scratch(at) => &scratch[at],
            });
            // SAFETY: the planner made this pass for this device, and for views that it checked
            // against these very buffers; the others were allocated at the sizes that it gave.
            unsafe { kernel::launch(client, &plan, pass, buffers) };
        }
        Ok(allocated)
    }

    fn prepare(&self) -> Result<(Plan, Located, Located)> {
        let Self { client, op, options, init, .. } = *self;
        let inputs = Located::new(client, self.inputs, Operand::Input)?;
        let outputs = Located::new(client, self.outputs.unwrap_or_default(), Operand::Output)?;
        let problem = Problem {
            op,
            inputs: &inputs.views,
            axes: options.axes.as_deref(),
            drop_axes: options.drop_axes,
            types: options.types,
            outputs: self.outputs.map(|_| &outputs.views[..]),
            init,
        };
        let hardware = options.hardware.unwrap_or_else(|| crate::hardware(client));
        let plan = plan(&problem, &hardware, &options.strategy)?;

        for (at, (operand, output)) in outputs.iter(Operand::Output).enumerate() {
            let mut others =
                inputs.iter(Operand::Input).chain(outputs.iter(Operand::Output).take(at));
            if let Some((other, _)) = others.find(|&(_, other)| tensor::overlap(output, other)) {
                return Err(Error::Overlap { operand, other });
            }
        }
        Ok((plan, inputs, outputs))
    }
}
