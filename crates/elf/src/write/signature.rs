//! The linker's name in `.comment`, by which a user can tell that a switch of linker has happened.
//!
//! It is added after the layout, and only to a section that is not loaded, so no address and no loaded byte can
//! depend on it. An object from `-r` gets none, since a later link may load its `.comment`.

use object::elf;
use tsugi_layout::{OutputId, Program, Traits};
use tsugi_script::FilePattern;

use crate::format::{SectionHeader, SectionTable, plain};
use crate::image::Image;

const SECTION: &str = ".comment";
const TEXT: &str = concat!("Linker: Tsugi ", env!("CARGO_PKG_VERSION"), "\0");
const STRINGS: u64 = elf::SHF_MERGE.0 | elf::SHF_STRINGS.0;

/// The output section that is to end with the signature.
pub fn host(image: &Image<'_>) -> Option<OutputId> {
    image.layout.present_output_named(SECTION).filter(|_| !is_embedded_whole(image)).filter(|&id| {
        let placed = &image.layout.state.outputs[id];
        !placed.traits.contains(Traits::ALLOCATED) && placed.section_type() == elf::SHT_PROGBITS
    })
}

/// Adds the host, at the end of the file, where it has room to grow.
pub fn extend(table: &mut SectionTable, header: SectionHeader) {
    let has_strings = header.flags & STRINGS == STRINGS && header.entry_size == 1;
    // Other contents may lack a terminator.
    let size = header.size + u64::from(!has_strings) + TEXT.len() as u64;
    let (flags, entry_size) = if has_strings { (header.flags, 1) } else { (header.flags & !STRINGS, 0) };
    table.append(SECTION.as_bytes(), SectionHeader { size, flags, entry_size, ..header });
}

/// Adds a section for the signature alone, unless the output has a `.comment` or the script wants none.
pub fn append(table: &mut SectionTable, image: &Image<'_>) -> Option<u32> {
    let is_wanted = image.layout.present_output_named(SECTION).is_none()
        && !is_sent_away(&image.layout.program)
        && !is_embedded_whole(image);
    let header = SectionHeader { flags: STRINGS, entry_size: 1, ..plain(elf::SHT_PROGBITS, TEXT.len() as u64) };
    is_wanted.then(|| table.append(SECTION.as_bytes(), header))
}

/// Firmware that asks for its file header to be loaded is used as a file, as a vDSO is inside its kernel. There the
/// signature would be part of the image.
fn is_embedded_whole(image: &Image<'_>) -> bool {
    image.inputs.is_firmware && image.layout.program.program_headers.iter().any(|header| header.has_file_header)
}

/// The first rule that takes every file's comments discards them, or puts them in a section of another name.
fn is_sent_away(program: &Program) -> bool {
    let taker = program.rules.iter().find(|rule| {
        rule.syntax.as_ref().is_some_and(|syntax| {
            matches!(&syntax.file, FilePattern::Name(name) if name.text() == "*")
                && syntax.sections.iter().any(|pattern| pattern.name.matches(SECTION.as_bytes()))
        })
    });
    taker.is_some_and(|rule| program.outputs[rule.output].name != SECTION)
}

/// Writes the signature at the end of its section, and returns the bytes before it.
pub fn write(section: &mut [u8]) -> &mut [u8] {
    let (before, own) = section.split_at_mut(section.len() - TEXT.len());
    own.copy_from_slice(TEXT.as_bytes());
    before
}
