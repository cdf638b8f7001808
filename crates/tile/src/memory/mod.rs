//! Reading and writing buffers.

pub mod accumulate;
pub mod masked;
pub mod slice_cells;
