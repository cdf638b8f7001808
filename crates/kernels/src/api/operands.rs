//! The tensors of a call, as users give and get them.

use std::borrow::Borrow;
use std::ops::Deref;

use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::op::Arity;
use smallvec::SmallVec;

use crate::exec::launch::Tensors;

/// The inputs of an op: `&x`, or `[&x, &y]` for one that takes several. A slice or a vector, of
/// tensors or of references to them, serves as well as an array.
pub trait Inputs {
    /// The tensors, in order.
    fn tensors(&self) -> impl Deref<Target = [&TensorHandle]>;
}

impl Inputs for &TensorHandle {
    fn tensors(&self) -> impl Deref<Target = [&TensorHandle]> {
        std::slice::from_ref(self)
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<T: Borrow<TensorHandle>, $($generics)*> Inputs for $list {
            fn tensors(&self) -> impl Deref<Target = [&TensorHandle]> {
                self.iter().map(T::borrow).collect::<SmallVec<[_; 4]>>()
            }
        }
    )*};
}

lists!([] &[T], [] Vec<T>, [] &Vec<T>, [const N: usize] [T; N], [const N: usize] &[T; N]);

/// `tensors` in the shape of an op's results.
pub(crate) fn shaped<Results: Arity>(tensors: Tensors) -> Results::Of<TensorHandle> {
    let mut tensors = tensors.into_iter();
    Results::gather(&mut || tensors.next().expect("the planner counted the outputs"))
}
