//! Installing what is missing, and saying so.

mod apt;
mod conda;
mod llvm;

use std::path::Path;

use anyhow::Result;

pub use conda::{cuda_tools, peers, python_linters};
pub use llvm::llvm;

/// Makes sure of a Vulkan driver. Mesa's include lavapipe, which needs no GPU.
pub fn vulkan() -> Result<()> {
    let has_driver =
        |dir: &str| Path::new(dir).read_dir().is_ok_and(|mut files| files.next().is_some());
    if !cfg!(target_os = "linux") {
        Ok(())
    } else if ["/usr/share/vulkan/icd.d", "/etc/vulkan/icd.d"].into_iter().any(has_driver) {
        if apt::is_available() { apt::ensure(&["libvulkan1"]) } else { Ok(()) }
    } else {
        apt::ensure(&["mesa-vulkan-drivers", "libvulkan1"])
    }
}

/// The program that has Tint, the WGSL compiler of Chromium: `tint` itself, or else `chromium`.
pub fn tint() -> Result<&'static str> {
    if exists("tint") {
        return Ok("tint");
    }
    if !exists("chromium") {
        apt::ensure(&["chromium"])?;
    }
    Ok("chromium")
}

pub fn valgrind() -> Result<()> {
    if exists("valgrind") { Ok(()) } else { apt::ensure(&["valgrind"]) }
}

/// Whether `program` is on the path.
fn exists(program: &str) -> bool {
    std::process::Command::new(program).arg("--version").output().is_ok()
}
