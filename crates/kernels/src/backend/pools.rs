//! Giving back the memory of threads that have ended.
//!
//! CubeCL keeps a pool for each thread's stream, which outlives the thread. Each thread that makes
//! a call leaves word when it ends, and the next call cleans up if those pools have grown large.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use cubecl::MemoryScope;
use cubecl::client::Client;
use cubecl::config::{CubeClRuntimeConfig, RuntimeConfig};
use cubecl_common::device::ServiceId;
use cubecl_environment::stream::StreamId;

/// A clean-up empties the pools of live threads too, so it waits for this much to be gained.
const IDLE_BYTES: u64 = 64 << 20;

/// The pools of one device whose threads have ended.
#[derive(Default)]
struct Abandoned {
    pools: HashSet<u64>,
    /// Whether one was added since they were last measured.
    changed: bool,
    /// The idle bytes that the last clean-up could not free, as live tensors share their pages.
    pinned_bytes: u64,
}

static DEVICES: LazyLock<Mutex<HashMap<ServiceId, Abandoned>>> = LazyLock::new(Mutex::default);
/// Whether any device has `changed`, so that most calls take no lock.
static ANY_CHANGED: AtomicBool = AtomicBool::new(false);

/// The pool that this thread uses on each device.
struct Tenancies(RefCell<Vec<(ServiceId, u64)>>);

thread_local!(static TENANCIES: Tenancies = const { Tenancies(RefCell::new(Vec::new())) });

impl Drop for Tenancies {
    fn drop(&mut self) {
        let mut devices = devices();
        for (device, pool) in self.0.take() {
            let abandoned = devices.entry(device).or_default();
            abandoned.pools.insert(pool);
            abandoned.changed = true;
            ANY_CHANGED.store(true, Ordering::Relaxed);
        }
    }
}

fn devices() -> MutexGuard<'static, HashMap<ServiceId, Abandoned>> {
    DEVICES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Streams take turns at a fixed number of pools.
fn pool_of(stream: StreamId) -> u64 {
    stream.value % u64::from(CubeClRuntimeConfig::get().streaming.max_streams)
}

/// Notes that this thread uses the device of `client`, and gives the thread's stream.
pub(crate) fn enlist(client: &Client) -> StreamId {
    let (device, stream) = (client.service_id(), StreamId::current());
    // A call from another destructor may come after ours, and is then not tracked.
    let _ = TENANCIES.try_with(|Tenancies(known)| {
        let mut known = known.borrow_mut();
        if known.iter().all(|&(other, _)| other != device) {
            known.push((device, pool_of(stream)));
            devices().entry(device).or_default().pools.remove(&pool_of(stream));
        }
    });
    if ANY_CHANGED.load(Ordering::Relaxed) && !client.is_capturing() {
        reclaim(client);
    }
    stream
}

fn reclaim(client: &Client) {
    let (pools, pinned_bytes) = {
        let mut devices = devices();
        let own = devices.entry(client.service_id()).or_default();
        if !std::mem::take(&mut own.changed) {
            return;
        }
        let own = (own.pools.clone(), own.pinned_bytes);
        ANY_CHANGED.store(devices.values().any(|device| device.changed), Ordering::Relaxed);
        own
    };
    let idle_bytes = || -> u64 {
        let streams = client.memory_report(MemoryScope::Device).streams.into_iter();
        let usages = streams.filter(|it| pools.contains(&pool_of(it.stream))).map(|it| it.usage());
        usages.map(|usage| usage.bytes_reserved.saturating_sub(usage.bytes_in_use)).sum()
    };
    // A clean-up that is refused, while another thread records a graph, is tried again later.
    if idle_bytes() > pinned_bytes + IDLE_BYTES && client.memory_cleanup().is_ok() {
        let pinned_bytes = idle_bytes();
        devices().entry(client.service_id()).or_default().pinned_bytes = pinned_bytes;
    }
}
