//! Scanning data that arrives in batches.

use cubecl::client::Client;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::Result;
use cubefold_reduce::op::{Arity, Op};

use crate::api::call::{Call, Options};
use crate::api::operands::{Inputs, shaped};
use crate::api::partial::Partial;
use crate::exec::launch::execute;

/// A scan of batches that follow each other in its direction; see
/// [`Scan::stream`](crate::Scan::stream).
///
/// It keeps the fold of the batches so far as a [`Stream`](crate::Stream) does, so that a sum stays
/// accurate however many there are. That takes one more read of each batch.
#[derive(Debug)]
pub struct ScanStream<F: Op> {
    op: F,
    options: Options,
    /// The state of the batches so far, once there is one.
    state: Option<Partial<F::Outputs>>,
}

impl<F: Op> ScanStream<F> {
    pub(crate) fn new(op: F, options: Options) -> Self {
        Self { op, options, state: None }
    }

    /// Scans the next batch, into new tensors. Indices count from the start of the stream.
    ///
    /// # Errors
    ///
    /// It refuses segments, and in reverse an op that reads indices. It refuses a batch whose type
    /// or other axes differ from those of the first, and one that would pass the index type. The
    /// stream then stays as it was.
    pub fn push(
        &mut self,
        client: &Client,
        batch: impl Inputs,
    ) -> Result<<F::Outputs as Arity>::Of<TensorHandle>> {
        let inputs = batch.tensors();
        let call = Call::new(client, &self.op, &self.options, &inputs);
        let later = Partial::of(call)?;
        let carried = self.state.as_ref().map(|state| state.carried(client, &later)).transpose()?;
        let (carried, seeds) = carried.unzip();
        let (plan, mut buffers) = Call { carried, ..call }.prepare()?;
        buffers.inputs.extend(seeds.into_iter().flatten());
        // SAFETY: `prepare` planned for this device, for the views of these very buffers, and for
        // the states that the seeds hold.
        let outputs = unsafe { execute(client, &plan, buffers) };
        self.options.first_index = Partial::append(&mut self.state, client, later)?;
        Ok(shaped::<F::Outputs>(outputs))
    }
}
