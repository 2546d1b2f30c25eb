//! Whether two names mean one file.

use std::ffi::OsString;
use std::fs::{File, Metadata};
#[cfg(unix)]
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

#[cfg(unix)]
type Node = (u64, u64);
#[cfg(windows)]
use crate::windows::{self, Node};

/// The same under every name of a file: through hard links, symbolic links, `.` and `..`, and in any case of letters
/// that the file system takes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Identity {
    node: Node,
    /// For a file that does not exist yet. The node is then its folder.
    name: Option<OsString>,
}

impl Identity {
    /// `None` where writing can destroy nothing: a device such as `/dev/null`, a folder, or a name in no folder.
    pub fn of(path: &Path) -> Option<Self> {
        if is_windows_device(path) {
            return None;
        }
        if let Ok(metadata) = path.metadata() {
            let can_be_lost = !metadata.is_dir() && !is_character_device(&metadata);
            return Some(Self { node: node_at(path, &metadata).filter(|_| can_be_lost)?, name: None });
        }
        let end = link_chain(path).last()?;
        // On Windows this also drops the dots and spaces at a name's end, as opening it would.
        let name = std::path::absolute(&end).ok()?.file_name()?.to_owned();
        // Their usual file systems ignore case. Where one does not, two such names are refused all the same.
        let ignores_case = cfg!(any(windows, target_os = "macos"));
        let name = if ignores_case { name.to_string_lossy().to_lowercase().into() } else { name };
        let folder = folder_of(&end);
        Some(Self { node: node_at(folder, &folder.metadata().ok()?)?, name: Some(name) })
    }

    #[cfg(unix)]
    pub(crate) fn of_open(_: &File, metadata: &Metadata) -> Option<Self> {
        (!is_character_device(metadata)).then(|| Self { node: (metadata.dev(), metadata.ino()), name: None })
    }

    #[cfg(windows)]
    pub(crate) fn of_open(file: &File, _: &Metadata) -> Option<Self> {
        Some(Self { node: windows::node_of(file)?, name: None })
    }

    pub fn exists(&self) -> bool {
        self.name.is_none()
    }
}

#[cfg(unix)]
fn node_at(_: &Path, metadata: &Metadata) -> Option<Node> {
    Some((metadata.dev(), metadata.ino()))
}

#[cfg(windows)]
fn node_at(path: &Path, _: &Metadata) -> Option<Node> {
    windows::node_of(&windows::open_to_identify(path).ok()?)
}

/// Unix tells a device by its metadata.
#[cfg_attr(windows, allow(unused_variables))]
fn is_character_device(metadata: &Metadata) -> bool {
    #[cfg(unix)]
    return metadata.file_type().is_char_device();
    #[cfg(windows)]
    false
}

/// Windows tells one by its name.
#[cfg_attr(unix, allow(unused_variables))]
pub(crate) fn is_windows_device(path: &Path) -> bool {
    #[cfg(windows)]
    return windows::is_device(path);
    #[cfg(unix)]
    false
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The path, and each one that its symbolic links lead to in turn.
pub(crate) fn link_chain(path: &Path) -> impl Iterator<Item = PathBuf> {
    /// Linux follows no more, so a longer chain is a circle.
    const MAX_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(folder_of(link).join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS + 1)
}
