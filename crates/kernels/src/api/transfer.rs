//! Moving a dense tensor between devices.

use cubecl::client::Client;
use cubecl::server::Handle;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::{Error, Result};

use crate::api::host;
use crate::backend::ordering::in_order;

/// `buffer`, which starts with the dense `tensor`, without whatever follows it.
pub(crate) fn trimmed(mut buffer: Handle, tensor: &TensorHandle) -> Handle {
    let bytes = tensor.shape().iter().product::<usize>() * tensor.dtype.size();
    buffer.offset_end = Some(buffer.size() - buffer.offset_start.unwrap_or(0) - bytes as u64);
    buffer
}

/// A copy on the device of `to` of the dense `tensor`, which starts its `buffer`.
pub(crate) fn copy(
    from: &Client,
    tensor: &TensorHandle,
    buffer: Handle,
    to: &Client,
) -> Result<TensorHandle> {
    let (source, target) = (from.service_id(), to.service_id());
    // A transfer within one device would wait for ever for its second party.
    let direct =
        from.has_device_transport() && source.service == target.service && source != target;
    let (buffer, mut copy) = (trimmed(buffer, tensor), tensor.clone());
    if tensor.shape().contains(&0) {
        copy.handle = to.empty(0);
    } else if direct {
        // And so would the receiver of a tensor that carries a failure.
        from.check([&buffer]).map_err(|error| Error::Device { reason: error.to_string() })?;
        in_order(from, [&buffer], || {
            copy.handle = from.clone().to_client(buffer.clone(), to, tensor.dtype)
        });
    } else {
        // CubeCL 0.11's own way through the host panics on a size that a device pads.
        copy.handle = to.create(host::read(from, buffer)?);
    }
    Ok(copy)
}
