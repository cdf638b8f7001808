//! A reduction that stopped before its finish.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::OnceLock;

use cubecl::client::Client;
use cubecl::server::{Handle, ReduceOperation};
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::op::{Arity, Method};
use cubefold_reduce::plan::{Carried, Hardware, States, View};
use cubefold_reduce::{Error, Operand, Result};
use cubefold_tile::Monoid;
use smallvec::SmallVec;

use crate::api::call::Call;
use crate::api::operands::shaped;
use crate::api::shortlist::Shortlist;
use crate::api::state_tree::{Merger, Node, buffers};
use crate::api::transfer;
use crate::backend::hardware::hardware;
use crate::backend::ordering::in_order;
use crate::exec::launch::{Buffers, Tensors, execute};

/// The state of a reduction over some of its elements, on a device; see
/// [`Reduction::partial`](crate::Reduction::partial).
///
/// Float states merge as a balanced tree, in whatever order they come, which keeps a sum accurate.
/// So it holds one state for each doubling of the number of merges.
pub struct Partial<Results> {
    kind: Kind,
    /// Never empty. A selection has one.
    nodes: Vec<Node>,
    /// The one state that [`Self::tensors`] gave for several nodes. The caller may write to it, so
    /// it stands for them from then on.
    exposed: OnceLock<Tensors>,
    elements: Range<usize>,
    client: Client,
    /// What the caller said to assume of the device that holds it.
    hardware: Option<Hardware>,
    results: PhantomData<Results>,
}

#[derive(Clone, Debug)]
enum Kind {
    Fold(Box<States>),
    Select(Box<Shortlist>),
}

impl<Results> fmt::Debug for Partial<Results> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut partial = f.debug_struct("Partial");
        partial.field("kind", &self.kind).field("elements", &self.elements).finish_non_exhaustive()
    }
}

impl<Results: Arity> Partial<Results> {
    pub(crate) fn of(call: Call) -> Result<Self> {
        let input = call.inputs.first().map(|input| input.dtype);
        let types = call.options.hardware(call.client).types_for(input.as_slice());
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
        let first = call.options.first_index;
        Ok(Self {
            kind,
            nodes: vec![Node { level: 0, tensors }],
            exposed: OnceLock::new(),
            elements: first..first + count,
            client: call.client.clone(),
            hardware: call.options.hardware,
            results: PhantomData,
        })
    }

    /// The indices of the elements that each cell has seen.
    pub fn elements(&self) -> Range<usize> {
        self.elements.clone()
    }

    /// The state, as row-major tensors; `docs/streaming.md` gives their layout.
    ///
    /// It may change between releases, so it is not a storage format. Ask again after a merge.
    pub fn tensors(&self) -> &[TensorHandle] {
        match &self.nodes[..] {
            [only] => &only.tensors,
            nodes => self.exposed.get_or_init(|| {
                self.total(&self.client, nodes, false).expect("these states have merged before")
            }),
        }
    }

    /// A state of the same reduction, from the [`Self::tensors`] and [`Self::elements`] of another.
    ///
    /// Merging into it may overwrite the tensors. It is an error if they are not of this state's
    /// types and shapes, or if `elements` pass what its index type can count.
    pub fn with_tensors(&self, tensors: &[TensorHandle], elements: Range<usize>) -> Result<Self> {
        let elements = elements.start..elements.end.max(elements.start);
        self.check_reach(&self.client, elements.end)?;
        let views = self.views(elements.len());
        let fits = |(tensor, view): (&TensorHandle, &View)| {
            (tensor.dtype, tensor.shape(), tensor.strides())
                == (view.dtype, &view.shape, &view.strides)
        };
        if tensors.len() != views.len() || !tensors.iter().zip(&views).all(fits) {
            return Err(Error::StateMismatch { what: "tensors' number, types, shapes or strides" });
        }
        let node = Node { level: 0, tensors: tensors.iter().cloned().collect() };
        Ok(Self { elements, ..self.holding(&self.client, vec![node]) })
    }

    /// A copy on the device of `to`, made by CubeCL's own transfer where there is one.
    pub fn to_client(&self, from: &Client, to: &Client) -> Result<Self> {
        self.check_reach(to, self.elements.end)?;
        let moved = |Node { level, tensors }| {
            let pairs = tensors.iter().zip(buffers(from, &tensors, Operand::Input)?);
            let moved = pairs.map(|(tensor, buffer)| transfer::copy(from, tensor, buffer, to));
            Ok(Node { level, tensors: moved.collect::<Result<_>>()? })
        };
        Ok(self.holding(to, self.nodes().into_iter().map(moved).collect::<Result<_>>()?))
    }

    /// Merges `later` into this state. For an op that gives indices or is not commutative, it must
    /// start where this ends.
    ///
    /// # Errors
    ///
    /// A state of another op, shape or type is an [`Error::StateMismatch`], and one that starts
    /// elsewhere is [`Error::OutOfOrder`].
    pub fn merge(&mut self, client: &Client, later: &Self) -> Result<()> {
        self.merge_nodes(client, later, false)
    }

    /// Merges `later` into the `state` of a stream, with no copy, and says where that now ends.
    pub(crate) fn append(state: &mut Option<Self>, client: &Client, later: Self) -> Result<usize> {
        let end = later.elements.end;
        match state {
            Some(state) => state.merge_nodes(client, &later, true)?,
            None => *state = Some(later),
        }
        Ok(end)
    }

    fn merge_nodes(&mut self, client: &Client, later: &Self, owned: bool) -> Result<()> {
        let end = self.end_with(client, later)?;
        let (mut nodes, others) = (self.nodes(), later.nodes());
        match &self.kind {
            Kind::Fold(states) => {
                let merger = Merger::new(client, states, self.hardware(client))?;
                merger.check(&nodes, &others)?;
                merger
                    .in_turn(&others)
                    .into_iter()
                    .try_for_each(|node| merger.insert(&mut nodes, node, owned))?;
            }
            Kind::Select(shortlist) => {
                let lists = [&nodes[0].tensors, &others[0].tensors];
                nodes[0].tensors = shortlist.merge(client, self.assumed(client), lists)?;
            }
        }
        *self = Self { elements: self.elements.start..end, ..self.holding(client, nodes) };
        Ok(())
    }

    /// The state for a scan to go on from, and its buffers, if `later` can follow it.
    pub(crate) fn carried(
        &self,
        client: &Client,
        later: &Self,
    ) -> Result<(Carried<'_>, SmallVec<[Handle; 2]>)> {
        self.end_with(client, later)?;
        let Kind::Fold(states) = &self.kind else { unreachable!("only a fold is scanned") };
        let total = self.total(client, &self.nodes(), false)?;
        let carried = Carried { states, count: self.elements.len() };
        Ok((carried, buffers(client, &total, Operand::Input)?))
    }

    /// Where this state would end with `later`, if they can merge.
    fn end_with(&self, client: &Client, later: &Self) -> Result<usize> {
        let ordered = match (&self.kind, &later.kind) {
            (Kind::Fold(states), Kind::Fold(others)) => {
                states.check_alike(others).map(|()| states.signature().needs_positions)?
            }
            (Kind::Select(shortlist), Kind::Select(other)) => {
                shortlist.check_alike(other).map(|()| true)?
            }
            _ => return Err(Error::StateMismatch { what: "ops" }),
        };
        let (expected, got) = (self.elements.end, later.elements.start);
        let end = expected.saturating_add(later.elements.len());
        self.check_reach(client, end)?;
        if ordered && got != expected { Err(Error::OutOfOrder { expected, got }) } else { Ok(end) }
    }

    /// Adds up the states of all `devices` by CubeCL's all-reduce. Each of them must make this
    /// call, with the number of `elements` in them all.
    ///
    /// It is for an op whose state is plain sums, on a runtime that has collectives, such as CUDA's
    /// NCCL.
    pub fn all_reduce(
        &mut self,
        client: &Client,
        devices: &[cubecl::device::DeviceId],
        elements: usize,
    ) -> Result<()> {
        let unsupported = |what| Err(Error::Unsupported { op: self.name(), what });
        if !matches!(&self.kind, Kind::Fold(states) if states.monoid() == Some(Monoid::Sum)) {
            return unsupported("all-reduce, as its state is not plain sums");
        }
        if !client.has_device_transport() {
            return unsupported("all-reduce on a runtime with no collectives");
        }
        self.check_reach(client, elements)?;
        let tensors = self.total(client, &self.nodes(), true)?;
        for (tensor, buffer) in tensors.iter().zip(buffers(client, &tensors, Operand::Output)?) {
            let state = transfer::trimmed(buffer, tensor);
            in_order(client, [&state], || {
                let (dtype, sum) = (tensor.dtype, ReduceOperation::Sum);
                client.clone().all_reduce(state.clone(), state.clone(), dtype, devices.into(), sum);
                client.sync_collective();
            });
        }
        *self = Self {
            elements: 0..elements,
            ..self.holding(client, vec![Node { level: 0, tensors }])
        };
        Ok(())
    }

    /// The results, in new tensors. The state can go on merging.
    pub fn finish(&self, client: &Client) -> Result<Results::Of<TensorHandle>> {
        let tensors = match &self.kind {
            Kind::Fold(states) => {
                self.check_reach(client, self.elements.end)?;
                let plan = states.plan_finish(&self.hardware(client), self.elements())?;
                let total = self.total(client, &self.nodes(), false)?;
                let inputs = buffers(client, &total, Operand::Input)?;
                // SAFETY: the plan is for this device, and `buffers` checked the states' views.
                unsafe { execute(client, &plan, Buffers { inputs, ..Buffers::default() }) }
            }
            Kind::Select(shortlist) => {
                shortlist.finish(client, self.assumed(client), self.tensors(), self.elements.end)?
            }
        };
        Ok(shaped::<Results>(tensors))
    }

    /// This state as one node, which is cheaper to finish or to send.
    pub(crate) fn collapsed(self, client: &Client) -> Result<Self> {
        let nodes = self.nodes();
        let tensors = self.total(client, &nodes, true)?;
        Ok(self.holding(client, vec![Node { level: nodes[nodes.len() - 1].level, tensors }]))
    }

    fn nodes(&self) -> Vec<Node> {
        match self.exposed.get() {
            Some(tensors) => {
                vec![Node { tensors: tensors.clone(), ..self.nodes[self.nodes.len() - 1] }]
            }
            None => self.nodes.clone(),
        }
    }

    fn total(&self, client: &Client, nodes: &[Node], owned: bool) -> Result<Tensors> {
        match (&self.kind, nodes) {
            (Kind::Fold(states), [_, _, ..]) => {
                Merger::new(client, states, self.hardware(client))?.total(nodes, owned)
            }
            _ => Ok(nodes[0].tensors.clone()),
        }
    }

    /// A state of the same reduction and elements, whose `nodes` are on the device of `client`.
    fn holding(&self, client: &Client, nodes: Vec<Node>) -> Self {
        Self {
            kind: self.kind.clone(),
            nodes,
            exposed: OnceLock::new(),
            elements: self.elements(),
            client: client.clone(),
            hardware: self.assumed(client),
            results: PhantomData,
        }
    }

    fn check_reach(&self, client: &Client, end: usize) -> Result<()> {
        match &self.kind {
            Kind::Fold(states) => states.check_reach(end, &self.hardware(client)),
            Kind::Select(shortlist) => shortlist.check_reach(end, &self.hardware(client)),
        }
    }

    fn name(&self) -> &'static str {
        match &self.kind {
            Kind::Fold(states) => states.signature().name,
            Kind::Select(shortlist) => shortlist.name,
        }
    }

    /// What the caller said to assume, if that was of the device of `client`.
    fn assumed(&self, client: &Client) -> Option<Hardware> {
        self.hardware.filter(|_| client.service_id() == self.client.service_id())
    }

    fn hardware(&self, client: &Client) -> Hardware {
        self.assumed(client).unwrap_or_else(|| hardware(client))
    }

    fn views(&self, count: usize) -> SmallVec<[View; 2]> {
        match &self.kind {
            Kind::Fold(states) => states.views(),
            Kind::Select(shortlist) => shortlist.views(count),
        }
    }
}
