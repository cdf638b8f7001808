//! Scans across the lanes of a vector, a plane or a cube.
//!
//! They combine strictly in order, so the combiner need not be commutative.

use cubecl::ir::{ElemType, UIntKind};
use cubecl::prelude::*;

use crate::team::drain_plan::CubeLayout;
use crate::team::share::{Planes, Team, member_of, team_of};
use crate::unit::bank::{Bank, Space};
use crate::unit::combiner::Combiner;
use crate::unit::int;
use crate::unit::monoid::Monoid;
use crate::unit::state::{State, Width, set_width};

/// The most totals that a unit reads from shared memory between two barriers.
const RADIX: usize = 8;

/// What a scan gives each of those who take part. The inclusive result is `before` combined with
/// their own state.
#[derive(CubeType, Clone)]
#[expand(derive(Clone))]
pub struct Prefix {
    /// The states of all the earlier ones, combined. The first gets the identity.
    pub before: State,
    /// The states of all of them, combined.
    pub total: State,
}

/// `a` where `choice` holds, and else `b`.
#[cube]
fn either(choice: bool, a: &State, b: &State) -> State {
    set_width(a.width());
    a.or_else(Vector::<bool, Width>::new(choice), b)
}

/// Scans the lanes of `state`, from the first. Every lane gets the total.
#[cube]
pub fn scan_lanes(state: &State, #[comptime] combiner: Combiner) -> Prefix {
    let width = state.width().comptime();
    let inclusive = doubled(state, combiner, 1usize);
    Prefix {
        before: shifted(&inclusive, combiner, 1usize),
        total: State::pick(&seq![inclusive], comptime!(width - 1), 0usize, width),
    }
}

/// `state` moved `by` lanes up, with the identity behind it.
#[cube]
fn shifted(state: &State, #[comptime] combiner: Combiner, #[comptime] by: usize) -> State {
    let width = state.width().comptime();
    let pair = seq![State::identity(combiner, width), state.clone()];
    State::pick(&pair, comptime!(width - by), 1usize, width)
}

/// The inclusive scan of lanes that each cover the `reach` lanes up to themselves.
#[cube]
fn doubled(state: &State, #[comptime] combiner: Combiner, #[comptime] reach: usize) -> State {
    let width = state.width().comptime();
    if comptime!(reach >= width) {
        state.clone()
    } else {
        let further = shifted(state, combiner, reach).combine(state, combiner);
        doubled(&further, combiner, comptime!(2 * reach))
    }
}

/// Scans the members of `team` that lie in one plane. Each lane of the state has a scan of its own.
///
/// A collective: every unit of the plane must call it.
#[cube]
pub fn scan_plane(
    state: &State,
    #[comptime] combiner: Combiner,
    #[comptime] team: Team,
    #[comptime] planes: Planes,
) -> Prefix {
    let alone = Prefix { before: State::identity(combiner, state.width()), total: state.clone() };
    butterfly(&alone, combiner, team, 1usize, comptime!(team.per_plane(planes)))
}

/// Widens the `prefix` within groups of `size` members to one within groups of `wanted`.
#[cube]
fn butterfly(
    prefix: &Prefix,
    #[comptime] combiner: Combiner,
    #[comptime] team: Team,
    #[comptime] size: usize,
    #[comptime] wanted: usize,
) -> Prefix {
    if comptime!(size == wanted) {
        prefix.clone()
    } else {
        let bit = comptime!((size * team.stride) as u32);
        let (own, theirs) = (&prefix.total, prefix.total.shuffle_xor(bit));
        let later = UNIT_POS & bit != 0;
        let behind = if comptime!(size == 1) {
            theirs.clone()
        } else {
            theirs.combine(&prefix.before, combiner)
        };
        let wider = Prefix {
            before: either(later, &behind, &prefix.before),
            total: either(later, &theirs, own).combine(&either(later, own, &theirs), combiner),
        };
        butterfly(&wider, combiner, team, comptime!(2 * size), wanted)
    }
}

/// Scans the members of each team of a cube. Each lane of the state has a scan of its own.
///
/// A team that spans planes keeps one state for each of them in shared memory, whatever the
/// layout's drain plan. A collective: every unit of the cube must call it.
///
/// ```
/// use cubecl::prelude::*;
/// use cubefold_tile::{Combiner, CubeLayout, State, scan_cube};
///
/// /// Where each unit's items start, given how many each has.
/// #[cube]
/// fn first_item(count: u32, #[comptime] sum: Combiner, #[comptime] layout: CubeLayout) -> u32 {
///     let own = State::of(Vector::<u32, Const<1>>::new(count));
///     scan_cube(&own, sum, layout).before.get::<u32, Const<1>>(0usize).extract(0usize)
/// }
/// # fn main() {}
/// ```
#[cube]
pub fn scan_cube(
    state: &State,
    #[comptime] combiner: Combiner,
    #[comptime] layout: CubeLayout,
) -> Prefix {
    let in_plane = scan_plane(state, combiner, layout.team, layout.planes);
    let planes = comptime!(layout.team.spanned_planes(layout.planes));
    if comptime!(planes == 1) {
        in_plane
    } else {
        let mut totals = Bank::new(state, comptime!(layout.teams() * planes), Space::Shared);
        let size = comptime!(layout.team.per_plane(layout.planes));
        through_memory(&in_plane, &mut totals, combiner, layout, size)
    }
}

/// Widens the `prefix` within groups of `size` members to one within the team.
#[cube]
fn through_memory(
    prefix: &Prefix,
    totals: &mut Bank,
    #[comptime] combiner: Combiner,
    #[comptime] layout: CubeLayout,
    #[comptime] size: usize,
) -> Prefix {
    let siblings = comptime!((layout.team.size / size).min(RADIX));
    if comptime!(siblings == 1) {
        prefix.clone()
    } else {
        let (unit, teams) = (UNIT_POS as usize, comptime!(layout.teams()));
        let (team, member) = (team_of(unit, layout.team), member_of(unit, layout.team));
        let group = int::div::<usize>(member, size);
        if int::rem::<usize>(member, size) == 0 {
            totals.set(group * teams + team, &prefix.total);
        }
        sync_cube();
        let own = int::rem::<usize>(group, siblings);
        let first = (group - own) * teams + team;
        let mut earlier = State::identity(combiner, prefix.total.width());
        let mut total = totals.get(first);
        #[unroll]
        for sibling in 1..siblings {
            let chosen = either(own == sibling, &total, &earlier);
            earlier.assign(&chosen);
            let next = total.combine(&totals.get(first + comptime!(sibling * teams)), combiner);
            total.assign(&next);
        }
        // The next level, or a later scan, reuses the memory.
        sync_cube();
        let wider = Prefix { before: earlier.combine(&prefix.before, combiner), total };
        through_memory(&wider, totals, combiner, layout, comptime!(size * siblings))
    }
}

/// The sum of `value` over the earlier members of the team, and over all of them: [`scan_cube()`]
/// for a count.
#[cube]
pub fn scan_team(value: u32, #[comptime] layout: CubeLayout) -> (u32, u32) {
    let sum = comptime!(Combiner::Monoid(Monoid::Sum, ElemType::UInt(UIntKind::U32)));
    let prefix = scan_cube(&State::of(Vector::<u32, Const<1>>::new(value)), sum, layout);
    (
        prefix.before.get::<u32, Const<1>>(0usize).extract(0usize),
        prefix.total.get::<u32, Const<1>>(0usize).extract(0usize),
    )
}
