//! The offsets that divide an axis into segments.

use cubecl::client::Client;
use cubecl::prelude::{CubeElement, Scalar};
use cubecl::server::Handle;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::plan::{Extent, Segmented};
use cubefold_reduce::{Operand, Result, dtype};

use crate::api::host::{download, upload};
use crate::exec::tensor;

/// Offsets on a device: segment `i` is `offsets[i]..offsets[i + 1]` of the reduced axis.
///
/// They are checked once, and can then serve many calls; see
/// [`Reduction::segments`](crate::Reduction::segments). They need not cover the axis.
#[derive(Clone, Debug)]
pub struct Segments {
    offsets: TensorHandle,
    extent: Option<Extent>,
}

impl Segments {
    /// Checks `offsets`, of any integer type, and copies them to the device.
    ///
    /// # Errors
    ///
    /// An offset that is negative, or less than the one before it, is a
    /// [`BadOffset`](crate::Error::BadOffset).
    pub fn from_host<T: Copy + TryInto<i128>>(client: &Client, offsets: &[T]) -> Result<Self> {
        let extent = Extent::of(offsets)?;
        let shape = [offsets.len()];
        let exact = offsets.iter().map(|&offset| offset.try_into().unwrap_or_default());
        let offsets = if u32::try_from(extent.end).is_ok() {
            upload(client, &exact.map(|offset| offset as u32).collect::<Vec<_>>(), shape)
        } else {
            upload(client, &exact.map(|offset| offset as u64).collect::<Vec<_>>(), shape)
        };
        Ok(Self { offsets: offsets?, extent: Some(extent) })
    }

    /// Waits for `offsets`, one axis of 32- or 64-bit integers, and checks them.
    ///
    /// If the tensor changes afterwards, results are as for [`Self::unchecked`].
    pub fn from_device(client: &Client, offsets: &TensorHandle) -> Result<Self> {
        fn read<T: Scalar + CubeElement + TryInto<i128>>(
            client: &Client,
            offsets: &TensorHandle,
        ) -> Result<Extent> {
            Extent::of(&download::<T>(client, offsets)?)
        }
        Self::unchecked(offsets).locate(client)?.1.count()?;
        let extent = match offsets.dtype {
            dtype::I32 => read::<i32>(client, offsets),
            dtype::I64 => read::<i64>(client, offsets),
            dtype::U32 => read::<u32>(client, offsets),
            _ => read::<u64>(client, offsets),
        };
        Ok(Self { offsets: offsets.clone(), extent: Some(extent?) })
    }

    /// Takes `offsets` on trust, with no wait for the device.
    ///
    /// Bad ones give unspecified results, but nothing is read or written out of bounds. A call
    /// makes a few more launches, as it must allow for a segment as long as the axis.
    pub fn unchecked(offsets: &TensorHandle) -> Self {
        Self { offsets: offsets.clone(), extent: None }
    }

    pub(crate) fn locate(&self, client: &Client) -> Result<(Handle, Segmented)> {
        let (buffer, offsets) = tensor::locate(client, &self.offsets, Operand::Offsets)?;
        Ok((buffer, Segmented { offsets, extent: self.extent }))
    }
}
