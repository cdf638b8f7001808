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
    /// With this many tasks for each thread, an uneven share costs little.
    pub const TASKS_PER_CORE: usize = 8;
    /// The longest rows that are transposed in registers. Past 12, a sum is faster row by row.
    pub const PACKED_LEN: usize = 16;
    pub const LIGHT_PACKED_LEN: usize = 12;
    /// What starting a row and merging its lanes cost, in vector loads.
    pub const ROW_COST: f32 = 4.0;
    /// Narrow rows are joined up to this many vectors.
    pub const FLAT_VECTORS: usize = 16;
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
}

/// A part has at least this many times the bytes of its state, which keeps scratch memory under 2%.
pub const PART_TO_STATE_BYTES: usize = 64;
/// The most launches of [`Merge::Ordered`](super::Merge).
pub const ORDERED_LAUNCHES: usize = 1 << 12;
