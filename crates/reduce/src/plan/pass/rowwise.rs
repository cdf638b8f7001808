//! A launch of a row op: asking the policy how to tile it, and handing that to the builder.

use cubefold_tile::Bounds;

use super::builder::{PassBuilder, PassSpec, padded_len};
use crate::Result;
use crate::config::LoadConfig;
use crate::plan::model::{BufferId, Dims, Geometry, PassContext};
use crate::plan::policy::{RowJob, VectorAccess};
use crate::routines::rowwise::{Action, Rowwise, RowwiseConfig, Visit};

/// What an algorithm says of a launch. The counts are those of [`RowwiseConfig`].
pub(crate) struct RowPass<'a> {
    pub context: PassContext<'a>,
    pub geometry: Geometry,
    pub spec: PassSpec,
    pub visits: &'a [Visit],
    /// The bytes of its largest state.
    pub state_bytes: usize,
    /// The first visit that calls `exp` or the like for each element.
    pub heavy: Option<usize>,
    pub element_sources: usize,
    pub element_sinks: usize,
    pub totals: usize,
    pub row_sinks: &'a [u8],
}

impl RowPass<'_> {
    /// Adds it to the plan and gives its number of tasks, unless its rows do not stay near their
    /// units.
    pub fn push(self, builder: &mut PassBuilder) -> Result<Option<usize>> {
        let Some(tiling) = builder.policy.tile_rows(self.job(builder))? else { return Ok(None) };
        let Self { mut context, mut spec, visits, element_sources, element_sinks, totals, .. } =
            self;
        let (geometry, along_rows) = (&tiling.geometry, tiling.regime.is_parallel());
        (spec.split, spec.ahead) = (tiling.split, tiling.ahead);
        spec.batch_axes = padded_len((geometry.kept.len() - 1).max(1));
        if let VectorAccess::Aligned { bytes } = builder.policy.vectors {
            let axis = if along_rows { geometry.span() } else { geometry.cell_axis() };
            geometry.prove_vectors(&mut spec, axis, tiling.width, bytes);
        }
        let sums_len = spec.part_strides.outputs.into_iter().max().unwrap_or(0);
        context.largest = context.largest.max(sums_len.saturating_mul(tiling.split.tasks));

        let load = LoadConfig {
            table: visits[0].table,
            regime: tiling.regime,
            width: tiling.width,
            tile: builder.policy.tile,
            leftovers_first: false,
            run: tiling.run,
            span_units: tiling.layout.team.size,
            line_units: 1,
            // What lies past an edge may be another unit's to write.
            bounds: if tiling.has_edges { Bounds::Branch } else { Bounds::Unchecked },
        };
        let config = RowwiseConfig {
            visits: std::array::from_fn(|at| visits.get(at).copied()),
            load,
            layout: tiling.layout,
            residence: tiling.residence,
            element_sources,
            element_sinks,
            totals,
            row_sinks: std::array::from_fn(|at| self.row_sinks.get(at).copied().unwrap_or(0)),
        };
        builder.push(&context, Rowwise { config, group: tiling.group }, geometry, &spec)?;
        Ok(Some(tiling.split.tasks))
    }

    fn job(&self, builder: &PassBuilder) -> RowJob<'_> {
        let Self { context, spec, visits, .. } = self;
        let folds = visits.iter().filter(|visit| visit.action == Action::Fold).count();
        let mut geometry = self.geometry.clone();
        if folds == 0 {
            let all = geometry.dims().copied().collect();
            geometry = Geometry::normalised(geometry.origin, Dims::new(), all, geometry.lead);
        }
        // Invariance must not ask about the other rows.
        let differs = |&at: &usize| {
            context.invariant || self.geometry.kept.iter().any(|dim| dim.strides.inputs[at] != 0)
        };
        let outputs = &spec.sinks[..self.element_sinks];
        let sizes = || outputs.iter().map(|sink| sink.dtype.size());
        let overwrites =
            |&at: &u8| outputs.iter().any(|it| it.buffer == BufferId::Output(at.into()));
        let in_place = builder.plan.in_place.iter().flatten().any(overwrites);
        let last = visits.iter().rposition(|visit| visit.action != Action::MapRows);
        RowJob {
            context,
            geometry,
            folds,
            last_reader: last.unwrap_or(0),
            heavy: self.heavy,
            state_bytes: self.state_bytes,
            element_bytes: sizes().fold(context.element_bytes(), usize::max),
            row_tensors: context.large_sources().map(|(at, _)| at).filter(differs).count(),
            written_bytes: if in_place { 0 } else { sizes().sum() },
            totals: self.totals,
        }
    }
}
