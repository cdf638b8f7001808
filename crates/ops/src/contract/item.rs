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
/// The unsigned integer type as wide as [`Acc`].
pub(crate) type Bits = DynamicScalar<Marker<5>>;

/// A vector of accumulators.
pub type Lanes = Vector<Acc, Width>;
/// A vector of keys.
pub type Keys = Vector<Key, Width>;
/// A vector of positions or counts.
pub type Indices = Vector<Index, Width>;
/// A yes or no for each lane.
pub type Mask = Vector<bool, Width>;
/// The bits of a vector of accumulators.
pub(crate) type Words = Vector<Bits, Width>;

/// One element in each lane, with its position.
#[derive(CubeType, Clone)]
#[expand(derive(Clone))]
pub struct Item {
    /// The element of each input, widened to at least 32 bits.
    pub inputs: State,
    /// Its row-major position over the reduced axes.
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

    /// The element of input `at`, converted straight to `T`. Nothing is lost if `T` holds it.
    pub fn input_as<T: Scalar>(&self, #[comptime] at: usize) -> Vector<T, Width> {
        Vector::cast_from(self.raw_input(at))
    }

    /// The element in its own type, widened to at least 32 bits.
    pub fn raw(&self) -> Vector<Input, Width> {
        self.raw_input(0usize)
    }

    /// The element of input `at` in its own type, widened to at least 32 bits.
    pub fn raw_input(&self, #[comptime] at: usize) -> Vector<Input, Width> {
        let at = self.checked(at).comptime();
        set_type::<Input>(self.inputs.dtype(at));
        self.inputs.get::<Input, Width>(at)
    }

    /// `at` if there is such an input. Otherwise it reports the mistake, and gives 0.
    fn checked(&self, #[comptime] at: usize) -> comptime_type!(usize) {
        intrinsic!(|scope| {
            let inputs = self.inputs.__expand_slots_method(scope);
            if at >= inputs {
                scope.push_error(format!(
                    "reads input {at}, but takes {inputs}; set `INPUTS` of a map, or \
                     `Signature::inputs` of an op, to {}",
                    at + 1
                ));
            }
            if at < inputs { at } else { 0 }
        })
    }
}

/// The [`Item::value`] of each of `tile`.
#[cube]
pub(crate) fn values_of(tile: &Sequence<Item>) -> Sequence<Lanes> {
    let mut values = Sequence::new();
    #[unroll]
    for at in 0..tile.len() {
        values.push(tile.index(at).value());
    }
    values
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
