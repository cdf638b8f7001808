//! The back ends, and what each needs in order to run.

use std::ffi::OsStr;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use crate::cargo::Build;
use crate::setup;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Backend {
    Cpu,
    /// WGSL, on lavapipe where there is no GPU.
    Wgpu,
    /// SPIR-V, on lavapipe where there is no GPU.
    Vulkan,
    Cuda,
    Hip,
}

impl Backend {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Wgpu => "wgpu",
            Self::Vulkan => "vulkan",
            Self::Cuda => "cuda",
            Self::Hip => "hip",
        }
    }

    pub fn is_wgpu(self) -> bool {
        matches!(self, Self::Wgpu | Self::Vulkan)
    }

    /// Installs what it lacks, and gives the build that has it.
    pub fn prepare(self) -> Result<Build> {
        if self.is_wgpu() {
            setup::vulkan()?;
        }
        if self == Self::Wgpu { Build::Wgsl } else { Build::Llvm }.prepare()
    }

    /// Points `command` at this back end.
    pub fn configure(self, command: &mut Command) -> &mut Command {
        // Mesa complains on every start without it.
        if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
            command.env("XDG_RUNTIME_DIR", std::env::temp_dir());
        }
        command.env("CUBEFOLD_BACKEND", self.name())
    }

    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        self.configure(&mut command);
        command
    }
}
