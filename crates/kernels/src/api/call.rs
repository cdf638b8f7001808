//! Checking and planning one call, with the op's type erased.

use cubecl::client::Client;
use cubecl::server::Handle;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::op::AnyOp;
use cubefold_reduce::plan::{Carried, ListMode, ScanMode};
use cubefold_reduce::plan::{Hardware, Plan, Problem, Segmented, Strategy, TypeChoice, View, plan};
use cubefold_reduce::{Error, Operand, Result};
use cubefold_tile::InitFrom;
use smallvec::SmallVec;

use crate::api::segments::Segments;
use crate::backend::hardware::hardware;
use crate::exec::launch::{Buffers, LEAST_BYTES, Tensors, execute};
use crate::exec::tensor;

#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Options {
    pub axes: Option<SmallVec<[isize; 6]>>,
    pub drop_axes: bool,
    pub types: TypeChoice,
    pub strategy: Strategy,
    pub hardware: Option<Hardware>,
    pub segments: Option<Segments>,
    pub list: Option<ListMode>,
    pub first_index: usize,
    pub batch_invariant: bool,
    pub scan: Option<ScanMode>,
}

impl Options {
    pub fn hardware(&self, client: &Client) -> Hardware {
        self.hardware.unwrap_or_else(|| hardware(client))
    }

    /// The problem that these options make of `op` and its operands, wherever those are.
    pub fn problem<'a>(
        &'a self,
        op: &'a dyn AnyOp,
        inputs: &'a [View],
        outputs: Option<&'a [View]>,
        segments: Option<&'a Segmented>,
    ) -> Problem<'a> {
        Problem {
            axes: self.axes.as_deref(),
            drop_axes: self.drop_axes,
            types: self.types,
            outputs,
            segments,
            list: self.list,
            first_index: self.first_index,
            batch_invariant: self.batch_invariant,
            scan: self.scan,
            ..Problem::new(op, inputs)
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    pub client: &'a Client,
    pub op: &'a dyn AnyOp,
    pub options: &'a Options,
    pub inputs: &'a [&'a TensorHandle],
    pub outputs: Option<&'a [&'a TensorHandle]>,
    pub init: InitFrom,
    pub partial: bool,
    /// The states that a scan goes on from. The caller adds their buffers to the inputs'.
    pub carried: Option<Carried<'a>>,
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

impl<'a> Call<'a> {
    /// A call that allocates its outputs.
    pub fn new(
        client: &'a Client,
        op: &'a dyn AnyOp,
        options: &'a Options,
        inputs: &'a [&'a TensorHandle],
    ) -> Self {
        Self {
            client,
            op,
            options,
            inputs,
            outputs: None,
            init: InitFrom::Identity,
            partial: false,
            carried: None,
        }
    }

    /// Runs the call, and returns the outputs that it allocated.
    pub fn run(&self) -> Result<Tensors> {
        let (plan, buffers) = self.prepare()?;
        // SAFETY: `prepare` planned for this device, and for the views of these very buffers.
        Ok(unsafe { execute(self.client, &plan, buffers) })
    }

    pub fn prepare(&self) -> Result<(Plan, Buffers)> {
        let Self { client, op, options, init, partial, .. } = *self;
        let mut inputs = Located::new(client, self.inputs, Operand::Input)?;
        let outputs = Located::new(client, self.outputs.unwrap_or_default(), Operand::Output)?;
        let offsets =
            options.segments.as_ref().map(|segments| segments.locate(client)).transpose()?;
        let given = self.outputs.map(|_| &outputs.views[..]);
        let segments = offsets.as_ref().map(|(_, segmented)| segmented);
        let problem = Problem {
            init,
            partial,
            carried: self.carried,
            in_place: std::array::from_fn(|at| {
                let (_, input) = inputs.iter(Operand::Input).nth(at)?;
                let mut outputs = outputs.iter(Operand::Output);
                outputs.position(|(_, output)| tensor::same(output, input)).map(|at| at as u8)
            }),
            ..options.problem(op, &inputs.views, given, segments)
        };
        let plan = plan(&problem, &options.hardware(client), &options.strategy)?;

        for (at, (operand, output)) in outputs.iter(Operand::Output).enumerate() {
            let offsets = offsets
                .iter()
                .map(|(buffer, Segmented { offsets, .. })| (Operand::Offsets, (buffer, offsets)));
            let mut others = inputs
                .iter(Operand::Input)
                .zip(plan.in_place)
                .filter_map(|(input, output)| (output != Some(at as u8)).then_some(input))
                .chain(offsets)
                .chain(outputs.iter(Operand::Output).take(at));
            if let Some((other, _)) = others.find(|&(_, other)| tensor::overlap(output, other)) {
                return Err(Error::Overlap { operand, other });
            }
        }
        for (buffer, view) in inputs.buffers.iter_mut().zip(&inputs.views) {
            if view.end() == 0 {
                *buffer = client.empty(LEAST_BYTES);
            }
        }
        let offsets = offsets.map(|(buffer, _)| buffer);
        Ok((plan, Buffers { inputs: inputs.buffers, outputs: outputs.buffers, offsets }))
    }
}
