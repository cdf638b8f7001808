//! The offsets that divide an axis into segments.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use cubecl::client::Client;
use cubecl::prelude::{CubeElement, Scalar};
use cubecl::server::Handle;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::plan::{Extent, Segmented};
use cubefold_reduce::{Operand, Result, dtype};

use crate::api::host::{download, upload};
use crate::exec::tensor;
use crate::host::array::HostArray;

/// Offsets that divide an axis: segment `i` is `offsets[i]..offsets[i + 1]` of the reduced axis.
///
/// They are checked once, and can then serve many calls; see
/// [`Reduction::segments`](crate::Reduction::segments). They need not cover the axis.
#[derive(Clone, Debug)]
pub struct Segments {
    offsets: Offsets,
    extent: Option<Extent>,
}

#[derive(Clone, Debug)]
enum Offsets {
    Host(Arc<HostArray>),
    Device(Arc<TensorHandle>),
}

/// What a host call's plan depends on, which is not the offsets themselves.
impl Hash for Segments {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let layout = match &self.offsets {
            Offsets::Host(offsets) => Some((offsets.dtype(), offsets.shape())),
            Offsets::Device(_) => None,
        };
        (layout, self.extent).hash(state);
    }
}

impl Segments {
    /// Checks and keeps `offsets`, of any integer type, for host calls. A call with a client takes
    /// them too, and copies them to its device each time.
    ///
    /// # Errors
    ///
    /// An offset that is negative, or less than the one before it, is a
    /// [`BadOffset`](crate::Error::BadOffset).
    pub fn new<T: Copy + TryInto<i128>>(offsets: &[T]) -> Result<Self> {
        let extent = Extent::of(offsets)?;
        let exact = offsets.iter().map(|&offset| offset.try_into().unwrap_or_default());
        let offsets = if u32::try_from(extent.end).is_ok() {
            HostArray::copy_of(&exact.map(|offset| offset as u32).collect::<Vec<_>>())
        } else {
            HostArray::copy_of(&exact.map(|offset| offset as u64).collect::<Vec<_>>())
        };
        Ok(Self { offsets: Offsets::Host(Arc::new(offsets?)), extent: Some(extent) })
    }

    /// Checks `offsets`, of any integer type, and copies them to the device.
    ///
    /// # Errors
    ///
    /// It has those of [`Self::new`].
    pub fn from_host<T: Copy + TryInto<i128>>(client: &Client, offsets: &[T]) -> Result<Self> {
        let checked = Self::new(offsets)?;
        Ok(Self { offsets: Offsets::Device(checked.on_device(client)?), ..checked })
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
        Ok(Self { extent: Some(extent?), ..Self::unchecked(offsets) })
    }

    /// Takes `offsets` on trust, with no wait for the device.
    ///
    /// Bad ones give unspecified results, but nothing is read or written out of bounds. A call
    /// makes a few more launches, as it must allow for a segment as long as the axis.
    pub fn unchecked(offsets: &TensorHandle) -> Self {
        Self { offsets: Offsets::Device(Arc::new(offsets.clone())), extent: None }
    }

    fn on_device(&self, client: &Client) -> Result<Arc<TensorHandle>> {
        let offsets = match &self.offsets {
            Offsets::Device(offsets) => return Ok(offsets.clone()),
            Offsets::Host(offsets) => offsets,
        };
        let (bytes, shape) = (offsets.as_bytes(), offsets.shape());
        match offsets.dtype() {
            dtype::U32 => upload(client, u32::from_bytes(bytes), shape),
            _ => upload(client, u64::from_bytes(bytes), shape),
        }
        .map(Arc::new)
    }

    pub(crate) fn locate(&self, client: &Client) -> Result<(Handle, Segmented)> {
        let (buffer, offsets) =
            tensor::locate(client, &*self.on_device(client)?, Operand::Offsets)?;
        Ok((buffer, Segmented { offsets, extent: self.extent }))
    }

    #[cfg(feature = "cpu")]
    pub(crate) fn on_host(&self) -> Result<(crate::host::view::HostView<'_>, Segmented)> {
        let Offsets::Host(offsets) = &self.offsets else {
            return Err(cubefold_reduce::Error::ForeignTensor { operand: Operand::Offsets });
        };
        let offsets = crate::host::view::HostView::from(&**offsets);
        let segmented = Segmented { offsets: offsets.view.clone(), extent: self.extent };
        Ok((offsets, segmented))
    }
}
