//! Merging the states of a fold as a balanced tree.
//!
//! A float that is added to again and again loses a little each time. So states are kept as a
//! binary counter is: one merges only with another that stands for as many shards.

use cubecl::client::Client;
use cubecl::server::Handle;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::plan::{Hardware, Plan, States};
use cubefold_reduce::{Error, Operand, Result};
use cubefold_tile::InitFrom;
use smallvec::SmallVec;

use crate::exec::launch::{Buffers, Tensors, execute};
use crate::exec::tensor;

/// The state of 2 to the power of `level` shards.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub level: u32,
    pub tensors: Tensors,
}

/// The launches that merge and copy states of one kind, on one device.
pub(crate) struct Merger<'a> {
    client: &'a Client,
    merge: Plan,
    states: &'a States,
    hardware: Hardware,
}

impl<'a> Merger<'a> {
    pub fn new(client: &'a Client, states: &'a States, hardware: Hardware) -> Result<Self> {
        Ok(Self { client, merge: states.plan_merge(&hardware, InitFrom::Cell)?, states, hardware })
    }

    /// Checks that `later` can merge into `nodes`, so that no merge stops halfway.
    pub fn check(&self, nodes: &[Node], later: &[Node]) -> Result<()> {
        for (node, other) in nodes.iter().flat_map(|node| later.iter().map(move |it| (node, it))) {
            let inputs = buffers(self.client, &other.tensors, Operand::Input)?;
            let outputs = buffers(self.client, &node.tensors, Operand::Output)?;
            for (at, output) in outputs.iter().zip(&self.merge.outputs).enumerate() {
                let mut read = inputs.iter().zip(&self.merge.outputs);
                if let Some(input) = read.position(|input| tensor::overlap(input, output)) {
                    let (operand, other) = (Operand::Output(at), Operand::Input(input));
                    return Err(Error::Overlap { operand, other });
                }
            }
        }
        Ok(())
    }

    /// Adds `node` to `nodes`. Unless it is `owned`, its tensors are neither kept nor written.
    pub fn insert(&self, nodes: &mut Vec<Node>, mut node: Node, mut owned: bool) -> Result<()> {
        // States that do not round lose nothing in a chain.
        let step = u32::from(self.states.round());
        // To keep the order, it takes in all that are smaller: so the nodes run from the latest.
        let in_order = !self.states.signature().commutative;
        let meets = |other: &Node, level| other.level == level || in_order && other.level < level;
        while let Some(at) = nodes.iter().position(|other| meets(other, node.level)) {
            let other = nodes.remove(at);
            self.merge_into(&other.tensors, &node.tensors)?;
            let level = node.level.max(other.level + step);
            (node, owned) = (Node { level, tensors: other.tensors }, true);
        }
        let tensors = if owned { node.tensors } else { self.copy(&node.tensors)? };
        nodes.insert(
            nodes.partition_point(|other| other.level < node.level),
            Node { tensors, ..node },
        );
        Ok(())
    }

    /// `nodes` in the order in which they merge: the smallest first, unless the op needs the
    /// earliest first.
    pub fn in_turn(&self, nodes: &[Node]) -> Vec<Node> {
        match self.states.signature().commutative {
            true => nodes.to_vec(),
            false => nodes.iter().rev().cloned().collect(),
        }
    }

    /// One state for all `nodes`. Unless they are `owned`, none is written.
    pub fn total(&self, nodes: &[Node], owned: bool) -> Result<Tensors> {
        let nodes = self.in_turn(nodes);
        let (first, rest) = nodes.split_first().expect("a tree has a node");
        let shares = owned || rest.is_empty();
        let total = if shares { first.tensors.clone() } else { self.copy(&first.tensors)? };
        rest.iter().try_for_each(|node| self.merge_into(&total, &node.tensors))?;
        Ok(total)
    }

    fn merge_into(&self, total: &Tensors, later: &Tensors) -> Result<()> {
        let inputs = buffers(self.client, later, Operand::Input)?;
        let outputs = buffers(self.client, total, Operand::Output)?;
        // SAFETY: the plan is for this device, and `buffers` checked both against their views.
        unsafe { execute(self.client, &self.merge, Buffers { inputs, outputs, offsets: None }) };
        Ok(())
    }

    fn copy(&self, state: &Tensors) -> Result<Tensors> {
        let plan = self.states.plan_merge(&self.hardware, InitFrom::Identity)?;
        let inputs = buffers(self.client, state, Operand::Input)?;
        // SAFETY: the plan is for this device, and `buffers` checked the state's views.
        Ok(unsafe { execute(self.client, &plan, Buffers { inputs, ..Buffers::default() }) })
    }
}

/// The buffer of each tensor of a state, which holds its view from the start.
pub(crate) fn buffers(
    client: &Client,
    tensors: &[TensorHandle],
    operand: fn(usize) -> Operand,
) -> Result<SmallVec<[Handle; 2]>> {
    let checked = |(at, tensor)| match tensor::locate(client, tensor, operand(at))? {
        (buffer, view) if view.offset == 0 => Ok(buffer),
        _ => Err(Error::StateMismatch {
            what: "alignment: a state starts where a device can bind it",
        }),
    };
    tensors.iter().enumerate().map(checked).collect()
}
