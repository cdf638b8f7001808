//! What the planner gives: a plan and its passes.

use std::fmt::{self, Display, Formatter};
use std::sync::Arc;

use cubecl::prelude::{AddressType, ElemType};
use smallvec::SmallVec;

use super::{BufferId, InPlace, States, View};
use crate::index::IterSpace;
use crate::memory::TensorSpec;
use crate::op::Signature;
use crate::routines::Routine;

/// How a problem will run. `Display` prints it.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The op's types.
    pub signature: Signature,
    /// The type of positions and counts in the kernel.
    pub index: ElemType,
    /// The outputs: the caller's, or dense ones to allocate.
    pub outputs: SmallVec<[View; 2]>,
    /// The bytes in each scratch buffer.
    pub scratch: SmallVec<[usize; 4]>,
    /// The launches, in order. There are none when the output is empty.
    pub passes: Vec<Pass>,
    /// What the outputs are, if they are a fold's states, and the elements in each.
    pub states: Option<(Box<States>, usize)>,
    /// For each input, the output that may overwrite it. No other tensors may overlap an output.
    pub in_place: InPlace,
}

/// One launch.
#[derive(Clone, Debug)]
pub struct Pass {
    /// What it runs.
    pub routine: Arc<dyn Routine>,
    /// Its axes and tasks.
    pub space: IterSpace,
    /// The types of the op that it runs.
    pub signature: Signature,
    /// The type of positions and counts in the kernel.
    pub index: ElemType,
    /// The bindings, and the tensors in them.
    pub tensors: PassTensors,
    /// The width of addresses.
    pub address: AddressType,
    /// The buffer behind each binding.
    pub buffers: SmallVec<[BufferId; 6]>,
    /// The cubes along x and y.
    pub cubes: [usize; 2],
}

/// How a kernel declares a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Binding {
    /// The type of its scalars.
    pub dtype: ElemType,
    /// The scalars in an element.
    pub width: usize,
    /// Whether the kernel writes it.
    pub written: bool,
    /// Whether a part of what it holds outlasts the kernel's writes, and so must any failure of
    /// the work that wrote that part.
    pub amended: bool,
    /// Whether its elements are atomic.
    pub atomic: bool,
}

/// The bindings of a kernel and the tensors in them. A buffer may be bound twice, as scalars and as vectors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PassTensors {
    /// The bindings, in order.
    pub bindings: SmallVec<[Binding; 6]>,
    /// The inputs, or the slots of the states that are read.
    pub sources: SmallVec<[TensorSpec; 3]>,
    /// The outputs, or the slots of the states that are written.
    pub sinks: SmallVec<[TensorSpec; 3]>,
}

impl Plan {
    pub(crate) fn new(signature: Signature, index: ElemType, outputs: SmallVec<[View; 2]>) -> Self {
        let (scratch, passes, in_place) = Default::default();
        Self { signature, index, outputs, scratch, passes, states: None, in_place }
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let slots: Vec<_> = self.signature.slots.iter().map(ToString::to_string).collect();
        let scratch: usize = self.scratch.iter().sum();
        let name = self.signature.full_name();
        write!(f, "{name}: state [{}], {scratch} bytes of scratch", slots.join(", "))?;
        for (number, pass) in (1..).zip(&self.passes) {
            write!(f, "\npass {number}: {pass}")?;
        }
        Ok(())
    }
}

impl Display for Pass {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let aligned = self.tensors.sources.iter().all(|source| source.vectors.is_some());
        self.routine.describe(&self.space, aligned, f)?;
        let ([x, y], units) = (self.cubes, self.routine.layout().units);
        write!(f, "\n  launch {x} x {y} cubes of {units} units, {:?} addresses", self.address)
    }
}
