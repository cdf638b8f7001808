//! Moving data between the host and a device.

use bytemuck::{CheckedBitPattern, NoUninit};
use cubecl::bytes::Bytes;
use cubecl::client::Client;
use cubecl::prelude::Scalar;
use cubecl::server::Handle;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::plan::View;
use cubefold_reduce::{Error, Operand, Result, dtype};

use crate::backend::{ordering, pools};
use crate::exec::tensor;

/// Copies `data` to the device, as a row-major tensor of `shape`.
///
/// # Errors
///
/// It refuses `data` that does not have the elements of `shape`, or that is larger than the
/// device's largest buffer.
pub fn upload<T: Scalar + NoUninit>(
    client: &Client,
    data: &[T],
    shape: impl AsRef<[usize]>,
) -> Result<TensorHandle> {
    let view = View::dense(T::elem_type_native(), shape.as_ref());
    if view.buffer_len != data.len() {
        return Err(Error::DataLength { shape: view.shape.to_vec(), len: data.len() });
    }
    check_size::<T>(client, &view.shape)?;
    pools::enlist(client);
    Ok(TensorHandle::new(
        // `create_from_slice` would copy it twice more.
        client.create(Bytes::from_bytes_vec(bytemuck::cast_slice(data).to_vec())),
        view.shape,
        view.strides,
        view.dtype,
    ))
}

/// Waits for `tensor` and copies its elements to the host, in row-major order.
///
/// # Errors
///
/// It refuses a `T` that is not the tensor's type, and a broadcast view that would be larger than
/// the device's largest buffer. This is also where a failure of the device, such as a kernel that
/// did not compile, appears as [`Error::Device`].
pub fn download<T: Scalar + CheckedBitPattern>(
    client: &Client,
    tensor: &TensorHandle,
) -> Result<Vec<T>> {
    let operand = Operand::Input(0);
    let (buffer, view) = tensor::locate(client, tensor, operand)?;
    if view.dtype != T::elem_type_native() {
        return Err(Error::TypeMismatch {
            operand,
            chosen: T::elem_type_native(),
            got: view.dtype,
        });
    }
    let len = check_size::<T>(client, &view.shape)?;
    let mut copy = Vec::new();
    copy.try_reserve_exact(len).map_err(|error| Error::Device { reason: error.to_string() })?;
    if len > 0 {
        let mut bytes = read(client, buffer)?;
        if view.dtype == dtype::BOOL {
            // On a device, any byte but 0 is true.
            bytes = Bytes::from_bytes_vec(bytes.iter().map(|&byte| byte.min(1)).collect());
        }
        let elements: &[T] =
            bytemuck::checked::cast_slice(&bytes[..view.buffer_len * size_of::<T>()]);
        if view.strides == View::dense(view.dtype, &view.shape).strides {
            copy.extend_from_slice(&elements[view.offset..][..len]);
        } else {
            copy.extend(view.offsets().map(|offset| elements[offset]));
        }
    }
    Ok(copy)
}

/// The elements in `shape`, if they fit the device's largest buffer. A broadcast view may not.
pub(crate) fn check_size<T>(client: &Client, shape: &[usize]) -> Result<usize> {
    let len = shape.iter().fold(1u128, |len, &axis| len.saturating_mul(axis as u128));
    let size = len.saturating_mul(size_of::<T>() as u128);
    let limit = client.properties().memory.max_page_size.into();
    if size > limit {
        return Err(Error::TooLarge { what: "a tensor's size in bytes", size, limit });
    }
    Ok(len as usize)
}

pub(crate) fn read(client: &Client, buffer: Handle) -> Result<Bytes> {
    ordering::after_owners(client, [&buffer]);
    client.read_one(buffer).map_err(|error| Error::Device { reason: error.to_string() })
}
