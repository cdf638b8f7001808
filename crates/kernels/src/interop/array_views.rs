//! `ndarray` arrays as the operands and the results of host calls.

use cubefold_reduce::op::One;
use ndarray::{Array, ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, DataMut, Dimension};

use crate::api::host_operands::{HostResults, ResultType};
use crate::host::array::HostArray;
use crate::host::element::Element;
use crate::host::view::{HostView, HostViewMut};

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for HostView<'a> {
    fn from(view: ArrayView<'a, T, D>) -> Self {
        // SAFETY: the view borrows these elements for `'a`.
        unsafe { Self::from_raw(view.as_ptr(), view.shape(), view.strides()) }
    }
}

impl<'a, T: Element, D: Dimension> From<&'a ArrayRef<T, D>> for HostView<'a> {
    fn from(array: &'a ArrayRef<T, D>) -> Self {
        // SAFETY: the reference borrows these elements for `'a`.
        unsafe { Self::from_raw(array.as_ptr(), array.shape(), array.strides()) }
    }
}

impl<'a, T: Element, S: Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>> for HostView<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        (&**array).into()
    }
}

impl<'a, T: Element, D: Dimension> From<ArrayViewMut<'a, T, D>> for HostViewMut<'a> {
    fn from(mut view: ArrayViewMut<'a, T, D>) -> Self {
        // SAFETY: the view borrows these elements for `'a`, exclusively.
        Self(unsafe { HostView::from_raw(view.as_mut_ptr(), view.shape(), view.strides()) })
    }
}

impl<'a, T: Element, D: Dimension> From<&'a mut ArrayRef<T, D>> for HostViewMut<'a> {
    fn from(array: &'a mut ArrayRef<T, D>) -> Self {
        array.view_mut().into()
    }
}

impl<'a, T: Element, S: DataMut<Elem = T>, D: Dimension> From<&'a mut ArrayBase<S, D>>
    for HostViewMut<'a>
{
    fn from(array: &'a mut ArrayBase<S, D>) -> Self {
        array.view_mut().into()
    }
}

impl<T: Element, D: Dimension> HostResults<One> for Array<T, D> {
    fn list(each: &mut impl FnMut(ResultType)) {
        each(ResultType { dtype: Some(T::DTYPE), rank: D::NDIM, single: false });
    }

    fn gather(next: &mut impl FnMut() -> HostArray) -> Self {
        let array = next();
        let mut shape = D::zeros(array.shape().len());
        shape.slice_mut().copy_from_slice(array.shape());
        let elements = array.into_vec().expect("the result was planned in this type");
        Self::from_shape_vec(shape, elements).expect("the elements fill their shape")
    }
}
