//! Choosing a device on the command line.

use clap::{Args, ValueEnum};
use cubefold_kernels::cubecl::device::WgpuDeviceKind;
use cubefold_kernels::prelude::*;

#[derive(Clone, Copy, ValueEnum)]
enum Backend {
    Cpu,
    Wgpu,
    Vulkan,
    Cuda,
    Hip,
}

#[derive(Args)]
pub struct On {
    /// The back end; its feature must be on.
    #[arg(long, env = "CUBEFOLD_BACKEND", default_value = "cpu")]
    backend: Backend,
}

impl On {
    pub fn client(&self) -> anyhow::Result<Client> {
        let device = match self.backend {
            Backend::Cpu => Device::cpu(),
            Backend::Wgpu => Device::wgpu(WgpuDeviceKind::DefaultDevice),
            Backend::Vulkan => Device::vulkan(WgpuDeviceKind::DefaultDevice),
            Backend::Cuda => Device::cuda(0),
            Backend::Hip => Device::rocm(0),
        };
        Ok(device?.client())
    }
}
