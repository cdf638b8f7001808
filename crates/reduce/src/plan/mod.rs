//! The planner: a pure function from a problem and a description of a device to passes.
//!
//! [`plan()`] checks the problem and hands it to an algorithm, which lists its passes. How each is
//! tiled comes from the device's policy. A forced [`Strategy`] meets the same checks.

mod algorithms;
mod model;
mod pass;
mod planner;
mod policy;

#[doc(hidden)]
pub use model::{Binding, BufferId, Extent, Pass, PassTensors, Segmented, States, check_reach};
#[doc(hidden)]
pub use model::{Carried, ScanMode};
pub use model::{
    Family, Hardware, MAX_ELEMENTS, Merge, Plan, Problem, Processor, Sharing, Strategy,
};
pub use model::{InPlace, ListMode, TypeChoice, View};
pub(crate) use pass::TILES_PER_RUN;
pub use planner::plan;
pub(crate) use policy::Policy;

pub use crate::op::{MAX_INPUTS, MAX_OUTPUTS};
