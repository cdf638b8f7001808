//! The numbers behind the planner's choices.
//!
//! CPU numbers were measured with `cargo xtask bench` on the machine in `docs/performance.md`.
//! GPU numbers are reasoned, not measured.

/// Tiles in a run, and runs in a part, of an op that rounds. With the tile's own tree, a chain of
/// additions is about 25 long, and `25 * 2^-24` is within the promised `2e-6`.
pub const RUN: usize = 8;
pub const RUNS_PER_PART: usize = 16;
/// The same for the passes that merge states, which are cheap and so kept shallow.
pub const MERGE_RUN: usize = 4;

pub mod cpu {
    /// Eight loads hide the latency of one dependent add, and fit 16 registers with room to spare.
    pub const TILE: usize = 8;
    /// The states of a block of columns stay in the first-level cache.
    pub const BLOCK_BYTES: usize = 16 << 10;
    /// A monoid does so little that the pattern of its loads decides: along long rows, 16 at a
    /// time were 15% faster than 8.
    pub const LONG_ROW_TILE: usize = 16;
    /// For an op that checks its range in each tile, 8 were up to 10% slower, and 4 were
    /// 20% slower on data with many zeros.
    pub const BRANCHING_ROW_TILE: usize = 6;
    /// Down columns, 4 streams beat 2 and 8, and were 10 to 25% faster than adjacent rows.
    pub const COLUMN_STREAMS: usize = 4;
    /// For a monoid, 8 streams left to the hardware's own prefetching were 15% faster still.
    pub const LIGHT_COLUMN_STREAMS: usize = 8;
    /// With fewer rows, the streams are too short to matter.
    pub const STREAM_ROWS: usize = 256;
    /// A row or a block of columns with this many bytes is a stream of its own.
    pub const STREAM_BYTES: usize = 4 << 10;
    /// How far ahead one stream is prefetched. Between 4 and 32 KiB, 16 was best along rows, by
    /// up to 1.6x over the hardware's own prefetching, and 8 down narrow columns.
    pub const ROW_PREFETCH_BYTES: usize = 16 << 10;
    pub const COLUMN_PREFETCH_BYTES: usize = 8 << 10;
    /// The same for each of a tile's streams across wide columns.
    pub const WIDE_PREFETCH_BYTES: usize = 1 << 10;
    /// And for streams that run on from one row into the next.
    pub const STREAM_PREFETCH_BYTES: usize = 2 << 10;
    /// Less work than this for each thread does not repay waking it.
    pub const BYTES_PER_CORE: usize = 512 << 10;
    /// A smaller input is neither packed nor joined.
    pub const RESHAPED_BYTES: usize = 128 << 10;
    /// Rows of up to this many bytes are folded this many lines at a time, which was 3x faster.
    pub const SHARED_ROW_BYTES: usize = 128;
    pub const HOT_LINES: usize = 256;
    /// With this many tasks for each thread, an uneven share costs little.
    pub const TASKS_PER_CORE: usize = 8;
    /// The longest rows that are transposed in registers. Past 12, a sum is faster row by row.
    pub const PACKED_LEN: usize = 16;
    pub const LIGHT_PACKED_LEN: usize = 12;
    /// What starting a row and merging its lanes cost, in vector loads.
    pub const ROW_COST: f32 = 4.0;
    /// In the same, what it costs to start on a block of columns, and on a vector of rows.
    pub const BLOCK_COST: f32 = 48.0;
    pub const STRIP_COST: f32 = 96.0;
    /// Memory delivers this many bytes in the time that one lane takes to gather.
    pub const GATHER_BYTES: usize = 16;
    /// Narrow rows are joined up to this many vectors.
    pub const FLAT_VECTORS: usize = 16;
    /// The most tiles in a piece of a long segment: few enough to share out evenly.
    pub const PIECE_TILES: usize = 128;
    /// The most vectors that are read of every segment, to save branching on its length.
    pub const BRIEF_VECTORS: usize = 4;
    /// Down the columns of short segments, reading strictly in order was 20% faster, once a row has
    /// this many vectors and no add waits for the row above. Narrower rows go in pairs.
    pub const IN_ORDER_VECTORS: usize = 8;
    pub const BAG_TILE: usize = 2;
    /// The segments of an axis up to this long are folded with a row in each lane.
    pub const GATHERED_LEN: usize = 16;
    /// The stretches of tasks that each thread takes of a segmented pass.
    pub const RAGGED_TURNS: usize = 32;
    /// With batch invariance, the elements in a part: a few microseconds' work.
    pub const INVARIANT_PART_LEN: usize = 1 << 16;
}

pub mod gpu {
    /// Reasoned: the widest load of every GPU.
    pub const LOAD_BYTES: usize = 16;
    /// Reasoned: 64 bytes a unit keep over 14 KB in flight from one resident cube up.
    pub const TILE: usize = 4;
    /// Reasoned: the most that WebGPU allows, and full occupancy elsewhere.
    pub const UNITS: usize = 256;
    /// Reasoned: what a multiprocessor holds at full occupancy.
    pub const UNITS_PER_MULTIPROCESSOR: usize = 2048;
    /// Reasoned: a mid-sized card, for devices that do not tell.
    pub const MULTIPROCESSORS: usize = 32;
    /// Reasoned: shared memory must not limit occupancy.
    pub const SHARED_BYTES: usize = 16 << 10;
    /// Reasoned: 32 units side by side read whole cache lines.
    pub const COLUMN_UNITS: usize = 32;
    /// Reasoned: longer rows give a unit a full tile of its own.
    pub const PACKED_LEN: usize = 8;
    /// lavapipe silently ends a unit's loops after 65,535 iterations in all, and a tile at an edge
    /// can take about 50.
    pub const TILES_PER_UNIT: usize = 1024;
    /// Planes that take turns at one slot add one after another, which costs time and accuracy.
    pub const TURNS: usize = 8;
    /// Reasoned: the most tiles that a unit takes of a segment, while its neighbours may idle.
    pub const PIECE_TILES: usize = 32;
}

/// Measured on lavapipe, on the same machine.
pub mod emulated {
    /// Small cubes share out evenly among threads.
    pub const UNITS: usize = 32;
    /// Enough such cubes for a large machine.
    pub const RESIDENT_UNITS: usize = 4096;
    /// Along long rows, 8 vectors at a time were 10% faster than 4.
    pub const LONG_ROW_TILE: usize = 8;
    pub const LONG_ROW_LEN: usize = 512;
    /// Down long columns, a team of 8 has more cache misses in flight, and was up to 2x faster.
    pub const COLUMN_TEAM: usize = 8;
    pub const LONG_COLUMN_LEN: usize = 256;
    /// A smaller input is read in the time of one more launch.
    pub const SPLIT_BYTES: usize = 64 << 10;
}

/// Top-k, the k-th value and the median. The numbers for a GPU are reasoned.
pub mod select {
    /// More slots than this spill from registers.
    pub const INSERTION_SLOTS: usize = 16;
    /// Insertion is serial along a row.
    pub const INSERTION_LEN: usize = 4096;
    /// On a CPU, in vector instructions: to load and transpose a vector, to pass it by a slot, to
    /// bisect over it, and to start on a row.
    pub const INSERTION_COST: usize = 24;
    pub const SLOT_COST: usize = 5;
    pub const BISECTION_COST: usize = 80;
    pub const BISECTION_ROW_COST: usize = 200;
    /// The keys that a CPU thread holds: what its second-level cache does.
    pub const CPU_HELD_KEYS: usize = 1 << 17;
    /// The most units that hold a row, at 32 registers of keys each.
    pub const TEAM: usize = 512;
    /// The shared memory that such a team needs to add up its counts.
    pub const SHARED_BYTES: usize = 16 << 10;
    /// The units in a cube of small teams.
    pub const GPU_UNITS: usize = 128;
    /// The most entries in a GPU's load.
    pub const GPU_WIDTH: usize = 8;
    /// A chunk is a whole number of loads.
    pub const LEAST_CHUNK: usize = 16;
    /// Shorter chunks slow the pass that finds their extrema.
    pub const CHUNK_BYTES: usize = 256;
    /// A shorter row is not thinned.
    pub const THINNED_LEN: usize = 512;
    /// With no more elements than this, two more launches cost more than thinning saves.
    pub const FEW_ELEMENTS: usize = 1 << 15;
    /// The most parts of a row, unless a unit would pass `RADIX_TILES`.
    pub const RADIX_PARTS: usize = 1024;
    /// The most tiles of a unit on its own, for lavapipe's limit on loops.
    pub const RADIX_TILES: usize = 512;
    /// A shorter part does not repay its tallies.
    pub const LEAST_PART_TILES: usize = 64;
    pub const CPU_PARTS_PER_CORE: usize = 4;
    /// The entries that are sorted by counting, at a cost of their square, before merging starts.
    pub const RUN: usize = 256;
    /// The entries that a GPU unit merges, after its search for where to start.
    pub const GPU_MERGE_LEN: usize = 8;
    /// The bytes that a fold reads in the time to pick among an entry, and to sort one.
    pub const PICK_EFFORT: usize = 32;
    pub const SORT_EFFORT: usize = 256;
}

/// Reasoned: with batch invariance, a GPU plans every batch as one of this many rows.
pub const INVARIANT_ROWS: usize = 64;

/// A part has at least this many times the bytes of its state, which keeps scratch memory under 2%.
pub const PART_TO_STATE_BYTES: usize = 64;
/// A shorter row wastes lanes and cache lines, so where it can be it is reduced last.
pub const DEFERRED_SPAN_LEN: usize = 100;
/// The most launches of [`Merge::Ordered`](super::Merge).
pub const ORDERED_LAUNCHES: usize = 1 << 12;
