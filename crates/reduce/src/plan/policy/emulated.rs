//! The policy of a software driver: long stretches for each unit, and few barriers.
//!
//! The numbers were measured on lavapipe, on the machine in `docs/performance.md`.

use super::gpu::{Gpu, TILE};
use super::{Policy, ScanSharing};
use crate::plan::model::Hardware;

pub(super) fn policy(hardware: &Hardware) -> Policy {
    let gpu = Gpu {
        multiprocessors: 0,
        // Small cubes share out evenly among threads, and these are enough for a large machine.
        cube_units: 32,
        resident_units: 4096,
        // A smaller input is read in the time of one more launch.
        split_bytes: 64 << 10,
        // Along long rows, 8 vectors at a time were 10% faster than 4.
        row_tile: |len| if len >= 512 { 8 } else { TILE },
        // Down long columns, a team of 8 has more cache misses in flight, and was up to 2x faster.
        team_size: |_, pass| {
            let long = !pass.load.regime.is_parallel() && pass.steps() >= 256;
            if long { pass.layout.units.min(8) } else { 1 }
        },
    };
    let mut policy = gpu.into_policy(hardware);
    // It reads no faster than it inserts.
    policy.select.prefilters_insertion = false;
    // The cubes of a radix round are large, and there must still be one for each thread.
    policy.select.radix_units *= 2;
    if let ScanSharing::Teams(teams) = &mut policy.scan.sharing {
        teams.largest_team = 1;
    }
    policy
}
