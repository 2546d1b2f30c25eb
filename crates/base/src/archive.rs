//! `ar` archives, regular and thin.

mod nested;

use std::path::{Path, PathBuf};

use bstr::{BStr, ByteSlice};
use object::read::archive::{ArchiveFile, ArchiveMember, ArchiveOffset};

use crate::files::ledger;
use crate::{Error, Result};
use nested::Nested;

pub fn is_archive(data: &[u8]) -> bool {
    data.starts_with(&object::archive::MAGIC) || data.starts_with(&object::archive::THIN_MAGIC)
}

/// The files that a thin archive names, which are inputs whether or not they are linked. Other files name none.
pub fn add_thin_members(path: &Path, data: &[u8]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    if data.starts_with(&object::archive::THIN_MAGIC) {
        for member in Archive::parse(path, data)?.members()? {
            let holder = match member.contents {
                Contents::File(path) => path,
                Contents::Inline(_) => member.archive.to_owned(),
            };
            // The members of an ordinary archive follow one another.
            if paths.last() != Some(&holder) {
                ledger::add_input(&holder);
                paths.push(holder);
            }
        }
    }
    Ok(paths)
}

pub struct Archive<'a> {
    path: &'a Path,
    data: &'a [u8],
    file: ArchiveFile<'a>,
    nested: Nested,
    /// Files that only count as members.
    loose: Vec<(&'a Path, &'a [u8])>,
}

pub struct Member<'a> {
    pub name: &'a BStr,
    pub contents: Contents<'a>,
    /// The archive that it belongs to. A thin archive may list the members of an ordinary one.
    pub archive: &'a Path,
    /// Where inline contents start in that archive.
    pub offset: u64,
}

pub enum Contents<'a> {
    Inline(&'a [u8]),
    /// A thin archive only names the file.
    File(PathBuf),
}

/// A definition that the archive's index lists.
pub struct IndexEntry<'a> {
    pub name: &'a [u8],
    /// Identifies the member, for [`Archive::member_at`].
    pub offset: u64,
}

impl<'a> Archive<'a> {
    pub fn parse(path: &'a Path, data: &'a [u8]) -> Result<Self> {
        let (data, places) = nested::take_places(data);
        let file = ArchiveFile::parse(data).map_err(|error| damaged(path, error))?;
        let mut archive = Self { path, data, file, nested: Nested::default(), loose: Vec::new() };
        archive.nested = Nested::open(&archive, &places)?;
        Ok(archive)
    }

    pub fn path(&self) -> &'a Path {
        self.path
    }

    /// For `--start-lib`. It has no index, and the empty path.
    pub fn of_files(files: Vec<(&'a Path, &'a [u8])>) -> Result<Self> {
        Ok(Self { loose: files, ..Self::parse(Path::new(""), &object::archive::MAGIC)? })
    }

    /// The archive file that holds these bytes of a member, and their offset in it.
    pub fn locate(&self, bytes: &[u8]) -> Option<(&'a Path, u64)> {
        if !self.data.as_ptr_range().contains(&bytes.as_ptr()) {
            return self.nested.archives.iter().find_map(|inner| inner.locate(bytes));
        }
        Some((self.path, (bytes.as_ptr().addr() - self.data.as_ptr().addr()) as u64))
    }

    /// The symbol index, if there is one. Reading it touches no member.
    pub fn index(&self) -> Result<Option<Vec<IndexEntry<'a>>>> {
        let read = || -> object::Result<_> {
            let Some(symbols) = self.file.symbols()? else { return Ok(None) };
            let entries = symbols.map(|symbol| symbol.map(|s| IndexEntry { name: s.name(), offset: s.offset().0 }));
            entries.collect::<object::Result<_>>().map(Some)
        };
        read().map_err(|error| damaged(self.path, error))
    }

    pub fn member_at(&self, offset: u64) -> Result<Member<'a>> {
        self.describe(self.file.member(ArchiveOffset(offset)))
    }

    /// The first member that the index lists. Others may be mere placeholders.
    pub fn first_member(&self) -> Option<Member<'a>> {
        self.member_at(self.file.symbols().ok()??.next()?.ok()?.offset().0).ok()
    }

    /// The member that stands first in the file, whether or not the index lists it.
    pub fn leading_member(&self) -> Option<Member<'a>> {
        self.describe(self.file.members().next()?).ok()
    }

    pub fn members(&self) -> Result<Vec<Member<'a>>> {
        let loose = self.loose.iter().map(|&(path, data)| {
            let name = path.as_os_str().as_encoded_bytes().as_bstr();
            Ok(Member { name, contents: Contents::Inline(data), archive: self.path, offset: 0 })
        });
        self.file.members().map(|member| self.describe(member)).chain(loose).collect()
    }

    fn describe(&self, member: object::Result<ArchiveMember<'a>>) -> Result<Member<'a>> {
        let member = member.map_err(|error| damaged(self.path, error))?;
        if let Some((inner, offset)) = self.nested.place_of(&member, self.data) {
            return inner.member_at(offset);
        }
        let contents = if member.is_thin() {
            Contents::File(tsugi_sys::with_slashes(self.path.with_file_name(&*member.name().to_path_lossy())))
        } else {
            Contents::Inline(member.data(self.data).map_err(|error| damaged(self.path, error))?)
        };
        Ok(Member { name: member.name().as_bstr(), contents, archive: self.path, offset: member.file_range().0 })
    }
}

fn damaged(path: &Path, error: object::Error) -> Error {
    Error::new(format!("{}: damaged archive: {error}", path.display()))
}
