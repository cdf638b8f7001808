//! Packaging the library crates, and using them as a newcomer would.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};

use crate::backend::Backend;
use crate::cargo::{cargo, root, target};
use crate::run;

/// The crate that users add, and then those below it.
const CRATES: [&str; 5] =
    ["cubefold-kernels", "cubefold-reduce", "cubefold-ops", "cubefold-macros", "cubefold-tile"];
const RUNTIMES: [&str; 4] = ["cubecl-cpu", "cubecl-cuda", "cubecl-hip", "cubecl-wgpu"];
/// What the README's first example prints.
const HOST_ANSWER: &str = "3";
const ANSWER: &str = "[5.0, 9.0] at [1, 0]";

pub fn check() -> Result<()> {
    run(cargo("package")
        .args(["--no-verify", "--allow-dirty"])
        .args(CRATES.iter().flat_map(|name| ["-p", name])))?;
    let outside = tempfile::tempdir()?;
    let unpacked =
        |name: &str| outside.path().join(format!("{name}-{}", env!("CARGO_PKG_VERSION")));
    for name in CRATES {
        let archive = target().join(format!("package/{name}-{}.crate", env!("CARGO_PKG_VERSION")));
        run(Command::new("tar").arg("-xmf").arg(archive).current_dir(&outside))?;
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            ensure!(unpacked(name).join(file).is_file(), "{name} is packaged without {file}");
        }
    }
    // Until they are published, this stands in for the registry.
    let patches =
        CRATES[1..].iter().map(|name| format!("{name} = {{ path = {:?} }}\n", unpacked(name)));
    let patches = format!("[patch.crates-io]\n{}", patches.collect::<String>());

    for name in &CRATES[1..] {
        let consumer = Consumer::new(outside.path(), &format!("only-{name}"), &patches)?;
        run(consumer.cargo("add").arg("--path").arg(unpacked(name)))?;
        run(&mut consumer.cargo("check"))?;

        let tree = String::from_utf8(consumer.cargo("tree").output()?.stdout)?;
        ensure!(tree.contains(name), "{name} is not a dependency");
        ensure!(
            !RUNTIMES.iter().any(|runtime| tree.contains(runtime)),
            "{name} pulls in a runtime"
        );
    }

    let [on_host, on_device] = &examples("README.md")?[..] else {
        bail!("the README has one example for the host and one for a device");
    };
    let packaged = unpacked(CRATES[0]).display().to_string();
    let url = format!("file://{}", root().display());
    for backend in [Backend::Cpu, Backend::Wgpu] {
        backend.prepare()?;
        for (source, location, patches) in [("path", &packaged, &*patches), ("git", &url, "")] {
            let consumer =
                Consumer::new(outside.path(), &format!("{}-{source}", backend.name()), patches)?;
            run(consumer.cargo("add").args([
                CRATES[0],
                "--features",
                backend.name(),
                &format!("--{source}"),
                location,
            ]))?;
            let host = (backend == Backend::Cpu).then_some((on_host, HOST_ANSWER));
            for (example, answer) in host.into_iter().chain([(on_device, ANSWER)]) {
                fs::write(consumer.0.join("src/main.rs"), example)?;
                let output = backend
                    .configure(&mut consumer.cargo("run"))
                    .stderr(std::process::Stdio::inherit())
                    .output()?;
                let printed = String::from_utf8_lossy(&output.stdout);
                ensure!(
                    output.status.success() && printed.trim() == answer,
                    "the example printed: {printed}"
                );
                println!("{} from {source}: {}", backend.name(), printed.trim());
            }

            // A user writes ops with no other crate, CubeCL included.
            for example in examples("docs/extending.md")? {
                fs::write(consumer.0.join("src/main.rs"), example)?;
                run(backend.configure(&mut consumer.cargo("run")))?;
            }
        }
    }
    Ok(())
}

/// The Rust programs on a page of the manual. There is at least one.
fn examples(page: &str) -> Result<Vec<String>> {
    let text = fs::read_to_string(root().join(page))?;
    let blocks = text.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next());
    let examples: Vec<_> = blocks.map(String::from).collect();
    ensure!(!examples.is_empty(), "{page} has no example");
    Ok(examples)
}

/// A new project, with no lock file.
struct Consumer(std::path::PathBuf);

impl Consumer {
    fn new(parent: &Path, name: &str, patches: &str) -> Result<Self> {
        run(cargo("new").current_dir(parent).args(["--quiet", "--vcs", "none", name]))?;
        let manifest = parent.join(name).join("Cargo.toml");
        fs::write(&manifest, fs::read_to_string(&manifest)? + patches)?;
        Ok(Self(parent.join(name)))
    }

    fn cargo(&self, subcommand: &str) -> Command {
        let mut cargo = cargo(subcommand);
        cargo.current_dir(&self.0).env("CARGO_TARGET_DIR", target().join("consumers"));
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "false");
        cargo
    }
}
