//! Choosing how to pick `k` entries from a list.

use super::steps::Steps;
use crate::Result;
use crate::plan::model::{Family, require};
use crate::routines::select::Scalars;

/// More slots than this spill from registers.
const INSERTION_SLOTS: usize = 16;
/// Insertion is serial along a row.
const INSERTION_LEN: usize = 4096;

pub(super) fn choose(steps: &Steps) -> Result<Family> {
    let (Scalars { rows, k, .. }, len) = (steps.list.scalars, steps.len());
    let inserts = k <= INSERTION_SLOTS && len <= INSERTION_LEN;
    let bisects = len <= steps.held_keys();
    let pays = || steps.builder.policy.rules.insertion_pays(rows, len, steps.slots());
    let family = match steps.context.strategy.family {
        Some(forced) => forced,
        None if inserts && (pays() || !bisects) => Family::Insertion,
        None if bisects => Family::Bisection,
        None => Family::Radix,
    };
    let fits = family != Family::Insertion || inserts;
    require(fits, "insertion takes a k of 16 from 4096 entries at most")?;
    require(family != Family::Bisection || bisects, "a team cannot hold the row, to bisect it")?;
    Ok(family)
}
