//! What the readers load tiles from, and how a load becomes a state.

use cubecl::prelude::*;
use cubefold_tile::{Bounds, State, Width, Window, int, set_width};

use super::transposition::transpose;
use crate::config::{LoadConfig, Regime};
use crate::index::{Offsets, POSITION};
use crate::memory::TensorRef;
use crate::op::{self, Index, Indices, Item};

/// Vectors of elements, one slot for each input.
#[cube]
pub(crate) trait TileLoader: CubeType {
    /// A tile of whole vectors, `step` apart.
    fn tile(&self, at: &Offsets, step: &Offsets, #[comptime] load: LoadConfig) -> Sequence<State>;

    /// One vector, whose lanes outside `window` hold anything.
    fn edge(&self, at: &Offsets, window: Window, #[comptime] load: LoadConfig) -> State;
}

/// The loader of the inputs of a pass.
#[derive(CubeType)]
pub(crate) struct TensorLoader {
    pub tensors: Sequence<TensorRef>,
    /// The distance between lanes.
    pub lanes: Offsets,
    /// The distance to what a CPU prefetches.
    pub ahead: Offsets,
}

#[cube]
impl TensorLoader {
    /// The elements that can be loaded from `at`, where an axis of `len` starts. With adjacent
    /// lanes, that is all up to the end of the buffers.
    pub fn room(&self, at: &Offsets, len: usize) -> usize {
        let mut room = self.tensors.index(0usize).room(at, &self.lanes, len);
        #[unroll]
        for tensor in 1..self.tensors.len() {
            room = min(room, self.tensors.index(tensor).room(at, &self.lanes, len));
        }
        room
    }
}

#[cube]
impl TileLoader for TensorLoader {
    fn tile(&self, at: &Offsets, step: &Offsets, #[comptime] load: LoadConfig) -> Sequence<State> {
        let size!(N) = load.width;
        let mut by_tensor = Sequence::<Sequence<State>>::new();
        #[unroll]
        for tensor in 0..self.tensors.len() {
            let tensor = self.tensors.index(tensor);
            by_tensor.push(if comptime!(load.regime == Regime::PackedRows) {
                // The rows lie end to end, and `step` is the unit stride along them.
                let vectors = step.times(load.width);
                transpose(&tensor.read_tile::<N>(at, step, &vectors, &self.ahead, load.tile))
            } else {
                tensor.read_tile::<N>(at, &self.lanes, step, &self.ahead, load.tile)
            });
        }
        let mut tile = Sequence::new();
        #[unroll]
        for k in 0..load.tile {
            let mut inputs = State::empty();
            #[unroll]
            for tensor in 0..by_tensor.len() {
                inputs.extend(by_tensor.index(tensor).index(k));
            }
            tile.push(inputs);
        }
        tile
    }

    fn edge(&self, at: &Offsets, window: Window, #[comptime] load: LoadConfig) -> State {
        let size!(N) = load.width;
        let mut inputs = State::empty();
        #[unroll]
        for tensor in 0..self.tensors.len() {
            let tensor = self.tensors.index(tensor);
            let view = tensor.view(at, &self.lanes, window);
            tensor.prefetch(&view, &self.ahead, load.width);
            inputs.extend(&tensor.read::<N>(&view, load.bounds));
        }
        inputs
    }
}

/// `lane_positions` holds how far each lane's position lies past that of `at`.
#[cube]
pub(crate) fn item(inputs: &State, at: &Offsets, lane_positions: Indices) -> Item {
    set_width(inputs.width());
    let index = Indices::new(Index::cast_from(at.of(POSITION))) + lane_positions;
    Item { inputs: inputs.clone(), index }
}

/// `state` with a tile of whole vectors. Nothing here checks a bound.
#[cube]
pub(crate) fn absorb_tile<F: TileLoader>(
    state: &State,
    loader: &F,
    at: &Offsets,
    step: &Offsets,
    lane_positions: Indices,
    #[comptime] load: LoadConfig,
) -> State {
    let vectors = loader.tile(at, step, load);
    let mut tile = Sequence::new();
    #[unroll]
    for k in 0..load.tile {
        tile.push(item(vectors.index(k), &at.step(step, k), lane_positions));
    }
    op::absorb(load.table, state, &tile)
}

/// `state` with one whole vector.
#[cube]
pub(crate) fn absorb_single<F: TileLoader>(
    state: &State,
    loader: &F,
    at: &Offsets,
    lane_positions: Indices,
    #[comptime] load: LoadConfig,
) -> State {
    let unchecked = comptime!(LoadConfig { bounds: Bounds::Unchecked, ..load });
    let inputs = loader.edge(at, Window::leading(load.width), unchecked);
    op::absorb(load.table, state, &seq![item(&inputs, at, lane_positions)])
}

/// `item` with its first element again in each lane outside `window`, which must not be empty.
#[cube]
fn without_padding(item: &Item, window: Window) -> Item {
    let (whole, inputs) = (item.inputs.and(item.index), item.inputs.slots().comptime());
    let width = whole.width().comptime();
    let starts_at = int::as_constant::<usize>(window.first).comptime();
    let mut first = State::pick(&seq![whole.clone()], 0usize, 0usize, width);
    #[unroll]
    for lane in 1..comptime!(if starts_at == Some(0) { 1 } else { width }) {
        let this = State::pick(&seq![whole.clone()], lane, 0usize, width);
        let next = this.or_else(Vector::<bool, Width>::new(window.first == lane), &first);
        first.assign(&next);
    }
    let filled = whole.or_else(window.mask::<Width>(), &first);
    Item { inputs: filled.part(0usize, inputs), index: filled.get::<Index, Width>(inputs) }
}

/// The item of one vector, for a map whose lanes outside `window` are dropped. It must not be empty.
#[cube]
pub(crate) fn edge_item<F: TileLoader>(
    loader: &F,
    at: &Offsets,
    window: Window,
    lane_positions: Indices,
    #[comptime] load: LoadConfig,
) -> Item {
    let item = item(&loader.edge(at, window, load), at, lane_positions);
    if comptime!(load.table.takes_padding()) { item } else { without_padding(&item, window) }
}

/// `state` with the lanes of one vector that are in `window`.
#[cube]
pub(crate) fn absorb_edge<F: TileLoader>(
    state: &State,
    loader: &F,
    at: &Offsets,
    window: Window,
    lane_positions: Indices,
    #[comptime] load: LoadConfig,
) -> State {
    let item = item(&loader.edge(at, window, load), at, lane_positions);
    let absorbed = if comptime!(load.table.takes_padding()) {
        op::absorb(load.table, state, &seq![item])
    } else {
        let mut absorbed = state.part(0usize, state.slots());
        if window.first < window.end {
            let next = op::absorb(load.table, state, &seq![without_padding(&item, window)]);
            absorbed.assign(&next);
        }
        absorbed
    };
    // A lane past the last column is a cell that is never written, so it may hold anything.
    if comptime!(matches!(load.regime, Regime::Columns(_) | Regime::PackedRows)) {
        absorbed
    } else {
        absorbed.or_else(window.mask::<Width>(), state)
    }
}
