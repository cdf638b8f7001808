//! What the units that share a cell do together.

pub mod cells;
pub mod drain;
pub mod drain_plan;
pub mod scan;
pub mod share;
pub mod write;
