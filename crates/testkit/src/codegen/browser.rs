//! Tint's verdict on WGSL. Chromium compiles shaders with it, and it checks what wgpu's naga does
//! not: above all, that every barrier is in uniform control flow.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cubefold_kernels::Hardware;
use cubefold_kernels::dtype::{COMPACT, F16, F32, I32, U32};

use super::{corpus, targets};
use crate::case::Case;
use crate::conform::Tally;
use crate::described::Described;

/// The longest wait for Chromium's next verdict.
const PATIENCE: Duration = Duration::from_secs(120);
/// A barrier that only some units reach. Whatever passes it is not checking.
const INVALID: &str = "@compute @workgroup_size(2) fn f(@builtin(local_invocation_index) i: u32) {
    if i == 0 { workgroupBarrier(); }
}";

/// Where Tint is.
pub enum Tint {
    /// The `tint` command.
    Command(PathBuf),
    /// Chromium, on its software adapter.
    Chromium(PathBuf),
}

/// Checks the kernels that a browser needs for `cases`, and prints each one that is rejected.
pub fn check(cases: &[Case], tint: &Tint) -> Result<Tally> {
    // Chromium's software adapter has no f16.
    let f16 = matches!(tint, Tint::Command(_)).then_some(F16);
    let types = [F32, I32, U32].into_iter().chain(COMPACT).chain(f16).collect();
    let passes =
        corpus::distinct_passes(cases, &Hardware { types, ..Described::Webgpu.hardware() })?;
    let shaders = passes.iter().map(|(_, pass)| targets::wgsl(pass, Described::Webgpu));
    let mut errors =
        tint.errors(&shaders.chain([Ok(INVALID.into())]).collect::<Result<Vec<_>>>()?)?;
    let control = errors.pop().unwrap_or_default();
    ensure!(control.contains("uniform"), "Tint said this of a barrier in a branch: {control:?}");

    let mut tally = Tally::default();
    for ((name, _), error) in passes.iter().zip(errors) {
        if error.is_empty() {
            tally.passed += 1;
        } else {
            println!("FAIL {name}: {error}");
            tally.failed += 1;
        }
    }
    Ok(tally)
}

impl Tint {
    /// What is wrong with each shader: an empty string, if nothing is.
    fn errors(&self, shaders: &[String]) -> Result<Vec<String>> {
        let dir = tempfile::tempdir()?;
        match self {
            Self::Command(tint) => {
                shaders.iter().map(|it| ask_tint(tint, it, dir.path())).collect()
            }
            Self::Chromium(chromium) => ask_chromium(chromium, shaders, dir.path()),
        }
    }
}

fn ask_tint(tint: &Path, shader: &str, dir: &Path) -> Result<String> {
    let file = dir.join("kernel.wgsl");
    std::fs::write(&file, shader)?;
    let output = Command::new(tint).args(["--format", "wgsl"]).arg(file).output();
    let output = output.with_context(|| format!("cannot run {}", tint.display()))?;
    let complaint = format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(if output.status.success() { String::new() } else { complaint })
}

fn ask_chromium(chromium: &Path, shaders: &[String], dir: &Path) -> Result<Vec<String>> {
    let page = dir.join("check.html");
    let script = include_str!("browser.js");
    let list = serde_json::to_string(shaders)?;
    std::fs::write(
        &page,
        format!("<script type=module>const shaders = {list};\n{script}</script>"),
    )?;
    let mut browser = Command::new(chromium)
        .args(["--headless", "--no-first-run", "--enable-logging=stderr", "--disable-quic"])
        .args(["--disable-background-networking", "--disable-component-update", "--disable-sync"])
        .args(["--enable-unsafe-webgpu", "--enable-unsafe-swiftshader"])
        .arg("--use-webgpu-adapter=swiftshader")
        // Chromium does not start as root with its sandbox on.
        .args(is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", dir.join("profile").display()))
        .arg(format!("file://{}", page.display()))
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot run {}", chromium.display()))?;

    let log = BufReader::new(browser.stderr.take().expect("it is piped"));
    let (sender, verdicts) = mpsc::channel();
    std::thread::spawn(move || {
        let verdict =
            |line: String| Some(line.split_once("verdict<")?.1.rsplit_once(">end")?.0.into());
        log.lines().map_while(Result::ok).filter_map(verdict).try_for_each(|it| sender.send(it))
    });
    let errors: Result<_, _> = shaders.iter().map(|_| verdicts.recv_timeout(PATIENCE)).collect();
    browser.kill()?;
    browser.wait()?;
    errors.context("Chromium gave no verdict")
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout.trim_ascii() == b"0")
}
