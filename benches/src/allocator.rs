//! Making glibc's allocator keep the pages that are freed.
//!
//! By default it hands a large block back to the system, so each call would pay a page fault for
//! every page of its outputs. That takes longer than most ops do.

use std::process::Command;

/// No block gets a mapping of its own, and the heap never shrinks. A thread's own arena cannot
/// hold a large block, so all threads share one.
const SETTINGS: [(&str, i32); 3] =
    [("MALLOC_MMAP_MAX_", 0), ("MALLOC_TRIM_THRESHOLD_", i32::MAX), ("MALLOC_ARENA_MAX", 1)];

/// Applies to this process.
pub fn keep_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    for (parameter, (_, value)) in
        [libc::M_MMAP_MAX, libc::M_TRIM_THRESHOLD, libc::M_ARENA_MAX].into_iter().zip(SETTINGS)
    {
        // SAFETY: `mallopt` takes no pointer, and holds the allocator's lock.
        unsafe { libc::mallopt(parameter, value) };
    }
}

/// Applies to the process that `command` starts.
pub fn keep_pages_in(command: &mut Command) {
    command.envs(SETTINGS.map(|(variable, value)| (variable, value.to_string())));
}
