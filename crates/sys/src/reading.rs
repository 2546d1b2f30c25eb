//! Which files a link reads; and where it finds them, when it repeats one that `--reproduce` packed.
//!
//! A repeated link keeps the original paths, because scripts match them. Only the calls to the system see others.

use std::borrow::Cow;
use std::fs::Metadata;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

static OPENED: Mutex<Vec<Identity>> = Mutex::new(Vec::new());
static RECORD: OnceLock<Mutex<Vec<PathBuf>>> = OnceLock::new();
/// The folder that stands for `/`, and the original current folder.
static ROOT: OnceLock<(PathBuf, PathBuf)> = OnceLock::new();

pub fn start_recording() {
    RECORD.get_or_init(Mutex::default);
}

#[cfg(unix)]
type Identity = (u64, u64);
#[cfg(not(unix))]
type Identity = Option<PathBuf>;

#[cfg(unix)]
fn identity(_: &Path, metadata: &Metadata) -> Identity {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

#[cfg(not(unix))]
fn identity(path: &Path, _: &Metadata) -> Identity {
    path.canonicalize().ok()
}

/// Whether this regular file has been read, under any name.
pub fn was_read(path: &Path) -> bool {
    let opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    path.metadata().is_ok_and(|metadata| metadata.is_file() && opened.contains(&identity(path, &metadata)))
}

pub(crate) fn note_read(path: &Path, metadata: &Metadata) {
    OPENED.lock().unwrap_or_else(PoisonError::into_inner).push(identity(path, metadata));
    if let Some(record) = RECORD.get() {
        record.lock().unwrap_or_else(PoisonError::into_inner).push(path.to_owned());
    }
}

/// The paths that have been opened, in no fixed order and with repeats.
pub fn recorded() -> Vec<PathBuf> {
    RECORD.get().map(|record| record.lock().unwrap_or_else(PoisonError::into_inner).clone()).unwrap_or_default()
}

pub fn change_root(root: PathBuf, original_folder: PathBuf) {
    ROOT.get_or_init(|| (root, original_folder));
}

/// The path from the root, without `.` and `..`, that `path` has when seen from `folder`.
pub fn from_root(folder: &Path, path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in folder.join(path).components() {
        match component {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => drop(plain.pop()),
            Component::Prefix(_) | Component::RootDir | Component::CurDir => {}
        }
    }
    plain
}

/// Where to look for the input that goes by this path.
#[inline]
pub fn real_path(path: &Path) -> Cow<'_, Path> {
    ROOT.get().map_or(path.into(), |(root, folder)| root.join(from_root(folder, path)).into())
}

pub fn is_file(path: &Path) -> bool {
    real_path(path).is_file()
}
