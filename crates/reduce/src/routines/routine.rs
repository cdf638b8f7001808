//! What a pass runs.

use std::any::Any;
use std::fmt::{self, Debug, Formatter};

use cubecl::prelude::*;
use cubefold_tile::CubeLayout;

use crate::index::{Axis, Declarer, FIRST_INPUT, IterSpace, IterSpaceExpand};
use crate::memory::TensorRef;
use crate::op::Signature;

/// The sources or the sinks of a kernel that is being built.
pub type TensorRefs = SequenceExpand<TensorRef>;

/// The numbers of a pass, as kernel values.
pub struct Arguments {
    /// Its axes and tasks.
    pub space: IterSpaceExpand,
    /// The numbers that only its routine knows.
    pub scalars: Vec<NativeExpand<usize>>,
}

/// A family of kernels, configured for one pass.
pub trait Routine: Any + Debug + Send + Sync {
    /// How the cube is arranged.
    fn layout(&self) -> CubeLayout;

    /// The cubes that an NVIDIA multiprocessor must be able to hold at once, which limits the
    /// registers of a unit. It may depend only on what selects the kernel.
    fn resident_cubes(&self, _signature: &Signature) -> usize {
        1
    }

    /// What selects its kernel, beside its tensors, its number of axes and its fixed numbers.
    fn id(&self) -> KernelId;

    /// Hands each number that the kernel uses to `to`, as compiled in or as passed at launch.
    fn declare(&self, space: &IterSpace, to: &mut Declarer) -> Arguments;

    /// Writes the kernel's body. Nothing is checked: all must come from one pass, and the op must
    /// have been entered.
    fn expand(&self, scope: &Scope, sources: &TensorRefs, sinks: &TensorRefs, args: &Arguments);

    /// Writes its lines of a printed plan, given whether all its loads are `aligned` vectors.
    fn describe(&self, space: &IterSpace, aligned: bool, f: &mut Formatter) -> fmt::Result;
}

impl dyn Routine {
    /// This routine, if it is an `R`.
    pub fn downcast<R: Routine>(&self) -> Option<&R> {
        (self as &dyn Any).downcast_ref()
    }
}

/// Axes as `length:stride` in the first input, the fastest first.
pub(super) fn shown_axes(first: &Axis, rest: &[Axis]) -> String {
    let shown = [first].into_iter().chain(rest.iter().filter(|axis| axis.len != 1));
    let text = shown.map(|axis| format!("{}:{}", axis.len, axis.strides.operands[FIRST_INPUT]));
    text.collect::<Vec<_>>().join(" ")
}
