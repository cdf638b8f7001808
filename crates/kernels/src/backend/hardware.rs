//! Describing a client's device to the planner.

use std::sync::Once;

use cubecl::client::Client;
use cubefold_reduce::plan::Hardware;

/// CubeCL 0.11 offers 64-bit addresses on Vulkan, but does not ask for `Shader64BitIndexingEXT`.
/// Without that, a driver may compute an offset in 32 bits.
const VULKAN_REACH_BYTES: usize = u32::MAX as usize;

/// What the planner may assume about the device of `client`.
pub fn hardware(client: &Client) -> Hardware {
    let mut hardware = Hardware::from(client.properties());
    hardware.f64_functions = !client.name().starts_with("wgpu");
    if client.name() == "wgpu<spirv>" {
        hardware.max_reach_bytes = VULKAN_REACH_BYTES;
        hardware.max_buffer_bytes = hardware.max_buffer_bytes.min(VULKAN_REACH_BYTES);
        if !has_explicit_shared_layout(client).unwrap_or_else(assume_none) {
            hardware.max_shared_bytes = 0;
        }
    }
    hardware
}

fn assume_none() -> bool {
    static WARNING: Once = Once::new();
    WARNING.call_once(|| {
        log::warn!(
            "cubefold plans with no shared memory on this Vulkan device, which is slower: turn on \
             the `wgpu` or `vulkan` feature of cubefold-kernels, and use CubeCL's default compiler"
        )
    });
    false
}

/// Whether CubeCL compiles for `client` with `VK_KHR_workgroup_memory_explicit_layout`, if it can
/// be asked. Without that it declares shared memory in invalid SPIR-V, which crashes the driver.
#[cfg(feature = "wgpu")]
pub fn has_explicit_shared_layout(client: &Client) -> Option<bool> {
    use std::any::TypeId;
    use std::sync::{PoisonError, RwLock};

    use cubecl::device::DeviceId;
    use cubecl::device_handle::DeviceHandle;
    use cubecl::wgpu::{AutoCompiler, WgpuServer};

    type Server = WgpuServer<AutoCompiler>;
    // Asking waits for the device's queue of tasks, so each device is asked once.
    static ANSWERS: RwLock<Vec<(DeviceId, bool)>> = RwLock::new(Vec::new());

    let id = Some(client.service_id()).filter(|id| id.service == TypeId::of::<Server>())?.device;
    let answers = ANSWERS.read().unwrap_or_else(PoisonError::into_inner);
    if let Some(&(_, answer)) = answers.iter().find(|(device, _)| *device == id) {
        return Some(answer);
    }
    drop(answers);
    let answer = DeviceHandle::<Server>::new(id)
        .submit_blocking(|server| server.compilation_options.vulkan.supports_explicit_smem)
        .ok()?;
    ANSWERS.write().unwrap_or_else(PoisonError::into_inner).push((id, answer));
    Some(answer)
}

/// Another crate turned CubeCL's wgpu runtime on, so this one cannot name it.
#[cfg(not(feature = "wgpu"))]
pub fn has_explicit_shared_layout(_: &Client) -> Option<bool> {
    None
}
