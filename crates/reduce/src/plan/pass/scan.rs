//! A pass of a scan: its regime, its teams and its tasks.

use cubefold_tile::{Bounds, CubeLayout, DrainPlan, Team};

use super::builder::{PassBuilder, PassSpec, padded_len};
use super::tiling::{RUNS_PER_PART, TILES_PER_RUN};
use crate::Result;
use crate::config::{LoadConfig, Reader, Regime, RowOrder};
use crate::index::TaskSplit;
use crate::memory::Role;
use crate::op::{FoldTable, in_order};
use crate::plan::model::{BufferId, Dim, FoldOperands, Geometry, Merge, PassContext, PassOperand};
use crate::plan::model::{PerOperand, Sharing, View, require};
use crate::plan::policy::{Policy, ScanPolicy, ScanSharing, ScanTeams, VectorAccess};
use crate::routines::scan::{Epilogue, Scan, ScanConfig, ScanNumbers};

/// What a pass scans, beside the sources of its context.
#[derive(Clone)]
pub(crate) struct ScanJob<'a> {
    pub epilogue: Epilogue,
    pub reverse: bool,
    /// The offsets at which it restarts.
    pub offsets: Option<&'a View>,
    /// The state that each cell starts from. Its strides follow those of the sources.
    pub seeds: Option<FoldOperands>,
    /// The elements that came before the axis.
    pub earlier: usize,
    /// The size of the widest element that is written.
    pub written_bytes: usize,
}

/// A pass whose choices are made.
#[derive(Clone)]
pub(crate) struct ScanPass<'a> {
    pub context: PassContext<'a>,
    pub geometry: Geometry,
    pub job: ScanJob<'a>,
    pub config: ScanConfig,
    /// The cells in a task.
    block_len: usize,
    /// The steps in a part.
    pub part_len: usize,
    /// The pieces that each part is totalled in.
    pub pieces: usize,
}

impl<'a> ScanPass<'a> {
    pub fn new(
        policy: &Policy,
        context: PassContext<'a>,
        geometry: Geometry,
        job: ScanJob<'a>,
    ) -> Result<Self> {
        let PassContext { hardware, signature, strategy, .. } = context;
        require(strategy.merge == Merge::Scratch, "the parts of a scan meet in scratch memory")?;
        let mut table = FoldTable::of(signature).stage(context.reads_elements(), true);
        if job.offsets.is_some() {
            table.combiner = in_order::restarting_combiner();
        }
        let load = LoadConfig {
            table,
            regime: Regime::Rows,
            width: 1,
            tile: 1,
            leftovers_first: false,
            run: signature.rounds().then_some(TILES_PER_RUN),
            span_units: 1,
            line_units: 1,
            bounds: Bounds::Branch,
        };
        let planes = hardware.planes;
        let config = ScanConfig {
            load,
            lanes: 1,
            layout: CubeLayout { units: 1, team: Team::SOLO, planes, plan: DrainPlan::Direct },
            epilogue: job.epilogue,
            reverse: job.reverse,
            segmented: job.offsets.is_some(),
            one_round: false,
            streams: false,
            blocked: !policy.has_teams(),
            block_vectors: 1,
            levels: if signature.rounds() { policy.scan.levels } else { 0 },
        };
        let mut pass =
            Self { context, geometry, job, config, block_len: 1, part_len: 1, pieces: 1 };
        pass.choose_loads(policy)?;
        let filling = match policy.scan.sharing {
            ScanSharing::Threads { block_bytes } => {
                pass.share_among_threads(policy, block_bytes)?
            }
            ScanSharing::Teams(teams) => pass.share_among_teams(&policy.scan, teams)?,
        };
        pass.cut_parts(policy, filling);
        Ok(pass)
    }

    pub fn len(&self) -> usize {
        self.geometry.span().len
    }

    pub fn parts(&self) -> usize {
        self.len().div_ceil(self.part_len)
    }

    fn choose_loads(&mut self, policy: &Policy) -> Result<()> {
        let Self { context, geometry, job, .. } = &*self;
        let (span, cells, strategy) = (geometry.span(), geometry.cell_axis(), context.strategy);
        let (native, aligned) = match policy.vectors {
            VectorAccess::Anywhere { lanes } => (lanes, false),
            VectorAccess::Aligned { bytes } => {
                let widest = context.element_bytes().max(job.written_bytes / 2);
                (context.hardware.max_width.min(bytes / widest), true)
            }
        };
        let fits = |width: usize| width.is_power_of_two() && width <= native;
        require(
            strategy.width.is_none_or(fits),
            "the width must be a power of two that the device loads at once",
        )?;
        require(
            strategy.tile.is_none_or(|tile| (1..=16).contains(&tile)),
            "a tile has 1 to 16 vectors",
        )?;

        // A broadcast axis is the furthest, and a very short one cannot fill a vector.
        let distance = |dim: &Dim| (geometry.stride(dim) as isize).unsigned_abs().wrapping_sub(1);
        let across =
            cells.len > 1 && distance(cells) < distance(span) || span.len < cells.len.min(4);
        let across = strategy.reader.map_or(across, |reader| reader == Reader::Perpendicular);
        let axis = if across { cells } else { span };
        let one_load = context.reads_elements() && geometry.stride(axis) == 1 && axis.len >= native;
        let width = match aligned {
            true => {
                if one_load {
                    native
                } else {
                    1
                }
            }
            false => native.min(axis.len.next_power_of_two()),
        };
        let width = strategy.width.unwrap_or(width);

        let lanes = if across || !policy.has_teams() { width } else { 1 };
        let ScanPolicy { row_tile, column_tile, tile_bytes, tiled_bytes, .. } = policy.scan;
        let wanted = match (context.bytes(geometry) >= tiled_bytes, across) {
            (false, _) => 1,
            (true, true) => column_tile[usize::from(cells.len <= width)],
            (true, false) => row_tile[usize::from(context.signature.is_light())],
        };
        let held = tile_bytes / (context.signature.state_bytes() * lanes);
        let states = wanted.min(1 << held.max(1).ilog2());
        let per_vector = if across { 1 } else { width };
        let tile =
            (states * lanes / width).clamp(1, span.len.div_ceil(per_vector).next_power_of_two());
        let packs = self.is_packable(policy, native, aligned);
        let joined = self.joined_tile(policy, native).filter(|_| across);

        let (load, len) = (&mut self.config.load, self.geometry.span().len);
        if packs {
            (load.regime, load.width, load.tile) = (Regime::PackedRows, native, len);
            self.config.lanes = native;
        } else if let Some(tile) = joined {
            (load.regime, load.width, load.tile) =
                (Regime::JoinedRows(RowOrder::Adjacent), native, tile);
            (self.config.lanes, self.config.block_vectors) =
                (native, self.geometry.cell_axis().len);
        } else {
            load.regime = if across { Regime::Columns(RowOrder::Adjacent) } else { Regime::Rows };
            (load.width, load.tile) = (width, strategy.tile.unwrap_or(tile));
            self.config.lanes = lanes;
        }
        Ok(())
    }

    /// Whether the stretches of `inner` lie end to end along `outer`, in the inputs and the outputs
    /// of a large pass whose loads are not forced.
    fn may_reshape(&self, policy: &Policy, inner: &Dim, outer: &Dim) -> bool {
        let Self { context, geometry, .. } = self;
        let dense =
            |at: usize| (inner.strides.outputs[at], outer.strides.outputs[at]) == (1, inner.len);
        let forced = context.strategy;
        context.reads_elements()
            && context.bytes(geometry) >= policy.reshaped_bytes
            && context.is_dense(inner, outer)
            && (0..context.signature.outputs.len()).all(dense)
            && (forced.reader, forced.width, forced.tile) == (None, None, None)
    }

    /// Whether the cells are short rows, to be taken `width` at a time.
    fn is_packable(&self, policy: &Policy, width: usize, aligned: bool) -> bool {
        let Self { context, geometry, job, .. } = self;
        let (span, cells) = (geometry.span(), geometry.cell_axis());
        self.may_reshape(policy, span, cells)
            && job.seeds.is_none()
            && job.epilogue != Epilogue::Total
            && width > 1
            && (2..=policy.packed_len[0]).contains(&span.len)
            // Where a unit takes its vectors apart, it gains nothing by having several rows.
            && !(aligned && span.len.is_multiple_of(width))
            && span.len * width * context.signature.state_bytes() <= 2 * policy.scan.tile_bytes
            && cells.len >= 4 * width
            && (context.strategy.sharing, context.strategy.split) == (None, None)
    }

    /// The vectors in a tile, if the cells are columns too narrow for vectors of their own.
    fn joined_tile(&self, policy: &Policy, width: usize) -> Option<usize> {
        let (span, cells) = (self.geometry.span(), self.geometry.cell_axis());
        let narrow = (2..=policy.scan.joined_len).contains(&cells.len) && span.len >= 4 * width;
        let held = policy.scan.tile_bytes / (self.context.signature.state_bytes() * width);
        let states = (held.min(policy.scan.row_tile[0]) / cells.len).max(1);
        let fits = cells.len <= 2 * held && self.may_reshape(policy, cells, span);
        (narrow && fits).then_some(cells.len << states.ilog2())
    }

    /// The states that it takes to cover the cell axis.
    fn cell_vectors(&self) -> usize {
        self.geometry.cell_axis().len.div_ceil(self.config.cells_per_state())
    }

    fn is_down_columns(&self) -> bool {
        matches!(self.config.load.regime, Regime::Columns(_))
    }

    /// Gives each thread blocks of whole cells, and says how many parts would keep all busy.
    fn share_among_threads(&mut self, policy: &Policy, block_bytes: [usize; 2]) -> Result<usize> {
        let Self { context, geometry, config, .. } = &*self;
        let alone = context.strategy.sharing.is_none_or(|sharing| sharing == Sharing::Unit);
        require(alone, "units do not share a cell on a CPU")?;
        // Writing takes twice as long as reading, and so does an op that is not light.
        let effort = if context.signature.is_light() { 2 } else { 4 };
        let bytes = context.bytes(geometry).saturating_mul(effort);
        let units = policy.rules.step_units(context, bytes, usize::MAX)?;
        let (vectors, batches) = (self.cell_vectors(), geometry.batches());
        let [least, most] = match self.is_down_columns() {
            // Each lane then writes cache lines of its own, which must stay until they are full.
            true if geometry.cell_axis().strides.outputs[0] >= config.load.width => [1, 2],
            true => block_bytes.map(|bytes| bytes / context.signature.state_bytes() / config.lanes),
            false if config.interleaved() > 1 => [vectors; 2],
            false => [1, vectors],
        };
        let (least, most) = (least.max(1), most.max(2));
        let long = self.len() >= units * self.least_part_len();
        let most_blocks =
            if long || config.interleaved() > 1 { (vectors / least).max(1) } else { vectors };
        let even = |blocks: &usize| (blocks * batches).is_multiple_of(units);
        let fewest = vectors.div_ceil(most);
        let blocks = (fewest..).find(even).unwrap_or(fewest).min(most_blocks.max(fewest));

        self.block_len = vectors.div_ceil(blocks) * config.cells_per_state();
        if self.is_down_columns() && vectors > 1 {
            self.config.block_vectors = most;
        }
        self.config.layout.units = units;
        self.pieces = (units / (blocks * batches)).max(1);
        Ok(self.pieces)
    }

    /// Gives each team one state of cells, and says how many parts would fill the device.
    fn share_among_teams(&mut self, policy: &ScanPolicy, numbers: ScanTeams) -> Result<usize> {
        let ScanTeams { cube_units, busy_units, largest_team, .. } = numbers;
        let PassContext { hardware, signature, strategy, .. } = self.context;
        let planes = hardware.planes;
        let units = strategy.units.unwrap_or(1 << cube_units.min(hardware.max_units).ilog2());
        require(
            units.is_power_of_two() && units <= hardware.max_units && units >= planes.size,
            "a cube's units must be a power of two, from one plane to the device's limit",
        )?;

        let (teams, config) = (self.cell_vectors() * self.geometry.batches(), self.config);
        let beside = match self.is_down_columns() {
            true => (numbers.line_bytes / self.context.element_bytes() / config.load.width).max(1),
            false => 1,
        };
        let beside = beside.min(self.cell_vectors().next_power_of_two()).min(units);
        let tiles = self.len().div_ceil(config.tile_len());
        let wanted = (busy_units / teams).max(tiles.div_ceil(self.most_rounds(policy)));
        let wanted = wanted.max(numbers.coalescing_units / beside).min(tiles).next_power_of_two();
        let mut size = match strategy.sharing {
            None if config.is_packed() => 1,
            None => wanted.min(largest_team).min(units / beside),
            Some(Sharing::Unit) => 1,
            Some(Sharing::Group(size)) => size,
            Some(Sharing::Plane) => {
                require(planes.size > 1, "this device has no planes")?;
                planes.size
            }
            Some(Sharing::Cube) => units,
        };
        require(
            size.is_power_of_two() && size <= units,
            "a group is a power of two within a cube",
        )?;

        let start_bytes = usize::from(config.segmented) * size_of::<u64>();
        let state_bytes = (signature.state_bytes() + start_bytes) * config.lanes;
        let layout = loop {
            let team = Team { size, stride: if size == 1 { 1 } else { beside.min(units / size) } };
            let layout = CubeLayout::new(units, team, planes, state_bytes, usize::MAX);
            if layout.shared_states() * state_bytes <= hardware.max_shared_bytes {
                break layout;
            }
            require(strategy.sharing.is_none(), "the team needs too much shared memory")?;
            size /= 2;
        };
        (self.config.layout, self.config.load.span_units) = (layout, size);
        self.block_len = config.cells_per_state();
        // Parts are read twice, so they pay only on a device that would be mostly idle.
        let filling = busy_units / (teams * size);
        let pays = filling >= 4 && self.context.bytes(&self.geometry) >= numbers.split_bytes;
        Ok(if pays { filling } else { 1 })
    }

    /// The most rounds in a part: few enough for accuracy, and for a driver's limit on loops.
    fn most_rounds(&self, policy: &ScanPolicy) -> usize {
        let limit = policy.most_rounds[usize::from(self.config.segmented)];
        let accurate = |run: usize| (run * RUNS_PER_PART) << self.config.levels;
        self.config.load.run.map_or(limit, accurate).min(limit)
    }

    /// The fewest steps that are worth a state in scratch memory.
    fn least_part_len(&self) -> usize {
        let slots = self.context.signature.slots.len();
        self.context.least_part_len() * (slots + 2 * usize::from(self.config.segmented)) / slots
    }

    fn cut_parts(&mut self, policy: &Policy, filling: usize) {
        let (len, round) = (self.len(), self.config.round_len());
        let config = &mut self.config;
        // A thread that takes many short rows would spend most of its time on the loops around each.
        if config.is_packed() || len <= round && config.blocked && config.along_rows() {
            (config.one_round, config.load.run, config.levels) = (true, None, 0);
        }
        let wanted = match self.context.strategy.split {
            Some(parts) => parts,
            None if self.config.is_packed() || !self.context.reads_elements() => 1,
            None => filling.min(len / (self.least_part_len() * self.pieces)).max(1),
        };
        let rounds = len.div_ceil(wanted).div_ceil(round).min(self.most_rounds(&policy.scan));
        // Each level of states must be shorter than the one before.
        let least = if round == 1 && len > 1 { 2 } else { 1 };
        self.pieces = self.pieces.min(rounds / least).max(1);
        self.part_len = rounds.max(least).next_multiple_of(self.pieces) * round;
    }

    /// Adds the pass to the plan, with `parts` parts of each cell that lie `part_strides` apart.
    pub fn push(
        &self,
        builder: &mut PassBuilder,
        sinks: &FoldOperands,
        parts: usize,
        part_strides: PerOperand,
    ) -> Result<()> {
        let Self { context, geometry, job, mut config, block_len, .. } = self.clone();
        config.load.table.finishes = !sinks.are_states();
        config.streams = config.load.table.finishes && self.streams(builder);
        let cells = geometry.cell_axis().len;
        // Padding keeps the units that work side by side on one row.
        let blocks = cells.div_ceil(block_len).next_multiple_of(config.layout.team.stride);
        let split = TaskSplit {
            blocks,
            block_len,
            parts,
            span_parts: parts,
            span_part_len: self.part_len,
            tasks: blocks * geometry.batches() * parts,
            ..TaskSplit::default()
        };
        let inputs = context.sources.strided();
        let mut spec = PassSpec {
            sources: context.sources.list().clone(),
            sinks: sinks.list().clone(),
            strided: [inputs + usize::from(job.seeds.is_some()), sinks.strided()],
            batch_axes: padded_len((geometry.kept.len() - 1).max(1)),
            split,
            part_strides,
            ahead: self.ahead(&builder.policy.scan),
            sink_pitch: sinks.pitch(),
            ..PassSpec::default()
        };
        if let VectorAccess::Aligned { bytes } = builder.policy.vectors {
            self.prove_vectors(&mut spec, 2 * bytes);
        }

        let mut numbers = ScanNumbers { earlier: job.earlier, ..ScanNumbers::default() };
        if let Some(seeds) = &job.seeds {
            let seed = |&slot: &_| PassOperand { role: Role::Seeds, follows: inputs, ..slot };
            spec.sources.extend(seeds.list().iter().map(seed));
            numbers.seed_pitch = seeds.pitch();
        }
        if let Some(offsets) = job.offsets.filter(|_| context.reads_elements()) {
            let dtype = offsets.dtype;
            spec.sources.push(PassOperand::new(Role::SegmentOffsets, BufferId::Offsets, dtype));
            (numbers.offsets, numbers.first_offset) = (offsets.shape[0], offsets.offset);
            numbers.offset_stride = offsets.strides[0];
        }
        builder.push(&context, Scan { config, numbers }, &geometry, &spec)
    }

    /// Whether the outputs are large, and written as whole cache lines in long, aligned stretches.
    fn streams(&self, builder: &PassBuilder) -> bool {
        let Self { context, geometry, config, job, .. } = self;
        let (span, cells, width) = (geometry.span(), geometry.cell_axis(), config.load.width);
        let axis = if config.reads_across() { cells } else { span };
        let outputs = &axis.strides.outputs[..context.signature.outputs.len()];
        let bytes = (geometry.cells() * span.len).saturating_mul(job.written_bytes * outputs.len());
        let [least, least_stretch] = builder.policy.scan.streamed_bytes;
        let end_to_end = config.is_packed() || config.interleaved() > 1 || geometry.cells() == 1;
        let long = axis.len.is_multiple_of(width) && axis.len * job.written_bytes >= least_stretch;
        // An input that is overwritten is in the cache already.
        builder.plan.in_place.iter().all(Option::is_none)
            && bytes >= least
            && outputs.iter().all(|&stride| stride == 1)
            && builder.policy.vectors == VectorAccess::Anywhere { lanes: width }
            && (end_to_end || long)
    }

    fn prove_vectors(&self, spec: &mut PassSpec, most_bytes: usize) {
        let (mut geometry, width) = (self.geometry.clone(), self.config.load.width);
        if self.config.is_packed() {
            geometry.reduced[0].len *= geometry.kept[0].len;
            geometry.kept[0] = Dim::single();
        }
        // In reverse, the vectors of a row are counted from its end.
        let shifted = self.config.reverse && self.config.along_rows();
        if self.context.reads_elements() && (!shifted || self.context.count.is_multiple_of(width)) {
            let axis = if self.is_down_columns() { geometry.cell_axis() } else { geometry.span() };
            geometry.prove_vectors(spec, axis, width, most_bytes);
        }
        if self.config.epilogue == Epilogue::Total {
            spec.sinks.iter_mut().for_each(|sink| sink.vectors = None);
        }
    }

    /// The distance from a vector to the one that is prefetched with it.
    fn ahead(&self, policy: &ScanPolicy) -> PerOperand {
        let Self { context, geometry, config, .. } = self;
        let wanted = policy.prefetch_bytes / context.element_bytes();
        let (span, cells) = (geometry.span(), geometry.cell_axis());
        let (axis, steps) = match config.load.regime {
            _ if !context.reads_elements() => (span, 0),
            Regime::Columns(_) => {
                let rows = wanted.div_ceil(self.block_len.min(cells.len));
                (span, rows.next_multiple_of(config.load.tile))
            }
            Regime::JoinedRows(_) => (span, wanted / cells.len),
            _ if span.len < wanted && cells.len > 1 => (cells, wanted.div_ceil(span.len)),
            _ => (span, wanted),
        };
        let backwards = config.reverse && std::ptr::eq(axis, span);
        let steps = if backwards { steps.wrapping_neg() } else { steps };
        let mut inputs = axis.strides.inputs.map(|stride| stride.wrapping_mul(steps));
        inputs[context.sources.strided()..].fill(0);
        PerOperand { inputs, ..PerOperand::default() }
    }
}
