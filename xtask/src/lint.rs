//! Every linter, with warnings denied.

use std::process::Command;

use anyhow::Result;

use crate::cargo::{Build, cargo, root, target};
use crate::{run, setup};

/// It is outside the workspace.
const BURN_EXAMPLE: &str = "crates/burn-example/Cargo.toml";

pub fn run_all() -> Result<()> {
    run(cargo("fmt").args(["--all", "--check"]))?;
    run(cargo("fmt").args(["--check", "--manifest-path", BURN_EXAMPLE]))?;
    let build = Build::Llvm.prepare()?;
    run(build.cargo("clippy").args([
        "--all-targets",
        "--features",
        "cubefold-benches/cpu,cubefold-benches/cubek",
        "--",
        "-D",
        "warnings",
    ]))?;
    run(build.cargo("doc").arg("--no-deps").env("RUSTDOCFLAGS", "-D warnings"))?;
    run(cargo("clippy").args(["--manifest-path", BURN_EXAMPLE, "--", "-D", "warnings"]))?;

    let tools = setup::python_linters()?;
    let python = |tool: &str, args: &[&str]| {
        let mut command = Command::new(tools.join(tool));
        command.env("RUFF_NO_CACHE", "true").env("MYPY_CACHE_DIR", target().join("mypy"));
        run(command.current_dir(root().join("benches/peers")).args(args).arg("."))
    };
    python("ruff", &["check"])?;
    python("ruff", &["format", "--check"])?;
    python("mypy", &[])
}
