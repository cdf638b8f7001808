//! What the examples share: choosing a device on the command line, and checking a result.

#![allow(dead_code, reason = "each example uses a part")]

use clap::{Parser, ValueEnum};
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

#[derive(Parser)]
pub struct On {
    /// The back end; its feature must be on.
    #[arg(long, env = "CUBEFOLD_BACKEND", default_value = "cpu")]
    backend: Backend,
}

impl On {
    pub fn is_cpu(&self) -> bool {
        matches!(self.backend, Backend::Cpu)
    }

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

/// The client that the command line names.
pub fn client() -> anyhow::Result<Client> {
    On::parse().client()
}

#[track_caller]
pub fn assert_close(got: &[f32], expected: &[f32]) {
    let close = |(got, expected): (&f32, &f32)| (got - expected).abs() <= 1e-5 * expected.abs();
    assert!(
        got.len() == expected.len() && got.iter().zip(expected).all(close),
        "{got:?} is not {expected:?}"
    );
}
