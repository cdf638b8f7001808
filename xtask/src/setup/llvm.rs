//! LLVM, which CubeCL's CPU, CUDA and HIP runtimes link.
//!
//! CubeCL's build downloads it from GitHub. Where that fails, Debian's LLVM stands in: the build
//! downloads nothing when its folder holds a marker, and then only calls `bin/llvm-config` there.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use super::apt;
use crate::run;

/// The release of `tracel-llvm-bundler` in `Cargo.lock`.
const BUNDLE: &str = "23.1.0-4";
const PACKAGES: &[&str] = &[
    "llvm-22-dev",
    "liblld-22-dev",
    "libpolly-22-dev",
    "libzstd-dev",
    "libxml2-dev",
    "zlib1g-dev",
    "g++",
];
/// The bundler takes the full path of `libz3.so` for the name of a library.
const STAND_IN: &str = r#"#!/bin/sh
/usr/lib/llvm-22/bin/llvm-config "$@" | sed -E "s#/[^ ]*/libz3\\.so#-lz3#g"
"#;

pub fn llvm() -> Result<()> {
    let data = dirs::data_local_dir().context("this user has no data directory")?;
    let bundle = data.join("tracel").join(format!("tracel-llvm-{BUNDLE}"));
    let (config, marker) = (bundle.join("bin/llvm-config"), bundle.join(".tracel-llvm-installed"));
    if config.exists() {
        // A real bundle is never touched. A stand-in is a script, and needs its packages.
        let is_stand_in = fs::read(&config)?.starts_with(b"#!");
        if !is_stand_in {
            return Ok(());
        } else if marker.exists() {
            return apt::ensure(PACKAGES);
        }
    }
    if !cfg!(target_os = "linux") || can_download()? {
        return Ok(());
    }
    eprintln!("xtask: CubeCL's LLVM cannot be downloaded from GitHub; Debian's LLVM 22 stands in");
    apt::ensure(PACKAGES)?;
    fs::create_dir_all(bundle.join("bin"))?;
    fs::write(&config, STAND_IN)?;
    run(Command::new("chmod").arg("+x").arg(&config))?;
    fs::write(marker, "")?;
    eprintln!("xtask: wrote {}; delete its folder to go back to the download", config.display());
    Ok(())
}

fn can_download() -> Result<bool> {
    if !super::exists("curl") {
        apt::ensure(&["curl", "ca-certificates"])?;
    }
    let url = format!(
        "https://github.com/tracel-ai/tracel-llvm/releases/download/v{BUNDLE}/linux-x64.checksums.json"
    );
    Ok(Command::new("curl").args(["-fsL", "--max-time", "20", &url]).output()?.status.success())
}
