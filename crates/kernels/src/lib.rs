//! Fast tensor reductions on any layout, for CUDA, HIP, wgpu and CPU.
//!
//! ```
//! use cubefold_kernels::prelude::*;
//!
//! fn row_maxima(client: &Client) -> Result<(), Error> {
//!     let x = upload(client, &[1.0f32, 5.0, 2.0, 9.0, 4.0, 3.0], [2, 3])?;
//!     let (values, indices) = reduce(MaxWithIndex).axis(-1).run(client, &x)?;
//!     assert_eq!(download::<f32>(client, &values)?, [5.0, 9.0]);
//!     assert_eq!(download::<u32>(client, &indices)?, [1, 0]);
//!     Ok(())
//! }
//! # #[cfg(feature = "cpu")]
//! # row_maxima(&Device::cpu().unwrap().client()).unwrap();
//! ```
//!
//! Start at [`reduce`]; the ops are in [`ops`]. Each back end is a feature: `cpu`, `wgpu`,
//! `vulkan`, `metal`, `cuda` and `hip`. So are `ndarray` and `autotune`.

#![warn(missing_docs)]

#[cfg(feature = "ndarray")]
mod array;
#[cfg(feature = "autotune")]
mod autotune;
#[cfg(feature = "cpu")]
mod cpu_access;
mod hardware;
mod host;
mod kernel;
mod launch;
mod laws;
mod ordering;
mod partial;
mod pools;
mod reduction;
mod segments;
mod shortlist;
mod state_tree;
mod stream;
mod tensor;
mod transfer;

#[cfg(feature = "ndarray")]
pub use array::{download_array, upload_array};
pub use cubecl;
pub use cubefold_reduce::engine::Reader;
pub use cubefold_reduce::plan::{Family, Hardware, Merge, Plan, Processor, Sharing, Strategy};
pub use cubefold_reduce::{Error, Operand, Result, adapt, dtype, op, ops};
pub use cubefold_tile::{Bounds, DrainPlan, Planes};
pub use hardware::hardware;
#[doc(hidden)]
pub use hardware::has_explicit_shared_layout;
pub use host::{download, upload};
#[doc(hidden)]
pub use kernel::PassKernel;
pub use laws::check_laws;
pub use partial::Partial;
pub use reduction::{Inputs, Reduction, reduce};
pub use segments::Segments;
pub use stream::Stream;

/// What a caller needs: [`reduce`], the ops, tensors and devices.
pub mod prelude {
    pub use cubecl::Device;
    pub use cubecl::client::Client;
    pub use cubecl::std::tensor::TensorHandle;

    pub use crate::adapt::maps::*;
    pub use crate::op::Op;
    pub use crate::ops::*;
    pub use crate::{Error, Segments, download, dtype, reduce, upload};
    #[cfg(feature = "ndarray")]
    pub use crate::{download_array, upload_array};
}
