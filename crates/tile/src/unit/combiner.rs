//! How states merge, as a value known while the kernel is built.

use std::any::{TypeId, type_name};
use std::fmt;
use std::hash::{Hash, Hasher};

use cubecl::prelude::*;

use crate::unit::bank::{Bank, Space};
use crate::unit::monoid::{self, Monoid};
use crate::unit::state::{Slot, SlotType, State, StateExpand, Width, set_type, set_width};

/// An identity state and an associative way to merge two states. Only the scans keep their order;
/// for everything else it must be commutative too.
///
/// It is a `#[comptime]` value and not a type parameter, so rustc compiles the code that uses it
/// once for all ops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combiner {
    /// A monoid on one slot of this type. It can use native plane instructions and atomics.
    Monoid(Monoid, ElemType),
    /// Two `#[cube]` functions.
    Custom(CustomCombiner),
}

/// The expansions of two `#[cube]` functions that work on vectors of [`Width`] lanes.
#[derive(Clone, Copy)]
pub struct CustomCombiner {
    owner: (TypeId, &'static str),
    identity: fn(&Scope) -> StateExpand,
    combine: fn(&Scope, &StateExpand, &StateExpand) -> StateExpand,
}

impl Combiner {
    /// A combiner from `identity::expand` and `combine::expand`.
    ///
    /// Compiled kernels are told apart by `Owner`, so each pair of functions needs its own type.
    pub fn custom<Owner: 'static>(
        identity: fn(&Scope) -> StateExpand,
        combine: fn(&Scope, &StateExpand, &StateExpand) -> StateExpand,
    ) -> Self {
        let owner = (TypeId::of::<Owner>(), type_name::<Owner>());
        Self::Custom(CustomCombiner { owner, identity, combine })
    }

    /// The monoid, if this is one.
    pub fn monoid(self) -> Option<Monoid> {
        match self {
            Self::Monoid(monoid, _) => Some(monoid),
            Self::Custom(_) => None,
        }
    }
}

impl PartialEq for CustomCombiner {
    fn eq(&self, other: &Self) -> bool {
        self.owner.0 == other.owner.0
    }
}

impl Eq for CustomCombiner {}

impl Hash for CustomCombiner {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.owner.hash(state);
    }
}

impl fmt::Debug for CustomCombiner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.owner.1)
    }
}

#[cube]
fn custom_identity(#[comptime] custom: CustomCombiner) -> State {
    intrinsic!(|scope| (custom.identity)(scope))
}

#[cube]
fn custom_combine(#[comptime] custom: CustomCombiner, a: &State, b: &State) -> State {
    intrinsic!(|scope| (custom.combine)(scope, a, b))
}

#[cube]
impl State {
    /// The state that changes nothing, in `width` lanes.
    pub fn identity(#[comptime] combiner: Combiner, #[comptime] width: usize) -> State {
        set_width(width);
        match combiner {
            Combiner::Monoid(monoid, dtype) => {
                set_type::<SlotType>(dtype);
                State::of(monoid::identity::<SlotType, Width>(monoid))
            }
            Combiner::Custom(custom) => custom_identity(custom),
        }
    }

    /// Merges two states lane by lane.
    pub fn combine(&self, other: &State, #[comptime] combiner: Combiner) -> State {
        set_width(self.width());
        match combiner {
            Combiner::Monoid(monoid, _) => State::of(monoid::combine::<SlotType, Width>(
                monoid,
                self.focus(0usize),
                other.focus(0usize),
            )),
            Combiner::Custom(custom) => custom_combine(custom, self, other),
        }
    }

    /// Merges `states`, as a balanced tree, onto this one.
    pub fn combine_all(&self, states: &Sequence<State>, #[comptime] combiner: Combiner) -> State {
        match combiner {
            Combiner::Monoid(monoid, _) => {
                let mut values = Sequence::<Slot>::new();
                #[unroll]
                for at in 0..states.len() {
                    values.push(states.index(at).focus(0usize));
                }
                State::of(monoid::fold::<SlotType, Width>(monoid, self.focus(0usize), &values))
            }
            Combiner::Custom(_) => {
                self.combine(&tree(states, 0usize, states.len(), combiner), combiner)
            }
        }
    }

    /// Merges all lanes into a state of one lane. The width must be a power of two.
    pub fn merge_lanes(&self, #[comptime] combiner: Combiner) -> State {
        let half = self.width().comptime() / 2;
        if comptime!(half == 0) {
            self.clone()
        } else if comptime!(combiner.monoid().is_some()) {
            let all = monoid::fold_lanes::<SlotType, Width>(
                comptime!(combiner.monoid().unwrap()),
                self.focus(0usize),
            );
            State::of(Vector::<SlotType, Const<1>>::new(all))
        } else {
            let whole = seq![self.clone()];
            let low = State::pick(&whole, 0usize, 1usize, half);
            low.combine(&State::pick(&whole, half, 1usize, half), combiner).merge_lanes(combiner)
        }
    }
}

#[cube]
fn tree(
    states: &Sequence<State>,
    #[comptime] start: usize,
    #[comptime] len: usize,
    #[comptime] combiner: Combiner,
) -> State {
    if comptime!(len == 1) {
        states.index(start).clone()
    } else {
        let half = comptime!(len / 2);
        let high = tree(states, comptime!(start + half), comptime!(len - half), combiner);
        tree(states, start, half, combiner).combine(&high, combiner)
    }
}

/// Merges the lanes of as many states as each has lanes, into one state with a lane for each.
///
/// That takes one combine and two shuffles per state, where [`State::merge_lanes`] takes one of
/// each per level of its tree.
#[derive(CubeType)]
pub struct LaneMerger {
    nodes: Bank,
    #[cube(comptime)]
    width: usize,
    #[cube(comptime)]
    combiner: Combiner,
}

#[cube]
impl LaneMerger {
    /// A merger of `width` states of `width` lanes, a power of two.
    pub fn new(#[comptime] combiner: Combiner, #[comptime] width: usize) -> LaneMerger {
        let like = State::identity(combiner, width);
        let nodes = Bank::new(&like, comptime!(2 * width - 1), Space::Unit);
        LaneMerger { nodes, width, combiner }
    }

    /// Sets the state that becomes lane `lane` of the result.
    pub fn set(&mut self, lane: usize, state: &State) {
        self.nodes.set(lane, state);
    }

    /// The merged state. Every lane must have been set.
    pub fn merge(&mut self) -> State {
        let width = comptime!(self.width);
        let combiner = comptime!(self.combiner);
        // Each node holds the halved lanes of two earlier ones, so one loop serves all levels.
        for node in 0..comptime!(width - 1) {
            let pair = seq![self.nodes.get(2 * node), self.nodes.get(2 * node + 1)];
            let even = State::pick(&pair, 0usize, 2usize, width);
            let odd = State::pick(&pair, 1usize, 2usize, width);
            self.nodes.set(node + width, &even.combine(&odd, combiner));
        }
        self.nodes.get(comptime!(2 * width - 2))
    }
}
