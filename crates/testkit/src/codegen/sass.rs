//! Reading what ptxas makes of a kernel.

use std::ops::Range;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// A kernel's machine code.
pub struct Sass {
    pub text: String,
    pub registers: usize,
}

/// What the code that reads the input is like.
#[derive(Debug, PartialEq, Eq)]
pub struct MainLoop {
    pub instructions: usize,
    pub wide_loads: usize,
    /// The wide loads that are issued before the first one is waited for.
    pub in_flight: usize,
    pub divides: bool,
}

/// What `tool` printed, on both streams.
pub fn output_of(tool: &mut Command) -> Result<String> {
    let output =
        tool.output().with_context(|| format!("cannot run {}", tool.get_program().display()))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{}: {text}", tool.get_program().display());
    Ok(text)
}

impl Sass {
    /// Assembles `ptx` for sm_90a. Spills and local arrays are errors.
    pub fn assemble(tools: &Path, ptx: &str) -> Result<Self> {
        let dir = tempfile::tempdir()?;
        let (source, cubin) = (dir.path().join("kernel.ptx"), dir.path().join("kernel.cubin"));
        std::fs::write(&source, ptx)?;
        let report = output_of(
            Command::new(tools.join("ptxas"))
                .args(["-arch=sm_90a", "-v", "-o"])
                .arg(&cubin)
                .arg(source),
        )?;
        let clean =
            report.contains(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads");
        ensure!(
            clean && !ptx.contains(".local"),
            "the kernel spills, or has a local array: {report}"
        );
        let registers =
            report.split("Used ").nth(1).and_then(|rest| rest.split(' ').next()?.parse().ok());
        let text = output_of(Command::new(tools.join("nvdisasm")).arg("-c").arg(cubin))?;
        Ok(Self { text, registers: registers.context("ptxas gave no register count")? })
    }

    fn lines(&self) -> Vec<&str> {
        self.text
            .lines()
            .map(|line| line.split_once("*/").map_or(line, |(_, code)| code).trim())
            .collect()
    }

    /// Of the innermost loops that have several 128-bit loads, the one with most.
    pub fn main_loop(&self) -> Option<MainLoop> {
        Some(MainLoop::of(&self.main_loop_lines()?))
    }

    /// The kernel without the subroutines that follow it, which are the slow paths of divisions.
    pub fn body_lines(&self) -> Vec<&str> {
        let mut lines = self.lines();
        lines.truncate(lines.iter().rposition(|line| line.contains("EXIT")).map_or(0, |at| at + 1));
        lines
    }

    /// The text of [`Self::main_loop`].
    pub fn main_loop_lines(&self) -> Option<Vec<&str>> {
        let lines = self.lines();
        let back_edge = |(end, line): (usize, &&str)| {
            let label = line.split_once("BRA")?.1.split_once("`(")?.1.split_once(')')?.0;
            Some(
                lines[..end].iter().position(|line| line.strip_suffix(':') == Some(label))?
                    ..end + 1,
            )
        };
        let loads = |body: &&Range<usize>| {
            lines[(*body).clone()].iter().filter(|line| is_wide(line)).count()
        };
        let loops: Vec<_> = lines
            .iter()
            .enumerate()
            .filter_map(back_edge)
            .filter(|body| loads(&body) > 1)
            .collect();
        let holds = |outer: &Range<usize>, inner: &Range<usize>| {
            outer != inner && outer.start <= inner.start && inner.end <= outer.end
        };
        let innermost = loops.iter().filter(|outer| !loops.iter().any(|inner| holds(outer, inner)));
        Some(lines[innermost.max_by_key(loads)?.clone()].to_vec())
    }

    /// The stretch from the first 128-bit load to the first store after it.
    pub fn wide_loads(&self) -> Option<MainLoop> {
        let lines = self.lines();
        let rest = &lines[lines.iter().position(|line| is_wide(line))?..];
        Some(MainLoop::of(&rest[..rest.iter().position(|line| line.contains("STG"))?]))
    }
}

fn is_wide(line: &str) -> bool {
    line.contains("LDG.E.128")
}

impl MainLoop {
    fn of(body: &[&str]) -> Self {
        let (mut pending, mut in_flight) = (Vec::new(), 0);
        for line in body {
            let registers: Vec<usize> = line
                .split(|c: char| !c.is_ascii_alphanumeric())
                .filter_map(|word| word.strip_prefix('R')?.parse().ok())
                .collect();
            if is_wide(line) {
                pending.push(registers[0]..registers[0] + 4);
                in_flight = in_flight.max(pending.len());
            } else {
                pending
                    .retain(|loaded| !registers.iter().any(|register| loaded.contains(register)));
            }
        }
        Self {
            instructions: body.iter().filter(|line| line.ends_with(';')).count(),
            wide_loads: body.iter().filter(|line| is_wide(line)).count(),
            in_flight,
            // Division is a reciprocal, or a call to the slow path.
            divides: body.iter().any(|line| line.contains("MUFU.RCP") || line.contains("CALL")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn main_loop(body: &str) -> Option<MainLoop> {
        let text = format!(
            "LDG.E.128 R20, [R2] ;\n.L_x_1:\n{body}\n/*00f0*/ @P0 BRA `(.L_x_1) ;\nMUFU.RCP R1, R1 ;"
        );
        Sass { text, registers: 0 }.main_loop()
    }

    #[test]
    fn it_tells_good_loops_from_bad() {
        let (first, second) = ("LDG.E.128 R4, [R2] ;", "LDG.E.128 R8, [R2] ;");
        let good = main_loop(&[first, second, "FADD R0, R5, R9 ;"].join("\n"));
        assert_eq!(
            good,
            Some(MainLoop { instructions: 4, wide_loads: 2, in_flight: 2, divides: false })
        );
        let bad = main_loop(&[first, "MUFU.RCP R0, R5 ;", second].join("\n"));
        assert_eq!(
            bad,
            Some(MainLoop { instructions: 4, wide_loads: 2, in_flight: 1, divides: true })
        );
        assert_eq!(main_loop("LDG.E R4, [R2] ;"), None);
    }
}
