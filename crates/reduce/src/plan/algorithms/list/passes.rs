//! The passes over a list that has been checked.

use std::ops::Range;

use cubefold_tile::InitFrom;

use super::groups::{Group, Groups};
use crate::Result;
use crate::plan::algorithms::fold;
use crate::plan::model::{BufferId, Checked, Dims, FoldOperands, Geometry, Members};
use crate::plan::model::{PassContext, PerOperand, View};
use crate::plan::pass::{Destination, Entry, EntryKind, ListPass, PassBuilder};

pub(super) struct Passes<'a> {
    /// The op, and the outputs.
    pub call: &'a Checked<'a>,
    pub members: &'a Members<'a>,
    /// Whether each member has a result of its own.
    pub each: bool,
    pub context: PassContext<'a>,
}

/// The states in scratch memory, and which of them stand for each member.
struct Folded {
    states: FoldOperands,
    runs: Vec<Range<usize>>,
    len: usize,
}

impl<'a> Passes<'a> {
    pub fn push(&self, builder: &mut PassBuilder, results: Destination) -> Result<()> {
        if !self.call.signature.commutative {
            return self.push_in_order(builder, results);
        }
        let mut merging = self.context.clone();
        merging.read_states(FoldOperands::states(&self.call.signature, 0, BufferId::Scratch));
        let merge = ListPass::new(&builder.policy, merging.clone(), EntryKind::States)?;
        let most_states = if self.each { merge.piece_len } else { usize::MAX };
        let Folded { states, runs, len } = self.fold(builder, most_states)?;
        merging.read_states(states);

        let origin = self.outputs(|view| view.offset);
        let entry = |(run, &count): (&Range<usize>, &usize)| Entry {
            sources: Default::default(),
            origin: PerOperand::of_states(run.start, Default::default()),
            axes: Dims::from_elem(ListPass::adjacent(&merging, run.len()), 1),
            count,
        };
        if self.each {
            let entries: Vec<_> = runs.iter().zip(&self.members.counts).map(entry).collect();
            let step = self.outputs(|view| view.strides[0]);
            merge.push(builder, &merging, (&entries, usize::MAX), (origin, step), &results)
        } else if len <= merge.piece_len {
            let all = [entry((&(0..len), &self.call.shape.count))];
            merge.push(builder, &merging, (&all, 1), (origin, PerOperand::default()), &results)
        } else {
            let all = Geometry::of_states(origin, Dims::new(), len, 1);
            fold::chain(builder, merging.clone(), all, results)
        }
    }

    /// A batch shares its elements among lanes and units, so an op that keeps its order gets an
    /// ordinary fold for each member.
    fn push_in_order(&self, builder: &mut PassBuilder, results: Destination) -> Result<()> {
        let origin = self.outputs(|view| view.offset);
        if !self.each {
            let (Folded { states, len, .. }, mut merging) =
                (self.fold(builder, 0)?, self.context.clone());
            merging.read_states(states);
            let all = Geometry::of_states(origin, Dims::new(), len, 1);
            return fold::chain(builder, merging, all, results);
        }
        let step = self.outputs(|view| view.strides[0]);
        for (member, read) in self.reads().enumerate() {
            let (context, mut geometry) = read?;
            geometry.origin.outputs = origin.join(step.times(member), usize::wrapping_add).outputs;
            let to = Destination::new(results.sinks.clone(), results.init);
            fold::chain(builder, context, geometry, to)?;
        }
        Ok(())
    }

    /// Adds the passes that fold each member to states: `most_batched` at most in a batch, or else one.
    fn fold(&self, builder: &mut PassBuilder, most_batched: usize) -> Result<Folded> {
        let (mut groups, mut alone) = (Groups::default(), Vec::new());
        for (member, read) in self.reads().enumerate() {
            let (context, geometry) = read?;
            let policy = &builder.policy;
            if geometry.count() > 0
                && !groups.add(policy, (member, most_batched), &context, &geometry)?
            {
                alone.push((member, context, geometry));
            }
        }
        let groups = groups.finish();

        // States lie in the order that they are written.
        let (mut runs, mut len) = (vec![0..0; self.members.counts.len()], 0);
        let tasks = groups.iter().flat_map(|Group { pass, entries }| {
            entries.iter().map(|(member, entry)| (*member, pass.tasks(entry)))
        });
        for (member, tasks) in tasks.chain(alone.iter().map(|&(member, ..)| (member, 1))) {
            runs[member] = len..len + tasks;
            len += tasks;
        }
        let states = builder.scratch_states(&self.context, len.max(1))?;
        let to_states = || Destination::new(states.clone(), InitFrom::Identity);
        let state = |at| {
            let mut numbers = PerOperand::default();
            numbers.outputs[0] = at;
            numbers
        };
        for Group { pass, entries } in groups {
            let cells = (state(runs[entries[0].0].start), state(1));
            let entries: Vec<_> = entries.into_iter().map(|(_, entry)| entry).collect();
            pass.push(builder, &self.context, (&entries, usize::MAX), cells, &to_states())?;
        }
        for (member, context, mut geometry) in alone {
            geometry.origin.outputs[0] = runs[member].start;
            fold::chain(builder, context, geometry, to_states())?;
        }
        builder.amend(states.list());
        Ok(Folded { states, runs, len })
    }

    /// The context and the axes of a pass that reads each member.
    fn reads(&self) -> impl Iterator<Item = Result<(PassContext<'a>, Geometry)>> {
        let mut position = self.call.problem.first_index;
        self.members.counts.iter().enumerate().map(move |(member, &count)| {
            let first = self.call.signature.needs_positions.then_some(position);
            position += if self.each { 0 } else { count };
            let sources = FoldOperands::Tensors(self.members.sources(member));
            let first_index = first.unwrap_or(0);
            let context = PassContext { sources, count, first_index, ..self.context.clone() };
            Ok((context, self.members.geometry(member, first)?))
        })
    }

    /// A `number` of each output.
    fn outputs(&self, number: fn(&View) -> usize) -> PerOperand {
        PerOperand::of_states(
            0,
            std::array::from_fn(|at| self.call.outputs.get(at).map_or(0, number)),
        )
    }
}
