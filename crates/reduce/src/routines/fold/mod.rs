//! The routine of folds, over whole axes, segments or states.

mod kernel;
mod routine;
