//! Make's jobserver: each thread but the first takes one of the build's job slots.

use std::sync::{Mutex, OnceLock, PoisonError};

use jobserver::{Acquired, Client};

static SERVER: OnceLock<Option<Client>> = OnceLock::new();
static TAKEN: Mutex<Vec<Acquired>> = Mutex::new(Vec::new());

/// Finds the jobserver, if there is one. Call it before opening any file: Make names descriptors even to the
/// commands for which it has closed them.
pub fn connect() {
    // SAFETY: this process has opened nothing yet, so a pipe under the named descriptors is the inherited one.
    SERVER.get_or_init(|| unsafe { Client::from_env_ext(true) }.client.ok());
}

/// How many of the wanted threads may run. It never waits, and the slots are held until the process ends.
pub fn reserve(wanted: usize) -> usize {
    let Some(server) = SERVER.get().and_then(Option::as_ref) else { return wanted };
    let mut taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
    let missing = wanted.saturating_sub(1 + taken.len());
    taken.extend((0..missing).map_while(|_| server.try_acquire().ok().flatten()));
    wanted.min(1 + taken.len())
}

/// Lets a child process use the jobserver.
pub fn share_with(command: &mut std::process::Command) {
    SERVER.get().into_iter().flatten().for_each(|server| server.configure(command));
}

/// Gives the slots back.
pub fn release() {
    TAKEN.lock().unwrap_or_else(PoisonError::into_inner).clear();
}
