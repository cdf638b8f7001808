//! A scan. Cells that keep the device busy take one pass. Otherwise the axis is cut into parts, and
//! three launches total the parts, scan the totals, and scan each part from its prefix.

use crate::Result;
use crate::error::within;
use crate::op::{MAX_INPUTS, MAX_OUTPUTS};
use crate::plan::model::{BufferId, Checked, Dim, Dims, FoldOperands, Geometry, PassContext};
use crate::plan::model::{PassOperand, PerOperand, Problem, ScanMode, View};
use crate::plan::pass::{PassBuilder, ScanJob, ScanPass};
use crate::routines::scan::Epilogue;

pub(crate) fn plan(call: &Checked, mode: ScanMode, builder: &mut PassBuilder) -> Result<()> {
    let Checked { problem, shape, outputs, .. } = call;
    // The seeds take the place of one more input.
    let inputs =
        within("the number of inputs of a scan", problem.inputs.len() as u128, MAX_INPUTS - 1)?;
    builder.allow_in_place(problem);
    let mut context = call.context();
    let offsets = problem.segments.map(|segmented| &segmented.offsets);
    context.largest = context.largest.max(offsets.map_or(0, |view| 2 * view.end() as usize));
    let mut job = ScanJob {
        epilogue: if mode.exclusive { Epilogue::Exclusive } else { Epilogue::Inclusive },
        reverse: mode.reverse,
        offsets,
        seeds: None,
        earlier: 0,
        written_bytes: outputs.iter().map(|view| view.dtype.size()).max().unwrap_or(1),
    };
    let mut geometry = call.geometry(false);
    if let Some(carried) = problem.carried {
        let buffer = |at| BufferId::Input(inputs + at);
        job.seeds = Some(FoldOperands::states(carried.signature(), shape.cells, buffer));
        job.earlier = carried.count;
        context.largest = context.largest.max(carried.count + shape.count);
        context.largest = context.largest.max(shape.cells * call.signature.slots.len());
        let lens = shape.lens.iter().zip(&shape.reduced);
        let cells: Vec<_> = lens.map(|(&len, &scanned)| if scanned { 1 } else { len }).collect();
        let views = [problem.inputs, &[View::dense(call.index, &cells)]].concat();
        geometry = Geometry::of(&Problem { inputs: &views, ..**problem }, shape, outputs, false);
    }
    let sinks = FoldOperands::Tensors(PassOperand::each(outputs, BufferId::Output));
    chain(builder, context, geometry, job, &sinks)
}

/// Adds the passes that scan the sources of `context` into `sinks`.
fn chain(
    builder: &mut PassBuilder,
    context: PassContext,
    geometry: Geometry,
    job: ScanJob,
    sinks: &FoldOperands,
) -> Result<()> {
    let mut pass = ScanPass::new(&builder.policy, context, geometry, job)?;
    let (parts, seeds) = (pass.parts(), pass.context.sources.strided());
    let mut part_strides = PerOperand::default();
    if parts > 1 {
        // No part goes on from the last, so only the others are read. An empty piece follows them,
        // whose prefix is that of the last part.
        let mut leading = pass.clone();
        leading.geometry.reduced[0].len = (parts - 1) * pass.part_len;
        let entries = (parts - 1) * pass.pieces + 1;
        let (context, mut totals) = push_totals(builder, leading, entries)?;

        // The totals are scanned in place.
        let prefixes = context.sources.clone();
        let own = &mut pass.geometry;
        (totals.origin.inputs[1], own.origin.inputs[seeds]) = (own.origin.inputs[seeds], 0);
        for (dim, own) in totals.kept.iter_mut().zip(&mut own.kept) {
            let state = dim.strides.inputs[0];
            dim.strides.inputs[1] = std::mem::replace(&mut own.strides.inputs[seeds], state);
            dim.strides.outputs = first_only(state);
        }
        totals.origin.outputs = first_only(0);
        let entry = totals.span().strides.inputs[0];
        totals.reduced[0].strides.outputs = first_only(entry);
        part_strides.inputs[seeds] = entry * pass.pieces;
        pass.context.largest = pass.context.largest.max(context.largest);

        let job = ScanJob {
            epilogue: Epilogue::Exclusive,
            reverse: false,
            seeds: pass.job.seeds.replace(prefixes.clone()),
            ..pass.job
        };
        let totals = Geometry::normalised(totals.origin, totals.kept, totals.reduced, 0);
        chain(builder, context, totals, job, &prefixes)?;
    }
    pass.push(builder, sinks, parts, part_strides)
}

/// Adds a pass that folds the one reduced axis of `geometry` in order, in parts. Gives what reads
/// their states, which follow each other in the order of the fold.
pub(super) fn fold_parts<'a>(
    builder: &mut PassBuilder,
    context: PassContext<'a>,
    geometry: Geometry,
) -> Result<(PassContext<'a>, Geometry)> {
    let job = ScanJob {
        epilogue: Epilogue::Total,
        reverse: context.reverse,
        offsets: None,
        seeds: None,
        earlier: 0,
        written_bytes: 0,
    };
    let mut pass = ScanPass::new(&builder.policy, context, without_positions(geometry), job)?;
    pass.pieces = 1;
    let parts = pass.parts();
    let (context, states) = push_totals(builder, pass, parts)?;
    Ok((context, Geometry::normalised(states.origin, states.kept, states.reduced, 0)))
}

/// A scan's kernel counts positions by itself.
fn without_positions(mut geometry: Geometry) -> Geometry {
    (geometry.origin.position, geometry.reduced[0].strides.position) = (0, 0);
    geometry
}

/// Adds `pass` as one that totals `entries` pieces of each cell. Gives what reads their states,
/// with the same kept axes and the same strides in the outputs.
fn push_totals<'a>(
    builder: &mut PassBuilder,
    mut pass: ScanPass<'a>,
    entries: usize,
) -> Result<(PassContext<'a>, Geometry)> {
    // The states lie as the lanes do: along a row of entries, or across the cells.
    let cells = pass.geometry.cell_axis().len;
    let (step, entry) = if pass.config.along_rows() { (entries, 1) } else { (1, cells) };
    let (origin, kept, states) = pass.geometry.divert(step, entries);
    pass.geometry.reduced[0].strides.outputs = [0; MAX_OUTPUTS];
    (pass.config.epilogue, pass.job.seeds) = (Epilogue::Total, None);
    pass.part_len /= pass.pieces;

    let totals = scratch(builder, &pass, states)?;
    let part_strides = PerOperand { outputs: first_only(entry), ..PerOperand::default() };
    pass.push(builder, &totals, entries, part_strides)?;
    let mut context = pass.context;
    context.read_states(totals);
    let span = Dim { len: entries, strides: PerOperand::of_states(entry, [0; MAX_OUTPUTS]) };
    Ok((context, Geometry { origin, kept, reduced: Dims::from_elem(span, 1), lead: 0 }))
}

/// Scratch memory for `len` states of `pass`.
fn scratch(builder: &mut PassBuilder, pass: &ScanPass, len: usize) -> Result<FoldOperands> {
    let mut signature = pass.context.signature.clone();
    signature.slots.extend(pass.job.offsets.map(|_| builder.plan.index));
    builder.scratch_states(&PassContext { signature: &signature, ..pass.context.clone() }, len)
}

/// `stride` in the first output, which every slot of a state follows.
fn first_only(stride: usize) -> [usize; MAX_OUTPUTS] {
    std::array::from_fn(|at| if at == 0 { stride } else { 0 })
}
