//! Benchmark suites, which also have cases for ops that do not exist yet.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::case::{self, Case};

/// The ops that the suites name and the library lacks. Any other unknown op is an error.
const PLANNED: &[&str] = &[
    // Order.
    "sort",
    "quantile",
    "sample",
    // Counts and exact sums.
    "histogram",
    "exact_sum",
];

/// The cases of a file, apart from those that cannot run yet.
#[derive(Clone, Debug, Default)]
pub struct Suite {
    pub cases: Vec<Case>,
    pub missing: Vec<Heading>,
}

/// The keys of a case that can be read whatever its op.
#[derive(Clone, Debug, Deserialize)]
pub struct Heading {
    pub id: String,
    pub class: Option<String>,
    op: String,
    /// Folds by keys do not exist yet.
    groups: Option<usize>,
}

impl Suite {
    /// Reads a suite or a case file. Every case that is not missing must parse.
    pub fn load(path: &Path) -> Result<Self> {
        let mut suite = Self::default();
        for (heading, case) in case::lines::<Heading>(path)?.into_iter().zip(Case::load(path)?) {
            let heading = heading?;
            if PLANNED.contains(&heading.op.as_str()) || heading.groups.is_some() {
                suite.missing.push(heading);
            } else {
                suite.cases.push(case.context(heading.id)?);
            }
        }
        Ok(suite)
    }

    /// The cases of a file that can run. It prints a line that names the others.
    pub fn runnable(path: &Path) -> Result<Vec<Case>> {
        let Self { cases, missing } = Self::load(path)?;
        if !missing.is_empty() {
            let ids: Vec<_> = missing.into_iter().map(|case| case.id).collect();
            let name = path.file_name().unwrap_or_default().display();
            println!("SKIP in {name}, as their ops do not exist yet: {}", ids.join(", "));
        }
        Ok(cases)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_is_missing_only_if_it_cannot_run() {
        let suites = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../benches/suites");
        for path in ["cpu.jsonl", "gpu.jsonl"].map(|name| suites.join(name)) {
            let missing = Suite::load(&path).unwrap().missing;
            for case in Case::load(&path).unwrap().into_iter().flatten() {
                let listed = missing.iter().any(|it| it.id == case.id);
                assert!(!listed || case.request().is_err(), "take `{}` out of PLANNED", case.op);
            }
        }
    }
}
