//! Binding each buffer of a launch once for each way in which it is seen.

use smallvec::SmallVec;

use crate::dtype;
use crate::memory::TensorSpec;
use crate::op::MAX_INPUTS;
use crate::plan::model::{
    Binding, BufferId, Hardware, InPlace, Operands, PassOperand, PassTensors,
};

/// What a kernel does with some operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    /// Reads them as scalars only, which takes fewer bindings.
    ReadScalars,
    Write,
    AtomicAdd,
}

pub(super) struct Binder {
    pub tensors: PassTensors,
    pub buffers: SmallVec<[BufferId; 6]>,
    /// Whether the device can read bytes only as parts of words.
    bytes_in_words: bool,
    /// For each input, the sink of this pass that overwrites it.
    overwritten: [Option<PassOperand>; MAX_INPUTS],
    /// The sinks in scratch memory, which the pass may also read.
    scratch: Operands,
}

impl Binder {
    /// A binder for a pass with `sinks`. A source that one of them overwrites is read through that
    /// sink's binding: WebGPU refuses a second one, and LLVM takes two never to overlap.
    pub fn new(hardware: &Hardware, in_place: &InPlace, sinks: &[PassOperand]) -> Self {
        let sink = |at: u8| sinks.iter().find(|sink| sink.buffer == BufferId::Output(at.into()));
        let overwritten = in_place.map(|output| output.and_then(sink).copied());
        let in_scratch = |sink: &PassOperand| matches!(sink.buffer, BufferId::Scratch(_));
        let scratch = sinks.iter().copied().filter(in_scratch).collect();
        let (tensors, buffers) = Default::default();
        Self { tensors, buffers, bytes_in_words: !hardware.has_bytes(), overwritten, scratch }
    }

    /// Adds `operands`, whose strides start at place `first` of the offsets.
    pub fn add(&mut self, operands: &[PassOperand], first: usize, access: Access) {
        let atomic = access == Access::AtomicAdd;
        let is_sink = atomic || access == Access::Write;
        for (at, operand) in operands.iter().enumerate() {
            let PassOperand { role, buffer, dtype, follows, vectors } = *operand;
            let layer = operands[..at].iter().filter(|other| other.buffer == buffer).count();
            let vectors = vectors.filter(|_| access != Access::ReadScalars);
            let sink = match buffer {
                BufferId::Input(at) => self.overwritten.get(at).copied().flatten(),
                _ if is_sink => None,
                _ => self.scratch.iter().find(|sink| sink.buffer == buffer).copied(),
            };
            let (buffer, vectors) = sink.map_or((buffer, vectors), |it| (it.buffer, it.vectors));
            let written = is_sink || sink.is_some();
            let in_words = self.bytes_in_words && dtype.size() == 1;
            let stored = if in_words { dtype::U32 } else { dtype::stored(dtype) };
            let binding = Binding { dtype: stored, width: 1, written, amended: false, atomic };
            let of_vectors = |width| if in_words { binding } else { Binding { width, ..binding } };
            let spec = TensorSpec {
                role,
                dtype,
                operand: first + follows,
                layer,
                // Edges are read as scalars. Vectors are written only where there are no edges.
                scalars: (!written || vectors.is_none()).then(|| self.bind(buffer, binding)),
                vectors: vectors.map(|width| self.bind(buffer, of_vectors(width))),
                in_words,
            };
            if is_sink { self.tensors.sinks.push(spec) } else { self.tensors.sources.push(spec) }
        }
    }

    /// The place of this binding of `buffer`, which is added if it is new.
    fn bind(&mut self, buffer: BufferId, binding: Binding) -> usize {
        let mut bound = self.buffers.iter().zip(&self.tensors.bindings);
        bound.position(|known| known == (&buffer, &binding)).unwrap_or_else(|| {
            self.buffers.push(buffer);
            self.tensors.bindings.push(binding);
            self.buffers.len() - 1
        })
    }
}
