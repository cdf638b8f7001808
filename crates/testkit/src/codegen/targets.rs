//! CubeCL's compilers, called with no device.

use anyhow::{Result, bail};
use cubecl::Compiler;
use cubecl::ir::amd::GfxArch;
use cubecl::ir::nvidia::SmArch;
use cubecl::prelude::KernelDefinition;
use cubecl::wgpu::WgslCompiler;
use cubecl_cpp::shared::{CompilationOptions, CppCompiler, CppSupportedFeatures};
use cubecl_cpp::target::{Cuda, Hip, Metal};
use cubecl_llvm::nvptx::ptx_version::PtxVersion;
use cubecl_llvm::{LlvmTarget, PlironArtifact, PlironCompiler, PlironOptions};

use cubefold_reduce::plan::Pass;

use super::define;
use crate::described::Described;

pub fn wgsl(pass: &Pass, device: Described) -> Result<String> {
    Ok(WgslCompiler.compile(define(pass, device), &Default::default())?.to_string())
}

/// CUDA C++ for the H100, HIP C++ for the AMD cards, and MSL for Apple's.
pub fn cpp(pass: &Pass, device: Described) -> Result<String> {
    cpp_of(define(pass, device), device)
}

/// The same for any kernel.
pub fn cpp_of(kernel: KernelDefinition, device: Described) -> Result<String> {
    let hardware = device.hardware();
    let supports_features =
        CppSupportedFeatures { grid_constants: device == Described::H100, ..Default::default() };
    let options =
        CompilationOptions { warp_size: hardware.planes.size, supports_features, amd_wmma: None };
    Ok(match device {
        Described::H100 => CppCompiler::<Cuda>::default().compile(kernel, &options)?.to_string(),
        Described::Rdna3 | Described::Cdna => {
            CppCompiler::<Hip>::default().compile(kernel, &options)?.to_string()
        }
        Described::Apple => CppCompiler::<Metal>::default().compile(kernel, &options)?.to_string(),
        _ => bail!("{device:?} takes no C++"),
    })
}

/// What the LLVM path makes: PTX for the H100, and otherwise the optimised LLVM IR of code that
/// was compiled all the way.
pub fn native(pass: &Pass, device: Described) -> Result<String> {
    let amd = |name| {
        (
            LlvmTarget::AmdGpu,
            PlironOptions { arch: Some(GfxArch::parse(name)), ..Default::default() },
        )
    };
    let (target, options) = match device {
        Described::H100 => {
            let (sm_arch, ptx_version) =
                (Some(SmArch::new(90, true)), PtxVersion::for_driver(13_000));
            (
                LlvmTarget::Nvptx,
                PlironOptions { sm_arch, ptx_version, grid_constants: true, ..Default::default() },
            )
        }
        Described::Rdna3 => amd("gfx1100"),
        Described::Cdna => amd("gfx942"),
        _ => bail!("{device:?} is not compiled ahead of time"),
    };
    match (PlironCompiler { target }).compile(define(pass, device), &options)? {
        PlironArtifact::NvptxCode(module) => {
            Ok(module.ptx.iter().take_while(|&&it| it != 0).map(|&it| it as u8 as char).collect())
        }
        PlironArtifact::AmdGpuCode(module) if !module.code_object.is_empty() => Ok(module.ir),
        _ => bail!("LLVM made no code"),
    }
}
