//! The state of all the elements before a tile.
//!
//! A float that is added to again and again loses a little each time. So an op that rounds keeps
//! the current run of tiles apart, and adds up finished runs as a binary counter does: after 6, one
//! node holds runs 0 to 3 and another runs 4 and 5.

use cubecl::prelude::*;
use cubefold_tile::{Bank, Space, State};

use super::config::ScanConfig;

/// A carry for each vector of a block.
#[derive(CubeType)]
pub(super) struct Carry {
    /// Everything before the current run.
    bases: Bank,
    runs: Bank,
    /// For each vector, a node of each level, and then one for everything before those.
    nodes: Bank,
    #[cube(comptime)]
    config: ScanConfig,
}

#[cube]
impl Carry {
    pub fn new(#[comptime] config: ScanConfig) -> Carry {
        let like = State::identity(config.load.table.combiner, config.lanes);
        let vectors = config.block_vectors;
        let runs = comptime!(if config.load.run.is_some() { vectors } else { 1 });
        let nodes = comptime!(if config.levels > 0 { vectors * (config.levels + 1) } else { 1 });
        Carry {
            bases: Bank::new(&like, vectors, Space::Unit),
            runs: Bank::new(&like, runs, Space::Unit),
            nodes: Bank::new(&like, nodes, Space::Unit),
            config,
        }
    }

    fn node(&self, vector: usize, level: usize) -> usize {
        level * comptime!(self.config.block_vectors) + vector
    }

    fn open_run(&mut self, vector: usize, base: &State) {
        let config = comptime!(self.config);
        self.bases.set(vector, base);
        if comptime!(config.load.run.is_some()) {
            self.runs.set(vector, &State::identity(config.load.table.combiner, config.lanes));
        }
    }

    /// Starts `vector` from `seed`.
    pub fn start(&mut self, vector: usize, seed: &State) {
        let levels = comptime!(self.config.levels);
        self.open_run(vector, seed);
        if comptime!(levels > 0) {
            let oldest = self.node(vector, levels);
            self.nodes.set(oldest, seed);
        }
    }

    /// The state of everything so far.
    pub fn get(&self, vector: usize) -> State {
        if comptime!(self.config.load.run.is_some()) {
            let combiner = comptime!(self.config.load.table.combiner);
            self.bases.get(vector).combine(&self.runs.get(vector), combiner)
        } else {
            self.bases.get(vector)
        }
    }

    /// Replaces it, for an op that does not round.
    pub fn set(&mut self, vector: usize, state: &State) {
        self.bases.set(vector, state);
    }

    /// Adds the `total` of a round of tiles.
    pub fn add(&mut self, vector: usize, total: &State) {
        let combiner = comptime!(self.config.load.table.combiner);
        if comptime!(self.config.load.run.is_some()) {
            let run = self.runs.get(vector).combine(total, combiner);
            self.runs.set(vector, &run);
        } else {
            let base = self.bases.get(vector).combine(total, combiner);
            self.bases.set(vector, &base);
        }
    }

    /// Ends the run with this `number`.
    pub fn close_run(&mut self, vector: usize, number: usize) {
        let levels = comptime!(self.config.levels);
        if comptime!(levels == 0) {
            let base = self.get(vector);
            self.open_run(vector, &base);
        } else {
            // A bit for each node that is in use. The oldest always is.
            let top = comptime!(1usize << levels);
            let mut held = (number % top + top) as u32;
            let home = min((!held).trailing_zeros() as usize, levels);
            let mut state = self.runs.get(vector);
            // The nodes below the first free one merge into it, and the rest only make the base.
            held |= 1u32 << home as u32;
            while held != 0 {
                let level = held.trailing_zeros() as usize;
                let node = self.node(vector, level);
                if level != home || level == levels {
                    let combiner = comptime!(self.config.load.table.combiner);
                    let next = self.nodes.get(node).combine(&state, combiner);
                    state.assign(&next);
                }
                if level == home {
                    self.nodes.set(node, &state);
                }
                held &= held - 1;
            }
            self.open_run(vector, &state);
        }
    }
}
