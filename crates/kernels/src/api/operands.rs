//! The tensors of a call, as users give and get them.

use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::op::Arity;

use crate::exec::launch::Tensors;

/// The inputs of an op: `&x`, or `[&x, &y]` for one that takes several.
pub trait Inputs {
    /// The tensors, in order.
    fn tensors(&self) -> &[&TensorHandle];
}

impl Inputs for &TensorHandle {
    fn tensors(&self) -> &[&TensorHandle] {
        std::slice::from_ref(self)
    }
}

impl<const N: usize> Inputs for [&TensorHandle; N] {
    fn tensors(&self) -> &[&TensorHandle] {
        self
    }
}

/// `tensors` in the shape of an op's results.
pub(crate) fn shaped<Results: Arity>(tensors: Tensors) -> Results::Of<TensorHandle> {
    let mut tensors = tensors.into_iter();
    Results::gather(&mut || tensors.next().expect("the planner counted the outputs"))
}
