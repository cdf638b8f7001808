//! One archive for a machine that has a GPU, but no Rust and no network.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::backend::Backend;
use crate::cargo::root;
use crate::matrix::CASE_FILES;
use crate::{run, setup};

const MOST_BYTES: u64 = 55 << 20;

pub fn bundle(backend: Backend, out: &Path) -> Result<()> {
    // The machine that packs may have another toolkit, or none.
    let toolkit = (backend == Backend::Cuda).then_some(("CUDARC_CUDA_VERSION", "13000"));
    let lab = backend.prepare()?.lab_with_peers(toolkit)?;
    let staging = tempfile::tempdir()?;
    let bundle = staging.path().join("cubefold-bundle");
    fs::create_dir_all(bundle.join("cases"))?;
    run(Command::new("strip").arg(lab).arg("-o").arg(bundle.join("cubefold-lab")))?;
    let copy = |sources: &[&str], to: &Path| {
        run(Command::new("cp").current_dir(root()).arg("-r").args(sources).arg(to))
    };
    copy(CASE_FILES, &bundle.join("cases"))?;
    copy(&["benches/suites", "benches/peers", "benches/bundle/run"], &bundle)?;
    fs::write(bundle.join("backend"), backend.name())?;
    if backend == Backend::Cuda {
        // The script builds it again where it runs; this shows now that it will compile.
        let mut nvcc = Command::new(setup::cuda_tools()?.join("nvcc"));
        nvcc.args(["-O3", "-std=c++17", "-arch=sm_90a", "-o"]).arg(staging.path().join("cub"));
        run(nvcc.arg(bundle.join("peers/cub.cu")))?;
    }

    // xz, because Python's standard library can unpack it where no other tool can.
    let mut tar = Command::new("tar");
    run(tar
        .env("XZ_OPT", "-6 -T0")
        .arg("-cJf")
        .arg(out)
        .arg("-C")
        .arg(staging.path())
        .arg("cubefold-bundle"))?;
    let bytes = fs::metadata(out)?.len();
    ensure!(
        bytes <= MOST_BYTES,
        "{} has {bytes} bytes, above the limit of {MOST_BYTES}",
        out.display()
    );
    println!(
        "wrote {} ({} MiB): unpack it with `tar -xf`, then run cubefold-bundle/run",
        out.display(),
        bytes >> 20
    );
    Ok(())
}
