//! The ways in which a result comes about.

use cubecl::ir::ElemType;
use cubefold_tile::order::End;

use super::{Arity, FoldTable, Op, Output, RowInputs, Signature, Types, signature_of};
use crate::Result;

/// An op of a type that is not known until run time.
pub trait AnyOp {
    /// The signature, and the way to compute it.
    fn describe(&self, types: &Types) -> Result<(Signature, Method)>;

    #[doc(hidden)]
    fn type_name(&self) -> &'static str {
        std::any::type_name::<Self>()
    }

    /// How its inputs line up, if it is a row op.
    #[doc(hidden)]
    fn row_inputs(&self) -> Option<RowInputs> {
        None
    }

    /// Hashes all of its fields and gives `true`, if that is quicker than describing it.
    #[doc(hidden)]
    fn hash_fields(&self, _: &mut dyn std::hash::Hasher) -> bool {
        false
    }
}

/// What `reduce` takes: any [`Op`], or a selection such as [`TopK`](crate::builtin::TopK).
pub trait Reducer: AnyOp {
    /// How many tensors it returns.
    type Results: Arity;
}

impl<F: Op> AnyOp for F {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        let signature = signature_of(self, types)?;
        let table = FoldTable::of(&signature);
        Ok((signature, Method::Fold(table)))
    }

    fn hash_fields(&self, mut state: &mut dyn std::hash::Hasher) -> bool {
        // Two types can have one name, as two maps in one function do.
        std::hash::Hash::hash(&std::any::TypeId::of::<F>(), &mut state);
        size_of::<F>() == 0
    }
}

impl<F: Op> Reducer for F {
    type Results = F::Outputs;
}

/// How an op is computed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// By folding the elements into a state.
    Fold(FoldTable),
    /// By ordering them.
    Select(Selection),
    /// By the folds and maps of its signature's graph.
    Rows,
}

/// Which elements of an order are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// The first `k`, in order.
    Sorted(usize),
    /// The first `k`, in any order.
    Unsorted(usize),
    /// Only the k-th, from 1.
    Kth(usize),
    /// The middle one, or the first NaN.
    Median,
}

/// A request for elements by their place in an order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selection {
    /// The end that the order starts at.
    pub end: End,
    /// The elements.
    pub wanted: Wanted,
    /// Whether their values are an output.
    pub values: bool,
    /// Whether their indices are an output.
    pub indices: bool,
    /// The type of the elements, if a second input holds the index of each.
    pub labelled: Option<ElemType>,
}

impl Selection {
    /// A request for values and indices.
    pub const fn new(end: End, wanted: Wanted) -> Self {
        Self { end, wanted, values: true, indices: true, labelled: None }
    }

    /// The length that the axis has in the outputs, unless it is reduced to one element.
    pub fn list_len(&self) -> Option<usize> {
        match self.wanted {
            Wanted::Sorted(k) | Wanted::Unsorted(k) => Some(k),
            Wanted::Kth(_) | Wanted::Median => None,
        }
    }
}

impl AnyOp for Selection {
    fn describe(&self, types: &Types) -> Result<(Signature, Method)> {
        let types = Types::new(&[self.labelled.unwrap_or(types.input)], types.call.supported);
        let name = match self.wanted {
            Wanted::Sorted(_) | Wanted::Unsorted(_) => "top_k",
            Wanted::Kth(_) => "kth",
            Wanted::Median => "median",
        };
        let outputs = [
            self.values.then_some(Output::Value(types.input)),
            self.indices.then_some(Output::Position),
        ];
        let mut signature =
            Signature::selection(name, &types).outputs(outputs.into_iter().flatten());
        signature.needs_elements = self.list_len().is_none();
        signature.inputs += usize::from(self.labelled.is_some());
        Ok((signature, Method::Select(*self)))
    }
}
