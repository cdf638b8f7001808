//! The types that an op computes in, and what it is given.
//!
//! These types are set when a kernel is built, so rustc compiles an op once for all of them.

use cubecl::prelude::*;
use cubefold_tile::{State, StateExpand, Width, set_type};

#[doc(hidden)]
pub struct Marker<const N: u8>;

/// The op's accumulator type, from its [`Signature`](super::Signature).
pub type Acc = DynamicScalar<Marker<0>>;
/// The signed integer type as wide as [`Acc`], for [`order`](cubefold_tile::order) keys.
pub type Key = DynamicScalar<Marker<1>>;
/// The unsigned type of positions and counts: 32 bits where they fit, and 64 otherwise.
pub type Index = DynamicScalar<Marker<2>>;
/// The type of the last [`Item::raw`].
pub type Input = DynamicScalar<Marker<3>>;

/// A vector of accumulators.
pub type Lanes = Vector<Acc, Width>;
/// A vector of keys.
pub type Keys = Vector<Key, Width>;
/// A vector of positions or counts.
pub type Indices = Vector<Index, Width>;

/// One element in each lane, with its position.
#[derive(CubeType, Clone)]
#[expand(derive(Clone))]
pub struct Item {
    /// The element of each input, widened to at least 32 bits.
    pub inputs: State,
    /// Its row-major position over the reduced axes, if the op's signature asks for positions.
    pub index: Indices,
}

#[cube]
impl Item {
    /// The element, converted to the accumulator type.
    pub fn value(&self) -> Lanes {
        self.input(0usize)
    }

    /// The element of input `at`, converted to the accumulator type.
    pub fn input(&self, #[comptime] at: usize) -> Lanes {
        Lanes::cast_from(self.raw_input(at))
    }

    /// The element in its own type, widened to at least 32 bits.
    pub fn raw(&self) -> Vector<Input, Width> {
        self.raw_input(0usize)
    }

    /// The element of input `at` in its own type, widened to at least 32 bits.
    pub fn raw_input(&self, #[comptime] at: usize) -> Vector<Input, Width> {
        set_type::<Input>(self.inputs.dtype(at));
        self.inputs.get::<Input, Width>(at)
    }
}

/// A shorthand for the slots of a [`State`] that are accumulators.
#[cube]
pub trait StateValues: CubeType {
    /// Slot `at`, which must be of type [`Acc`].
    fn value(&self, #[comptime] at: usize) -> Lanes;
}

#[cube]
impl StateValues for State {
    fn value(&self, #[comptime] at: usize) -> Lanes {
        self.get::<Acc, Width>(at)
    }
}
