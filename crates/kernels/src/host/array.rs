//! Owned results of host calls, with the element type erased.

use std::alloc::{self, Layout};
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use cubecl::ir::ElemType;
use cubecl::zspace::Shape;
use cubefold_reduce::{Error, Operand, Result};

use crate::host::element::Element;
use crate::host::view::HostView;

/// Memory from the global allocator, which starts out uninitialised.
#[derive(Debug)]
pub(crate) struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it owns its bytes, as a `Vec<u8>` does.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}

impl Allocation {
    pub fn new(bytes: usize, alignment: usize) -> Result<Self> {
        let refused = || Error::Device { reason: format!("cannot allocate {bytes} bytes") };
        let layout = Layout::from_size_align(bytes, alignment).map_err(|_| refused())?;
        let start = match bytes {
            0 => ptr::without_provenance_mut(alignment),
            // SAFETY: the size is not 0.
            _ => unsafe { alloc::alloc(layout) },
        };
        Ok(Self { start: NonNull::new(start).ok_or_else(refused)?, layout })
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: `new` allocated it with this layout.
            unsafe { alloc::dealloc(self.start(), self.layout) }
        }
    }
}

/// A row-major result of a host call, in the type that the op gives by default.
///
/// Ask for one where the types are known only at run time.
///
/// ```
/// # use cubefold_kernels::prelude::*;
/// # #[cfg(feature = "cpu")] {
/// let total: HostArray = reduce(Sum).eval(&[200u8, 100])?;
/// assert_eq!((total.dtype(), total.shape()), (dtype::U64, &[1][..]));
/// assert_eq!(total.into_vec::<u64>()?, [300]);
/// # }
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct HostArray {
    memory: Allocation,
    dtype: ElemType,
    shape: Shape,
}

impl HostArray {
    /// # Safety
    ///
    /// Every element must be written, through [`Self::start`], before it is read.
    pub(crate) unsafe fn uninitialised(dtype: ElemType, shape: &Shape) -> Result<Self> {
        let bytes = shape.iter().fold(dtype.size(), |bytes, &len| bytes.saturating_mul(len));
        Ok(Self { memory: Allocation::new(bytes, dtype.size())?, dtype, shape: shape.clone() })
    }

    /// A copy of `data`, as one axis.
    pub(crate) fn copy_of<T: Element>(data: &[T]) -> Result<Self> {
        // SAFETY: the new memory has the size and the alignment of `data`, and is filled from it.
        unsafe {
            let copy = Self::uninitialised(T::DTYPE, &[data.len()].into())?;
            copy.start().cast::<T>().copy_from_nonoverlapping(data.as_ptr(), data.len());
            Ok(copy)
        }
    }

    pub(crate) fn start(&self) -> *mut u8 {
        self.memory.start()
    }

    /// The element type.
    pub fn dtype(&self) -> ElemType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements as bytes.
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: every element was written, and no element type has padding.
        unsafe { std::slice::from_raw_parts(self.start(), self.memory.layout.size()) }
    }

    /// The elements, with no copy.
    ///
    /// # Errors
    ///
    /// A `T` that is not their type is an [`Error::TypeMismatch`].
    pub fn into_vec<T: Element>(self) -> Result<Vec<T>> {
        if T::DTYPE != self.dtype {
            let operand = Operand::Output(0);
            return Err(Error::TypeMismatch { operand, chosen: T::DTYPE, got: self.dtype });
        }
        assert_eq!(align_of::<T>(), self.memory.layout.align());
        let memory = ManuallyDrop::new(self.memory);
        let len = memory.layout.size() / size_of::<T>();
        // SAFETY: it has the layout of `len` elements of `T`, all written, and is not freed here.
        Ok(unsafe { Vec::from_raw_parts(memory.start().cast(), len, len) })
    }
}

impl<'a> From<&'a HostArray> for HostView<'a> {
    fn from(array: &'a HostArray) -> Self {
        // SAFETY: the array owns these elements.
        unsafe { Self::dense(array.start(), array.dtype, &array.shape) }
    }
}
