//! The few sets of features that the workspace is built with. Each one costs minutes.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::{run, setup};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    /// No runtime, and so no system package.
    Plain,
    /// CPU, CUDA, HIP and SPIR-V.
    Llvm,
    /// WGSL, which CubeCL uses only when SPIR-V is not built in.
    Wgsl,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

pub fn target() -> PathBuf {
    let chosen = std::env::var_os("CARGO_TARGET_DIR").and_then(|dir| std::path::absolute(dir).ok());
    chosen.unwrap_or(root().join("target"))
}

pub fn cargo(subcommand: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts watch some of the variables that `cargo run` set for this program.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(root()).env("CARGO_TARGET_DIR", target()).arg(subcommand);
    cargo
}

impl Build {
    /// Installs what it needs in order to build.
    pub fn prepare(self) -> Result<Self> {
        if self == Self::Llvm {
            setup::llvm()?;
        }
        Ok(self)
    }

    /// A cargo command on the whole workspace, so that every command shares one build of CubeCL.
    pub fn cargo(self, subcommand: &str) -> Command {
        let features = match self {
            Self::Plain => "",
            Self::Llvm => "cubefold-testkit/cpu,cubefold-testkit/vulkan,cubefold-lab/codegen",
            Self::Wgsl => "cubefold-testkit/wgpu",
        };
        let mut cargo = cargo(subcommand);
        cargo.args(["--workspace", "--features", features]);
        cargo
    }

    /// Builds `cubefold-lab`. The path holds until another build of it.
    pub fn lab(self) -> Result<PathBuf> {
        program(self.cargo("build").args(["--bin", "cubefold-lab"]), "cubefold-lab")
    }

    /// The same with cubek-reduce, and with `variable` set for the build.
    pub fn lab_with_peers(self, variable: Option<(&str, &str)>) -> Result<PathBuf> {
        let args = ["--bin", "cubefold-lab", "--features", "cubefold-benches/cubek"];
        program(self.cargo("build").args(args).envs(variable), "cubefold-lab")
    }

    pub fn example(self, name: &str) -> Result<PathBuf> {
        program(self.cargo("build").args(["--example", name]), &format!("examples/{name}"))
    }
}

fn program(build: &mut Command, path: &str) -> Result<PathBuf> {
    run(build)?;
    Ok(target().join("debug").join(format!("{path}{EXE_SUFFIX}")))
}
