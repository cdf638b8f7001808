//! Describing a client's device to the planner.

use cubecl::client::Client;
use cubefold_reduce::plan::Hardware;

/// What the planner may assume about the device of `client`.
pub fn hardware(client: &Client) -> Hardware {
    let mut hardware = Hardware::from(client.properties());
    if client.name() == "wgpu<spirv>" && !has_explicit_shared_layout(client) {
        hardware.max_shared_bytes = 0;
    }
    hardware
}

/// Without `VK_KHR_workgroup_memory_explicit_layout`, CubeCL 0.11 declares shared memory in
/// invalid SPIR-V, which crashes the driver. It does not report the extension, so ask Vulkan.
#[cfg(feature = "vulkan")]
fn has_explicit_shared_layout(client: &Client) -> bool {
    use cubecl::wgpu::wgpu;

    static ADAPTERS: std::sync::LazyLock<Vec<(String, bool)>> = std::sync::LazyLock::new(|| {
        let backends = wgpu::Backends::VULKAN;
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends,
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        });
        let describe = |adapter: wgpu::Adapter| {
            // SAFETY: the raw adapter is only read, and not destroyed.
            let raw = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() };
            let name = c"VK_KHR_workgroup_memory_explicit_layout";
            (
                adapter.get_info().name,
                raw.is_some_and(|raw| raw.physical_device_capabilities().supports_extension(name)),
            )
        };
        cubecl::future::block_on(instance.enumerate_adapters(backends))
            .into_iter()
            .map(describe)
            .collect()
    });
    let alike = || ADAPTERS.iter().filter(|(name, _)| *name == client.properties().identity.name);
    alike().next().is_some() && alike().all(|&(_, has)| has)
}

#[cfg(not(feature = "vulkan"))]
fn has_explicit_shared_layout(_: &Client) -> bool {
    false
}
