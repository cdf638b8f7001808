//! Running totals across a team.

use cubecl::prelude::*;

use crate::team::drain_plan::CubeLayout;
use crate::team::share::{member_of, team_of};
use crate::unit::{int, plane};

/// The sum of `value` over the earlier members of the team, and over all of them.
///
/// The members must be neighbours. A collective: every unit of the cube must call it.
#[cube]
pub fn scan_team(value: u32, #[comptime] layout: CubeLayout) -> (u32, u32) {
    comptime!(assert_eq!(layout.team.stride, 1, "a scan needs a team of neighbours"));
    let unit = UNIT_POS as usize;
    let member = member_of(unit, layout.team);
    let per_plane = comptime!(layout.team.per_plane(layout.planes));
    let mut before = 0u32;
    let mut all = value;
    #[unroll]
    for level in 0..comptime!(per_plane.ilog2() as usize) {
        let bit = comptime!(1usize << level);
        plane::converge();
        let theirs = plane_shuffle_xor(all, comptime!(bit as u32));
        before += select(member & bit == 0, 0u32, theirs);
        all += theirs;
    }
    let planes = comptime!(layout.team.spanned_planes(layout.planes));
    if comptime!(planes > 1) {
        let mut totals = Shared::<[u32]>::new_slice(comptime!(layout.teams() * planes));
        let first = team_of(unit, layout.team) * planes;
        let own = int::div::<usize>(member, per_plane);
        if int::rem::<usize>(member, per_plane) == 0 {
            totals[first + own] = all;
        }
        sync_cube();
        all = 0u32;
        for plane in 0..planes {
            let total = totals[first + plane];
            before += select(plane < own, total, 0u32);
            all += total;
        }
        // A later scan may reuse the memory.
        sync_cube();
    }
    (before, all)
}
