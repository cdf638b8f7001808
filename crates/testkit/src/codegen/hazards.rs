//! Searching generated MSL and C++ for what only a device would otherwise show to be wrong.
//!
//! CubeCL writes each operation as `TYPE const NAME = EXPRESSION;`, on a line of its own.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use super::{corpus, targets};
use crate::case::Case;
use crate::conform::Tally;
use crate::described::Described;

/// Something that a kernel must not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// Arithmetic on signed integers, whose overflow is undefined in C++ and MSL.
    SignedArithmetic,
    /// A SIMD-group function of a 64-bit integer, which MSL does not have.
    WidePlaneOperation,
    /// MSL's own conversion to or from `half`, which may flush a subnormal.
    HalfConversion,
    /// A CUDA shuffle among the active lanes, when some may still be in a loop or a branch.
    DivergedShuffle,
}

/// Searches the kernels of `cases`, and prints each one that has a hazard.
pub fn search(cases: &[Case], device: Described, tally: &mut Tally) -> Result<()> {
    for (name, pass) in corpus::distinct_passes(cases, &device.hardware())? {
        let source = targets::cpp(&pass, device)?;
        let found = hazards(&source, device)?;
        for (hazard, line) in found.chunk_by(|a, b| a.0 == b.0).map(|alike| alike[0]) {
            println!("FAIL {name} for {device:?}: {hazard:?} in `{line}`");
        }
        *if found.is_empty() { &mut tally.passed } else { &mut tally.failed } += 1;
    }
    Ok(())
}

/// The hazards in `source`, each with its line.
pub fn hazards(source: &str, device: Described) -> Result<Vec<(Hazard, &str)>> {
    let (mut found, mut types, mut converged) = (Vec::new(), HashMap::new(), false);
    for line in source.lines().map(str::trim) {
        converged = line.contains("__syncwarp()") || converged && line != "}";
        let Some((ty, name, expression)) = definition(line) else { continue };
        types.insert(name, ty);
        let operands = || words(expression).filter_map(|word| types.get(word).copied());
        let calls = |function| expression.starts_with(function);
        let operator = expression.split(' ').nth(1).unwrap_or_default();
        let computes = ["+", "-", "*", "<<"].contains(&operator) || calls("-v") || calls("abs(");
        let converts = expression.starts_with(&format!("{ty}("))
            && operands().any(|from| is_half(from) != is_half(ty));
        let apple = device == Described::Apple;
        let checks = [
            (Hazard::SignedArithmetic, computes && is_signed(ty)),
            (Hazard::WidePlaneOperation, apple && calls("simd_") && is_wide(ty)),
            (Hazard::HalfConversion, apple && converts),
            (Hazard::DivergedShuffle, expression.contains("__activemask()") && !converged),
        ];
        found.extend(checks.iter().filter(|(_, has)| *has).map(|&(hazard, _)| (hazard, line)));
    }
    ensure!(!types.is_empty(), "the source is not in the form that this search reads:\n{source}");
    Ok(found)
}

/// The type, the name and the expression of the constant that `line` defines.
fn definition(line: &str) -> Option<(&str, &str, &str)> {
    let (declaration, expression) = line.trim_end_matches(';').rsplit_once(" = ")?;
    let (ty, name) = declaration.rsplit_once(" const ")?;
    Some((ty.rsplit([';', '{', '}']).next()?.trim(), name, expression))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
}

fn is_signed(ty: &str) -> bool {
    ["int", "long", "short", "char"].iter().any(|name| ty.starts_with(name))
}

fn is_wide(ty: &str) -> bool {
    ty.contains("int64") || ty.contains("long")
}

fn is_half(ty: &str) -> bool {
    ty.starts_with("half")
}
