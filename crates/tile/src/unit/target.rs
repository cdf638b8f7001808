//! What a kernel is being built for, where back ends need different code.

use cubecl::ir::{DeviceProperties, ElemType, UIntKind};
use cubecl::prelude::*;

/// A family of back ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The CPU runtime.
    Cpu,
    /// CUDA, through LLVM or C++.
    Cuda,
    /// HIP, through LLVM or C++.
    Hip,
    /// SPIR-V or MSL, with 16-bit integers.
    NativeShader,
    /// WGSL, or anything else of which nothing more may be assumed.
    Portable,
}

impl From<&DeviceProperties> for Target {
    fn from(properties: &DeviceProperties) -> Self {
        // A runtime names what it compiles for in its fingerprint, and nowhere else.
        let fingerprint = &properties.identity.fingerprint;
        if properties.hardware.num_cpu_cores.is_some() {
            Self::Cpu
        } else if fingerprint.starts_with("ptx_") {
            Self::Cuda
        } else if fingerprint.starts_with("hip-") {
            Self::Hip
        } else if properties.supports_type(ElemType::UInt(UIntKind::U16)) {
            Self::NativeShader
        } else {
            Self::Portable
        }
    }
}

/// The target of the kernel that is being built.
#[cube]
pub fn current_target() -> comptime_type!(Target) {
    intrinsic!(|scope| {
        scope.state().device_properties.as_deref().map_or(Target::Portable, Target::from)
    })
}
