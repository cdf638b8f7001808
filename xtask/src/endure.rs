//! The checks that are too slow for every run.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::backend::Backend;
use crate::cargo::root;
use crate::matrix::CASE_FILES;
use crate::{run, setup};

pub fn run_all(backend: Backend) -> Result<()> {
    let lab = backend.prepare()?.lab()?;
    let digest = || backend.command(&lab).arg("digest").output();
    let (first, second) = (digest()?, digest()?);
    ensure!(first.status.success(), "{}", String::from_utf8_lossy(&first.stderr));
    ensure!(first == second, "two processes gave different bits");
    println!("two processes gave the same bits");
    run(backend.command(&lab).arg("leaks"))?;
    if !backend.is_wgpu() {
        run(backend.command(&lab).arg("huge"))?;
    }
    if backend == Backend::Cpu {
        setup::valgrind()?;
        let mut valgrind = Command::new("valgrind");
        valgrind.current_dir(root()).args(["--quiet", "--error-exitcode=1", "--fair-sched=yes"]);
        run(valgrind.arg(lab).args(["conform", "--every", "25"]).args(CASE_FILES))?;
        println!("valgrind found nothing");
    }
    Ok(())
}
