//! Running the demo on a file that is awkward for it.

use std::io::Write;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

/// Checks the program that `demo` starts on large integers under a very long name.
pub fn check(demo: impl Fn() -> Command) -> Result<()> {
    let name = "n".repeat(70_000);
    let header = format!(r#"{{"{name}":{{"dtype":"I32","shape":[3],"data_offsets":[0,12]}}}}"#);
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(&(header.len() as u64).to_le_bytes())?;
    file.write_all(header.as_bytes())?;
    file.write_all(
        [100_000_001i32, 100_000_002, 100_000_003].map(i32::to_le_bytes).as_flattened(),
    )?;

    let output = demo().arg(file.path()).output()?;
    let table = String::from_utf8(output.stdout)?.replace(&name, "NAME");
    ensure!(output.status.success() && table.contains("NAME"), "the demo printed: {table}");
    ensure!(table.contains("8.16496"), "the deviation is not 0.816: {table}");

    let (reader, writer) = std::io::pipe()?;
    drop(reader);
    let output = demo().arg(file.path()).stdout(writer).stderr(Stdio::piped()).output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "with its output closed, the demo printed: {errors}");
    Ok(())
}
