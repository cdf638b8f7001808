//! What a scan asks for, beside its op and its axis.

use super::States;
use crate::op::Signature;

/// How a scan runs along its axis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ScanMode {
    /// Whether each result leaves out its own element.
    pub exclusive: bool,
    /// Whether it runs from the far end.
    pub reverse: bool,
    /// Whether it is a batch of a stream, and so has the types of a partial result.
    pub streamed: bool,
}

/// The states that a scan goes on from. Their tensors follow its inputs.
#[derive(Clone, Copy, Debug)]
pub struct Carried<'a> {
    /// What they are.
    pub states: &'a States,
    /// The elements that each stands for.
    pub count: usize,
}

impl Carried<'_> {
    pub(crate) fn signature(&self) -> &Signature {
        &self.states.signature
    }
}
