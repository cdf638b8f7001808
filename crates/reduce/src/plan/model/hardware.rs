//! What the planner knows about a device.

use cubecl::features::{AtomicUsage, Plane, TypeUsage};
use cubecl::ir::{AddressType, DeviceProperties, ElemType, Type};
use cubefold_tile::Planes;

use super::View;
use crate::Result;
use crate::dtype::{self, TypeSet};
use crate::error::within;
use crate::op::Types;

/// With 32-bit addresses, numbers stay below this, which leaves room to step past an end.
const NARROW_LIMIT: usize = 1 << 31;

/// What runs the units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Processor {
    /// A unit is a thread with wide vectors, and units share nothing.
    Cpu {
        /// The threads that run at once.
        cores: usize,
        /// The bytes in a vector register.
        vector_bytes: usize,
    },
    /// Units are many and light.
    Gpu {
        /// The multiprocessors, where the device tells.
        multiprocessors: Option<usize>,
    },
    /// A GPU's interface to a CPU, such as lavapipe. A barrier switches between units, and only
    /// what one unit reads in a row is cheap.
    Emulated,
}

/// A description of a device. Tests write their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hardware {
    /// What runs the units.
    pub processor: Processor,
    /// What plane operations may assume.
    pub planes: Planes,
    /// The most units in a cube.
    pub max_units: usize,
    /// The most cubes along x and along y.
    pub max_cubes: [usize; 2],
    /// The most bytes of shared memory in a cube.
    pub max_shared_bytes: usize,
    /// The most buffers in a launch.
    pub max_bindings: usize,
    /// The most lanes in a vector.
    pub max_width: usize,
    /// The most bytes in a buffer.
    pub max_buffer_bytes: usize,
    /// The most bytes into a buffer that a kernel can reach.
    pub max_reach_bytes: usize,
    /// Whether kernels can use 64-bit addresses.
    pub wide_addresses: bool,
    /// The element types that buffers can hold. Without `u8`, the [`dtype::COMPACT`] ones are read
    /// from words.
    pub types: TypeSet,
    /// Whether kernels have `exp`, `ln` and the like in `f64`. Shaders do not.
    pub f64_functions: bool,
    /// The element types that have an atomic add.
    pub atomic_types: TypeSet,
}

impl Hardware {
    /// The default types of an op over `inputs` on this device.
    #[doc(hidden)]
    pub fn types_for(&self, inputs: &[ElemType]) -> Types {
        let mut types = Types::new(inputs, self.types);
        types.call.f64_functions = self.f64_functions;
        types
    }

    /// Whether kernels can read and write single bytes. Those of WGSL cannot.
    pub(crate) fn has_bytes(&self) -> bool {
        self.types.contains(dtype::U8)
    }

    /// Whether kernels can count past 2^32.
    pub fn has_wide_indices(&self) -> bool {
        self.wide_addresses && self.types.contains(dtype::U64)
    }

    /// Whether units are threads of a CPU.
    pub fn is_cpu(&self) -> bool {
        matches!(self.processor, Processor::Cpu { .. })
    }

    /// Checks that kernels can reach all of `view`.
    pub(crate) fn check_view(&self, view: &View) -> Result<()> {
        let bytes = view.end() * view.dtype.size() as u128;
        within("a tensor's reach into its buffer, in bytes,", bytes, self.max_reach_bytes).map(drop)
    }

    /// Whether lengths and offsets up to `largest` need 64-bit addresses, if the device can take them.
    pub(crate) fn needs_wide_addresses(&self, largest: usize) -> Result<bool> {
        if !self.wide_addresses {
            let what = "a length or an offset, with 32-bit addresses,";
            within(what, largest as u128, NARROW_LIMIT - 1)?;
        }
        Ok(largest >= NARROW_LIMIT)
    }
}

impl From<&DeviceProperties> for Hardware {
    fn from(properties: &DeviceProperties) -> Self {
        let DeviceProperties { hardware, features, memory, identity, .. } = properties;
        let processor = match hardware.num_cpu_cores {
            Some(cores) => Processor::Cpu {
                cores: cores as usize,
                vector_bytes: hardware.load_width as usize / 8,
            },
            None if identity.physical.is_none() => Processor::Emulated,
            None => Processor::Gpu {
                multiprocessors: hardware.num_streaming_multiprocessors.map(|n| n as usize),
            },
        };
        let planes = Planes {
            size: hardware.plane_size_min as usize,
            exact: hardware.plane_size_min == hardware.plane_size_max,
        };
        let usable = TypeUsage::Buffer | TypeUsage::Conversion;
        let has = |&ty: &_| features.type_usage(dtype::stored(ty)).is_superset(usable);
        let adds =
            |&ty: &_| properties.atomic_type_usage(Type::atomic(ty)).contains(AtomicUsage::Add);
        Self {
            processor,
            planes: if features.plane.contains(Plane::Ops) { planes } else { Planes::NONE },
            max_units: hardware.max_units_per_cube.min(hardware.max_cube_dim.0) as usize,
            max_cubes: [hardware.max_cube_count.0 as usize, hardware.max_cube_count.1 as usize],
            max_shared_bytes: hardware.max_shared_memory_size,
            max_bindings: hardware.max_bindings as usize,
            max_width: hardware.max_vector_size,
            max_buffer_bytes: usize::try_from(memory.max_page_size).unwrap_or(usize::MAX),
            max_reach_bytes: usize::MAX,
            wide_addresses: features.types.address.contains(&AddressType::U64),
            types: dtype::ALL.into_iter().filter(has).chain(dtype::COMPACT).collect(),
            f64_functions: true,
            atomic_types: dtype::ALL.into_iter().filter(|ty| ty.size() >= 4).filter(adds).collect(),
        }
    }
}
