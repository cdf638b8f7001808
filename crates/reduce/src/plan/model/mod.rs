//! What the planner works with: problems, devices, axes, operands and plans.

mod checked;
mod config;
mod context;
mod geometry;
mod hardware;
mod list;
mod operands;
mod plan;
mod problem;
mod reach;
mod rearrange;
mod rows;
mod scan;
mod segmented;
mod states;
mod strategy;
mod types;
mod view;

pub(crate) use list::*;
pub use scan::*;
pub(crate) use {checked::*, config::*, context::*, geometry::*, rows::*};
pub use {hardware::*, operands::*, plan::*, problem::*, segmented::*, states::*, strategy::*};
pub use {reach::check_reach, view::*};
