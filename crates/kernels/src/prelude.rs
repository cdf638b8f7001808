//! What a caller needs: [`reduce`], the ops, the maps, tensors and devices.

#![expect(non_upper_case_globals, reason = "the constants are used as unit structs are")]

pub use cubecl::Device;
pub use cubecl::client::Client;
pub use cubecl::std::tensor::TensorHandle;
pub use cubefold_reduce::adapt::map;
use cubefold_reduce::adapt::maps;
pub use cubefold_reduce::adapt::maps::{
    Difference, Product, Ratio, Rsqrt, Scale, Second, Square, SquaredDifference, Weighted,
};
pub use cubefold_reduce::op::Op;
pub use cubefold_reduce::ops::*;
pub use cubefold_reduce::{Error, dtype};

pub use crate::api::cross_entropy::cross_entropy;
pub use crate::api::host::{download, upload};
pub use crate::api::norm::{layer_norm, rms_norm};
pub use crate::api::reduction::reduce;
pub use crate::api::rowwise::elementwise;
pub use crate::api::scan::scan;
pub use crate::api::segments::Segments;
pub use crate::api::softmax::{log_softmax, softmax};
pub use crate::api::views::Strided;
pub use crate::host::array::HostArray;
pub use crate::host::view::{HostView, HostViewMut};
#[cfg(feature = "ndarray")]
pub use crate::interop::array::{download_array, upload_array};

// Only the values come in, as CubeCL's prelude has traits of these names.
/// The map `|x|`.
pub const Abs: maps::Abs = maps::Abs;
/// The map `e^x`.
pub const Exp: maps::Exp = maps::Exp;
/// The square root, as a map.
pub const Sqrt: maps::Sqrt = maps::Sqrt;
