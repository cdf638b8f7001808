//! The cubes of a launch, and the width of its addresses.

use cubecl::prelude::AddressType;
use cubefold_tile::CubeLayout;

use super::strategy::require;
use super::{Hardware, Strategy, View};
use crate::Result;
use crate::error::within;

/// With 32-bit addresses, numbers stay below this, which leaves room to step past an end.
const NARROW_LIMIT: usize = 1 << 31;

/// The cubes along x and y that `tasks` need, and the tasks of each team.
pub(super) fn cubes(
    hardware: &Hardware,
    tasks: usize,
    layout: CubeLayout,
) -> Result<([usize; 2], usize)> {
    let turns = tasks.div_ceil(layout.teams());
    if hardware.is_cpu() {
        return Ok(([1, 1], turns));
    }
    // HIP counts the units along each axis of a launch in 32 bits, and states no such limit.
    let rows = turns.div_ceil(hardware.max_cubes[0].min(u32::MAX as usize / layout.units));
    within("the number of rows of cubes", rows as u128, hardware.max_cubes[1])?;
    Ok(([turns.div_ceil(rows), rows], 1))
}

/// The addresses for a launch whose lengths and offsets go up to `largest`.
pub(super) fn address(
    hardware: &Hardware,
    strategy: &Strategy,
    largest: usize,
) -> Result<AddressType> {
    if hardware.wide_addresses {
        let wide = hardware.is_cpu() || strategy.wide_addresses || largest >= NARROW_LIMIT;
        return Ok(if wide { AddressType::U64 } else { AddressType::U32 });
    }
    within("a length or an offset, with 32-bit addresses,", largest as u128, NARROW_LIMIT - 1)?;
    require(!strategy.wide_addresses, "this device has no 64-bit addresses")?;
    Ok(AddressType::U32)
}

/// Checks that kernels can address every element of `views`.
pub(super) fn check_reach<'a>(
    hardware: &Hardware,
    mut views: impl Iterator<Item = &'a View>,
) -> Result<()> {
    views.try_for_each(|view| {
        let bytes = view.end() * view.dtype.size() as u128;
        within("a tensor's reach into its buffer, in bytes,", bytes, hardware.max_reach_bytes)
            .map(drop)
    })
}

/// Padding to 1, 3, 7, ... axes lets many ranks share a kernel.
pub(super) fn padded_len(axes: usize) -> usize {
    (axes + 1).next_power_of_two() - 1
}
