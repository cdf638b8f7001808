//! One phase of a row op as an op of its own: a fold or a map, with the row op's parameters.

use std::collections::BTreeMap;
use std::sync::Arc;

use cubecl::prelude::*;
use cubefold_tile::{State, StateExpand};

use super::code::Code;
use super::graph::{Graph, Phase, Value};
use super::item::{Item, ItemExpand};
use super::signature::{Output, Signature};
use super::{call, frame};

impl Signature {
    /// How its members are wired, if it is a row op.
    #[doc(hidden)]
    pub fn graph(&self) -> Option<&Graph> {
        self.wiring.as_ref().map(|(graph, _)| &**graph)
    }

    /// Whether its phase calls `exp` or the like for each element.
    #[doc(hidden)]
    pub fn is_heavy_phase(&self) -> bool {
        let Some((graph, phase)) = &self.wiring else { return false };
        let mut steps = graph.phases[*phase].steps[..2].iter().flatten();
        steps.any(|&at| self.members[at].any(&|part| part.traits.calls_functions))
    }

    /// This row op in `phase` of `graph`, which is its own graph once scheduled.
    #[doc(hidden)]
    pub fn in_phase(&self, graph: &Arc<Graph>, phase: usize) -> Self {
        let Phase { reads, gives, steps, .. } = &graph.phases[phase];
        let folds = || steps[1].iter().map(|&at| &self.members[at]);
        Self {
            inputs: reads.len(),
            slots: folds().flat_map(|fold| fold.slots.clone()).collect(),
            outputs: gives.iter().map(|&value| Output::Value(graph.values[value].1)).collect(),
            monoid: folds().next().filter(|_| folds().len() == 1).and_then(|fold| fold.monoid),
            needs_positions: steps.iter().flatten().any(|&at| self.members[at].needs_positions),
            code: Some(code()),
            wiring: Some((graph.clone(), phase)),
            ..self.clone()
        }
    }
}

/// Makes `phase` of the current row op the current op.
#[cube]
pub fn enter_phase(#[comptime] phase: usize) {
    intrinsic!(|scope| {
        let Wiring { signature, graph, .. } = Wiring::current(scope);
        frame::replace_root(scope, signature.in_phase(&graph, phase));
    })
}

/// The outputs of the current phase, which is a map.
#[cube]
pub fn apply(item: &Item) -> State {
    intrinsic!(|scope| {
        scope.register_size::<cubefold_tile::Width>(item.inputs.__expand_width_method(scope));
        let wiring = Wiring::current(scope);
        pick(scope, &wiring.mapped(scope, item), &wiring.phase().gives)
    })
}

/// Some values in a kernel, each as a state of one slot.
type Values = BTreeMap<Value, StateExpand>;

fn pick(scope: &Scope, values: &Values, picked: &[Value]) -> StateExpand {
    let mut state = State::__expand_empty(scope);
    picked.iter().for_each(|value| state.__expand_extend_method(scope, &values[value]));
    state
}

fn record(
    scope: &Scope,
    values: &mut Values,
    names: impl Iterator<Item = Value>,
    of: &StateExpand,
) {
    values.extend(names.zip(0..).map(|(name, at)| (name, of.__expand_part_method(scope, at, 1))));
}

struct Wiring {
    signature: Signature,
    graph: Arc<Graph>,
    phase: usize,
}

/// Picks a fold's own slots from a state of the phase.
type Share<'a> = &'a dyn Fn(&StateExpand) -> StateExpand;

impl Wiring {
    fn current(scope: &Scope) -> Self {
        let signature = frame::current(scope);
        let (graph, phase) = signature.wiring.clone().expect("only a row op has phases");
        Self { signature, graph, phase }
    }

    fn phase(&self) -> &Phase {
        &self.graph.phases[self.phase]
    }

    /// The item that `step` is given, at the position of `like`.
    fn item(&self, scope: &Scope, step: usize, values: &Values, like: &ItemExpand) -> ItemExpand {
        ItemExpand { inputs: pick(scope, values, &self.graph.steps[step].reads), index: like.index }
    }

    fn run_maps(&self, scope: &Scope, maps: &[usize], values: &mut Values, like: &ItemExpand) {
        for &step in maps {
            let item = self.item(scope, step, values, like);
            let result = frame::in_member(scope, step, || call::lift(scope, &item));
            record(scope, values, self.graph.steps[step].gives.clone(), &result);
        }
    }

    /// The inputs of `item`, and what the phase's first maps make of them.
    fn mapped(&self, scope: &Scope, item: &ItemExpand) -> Values {
        let mut values = Values::new();
        record(scope, &mut values, self.phase().reads.iter().copied(), &item.inputs);
        self.run_maps(scope, &self.phase().steps[0], &mut values, item);
        values
    }

    /// What `each` gives for each fold of the phase, side by side.
    fn each_fold(&self, scope: &Scope, each: impl Fn(usize, Share) -> StateExpand) -> StateExpand {
        let (mut all, mut first) = (State::__expand_empty(scope), 0);
        for &step in &self.phase().steps[1] {
            let len = self.signature.members[step].slots.len();
            let share = |state: &StateExpand| state.__expand_part_method(scope, first, len);
            all.__expand_extend_method(
                scope,
                &frame::in_member(scope, step, || each(step, &share)),
            );
            first += len;
        }
        all
    }
}

fn code() -> Code {
    Code {
        identity: |scope| Wiring::current(scope).each_fold(scope, |_, _| call::identity(scope)),
        lift: |scope, item| {
            let wiring = Wiring::current(scope);
            let values = wiring.mapped(scope, item);
            let own = |step| wiring.item(scope, step, &values, item);
            wiring.each_fold(scope, |step, _| call::lift(scope, &own(step)))
        },
        combine: |scope, a, b| {
            Wiring::current(scope).each_fold(scope, |_, own| call::combine(scope, &own(a), &own(b)))
        },
        absorb: |scope, state, tile, masks| {
            let wiring = Wiring::current(scope);
            let mapped = |item| (wiring.mapped(scope, &item), item);
            let items: Vec<_> = tile.iter_cloned().map(mapped).collect();
            wiring.each_fold(scope, |step, own| {
                let mut tile = Sequence::<Item>::__expand_new(scope);
                for (values, item) in &items {
                    tile.__expand_push_method(scope, wiring.item(scope, step, values, item));
                }
                call::absorb(scope, &own(state), &tile, masks)
            })
        },
        finish: |scope, state, count| {
            let wiring = Wiring::current(scope);
            let Phase { steps: [_, folds, after], gives, .. } = wiring.phase();
            let results = wiring.each_fold(scope, |_, own| call::finish(scope, &own(state), count));
            let names = folds.iter().flat_map(|&step| wiring.graph.steps[step].gives.clone());
            let mut values = Values::new();
            record(scope, &mut values, names, &results);
            let like = ItemExpand { inputs: results, index: count };
            wiring.run_maps(scope, after, &mut values, &like);
            pick(scope, &values, gives)
        },
        ..Code::of_members::<Wiring>()
    }
}
