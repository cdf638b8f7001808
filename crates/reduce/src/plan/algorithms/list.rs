//! A fold over a list of tensors of mixed shapes.
//!
//! Batches of tensors are folded to states in one scratch buffer, a launch for each batch. A large
//! tensor that is not dense gets an ordinary fold, which suits its layout, to one state there. Last,
//! all the states are merged, or those of each tensor.

use cubefold_tile::InitFrom;

use super::{fold, states};
use crate::op::MAX_OUTPUTS;
use crate::plan::model::{
    BufferId, Checked, Dim, Dims, FoldOperands, Geometry, Hardware, ListMode,
};
use crate::plan::model::{
    Members, PassContext, PerOperand, Plan, Problem, Strategy, View, require,
};
use crate::plan::pass::{Destination, Entry, EntryKind, ListPass, PassBuilder};
use crate::plan::policy::Policy;
use crate::{Error, Result};

/// Up to this many elements are read one by one in about the time of a launch.
const SMALL_LEN: usize = 1 << 15;
/// And they may leave this many states.
const SMALL_TASKS: usize = 1 << 10;
/// A shorter axis is the span of a small tensor only if it has no longer one.
const SHORT_SPAN_LEN: usize = 32;

pub(crate) fn plan(
    problem: &Problem,
    mode: ListMode,
    hardware: &Hardware,
    strategy: &Strategy,
) -> Result<Plan> {
    let members = Members::new(problem, hardware)?;
    let (each, counts) = (mode == ListMode::Each, &members.counts);

    // The op's types, and all that it refuses, are those of one row as long as the longest cell.
    let longest = counts.iter().copied().max().unwrap_or(0).max(1);
    let row = repeated(&members, if each { longest } else { counts.iter().sum() });
    let given = problem.outputs.map(|outputs| outputs.iter().map(|it| View::dense(it.dtype, &[])));
    let cells: Option<Vec<_>> = given.map(Iterator::collect);
    let mut cell = Problem { inputs: &row, axes: None, segments: None, ..*problem };
    if each {
        (cell.outputs, cell.drop_axes) = (cells.as_deref(), true);
    }
    let mut call = Checked::new(&cell, hardware, strategy)?;
    check_options(problem, &call)?;
    if each {
        if let Some(axis) = members.empty_axis.filter(|_| call.signature.needs_elements) {
            let op = call.signature.culprit(&|op| op.needs_elements).name;
            return Err(Error::EmptyAxis { op, axis });
        }
        let column = repeated(&members, counts.len());
        let column = Problem { inputs: &column, axes: Some(&[]), segments: None, ..*problem };
        let dtypes: Vec<_> = call.outputs.iter().map(|output| output.dtype).collect();
        call.outputs = column.outputs(&column.shape()?, &dtypes, hardware)?;
        call.outputs.iter().try_for_each(|output| hardware.check_view(output))?;
    }

    let mut builder = PassBuilder::new(hardware, call.empty_plan());
    let mut context = call.context();
    let ends = problem.inputs.iter().map(|view| view.end() as usize);
    context.largest = ends.fold(context.largest, usize::max);
    let results = match problem.partial {
        true => states::destination(&call, &mut context, &mut builder)?,
        false => Destination::outputs(&call.outputs, problem.init),
    };
    Folding { call: &call, members: &members, each, context }.plan(&mut builder, results)?;
    Ok(builder.finish())
}

/// For each input, one element `len` times.
fn repeated(members: &Members, len: usize) -> Vec<View> {
    let view =
        |&dtype| View { shape: [len].into(), strides: [0].into(), ..View::dense(dtype, &[]) };
    members.dtypes.iter().map(view).collect()
}

fn check_options(problem: &Problem, call: &Checked) -> Result<()> {
    let refusals = [
        (problem.axes.is_some(), "reduce chosen axes of a list, as it reduces them all"),
        (problem.segments.is_some(), "run over segments of a list"),
        (problem.batch_invariant, "be batch-invariant over a list"),
        (
            problem.partial && problem.list == Some(ListMode::Each),
            "give a partial result for each tensor",
        ),
    ];
    if let Some((_, what)) = refusals.into_iter().find(|&(refused, _)| refused) {
        return Err(Error::Unsupported { op: call.signature.name, what });
    }
    let unforced = Strategy { wide_addresses: false, ..*call.strategy } == Strategy::default();
    require(unforced, "a list chooses its own passes")
}

/// The members that one kernel reads.
struct Group<'a> {
    pass: ListPass<'a>,
    entries: Vec<(usize, Entry)>,
}

/// The groups of the members that have the same types.
struct Groups<'a> {
    first: usize,
    dense: Group<'a>,
    strided: Group<'a>,
}

struct Folding<'a> {
    call: &'a Checked<'a>,
    members: &'a Members<'a>,
    each: bool,
    context: PassContext<'a>,
}

impl<'a> Folding<'a> {
    fn plan(self, builder: &mut PassBuilder, results: Destination) -> Result<()> {
        let Self { call, members, each, .. } = self;
        let mut merging = self.context.clone();
        merging.read_states(FoldOperands::states(&call.signature, 0, BufferId::Scratch));
        let merge = ListPass::new(&builder.policy, merging.clone(), EntryKind::States)?;
        let most_tasks = if each { merge.piece_len } else { usize::MAX };
        let (groups, alone) = self.sort(&builder.policy, most_tasks)?;

        // The states of each member, which lie in the order that they are written.
        let (mut runs, mut len) = (vec![0..0; members.counts.len()], 0);
        let tasks = groups.iter().flat_map(|Group { pass, entries }| {
            entries.iter().map(|(member, entry)| (*member, pass.tasks(entry)))
        });
        for (member, tasks) in tasks.chain(alone.iter().map(|&(member, _)| (member, 1))) {
            runs[member] = len..len + tasks;
            len += tasks;
        }
        let states = builder.scratch_states(&merging, len.max(1))?;
        merging.read_states(states.clone());
        let context = PassContext { largest: merging.largest, ..self.context.clone() };
        let to_states = || Destination::new(states.clone(), InitFrom::Identity);
        let state =
            |at| PerOperand::of_states(0, std::array::from_fn(|it| if it == 0 { at } else { 0 }));
        for Group { pass, entries } in groups {
            let cells = (state(runs[entries[0].0].start), state(1));
            let entries: Vec<_> = entries.into_iter().map(|(_, entry)| entry).collect();
            pass.push(builder, &context, (&entries, usize::MAX), cells, &to_states())?;
        }
        for (member, mut geometry) in alone {
            geometry.origin.outputs[0] = runs[member].start;
            let sources = FoldOperands::Tensors(members.sources(member));
            fold::chain(
                builder,
                PassContext { sources, ..context.clone() },
                geometry,
                to_states(),
            )?;
        }
        builder.amend(states.list());

        let outputs = |number: fn(&View) -> usize| -> [usize; MAX_OUTPUTS] {
            std::array::from_fn(|at| call.outputs.get(at).map_or(0, number))
        };
        let origin = PerOperand::of_states(0, outputs(|view| view.offset));
        let run = |run: &std::ops::Range<usize>, count| Entry {
            sources: Default::default(),
            origin: PerOperand::of_states(run.start, Default::default()),
            axes: Dims::from_elem(ListPass::adjacent(&merging, run.len()), 1),
            count,
        };
        if each {
            let step = PerOperand::of_states(0, outputs(|view| view.strides[0]));
            let entries: Vec<_> =
                runs.iter().zip(&members.counts).map(|(it, &n)| run(it, n)).collect();
            merge.push(builder, &merging, (&entries, usize::MAX), (origin, step), &results)
        } else if len <= merge.piece_len {
            let (all, step) = ([run(&(0..len), call.shape.count)], PerOperand::default());
            merge.push(builder, &merging, (&all, 1), (origin, step), &results)
        } else {
            let all = Geometry::of_states(origin, Dims::new(), len, 1);
            fold::chain(builder, merging.clone(), all, results)
        }
    }

    /// The members that have elements: in groups, or alone. One in a group has at most `most_tasks`.
    fn sort(
        &self,
        policy: &Policy,
        most_tasks: usize,
    ) -> Result<(Vec<Group<'a>>, Vec<(usize, Geometry)>)> {
        let (members, mut position) = (self.members, self.call.problem.first_index);
        let (mut by_types, mut alone) = (Vec::<Groups>::new(), Vec::new());
        for (member, &count) in members.counts.iter().enumerate().filter(|&(_, &count)| count > 0) {
            let geometry = members
                .geometry(member, self.call.signature.needs_positions.then_some(position))?;
            position += if self.each { 0 } else { count };
            let mut entry = Entry {
                sources: members.sources(member),
                origin: geometry.origin,
                axes: geometry.reduced.clone(),
                count,
            };
            let known =
                by_types.iter().position(|groups| members.have_same_types(groups.first, member));
            if known.is_none() {
                let sources = FoldOperands::Tensors(entry.sources.clone());
                let context = PassContext { sources, ..self.context.clone() };
                let group = |kind| {
                    Ok::<_, Error>(Group {
                        pass: ListPass::new(policy, context.clone(), kind)?,
                        entries: Vec::new(),
                    })
                };
                by_types.push(Groups {
                    first: member,
                    dense: group(EntryKind::Dense)?,
                    strided: group(EntryKind::Strided)?,
                });
            }
            let at = known.unwrap_or(by_types.len() - 1);
            let Groups { dense, strided, .. } = &mut by_types[at];

            let (is_dense, is_small) = (dense.pass.is_dense(policy, &entry), count <= SMALL_LEN);
            lengthen_span(&mut entry.axes);
            let as_vectors = is_dense && dense.pass.tasks(&entry) <= most_tasks;
            let as_scalars = is_small && strided.pass.tasks(&entry) <= most_tasks.min(SMALL_TASKS);
            // Scalars take half the bindings.
            match (as_vectors, as_scalars) {
                (true, true) if dense.pass.is_short_of_bindings(policy) => {
                    strided.entries.push((member, entry))
                }
                (true, _) => dense.entries.push((member, entry)),
                (false, true) => strided.entries.push((member, entry)),
                (false, false) => alone.push((member, geometry)),
            }
        }
        let groups =
            by_types.into_iter().flat_map(|Groups { dense, strided, .. }| [dense, strided]);
        let mut groups: Vec<_> = groups.filter(|group| !group.entries.is_empty()).collect();
        // The tasks of a batch are then about as long as each other, and so share out evenly.
        groups.iter_mut().for_each(|group| group.entries.sort_by_key(|(_, entry)| entry.count));
        Ok((groups, alone))
    }
}

/// Makes the longest of `axes` the first, if that one is short.
fn lengthen_span(axes: &mut [Dim]) {
    if axes[0].len < SHORT_SPAN_LEN {
        let longest = (0..axes.len()).max_by_key(|&at| axes[at].len);
        axes.swap(0, longest.unwrap_or(0));
    }
}
