//! Make's jobserver: each thread but the first takes one of the build's job slots.

use std::mem::ManuallyDrop;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use jobserver::{Acquired, Client};

use crate::signal_list::SignalList;

static SERVER: OnceLock<Option<Client>> = OnceLock::new();
static TAKEN: SignalList<Slot> = SignalList::new();

struct Slot {
    token: ManuallyDrop<Acquired>,
    is_held: AtomicBool,
}

/// Finds the jobserver, if there is one. Call it before opening any file: Make names descriptors even to the
/// commands for which it has closed them.
pub fn connect() {
    // SAFETY: this process has opened nothing yet, so a pipe under the named descriptors is the inherited one.
    SERVER.get_or_init(|| unsafe { Client::from_env_ext(true) }.client.ok());
}

/// How many of the wanted threads may run. It never waits, and the slots are held until the process ends.
pub fn reserve(wanted: usize) -> usize {
    let Some(server) = SERVER.get().and_then(Option::as_ref) else { return wanted };
    let held = || TAKEN.newest_first().filter(|slot| slot.is_held.load(Relaxed)).count();
    for token in (1 + held()..wanted).map_while(|_| server.try_acquire().ok().flatten()) {
        TAKEN.push(Slot { token: ManuallyDrop::new(token), is_held: AtomicBool::new(true) });
    }
    wanted.min(1 + held())
}

/// Lets a child process use the jobserver.
pub fn share_with(command: &mut std::process::Command) {
    SERVER.get().into_iter().flatten().for_each(|server| server.configure(command));
}

/// Gives the slots back. A signal handler may call this: dropping a token writes its byte, and frees nothing while
/// `SERVER` holds the client.
pub fn release() {
    for slot in TAKEN.newest_first().filter(|slot| slot.is_held.swap(false, Relaxed)) {
        // SAFETY: only the caller that cleared the flag takes the token, and the original is never dropped.
        drop(unsafe { std::ptr::read(&raw const *slot.token) });
    }
}
