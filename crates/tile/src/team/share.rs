//! Who holds the parts of a cell.

use cubecl::prelude::*;

use crate::unit::int;

/// The units of a one-dimensional cube that share a cell: `size` of them, `stride` apart.
///
/// Both are powers of two, so a team is chosen by a run of bits in `UNIT_POS`. Teams along rows
/// have a stride of 1; teams down columns have the number of columns in the cube.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Team {
    /// The number of units that share a cell.
    pub size: usize,
    /// The distance between them.
    pub stride: usize,
}

/// What plane operations may assume.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Planes {
    /// The least number of units in a plane; 1 where there are no plane operations.
    pub size: usize,
    /// Whether planes never have more, so that an instruction over the whole plane is safe.
    pub exact: bool,
}

impl Planes {
    /// No plane operations: units meet in shared memory only.
    pub const NONE: Self = Self { size: 1, exact: false };
}

/// How the lanes of a plane relate to a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnitShare {
    /// Each lane has a cell of its own.
    Own,
    /// All lanes hold parts of one cell.
    Plane,
    /// Lanes whose positions differ only in the bits of this mask hold parts of one cell.
    Group(u32),
    /// The lanes of a team all hold the same, complete value.
    Repeated,
}

/// Whether parts of a cell also live outside this plane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SplitShare {
    /// In other planes of this cube.
    pub planes: bool,
    /// In other cubes of this launch.
    pub cubes: bool,
}

impl Team {
    /// A unit that shares with nobody.
    pub const SOLO: Self = Self { size: 1, stride: 1 };

    /// How many members lie in one plane.
    pub fn per_plane(self, planes: Planes) -> usize {
        (planes.size / self.stride).clamp(1, self.size)
    }

    /// How many planes the team spans.
    pub fn spanned_planes(self, planes: Planes) -> usize {
        self.size / self.per_plane(planes)
    }

    /// How the members within one plane share the cell.
    pub fn unit_share(self, planes: Planes) -> UnitShare {
        match self.per_plane(planes) {
            1 => UnitShare::Own,
            all if all == planes.size && planes.exact => UnitShare::Plane,
            some => UnitShare::Group(((some - 1) * self.stride) as u32),
        }
    }
}

/// The position of `unit` in its team.
#[cube]
pub fn member_of(unit: usize, #[comptime] team: Team) -> usize {
    int::rem::<usize>(int::div::<usize>(unit, team.stride), team.size)
}

/// The position of the team of `unit` in its cube.
#[cube]
pub fn team_of(unit: usize, #[comptime] team: Team) -> usize {
    let row = int::div::<usize>(unit, comptime!(team.stride * team.size));
    int::add::<usize>(int::mul::<usize>(row, team.stride), int::rem::<usize>(unit, team.stride))
}
