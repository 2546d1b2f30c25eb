//! Returning to the caller before the kernel has taken the link's memory apart.
//!
//! Unmapping the inputs and freeing the earlier output are a noticeable part of a link. The kernel does that when the
//! last process that shares the memory ends, so the linker leaves an heir, which ends just after it.

use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static LEAVES_HEIR: AtomicBool = AtomicBool::new(false);

/// Has [`exit`] leave the memory to a child process, where the host allows it.
pub fn detach() {
    LEAVES_HEIR.store(true, Relaxed);
}

/// For a helper that must clean up after an interruption has ended the processes around it.
pub fn outlast_interruptions() {
    #[cfg(unix)]
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        extern "C" fn carry_on(_: libc::c_int) {}
        // SAFETY: the handler does nothing. Unlike an ignored signal, it is not passed on to children.
        unsafe { libc::signal(signal, carry_on as *const () as libc::sighandler_t) };
    }
    #[cfg(windows)]
    {
        extern "system" fn carry_on(_: u32) -> i32 {
            1
        }
        crate::windows::on_interruption(carry_on);
    }
}

/// Leaves a value's memory to the end of the process, which is near and frees it far faster than its destructors would.
pub fn abandon<T>(value: T) {
    // A fuzzer runs many links in one process.
    if !cfg!(fuzzing) {
        std::mem::forget(value);
    }
}

/// Ends the program with this status, without running destructors.
pub fn exit(status: u8) -> ! {
    let _ = std::io::stdout().flush();
    crate::jobs::release();
    #[cfg(target_os = "linux")]
    if LEAVES_HEIR.load(Relaxed) {
        linux::start_heir();
    }
    std::process::exit(status.into())
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::{c_int, c_void};
    use std::os::fd::IntoRawFd;

    struct Heir {
        /// The ends of a pipe that closes when the linker has gone.
        pipe: [c_int; 2],
        stack: Stack,
    }

    #[repr(align(16))]
    struct Stack([u8; 64 << 10]);

    /// Unlike `fork`, this copies no page tables. If it fails, the exit is only slower.
    pub fn start_heir() {
        let Ok((reader, writer)) = std::io::pipe() else { return };
        let heir =
            Box::leak(Box::new(Heir { pipe: [reader.into_raw_fd(), writer.into_raw_fd()], stack: Stack([0; _]) }));
        let (top, pipe) = (heir.stack.0.as_mut_ptr_range().end.cast(), (&raw mut heir.pipe).cast());
        // SAFETY: the stack and the argument are never freed, and the child makes nothing but system calls.
        unsafe { libc::clone(outlive, top, libc::CLONE_VM | libc::SIGCHLD, pipe) };
    }

    extern "C" fn outlive(pipe: *mut c_void) -> c_int {
        // SAFETY: `pipe` points to the two descriptors. The C library's wrappers would use the parent's thread data,
        // so the calls are made directly.
        unsafe {
            let [reader, writer] = *pipe.cast::<[c_int; 2]>();
            // A caller that reads our output waits until these are closed.
            for descriptor in [writer, libc::STDIN_FILENO, libc::STDOUT_FILENO, libc::STDERR_FILENO] {
                libc::syscall(libc::SYS_close, descriptor);
            }
            let mut byte = 0u8;
            libc::syscall(libc::SYS_read, reader, &raw mut byte, 1usize);
        }
        0
    }
}
