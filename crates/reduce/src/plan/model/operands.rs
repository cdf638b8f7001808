//! The operands of a pass: the buffer, the type and the role of each.

use cubecl::ir::ElemType;
use smallvec::SmallVec;

use super::View;
use crate::memory::Role;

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

/// A tensor that a pass reads or writes.
#[derive(Clone, Copy)]
pub(crate) struct PassOperand {
    pub role: Role,
    pub buffer: BufferId,
    pub dtype: ElemType,
    /// Whose strides it has: this input's if it is read, and this output's if it is written.
    pub follows: usize,
    /// The width of its vectors, where they are proved aligned.
    pub vectors: Option<usize>,
}

/// What a pass reads, or what it writes.
pub(crate) type Operands = SmallVec<[PassOperand; 4]>;

impl PassOperand {
    pub fn new(role: Role, buffer: BufferId, dtype: ElemType) -> Self {
        Self { role, buffer, dtype, follows: 0, vectors: None }
    }

    /// One for each of `views`, with its own strides.
    pub fn each(views: &[View], buffer: fn(usize) -> BufferId) -> Operands {
        let new = |at: usize| Self::new(Role::Positional, buffer(at), views[at].dtype);
        (0..views.len()).map(|at| Self { follows: at, ..new(at) }).collect()
    }
}

/// The operands that a fold reads, or those that it writes.
#[derive(Clone)]
pub(crate) enum FoldOperands {
    /// The caller's inputs or outputs.
    Tensors(Operands),
    /// The slots of states, which lie `pitch` apart where they share a buffer.
    States { slots: Operands, pitch: usize },
}

impl FoldOperands {
    pub fn list(&self) -> &Operands {
        let (Self::Tensors(list) | Self::States { slots: list, .. }) = self;
        list
    }

    pub fn are_states(&self) -> bool {
        matches!(self, Self::States { .. })
    }

    pub fn pitch(&self) -> usize {
        if let Self::States { pitch, .. } = *self { pitch } else { 0 }
    }

    /// The sets of strides that they have. Every slot of a state follows the same one.
    pub fn strided(&self) -> usize {
        if self.are_states() { 1 } else { self.list().len() }
    }
}
