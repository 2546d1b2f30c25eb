//! What must still happen when a signal or an internal error ends the link: unfinished files are removed.
//!
//! They have temporary names, so even an end that runs no code leaves nothing that passes for an output.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub(crate) fn note_unfinished(path: &Path) {
    UNFINISHED.lock().into_iter().for_each(|mut paths| paths.push(path.to_owned()));
}

/// Those that were finished have other names by now. It never waits: the caller may have interrupted the lock's holder.
pub fn remove_unfinished() {
    for path in UNFINISHED.try_lock().iter().flat_map(|paths| paths.iter()) {
        let _ = std::fs::remove_file(path);
    }
}

/// Has the signals that end a process call [`remove_unfinished`] first.
pub fn catch_signals() {
    #[cfg(unix)]
    unix::catch_signals();
}

#[cfg(unix)]
mod unix {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;

    pub fn catch_signals() {
        // SAFETY: an all-zero `sigaction` is valid, the handler has the type that `SA_SIGINFO` asks for, and each
        // pointer outlives its call.
        unsafe {
            let (mut ours, mut earlier): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            (ours.sa_sigaction, ours.sa_flags) = (handle as *const () as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
            for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGABRT, libc::SIGBUS, libc::SIGSEGV] {
                libc::sigaction(signal, &raw const ours, &raw mut earlier);
                // As under `nohup`.
                if earlier.sa_sigaction == libc::SIG_IGN {
                    libc::sigaction(signal, &raw const earlier, null_mut());
                }
            }
            // Passing `ulimit -f` is then an error like a full disk.
            libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        }
    }

    extern "C" fn handle(signal: c_int, details: *mut libc::siginfo_t, _: *mut c_void) {
        super::remove_unfinished();
        // SAFETY: the kernel passes the details of the fault. The other calls are allowed in a handler.
        unsafe {
            if signal == libc::SIGBUS {
                let message = lost_mapping((*details).si_addr().addr());
                libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
                libc::_exit(1);
            }
            if signal == libc::SIGSEGV {
                let message = "internal error: tsugi crashed; please report it, with the files and the command line\n";
                libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            }
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }

    /// The thread was touching a mapped file, so it is not inside the allocator, and may allocate.
    /// Several may fault at once: the first speaks, and the others wait for the exit.
    fn lost_mapping(address: usize) -> String {
        static SPEAKER: std::sync::Mutex<()> = std::sync::Mutex::new(());
        std::mem::forget(SPEAKER.lock());
        let mappings = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
        let found = mappings.lines().find_map(|line| {
            let (range, rest) = line.split_once(' ')?;
            let (start, end) = range.split_once('-')?;
            let range = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
            range.contains(&address).then_some((rest.starts_with("rw"), &rest[rest.find('/')?..]))
        });
        match found {
            Some((true, _)) => "error: cannot write the output: the disk is full, or has failed\n".into(),
            Some((false, path)) => format!("error: {path} shrank during the link, or can no longer be read\n"),
            None => "error: an input shrank during the link, or the disk is full\n".into(),
        }
    }
}
