//! Kernels as text, and as code for devices that are not here.

#[cfg(feature = "codegen")]
pub mod audit;
#[cfg(feature = "codegen")]
pub mod browser;
#[cfg(feature = "codegen")]
mod budget;
pub mod corpus;
#[cfg(feature = "codegen")]
pub mod hazards;
mod outline;
#[cfg(feature = "codegen")]
mod sass;
#[cfg(feature = "codegen")]
pub mod targets;

use std::sync::Arc;

use cubecl::features::TypeUsage;
use cubecl::ir::{DeviceIdentity, DeviceProperties, HardwareProperties, MemoryDeviceProperties};
use cubecl::prelude::{CubeKernel, KernelDefinition};
use cubecl::profile::TimingMethod;
use cubefold_kernels::{Hardware, PassKernel, dtype};
use cubefold_reduce::plan::Pass;

use crate::described::Described;

pub use outline::outline;

/// The kernel of `pass`, for a device with these limits and of no particular back end.
pub fn kernel(pass: &Pass, hardware: &Hardware) -> PassKernel {
    PassKernel::new(pass, Arc::new(properties(hardware)))
}

/// The IR of `pass` for `device`. Its `body` prints.
pub fn define(pass: &Pass, device: Described) -> KernelDefinition {
    let mut properties = properties(&device.hardware());
    // What `cubefold_tile::Target` tells back ends apart by.
    match device {
        Described::H100 => properties.identity.fingerprint = "ptx_sm90".into(),
        Described::Rdna3 | Described::Cdna => properties.identity.fingerprint = "hip-kernel".into(),
        Described::Apple => properties.register_type_usage(dtype::U16, TypeUsage::all()),
        Described::Webgpu | Described::Emulated | Described::Cpu64 => {}
    }
    PassKernel::new(pass, Arc::new(properties)).define()
}

/// As much of CubeCL's own description as its compilers read.
fn properties(hardware: &Hardware) -> DeviceProperties {
    let (units, plane) = (hardware.max_units as u32, hardware.planes.size as u32);
    let limits = HardwareProperties {
        load_width: 128,
        vector_register_count: None,
        plane_size_min: plane,
        plane_size_max: plane,
        max_bindings: hardware.max_bindings as u32,
        max_shared_memory_size: hardware.max_shared_bytes,
        max_cube_count: (hardware.max_cubes[0] as u32, hardware.max_cubes[1] as u32, 1),
        max_units_per_cube: units,
        max_cube_dim: (units, 1, 1),
        num_streaming_multiprocessors: None,
        num_cpu_cores: None,
        last_level_cache_size: None,
        num_tensor_cores: None,
        min_tensor_cores_dim: None,
        max_vector_size: hardware.max_width,
        cube_mma_reserved_shared_memory: 0,
    };
    let memory = MemoryDeviceProperties::new(hardware.max_buffer_bytes as u64, 256);
    DeviceProperties::new(
        Default::default(),
        memory,
        limits,
        TimingMethod::Device,
        DeviceIdentity::default(),
    )
}
