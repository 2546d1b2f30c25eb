//! What must still happen when a signal or an internal error ends the link: unfinished files are removed, and job
//! slots are given back.
//!
//! Those files have temporary names, so even an end that runs no code leaves nothing that passes for an output.
//!
//! A signal may arrive inside the allocator or under any lock. So all that the handler needs is prepared beforehand,
//! and it makes only system calls.

use std::ffi::CString;
use std::ops::Range;
use std::path::Path;

use crate::signal_list::SignalList;

static UNFINISHED: SignalList<CString> = SignalList::new();
/// The addresses of each mapped file, and what to say if the file can no longer supply them.
static MAPPINGS: SignalList<(Range<usize>, Vec<u8>)> = SignalList::new();

pub(crate) fn note_unfinished(path: &Path) {
    CString::new(path.as_os_str().as_encoded_bytes()).into_iter().for_each(|path| UNFINISHED.push(path));
}

pub(crate) fn note_mapped_input(bytes: &[u8], path: &Path) {
    note_mapping(bytes, "error: ", path, " shrank during the link, or can no longer be read\n");
}

#[cfg(target_os = "linux")]
pub(crate) fn note_mapped_output(bytes: &[u8], path: &Path) {
    note_mapping(bytes, "error: cannot write ", path, ": the disk is full, or has failed\n");
}

fn note_mapping(bytes: &[u8], before: &str, path: &Path, after: &str) {
    let name = path.to_string_lossy().replace(char::is_control, "?");
    let start = bytes.as_ptr().addr();
    MAPPINGS.push((start..start + bytes.len(), [before, &name, after].concat().into()));
}

/// Those that were published have other names by now.
pub fn remove_unfinished() {
    for path in UNFINISHED.newest_first() {
        #[cfg(unix)]
        // SAFETY: the name ends in a zero. Unlike `remove_file`, this never allocates.
        unsafe {
            libc::unlink(path.as_ptr());
        }
        #[cfg(windows)]
        let _ = std::fs::remove_file(&*path.to_string_lossy());
    }
}

/// Has the signals that end a process clean up first.
pub fn catch_signals() {
    #[cfg(unix)]
    unix::catch_signals();
    #[cfg(windows)]
    {
        // The system frees no job slot of a process that has ended.
        extern "system" fn clean_up(_: u32) -> i32 {
            remove_unfinished();
            crate::jobs::release();
            std::process::exit(windows_sys::Win32::Foundation::STATUS_CONTROL_C_EXIT)
        }
        crate::windows::on_interruption(clean_up);
    }
}

#[cfg(unix)]
mod unix {
    use std::ffi::{c_int, c_void};
    use std::ptr::null_mut;
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;

    use libc::{SIGABRT, SIGALRM, SIGBUS, SIGHUP, SIGINT, SIGQUIT, SIGSEGV, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};

    pub fn catch_signals() {
        // SAFETY: an all-zero `sigaction` is valid, the handler has the type that `SA_SIGINFO` asks for, and each
        // pointer outlives its call.
        unsafe {
            let (mut ours, mut earlier): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
            (ours.sa_sigaction, ours.sa_flags) = (handle as *const () as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
            // A second signal on the same thread would wait for the first for ever.
            libc::sigfillset(&raw mut ours.sa_mask);
            for signal in
                [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU, SIGABRT, SIGBUS, SIGSEGV]
            {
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
        static IS_ENDING: AtomicBool = AtomicBool::new(false);
        // SAFETY: the kernel passes the details of the fault. POSIX allows each of these calls in a handler.
        unsafe {
            // Several threads may fault at once: the first ends the process, and the others wait.
            while IS_ENDING.swap(true, Relaxed) {
                libc::pause();
            }
            super::remove_unfinished();
            crate::jobs::release();
            if signal == SIGBUS {
                say(lost_mapping((*details).si_addr().addr()));
                libc::_exit(1);
            }
            if signal == SIGSEGV {
                say(b"internal error: tsugi crashed; please report it, with the files and the command line\n");
            }
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }

    fn say(message: &[u8]) {
        // SAFETY: the pointer and the length describe one slice.
        unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
    }

    /// Addresses are used again after a file is unmapped, so the newest mapping counts.
    fn lost_mapping(address: usize) -> &'static [u8] {
        match super::MAPPINGS.newest_first().find(|(range, _)| range.contains(&address)) {
            Some((_, message)) => message,
            None => b"error: an input shrank during the link, or the disk is full\n",
        }
    }
}
