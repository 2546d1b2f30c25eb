//! What an output's name leads to: a file that can be replaced, or a stream that can only be written.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::identity::{Identity, folder_of, is_windows_device, link_chain};

#[derive(Clone, PartialEq, Eq)]
pub enum Destination {
    /// A regular file, or nothing yet.
    File(PathBuf),
    /// A device, a pipe, or an open descriptor.
    Stream(PathBuf),
    /// These two go through the descriptor that the caller gave. Opening its file again would empty a log.
    StandardOutput,
    StandardError,
}

/// What becomes of a name that is a symbolic link to a regular file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Symlink {
    Replace,
    Follow,
}

impl Destination {
    pub fn of(path: &Path, symlink: Symlink) -> Self {
        let mut chain: Vec<PathBuf> = link_chain(path).collect();
        let links = &chain[..chain.len() - 1];
        if links.iter().any(|link| is_descriptor(link)) || chain.iter().any(|it| it.starts_with("/dev/fd")) {
            let identity = Identity::of(path);
            let is_same = |standard: &Self| identity.is_some() && standard.identity() == identity;
            let standard = [Self::StandardOutput, Self::StandardError].into_iter().find(is_same);
            return standard.unwrap_or_else(|| Self::Stream(path.to_owned()));
        }
        if is_windows_device(path) || path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return Self::Stream(path.to_owned());
        }
        Self::File(chain.pop().filter(|_| symlink == Symlink::Follow).unwrap_or_else(|| path.to_owned()))
    }

    pub fn identity(&self) -> Option<Identity> {
        match self {
            Self::File(path) | Self::Stream(path) => Identity::of(path),
            Self::StandardOutput => Identity::of(Path::new("/dev/fd/1")),
            Self::StandardError => Identity::of(Path::new("/dev/fd/2")),
        }
    }

    /// Removes an earlier link's output. A stream is never removed.
    pub fn remove(&self) {
        let Self::File(path) = self else { return };
        // Freeing a large file's pages takes long. While it is open, that waits until the process ends.
        if cfg!(target_os = "linux") && path.is_file() {
            std::mem::forget(File::open(path));
        }
        // If it cannot be removed it cannot be replaced either, and that is reported.
        let _ = fs::remove_file(path);
    }

    pub(crate) fn write(&self, bytes: &[u8]) -> io::Result<()> {
        match self {
            // A device of Windows has no length to cut.
            Self::File(path) | Self::Stream(path) => {
                File::options().write(true).truncate(cfg!(unix)).open(path)?.write_all(bytes)
            }
            Self::StandardOutput => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Self::StandardError => io::stderr().write_all(bytes),
        }
    }
}

/// Linux shows open descriptors as links in `/proc/PID/fd`, where `/dev/stdout` and `/dev/fd` lead.
fn is_descriptor(link: &Path) -> bool {
    folder_of(link).canonicalize().is_ok_and(|folder| folder.starts_with("/proc") && folder.ends_with("fd"))
}
