//! Where hosts differ in how they name files, and the switch that makes Linux behave like the others.

use std::io;
use std::path::{Path, PathBuf};

/// `TSUGI_PORTABLE` takes the path of a host without Linux's calls or symbolic links, so that tests reach it.
pub(crate) fn is_portable() -> bool {
    std::env::var_os("TSUGI_PORTABLE").is_some_and(|value| !value.is_empty() && value != "0")
}

/// Gives a program another name. On Windows a symbolic link needs privileges, so it is a copy.
pub fn make_alias(program: &Path, alias: &Path) -> io::Result<()> {
    #[cfg(unix)]
    if !is_portable() {
        return std::os::unix::fs::symlink(program, alias);
    }
    std::fs::copy(program, alias).map(drop)
}

/// A path that was written for Windows gets slashes, if only then it names something.
pub fn existing_spelling(path: PathBuf) -> PathBuf {
    let slashed =
        path.to_str().filter(|text| text.contains('\\') && !path.exists()).map(|text| text.replace('\\', "/"));
    slashed.map(PathBuf::from).filter(|slashed| slashed.exists()).unwrap_or(path)
}
