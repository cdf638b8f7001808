//! A strided tensor on the host.

use anyhow::Result;
use cubecl::client::Client;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::plan::View;

use crate::number::Number;

/// A view and its whole buffer.
#[derive(Clone, Debug)]
pub struct HostTensor {
    pub view: View,
    pub bytes: Vec<u8>,
}

impl HostTensor {
    /// A tensor whose buffer holds `element(offset)` everywhere.
    pub fn from_fn(view: View, mut element: impl FnMut(usize) -> Number) -> Self {
        let mut bytes = vec![0; view.buffer_len * view.dtype.size()];
        for (offset, bytes) in bytes.chunks_exact_mut(view.dtype.size()).enumerate() {
            element(offset).write(view.dtype, bytes);
        }
        Self { view, bytes }
    }

    pub fn get(&self, offset: usize) -> Number {
        Number::read(self.view.dtype, &self.bytes[offset * self.view.dtype.size()..])
    }

    pub fn set(&mut self, offset: usize, value: Number) {
        value.write(self.view.dtype, &mut self.bytes[offset * self.view.dtype.size()..]);
    }

    /// The elements of the view, row-major.
    pub fn elements(&self) -> impl Iterator<Item = Number> {
        self.view.offsets().map(|offset| self.get(offset))
    }

    pub fn upload(&self, client: &Client) -> TensorHandle {
        let View { dtype, shape, strides, offset, .. } = self.view.clone();
        let handle =
            client.create_from_slice(&self.bytes).offset_start((offset * dtype.size()) as u64);
        TensorHandle::new(handle, shape, strides, dtype)
    }

    /// Reads back the whole buffer of `tensor`. This is where a kernel that did not compile fails.
    pub fn download(client: &Client, tensor: &TensorHandle) -> Result<Self> {
        let mut handle = tensor.handle.clone();
        let (dtype, size) =
            (tensor.dtype, (handle.size() - handle.offset_end.unwrap_or(0)) as usize);
        let offset = handle.offset_start.take().unwrap_or(0) as usize / dtype.size();
        let bytes = if size == 0 { Vec::new() } else { client.read_one(handle)?[..size].to_vec() };
        let (shape, strides) = (tensor.shape().clone(), tensor.strides().clone());
        Ok(Self {
            view: View { dtype, shape, strides, offset, buffer_len: size / dtype.size() },
            bytes,
        })
    }
}
