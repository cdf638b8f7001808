//! The buffers of a launch, and the ports that look into them.

use cubecl::ir::ElemType;
use smallvec::SmallVec;

use super::Hardware;
use crate::engine::PortSpec;
use crate::error::within;
use crate::{Result, dtype};

/// A buffer of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BufferId {
    /// An input.
    Input(usize),
    /// An output.
    Output(usize),
    /// The offsets of segments.
    Offsets,
    /// An entry of [`Plan::scratch`](super::Plan::scratch).
    Scratch(usize),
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

/// The bindings of a kernel and its ports. A buffer may be bound twice, as scalars and as vectors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Ports {
    /// The bindings, in order.
    pub bindings: SmallVec<[Binding; 6]>,
    /// The inputs, or the slots of the states that are read.
    pub sources: SmallVec<[PortSpec; 3]>,
    /// The outputs, or the slots of the states that are written.
    pub sinks: SmallVec<[PortSpec; 3]>,
}

/// One side of a pass: for each port, its buffer and type.
pub(super) type Side = SmallVec<[(BufferId, ElemType); 4]>;

/// How the ports of one operand are accessed.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub operand: usize,
    pub scalars: bool,
    /// The width, where vectors are aligned.
    pub vectors: Option<usize>,
    pub written: bool,
    pub atomic: bool,
}

/// Collects ports, binding each buffer once for each way in which it is seen.
#[derive(Default)]
pub(super) struct Binder {
    ports: Ports,
    pub buffers: SmallVec<[BufferId; 6]>,
}

impl Binder {
    pub fn add(&mut self, side: &Side, access: impl Fn(usize) -> Access) {
        for (at, &(buffer, dtype)) in side.iter().enumerate() {
            let Access { operand, scalars, vectors, written, atomic } = access(at);
            let mut bind = |width| {
                self.bind(
                    buffer,
                    Binding { dtype: dtype::stored(dtype), width, written, amended: false, atomic },
                )
            };
            let layer = side[..at].iter().filter(|(other, _)| *other == buffer).count();
            let spec = PortSpec {
                dtype,
                operand,
                layer,
                scalars: scalars.then(|| bind(1)),
                vectors: vectors.map(bind),
            };
            if written { self.ports.sinks.push(spec) } else { self.ports.sources.push(spec) }
        }
    }

    /// The ports and the buffer behind each binding, if `hardware` can bind so many.
    pub fn finish(self, hardware: &Hardware) -> Result<(Ports, SmallVec<[BufferId; 6]>)> {
        within(
            "the number of buffers in a launch",
            self.buffers.len() as u128,
            hardware.max_bindings,
        )?;
        Ok((self.ports, self.buffers))
    }

    /// The place of this binding of `buffer`, which is added if it is new.
    fn bind(&mut self, buffer: BufferId, binding: Binding) -> usize {
        let mut bound = self.buffers.iter().zip(&self.ports.bindings);
        bound.position(|known| known == (&buffer, &binding)).unwrap_or_else(|| {
            self.buffers.push(buffer);
            self.ports.bindings.push(binding);
            self.buffers.len() - 1
        })
    }
}
