//! Merging the planes of a cube that share a cell.

use cubecl::prelude::*;

use crate::team::cells::{BankCell, write_cells};
use crate::team::drain::{Drain, drain_elects, drain_plane};
use crate::team::share::{Planes, Team, member_of, team_of};
use crate::team::write::WriteMode;
use crate::unit::bank::{Bank, Space};
use crate::unit::combiner::Combiner;
use crate::unit::int;
use crate::unit::state::State;

/// The most spilled tiles that one unit merges at a time: all of them sit in its registers.
fn fan_in(slots: usize, width: usize) -> usize {
    if slots * width <= 4 { 8 } else { 2 }
}

/// How the states of a team's planes come together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DrainPlan {
    /// The team fits one plane, so its state goes straight to memory.
    Direct,
    /// Every plane spills its tile to shared memory, and then all are added.
    SpillAll,
    /// Planes add their tiles to one shared slot in turns, for states too large to spill at once.
    OneSlot,
}

/// The arrangement of a one-dimensional cube whose teams each fold one cell, or one vector of
/// cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CubeLayout {
    /// The units in the cube: a multiple of `team.size * team.stride`.
    pub units: usize,
    /// Who shares a cell.
    pub team: Team,
    /// What plane operations may assume.
    pub planes: Planes,
    /// How a team that spans planes merges them.
    pub plan: DrainPlan,
}

impl CubeLayout {
    /// The layout with the fastest plan whose shared memory, for a state of `state_bytes`, is
    /// within `budget` bytes; or else the one that needs least.
    pub fn new(
        units: usize,
        team: Team,
        planes: Planes,
        state_bytes: usize,
        budget: usize,
    ) -> Self {
        let with = |plan| Self { units, team, planes, plan };
        if team.spanned_planes(planes) == 1 {
            with(DrainPlan::Direct)
        } else if with(DrainPlan::SpillAll).shared_states() * state_bytes <= budget {
            with(DrainPlan::SpillAll)
        } else {
            with(DrainPlan::OneSlot)
        }
    }

    /// The teams in the cube.
    pub fn teams(self) -> usize {
        self.units / self.team.size
    }

    /// How many states the plan keeps in shared memory.
    pub fn shared_states(self) -> usize {
        match self.plan {
            DrainPlan::Direct => 0,
            DrainPlan::SpillAll => self.teams() * self.team.spanned_planes(self.planes),
            DrainPlan::OneSlot => self.teams(),
        }
    }

    /// The drain within each plane.
    pub fn plane_drain(self) -> Drain {
        self.team.unit_share(self.planes).into()
    }
}

/// Merges the states of a team; each member gets the result.
///
/// A collective: every unit of the cube must call it.
#[cube]
pub fn merge_team(
    state: &State,
    #[comptime] combiner: Combiner,
    #[comptime] layout: CubeLayout,
) -> State {
    let drain = comptime!(layout.plane_drain());
    let tile = drain_plane(state, combiner, drain, layout.planes);
    if comptime!(layout.plan == DrainPlan::Direct) {
        comptime!(assert_eq!(
            layout.team.spanned_planes(layout.planes),
            1,
            "a direct drain needs a team within one plane"
        ));
        tile
    } else {
        let unit = UNIT_POS as usize;
        let per_plane = comptime!(layout.team.per_plane(layout.planes));
        let mut spill = Spill {
            bank: Bank::new(&tile, comptime!(layout.shared_states()), Space::Shared),
            team: team_of(unit, layout.team),
            plane: int::div::<usize>(member_of(unit, layout.team), per_plane),
            leads: drain_elects(unit, drain, layout.team, layout.planes),
            teams: comptime!(layout.teams()),
            combiner,
        };
        let planes = comptime!(layout.team.spanned_planes(layout.planes));
        let merged = if comptime!(layout.plan == DrainPlan::SpillAll) {
            spill.all_at_once(&tile, planes)
        } else {
            spill.in_turns(&tile, planes)
        };
        // A later merge may reuse the memory.
        sync_cube();
        merged
    }
}

/// One unit's place in the shared memory of a merge.
#[derive(CubeType)]
struct Spill {
    bank: Bank,
    team: usize,
    plane: usize,
    leads: bool,
    #[cube(comptime)]
    teams: usize,
    #[cube(comptime)]
    combiner: Combiner,
}

#[cube]
impl Spill {
    fn place(&self, plane: usize) -> usize {
        int::add::<usize>(int::mul::<usize>(plane, comptime!(self.teams)), self.team)
    }

    /// Merges the tiles of planes `first, first + step, ...`.
    fn gather(&self, first: usize, #[comptime] step: usize, #[comptime] count: usize) -> State {
        let mut others = Sequence::new();
        #[unroll]
        for at in 1..count {
            others.push(self.bank.get(self.place(int::add::<usize>(first, comptime!(at * step)))));
        }
        self.bank.get(self.place(first)).combine_all(&others, comptime!(self.combiner))
    }

    fn all_at_once(&mut self, tile: &State, #[comptime] planes: usize) -> State {
        let own = self.place(self.plane);
        if self.leads {
            self.bank.set(own, tile);
        }
        sync_cube();
        let slots = tile.slots().comptime();
        let width = tile.width().comptime();
        let fan_in = comptime!(fan_in(slots, width));
        let rounds = comptime!((planes - 1).ilog(fan_in) as usize);
        #[unroll]
        for round in 0..rounds {
            let survivors = comptime!(planes / fan_in.pow(round as u32 + 1));
            if self.leads && self.plane < survivors {
                let merged = self.gather(self.plane, survivors, fan_in);
                self.bank.set(own, &merged);
            }
            sync_cube();
        }
        self.gather(0usize, 1usize, comptime!(planes / fan_in.pow(rounds as u32)))
    }

    fn in_turns(&mut self, tile: &State, #[comptime] planes: usize) -> State {
        let combiner = comptime!(self.combiner);
        let mut slot = BankCell { bank: self.bank.clone(), at: self.team };
        if self.leads && self.plane == 0 {
            write_cells::<BankCell>(&mut slot, tile, combiner, WriteMode::Replace);
        }
        sync_cube();
        for turn in 1..planes {
            if self.leads && self.plane == turn {
                write_cells::<BankCell>(&mut slot, tile, combiner, WriteMode::Exclusive);
            }
            sync_cube();
        }
        self.bank.get(self.team)
    }
}
