//! Seeding a fold and committing its result.

use cubecl::prelude::*;

use crate::team::cells::{Cells, CellsExpand, write_cells};
use crate::team::drain::{Drain, drain_elects};
use crate::team::drain_plan::{CubeLayout, DrainPlan, merge_team};
use crate::team::share::{SplitShare, UnitShare};
use crate::team::write::{CellRead, InitFrom, WriteMode, WriteModeError};
use crate::unit::combiner::Combiner;
use crate::unit::state::State;

/// Everything that decides how a result reaches memory, checked to be consistent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Accumulation {
    combiner: Combiner,
    layout: CubeLayout,
    mode: WriteMode,
    cell_read: CellRead,
}

impl Accumulation {
    /// Checks that `mode` can serve; `across_cubes` says whether other cubes share the cell.
    pub fn new(
        combiner: Combiner,
        layout: CubeLayout,
        across_cubes: bool,
        mode: WriteMode,
        init: InitFrom,
    ) -> Result<Self, WriteModeError> {
        let split = SplitShare { planes: layout.plan != DrainPlan::Direct, cubes: across_cubes };
        mode.admits(split, combiner.monoid())?;
        let cell_read = CellRead::choose(init, mode, layout.team.unit_share(layout.planes), split);
        Ok(Self { combiner, layout, mode, cell_read })
    }

    /// How states merge.
    pub fn combiner(self) -> Combiner {
        self.combiner
    }

    /// How the cube is arranged.
    pub fn layout(self) -> CubeLayout {
        self.layout
    }

    /// How the cell is written.
    pub fn mode(self) -> WriteMode {
        self.mode
    }

    /// When the cell's old value is read.
    pub fn cell_read(self) -> CellRead {
        self.cell_read
    }

    /// The drain that elects the writer. After a merge across planes, all members repeat.
    pub fn final_drain(self) -> Drain {
        match self.layout.plan {
            DrainPlan::Direct => self.layout.plane_drain(),
            DrainPlan::SpillAll | DrainPlan::OneSlot => UnitShare::Repeated.into(),
        }
    }
}

/// Cells, with all that it takes to fold into them behind two calls.
#[derive(CubeType)]
pub struct AccumulateView<C: Cells> {
    cells: C,
    #[cube(comptime)]
    how: Accumulation,
}

#[cube]
impl<C: Cells> AccumulateView<C> {
    /// A view of the cells of this unit's team.
    pub fn new(cells: C, #[comptime] how: Accumulation) -> AccumulateView<C> {
        AccumulateView::<C> { cells, how }
    }

    /// The state, of `width` lanes, that this unit's fold starts from.
    pub fn seed(&self, #[comptime] width: usize) -> State {
        if comptime!(self.how.cell_read == CellRead::AtSeed) {
            self.cells.load()
        } else {
            State::identity(comptime!(self.how.combiner), width)
        }
    }

    /// Merges the team's states and writes the result once.
    ///
    /// A collective: every unit of the cube must call it, and never from a divergent branch.
    pub fn commit(&mut self, state: &State) {
        let how = comptime!(self.how);
        let merged = merge_team(state, how.combiner, how.layout);
        if drain_elects(
            UNIT_POS as usize,
            comptime!(how.final_drain()),
            how.layout.team,
            how.layout.planes,
        ) {
            let mode = comptime!(if how.cell_read == CellRead::AtCommit {
                WriteMode::Exclusive
            } else {
                how.mode
            });
            write_cells::<C>(&mut self.cells, &merged, how.combiner, mode);
        }
    }
}
