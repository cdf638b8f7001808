//! Checking a user's op against the laws that the engine relies on.

use cubecl::client::Client;
use cubecl::std::tensor::TensorHandle;
use cubefold_reduce::adapt::{Law, LawGap};
use cubefold_reduce::op::Op;
use cubefold_reduce::{Error, Result};

use crate::api::host::download;
use crate::api::reduction::reduce;
use crate::backend::hardware::hardware;

/// Float results may differ by this share of their size, or of the samples' size.
const TOLERANCE: f32 = 1e-4;

/// Checks on the device that `op` obeys each [`Law`]. An op that declares itself
/// [`non_commutative`](crate::op::Signature::non_commutative) is held to all but that one.
///
/// `samples` is a one-dimensional tensor of at least three elements, and every three in a row are
/// tried. Include the values that worry you, such as negatives, ties, zeros and infinities. An op of
/// several inputs takes them all from the samples.
///
/// # Errors
///
/// [`Error::BrokenLaw`] names the first law that breaks.
pub fn check_laws<F: Op>(client: &Client, op: &F, samples: &TensorHandle) -> Result<()> {
    let (&[len @ (3..)], &[stride]) = (&samples.shape()[..], &samples.strides()[..]) else {
        return Err(Error::Samples { shape: samples.shape().to_vec() });
    };
    // Planning checks the view, before any offset is derived from it.
    reduce(cubefold_reduce::ops::Any).plan(client, samples)?;
    let triples = [0, 1, 2].map(|skipped| {
        let handle =
            samples.handle.clone().offset_start((skipped * stride * samples.dtype.size()) as u64);
        TensorHandle::new(handle, [len - 2], [stride], samples.dtype)
    });
    check::<F, 0>(client, op, &triples)?;
    check::<F, 1>(client, op, &triples)?;
    check::<F, 2>(client, op, &triples)?;
    check::<F, 3>(client, op, &triples)
}

fn check<F: Op, const LAW: usize>(
    client: &Client,
    op: &F,
    triples: &[TensorHandle; 3],
) -> Result<()> {
    let gap = LawGap::<LAW>::new(op, &hardware(client).types_for(&[triples[0].dtype]))?;
    if !gap.applies() {
        return Ok(());
    }
    let broken = Error::BrokenLaw { op: gap.name(), law: Law::ALL[LAW] };
    let largest = download::<f32>(client, &reduce(gap).run(client, triples.each_ref())?)?;
    if largest[0] <= TOLERANCE { Ok(()) } else { Err(broken) }
}
