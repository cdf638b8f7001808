//! The one place that asks which kind of device it is.

use super::{Policy, cpu, emulated, gpu};
use crate::plan::model::{Hardware, Processor};

impl Policy {
    pub fn of(hardware: &Hardware) -> Self {
        match hardware.processor {
            Processor::Cpu { cores, vector_bytes } => cpu::policy(cores, vector_bytes),
            Processor::Gpu { multiprocessors } => gpu::policy(hardware, multiprocessors),
            Processor::Emulated => emulated::policy(hardware),
        }
    }
}
