//! What CubeCL and its back ends lack, or get wrong.

#[cfg(feature = "cpu")]
pub(crate) mod cpu_access;
#[cfg(feature = "cpu")]
pub(crate) mod cpu_vectors;
pub(crate) mod hardware;
#[cfg(feature = "cuda")]
pub(crate) mod launch_bounds;
pub(crate) mod ordering;
pub(crate) mod pools;
