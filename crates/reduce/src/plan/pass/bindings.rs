//! Binding each buffer of a launch once for each way in which it is seen.

use smallvec::SmallVec;

use crate::dtype;
use crate::memory::TensorSpec;
use crate::plan::model::{Binding, BufferId, PassOperand, PassTensors};

/// What a kernel does with some operands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    /// Reads them as scalars only, which takes fewer bindings.
    ReadScalars,
    Write,
    AtomicAdd,
}

#[derive(Default)]
pub(super) struct Binder {
    pub tensors: PassTensors,
    pub buffers: SmallVec<[BufferId; 6]>,
    /// Whether the device can read bytes only as parts of words.
    pub bytes_in_words: bool,
}

impl Binder {
    /// Adds `operands`, whose strides start at place `first` of the offsets.
    pub fn add(&mut self, operands: &[PassOperand], first: usize, access: Access) {
        let atomic = access == Access::AtomicAdd;
        let written = atomic || access == Access::Write;
        for (at, operand) in operands.iter().enumerate() {
            let PassOperand { role, buffer, dtype, follows, vectors } = *operand;
            let in_words = self.bytes_in_words && dtype.size() == 1;
            let stored = if in_words { dtype::U32 } else { dtype::stored(dtype) };
            let binding = Binding { dtype: stored, width: 1, written, amended: false, atomic };
            let of_vectors = |width| if in_words { binding } else { Binding { width, ..binding } };
            let vectors = vectors.filter(|_| access != Access::ReadScalars);
            let spec = TensorSpec {
                role,
                dtype,
                operand: first + follows,
                layer: operands[..at].iter().filter(|other| other.buffer == buffer).count(),
                // Edges are read as scalars. Vectors are written only where there are no edges.
                scalars: (!written || vectors.is_none()).then(|| self.bind(buffer, binding)),
                vectors: vectors.map(|width| self.bind(buffer, of_vectors(width))),
                in_words,
            };
            if written { self.tensors.sinks.push(spec) } else { self.tensors.sources.push(spec) }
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
