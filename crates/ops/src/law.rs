//! The laws that the engine relies on.

/// A law of [`Fold`](crate::contract::Fold).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Law {
    /// Combining with the identity changes nothing.
    Identity,
    /// `combine(combine(a, b), c)` equals `combine(a, combine(b, c))`.
    Associativity,
    /// `combine(a, b)` equals `combine(b, a)`, unless the op declares otherwise.
    Commutativity,
    /// `absorb` equals lifting and combining.
    Absorption,
}

impl Law {
    /// Every law, in the order in which they are checked.
    pub const ALL: [Self; 4] =
        [Self::Identity, Self::Associativity, Self::Commutativity, Self::Absorption];
}
