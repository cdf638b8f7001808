//! Choosing how to pick `k` entries from a list.

use super::steps::Job;
use crate::Result;
use crate::plan::Family;
use crate::plan::strategy::require;
use crate::plan::team::resident_units;
use crate::plan::tuning::select;
use crate::select::TILE;

pub(super) fn choose(job: &Job, len: usize) -> Result<Family> {
    let inserts = job.k <= select::INSERTION_SLOTS && len <= select::INSERTION_LEN;
    let bisects = len <= bisection_len(job);
    let Some(forced) = job.strategy.family else {
        return Ok(if inserts && (insertion_pays(job, len) || !bisects) {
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

/// The most entries that one team holds.
pub(super) fn bisection_len(job: &Job) -> usize {
    if job.hardware.is_cpu() { select::CPU_HELD_KEYS } else { largest_team(job) * TILE }
}

/// The most units that can add up a count together.
pub(super) fn largest_team(job: &Job) -> usize {
    let hardware = job.hardware;
    // Wider keys take twice the registers.
    let most = if job.order.bits() > 32 { select::TEAM / 2 } else { select::TEAM };
    match (hardware.is_cpu(), hardware.max_shared_bytes >= select::SHARED_BYTES) {
        (true, _) => 1,
        (false, true) => 1 << most.min(hardware.max_units).ilog2(),
        (false, false) => hardware.planes.size,
    }
}

/// Insertion gives each row one lane, so it needs many rows, or very short ones.
fn insertion_pays(job: &Job, len: usize) -> bool {
    if job.hardware.is_cpu() {
        let lanes = job.lanes();
        let per_entry = select::INSERTION_COST + job.slots() * select::SLOT_COST;
        let inserting = job.rows.next_multiple_of(lanes) * len * per_entry;
        inserting < job.rows * (len * select::BISECTION_COST + select::BISECTION_ROW_COST * lanes)
    } else {
        len <= 2 * TILE || job.rows >= resident_units(job.hardware.processor) / 8
    }
}
