//! Checking that a type can count far enough.

use cubecl::ir::ElemType;

use super::Hardware;
use crate::error::within;
use crate::op::Output;
use crate::{Error, Result, dtype};

/// Checks that the device and `dtype` can give `output` among `end` elements.
pub fn check_reach(output: Output, dtype: ElemType, end: usize, hardware: &Hardware) -> Result<()> {
    within("the number of elements", end as u128, usize::MAX / 2)?;
    hardware.needs_wide_addresses(end)?;
    check_index(output, dtype, end)
}

/// Checks that `dtype` holds `output`, if it is an index or a count among `count` elements.
pub(crate) fn check_index(output: Output, dtype: ElemType, count: usize) -> Result<()> {
    let greatest = match output {
        Output::Position => count.saturating_sub(1),
        Output::Count => count,
        _ => return Ok(()),
    };
    if greatest as u64 > dtype::greatest(dtype) {
        return Err(Error::IndexTooNarrow { dtype, greatest });
    }
    Ok(())
}
