//! The launches of a selection.

use cubecl::ir::ElemType;
use cubecl::prelude::Sequence;
use cubefold_tile::{CubeLayout, DrainPlan, Team};
use smallvec::{SmallVec, smallvec};

use super::family::largest_team;
use crate::engine::{Axis, Offsets};
use crate::plan::bindings::{Access, Binder};
use crate::plan::geometry::{Geometry, PerOperand};
use crate::plan::grid::{self, padded_len};
use crate::plan::problem::Partition;
use crate::plan::team::{cpu_units, resident_units};
use crate::plan::tuning::{gpu, select};
use crate::plan::{BufferId, Family, Hardware, Pass, Plan, Problem, Strategy, View};
use crate::program::Program;
use crate::select::{DIGIT_BITS, Order, Recipe, Role, Step, Sweep, TILE, tally_len};
use crate::{Result, dtype};

/// What all the steps share.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub hardware: &'a Hardware,
    pub strategy: &'a Strategy,
    pub order: Order,
    pub k: usize,
    pub rows: usize,
    pub first_index: usize,
    /// The largest length or offset of the problem.
    pub largest: usize,
}

impl Job<'_> {
    /// The slots of an insertion. Few sizes keep the kernels few.
    pub fn slots(&self) -> usize {
        self.k.next_power_of_two().max(if self.order.nan_wins { 4 } else { 2 })
    }

    /// The lanes that a unit computes in.
    pub fn lanes(&self) -> usize {
        self.hardware.cpu_lanes().map_or(1, |lanes| lanes.min(select::LEAST_CHUNK))
    }
}

pub(super) type Side = SmallVec<[(Role, BufferId, ElemType); 4]>;
/// A number for each of the first four roles.
type PerRole = [usize; 4];

#[derive(Clone, Copy)]
pub(super) struct Chunks {
    pub chosen: BufferId,
    pub bits: usize,
    pub tail: usize,
}

/// The entries of every row.
#[derive(Clone)]
pub(super) struct List {
    pub elements: BufferId,
    pub labels: Option<ElemType>,
    pub origin: PerRole,
    /// The length and the strides of each kept axis.
    pub axes: SmallVec<[(usize, PerRole); 3]>,
    pub along: PerRole,
    pub len: usize,
    pub chunks: Option<Chunks>,
}

impl List {
    pub fn of_input(
        problem: &Problem,
        shape: &Partition,
        geometry: &Geometry,
        outputs: &[View],
        sinks: &Side,
    ) -> Self {
        let by_role = |numbers: &PerOperand| {
            let mut all = [numbers.inputs[0], numbers.inputs[1], 0, 0];
            for (&(role, ..), &number) in sinks.iter().zip(&numbers.outputs) {
                all[role as usize] = number;
            }
            all
        };
        let mut along = geometry.span().strides;
        along.outputs = shape.result_strides(outputs);
        Self {
            elements: BufferId::Input(0),
            labels: problem.inputs.get(1).map(|labels| labels.dtype),
            origin: by_role(&geometry.origin),
            axes: geometry.kept.iter().map(|dim| (dim.len, by_role(&dim.strides))).collect(),
            along: by_role(&along),
            len: shape.count,
            chunks: None,
        }
    }

    fn is_aligned(&self, width: usize) -> bool {
        let starts = self.axes.iter().map(|(_, strides)| strides).chain([&self.origin]);
        let mut starts = starts.map(|numbers| numbers[Role::Elements as usize]).chain([self.len]);
        starts.all(|start| start.is_multiple_of(width))
    }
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
    parts: usize,
    shift: usize,
    run: usize,
    /// About how many bytes a fold could read in the time that each row takes.
    effort: usize,
}

pub(super) struct Steps<'a> {
    pub job: Job<'a>,
    pub plan: &'a mut Plan,
}

impl Steps<'_> {
    pub fn scratch(&mut self, len: usize, dtype: ElemType) -> Result<BufferId> {
        self.job.largest = self.job.largest.max(len);
        self.plan.add_scratch(len, dtype, self.job.hardware)
    }

    /// Room for `k` keys and positions in each row.
    pub fn new_list(&mut self, key: ElemType) -> Result<Side> {
        let (len, index) = (self.job.rows * self.job.k, self.plan.index);
        Ok(smallvec![
            (Role::Keys, self.scratch(len, key)?, key),
            (Role::Positions, self.scratch(len, index)?, index)
        ])
    }

    fn launch(&self, step: Step, effort: usize) -> Launch {
        Launch {
            step,
            only_last: false,
            team: 1,
            lanes: self.job.lanes(),
            tasks_per_row: 1,
            task_len: 0,
            parts: 0,
            shift: 0,
            run: 0,
            effort,
        }
    }

    /// Picks `k` entries of each row of `list` into `sinks`.
    pub fn pick(
        &mut self,
        family: Family,
        list: &List,
        sinks: &Side,
        only_last: bool,
    ) -> Result<()> {
        let job = self.job;
        let launch =
            |step| Launch { only_last, ..self.launch(step, list.len * select::PICK_EFFORT) };
        let launch = match family {
            Family::Insertion => launch(Step::Insert(job.slots())),
            Family::Bisection if job.hardware.is_cpu() => {
                launch(Step::Bisect(select::CPU_HELD_KEYS / TILE))
            }
            Family::Bisection => Launch {
                team: list.len.div_ceil(TILE).next_power_of_two(),
                ..launch(Step::Bisect(1))
            },
            Family::Radix => return self.radix(launch(Step::Gather), list, sinks),
        };
        self.push(launch, list, &Side::new(), sinks)
    }

    fn radix(&mut self, gather: Launch, list: &List, sinks: &Side) -> Result<()> {
        let Job { hardware, rows, order, .. } = self.job;
        let tiles = list.len.div_ceil(TILE);
        let team = largest_team(&self.job).min(gpu::UNITS).min(tiles.next_power_of_two());
        let (teams, most_tiles) = match hardware.cores() {
            Some(cores) => (cores * select::CPU_PARTS_PER_CORE, u32::MAX as usize / (2 * TILE)),
            None => (
                resident_units(hardware.processor) / team,
                (select::RADIX_TILES / team).max(select::RADIX_TILES / 8),
            ),
        };
        let wanted = self
            .job
            .strategy
            .split
            .unwrap_or(teams.div_ceil(rows).min(tiles / select::LEAST_PART_TILES))
            .clamp(1, select::RADIX_PARTS);
        let task_len = tiles.div_ceil(wanted * team).min(most_tiles) * team * TILE;
        let parts = list.len.div_ceil(task_len);
        let gather = Launch { team, tasks_per_row: parts, task_len, parts, ..gather };

        let (key, index) =
            (cubefold_tile::order::key_type(dtype::widened(order.dtype)), self.plan.index);
        let floors = (Role::Floors, self.scratch(rows, key)?, key);
        let tallies = (Role::Tallies, self.scratch(rows * tally_len(parts), index)?, index);
        for top in (1..=order.bits()).rev().step_by(DIGIT_BITS) {
            let count = Launch {
                step: Step::Count,
                only_last: false,
                shift: top.saturating_sub(DIGIT_BITS),
                ..gather
            };
            self.push(count, list, &smallvec![floors], &smallvec![tallies])?;
            let team = team.min(parts.next_power_of_two());
            let narrow = Launch {
                step: Step::Narrow,
                team,
                tasks_per_row: 1,
                effort: tally_len(parts),
                ..count
            };
            self.push(narrow, list, &Side::new(), &smallvec![floors, tallies])?;
        }
        self.push(gather, list, &smallvec![floors, tallies], sinks)
    }

    /// Sorts the entries in `picked`, which came from `list`, into `outputs`.
    pub fn sort(&mut self, list: &List, mut picked: Side, outputs: &Side) -> Result<()> {
        let (k, cpu) = (self.job.k, self.job.hardware.is_cpu());
        let (mut run, effort) = (select::RUN, k * select::SORT_EFFORT);
        let lanes = if cpu { 2 * self.job.lanes() } else { 1 };
        let mut launch = Launch {
            lanes,
            tasks_per_row: k.div_ceil(lanes),
            run,
            ..self.launch(Step::Rank, effort)
        };
        let mut spare = if k > run { self.new_list(picked[0].2)? } else { Side::new() };
        while run < k {
            self.push(launch, list, &picked, &spare)?;
            std::mem::swap(&mut picked, &mut spare);
            let task_len = if cpu { 2 * select::RUN } else { select::GPU_MERGE_LEN };
            launch = Launch {
                tasks_per_row: k.div_ceil(task_len),
                task_len,
                run,
                ..self.launch(Step::Merge, effort)
            };
            run *= 2;
        }
        self.push(launch, list, &picked, outputs)
    }

    fn layout(&self, launch: &Launch, tasks: usize) -> Result<CubeLayout> {
        let Job { hardware, strategy, rows, .. } = self.job;
        let team = Team { size: launch.team, stride: 1 };
        let units = match hardware.cores() {
            Some(cores) => cpu_units(strategy, cores, rows.saturating_mul(launch.effort), tasks)?,
            None => (1 << select::GPU_UNITS.min(hardware.max_units).ilog2())
                .max(team.size)
                .max(hardware.planes.size),
        };
        let direct = team.spanned_planes(hardware.planes) == 1;
        let plan = if direct { DrainPlan::Direct } else { DrainPlan::SpillAll };
        Ok(CubeLayout { units, team, planes: hardware.planes, plan })
    }

    fn push(&mut self, launch: Launch, list: &List, sources: &Side, sinks: &Side) -> Result<()> {
        let Job { hardware, order, k, rows, first_index, .. } = self.job;
        let Launch { step, only_last, lanes, tasks_per_row, task_len, parts, shift, run, .. } =
            launch;
        let scans = !matches!(step, Step::Narrow | Step::Rank | Step::Merge);
        let contiguous = scans && list.along[Role::Elements as usize] == 1;
        let (cells, strides) = list.axes[0];
        let across = matches!(step, Step::Insert(_))
            && lanes > 1
            && !contiguous
            && list.chunks.is_none()
            && strides[Role::Elements as usize] == 1
            && cells >= lanes / 2;
        let wide =
            (gpu::LOAD_BYTES / order.dtype.size()).min(hardware.max_width).min(select::GPU_WIDTH);
        let vectors = (!hardware.is_cpu() && contiguous && list.is_aligned(wide)).then_some(wide);
        let tasks = match step {
            Step::Insert(_) if across => rows / cells * cells.div_ceil(lanes),
            Step::Insert(_) => rows.div_ceil(lanes),
            _ => rows * tasks_per_row,
        };
        let layout = self.layout(&launch, tasks)?;
        let recipe = Recipe {
            step,
            order,
            only_last,
            contiguous,
            across,
            width: vectors.unwrap_or(lanes),
            lanes,
            layout,
        };

        let writes = |role| sinks.iter().any(|&(sink, ..)| sink == role);
        let implied = [
            (scans || writes(Role::Values)).then_some((Role::Elements, list.elements, order.dtype)),
            list.chunks
                .filter(|_| scans)
                .map(|chunks| (Role::Chunks, chunks.chosen, self.plan.index)),
            list.labels
                .filter(|_| writes(Role::Indices))
                .map(|dtype| (Role::Labels, BufferId::Input(1), dtype)),
        ];
        let mut binder = Binder::default();
        let read = implied.iter().flatten().chain(sources).map(|port| (port, false));
        for (&(role, buffer, dtype), written) in read.chain(sinks.iter().map(|port| (port, true))) {
            let vectors = vectors.filter(|_| role == Role::Elements);
            let access =
                Access { operand: role as usize, scalars: true, vectors, written, atomic: false };
            binder.add(&smallvec![(buffer, dtype)], |_| access);
        }

        let offsets = |numbers: PerRole| Offsets { operands: sequence(numbers) };
        let axis = |at| {
            let (len, strides) = list.axes.get(at).copied().unwrap_or((1, [0; 4]));
            Axis { len, strides: offsets(strides) }
        };
        let (cubes, tasks_per_team) = grid::cubes(hardware, tasks, layout)?;
        let sweep = Sweep {
            origin: offsets(list.origin),
            axes: sequence((0..padded_len(list.axes.len())).map(axis)),
            along: offsets(list.along),
            rows,
            len: list.len,
            k,
            first_index,
            chunk_bits: list.chunks.map_or(0, |chunks| chunks.bits),
            tail: list.chunks.map_or(0, |chunks| chunks.tail),
            parts,
            task_len,
            shift,
            run,
            tasks_per_row,
            tasks,
            tasks_per_team,
        };
        let address = grid::address(hardware, self.job.strategy, self.job.largest.max(tasks))?;
        let (ports, buffers) = binder.finish(hardware)?;
        let (signature, index) = (self.plan.signature.clone(), self.plan.index);
        let program = Program::Select(recipe, sweep);
        self.plan.passes.push(Pass { program, signature, index, ports, address, buffers, cubes });
        Ok(())
    }
}

fn sequence<T: cubecl::prelude::CubeType>(values: impl IntoIterator<Item = T>) -> Sequence<T> {
    let mut sequence = Sequence::new();
    values.into_iter().for_each(|value| sequence.push(value));
    sequence
}
