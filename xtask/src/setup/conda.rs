//! Programs from conda-forge, installed under `target/tools`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::backend::Backend;
use crate::{cargo, run};

/// The `bin` folder of an environment that has `packages`.
fn environment(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let prefix = cargo::target().join("tools").join(name);
    let (stamp, names) = (prefix.join(".packages"), packages.join(" "));
    if !std::fs::read_to_string(&stamp).is_ok_and(|installed| installed == names) {
        ensure!(
            super::exists("micromamba"),
            "micromamba (https://mamba.readthedocs.io) is needed to install {names}"
        );
        eprintln!("xtask: installing {names} in {}", prefix.display());
        let mut create = Command::new("micromamba");
        create.args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "-c",
            "conda-forge",
            "-p",
        ]);
        run(create.arg(&prefix).args(packages).stdout(std::io::stderr()))?;
        std::fs::write(stamp, names)?;
    }
    Ok(prefix.join("bin"))
}

/// The folder of `nvcc`, `ptxas` and `nvdisasm` for CUDA 13.0. They need no GPU.
pub fn cuda_tools() -> Result<PathBuf> {
    environment("cuda", &["cuda-version=13.0", "cuda-nvcc", "cuda-nvdisasm", "cuda-cuobjdump"])
}

/// The folder of `ruff` and `mypy`.
pub fn python_linters() -> Result<PathBuf> {
    environment("lint", &["ruff", "mypy"])
}

/// Sets up the peers of `backend`, and gives the flags that tell the comparison where they are.
pub fn peers(backend: Backend) -> Result<Vec<(&'static str, PathBuf)>> {
    let packages: &[&str] = match backend {
        Backend::Cpu => &["pytorch-cpu", "numpy", "jax", "jaxlib=*=cpu*"],
        Backend::Cuda => &["pytorch-gpu", "numpy"],
        Backend::Wgpu | Backend::Vulkan | Backend::Hip => return Ok(Vec::new()),
    };
    let python = environment(&format!("peers-{}", backend.name()), packages)?.join("python");
    let mut flags = vec![("--peers", cargo::root().join("benches/peers")), ("--python", python)];
    if backend == Backend::Cuda {
        flags.push(("--nvcc", cuda_tools()?.join("nvcc")));
    }
    Ok(flags)
}
