//! Sharing work between the caller and rayon's current pool.
//!
//! rayon's own scopes wait for every job that they spawn, so a call would take at least as long as
//! a thread takes to wake. Here the caller works too, and waits only for work that has begun.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// The caller spins for this long before it sleeps, which is about what waking it would take.
const SPIN: Duration = Duration::from_micros(100);

/// Shorter work is done sooner alone than with threads that must wake up.
const WORTH_WAKING: Duration = Duration::from_micros(80);
/// rayon's threads stay awake for about this long after their last job.
const AWAKE: Duration = Duration::from_micros(20);

thread_local! {
    /// When this thread last finished work that could be shared.
    static LAST_END: Cell<Option<Instant>> = const { Cell::new(None) };
}

type Work<'a> = dyn Fn(usize) + Sync + 'a;

struct Job {
    /// It may be called only for a number that was claimed.
    work: *const Work<'static>,
    count: usize,
    claimed: AtomicUsize,
    finished: AtomicUsize,
    caller: Thread,
}

// SAFETY: the work is `Sync`, and `Job::help` follows the pointer only while it is valid.
unsafe impl Send for Job {}
// SAFETY: as above.
unsafe impl Sync for Job {}

/// Work that comes again and again, and how long it takes one thread.
#[derive(Default)]
pub(crate) struct Recurring(Cell<Option<Duration>>);

impl Recurring {
    /// As [`for_each`], but short work stays on this thread unless calls come back to back, which
    /// keeps the pool awake.
    pub fn for_each(&self, count: usize, work: &Work) {
        let start = Instant::now();
        let is_long = self.0.get().is_none_or(|alone| alone >= WORTH_WAKING);
        let shares = is_long || LAST_END.get().is_some_and(|end| start - end < AWAKE);
        // Only the work itself counts, and not the time that a thread takes to wake.
        let first = OnceLock::new();
        let timed = |number| {
            let start = Instant::now();
            work(number);
            first.get_or_init(|| start.elapsed());
        };
        if shares {
            for_each(count, &timed)
        } else {
            (0..count).for_each(timed)
        }
        LAST_END.set(Some(Instant::now()));
        self.0.set(first.get().map(|&first| first * count as u32));
    }
}

/// Calls `work` with each number below `count`, and returns when all have returned.
///
/// A panic in `work` ends the process, as other threads may still use the caller's memory.
pub(crate) fn for_each(count: usize, work: &Work) {
    let threads = if count > 1 { count.min(rayon_core::current_num_threads()) } else { 1 };
    if threads == 1 {
        return (0..count).for_each(work);
    }
    // SAFETY: this changes only the lifetime, and the wait below outlasts every use.
    let work = unsafe { std::mem::transmute::<*const Work, *const Work<'static>>(work) };
    let (claimed, finished) = Default::default();
    let job = Arc::new(Job { work, count, claimed, finished, caller: thread::current() });
    for _ in 1..threads {
        let job = job.clone();
        rayon_core::spawn(move || {
            if job.help() {
                job.caller.unpark();
            }
        });
    }
    job.help();
    let start = Instant::now();
    while job.finished.load(Ordering::Acquire) < count {
        if start.elapsed() < SPIN { std::hint::spin_loop() } else { thread::park() }
    }
}

impl Job {
    /// Works until nothing is left to claim, and says whether it finished the job.
    ///
    /// Its ABI turns a panic into an abort.
    extern "C" fn help(&self) -> bool {
        let mut was_last = false;
        loop {
            let number = self.claimed.fetch_add(1, Ordering::Relaxed);
            if number >= self.count {
                return was_last;
            }
            // SAFETY: the caller of `for_each` waits until this number is counted as finished.
            unsafe { (*self.work)(number) };
            was_last = self.finished.fetch_add(1, Ordering::Release) + 1 == self.count;
        }
    }
}
