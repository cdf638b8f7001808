//! Counting the instructions that a row op spends on each element, on an H100.
//!
//! While its memory delivers 4 bytes, an H100 issues about 39 instructions. Of those, 20 may be
//! compares, selects, shifts or logic, and 5 may be special functions or conversions.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use cubefold_kernels::Plan;
use cubefold_reduce::config::FoldConfig;
use cubefold_reduce::plan::{BufferId, Pass};
use cubefold_reduce::routines::rowwise::{Residence, Rowwise};

use super::sass::Sass;
use super::targets;
use crate::case::Case;
use crate::described::Described;

/// All instructions, those of the logic unit, and those of the special function unit.
type Mix = [f64; 3];

const BUDGET_FOR_4_BYTES: Mix = [39.0, 20.0, 5.0];
const LOGIC: [&str; 12] = [
    "ISETP", "FSETP", "SEL", "FSEL", "LOP3", "PLOP3", "SHF", "PRMT", "FMNMX", "VIMNMX", "SGXT",
    "LEA",
];
const SPECIAL: [&str; 4] = ["MUFU", "F2F", "F2I", "I2F"];

fn mix(lines: &[&str]) -> Mix {
    let instructions = lines.iter().filter(|line| line.ends_with(';'));
    let names = instructions.filter_map(|line| line.split(' ').find(|word| !word.starts_with('@')));
    let names: Vec<_> = names.collect();
    let count = |kinds: &[&str]| {
        names.iter().filter(|name| kinds.iter().any(|kind| name.starts_with(kind))).count() as f64
    };
    [count(&[""]), count(&LOGIC), count(&SPECIAL)]
}

/// What a unit of `pass` spends on each element, over its whole path.
fn spent(case: &Case, pass: &Pass, sass: &Sass) -> Result<Mix> {
    let body = mix(&sass.body_lines());
    if let Some(Rowwise { config, .. }) = pass.routine.downcast() {
        let Residence::Registers { vectors, .. } = config.residence else {
            anyhow::bail!("a GPU holds its rows in registers")
        };
        return Ok(body.map(|count| count / (vectors * config.load.width) as f64));
    }
    let fold: &FoldConfig = pass.routine.downcast().context("an unknown routine")?;
    let main = sass.main_loop().context("the main loop has no 128-bit loads")?;
    let tile = mix(&sass.main_loop_lines().expect("it has a main loop"));
    let in_tile = (main.wide_loads * 16 / case.dtype.size()) as f64;
    let in_all = (pass.space.split.span_part_len / fold.load.span_units) as f64;
    Ok(std::array::from_fn(|at| tile[at] / in_tile + (body[at] - tile[at]) / in_all))
}

/// Checks that the passes of `plan` that read the input keep within the budget together. It is
/// that of the bytes which each element must read and write.
pub(super) fn check(case: &Case, plan: &Plan, tools: &Path) -> Result<()> {
    let (mut total, mut registers) = (Mix::default(), 0);
    for pass in plan.passes.iter().filter(|pass| pass.buffers.contains(&BufferId::Input(0))) {
        let sass = Sass::assemble(tools, &targets::native(pass, Described::H100)?)?;
        let own = spent(case, pass, &sass)?;
        total = std::array::from_fn(|at| total[at] + own[at]);
        registers = registers.max(sass.registers);
    }
    let is_large = |shape: &[usize]| usize::from(shape == case.shape);
    let operands: usize = case.with.values().map(|operand| is_large(&operand.shape)).sum();
    let bytes = (1 + operands + is_large(&plan.outputs[0].shape)) * case.dtype.size();
    let budget = BUDGET_FOR_4_BYTES.map(|count| count * bytes as f64 / 4.0);
    println!(
        "{:<22} {registers:>3} registers, {} launches, {total:.1?} of {budget:?} instructions per element",
        case.id,
        plan.passes.len()
    );
    ensure!(total.iter().zip(budget).all(|(&spent, most)| spent <= most), "it is over budget");
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn instructions_are_counted_by_their_unit() {
        let lines =
            [".L_x_1:", "@!P0 FMNMX R0, R1, R2 ;", "MUFU.EX2 R0, R0 ;", "FADD R0, R0, R1 ;"];
        assert_eq!(super::mix(&lines), [3.0, 1.0, 1.0]);
    }
}
