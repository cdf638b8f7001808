//! Keeping calls in the order that the program gives them, whichever threads make them.
//!
//! CubeCL gives each thread a stream, and orders a use of a buffer only against the stream that
//! allocated it, its *owner*. So a call on another thread's buffer first follows the owner, and the
//! owner then follows the call. All that is pending on a buffer is then in its owner's order,
//! where the next use by any thread finds it. The host waits for none of this.

use cubecl::bytes::Bytes;
use cubecl::client::Client;
use cubecl::server::Handle;
use cubecl_environment::stream::StreamId;
use smallvec::SmallVec;

use crate::backend::pools;

/// The smallest write that every back end takes.
const TOKEN_BYTES: usize = 4;

/// Queues `work` on the caller's stream, in order with all other calls on `buffers`.
pub(crate) fn in_order<'a>(
    client: &Client,
    buffers: impl IntoIterator<Item = &'a Handle>,
    work: impl FnOnce(),
) {
    let owners = after_owners(client, buffers);
    work();
    owners.iter().for_each(|owner| follow(owner, client));
}

/// Has the caller's stream follow the other owners of `buffers`, and gives a client on each.
pub(crate) fn after_owners<'a>(
    client: &Client,
    buffers: impl IntoIterator<Item = &'a Handle>,
) -> SmallVec<[Client; 2]> {
    let own = pools::enlist(client);
    let others = buffers.into_iter().map(|buffer| buffer.stream).filter(|&stream| stream != own);
    let mut streams: SmallVec<[StreamId; 2]> = others.collect();
    streams.sort_unstable();
    streams.dedup();
    // A graph records one stream, and its replay is the caller's to order.
    let owners = streams.into_iter().map(|stream| on_stream(client, stream));
    let owners = owners.filter(|owner| !owner.is_capturing() && !client.is_capturing());
    owners.inspect(|owner| follow(client, owner)).collect()
}

fn on_stream(client: &Client, stream: StreamId) -> Client {
    let mut pinned = client.clone();
    // SAFETY: it only allocates and writes tokens, which nothing else on that stream uses.
    unsafe { pinned.set_stream(stream) };
    pinned
}

/// Has the stream of `later` wait for all that `earlier` has queued, as CubeCL does before it lets
/// one stream use what another has just allocated.
fn follow(later: &Client, earlier: &Client) {
    later.write(&earlier.empty(TOKEN_BYTES), Bytes::from_bytes_vec(vec![0; TOKEN_BYTES]));
}
