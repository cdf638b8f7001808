//! The tensors of a host call, as users give and get them.

use cubecl::ir::ElemType;
use cubefold_reduce::op::{Arity, One};
use smallvec::{SmallVec, smallvec};

use crate::host::array::HostArray;
use crate::host::element::Element;
use crate::host::view::{HostView, HostViewMut};

pub(crate) type HostViews<'a> = SmallVec<[HostView<'a>; 2]>;

/// The inputs of a host call: a slice, a vector, an `ndarray` array or a [`HostView`]. An op of
/// several inputs takes a tuple of those, or an array, a vector or a slice, as does a list.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an input of a host call",
    note = "pass a reference to a slice, a vector or an `ndarray` array of numbers, or a `HostView`; \
            a `TensorHandle` goes to `run`"
)]
pub trait HostInputs<'a>: Sized {
    #[doc(hidden)]
    fn views(self) -> HostViews<'a>;

    /// Lends the same views, where that saves moving them.
    #[doc(hidden)]
    fn with_views<R>(self, work: impl FnOnce(&[HostView<'a>]) -> R) -> R {
        work(&self.views())
    }
}

impl<'a, T: Into<HostView<'a>>> HostInputs<'a> for T {
    fn with_views<R>(self, work: impl FnOnce(&[HostView<'a>]) -> R) -> R {
        work(&[self.into()])
    }

    fn views(self) -> HostViews<'a> {
        smallvec![self.into()]
    }
}

impl<'a, T: Into<HostView<'a>>, const N: usize> HostInputs<'a> for [T; N] {
    fn views(self) -> HostViews<'a> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<'a, T: Into<HostView<'a>>> HostInputs<'a> for Vec<T> {
    fn views(self) -> HostViews<'a> {
        self.into_iter().map(Into::into).collect()
    }
}

/// Lets a slice or a vector of each of these be inputs. One impl for all would overlap that of a
/// slice of numbers.
macro_rules! lists_of {
    ($([$($generics:tt)*] $tensor:ty),*) => {$(
        impl<'a, $($generics)*> HostInputs<'a> for &'a [$tensor] {
            fn views(self) -> HostViews<'a> {
                self.iter().map(Into::into).collect()
            }
        }

        impl<'a, $($generics)*> HostInputs<'a> for &'a Vec<$tensor> {
            fn views(self) -> HostViews<'a> {
                self[..].views()
            }
        }
    )*};
}

impl<'a> HostInputs<'a> for &[HostView<'a>] {
    fn with_views<R>(self, work: impl FnOnce(&[HostView<'a>]) -> R) -> R {
        work(self)
    }

    fn views(self) -> HostViews<'a> {
        self.into()
    }
}

impl<'a> HostInputs<'a> for &Vec<HostView<'a>> {
    fn views(self) -> HostViews<'a> {
        self[..].into()
    }
}

lists_of!([] HostArray, [T: Element] Vec<T>);
#[cfg(feature = "ndarray")]
lists_of!([T: Element, S: ndarray::Data<Elem = T>, D: ndarray::Dimension] ndarray::ArrayBase<S, D, T>);

/// Where a host call writes the results of shape `A`: a mutable slice, vector or `ndarray` array, or
/// a [`HostViewMut`]; or a tuple with one of those for each result.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot take the results `{A}` of this op",
    note = "pass a mutable slice, vector or `ndarray` array for each result, in a tuple if there are several"
)]
pub trait HostOutputs<'a, A: Arity> {
    #[doc(hidden)]
    fn scatter(self, each: &mut impl FnMut(HostViewMut<'a>));
}

impl<'a, T: Into<HostViewMut<'a>>> HostOutputs<'a, One> for T {
    fn scatter(self, each: &mut impl FnMut(HostViewMut<'a>)) {
        each(self.into());
    }
}

/// What a caller's type asks of one result.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct ResultType {
    pub dtype: Option<ElemType>,
    pub rank: Option<usize>,
    /// Whether it has room for one element only.
    pub single: bool,
}

/// What a host call returns for results of shape `A`: a number, a `Vec`, an `ndarray` array or a
/// [`HostArray`]; or a tuple with one of those for each result.
///
/// The element type chooses the type of the result, as an output's does.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot hold the results `{A}` of this op",
    note = "ask for a number, a `Vec` or an `ndarray` array for each result, in a tuple if there are several"
)]
pub trait HostResults<A: Arity>: Sized {
    #[doc(hidden)]
    fn list(each: &mut impl FnMut(ResultType));

    /// Takes an array for each result, which is as [`Self::list`] asked.
    #[doc(hidden)]
    fn gather(next: &mut impl FnMut() -> HostArray) -> Self;
}

impl HostResults<One> for HostArray {
    fn list(each: &mut impl FnMut(ResultType)) {
        each(ResultType::default());
    }

    fn gather(next: &mut impl FnMut() -> HostArray) -> Self {
        next()
    }
}

impl<T: Element> HostResults<One> for Vec<T> {
    fn list(each: &mut impl FnMut(ResultType)) {
        each(ResultType { dtype: Some(T::DTYPE), ..ResultType::default() });
    }

    fn gather(next: &mut impl FnMut() -> HostArray) -> Self {
        next().into_vec().expect("the result was planned in this type")
    }
}

impl<T: Element> HostResults<One> for T {
    fn list(each: &mut impl FnMut(ResultType)) {
        each(ResultType { dtype: Some(T::DTYPE), rank: None, single: true });
    }

    fn gather(next: &mut impl FnMut() -> HostArray) -> Self {
        Vec::gather(next)[0]
    }
}

macro_rules! tuples {
    ($($member:ident $arity:ident $at:tt),*) => {
        impl<'a, $($member: Into<HostView<'a>>),*> HostInputs<'a> for ($($member,)*) {
            fn views(self) -> HostViews<'a> {
                smallvec![$(self.$at.into()),*]
            }
        }

        impl<'a, $($arity: Arity, $member: HostOutputs<'a, $arity>),*> HostOutputs<'a, ($($arity,)*)>
            for ($($member,)*)
        {
            fn scatter(self, each: &mut impl FnMut(HostViewMut<'a>)) {
                $(self.$at.scatter(each);)*
            }
        }

        impl<$($arity: Arity, $member: HostResults<$arity>),*> HostResults<($($arity,)*)>
            for ($($member,)*)
        {
            fn list(each: &mut impl FnMut(ResultType)) {
                $($member::list(each);)*
            }

            fn gather(next: &mut impl FnMut() -> HostArray) -> Self {
                ($($member::gather(next),)*)
            }
        }
    };
}

tuples!(T0 A0 0, T1 A1 1);
tuples!(T0 A0 0, T1 A1 1, T2 A2 2);
tuples!(T0 A0 0, T1 A1 1, T2 A2 2, T3 A3 3);
tuples!(T0 A0 0, T1 A1 1, T2 A2 2, T3 A3 3, T4 A4 4);
tuples!(T0 A0 0, T1 A1 1, T2 A2 2, T3 A3 3, T4 A4 4, T5 A5 5);

/// Code that is generic over the op cannot name a tuple, so it lists the results in order.
impl<A: Arity> HostResults<A> for Vec<HostArray> {
    fn list(each: &mut impl FnMut(ResultType)) {
        (0..A::COUNT).for_each(|_| each(ResultType::default()));
    }

    fn gather(next: &mut impl FnMut() -> HostArray) -> Self {
        (0..A::COUNT).map(|_| next()).collect()
    }
}

impl<'a, A: Arity> HostOutputs<'a, A> for Vec<HostViewMut<'a>> {
    fn scatter(self, each: &mut impl FnMut(HostViewMut<'a>)) {
        self.into_iter().for_each(each);
    }
}
