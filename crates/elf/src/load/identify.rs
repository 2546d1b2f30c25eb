//! What a file is, told from its first bytes.

use std::path::Path;

use object::elf;
use tsugi_base::archive::{self, Archive, Contents};
use tsugi_lto::Ir;
use tsugi_sys::MappedFile;

use crate::format::ir;

pub fn is_shared_library(data: &[u8]) -> bool {
    data.starts_with(&elf::ELFMAG) && data.get(16..18) == Some(&elf::ET_DYN.0.to_le_bytes())
}

/// The machine and class of an ELF file or of bitcode, or of an archive's first member.
pub fn machine_of(path: &Path, data: &[u8]) -> Option<(elf::Machine, bool)> {
    let of_object = |data: &[u8]| {
        let Some(header) = data.strip_prefix(&elf::ELFMAG) else { return ir::machine_of(Ir::of_bitcode(data)?) };
        let header = header.get(..16)?;
        Some((elf::Machine(u16::from_le_bytes([header[14], header[15]])), header[0] == 2))
    };
    if !archive::is_archive(data) {
        return of_object(data);
    }
    match Archive::parse(path, data).ok()?.first_member()?.contents {
        Contents::Inline(bytes) => of_object(bytes),
        Contents::File(path) => of_object(&MappedFile::open(&path).ok()?),
    }
}
