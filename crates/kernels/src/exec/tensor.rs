//! From CubeCL's tensor handles to the planner's views.

use std::ops::Range;

use cubecl::client::Client;
use cubecl::server::Handle;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::plan::View;
use cubefold_reduce::{Error, Operand, Result, dtype};

/// The buffer of `tensor` from an address that the device can bind, and its checked view of that.
///
/// A device binds only aligned addresses, so the rest of a handle's offset moves into the view.
pub(crate) fn locate(
    client: &Client,
    tensor: &TensorHandle,
    operand: Operand,
) -> Result<(Handle, View)> {
    if tensor.handle.service != client.service_id() {
        return Err(Error::ForeignTensor { operand });
    }
    view_of(tensor, client.properties().memory.alignment, operand)
}

/// The same from a multiple of `alignment` bytes, on whichever device it is.
pub(crate) fn view_of(
    tensor: &TensorHandle,
    alignment: u64,
    operand: Operand,
) -> Result<(Handle, View)> {
    let TensorHandle { handle, metadata, dtype } = tensor;
    let dtype = *dtype;
    if metadata.tiling.is_tiled() {
        return Err(Error::Tiled { operand });
    }
    if !dtype::readable().any(|known| known == dtype) {
        return Err(Error::UnsupportedType { dtype });
    }
    let size = dtype.size() as u64;
    let offset = handle.offset_start.unwrap_or(0);
    if !offset.is_multiple_of(size) {
        return Err(Error::Misaligned { operand, offset, dtype });
    }
    let end = handle.size().saturating_sub(handle.offset_end.unwrap_or(0));
    let start = offset.min(end) - offset.min(end) % alignment;
    let view = View {
        dtype,
        shape: metadata.shape.clone(),
        strides: metadata.strides.clone(),
        offset: ((offset - start) / size) as usize,
        buffer_len: ((end - start) / size) as usize,
    };
    // An error counts from the start of the allocation, as the caller's offset does.
    let skipped = (start / size) as usize;
    view.check_forwards(operand).map_err(|error| match error {
        Error::OutOfBounds { needed, available, .. } => Error::OutOfBounds {
            operand,
            needed: needed.saturating_add(skipped as u128),
            available: available + skipped,
        },
        other => other,
    })?;
    let mut buffer = handle.clone();
    buffer.offset_start = Some(start);
    Ok((buffer, view))
}

/// The bytes of its allocation from the first element of `view` to the last.
fn extent(buffer: &Handle, view: &View) -> Range<u128> {
    let byte = |element| {
        u128::from(buffer.offset_start.unwrap_or(0)) + element * view.dtype.size() as u128
    };
    byte(view.offset as u128)..byte(view.end())
}

/// Whether two checked views reach into the same stretch of one allocation.
pub(crate) fn overlap(a: (&Handle, &View), b: (&Handle, &View)) -> bool {
    let (first, second) = (extent(a.0, a.1), extent(b.0, b.1));
    a.0.memory.descriptor().id == b.0.memory.descriptor().id
        && first.start.max(second.start) < first.end.min(second.end)
}

/// Whether two checked views have the same element at each index.
pub(crate) fn same(a: (&Handle, &View), b: (&Handle, &View)) -> bool {
    overlap(a, b) && a.0.offset_start == b.0.offset_start && a.1.has_elements_of(b.1)
}
