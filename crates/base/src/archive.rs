//! `ar` archives, regular and thin.

use std::path::{Path, PathBuf};

use bstr::{BStr, ByteSlice};
use object::read::archive::{ArchiveFile, ArchiveMember, ArchiveOffset};

use crate::{Error, Result};

pub fn is_archive(data: &[u8]) -> bool {
    data.starts_with(&object::archive::MAGIC) || data.starts_with(&object::archive::THIN_MAGIC)
}

pub struct Archive<'a> {
    path: &'a Path,
    data: &'a [u8],
    file: ArchiveFile<'a>,
}

pub struct Member<'a> {
    pub name: &'a BStr,
    pub contents: Contents<'a>,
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
        Ok(Self { path, data, file: ArchiveFile::parse(data).map_err(|error| damaged(path, error))? })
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

    pub fn members(&self) -> Result<Vec<Member<'a>>> {
        self.file.members().map(|member| self.describe(member)).collect()
    }

    fn describe(&self, member: object::Result<ArchiveMember<'a>>) -> Result<Member<'a>> {
        let member = member.map_err(|error| damaged(self.path, error))?;
        let contents = if member.is_thin() {
            Contents::File(self.path.with_file_name(&*member.name().to_path_lossy()))
        } else {
            Contents::Inline(member.data(self.data).map_err(|error| damaged(self.path, error))?)
        };
        Ok(Member { name: member.name().as_bstr(), contents })
    }
}

fn damaged(path: &Path, error: object::Error) -> Error {
    Error::new(format!("{}: damaged archive: {error}", path.display()))
}
