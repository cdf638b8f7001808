//! The tensors of a row op's kernel, by what they have a value for.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, State, Window};

use super::config::RowwiseConfig;
use crate::index::{IterSpace, Offsets};
use crate::memory::TensorRef;
use crate::readers::TensorLoader;
use crate::writers::ElementWriter;

#[derive(CubeType)]
pub(super) struct Operands {
    pub sources: Sequence<TensorRef>,
    pub sinks: Sequence<TensorRef>,
    pub space: IterSpace,
    #[cube(comptime)]
    pub config: RowwiseConfig,
}

#[cube]
fn some(
    all: &Sequence<TensorRef>,
    #[comptime] start: usize,
    #[comptime] len: usize,
) -> Sequence<TensorRef> {
    let mut some = Sequence::new();
    #[unroll]
    for at in 0..len {
        some.push(all.index(comptime!(start + at)).clone());
    }
    some
}

/// The slots of `first`, and then those of `second`.
#[cube]
pub(super) fn joined(first: &State, second: &State) -> State {
    let mut both = State::empty();
    both.extend(first);
    both.extend(second);
    both
}

#[cube]
impl Operands {
    /// The distance between the lanes of a vector of elements.
    pub fn lanes(&self) -> Offsets {
        if comptime!(self.config.along_rows()) {
            self.space.span.strides.clone()
        } else {
            self.space.cells.strides.clone()
        }
    }

    /// The loader of `len` sources of elements from `start`.
    pub fn loader(
        &self,
        #[comptime] start: usize,
        #[comptime] len: usize,
        #[comptime] prefetches: bool,
    ) -> TensorLoader {
        let ahead = self.space.ahead.times(comptime!(usize::from(prefetches)));
        TensorLoader { tensors: some(&self.sources, start, len), lanes: self.lanes(), ahead }
    }

    /// The writer of the outputs of elements.
    pub fn outputs(&self) -> ElementWriter {
        let tensors = some(&self.sinks, 0usize, comptime!(self.config.element_sinks));
        ElementWriter { tensors, lanes: self.lanes() }
    }

    /// The writer of the totals.
    pub fn totals(&self) -> ElementWriter {
        let config = comptime!(self.config);
        let tensors = some(&self.sinks, config.element_sinks, config.totals);
        ElementWriter { tensors, lanes: self.lanes() }
    }

    /// The sources of `rows` rows from `at`, with a lane for each.
    pub fn read_rows(&self, at: &Offsets, rows: usize, #[comptime] width: usize) -> State {
        let size!(N) = width;
        let mut known = State::empty();
        #[unroll]
        for source in comptime!(self.config.element_sources)..self.sources.len() {
            let tensor = self.sources.index(source);
            let view = tensor.view(at, &self.space.cells.strides, Window::leading(rows));
            known.extend(&tensor.read::<N>(&view, Bounds::Branch));
        }
        known
    }

    /// Writes the sinks of `rows` rows from `at`, from what is `known` of them.
    pub fn write_rows(&self, at: &Offsets, rows: usize, known: &State) {
        let config = comptime!(self.config);
        let first = comptime!(config.element_sinks + config.totals);
        let sinks = self.sinks.len().comptime();
        if comptime!(sinks > first) {
            let mut values = State::empty();
            #[unroll]
            for sink in 0..comptime!(sinks - first) {
                values.extend(&known.part(comptime!(config.row_sinks[sink] as usize), 1usize));
            }
            let tensors = some(&self.sinks, first, comptime!(sinks - first));
            let writer = ElementWriter { tensors, lanes: self.space.cells.strides.clone() };
            writer.edge(at, Window::leading(rows), &values);
        }
    }
}

/// `a + b`, slot by slot.
#[cube]
pub(super) fn added(a: &State, b: &State) -> State {
    let mut sums = State::empty();
    #[unroll]
    for slot in 0..a.slots() {
        let define!(Sum) = a.dtype(slot);
        let size!(N) = a.width();
        sums.push(a.get::<Sum, N>(slot) + b.get::<Sum, N>(slot));
    }
    sums
}
