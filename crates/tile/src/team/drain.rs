//! Merging the lanes of a plane that share a cell.

use cubecl::prelude::*;

use crate::team::share::{Planes, Team, UnitShare, member_of};
use crate::unit::combiner::Combiner;
use crate::unit::state::{SlotType, State, Width};
use crate::unit::{int, monoid};

/// Which lanes of a plane merge, and which one writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Drain {
    /// Nothing merges, and every unit writes.
    EachUnit,
    /// Nothing merges, and the first member of each team writes.
    OneOfRepeats,
    /// The whole plane merges, and its first lane writes.
    Plane,
    /// Each group, chosen by this bit mask, merges, and its first lane writes.
    Group(u32),
}

impl From<UnitShare> for Drain {
    fn from(share: UnitShare) -> Self {
        match share {
            UnitShare::Own => Self::EachUnit,
            UnitShare::Repeated => Self::OneOfRepeats,
            UnitShare::Plane => Self::Plane,
            UnitShare::Group(mask) => Self::Group(mask),
        }
    }
}

impl Drain {
    /// The bits of a unit's position in which the lanes that merge differ.
    pub fn merge_mask(self, planes: Planes) -> u32 {
        match self {
            Self::EachUnit | Self::OneOfRepeats => 0,
            Self::Plane => planes.size as u32 - 1,
            Self::Group(mask) => mask,
        }
    }
}

/// Merges the lanes that `drain` names; each of them gets the result.
///
/// A collective: every unit of the plane must call it.
#[cube]
pub fn drain_plane(
    state: &State,
    #[comptime] combiner: Combiner,
    #[comptime] drain: Drain,
    #[comptime] planes: Planes,
) -> State {
    if comptime!(drain == Drain::Plane && combiner.monoid().is_some()) {
        let monoid = comptime!(combiner.monoid().unwrap());
        State::of(monoid::fold_plane::<SlotType, Width>(monoid, state.focus(0usize)))
    } else {
        butterfly(state, combiner, comptime!(drain.merge_mask(planes)))
    }
}

#[cube]
fn butterfly(state: &State, #[comptime] combiner: Combiner, #[comptime] mask: u32) -> State {
    if comptime!(mask == 0) {
        state.clone()
    } else {
        let bit = comptime!(1u32 << mask.trailing_zeros());
        let merged = state.combine(&state.shuffle_xor(bit), combiner);
        butterfly(&merged, combiner, comptime!(mask - bit))
    }
}

/// Whether `unit` is the one that writes after `drain`.
#[cube]
pub fn drain_elects(
    unit: usize,
    #[comptime] drain: Drain,
    #[comptime] team: Team,
    #[comptime] planes: Planes,
) -> bool {
    let peers = comptime!(match drain {
        Drain::EachUnit => 1,
        Drain::OneOfRepeats => team.size,
        Drain::Plane | Drain::Group(_) => team.per_plane(planes),
    });
    int::rem::<usize>(member_of(unit, team), peers) == 0
}
