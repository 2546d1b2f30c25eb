//! The thread pool that every parallel pass shares.

use std::num::NonZeroUsize;

use crate::{Error, Result};

/// With so little input, threads and a child that takes over the unmapping cost more than they save.
pub fn is_tiny_link(input_bytes: u64) -> bool {
    input_bytes < 256 << 10
}

/// Starts the pool, of which the calling thread is a member. Call it before the first parallel pass.
pub fn start(requested: Option<NonZeroUsize>, input_bytes: u64) -> Result<()> {
    let count = match requested {
        Some(count) => count.get(),
        None if is_tiny_link(input_bytes) => 1,
        None => tsugi_sys::jobs::reserve(std::thread::available_parallelism().map_or(1, NonZeroUsize::get)),
    };
    match rayon::ThreadPoolBuilder::new().num_threads(count).use_current_thread().build_global() {
        // An error without a cause means that an earlier link in this process started the pool.
        Err(error) if std::error::Error::source(&error).is_some() => {
            Err(Error::new(format!("cannot start {count} threads: {error}; try --threads=1")))
        }
        _ => Ok(()),
    }
}
