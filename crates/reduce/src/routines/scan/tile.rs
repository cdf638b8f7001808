//! A unit's tile: its vectors in memory, and the same elements as states in the scan's order.
//!
//! Along a row, a tile is transposed so that each lane has a stretch of its own. With 2 vectors of
//! 4 lanes:
//!
//! ```text
//! in memory   [0 1 2 3] [4 5 6 7]
//! as states   [0 2 4 6] [1 3 5 7]
//! ```
//!
//! So a tile takes one scan across lanes, and not one for each vector. Where states have one lane,
//! the same tile is 8 of them. Down columns, each row of a tile is a state as it lies. Narrow columns
//! are transposed as one row, which leaves each with every second or third state, say.

use cubecl::prelude::*;
use cubefold_tile::{State, Width, Window, int, lanes, set_width};

use super::config::ScanConfig;
use crate::config::{LoadConfig, Regime};
use crate::dtype;
use crate::index::{IterSpace, Offsets};
use crate::op::{Index, Indices, Mask};
use crate::readers::TileLoader;
use crate::readers::{TensorLoader, TileLoaderExpand, interleave, transpose};
use crate::writers::ElementWriter;

/// The steps of a tile.
#[derive(CubeType, Clone, Copy)]
#[expand(derive(Clone, Copy))]
pub(super) struct Steps {
    pub first: usize,
    /// How many of them have an element.
    pub len: usize,
    #[cube(comptime)]
    pub config: ScanConfig,
}

#[cube]
impl Steps {
    /// How far each lane of state `k` lies past the first step.
    fn distance<I: Int>(&self, #[comptime] k: usize) -> Vector<I, Width> {
        let config = comptime!(self.config);
        set_width(config.lanes);
        let apart = comptime!(if config.along_rows() { config.states() as i64 } else { 0 });
        lanes::numbered::<I, Width>() * Vector::new(I::new(apart))
            + Vector::new(I::new(comptime!(k as i64)))
    }

    /// The step of each lane of state `k`.
    pub fn of(&self, #[comptime] k: usize) -> Indices {
        let distance = self.distance::<Index>(k);
        distance + Indices::cast_from(self.first)
    }
}

/// Where a tile lies.
#[derive(CubeType)]
pub(super) struct Tile {
    pub steps: Steps,
    /// The cells from its first on.
    pub cells: usize,
    /// Its first vector in memory. In reverse, that of a ragged tile starts before the axis.
    at: Offsets,
    /// The distance between its vectors.
    strides: Offsets,
}

#[cube]
impl Tile {
    /// The tile of `steps`, in the `cells` whose axes start at `origin`.
    pub fn new(space: &IterSpace, origin: &Offsets, steps: Steps, cells: usize) -> Tile {
        let config = comptime!(steps.config);
        let lowest = if config.reverse {
            int::sub::<usize>(space.count, steps.first + comptime!(config.tile_len()))
        } else {
            steps.first
        };
        let along = &space.span.strides;
        let strides = match config.load.regime {
            Regime::Columns(_) => along.clone(),
            Regime::JoinedRows(_) => space.cells.strides.times(config.load.width),
            _ => along.times(config.load.width),
        };
        Tile { steps, cells, at: origin.step(along, lowest), strides }
    }

    fn is_whole(&self) -> bool {
        let config = comptime!(self.steps.config);
        self.steps.len == comptime!(config.tile_len())
            && self.cells >= comptime!(config.cells_per_state())
    }

    /// The lanes of state `k` that have an element.
    pub fn live(&self, #[comptime] k: usize) -> Mask {
        let distance = self.steps.distance::<u32>(k);
        let in_axis = distance.less_than(&Vector::new(self.steps.len as u32));
        if comptime!(self.steps.config.along_rows()) {
            in_axis
        } else {
            in_axis.vec_and(Window::leading(self.cells).mask::<Width>())
        }
    }

    /// The lanes of `vector`, in memory's order, that have an element.
    fn window(&self, #[comptime] vector: usize) -> Window {
        let config = comptime!(self.steps.config);
        let (width, tile) = (config.load.width, config.load.tile);
        let len = int::mul::<usize>(self.steps.len, comptime!(config.interleaved()));
        let skipped = comptime!(vector * width);
        if comptime!(config.is_packed()) {
            Window::leading(int::saturating_sub::<usize>(self.cells * tile, skipped))
        } else if comptime!(!config.along_rows()) {
            let k = comptime!(if config.reverse { tile - 1 - vector } else { vector });
            Window::leading(select(len > k, self.cells, 0usize))
        } else if config.reverse {
            let missing = int::saturating_sub::<usize>(comptime!(tile * width - skipped), len);
            Window { first: min(missing, width), end: width }
        } else {
            Window::leading(int::saturating_sub::<usize>(len, skipped))
        }
    }

    /// Its elements, in the scan's order. Lanes that have none hold anything.
    pub fn read(&self, loader: &TensorLoader) -> Sequence<State> {
        let config = comptime!(self.steps.config);
        let load = comptime!(LoadConfig { regime: Regime::Rows, ..config.load });
        let tensors = loader.tensors.len().comptime();
        // One state holds all the vectors, so that both branches can assign them.
        let mut all = blank(loader, load);
        if self.is_whole() {
            let vectors = loader.tile(&self.at, &self.strides, load);
            let mut whole = State::empty();
            #[unroll]
            for vector in 0..load.tile {
                whole.extend(vectors.index(vector));
            }
            all.assign(&whole);
        } else {
            let mut ragged = State::empty();
            #[unroll]
            for vector in 0..load.tile {
                let at = self.at.step(&self.strides, vector);
                ragged.extend(&loader.edge(&at, self.window(vector), load));
            }
            all.assign(&ragged);
        }
        let mut vectors = Sequence::new();
        #[unroll]
        for vector in 0..load.tile {
            vectors.push(all.part(comptime!(vector * tensors), tensors));
        }
        in_scan_order(&vectors, config)
    }

    /// Writes `results`, which are in the scan's order.
    pub fn write(&self, writer: &ElementWriter, results: &Sequence<State>) {
        let vectors = in_memory_order(results, comptime!(self.steps.config));
        if self.is_whole() {
            if comptime!(self.steps.config.streams) {
                #[unroll]
                for vector in 0..vectors.len() {
                    writer.stream(&self.at.step(&self.strides, vector), vectors.index(vector));
                }
            } else {
                writer.tile(&self.at, &self.strides, &vectors);
            }
        } else {
            #[unroll]
            for vector in 0..vectors.len() {
                let at = self.at.step(&self.strides, vector);
                writer.edge(&at, self.window(vector), vectors.index(vector));
            }
        }
    }
}

/// Zeros for each vector of a tile, in each tensor.
#[cube]
fn blank(loader: &TensorLoader, #[comptime] load: LoadConfig) -> State {
    let size!(N) = load.width;
    let mut zeros = State::empty();
    #[unroll]
    for _ in 0..load.tile {
        #[unroll]
        for at in 0..loader.tensors.len() {
            let tensor = loader.tensors.index(at);
            let define!(Wide) = comptime!(dtype::widened(tensor.spec.dtype));
            zeros.push(Vector::<Wide, N>::new(Wide::from_int(0)));
        }
    }
    zeros
}

#[cube]
fn in_scan_order(vectors: &Sequence<State>, #[comptime] config: ScanConfig) -> Sequence<State> {
    if comptime!(config.is_packed()) {
        directed(&transpose(vectors), config)
    } else if comptime!(config.scans_lanes()) {
        transpose(&directed(vectors, config))
    } else {
        regrouped(&directed(vectors, config), config.lanes)
    }
}

#[cube]
fn in_memory_order(states: &Sequence<State>, #[comptime] config: ScanConfig) -> Sequence<State> {
    if comptime!(config.is_packed()) {
        interleave(&directed(states, config))
    } else if comptime!(config.scans_lanes()) {
        directed(&interleave(states), config)
    } else {
        directed(&regrouped(states, config.load.width), config)
    }
}

/// `vectors`, or in a reverse scan their mirror image along the axis.
#[cube]
fn directed(vectors: &Sequence<State>, #[comptime] config: ScanConfig) -> Sequence<State> {
    let count = vectors.len().comptime();
    let width = vectors.index(0usize).width().comptime();
    let mut directed = Sequence::new();
    #[unroll]
    for at in 0..count {
        let vector = vectors.index(comptime!(if config.reverse { count - 1 - at } else { at }));
        directed.push(if comptime!(config.reverse && config.along_rows()) {
            State::shuffle(&seq![vector.clone()], comptime!((0..width).rev().collect::<Vec<_>>()))
        } else {
            vector.clone()
        });
    }
    directed
}

/// The lanes of `vectors`, laid end to end, in vectors of `width`.
#[cube]
fn regrouped(vectors: &Sequence<State>, #[comptime] width: usize) -> Sequence<State> {
    let count = vectors.len().comptime();
    let old = vectors.index(0usize).width().comptime();
    let mut regrouped = Sequence::new();
    #[unroll]
    for at in 0..comptime!(count * old / width) {
        regrouped.push(if comptime!(old == width) {
            vectors.index(at).clone()
        } else {
            State::pick(vectors, comptime!(at * width), 1usize, width)
        });
    }
    regrouped
}
