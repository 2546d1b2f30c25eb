//! `--compress-debug-sections` and `--compress-sections`: copies a finished file, and compresses sections on the way.
//!
//! Compressing costs far more than the copy, and this way no other pass needs to know of it.

use std::io;
use std::path::Path;

use bstr::ByteSlice;
use flate2::{Compress, FlushCompress};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, elf};
use rayon::prelude::*;
use tsugi_base::files::{cannot_write, create};
use tsugi_base::{Error, Result};
use tsugi_sys::OutputFile;
use zlib_rs::adler32::{adler32, adler32_combine};

use crate::format::{Encoder, SectionHeader, SectionHeaders, carve};
use crate::options::{Compression, Options};
use crate::target::Target;

/// How much one task compresses.
const PART: usize = 1 << 20;

struct Outline {
    sections: Vec<SectionHeader>,
    /// How each section is to be compressed if it is not loaded, and at which level.
    methods: Vec<Option<(Compression, u32)>>,
    names: usize,
    /// Everything up to here keeps its place: the headers, and what is loaded.
    fixed_end: u64,
    segment_offsets: Vec<u64>,
}

fn outline<Header: FileHeader<Endian = Endianness>>(
    file: &[u8],
    options: &Options,
    target: Target,
) -> object::Result<Outline> {
    let (header, order) = (Header::parse(file)?, target.order.endianness());
    let (segments, raw, table) =
        (header.program_headers(order, file)?, header.section_headers(order, file)?, header.sections(order, file)?);
    let headers = SectionHeaders::copied(object::bytes_of_slice(raw), target.variant);
    let loaded = segments.iter().filter(|segment| segment.p_type(order) == elf::PT_LOAD);
    let headers_end = target.file_header_size() + segments.len() as u64 * target.program_header_size();
    Ok(Outline {
        sections: (0..).map_while(|index| headers.get(index)).collect(),
        methods: raw
            .iter()
            .map(|raw| table.section_name(order, raw).ok().and_then(|name| options.sections.compression_of(name)))
            .collect(),
        names: header.shstrndx(order, file)? as usize,
        fixed_end: loaded
            .map(|segment| segment.file_range(order))
            .map(|(start, size)| start + size)
            .fold(headers_end, u64::max),
        segment_offsets: segments.iter().map(|segment| segment.p_offset(order).into()).collect(),
    })
}

pub fn copy(mut plain: OutputFile, options: &Options, target: Target, path: &Path) -> Result<OutputFile> {
    let (plain, word) = (&*plain.bytes(), target.word_size());
    let read =
        if target.is_64 { outline::<elf::FileHeader64<Endianness>> } else { outline::<elf::FileHeader32<Endianness>> };
    let Outline { mut sections, methods, names, fixed_end, segment_offsets } = read(plain, options, target)
        .map_err(|error| Error::new(format!("cannot compress {}: {error}", path.display())))?;
    let is_stored = |header: &SectionHeader| header.kind != elf::SHT_NOBITS;
    let moved: Vec<usize> = (1..sections.len()).filter(|&index| sections[index].offset >= fixed_end).collect();
    let bytes_of = |header: &SectionHeader| match is_stored(header) {
        true => &plain[header.offset as usize..][..header.size as usize],
        false => &[],
    };
    let compressed = moved.par_iter().map(|&index| match &sections[index] {
        header
            if let Some((method, level)) = methods[index]
                && index != names
                && !header.has(elf::SHF_ALLOC) =>
        {
            compress(bytes_of(header), header, method, level, target)
        }
        _ => Ok(None),
    });
    let compressed: Vec<_> = compressed.collect::<io::Result<_>>().map_err(|error| cannot_write(path, error))?;
    let mut new_names = bytes_of(&sections[names]).to_vec();
    let is_renamed = |index: usize| matches!(methods[index], Some((Compression::ZlibByName, _)));
    let renamed =
        moved.iter().zip(&compressed).filter(|&(&index, compressed)| compressed.is_some() && is_renamed(index));
    rename(&mut sections, &renamed.map(|(&index, _)| index).collect::<Vec<_>>(), &mut new_names);
    let (mut pieces, mut ranges) = (vec![&plain[..fixed_end as usize]], Vec::from_iter(Some(0..fixed_end)));
    let (mut new_offsets, mut end) = (segment_offsets.clone(), fixed_end);
    for (&index, compressed) in moved.iter().zip(&compressed) {
        let header = &mut sections[index];
        let bytes = if index == names { &new_names } else { compressed.as_deref().unwrap_or(bytes_of(header)) };
        if is_stored(header) {
            header.size = bytes.len() as u64;
        }
        match compressed {
            Some(_) if is_renamed(index) => header.alignment = 1,
            Some(_) => (header.flags, header.alignment) = (header.flags | elf::SHF_COMPRESSED.0, word),
            None => {}
        }
        let start = end.next_multiple_of(header.alignment.clamp(1, target.max_page_size));
        let holders = new_offsets.iter_mut().zip(&segment_offsets).filter(|(_, old)| **old == header.offset);
        holders.for_each(|(new, _)| *new = start);
        (header.offset, end) = (start, start + bytes.len() as u64);
        pieces.push(bytes);
        ranges.push(start..end);
    }
    let table = end.next_multiple_of(word);
    let is_executable = plain[16..18] != target.order.u16(elf::ET_REL.0);
    let mut file = create(path, table + sections.len() as u64 * target.section_header_size(), is_executable)?;
    let slices = carve(file.bytes(), &ranges).unwrap_or_default();
    slices.into_par_iter().zip(pieces).for_each(|(out, bytes)| out.copy_from_slice(bytes));
    let mut put = |at: u64, value: u64| _ = Encoder::new(&mut file.bytes()[at as usize..], target.variant).word(value);
    // `e_shoff`, and each `p_offset`.
    put(24 + 2 * word, table);
    for (index, offset) in (0..).zip(new_offsets) {
        put(target.file_header_size() + index * target.program_header_size() + word, offset);
    }
    let mut encoder = Encoder::new(&mut file.bytes()[table as usize..], target.variant);
    sections.iter().for_each(|header| encoder.section_header(header));
    Ok(file)
}

/// Turns `.debug_info` into `.zdebug_info`, also in the name of its relocations. `shrunk` is in order.
fn rename(sections: &mut [SectionHeader], shrunk: &[usize], names: &mut Vec<u8>) {
    for (index, header) in sections.iter_mut().enumerate() {
        let subject = if matches!(header.kind, elf::SHT_REL | elf::SHT_RELA) { header.info as usize } else { index };
        if shrunk.binary_search(&subject).is_ok() {
            let old = names[header.name as usize..].split_inclusive(|&byte| byte == 0).next().unwrap_or_default();
            let new = old.replacen(".debug", ".zdebug", 1);
            header.name = names.len() as u32;
            names.extend(new);
        }
    }
}

/// `None` if that would save nothing.
fn compress(
    bytes: &[u8],
    header: &SectionHeader,
    method: Compression,
    level: u32,
    target: Target,
) -> io::Result<Option<Vec<u8>>> {
    let mut out = vec![0; 3 * target.word_size() as usize];
    let kind = if method == Compression::Zlib { 1 } else { 2 };
    let reserved = &[0; 4][..target.word_size() as usize - 4];
    Encoder::new(&mut out, target.variant).u32(kind).bytes(reserved).word(header.size).word(header.alignment);
    if method == Compression::ZlibByName {
        out = [&b"ZLIB"[..], &header.size.to_be_bytes()].concat();
    }
    let parts = bytes.par_chunks(PART);
    if method == Compression::Zstd {
        // Frames may follow one another.
        let frames: Vec<_> = parts.map(|part| zstd::bulk::compress(part, level as i32)).collect::<io::Result<_>>()?;
        frames.iter().for_each(|frame| out.extend(frame));
    } else {
        let parts: Vec<_> =
            parts.map(|part| Ok((deflate(part, level)?, adler32(1, part), part.len()))).collect::<io::Result<_>>()?;
        let checksum = parts.iter().fold(1, |sum, part| adler32_combine(sum, part.1, part.2 as u64));
        // One stream: its header, the parts, an empty last block, and the checksum.
        out.extend([0x78, 0x01]);
        parts.iter().for_each(|part| out.extend(&part.0));
        out.extend([0x03, 0x00].into_iter().chain(checksum.to_be_bytes()));
    }
    Ok((out.len() < bytes.len()).then_some(out))
}

/// Blocks that end on a byte and do not end the stream.
fn deflate(part: &[u8], level: u32) -> io::Result<Vec<u8>> {
    let mut out = Vec::with_capacity(zlib_rs::compress_bound(part.len()) + 64);
    Compress::new(flate2::Compression::new(level), false).compress_vec(part, &mut out, FlushCompress::Sync)?;
    out.shrink_to_fit();
    Ok(out)
}
