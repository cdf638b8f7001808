//! Choosing the regime of a fold: the axis that vectors lie along, and their width.

use cubefold_tile::{Bounds, CubeLayout, DrainPlan, Planes, Team};

use crate::Result;
use crate::config::{LoadConfig, Reader, Regime, RowOrder};
use crate::index::{Joining, TaskSplit};
use crate::op::FoldTable;
use crate::plan::model::{Dim, Geometry, PassConfig, PassContext, Sharing, require};
use crate::plan::policy::{Policy, VectorAccess};

impl<'a> PassConfig<'a> {
    /// A pass of one unit, with its loads chosen and `geometry` reordered and reshaped for them.
    pub fn new(policy: &Policy, mut context: PassContext<'a>, geometry: Geometry) -> Result<Self> {
        if !context.signature.commutative {
            context.keep_order(&geometry)?;
        }
        let PassContext { hardware, signature, strategy, .. } = context;
        let native = match policy.vectors {
            VectorAccess::Anywhere { lanes } => lanes,
            VectorAccess::Aligned { bytes } => {
                hardware.max_width.min(bytes / context.element_bytes())
            }
        };
        let (width, tile) = (
            strategy.width.unwrap_or(native),
            strategy.tile.or(policy.merge_tile(&context)).unwrap_or(policy.tile),
        );
        let fits = width.is_power_of_two() && width <= native;
        require(fits, "the width must be a power of two that the device loads at once")?;
        require((1..=16).contains(&tile), "a tile has 1 to 16 vectors")?;
        let load = LoadConfig {
            table: FoldTable::of(signature).stage(context.reads_elements(), true),
            regime: Regime::Rows,
            width,
            tile,
            leftovers_first: policy.leftovers_first,
            run: None,
            span_units: 1,
            line_units: 1,
            bounds: strategy.bounds.unwrap_or(Bounds::Mask),
        };
        let layout = CubeLayout {
            units: 1,
            team: Team::SOLO,
            planes: Planes::NONE,
            plan: DrainPlan::Direct,
        };
        let (joined, split) = (Joining::default(), TaskSplit::default());
        let mut pass = Self { context, geometry, load, joined, layout, split, outputs_per_task: 1 };

        if pass.is_packable(policy) {
            (pass.load.regime, pass.load.tile) = (Regime::PackedRows, pass.geometry.span().len);
            return Ok(pass);
        }
        let large = policy.is_large(&pass);
        match pass.cheapest_axis(policy) {
            (Reader::Parallel, axis) => pass.read_rows(policy, axis, large),
            (Reader::Perpendicular, axis) => pass.read_columns(policy, axis),
        }
        if large {
            policy.rules.tune(&mut pass);
        } else if pass.bytes() < policy.general_bytes && pass.favours_short_tiles() {
            pass.load.tile = pass.load.tile.div_ceil(2);
        }
        Ok(pass)
    }

    /// Whether vectors that miss a tile are dear, and a shorter tile would not call for more parts.
    fn favours_short_tiles(&self) -> bool {
        let PassContext { signature, strategy, .. } = self.context;
        let free = self.context.reads_elements() && strategy.tile.is_none();
        free && !signature.is_light() && !signature.rounds()
    }

    /// Whether the cells are short rows that lie end to end in every input.
    fn is_packable(&self, policy: &Policy) -> bool {
        let Self { context, geometry, load, .. } = self;
        let (span, cells, strategy) = (geometry.span(), geometry.cell_axis(), &context.strategy);
        context.may_rearrange()
            && self.bytes() >= policy.reshaped_bytes
            && load.width > 1
            && geometry.reduced.len() == 1
            && (2..=policy.packed_len[usize::from(context.is_light())]).contains(&span.len)
            && cells.len >= 4 * load.width
            && context.is_dense(span, cells)
            && strategy.reader != Some(Reader::Parallel)
            && strategy.sharing.is_none_or(|sharing| sharing == Sharing::Unit)
            && strategy.split.is_none_or(|parts| parts == 1)
            && strategy.tile.is_none()
    }

    /// The reader, and the axis of its list, with the least cost for each element.
    fn cheapest_axis(&self, policy: &Policy) -> (Reader, usize) {
        let Self { context, geometry, .. } = self;
        let forced = context.strategy.reader.or(context.invariant.then_some(Reader::Parallel));
        let rows = (0..).map(|at| (Reader::Parallel, at)).zip(&geometry.reduced);
        let columns = (0..).map(|at| (Reader::Perpendicular, at)).zip(&geometry.kept);
        let allowed = rows.chain(columns).filter(|(it, _)| forced.is_none_or(|only| only == it.0));
        let costs = allowed.map(|(it, dim)| (it, policy.rules.axis_cost(self, it.0, dim)));
        costs.min_by(|a, b| a.1.total_cmp(&b.1)).expect("neither list of axes is empty").0
    }

    fn read_rows(&mut self, policy: &Policy, axis: usize, large: bool) {
        self.geometry.reduced[..=if self.context.invariant { 0 } else { axis }].rotate_right(1);
        // A row that fills no tile would be nearly all edges.
        self.settle_width(policy, *self.geometry.span(), self.load.tile);
        let (context, span) = (&self.context, self.geometry.span());
        let peels = large
            && context.reads_elements()
            // The other inputs must not move along the row.
            && span.strides.inputs[1..].iter().all(|&stride| stride == 0)
            && self.geometry.lead == 0
            && self.geometry.stride(span) == 1
            && span.len * context.element_bytes() >= policy.peeled_bytes
            && !context.invariant
            && (context.level.is_some() || !self.geometry.starts_aligned(0, span, self.load.width));
        self.load.regime = if peels { Regime::PeeledRows } else { Regime::Rows };
    }

    fn read_columns(&mut self, policy: &Policy, axis: usize) {
        let Geometry { kept, reduced, .. } = &mut self.geometry;
        kept[..=axis].rotate_right(1);
        // Tiles fill only along an axis that is long enough.
        if reduced[0].len < 4 * self.load.tile && self.context.signature.commutative {
            let longest = (0..reduced.len()).max_by_key(|&at| reduced[at].len);
            reduced[..=longest.unwrap_or(0)].rotate_right(1);
        }
        let (cells, span) = (kept[0], reduced[0]);
        let Some(rows) = policy.rules.rows_to_join(self, &cells) else {
            self.load.regime = Regime::Columns(RowOrder::Adjacent);
            return self.settle_width(policy, cells, 1);
        };
        self.load.regime = Regime::JoinedRows(RowOrder::Adjacent);
        let last_len = ((span.len - 1) % rows + 1) * cells.len;
        self.joined =
            Joining { period: cells.len, position_stride: span.strides.position, last_len };
        self.geometry.kept[0].len *= rows;
        self.geometry.reduced[0] =
            Dim { len: span.len.div_ceil(rows), strides: span.strides.times(rows) };
    }

    /// Where vectors must be aligned, one pays only if it is one load, along an `axis` of `least`
    /// vectors; elsewhere the units side by side do its job.
    fn settle_width(&mut self, policy: &Policy, axis: Dim, least: usize) {
        let Self { context, geometry, load, .. } = self;
        // A batch of one has other strides than a larger batch, so invariance cannot look at them.
        let adjacent = geometry.stride(&axis) == 1 || context.invariant;
        let one_load = context.reads_elements() && adjacent && axis.len >= least * load.width;
        if matches!(policy.vectors, VectorAccess::Aligned { .. }) && !one_load {
            load.width = context.strategy.width.unwrap_or(1);
        }
    }
}
