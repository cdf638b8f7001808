//! The routine of scans. It combines strictly in order, whatever the op.
//!
//! A *step* counts elements in the scan's direction, and a *position* counts them along the axis.

mod carry;
mod config;
mod kernel;
mod restarts;
mod routine;
mod tile;

pub use config::{Epilogue, ScanConfig, ScanNumbers};
pub use routine::Scan;
