//! The algorithms. Each lists the passes of one kind of problem, and knows no device.

pub(super) mod fold;
pub(super) mod list;
pub(super) mod rowwise;
pub(super) mod scan;
pub(super) mod segments;
pub(super) mod selection;
pub(super) mod states;
