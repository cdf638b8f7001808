//! Moving data between the host and a device.

use cubecl::bytes::Bytes;
use cubecl::client::Client;
use cubecl::prelude::{CubeElement, Scalar};
use cubecl::server::Handle;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::plan::View;
use cubefold_reduce::{Error, Operand, Result};

use crate::tensor;

/// Copies `data` to the device, as a row-major tensor of `shape`.
pub fn upload<T: Scalar + CubeElement>(
    client: &Client,
    data: &[T],
    shape: impl AsRef<[usize]>,
) -> Result<TensorHandle> {
    let view = View::dense(T::elem_type_native(), shape.as_ref());
    if view.buffer_len != data.len() {
        return Err(Error::DataLength { shape: view.shape.to_vec(), len: data.len() });
    }
    let (size, limit) =
        (size_of_val(data) as u128, client.properties().memory.max_page_size.into());
    if size > limit {
        return Err(Error::TooLarge { what: "a tensor's size in bytes", size, limit });
    }
    Ok(TensorHandle::new(
        // `create_from_slice` would copy it twice more.
        client.create(Bytes::from_bytes_vec(T::as_bytes(data).to_vec())),
        view.shape,
        view.strides,
        view.dtype,
    ))
}

/// Waits for `tensor` and copies its elements to the host, in row-major order.
///
/// This is also where a failure of the device, such as a kernel that did not compile, appears.
pub fn download<T: Scalar + CubeElement>(client: &Client, tensor: &TensorHandle) -> Result<Vec<T>> {
    let operand = Operand::Input(0);
    let (buffer, view) = tensor::locate(client, tensor, operand)?;
    if view.dtype != T::elem_type_native() {
        return Err(Error::TypeMismatch {
            operand,
            chosen: T::elem_type_native(),
            got: view.dtype,
        });
    }
    view.check(operand)?;
    if view.end() == 0 {
        return Ok(Vec::new());
    }
    let bytes = read(client, buffer)?;
    let elements = T::from_bytes(&bytes[..view.buffer_len * size_of::<T>()]);
    if view.strides == View::dense(view.dtype, &view.shape).strides {
        return Ok(elements[view.offset..view.end() as usize].to_vec());
    }
    Ok(view.offsets().map(|offset| elements[offset]).collect())
}

pub(crate) fn read(client: &Client, buffer: Handle) -> Result<Bytes> {
    client.read_one(buffer).map_err(|error| Error::Device { reason: error.to_string() })
}
