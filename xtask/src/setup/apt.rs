//! Debian's packages.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::run;

pub fn is_available() -> bool {
    super::exists("apt-get")
}

fn prints(program: &str, args: &[&str], expected: &str) -> bool {
    let output = Command::new(program).args(args).output();
    output.is_ok_and(|output| {
        output.status.success() && output.stdout.trim_ascii() == expected.as_bytes()
    })
}

/// Installs those of `packages` that are missing; without the rights to, gives the command.
pub fn ensure(packages: &[&str]) -> Result<()> {
    let installed = |package: &&str| {
        prints("dpkg-query", &["-W", "-f=${db:Status-Status}", package], "installed")
    };
    let missing: Vec<_> = packages.iter().copied().filter(|package| !installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    ensure!(is_available(), "install your system's equivalents of these Debian packages: {names}");
    let by_hand = format!(
        "run this, then try again:\n\n    sudo apt-get update && sudo apt-get install -y {names}\n"
    );
    let as_root: &[&str] =
        if prints("id", &["-u"], "0") { &["env"] } else { &["sudo", "-n", "env"] };
    let apt = |args: &[&str]| {
        let mut apt = Command::new(as_root[0]);
        apt.args(&as_root[1..])
            .args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"])
            .args(args);
        run(apt.stdout(std::io::stderr()))
    };
    eprintln!("xtask: installing {names}");
    // One unreachable source fails the update, though the others may well have the packages.
    let _ = apt(&["update"]);
    apt(&[&["install", "-y", "--no-install-recommends"], &missing[..]].concat())
        .context(format!("packages are missing; {by_hand}"))?;
    eprintln!("xtask: installed {names}");
    Ok(())
}
