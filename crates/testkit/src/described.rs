//! Devices that tests describe, and need not have.

use clap::ValueEnum;
use cubefold_kernels::dtype::*;
use cubefold_kernels::{Hardware, Planes, Processor};

/// A described device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Described {
    H100,
    /// A Radeon RX 7900 XTX, with 32 lanes.
    Rdna3,
    /// An Instinct MI300X, with 64 lanes.
    Cdna,
    /// An Apple GPU, through MSL.
    Apple,
    /// What every browser guarantees.
    Webgpu,
    /// A software driver, within the same limits.
    Emulated,
    /// 64 cores with AVX-512.
    Cpu64,
}

impl Described {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    pub fn hardware(self) -> Hardware {
        let gpu = |multiprocessors, plane, max_shared_bytes| Hardware {
            processor: Processor::Gpu { multiprocessors: Some(multiprocessors) },
            planes: Planes { size: plane, exact: true },
            max_units: 1024,
            max_cubes: [i32::MAX as usize, 65535],
            max_shared_bytes,
            max_bindings: 1024,
            max_width: usize::MAX,
            max_buffer_bytes: 20 << 30,
            wide_addresses: true,
            max_reach_bytes: usize::MAX,
            types: readable().collect(),
            f64_functions: true,
            atomic_types: [F32, F64, I32, U32, I64, U64].into_iter().collect(),
        };
        match self {
            Self::H100 => gpu(132, 32, 227 << 10),
            Self::Rdna3 => gpu(48, 32, 64 << 10),
            Self::Cdna => gpu(304, 64, 64 << 10),
            Self::Apple => Hardware {
                processor: Processor::Gpu { multiprocessors: None },
                max_cubes: [65535; 2],
                max_bindings: 30,
                max_width: 4,
                max_buffer_bytes: 4 << 30,
                types: readable().filter(|&dtype| dtype != F64).collect(),
                f64_functions: true,
                atomic_types: [F32, I32, U32].into_iter().collect(),
                ..gpu(0, 32, 32 << 10)
            },
            Self::Webgpu => Hardware {
                processor: Processor::Gpu { multiprocessors: None },
                planes: Planes::NONE,
                max_units: 256,
                max_cubes: [65535; 2],
                max_shared_bytes: 16 << 10,
                max_bindings: 7,
                max_width: 4,
                max_buffer_bytes: 128 << 20,
                wide_addresses: false,
                max_reach_bytes: usize::MAX,
                types: [F32, I32, U32].into_iter().chain(COMPACT).collect(),
                f64_functions: false,
                atomic_types: [I32, U32].into_iter().collect(),
            },
            Self::Emulated => {
                Hardware { processor: Processor::Emulated, ..Self::Webgpu.hardware() }
            }
            Self::Cpu64 => Hardware {
                processor: Processor::Cpu { cores: 64, vector_bytes: 64 },
                planes: Planes::NONE,
                max_units: 64,
                ..gpu(0, 1, 32 << 10)
            },
        }
    }
}
