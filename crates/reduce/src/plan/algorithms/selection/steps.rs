//! The launches of a selection.

use cubecl::ir::ElemType;
use cubefold_tile::{CubeLayout, DrainPlan, Team};

use crate::index::TaskSplit;
use crate::memory::Role;
use crate::plan::model::{Family, Geometry, PassContext, PassOperand};
use crate::plan::pass::{PassBuilder, PassSpec, padded_len};
use crate::plan::policy::{SelectPolicy, VectorAccess};
use crate::routines::select::{DIGIT_BITS, SORTED_RUN_LEN, TILE_KEYS, histogram_len};
use crate::routines::select::{Order, Scalars, Select, SelectConfig, Step};
use crate::{Result, dtype};

/// The most entries in an aligned load.
const MOST_WIDTH: usize = 8;
/// The most units in a team of a radix round.
const RADIX_TEAM: usize = 256;
/// The most parts of a row, unless a unit would pass its limit of tiles.
const RADIX_PARTS: usize = 1024;
/// A shorter part does not repay its histogram.
const LEAST_PART_TILES: usize = 64;
/// The bytes that a fold reads in the time to pick among an entry, and to sort one.
const PICK_EFFORT: usize = 32;
const SORT_EFFORT: usize = 256;

/// The entries of every row, which lie along the span of `geometry`.
pub(super) struct List {
    pub elements: PassOperand,
    pub payload: Option<PassOperand>,
    pub geometry: Geometry,
    /// The chunks that a prefilter chose in each row.
    pub chunks: Option<PassOperand>,
    pub scalars: Scalars,
}

/// How one launch differs from the others.
#[derive(Clone, Copy)]
struct Launch {
    step: Step,
    only_last: bool,
    team: usize,
    lanes: usize,
    tasks_per_row: usize,
    task_len: usize,
    scalars: Scalars,
    /// About how many bytes a fold could read in the time that each row takes.
    effort: usize,
}

pub(super) struct Steps<'a> {
    pub builder: &'a mut PassBuilder,
    pub context: PassContext<'a>,
    pub policy: SelectPolicy,
    pub order: Order,
    pub list: List,
}

impl Steps<'_> {
    /// The entries in a row.
    pub fn len(&self) -> usize {
        self.list.geometry.span().len
    }

    /// The slots of an insertion. Few sizes keep the kernels few.
    pub fn slots(&self) -> usize {
        self.list.scalars.k.next_power_of_two().max(if self.order.nan_wins { 4 } else { 2 })
    }

    fn largest_team(&self) -> usize {
        self.policy.largest_team[usize::from(self.order.bits() > 32)]
    }

    /// The most entries that one team holds.
    pub fn held_keys(&self) -> usize {
        self.largest_team() * self.policy.held_tiles * TILE_KEYS
    }

    pub fn scratch(&mut self, role: Role, len: usize, dtype: ElemType) -> Result<PassOperand> {
        self.context.largest = self.context.largest.max(len);
        Ok(PassOperand::new(role, self.builder.scratch(len, dtype)?, dtype))
    }

    /// Room for `k` keys and positions in each row.
    pub fn new_list(&mut self, key: ElemType) -> Result<[PassOperand; 2]> {
        let (len, index) = (self.list.scalars.rows * self.list.scalars.k, self.builder.plan.index);
        Ok([self.scratch(Role::Keys, len, key)?, self.scratch(Role::Positions, len, index)?])
    }

    fn launch(&self, step: Step, effort: usize) -> Launch {
        let (lanes, scalars, only_last) = (self.policy.lanes, self.list.scalars, false);
        Launch { step, only_last, team: 1, lanes, tasks_per_row: 1, task_len: 0, scalars, effort }
    }

    /// Picks `k` entries of each row  into `sinks`.
    pub fn pick(&mut self, family: Family, sinks: &[PassOperand], only_last: bool) -> Result<()> {
        let launch = |step| Launch { only_last, ..self.launch(step, self.len() * PICK_EFFORT) };
        let launch = match family {
            Family::Insertion => launch(Step::Insert(self.slots())),
            Family::Bisection => {
                let tiles = self.policy.held_tiles;
                let team = self.len().div_ceil(tiles * TILE_KEYS).next_power_of_two();
                Launch { team, ..launch(Step::Bisect(tiles)) }
            }
            Family::Radix => return self.radix(launch(Step::Gather), sinks),
        };
        self.push(launch, &[], sinks)
    }

    fn radix(&mut self, gather: Launch, sinks: &[PassOperand]) -> Result<()> {
        let (rows, order, policy) = (self.list.scalars.rows, self.order, self.policy);
        let tiles = self.len().div_ceil(TILE_KEYS);
        let team = self.largest_team().min(RADIX_TEAM).min(tiles.next_power_of_two());
        let filling = (policy.radix_units / team).div_ceil(rows).min(tiles / LEAST_PART_TILES);
        let wanted = self.context.strategy.split.unwrap_or(filling).clamp(1, RADIX_PARTS);
        let most_tiles = policy.radix_tiles / team.min(8);
        let task_len = tiles.div_ceil(wanted * team).min(most_tiles) * team * TILE_KEYS;
        let parts = self.len().div_ceil(task_len);
        let mut gather = Launch { team, tasks_per_row: parts, task_len, ..gather };
        gather.scalars.parts = parts;

        let key = cubefold_tile::order::key_type(dtype::widened(order.dtype));
        let prefix = self.scratch(Role::KeyPrefix, rows, key)?;
        let (bins, index) = (histogram_len(parts), self.builder.plan.index);
        let histogram = self.scratch(Role::Histogram, rows * bins, index)?;
        for top in (1..=order.bits()).rev().step_by(DIGIT_BITS) {
            let mut count = Launch { step: Step::Count, only_last: false, ..gather };
            count.scalars.shift = top.saturating_sub(DIGIT_BITS);
            self.push(count, &[prefix], &[histogram])?;
            let team = team.min(parts.next_power_of_two());
            let refine =
                Launch { step: Step::Refine, team, tasks_per_row: 1, effort: bins, ..count };
            self.push(refine, &[], &[prefix, histogram])?;
        }
        self.push(gather, &[prefix, histogram], sinks)
    }

    /// Sorts the entries in `picked` into `outputs`.
    pub fn sort(&mut self, mut picked: [PassOperand; 2], outputs: &[PassOperand]) -> Result<()> {
        let (k, lanes, task_len) =
            (self.list.scalars.k, self.policy.sort_lanes, self.policy.merge_len);
        let launch = self.launch(Step::Merge, k * SORT_EFFORT);
        let merge = Launch { tasks_per_row: k.div_ceil(task_len), task_len, ..launch };
        let mut launch =
            Launch { step: Step::SortRuns, lanes, tasks_per_row: k.div_ceil(lanes), ..launch };
        let mut run = SORTED_RUN_LEN;
        launch.scalars.run = run;
        let mut spare = if k > run { self.new_list(picked[0].dtype)? } else { picked };
        while run < k {
            self.push(launch, &picked, &spare)?;
            std::mem::swap(&mut picked, &mut spare);
            launch = Launch { scalars: Scalars { run, ..merge.scalars }, ..merge };
            run *= 2;
        }
        self.push(launch, &picked, outputs)
    }

    fn layout(&self, launch: &Launch, tasks: usize) -> Result<CubeLayout> {
        let (team, planes) = (Team { size: launch.team, stride: 1 }, self.context.hardware.planes);
        let bytes = launch.scalars.rows.saturating_mul(launch.effort);
        let units =
            self.builder.policy.rules.step_units(&self.context, bytes, tasks)?.max(team.size);
        let plan =
            if team.spanned_planes(planes) == 1 { DrainPlan::Direct } else { DrainPlan::SpillAll };
        Ok(CubeLayout { units, team, planes, plan })
    }

    /// The width of the loads of a contiguous list, where they must be aligned and are.
    fn aligned_width(&self) -> Option<usize> {
        let VectorAccess::Aligned { bytes } = self.builder.policy.vectors else { return None };
        let width = (bytes / self.list.elements.dtype.size())
            .min(self.context.hardware.max_width)
            .min(MOST_WIDTH);
        let aligned = self.list.geometry.starts_aligned(0, self.list.geometry.span(), width);
        (aligned && self.len().is_multiple_of(width)).then_some(width)
    }

    fn push(&mut self, launch: Launch, reads: &[PassOperand], sinks: &[PassOperand]) -> Result<()> {
        let (order, list, rows) = (self.order, &self.list, launch.scalars.rows);
        let Launch { step, only_last, lanes, tasks_per_row: parts, task_len, scalars, .. } = launch;
        let (geometry, cells) = (&list.geometry, list.geometry.cell_axis());
        let scans = !matches!(step, Step::Refine | Step::SortRuns | Step::Merge);
        let contiguous = scans && geometry.span().strides.inputs[0] == 1;
        let across = matches!(step, Step::Insert(_))
            && lanes > 1
            && !contiguous
            && list.chunks.is_none()
            && cells.strides.inputs[0] == 1
            && cells.len >= lanes / 2;
        let vectors = self.aligned_width().filter(|_| contiguous);
        let tasks = match step {
            Step::Insert(_) if across => geometry.batches() * cells.len.div_ceil(lanes),
            Step::Insert(_) => rows.div_ceil(lanes),
            _ => rows * parts,
        };
        let (width, layout) = (vectors.unwrap_or(lanes), self.layout(&launch, tasks)?);
        let config =
            SelectConfig { step, order, only_last, contiguous, across, width, lanes, layout };

        let writes = |role| sinks.iter().any(|sink| sink.role == role);
        let implied = [
            (scans || writes(Role::Values)).then_some(PassOperand { vectors, ..list.elements }),
            list.chunks.filter(|_| scans).map(|it| PassOperand { role: Role::Chunks, ..it }),
            list.payload.filter(|_| writes(Role::Indices)),
        ];
        let spec = PassSpec {
            sources: implied.iter().flatten().chain(reads).copied().collect(),
            sinks: sinks.into(),
            // Always the most, so that the steps that use fewer serve every selection.
            strided: [2, 2],
            batch_axes: padded_len(geometry.kept.len()) - 1,
            split: TaskSplit { parts, span_part_len: task_len, tasks, ..TaskSplit::default() },
            ..PassSpec::default()
        };
        self.builder.push(&self.context, Select { config, scalars }, geometry, &spec)
    }
}
