//! Returning to the caller before the kernel has taken the link's memory apart.
//!
//! Unmapping inputs and output is a noticeable part of a link. So the link runs in a child process, and the parent
//! exits as soon as the child says that the output is complete.

use std::io::Write;

/// Moves the rest of the program into a child process, where the host allows it. Call it before starting threads.
pub fn detach() {
    #[cfg(target_os = "linux")]
    if !crate::host::is_portable() {
        linux::detach();
    }
}

/// Ends the program with this status, without running destructors.
pub fn exit(status: u8) -> ! {
    let _ = std::io::stdout().flush();
    crate::jobs::release();
    #[cfg(target_os = "linux")]
    linux::release_parent(status);
    std::process::exit(status.into())
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io::{PipeWriter, Read, Write};
    use std::sync::OnceLock;

    static TO_PARENT: OnceLock<PipeWriter> = OnceLock::new();

    pub fn detach() {
        let Ok((mut from_child, to_parent)) = std::io::pipe() else { return };
        // SAFETY: the process has one thread, so the child inherits no held lock.
        match unsafe { libc::fork() } {
            -1 => {}
            0 => {
                // SAFETY: takes no pointers. A killed parent must not leave a link running that nobody waits for.
                unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM) };
                TO_PARENT.get_or_init(|| to_parent);
            }
            child => {
                drop(to_parent);
                let mut status = [0];
                let code = if from_child.read_exact(&mut status).is_ok() { status[0].into() } else { fate_of(child) };
                // SAFETY: the parent has nothing to flush or clean up.
                unsafe { libc::_exit(code) }
            }
        }
    }

    /// The shell's exit status for a child that ended without reporting.
    fn fate_of(child: libc::pid_t) -> i32 {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        match unsafe { libc::waitpid(child, &raw mut status, 0) } {
            -1 => 1,
            _ if libc::WIFSIGNALED(status) => {
                let signal = libc::WTERMSIG(status);
                let said = match signal {
                    libc::SIGKILL => "error: the link was killed, perhaps because memory ran out\n",
                    libc::SIGSEGV | libc::SIGILL => {
                        "internal error: tsugi crashed; please report it, with the files and the command line\n"
                    }
                    _ => "",
                };
                let _ = std::io::stderr().write_all(said.as_bytes());
                128 + signal
            }
            _ => libc::WEXITSTATUS(status),
        }
    }

    pub fn release_parent(status: u8) {
        let Some(mut to_parent) = TO_PARENT.get() else { return };
        // SAFETY: nothing is printed after this. A caller that reads our output waits until these are closed.
        unsafe {
            libc::close(libc::STDOUT_FILENO);
            libc::close(libc::STDERR_FILENO);
        }
        let _ = to_parent.write_all(&[status]);
    }
}
