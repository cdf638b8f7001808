//! Moving `ndarray` arrays to and from a device.

use bytemuck::{CheckedBitPattern, NoUninit};
use cubecl::client::Client;
use cubecl::prelude::Scalar;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::Result;
use ndarray::{ArrayD, ArrayView, Dimension};

use crate::api::host::{download, upload};

/// Copies `view`, whatever its strides, to the device as a row-major tensor.
pub fn upload_array<T: Scalar + NoUninit, D: Dimension>(
    client: &Client,
    view: ArrayView<T, D>,
) -> Result<TensorHandle> {
    crate::api::host::check_size::<T>(client, view.shape())?;
    let dense = view.as_standard_layout();
    upload(client, dense.as_slice().expect("a standard layout is one slice"), view.shape())
}

/// Waits for `tensor` and copies it to the host.
pub fn download_array<T: Scalar + CheckedBitPattern>(
    client: &Client,
    tensor: &TensorHandle,
) -> Result<ArrayD<T>> {
    let elements = download(client, tensor)?;
    ArrayD::from_shape_vec(&tensor.shape()[..], elements)
        .map_err(|_| cubefold_reduce::Error::DataLength { shape: tensor.shape().to_vec(), len: 0 })
}
