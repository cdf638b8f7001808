//! Views that copy nothing, of tensors on a device and on the host.

use std::ops::RangeBounds;

use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::plan::View;
use cubefold_reduce::{Error, Operand, Result};

use crate::exec::tensor;
use crate::host::view::{HostView, HostViewMut};

/// Checked views of a [`TensorHandle`], a [`HostView`] or a [`HostViewMut`]. They share its memory.
///
/// A negative axis counts from the end. An axis that is not there is an
/// [`AxisOutOfRange`](Error::AxisOutOfRange), and a handle that does not lie within its buffer is
/// [`OutOfBounds`](Error::OutOfBounds).
///
/// ```
/// # use cubefold_kernels::prelude::*;
/// # fn example(client: &Client) -> Result<(), Error> {
/// let x = upload(client, &[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [6])?;
/// let corners = x.reshape([2, 3])?.slice_by(1, .., 2)?.transpose(0, 1)?;
/// assert_eq!(download::<f32>(client, &corners)?, [1.0, 4.0, 3.0, 6.0]);
/// # Ok(()) }
/// # #[cfg(feature = "cpu")]
/// # example(&Device::cpu().unwrap().client()).unwrap();
/// ```
pub trait Strided: Sized {
    /// The type of its views.
    type View;

    #[doc(hidden)]
    fn changed(self, change: Change) -> Result<Self::View>;

    /// Swaps two axes.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// assert_eq!(HostView::new(&[0; 24], [2, 3, 4])?.transpose(-1, -2)?.shape(), [2, 4, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    fn transpose(self, a: isize, b: isize) -> Result<Self::View> {
        self.changed(Change(&|view| view.transposed(a, b)))
    }

    /// Reorders the axes, so that `axes[i]` becomes axis `i`.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// assert_eq!(HostView::new(&[0; 24], [2, 3, 4])?.permute([2, 0, 1])?.shape(), [4, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A list of another length than the rank is an [`AxisCount`](Error::AxisCount), and one that
    /// names an axis twice is a [`DuplicateAxis`](Error::DuplicateAxis).
    fn permute(self, axes: impl AsRef<[isize]>) -> Result<Self::View> {
        self.changed(Change(&|view| view.permuted(axes.as_ref())))
    }

    /// Keeps `range` of `axis`.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// assert_eq!(HostView::new(&[0; 10], [2, 5])?.slice(1, 2..)?.shape(), [2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A range that is reversed or passes the end is a [`SliceOutOfRange`](Error::SliceOutOfRange).
    fn slice(self, axis: isize, range: impl RangeBounds<usize>) -> Result<Self::View> {
        self.slice_by(axis, range, 1)
    }

    /// Keeps each `step`-th element in `range` of `axis`. A negative step goes back from the last.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # #[cfg(feature = "cpu")] {
    /// let odd = HostView::from(&[0, 1, 2, 3, 4, 5, 6]).slice_by(0, ..6, -2)?;
    /// assert_eq!(reduce(Max).axes([]).eval::<Vec<i32>>(odd)?, [5, 3, 1]);
    /// # }
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// It has those of [`Self::slice`]. A step of 0 is [`Unsupported`](Error::Unsupported), and so is
    /// stepping back in a [`TensorHandle`], whose strides have no sign.
    fn slice_by(
        self,
        axis: isize,
        range: impl RangeBounds<usize>,
        step: isize,
    ) -> Result<Self::View> {
        let bounds = [range.start_bound().cloned(), range.end_bound().cloned()];
        self.changed(Change(&|view| view.sliced(axis, bounds, step)))
    }

    /// Gives the same elements, in row-major order, another shape.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// let left = HostView::new(&[0; 20], [4, 5])?.slice(1, ..4)?;
    /// assert_eq!(left.reshape([2, 2, 2, 2])?.shape(), [2, 2, 2, 2]);
    /// assert!(matches!(left.reshape([16]), Err(Error::NeedsCopy { .. })));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A shape with another number of elements is a [`DataLength`](Error::DataLength), and one that
    /// no strides can give is a [`NeedsCopy`](Error::NeedsCopy).
    fn reshape(self, shape: impl AsRef<[usize]>) -> Result<Self::View> {
        self.changed(Change(&|view| view.reshaped(shape.as_ref())))
    }

    /// Repeats its axes of length 1, and adds axes in front, to fill `shape`.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// assert_eq!(HostView::new(&[1, 2, 3], [3, 1])?.broadcast([2, 3, 4])?.shape(), [2, 3, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A shape that this cannot reach is a [`Broadcast`](Error::Broadcast).
    fn broadcast(self, shape: impl AsRef<[usize]>) -> Result<Self::View> {
        self.changed(Change(&|view| view.broadcast_to(shape.as_ref())))
    }
}

/// A step from a view to one of the same elements, or fewer. A borrowed view is sound only under
/// those, so no other module can make one.
pub struct Change<'a>(&'a dyn Fn(View) -> Result<View>);

impl Strided for &TensorHandle {
    type View = TensorHandle;

    fn changed(self, change: Change) -> Result<TensorHandle> {
        let whole = tensor::view_of(self, 1, Operand::Input(0))?.1;
        let (first, view) = (whole.offset, change.0(whole)?);
        if view.runs_backwards() && view.end() > 0 {
            return Err(Error::Unsupported { op: "slice_by", what: "step back on a device" });
        }
        let skipped = (view.offset - first) * view.dtype.size();
        let handle = self.handle.clone().offset_start(skipped as u64);
        Ok(TensorHandle::new(handle, view.shape, view.strides, view.dtype))
    }
}

impl<'a> Strided for &HostView<'a> {
    type View = HostView<'a>;

    fn changed(self, change: Change) -> Result<HostView<'a>> {
        let mut changed = self.clone();
        changed.view = change.0(changed.view)?;
        Ok(changed)
    }
}

impl Strided for HostViewMut<'_> {
    type View = Self;

    fn changed(self, change: Change) -> Result<Self> {
        self.0.changed(change).map(Self)
    }
}
