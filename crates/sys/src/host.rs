//! Where hosts differ in how they name files.

use std::io;
use std::path::{Path, PathBuf};

/// Gives a program another name. On Windows it is a copy: a symbolic link needs privileges, and a hard link cannot be
/// removed while the program runs.
pub fn make_alias(program: &Path, alias: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(program, alias);
    #[cfg(windows)]
    std::fs::copy(program, alias).map(drop)
}

/// On Windows inputs go by names with slashes, so that patterns, maps and outputs are the same as on other hosts.
pub fn with_slashes(path: PathBuf) -> PathBuf {
    #[cfg(windows)]
    return crate::windows::with_slashes(path);
    #[cfg(unix)]
    path
}

/// On other hosts too, a path that was written for Windows gets slashes, if only then it names something.
pub fn existing_spelling(path: PathBuf) -> PathBuf {
    let path = with_slashes(path);
    let slashed =
        path.to_str().filter(|text| text.contains('\\') && !path.exists()).map(|text| text.replace('\\', "/"));
    slashed.map(PathBuf::from).filter(|slashed| slashed.exists()).unwrap_or(path)
}
