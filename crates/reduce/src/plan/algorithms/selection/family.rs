//! Choosing how to pick `k` entries from a list.

use super::steps::Steps;
use crate::Result;
use crate::plan::model::{Family, require};

/// More slots than this spill from registers.
const INSERTION_SLOTS: usize = 16;
/// Insertion is serial along a row.
const INSERTION_LEN: usize = 4096;

pub(super) fn choose(steps: &Steps, len: usize) -> Result<Family> {
    let inserts = steps.k <= INSERTION_SLOTS && len <= INSERTION_LEN;
    let bisects = len <= steps.held_keys();
    let Some(forced) = steps.context.strategy.family else {
        let pays = || steps.builder.policy.rules.insertion_pays(steps.rows, len, steps.slots());
        return Ok(if inserts && (pays() || !bisects) {
            Family::Insertion
        } else if bisects {
            Family::Bisection
        } else {
            Family::Radix
        });
    };
    require(
        forced != Family::Insertion || inserts,
        "insertion takes a k of 16 from 4096 entries at most",
    )?;
    require(forced != Family::Bisection || bisects, "a team cannot hold the row, to bisect it")?;
    Ok(forced)
}
