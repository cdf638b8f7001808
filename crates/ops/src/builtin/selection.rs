use std::marker::PhantomData;

use crate::contract::prelude::*;
use crate::contract::{AnyOp, Arity, Method, Reducer, Selection, Wanted};

/// The `k` largest or smallest elements along one axis, and their indices, best first.
///
/// NaN is greater than any number, and equal elements come in index order. `k` may be anything
/// from 0 to the length of the axis.
#[derive(Clone, Copy, Debug)]
pub struct TopK<Outputs = Two> {
    pub(crate) selection: Selection,
    outputs: PhantomData<Outputs>,
}

impl TopK {
    /// The `k` largest, in descending order.
    pub const fn largest(k: usize) -> Self {
        Self::giving(Selection::new(End::Largest, Wanted::Sorted(k)))
    }

    /// The `k` smallest, in ascending order.
    pub const fn smallest(k: usize) -> Self {
        Self::giving(Selection::new(End::Smallest, Wanted::Sorted(k)))
    }

    /// Gives only the values.
    pub const fn values(self) -> TopK<One> {
        TopK::giving(Selection { indices: false, ..self.selection })
    }

    /// Gives only the indices.
    pub const fn indices(self) -> TopK<One> {
        TopK::giving(Selection { values: false, ..self.selection })
    }
}

impl<Outputs> TopK<Outputs> {
    const fn giving(selection: Selection) -> Self {
        Self { selection, outputs: PhantomData }
    }

    /// Gives the same elements in an unspecified order, which is faster for a large `k`.
    pub const fn unsorted(mut self) -> Self {
        if let Wanted::Sorted(k) = self.selection.wanted {
            self.selection.wanted = Wanted::Unsorted(k);
        }
        self
    }
}

/// The k-th smallest element along one axis, counting from 1, and its index.
///
/// NaN is greater than any number, and equal elements count in index order.
#[derive(Clone, Copy, Debug)]
pub struct Kth(pub usize);

/// The lower median along one axis and its index; with a NaN present, the first NaN.
#[derive(Clone, Copy, Debug)]
pub struct Median;

impl<Outputs> AnyOp for TopK<Outputs> {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        self.selection.describe(types)
    }
}

impl AnyOp for Kth {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        Selection::new(End::Smallest, Wanted::Kth(self.0)).describe(types)
    }
}

impl AnyOp for Median {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        Selection::new(End::Smallest, Wanted::Median).describe(types)
    }
}

impl<Outputs: Arity> Reducer for TopK<Outputs> {
    type Results = Outputs;
}

impl Reducer for Kth {
    type Results = Two;
}

impl Reducer for Median {
    type Results = Two;
}
