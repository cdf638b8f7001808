//! Sorting the members of a list by the kernel that reads them.

use crate::Result;
use crate::plan::model::{Dim, FoldOperands, Geometry, PassContext};
use crate::plan::pass::{Entry, EntryKind, ListPass};
use crate::plan::policy::Policy;

/// Up to this many elements are read one by one in about the time of a launch.
const SMALL_LEN: usize = 1 << 15;
/// And they may leave this many states.
const SMALL_TASKS: usize = 1 << 10;
/// A shorter axis is the span of a small tensor only if it has no longer one.
const SHORT_SPAN_LEN: usize = 32;

/// The members that one kernel reads, each with its place in the list.
pub(super) struct Group<'a> {
    pub pass: ListPass<'a>,
    pub entries: Vec<(usize, Entry)>,
}

/// The groups so far: a dense one and a strided one for each set of types.
#[derive(Default)]
pub(super) struct Groups<'a>(Vec<[Group<'a>; 2]>);

impl<'a> Groups<'a> {
    /// Adds `member`, which `context` reads, unless no group suits it or it would take more than
    /// `most_tasks` there. Says whether it did.
    pub fn add(
        &mut self,
        policy: &Policy,
        (member, most_tasks): (usize, usize),
        context: &PassContext<'a>,
        geometry: &Geometry,
    ) -> Result<bool> {
        if most_tasks == 0 {
            return Ok(false);
        }
        let [dense, strided] = self.for_types(policy, context)?;
        let mut entry = Entry {
            sources: context.sources.list().clone(),
            origin: geometry.origin,
            axes: geometry.reduced.clone(),
            count: geometry.count(),
        };
        lengthen_span(&mut entry.axes);
        let as_vectors =
            dense.pass.is_dense(policy, &entry) && dense.pass.tasks(&entry) <= most_tasks;
        let as_scalars =
            entry.count <= SMALL_LEN && strided.pass.tasks(&entry) <= most_tasks.min(SMALL_TASKS);
        let group = match (as_vectors, as_scalars) {
            (false, false) => return Ok(false),
            // Scalars take half the bindings.
            (true, true) if dense.pass.is_short_of_bindings(policy) => strided,
            (true, _) => dense,
            (false, true) => strided,
        };
        group.entries.push((member, entry));
        Ok(true)
    }

    fn for_types(
        &mut self,
        policy: &Policy,
        context: &PassContext<'a>,
    ) -> Result<&mut [Group<'a>; 2]> {
        let dtypes = |sources: &FoldOperands| -> Vec<_> {
            sources.list().iter().map(|it| it.dtype).collect()
        };
        let wanted = dtypes(&context.sources);
        let known = self.0.iter().position(|[dense, _]| dtypes(dense.pass.sources()) == wanted);
        let at = known.unwrap_or(self.0.len());
        if known.is_none() {
            let new = |kind| ListPass::new(policy, context.clone(), kind);
            let passes = [new(EntryKind::Dense)?, new(EntryKind::Strided)?];
            self.0.push(passes.map(|pass| Group { pass, entries: Vec::new() }));
        }
        Ok(&mut self.0[at])
    }

    /// Those that have members, the shortest first. The tasks of a batch are then about as long as
    /// each other, and so share out evenly.
    pub fn finish(self) -> Vec<Group<'a>> {
        let mut groups: Vec<_> = self.0.into_iter().flatten().collect();
        groups.retain(|group| !group.entries.is_empty());
        groups.iter_mut().for_each(|group| group.entries.sort_by_key(|(_, entry)| entry.count));
        groups
    }
}

/// Makes the longest of `axes` the first, if that one is short.
fn lengthen_span(axes: &mut [Dim]) {
    if axes[0].len < SHORT_SPAN_LEN {
        let longest = (0..axes.len()).max_by_key(|&at| axes[at].len);
        axes.swap(0, longest.unwrap_or(0));
    }
}
