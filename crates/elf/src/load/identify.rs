//! What a file is, told from its first bytes.

use std::path::Path;

use object::elf;
use tsugi_base::archive::{self, Archive, Contents};
use tsugi_lto::Ir;
use tsugi_sys::MappedFile;

use crate::format::{ByteOrder, Identity, ir};

pub fn is_shared_library(data: &[u8]) -> bool {
    data.starts_with(&elf::ELFMAG)
        && order_of(data).load(data, 16, 2).is_ok_and(|kind| kind == u64::from(elf::ET_DYN.0))
}

fn order_of(file: &[u8]) -> ByteOrder {
    ByteOrder::big_if(file.get(5) == Some(&2))
}

/// What an ELF file or bitcode is for, or the first member in an archive's index.
pub fn identity_of(path: &Path, data: &[u8]) -> Option<Identity> {
    let of_object = |data: &[u8]| {
        if !data.starts_with(&elf::ELFMAG) {
            return ir::identity_of(Ir::of_bitcode(data)?);
        }
        let order = order_of(data);
        Some(Identity { machine: elf::Machine(order.load(data, 18, 2).ok()? as u16), is_64: data[4] == 2, order })
    };
    if !archive::is_archive(data) {
        return of_object(data);
    }
    let archive = Archive::parse(path, data).ok()?;
    match archive.first_member()?.contents {
        Contents::Inline(bytes) => of_object(bytes),
        Contents::File(path) => of_object(&MappedFile::open(&path).ok()?),
    }
}
