//! Whether two names mean one file.

use std::ffi::OsString;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

/// The same under every name of a file: through hard links, symbolic links, `.` and `..`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Identity {
    #[cfg(unix)]
    node: (u64, u64),
    #[cfg(not(unix))]
    node: Option<PathBuf>,
    /// For a file that does not exist yet. The node is then its folder.
    name: Option<OsString>,
}

impl Identity {
    /// `None` where writing can destroy nothing: a device such as `/dev/null`, a folder, or a name in no folder.
    pub fn of(path: &Path) -> Option<Self> {
        if let Ok(metadata) = path.metadata() {
            return Self::of_open(path, &metadata);
        }
        let end = link_chain(path).last()?;
        let folder = folder_of(&end);
        Some(Self { name: Some(end.file_name()?.to_owned()), ..Self::of_node(folder, &folder.metadata().ok()?) })
    }

    pub(crate) fn of_open(path: &Path, metadata: &Metadata) -> Option<Self> {
        #[cfg(unix)]
        if std::os::unix::fs::FileTypeExt::is_char_device(&metadata.file_type()) {
            return None;
        }
        (!metadata.is_dir()).then(|| Self::of_node(path, metadata))
    }

    #[cfg(unix)]
    fn of_node(_: &Path, metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self { node: (metadata.dev(), metadata.ino()), name: None }
    }

    #[cfg(not(unix))]
    fn of_node(path: &Path, _: &Metadata) -> Self {
        Self { node: path.canonicalize().ok(), name: None }
    }

    pub fn exists(&self) -> bool {
        self.name.is_none()
    }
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
