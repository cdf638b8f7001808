//! Sending a row op to the place where its device keeps a row.

use super::{RowJob, RowTiling};
use crate::Result;
use crate::plan::policy::{Policy, RowPolicy};

impl Policy {
    /// How to run `job` in one launch; none if its rows do not stay near their units.
    pub fn tile_rows(&self, job: RowJob) -> Result<Option<RowTiling>> {
        match self.rows {
            RowPolicy::Cache { lanes } => self.in_cache(job, lanes),
            RowPolicy::Registers(policy) => policy.tile(job),
        }
    }
}
