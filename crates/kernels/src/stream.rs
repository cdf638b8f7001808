//! Reducing data that arrives in batches.

use cubecl::client::Client;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::op::{Arity, Reducer};
use cubefold_reduce::{Error, Result};

use crate::launch::{Call, Options};
use crate::{Inputs, Partial};

/// A reduction of batches that follow each other along its first reduced axis; see
/// [`Reduction::stream`](crate::Reduction::stream).
///
/// Batches merge as a balanced tree, which keeps a sum accurate. So it holds one state for each
/// doubling of their number, and none of the batches.
#[derive(Debug)]
pub struct Stream<F: Reducer> {
    op: F,
    options: Options,
    /// Each state, with the number of batches in it.
    states: Vec<(Partial<F::Results>, u64)>,
}

impl<F: Reducer> Stream<F> {
    pub(crate) fn new(op: F, options: Options) -> Self {
        Self { op, options, states: Vec::new() }
    }

    /// Adds a batch. One that is refused leaves the stream as it was.
    pub fn push(&mut self, client: &Client, batch: impl Inputs) -> Result<()> {
        let state = Partial::of(Call::new(client, &self.op, &self.options, batch.tensors()))?;
        if let Some((last, _)) = self.states.last() {
            last.end_with(client, &state)?;
        }
        self.options.first_index = state.elements().end;
        self.states.push((state, 1));
        while let [.., (_, earlier), (_, later)] = self.states[..]
            && earlier <= later
        {
            self.merge_last(client)?;
        }
        Ok(())
    }

    /// The state of all the batches, to merge with those of other streams.
    pub fn into_partial(mut self, client: &Client) -> Result<Partial<F::Results>> {
        while self.states.len() > 1 {
            self.merge_last(client)?;
        }
        Ok(self.states.pop().ok_or(Error::EmptyStream)?.0)
    }

    /// The results for all the batches.
    pub fn finish(self, client: &Client) -> Result<<F::Results as Arity>::Of<TensorHandle>> {
        self.into_partial(client)?.finish(client)
    }

    fn merge_last(&mut self, client: &Client) -> Result<()> {
        if let [.., (earlier, batches), (later, more)] = &mut self.states[..] {
            earlier.merge(client, later)?;
            *batches += *more;
            self.states.pop();
        }
        Ok(())
    }
}
