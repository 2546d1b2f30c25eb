//! Which files a link reads; and where it finds them, when it repeats one that `--reproduce` packed.
//!
//! A repeated link keeps the original paths, because scripts match them. Only the calls to the system see others.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf, Prefix};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::identity::Identity;

static OPENED: Mutex<Vec<Opened>> = Mutex::new(Vec::new());
/// The folder that stands for `/`, and the original current folder.
static ROOT: OnceLock<(PathBuf, PathBuf)> = OnceLock::new();

pub struct Opened {
    pub path: PathBuf,
    pub identity: Option<Identity>,
}

pub(crate) fn note_read(path: &Path, identity: Option<Identity>) {
    opened().push(Opened { path: path.to_owned(), identity });
}

/// The files that have been opened, in no fixed order and with repeats. No file can be opened while this is held.
pub fn opened() -> MutexGuard<'static, Vec<Opened>> {
    OPENED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn change_root(root: PathBuf, original_folder: PathBuf) {
    ROOT.get_or_init(|| (root, original_folder));
}

/// The path from the root, without `.` and `..`, that `path` has when seen from `folder`. A drive or a share of Windows
/// becomes a folder.
pub fn from_root(folder: &Path, path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in folder.join(path).components() {
        match component {
            Component::Normal(name) => plain.push(name),
            Component::ParentDir => drop(plain.pop()),
            Component::Prefix(prefix) => match prefix.kind() {
                Prefix::Disk(letter) | Prefix::VerbatimDisk(letter) => plain.push(char::from(letter).to_string()),
                Prefix::UNC(host, share) | Prefix::VerbatimUNC(host, share) => plain.extend([host, share]),
                Prefix::Verbatim(name) | Prefix::DeviceNS(name) => plain.push(name),
            },
            Component::RootDir | Component::CurDir => {}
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
