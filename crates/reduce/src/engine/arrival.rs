//! Finding the last cube of a launch to finish, with no cube waiting for another.
//!
//! The count of arrivals lives in scratch memory that nothing has cleared. A counter that was kept
//! between calls would tie streams together, and CubeCL would pass one call's failure through it to
//! every later call. So a count is offset by a random base, and any other value means "none yet".

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use cubecl::prelude::*;

use super::Port;

/// The halves of the base, each of which fits any address type.
///
/// Whatever the memory held, the chance that it passes for a count is `2 * cubes / 2^64`.
pub(super) static BASE: LazyLock<[usize; 2]> =
    LazyLock::new(|| [0, 1].map(|half| RandomState::new().hash_one(half) as u32 as usize));

/// The cubes of a launch that hands its states to the last of them.
#[derive(CubeType)]
pub struct Handoff {
    /// The cubes that arrive.
    pub cubes: usize,
    /// The cubes whose work the last one then does.
    pub merging_cubes: usize,
    pub(super) base_low: usize,
    pub(super) base_high: usize,
}

#[cube]
impl Handoff {
    /// How many cubes' worth of merging falls to this cube: all for the last to arrive, which then
    /// sees what every cube wrote, and none for the others.
    ///
    /// A collective. `words` holds the count, and then a word for each cube.
    pub(crate) fn arrive(&self, words: &Port) -> usize {
        let words = words.atomic_words();
        let base = (self.base_high as u64) << 32u64 | self.base_low as u64;
        let cubes = self.cubes as u64;
        sync_storage();
        if UNIT_POS == 0 {
            let mut arrived = words[0].fetch_add(1u64) + 1u64 - base;
            if arrived > cubes {
                let displaced = words[0].exchange(base + 1u64) - base;
                arrived = 1u64;
                // Another cube started the count in between, so put back what it had reached.
                if displaced < cubes {
                    arrived = words[0].fetch_add(displaced) + displaced - base;
                }
            }
            if arrived == cubes {
                // The next call may get this memory, and the base with it.
                words[0].store(0u64);
            }
            // Not every device has shared memory to tell the other units through.
            words[1 + CUBE_POS].store(select(arrived == cubes, 1u64, 0u64));
        }
        sync_storage();
        words[1 + CUBE_POS].load() as usize * self.merging_cubes
    }
}
