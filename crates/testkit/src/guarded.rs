//! Host memory between pages that end the process when they are touched.

use std::ops::Range;

use cubefold_kernels::{HostView, HostViewMut, Result};
use cubefold_reduce::plan::View;
use region::{Allocation, Protection};

use crate::tensor::HostTensor;

/// Which end of a buffer touches its guard page. A buffer is rarely a whole number of pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    Start,
    End,
}

/// A copy of a tensor, between guard pages.
pub struct Guarded {
    pages: Allocation,
    bytes: Range<usize>,
    view: View,
}

impl Guarded {
    pub fn writable(tensor: &HostTensor, flush: Flush) -> Self {
        let (page, len) = (region::page::size(), tensor.bytes.len());
        let inner = len.max(1).next_multiple_of(page);
        let pages = region::alloc(inner + 2 * page, Protection::NONE).expect("pages can be mapped");
        let start = page + if flush == Flush::End { inner - len } else { 0 };
        let mut guarded = Self { pages, bytes: start..start + len, view: tensor.view.clone() };
        guarded.protect(Protection::READ_WRITE);
        guarded.bytes_mut().copy_from_slice(&tensor.bytes);
        guarded
    }

    pub fn read_only(tensor: &HostTensor, flush: Flush) -> Self {
        let mut guarded = Self::writable(tensor, flush);
        guarded.protect(Protection::READ);
        guarded
    }

    fn protect(&mut self, protection: Protection) {
        let page = region::page::size();
        let inner = self.pages.as_ptr::<u8>().wrapping_add(page);
        // SAFETY: these pages are its own, and nothing borrows them.
        unsafe { region::protect(inner, self.pages.len() - 2 * page, protection) }
            .expect("pages can be protected");
    }

    fn bytes(&self) -> &[u8] {
        let start = self.pages.as_ptr::<u8>().wrapping_add(self.bytes.start);
        // SAFETY: the range lies between the guards.
        unsafe { std::slice::from_raw_parts(start, self.bytes.len()) }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        let start = self.pages.as_mut_ptr::<u8>().wrapping_add(self.bytes.start);
        // SAFETY: the range lies between the guards.
        unsafe { std::slice::from_raw_parts_mut(start, self.bytes.len()) }
    }

    pub fn view(&self) -> Result<HostView<'_>> {
        host_view(&self.view, self.bytes())
    }

    pub fn view_mut(&mut self) -> Result<HostViewMut<'_>> {
        let view = self.view.clone();
        let whole = HostViewMut::from_bytes(view.dtype, self.bytes_mut(), [view.buffer_len])?;
        whole.with_strides(view.offset, &view.shape[..], signed_strides(&view))
    }

    pub fn to_tensor(&self) -> HostTensor {
        HostTensor { view: self.view.clone(), bytes: self.bytes().to_vec() }
    }
}

/// `view` of `bytes`, through the public API.
pub fn host_view<'a>(view: &View, bytes: &'a [u8]) -> Result<HostView<'a>> {
    let whole = HostView::from_bytes(view.dtype, bytes, [view.buffer_len])?;
    whole.with_strides(view.offset, &view.shape[..], signed_strides(view))
}

fn signed_strides(view: &View) -> Vec<isize> {
    view.strides.iter().map(|&stride| stride as isize).collect()
}
