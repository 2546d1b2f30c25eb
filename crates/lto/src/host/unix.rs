//! Descriptors and libraries on Linux and macOS.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use libloading::Library;

pub fn duplicate_input_and_output() -> io::Result<[File; 2]> {
    Ok([io::stdin().as_fd().try_clone_to_owned()?.into(), io::stdout().as_fd().try_clone_to_owned()?.into()])
}

/// First takes standard input and output away from the plugin and the programs that it runs.
///
/// # Safety
/// The library's own code runs.
pub unsafe fn load(plugin: &Path) -> io::Result<Library> {
    let nothing = File::open("/dev/null")?;
    // SAFETY: the caller's promise. The descriptors are open, and no `File` owns those that are replaced.
    unsafe {
        libc::dup2(nothing.as_raw_fd(), libc::STDIN_FILENO);
        libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
        Library::new(plugin).map_err(super::unusable)
    }
}

/// An open file, as the plugin's C library knows it.
pub struct Descriptor(File);

impl Descriptor {
    pub fn of(file: File) -> io::Result<Self> {
        Ok(Self(file))
    }

    pub fn number(&self) -> c_int {
        self.0.as_raw_fd()
    }
}
