//! A row op as a graph of folds and maps, and its division into phases.
//!
//! Each step is a member of the op's [`Signature`](super::Signature). A softmax of `x` is:
//!
//! ```text
//! phase 0, a fold of rows      top = max(x)
//! phase 1, a fold of rows      e = exp(x - top);  sum = sum(e);  inverse = 1 / sum
//! phase 2, a map of elements   e = exp(x - top);  y = e * inverse
//! ```
//!
//! No value of an element outlives its phase, so a later phase computes it again.

use std::collections::BTreeSet;
use std::ops::Range;

use cubecl::ir::ElemType;
use smallvec::SmallVec;

/// An input or a result of a step, by its place in [`Graph::values`].
pub type Value = usize;

/// What a value has one of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Domain {
    /// Each element.
    Element,
    /// Each row: the elements along the reduced axes.
    Row,
    /// The whole call. It is a fold of values of rows.
    Whole,
    /// Each element of this input, before it is broadcast. It is a sum of values of elements.
    Like(usize),
}

/// How the inputs of a row op line up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowInputs {
    /// They broadcast together.
    Together,
    /// The others broadcast to the shape of the first.
    LikeFirst,
    /// One axis is reduced. The others, and the outputs of rows, have the first's shape without it.
    PerRow,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub reads: SmallVec<[Value; 8]>,
    pub gives: Range<Value>,
    pub folds: bool,
}

/// The steps that one visit to each element, or to each row, carries out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Phase {
    /// The domain of what it gives.
    pub domain: Domain,
    /// The inputs of each item.
    pub reads: Vec<Value>,
    /// Its outputs.
    pub gives: Vec<Value>,
    /// The maps of each item, the folds of those, and the maps of the folds' results.
    pub(crate) steps: [Vec<usize>; 3],
}

impl Phase {
    /// Whether it is a fold. If not, it is a map.
    pub fn folds(&self) -> bool {
        !self.steps[1].is_empty()
    }
}

/// How the members of a row op are wired.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Graph {
    /// The domain and the type of each value. The inputs come first.
    pub values: Vec<(Domain, ElemType)>,
    /// The value behind each output.
    pub outputs: Vec<Value>,
    /// The phases that a plan has made.
    pub phases: Vec<Phase>,
    pub(crate) steps: Vec<Step>,
    /// Values, and the equal ones that fewer visits give, at a higher cost for each element.
    pub(crate) online: Vec<(Value, Value)>,
}

impl Graph {
    /// This graph for rows that are read from memory at every visit.
    pub fn for_long_rows(mut self) -> Self {
        let reads = self.steps.iter_mut().flat_map(|step| &mut step.reads);
        for value in reads.chain(&mut self.outputs) {
            *value = self.online.iter().find(|pair| pair.0 == *value).map_or(*value, |pair| pair.1);
        }
        self
    }

    /// What `value` has one of.
    pub fn domain(&self, value: Value) -> Domain {
        self.values[value].0
    }

    /// The value of each element that the sum `total` adds up.
    pub fn term_of(&self, total: Value) -> Value {
        self.steps[self.step_of(total).expect("a total is a result")].reads[0]
    }

    fn step_of(&self, value: Value) -> Option<usize> {
        self.steps.iter().position(|step| step.gives.contains(&value))
    }

    /// The steps that lead to `wanted` from the inputs and from `known`, in order.
    fn leading_to(&self, wanted: &[Value], known: &BTreeSet<Value>) -> Vec<usize> {
        let (mut steps, mut open) = (BTreeSet::new(), wanted.to_vec());
        while let Some(value) = open.pop() {
            let step = self.step_of(value).filter(|_| !known.contains(&value));
            if let Some(step) = step.filter(|&step| steps.insert(step)) {
                open.extend(&self.steps[step].reads);
            }
        }
        steps.into_iter().collect()
    }

    /// Adds the phases that give `wanted` from the inputs and `known`, and gives their places.
    ///
    /// Folds that do not wait for each other share a phase. The map of elements comes last, so its
    /// outputs may overwrite the inputs.
    pub fn schedule(&mut self, wanted: &[Value], known: &[Value]) -> Range<usize> {
        let first = self.phases.len();
        let mut known: BTreeSet<_> = known.iter().copied().collect();
        while let Some(phase) = self.next_phase(wanted, &known) {
            known.extend(&phase.gives);
            self.phases.push(phase);
        }
        let mut needed = wanted.to_vec();
        for phase in self.phases[first..].iter_mut().rev() {
            phase.gives.retain(|value| needed.contains(value));
            needed.extend(&phase.reads);
        }
        first..self.phases.len()
    }

    fn next_phase(&self, wanted: &[Value], known: &BTreeSet<Value>) -> Option<Phase> {
        let left = self.leading_to(wanted, known);
        let step = |at: &usize| &self.steps[*at];
        let domain = |at: &usize| self.domain(step(at).gives.start);
        let before = |at: &usize| self.leading_to(&step(at).reads, known);
        let ready = left.iter().filter(|at| !before(at).iter().any(|at| step(at).folds));
        let (mut folds, maps): (Vec<_>, Vec<_>) = ready.partition(|at| step(at).folds);
        let first = folds.first().map(domain);
        folds.retain(|at| Some(domain(at)) == first);

        // Maps of rows wait until something needs them, so that few phases hold them all.
        let of_rows: Vec<_> = maps.into_iter().filter(|at| domain(at) == Domain::Row).collect();
        let reads: Vec<_> = folds.iter().flat_map(|at| step(at).reads.clone()).collect();
        let mapped = if folds.is_empty() { left.clone() } else { self.leading_to(&reads, known) };
        if mapped.iter().any(|at| of_rows.contains(at)) {
            return Some(self.phase(Domain::Row, [of_rows, Vec::new(), Vec::new()]));
        }
        let mut after = Vec::new();
        for at in left.iter().filter(|at| !step(at).folds) {
            let is_own = |&value: &Value| {
                self.step_of(value).is_some_and(|at| folds.contains(&at) || after.contains(&at))
            };
            if step(at).reads.iter().all(is_own) {
                after.push(*at);
            }
        }
        let domain = first.unwrap_or(Domain::Element);
        (!left.is_empty()).then(|| self.phase(domain, [mapped, folds, after]))
    }

    fn phase(&self, domain: Domain, steps: [Vec<usize>; 3]) -> Phase {
        let all = || steps.iter().flatten().map(|&at| &self.steps[at]);
        let mut gives: Vec<_> = all().flat_map(|step| step.gives.clone()).collect();
        let reads = all().flat_map(|step| step.reads.clone()).filter(|it| !gives.contains(it));
        let reads = reads.collect::<BTreeSet<_>>().into_iter().collect();
        gives.retain(|&value| self.domain(value) == domain);
        Phase { domain, reads, gives, steps }
    }
}
