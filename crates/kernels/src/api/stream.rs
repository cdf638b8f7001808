//! Reducing data that arrives in batches.

use cubecl::client::Client;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::op::{Arity, Reducer};
use cubefold_reduce::{Error, Result};

use crate::api::call::{Call, Options};
use crate::api::operands::Inputs;
use crate::api::partial::Partial;

/// A reduction of batches that follow each other along its first reduced axis; see
/// [`Reduction::stream`](crate::Reduction::stream).
///
/// Batches merge as a balanced tree, which keeps a sum accurate. So it holds one state for each
/// doubling of their number, and none of the batches.
#[derive(Debug)]
pub struct Stream<F: Reducer> {
    op: F,
    options: Options,
    /// The state of the batches so far, once there is one.
    state: Option<Partial<F::Results>>,
}

impl<F: Reducer> Stream<F> {
    pub(crate) fn new(op: F, options: Options) -> Self {
        Self { op, options, state: None }
    }

    /// Adds a batch.
    ///
    /// # Errors
    ///
    /// It refuses a batch whose type or kept axes differ from those of the first, and one that
    /// would pass the index type. The stream then stays as it was.
    pub fn push(&mut self, client: &Client, batch: impl Inputs) -> Result<()> {
        let later = Partial::of(Call::new(client, &self.op, &self.options, &batch.tensors()))?;
        self.options.first_index = Partial::append(&mut self.state, client, later)?;
        Ok(())
    }

    /// The state of all the batches, to merge with those of other streams.
    ///
    /// # Errors
    ///
    /// A stream with no batch is an [`Error::EmptyStream`].
    pub fn into_partial(self, client: &Client) -> Result<Partial<F::Results>> {
        self.state.ok_or(Error::EmptyStream)?.collapsed(client)
    }

    /// The results for all the batches.
    ///
    /// # Errors
    ///
    /// A stream with no batch is an [`Error::EmptyStream`].
    pub fn finish(self, client: &Client) -> Result<<F::Results as Arity>::Of<TensorHandle>> {
        self.into_partial(client)?.finish(client)
    }
}
