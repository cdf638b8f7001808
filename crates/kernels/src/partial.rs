//! A reduction that stopped before its finish.

use std::marker::PhantomData;
use std::ops::Range;

use cubecl::client::Client;
use cubecl::server::{Handle, ReduceOperation};
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::op::{Arity, Method, Types};
use cubefold_reduce::plan::{Hardware, States, View};
use cubefold_reduce::{Error, Operand, Result, dtype};
use cubefold_tile::Monoid;
use smallvec::SmallVec;

use crate::launch::{Buffers, Call, Tensors, execute};
use crate::reduction::shaped;
use crate::shortlist::Shortlist;
use crate::{host, tensor};

/// The state of a reduction over some of its elements, on a device; see
/// [`Reduction::partial`](crate::Reduction::partial).
#[derive(Debug)]
pub struct Partial<Results> {
    kind: Kind,
    tensors: Tensors,
    elements: Range<usize>,
    /// What the caller said to assume of the device that holds it.
    hardware: Option<Hardware>,
    results: PhantomData<Results>,
}

#[derive(Clone, Debug)]
enum Kind {
    Fold(Box<States>),
    Select(Box<Shortlist>),
}

impl<Results: Arity> Partial<Results> {
    pub(crate) fn of(call: Call) -> Result<Self> {
        let input = call.inputs.first().map_or(dtype::F32, |input| input.dtype);
        let types = Types { input, accumulator: None, output: None, index: dtype::U32 };
        let (kind, tensors, count) = match call.op.describe(&types) {
            Ok((signature, Method::Select(selection))) => {
                let (shortlist, tensors, count) = Shortlist::of(&call, signature.name, selection)?;
                (Kind::Select(Box::new(shortlist)), tensors, count)
            }
            _ => {
                let (mut plan, buffers) = Call { partial: true, ..call }.prepare()?;
                // SAFETY: `prepare` planned for this device, and for the views of these buffers.
                let tensors = unsafe { execute(call.client, &plan, buffers) };
                let (states, count) = plan.states.take().expect("a partial plan has states");
                (Kind::Fold(states), tensors, count)
            }
        };
        let (first, hardware) = (call.options.first_index, call.options.hardware);
        Ok(Self { kind, tensors, elements: first..first + count, hardware, results: PhantomData })
    }

    /// The indices of the elements that each cell has seen.
    pub fn elements(&self) -> Range<usize> {
        self.elements.clone()
    }

    /// The state, as row-major tensors; `docs/streaming.md` gives their layout.
    ///
    /// It may change between releases, so it is not a storage format.
    pub fn tensors(&self) -> &[TensorHandle] {
        &self.tensors
    }

    /// A state of the same reduction, from the [`Self::tensors`] and [`Self::elements`] of another.
    ///
    /// Merging into it overwrites the tensors.
    pub fn with_tensors(&self, tensors: &[TensorHandle], elements: Range<usize>) -> Result<Self> {
        let elements = elements.start..elements.end.max(elements.start);
        let (kind, tensors) = (self.kind.clone(), tensors.iter().cloned().collect());
        let partial = Self { kind, tensors, elements, hardware: None, results: PhantomData };
        let views = partial.views();
        let fits = |(tensor, view): (&TensorHandle, &View)| {
            (tensor.dtype, tensor.shape(), tensor.strides())
                == (view.dtype, &view.shape, &view.strides)
        };
        if partial.tensors.len() != views.len() || !partial.tensors.iter().zip(&views).all(fits) {
            return Err(Error::StateMismatch { what: "tensors' number, types, shapes or strides" });
        }
        Ok(partial)
    }

    /// A copy on the device of `to`, made by CubeCL's own transfer.
    pub fn to_client(&self, from: &Client, to: &Client) -> Result<Self> {
        let direct = from.has_device_transport() && from.name() == to.name();
        let moved =
            self.tensors.iter().zip(self.buffers(from, Operand::Input)?).map(|(tensor, buffer)| {
                let moved = match tensor.shape().contains(&0) {
                    true => to.empty(0),
                    false if direct => from.clone().to_client(buffer, to, tensor.dtype),
                    // CubeCL 0.11's own way through the host panics on a size that a device pads.
                    false => to.create(host::read(from, buffer)?),
                };
                Ok(TensorHandle::new(
                    moved,
                    tensor.shape().clone(),
                    tensor.strides().clone(),
                    tensor.dtype,
                ))
            });
        self.with_tensors(&moved.collect::<Result<Tensors>>()?, self.elements())
    }

    /// Merges `later` into this state. For an op that gives indices, it must start where this ends.
    pub fn merge(&mut self, client: &Client, later: &Self) -> Result<()> {
        let end = self.end_with(client, later)?;
        match &self.kind {
            Kind::Fold(states) => {
                let plan = states.plan_merge(&self.hardware(client))?;
                let inputs = later.buffers(client, Operand::Input)?;
                let outputs = self.buffers(client, Operand::Output)?;

                for (at, view) in plan.outputs.iter().enumerate() {
                    let read = inputs
                        .iter()
                        .zip(&plan.outputs)
                        .position(|input| tensor::overlap(input, (&outputs[at], view)));
                    if let Some(input) = read {
                        return Err(Error::Overlap {
                            operand: Operand::Output(at),
                            other: Operand::Input(input),
                        });
                    }
                }
                // SAFETY: the plan is for this device, and `buffers` checked both against its views.
                unsafe { execute(client, &plan, Buffers { inputs, outputs, offsets: None }) };
            }
            Kind::Select(shortlist) => {
                self.tensors =
                    shortlist.merge(client, self.hardware, [&self.tensors, &later.tensors])?;
            }
        }
        self.elements.end = end;
        Ok(())
    }

    /// Where this state would end with `later`, if they can merge.
    pub(crate) fn end_with(&self, client: &Client, later: &Self) -> Result<usize> {
        let end = self.elements.end.saturating_add(later.elements.len());
        let ordered = match (&self.kind, &later.kind) {
            (Kind::Fold(states), Kind::Fold(others)) => {
                states.check_alike(others)?;
                states.check_reach(end, &self.hardware(client))?;
                states.signature().needs_positions
            }
            (Kind::Select(shortlist), Kind::Select(other)) => {
                shortlist.check_alike(other).map(|()| true)?
            }
            _ => return Err(Error::StateMismatch { what: "ops" }),
        };
        if ordered && later.elements.start != self.elements.end {
            return Err(Error::OutOfOrder {
                expected: self.elements.end,
                got: later.elements.start,
            });
        }
        Ok(end)
    }

    /// Adds up the states of all `devices` by CubeCL's all-reduce. Each of them must make this
    /// call, with the number of `elements` in them all.
    ///
    /// It is for an op whose state is one sum, on a runtime that has collectives, such as CUDA's NCCL.
    pub fn all_reduce(
        &mut self,
        client: &Client,
        devices: &[cubecl::device::DeviceId],
        elements: usize,
    ) -> Result<()> {
        let states = match &self.kind {
            Kind::Fold(states) if states.monoid() == Some(Monoid::Sum) => states,
            _ => {
                return Err(Error::Unsupported {
                    op: self.name(),
                    what: "all-reduce, as its state is not one sum",
                });
            }
        };
        if !client.has_device_transport() {
            return Err(Error::Unsupported {
                op: self.name(),
                what: "all-reduce on a runtime with no collectives",
            });
        }
        states.check_reach(elements, &self.hardware(client))?;
        let (buffer, dtype) =
            (self.buffers(client, Operand::Output)?.remove(0), self.tensors[0].dtype);
        client.clone().all_reduce(
            buffer.clone(),
            buffer,
            dtype,
            devices.into(),
            ReduceOperation::Sum,
        );
        client.sync_collective();
        self.elements = 0..elements;
        Ok(())
    }

    /// The results, in new tensors. The state can go on merging.
    pub fn finish(&self, client: &Client) -> Result<Results::Of<TensorHandle>> {
        let tensors = match &self.kind {
            Kind::Fold(states) => {
                let plan = states.plan_finish(&self.hardware(client), self.elements.len())?;
                let inputs = self.buffers(client, Operand::Input)?;
                // SAFETY: the plan is for this device, and `buffers` checked the states' views.
                unsafe { execute(client, &plan, Buffers { inputs, ..Buffers::default() }) }
            }
            Kind::Select(shortlist) => {
                shortlist.finish(client, self.hardware, &self.tensors, self.elements.end)?
            }
        };
        Ok(shaped::<Results>(tensors))
    }

    fn name(&self) -> &'static str {
        match &self.kind {
            Kind::Fold(states) => states.signature().name,
            Kind::Select(shortlist) => shortlist.name,
        }
    }

    fn hardware(&self, client: &Client) -> Hardware {
        self.hardware.unwrap_or_else(|| crate::hardware(client))
    }

    fn views(&self) -> SmallVec<[View; 2]> {
        match &self.kind {
            Kind::Fold(states) => states.views(),
            Kind::Select(shortlist) => shortlist.views(self.elements.len()),
        }
    }

    /// The buffer of each tensor, which holds its view from the start.
    fn buffers(
        &self,
        client: &Client,
        operand: fn(usize) -> Operand,
    ) -> Result<SmallVec<[Handle; 2]>> {
        let checked = |(at, tensor): (usize, &TensorHandle)| {
            let (buffer, view) = tensor::locate(client, tensor, operand(at))?;
            view.check(operand(at))?;
            match view.offset {
                0 => Ok(buffer),
                _ => Err(Error::StateMismatch {
                    what: "alignment: a state starts where a device can bind it",
                }),
            }
        };
        self.tensors.iter().enumerate().map(checked).collect()
    }
}
