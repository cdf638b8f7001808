//! CubeCL's IR as text.

use cubecl::prelude::KernelDefinition;
use cubefold_kernels::{Hardware, Plan};
use cubefold_reduce::plan::Pass;

/// The IR of `pass`.
pub fn ir(plan: &Plan, pass: &Pass, hardware: &Hardware) -> String {
    ir_of(super::define(plan, pass, hardware))
}

pub fn ir_of(kernel: KernelDefinition) -> String {
    kernel.body.to_string()
}
