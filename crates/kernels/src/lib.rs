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
//! With the `cpu` feature, `eval` takes a slice or an `ndarray` view in place of the client and its
//! tensor, and copies nothing.
//!
//! Start at [`reduce`]; the ops are in [`ops`]. Each back end is a feature: `cpu`, `wgpu`,
//! `vulkan`, `metal`, `cuda` and `hip`. So are `ndarray` and `autotune`.

#![warn(missing_docs)]

mod api;
mod backend;
mod exec;
mod host;
mod interop;
pub mod prelude;

pub use api::any_tensor::AnyTensor;
pub use api::cross_entropy::cross_entropy;
pub use api::host::{download, upload};
pub use api::host_operands::{HostInputs, HostOutputs, HostResults};
pub use api::laws::check_laws;
pub use api::norm::{Extendable, layer_norm, rms_norm};
pub use api::operands::Inputs;
pub use api::partial::Partial;
pub use api::reduction::{Reduction, reduce};
pub use api::rowwise::{Rowwise, elementwise};
pub use api::scan::{Scan, scan};
pub use api::scan_stream::ScanStream;
pub use api::segments::Segments;
pub use api::softmax::{log_softmax, softmax};
pub use api::stream::Stream;
pub use api::views::Strided;
pub use backend::hardware::hardware;
#[doc(hidden)]
pub use backend::hardware::has_explicit_shared_layout;
pub use cubecl;
pub use cubecl::{e4m3, e5m2};
pub use cubefold_reduce::engine::Reader;
pub use cubefold_reduce::plan::{Family, Hardware, Merge, Plan, Processor, Sharing, Strategy};
pub use cubefold_reduce::{Error, Operand, Result, adapt, dtype, op, ops};
pub use cubefold_tile::{Bounds, DrainPlan, Planes};
#[doc(hidden)]
pub use exec::kernel::PassKernel;
pub use host::array::HostArray;
pub use host::element::Element;
pub use host::view::{HostView, HostViewMut};
#[cfg(feature = "ndarray")]
pub use interop::array::{download_array, upload_array};
#[cfg(feature = "ndarray")]
pub use ndarray;
