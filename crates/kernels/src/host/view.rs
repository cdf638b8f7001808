//! Borrowed, strided views of host memory, with the element type erased.

use std::marker::PhantomData;

use cubecl::ir::ElemType;
use cubefold_reduce::plan::View;
use cubefold_reduce::{Error, Operand, Result, dtype};

use crate::host::element::Element;

/// A tensor in borrowed memory, for a host call to read.
///
/// Slices, vectors and `ndarray` arrays convert to it by themselves. Make one by hand to give a
/// slice a shape, or for bytes whose element type is known only at run time.
///
/// ```
/// # use cubefold_kernels::prelude::*;
/// # #[cfg(feature = "cpu")] {
/// let x = HostView::new(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
/// let sums: Vec<f32> = reduce(Sum).axis(1).eval(x)?;
/// assert_eq!(sums, [6.0, 15.0]);
/// # }
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct HostView<'a> {
    /// The start of the buffer that `view` lies in.
    pub(crate) base: *const u8,
    pub(crate) view: View,
    /// Whether the borrow covers that whole buffer. If not, the gaps may be another's to write.
    pub(crate) owns_gaps: bool,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: it stands for a shared borrow of plain numbers.
unsafe impl Send for HostView<'_> {}
// SAFETY: as above.
unsafe impl Sync for HostView<'_> {}

impl<'a> HostView<'a> {
    /// `data` as a row-major tensor of `shape`.
    ///
    /// # Errors
    ///
    /// A `shape` with another number of elements is an [`Error::DataLength`].
    pub fn new<T: Element>(data: &'a [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::from(data).shaped(shape.as_ref())
    }

    /// `bytes` as a row-major tensor of `dtype` and `shape`, in the machine's byte order. They may
    /// start at any address, as those in a mapped file do.
    ///
    /// # Errors
    ///
    /// It has those of [`Self::new`].
    pub fn from_bytes(
        dtype: ElemType,
        bytes: &'a [u8],
        shape: impl AsRef<[usize]>,
    ) -> Result<Self> {
        Self::of_bytes(dtype, bytes, shape.as_ref())
    }

    fn of_bytes(dtype: ElemType, bytes: *const [u8], shape: &[usize]) -> Result<Self> {
        if !dtype::readable().any(|known| known == dtype) {
            return Err(Error::UnsupportedType { dtype });
        }
        let len = bytes.len() / dtype.size();
        if len * dtype.size() != bytes.len() {
            return Err(Error::DataLength { shape: shape.into(), len });
        }
        // SAFETY: both callers borrow these bytes for `'a`, and they hold `len` elements.
        unsafe { Self::dense(bytes.cast(), dtype, &[len]) }.shaped(shape)
    }

    /// # Safety
    ///
    /// `base` must lead to the elements of `shape`, borrowed for `'a`.
    #[inline]
    pub(crate) unsafe fn dense(base: *const u8, dtype: ElemType, shape: &[usize]) -> Self {
        Self { base, view: View::dense(dtype, shape), owns_gaps: true, borrow: PhantomData }
    }

    /// The view whose element `[0, 0, ..]` is at `first`.
    ///
    /// # Safety
    ///
    /// Each of its elements must be borrowed for `'a`.
    #[cfg(feature = "ndarray")]
    #[inline]
    pub(crate) unsafe fn from_raw<T: Element>(
        first: *const T,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        let view = View::spanning(T::DTYPE, shape, strides);
        let base = first.wrapping_sub(view.offset).cast();
        Self { base, owns_gaps: !view.has_gaps(), view, borrow: PhantomData }
    }

    fn shaped(self, shape: &[usize]) -> Result<Self> {
        let (view, len) = (View::dense(self.view.dtype, shape), self.view.buffer_len);
        if view.buffer_len != len {
            return Err(Error::DataLength { shape: shape.into(), len });
        }
        Ok(Self { view, ..self })
    }

    /// Another view of the slice behind this one, whose first element is number `offset` there.
    /// Strides are in elements, and may be 0 or negative.
    ///
    /// ```
    /// # use cubefold_kernels::prelude::*;
    /// # #[cfg(feature = "cpu")] {
    /// let backwards = HostView::from(&[7, 9, 8, 5]).with_strides(3, [4], [-1])?;
    /// assert_eq!(reduce(ArgMax).eval::<usize>(backwards)?, 2);
    /// # }
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A view that leaves the slice is [`OutOfBounds`](Error::OutOfBounds). So is any new view of an
    /// `ndarray` view with gaps, which has no slice behind it.
    pub fn with_strides(
        self,
        offset: usize,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
    ) -> Result<Self> {
        let view = View {
            shape: shape.as_ref().into(),
            strides: strides.as_ref().iter().map(|&stride| stride as usize).collect(),
            offset,
            buffer_len: if self.owns_gaps { self.view.buffer_len } else { 0 },
            dtype: self.view.dtype,
        };
        view.check(Operand::Input(0))?;
        Ok(Self { view, ..self })
    }

    /// The element type.
    pub fn dtype(&self) -> ElemType {
        self.view.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.view.shape
    }
}

/// A tensor in borrowed memory, for a host call to write. It is made as a [`HostView`] is.
///
/// ```
/// # use cubefold_kernels::prelude::*;
/// # #[cfg(feature = "cpu")] {
/// let mut sums = [0; 2];
/// let x = HostView::new(&[1, 2, 3, 4], [2, 2])?;
/// reduce(Sum).axis(0).eval_into(x, HostViewMut::new(&mut sums, [1, 2])?)?;
/// assert_eq!(sums, [4, 6]);
/// # }
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct HostViewMut<'a>(pub(crate) HostView<'a>);

impl<'a> HostViewMut<'a> {
    /// As [`HostView::new`].
    pub fn new<T: Element>(data: &'a mut [T], shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::from(data).0.shaped(shape.as_ref()).map(Self)
    }

    /// As [`HostView::from_bytes`], but bytes that do not start at a multiple of the element's size
    /// are [`Misaligned`](Error::Misaligned).
    pub fn from_bytes(
        dtype: ElemType,
        bytes: &'a mut [u8],
        shape: impl AsRef<[usize]>,
    ) -> Result<Self> {
        let view = HostView::of_bytes(dtype, &raw mut *bytes, shape.as_ref())?;
        match (view.base.addr() % dtype.size()) as u64 {
            offset if offset > 0 && view.view.buffer_len > 0 => {
                Err(Error::Misaligned { operand: Operand::Output(0), offset, dtype })
            }
            _ => Ok(Self(view)),
        }
    }

    /// As [`HostView::with_strides`]. A call refuses an output whose elements share memory.
    pub fn with_strides(
        self,
        offset: usize,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
    ) -> Result<Self> {
        self.0.with_strides(offset, shape, strides).map(Self)
    }
}

impl<'a, T: Element> From<&'a [T]> for HostView<'a> {
    #[inline]
    fn from(data: &'a [T]) -> Self {
        // SAFETY: that is what a slice is.
        unsafe { Self::dense(data.as_ptr().cast(), T::DTYPE, &[data.len()]) }
    }
}

impl<'a, T: Element> From<&'a mut [T]> for HostViewMut<'a> {
    #[inline]
    fn from(data: &'a mut [T]) -> Self {
        // SAFETY: that is what a slice is.
        Self(unsafe { HostView::dense(data.as_mut_ptr().cast(), T::DTYPE, &[data.len()]) })
    }
}

macro_rules! as_slices {
    ($([$($generics:tt)*] $owner:ty),*) => {$(
        impl<'a, T: Element, $($generics)*> From<&'a $owner> for HostView<'a> {
            fn from(data: &'a $owner) -> Self {
                data[..].into()
            }
        }

        impl<'a, T: Element, $($generics)*> From<&'a mut $owner> for HostViewMut<'a> {
            fn from(data: &'a mut $owner) -> Self {
                (&mut data[..]).into()
            }
        }
    )*};
}

as_slices!([] Vec<T>, [const N: usize] [T; N]);

impl<'a> From<&HostView<'a>> for HostView<'a> {
    fn from(view: &HostView<'a>) -> Self {
        view.clone()
    }
}

impl<'a> From<&'a mut HostViewMut<'_>> for HostViewMut<'a> {
    fn from(view: &'a mut HostViewMut<'_>) -> Self {
        Self(view.0.clone())
    }
}
