//! Finding where the segment of each element of a tile starts.

use cubecl::prelude::*;
use cubefold_tile::{State, Width, int, set_width};

use super::config::ScanNumbers;
use super::tile::Steps;
use crate::memory::TensorRef;
use crate::op::{Index, Indices};

/// The offsets, as the steps at which a scan restarts.
#[derive(CubeType)]
pub(super) struct Restarts {
    pub tensor: TensorRef,
    pub numbers: ScanNumbers,
    pub axis_len: usize,
    #[cube(comptime)]
    pub reverse: bool,
}

#[cube]
impl Restarts {
    /// The step of restart `number`; past the last, the end of the axis.
    fn step(&self, number: usize) -> usize {
        let (last, reverse) = (self.numbers.offsets - 1, comptime!(self.reverse));
        let at = if reverse { last - min(number, last) } else { min(number, last) };
        let at = self.numbers.first_offset + int::mul::<usize>(at, self.numbers.offset_stride);
        // Offsets may not have been checked, so each is brought within the axis.
        let offset = min(self.tensor.number::<usize>(at), self.axis_len);
        let step = if reverse { self.axis_len - offset } else { offset };
        select(number > last, self.axis_len, step)
    }

    /// The first restart from `from` on that lies after `step`, which is inside the axis. It takes
    /// as long as the logarithm of their distance.
    fn after(&self, from: usize, step: usize) -> usize {
        let mut found = from;
        let mut reach = 1usize;
        while self.step(found + reach - 1) <= step {
            found += reach;
            reach *= 2;
        }
        while reach > 1 {
            reach /= 2;
            found += select(self.step(found + reach - 1) <= step, reach, 0usize);
        }
        found
    }

    /// For each state of a tile, a slot with the step at which its segments start.
    ///
    /// `cursor` is a restart that lies no later than the first one in or after the tile.
    pub fn starts(&self, cursor: &mut usize, steps: &Steps) -> State {
        let config = comptime!(steps.config);
        set_width(config.lanes);
        let mut zeros = State::empty();
        #[unroll]
        for _ in 0..comptime!(config.states()) {
            zeros.push(Indices::new(Index::from_int(0)));
        }
        let mut starts = zeros.clone();
        let mut step = steps.first;
        while step < steps.first + steps.len {
            *cursor = self.after(*cursor, step);
            let latest = self.step(int::saturating_sub::<usize>(*cursor, 1usize));
            let start = Indices::cast_from(select(*cursor == 0, 0usize, min(latest, step)));
            let mut moved = State::empty();
            #[unroll]
            for k in 0..comptime!(config.states()) {
                let reached = steps.of(k).greater_equal(&start);
                moved.push(select_many(reached, start, starts.get::<Index, Width>(k)));
            }
            starts.assign(&moved);
            step = max(self.step(*cursor), step + 1);
        }
        starts
    }
}
