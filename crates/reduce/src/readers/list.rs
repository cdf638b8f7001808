//! Reading one of several tensors, which a task chooses at run time.
//!
//! A shader cannot index its bindings, so a tree of branches leads to each. Only the loads are
//! repeated for each tensor: the op's code is there once.

use std::ops::Range;

use cubecl::frontend::if_else_expand;
use cubecl::prelude::*;
use cubefold_tile::{State, StateExpand, Window};

use super::loader::{TensorLoader, TensorLoaderExpand, TileLoader, TileLoaderExpand};
use crate::config::LoadConfig;
use crate::dtype;
use crate::index::Offsets;
use crate::memory::TensorRef;

/// Emits each of `cases`, so that the last whose `start` is at most `key` runs. Starts never fall.
pub(crate) fn branch(
    scope: &Scope,
    key: NativeExpand<usize>,
    cases: Range<usize>,
    start: &dyn Fn(usize) -> NativeExpand<usize>,
    case: &dyn Fn(&Scope, usize),
) {
    if cases.len() == 1 {
        return case(scope, cases.start);
    }
    let middle = cases.start.midpoint(cases.end);
    let half = |cases| move |scope: &Scope| branch(scope, key, cases, start, case);
    if_else_expand(scope, is_below::expand(scope, key, start(middle)), half(cases.start..middle))
        .or_else(scope, half(middle..cases.end));
}

#[cube]
fn is_below(key: usize, limit: usize) -> bool {
    key < limit
}

/// The loader of the inputs of one member of a list.
#[derive(CubeType)]
#[allow(dead_code, reason = "only its expansion is read")]
pub(crate) struct ListLoader {
    members: Sequence<TensorLoader>,
    which: usize,
}

#[cube]
impl ListLoader {
    /// The loader of member `which`, where `sources` has the inputs of each of `members` in turn.
    pub fn new(
        sources: &Sequence<TensorRef>,
        which: usize,
        lanes: &Offsets,
        ahead: &Offsets,
        #[comptime] members: usize,
    ) -> ListLoader {
        let inputs = sources.len().comptime() / members;
        let mut loaders = Sequence::new();
        #[unroll]
        for member in 0..members {
            let mut tensors = Sequence::new();
            #[unroll]
            for input in 0..inputs {
                tensors.push(sources.index(comptime!(member * inputs + input)).clone());
            }
            loaders.push(TensorLoader { tensors, lanes: lanes.clone(), ahead: ahead.clone() });
        }
        ListLoader { members: loaders, which }
    }

    /// A vector of zeros for each input.
    #[allow(dead_code, reason = "only its expansion is called")]
    fn blank(&self, #[comptime] width: usize) -> State {
        let size!(N) = width;
        let tensors = &self.members.index(0usize).tensors;
        let mut inputs = State::empty();
        #[unroll]
        for input in 0..tensors.len() {
            let tensor = tensors.index(input);
            let define!(Wide) = comptime!(dtype::widened(tensor.spec.dtype));
            inputs.push(Vector::<Wide, N>::new(Wide::from_int(0)));
        }
        inputs
    }
}

impl ListLoaderExpand {
    /// The `count` vectors that `read` gives for the chosen member.
    fn read(
        &self,
        scope: &Scope,
        (count, width): (usize, usize),
        read: &dyn Fn(&Scope, &TensorLoaderExpand) -> Vec<StateExpand>,
    ) -> Vec<StateExpand> {
        let variable = |_| self.__expand_blank_method(scope, width).into_mut(scope);
        let chosen: Vec<_> = (0..count).map(variable).collect();
        branch(scope, self.which, 0..self.members.len(), &Into::into, &|scope, member| {
            let vectors = read(scope, self.members.__expand_index_method(scope, member.into()));
            for (mut variable, vector) in chosen.iter().cloned().zip(vectors) {
                variable.__expand_assign_method(scope, &vector);
            }
        });
        let slots = chosen[0].__expand_slots_method(scope);
        chosen.iter().map(|variable| variable.__expand_part_method(scope, 0, slots)).collect()
    }
}

#[cube]
impl TileLoader for ListLoader {
    fn tile(&self, at: &Offsets, step: &Offsets, #[comptime] load: LoadConfig) -> Sequence<State> {
        intrinsic!(|scope| {
            let vectors = self.read(scope, (load.tile, load.width), &|scope, member| {
                member.__expand_tile_method(scope, at, step, load).iter_cloned().collect()
            });
            let mut tile = Sequence::<State>::__expand_new(scope);
            vectors.into_iter().for_each(|vector| tile.__expand_push_method(scope, vector));
            tile
        })
    }

    fn edge(&self, at: &Offsets, window: Window, #[comptime] load: LoadConfig) -> State {
        intrinsic!(|scope| {
            let mut vectors = self.read(scope, (1, load.width), &|scope, member| {
                vec![member.__expand_edge_method(scope, at, window, load)]
            });
            vectors.remove(0)
        })
    }
}
