//! The objects' DWARF, joined and relocated for the analysis alone.
//!
//! Types narrow the targets of indirect calls, so they change bounds, and a bound can decide the layout. They are
//! therefore taken from the objects and not from the output: `--strip-debug` or `/DISCARD/` must not move anything.

use std::borrow::Cow;

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::{Id, leb128};
use tsugi_dwarf::Width;
use tsugi_layout::FileId;

use crate::format::{Relocation, Relocations, SymbolPlace, decompress, load, store};
use crate::image::Image;
use crate::inputs::Inputs;
use crate::target::{DataField, Operation};

/// The others describe unwinding, macros and indexes, which say nothing of lines or types.
const NAMES: [&str; 11] = [
    ".debug_abbrev",
    ".debug_addr",
    ".debug_info",
    ".debug_line",
    ".debug_line_str",
    ".debug_loc",
    ".debug_loclists",
    ".debug_ranges",
    ".debug_rnglists",
    ".debug_str",
    ".debug_str_offsets",
];

/// The address of what is not in the program. All ones would start a new base address in a list of ranges.
const DEAD: u64 = u64::MAX - 1;

/// An input section.
struct Part {
    file: FileId,
    index: u32,
    /// Into [`NAMES`].
    name: usize,
    data: &'static [u8],
    relocations: Relocations,
}

/// Where each part starts in its joined section, by its file and its index there.
type Offsets = HashMap<(FileId, u32), u64>;

pub fn sections(image: &Image<'_>) -> Vec<(&'static str, Vec<u8>)> {
    let files = (0..image.inputs.files.len()).into_par_iter().map(FileId::new);
    let parts: Vec<Part> =
        files.filter(|&file| !is_unused(image, file)).flat_map_iter(|file| parts_of(image.inputs, file)).collect();
    let (mut sizes, mut offsets) = ([0; NAMES.len()], Offsets::new());
    for part in &parts {
        offsets.insert((part.file, part.index), sizes[part.name] as u64);
        sizes[part.name] += part.data.len();
    }
    let mut joined = sizes.map(|size| vec![0; size]);
    let mut rests = joined.each_mut().map(Vec::as_mut_slice);
    let mut take = |part: &Part| rests[part.name].split_off_mut(..part.data.len()).expect("the parts add up");
    let jobs: Vec<_> = parts.iter().map(|part| (part, take(part))).collect();
    jobs.into_par_iter().for_each(|(part, out)| {
        out.copy_from_slice(part.data);
        for relocation in part.relocations.iter() {
            // A field that cannot be filled in costs only precision.
            apply(image, &offsets, part, &relocation, out);
        }
    });
    NAMES.into_iter().zip(joined).collect()
}

/// Whether all of its code has been collected, and all of its data. A file without code may describe that of others.
fn is_unused(image: &Image<'_>, file: FileId) -> bool {
    let (sections, positions) = (&image.inputs.sections, &image.layout.state.positions);
    let filled = image.inputs.tables[file].ids.iter().flatten().copied().filter(|&id| sections[id].size != 0);
    filled.clone().any(|id| sections[id].has(elf::SHF_EXECINSTR))
        && !filled.filter(|&id| sections[id].has(elf::SHF_ALLOC)).any(|id| positions[id].output.is_some())
}

/// Nothing if what the file has cannot be used whole.
fn parts_of(inputs: &Inputs, file: FileId) -> Vec<Part> {
    let (object, table) = (&inputs.files[file].object, &inputs.tables[file]);
    if inputs.files[file].is_just_symbols {
        return Vec::new();
    }
    let wanted = (0..).zip(object.sections()).filter_map(|(index, header)| {
        let name = match object.section_name(&header) {
            _ if header.has(elf::SHF_ALLOC) || header.has(elf::SHF_GROUP) => return None,
            [b'.', b'z', rest @ ..] => Cow::Owned([b".", rest].concat()),
            name => Cow::Borrowed(name),
        };
        Some((index, NAMES.iter().position(|own| own.as_bytes() == &*name)?))
    });
    let part = |(index, name)| {
        let (data, relocations) = match table.id(index) {
            Some(id) => (inputs.bodies[id].data, inputs.relocations(id)),
            None => stripped(inputs, file, index)?,
        };
        Some(Part { file, index, name, data, relocations })
    };
    wanted.map(part).collect::<Option<_>>().unwrap_or_default()
}

/// A section that is not linked. It has not followed code that was rewritten, and is of no use then.
fn stripped(inputs: &Inputs, file: FileId, index: u32) -> Option<(&'static [u8], Relocations)> {
    let (object, table) = (&inputs.files[file].object, &inputs.tables[file]);
    let is_rewritten =
        |id| !object.contents(&inputs.header(id)).is_ok_and(|old| std::ptr::eq(old, inputs.bodies[id].data));
    let has_code = |&id: &_| inputs.sections[id].has(elf::SHF_EXECINSTR) && !inputs.bodies[id].data.is_empty();
    if table.sections().filter(has_code).any(is_rewritten) {
        return None;
    }
    let mut header = object.section(index);
    let mut data = object.contents(&header).ok()?;
    if header.has(elf::SHF_COMPRESSED) || object.section_name_starts_with(&header, b".z") {
        data = decompress(object, &mut header, data).ok()?;
    }
    let mut tables = table.relocation_sections.iter().map(|&index| object.section(index));
    let Some(header) = tables.find(|header| header.info == index) else {
        return Some((data, Relocations::new(&[], inputs.target.is_64, true)));
    };
    let entries = object.relocation_table(&header, inputs.target.variant).ok()?;
    Some((data, Relocations::new(entries.bytes, inputs.target.is_64, entries.has_addends)))
}

fn apply(image: &Image<'_>, offsets: &Offsets, part: &Part, relocation: &Relocation, out: &mut [u8]) -> Option<()> {
    let (facts, at) = (&image.inputs.target.cpu.relocations, usize::try_from(relocation.offset).ok()?);
    let addend = match part.relocations.has_addends() {
        true => relocation.addend,
        false => (facts.addend_in_place)(relocation.kind, part.data, at).ok()?,
    };
    let value = value_of(image, offsets, part.file, relocation.symbol, addend).unwrap_or(DEAD);
    if let Some(DataField { size, operation }) = (facts.data_field)(relocation.kind) {
        return store(out, at, operation.apply(load(out, at, size).ok()?, value), size).ok();
    }
    let &(_, width, operation) = facts.partial_fields.iter().find(|field| field.0 == relocation.kind)?;
    let field = out.get_mut(at..).filter(|_| width == Width::Uleb128)?;
    let (size, old) = (leb128::stored_size(field)?, leb128::take_unsigned(&mut &*field)?);
    let operation = if operation == tsugi_dwarf::Operation::Set { Operation::Set } else { Operation::Subtract };
    // Each half of a pair is cut to the field, and their difference still comes out right.
    leb128::write_padded(&mut field[..size], operation.apply(old, value));
    Some(())
}

/// An address, or an offset in a joined section.
fn value_of(image: &Image<'_>, offsets: &Offsets, file: FileId, symbol: u32, addend: i64) -> Option<u64> {
    let (inputs, owner) = (image.inputs, &image.inputs.files[file]);
    if symbol == 0 || !owner.object.has_symbol(symbol) {
        return None;
    }
    // GCC's link-time optimisation refers to the entries of other files by global symbols.
    let (home, entry) = match owner.global(symbol) {
        Some(id) => (inputs.symbols.resolutions[id].file, inputs.entry_of(id)),
        None => (Some(file), owner.object.symbol(symbol)),
    };
    if let (Some(home), SymbolPlace::Section(index)) = (home, entry.place)
        && let Some(offset) = offsets.get(&(home, index))
    {
        return Some(offset.wrapping_add(entry.value).wrapping_add_signed(addend));
    }
    let value = image.addresses.target(file, symbol, addend);
    value.is_defined().then(|| value.address.wrapping_add_signed(addend))
}
