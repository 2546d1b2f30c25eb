//! Chooses the sections of one file that are linked, and describes them.

use bstr::ByteSlice;
use hashbrown::HashSet;
use object::elf;
use tsugi_base::{Id, Result, units};
use tsugi_layout::{FileId, InputSection, SectionId};

use crate::format::{
    Addends, Class, Object, Relocation, RelocationTable, Relocations, Variant, decompress, encode_relocations,
};
use crate::inputs::{Body, File, FileTable, Files, LARGE, Role, made_section};
use crate::options::{Options, Strip};

use crate::target::Target;

/// The largest alignment that a section may ask for.
const MAX_ALIGNMENT: u64 = 1 << 32;
/// A whole number of sections with their relocations, with groups or without.
const FETCHED_AHEAD: u32 = 12;
/// How the names start that `--strip-debug` leaves out.
const DEBUG: [&[u8]; 6] = [b".debug", b".zdebug", b".stab", b".line", b".gdb_index", b".gnu.linkonce.wi."];
/// `SHF_GNU_MBIND`, from a proposal that no loader has taken up.
const BOUND_TO_MEMORY: u64 = 0x100_0000;
pub const LINK_ONCE: &[u8] = b".gnu.linkonce.";
pub const WARNING: &[u8] = b".gnu.warning";

/// Marks the sections to link. Their ids are still to be given.
pub fn choose_sections(file: &File, options: &Options) -> FileTable {
    let (object, mut table) = (&file.object, FileTable::default());
    if file.is_just_symbols {
        return table;
    }
    table.ids = vec![Some(SectionId::new(0)); object.section_count() as usize];
    for &(group, ..) in &file.lost_groups {
        object.groups[group as usize].members().for_each(|member| table.ids[member as usize] = None);
    }
    for ((index, id), class) in (0..).zip(&mut table.ids).zip(&object.classes).filter(|((_, id), _)| id.is_some()) {
        if *class != Class::Other {
            table.relocation_sections.extend((*class == Class::Relocations).then_some(index));
            *id = id.filter(|_| *class == Class::Loaded);
            table.count += usize::from(id.is_some());
            continue;
        }
        let header = object.section(index);
        let is_linked = match header.kind {
            // The other types are LLVM's tables, which cannot be joined.
            kind if header.has(elf::SHF_EXCLUDE) => options.sections.is_relocatable && kind == elf::SHT_PROGBITS,
            elf::SHT_STRTAB if object.holds_names(&header) => false,
            _ => match object.section_name(&header) {
                b".note.GNU-stack" => {
                    table.needs_executable_stack = Some(header.has(elf::SHF_EXECINSTR));
                    false
                }
                name if !options.sections.is_relocatable
                    && let Some(symbol) = name.strip_prefix(WARNING) =>
                {
                    table.warnings.push((
                        symbol.strip_prefix(b".").unwrap_or(symbol),
                        object.contents(&header).unwrap_or_default(),
                    ));
                    false
                }
                name => options.strip == Strip::Nothing || !DEBUG.iter().any(|prefix| name.starts_with(prefix)),
            },
        };
        if is_linked {
            table.count += 1;
        } else {
            *id = None;
        }
    }
    table
}

/// The forerunner of COMDAT groups: only the first section of each such name is linked. Says whether any is not.
pub fn drop_repeated_link_once_sections(files: &Files, tables: &mut [FileTable]) -> bool {
    let mut has_dropped = false;
    let mut seen = HashSet::<&[u8]>::new();
    for (file, table) in files.iter().zip(tables).filter(|(_, table)| table.has_link_once) {
        let names = || file.object.sections().map(|header| file.object.section_name(&header));
        // A function's constants go with the copy of the function, even if the copy that stays has none.
        let repeated_code: HashSet<&[u8]> = names()
            .filter(|name| seen.contains(name))
            .filter_map(|name| name.strip_prefix(b".gnu.linkonce.t."))
            .collect();
        for (id, name) in table.ids.iter_mut().zip(names()) {
            let serves_repeat =
                || name.strip_prefix(b".gnu.linkonce.r.").is_some_and(|owner| repeated_code.contains(owner));
            if id.is_some() && name.starts_with(LINK_ONCE) && (serves_repeat() || !seen.insert(name)) {
                (*id, table.count, has_dropped) = (None, table.count - 1, true);
            }
        }
    }
    has_dropped
}

pub fn describe_sections(
    target: Target,
    file: FileId,
    object: &Object,
    table: &mut FileTable,
    sections: &mut [InputSection<'static>],
    bodies: &mut [Body],
) -> Result<()> {
    table.unusual.clear();

    let chosen = (0..).zip(&mut table.ids).filter(|(_, id)| id.is_some());
    for (position, (index, id)) in chosen.enumerate() {
        *id = Some(SectionId::new(table.range.start + position));
        object.prefetch_section_name(index + FETCHED_AHEAD);
        let mut header = object.section(index);
        let (mut name, mut data) = (object.section_name(&header), object.contents(&header)?);
        if header.has(elf::SHF_COMPRESSED) || (name.starts_with(b".zdebug") && data.starts_with(b"ZLIB")) {
            data = decompress(object, &mut header, data)
                .map_err(|problem| object.error(format!("section `{}`: {problem}", name.as_bstr())))?;
            name = name.strip_prefix(b".zdebug").map_or(name, |rest| [b".debug", rest].concat().leak());
        }
        if header.alignment > MAX_ALIGNMENT {
            return Err(object.error(format!(
                "section `{}` has an alignment of {:#x}; the limit is {}",
                name.as_bstr(),
                header.alignment,
                units::size(MAX_ALIGNMENT)
            )));
        }
        if header.has(elf::SHF_OS_NONCONFORMING) && (0x6000_0000..0x7000_0000).contains(&header.kind.0) {
            return Err(object.error(format!(
                "section `{}` of type {:#x} needs special handling (SHF_OS_NONCONFORMING), which is not supported",
                name.as_bstr(),
                header.kind.0
            )));
        }
        if header.flags & BOUND_TO_MEMORY != 0 && header.has(elf::SHF_ALLOC) && name.starts_with(b".mbind") {
            return Err(object.error(format!(
                "section `{}` asks for a kind of memory (SHF_GNU_MBIND), which is not supported",
                name.as_bstr()
            )));
        }
        let role = match header.kind {
            kind if Some(kind) == target.cpu.attributes_type => Role::Attributes,
            elf::SHT_NOTE if name == b".note.gnu.property" => Role::Properties,
            elf::SHT_NOBITS => Role::Plain,
            _ if header.has(elf::SHF_MERGE) => Role::Mergeable,
            _ if name == b".eh_frame" => Role::EhFrame,
            _ if name == b".sframe" => Role::StackFrames,
            _ => Role::Plain,
        };
        // x86-64 has a type of its own for `.eh_frame`, which only some assemblers use.
        let kind = if role == Role::EhFrame { elf::SHT_PROGBITS } else { header.kind };
        let made = made_section(file, name, kind, header.flags, header.alignment.next_power_of_two());
        sections[position] = InputSection { size: header.size, is_synthetic: false, ..made };
        bodies[position] = Body { data, relocations: &[], has_addends: target.has_explicit_addends(), index, role };
        table.has_link_once |= name.starts_with(LINK_ONCE);
        table.has_large_sections |= header.flags & LARGE != 0;
        let is_plain = header.flags & (elf::SHF_ALLOC.0 | elf::SHF_LINK_ORDER.0) == elf::SHF_ALLOC.0;
        if !is_plain || role != Role::Plain || !name.starts_with(b".") || name.starts_with(WARNING) {
            table.unusual.extend(*id);
        }
    }
    for header in table.relocation_sections.iter().map(|&index| object.section(index)) {
        let Some(id) = table.id(header.info) else { continue };
        let position = id.index() - table.range.start;
        if bodies[position].has_relocations() {
            let name = sections[position].name.as_bstr();
            return Err(object.error(format!("section `{name}` has two tables of relocations, which is not supported")));
        }
        let mut relocations = object.relocation_table(&header, target.variant)?;
        if header.kind == elf::SHT_CREL && relocations.has_addends && !target.has_explicit_addends() {
            relocations = with_addends_in_place(relocations, bodies[position].data, target);
        }
        bodies[position].set_relocations(relocations);
    }
    table.partners.clear();
    for group in &object.groups {
        let members = group.members().filter_map(|member| table.ids[member as usize]);
        let ring = members.clone().zip(members.clone().skip(1).chain(members.take(1)));
        table.partners.extend(ring.filter(|(from, to)| from != to));
    }
    Ok(())
}

/// In Clang's CREL for Arm, an addend lacks the bias of the program counter, which stays behind in the instruction.
/// Taken alone, it would send each call one instruction past its function.
fn with_addends_in_place(table: RelocationTable, data: &[u8], target: Target) -> RelocationTable {
    let complete = |relocation: Relocation| {
        let in_place = target.addend_in_place(&relocation, data);
        Relocation { addend: relocation.addend.wrapping_add(in_place.unwrap_or(0)), ..relocation }
    };
    let relocations: Vec<_> = Relocations::new(table.bytes, target.is_64, true).iter().map(complete).collect();
    encode_relocations(&relocations, Variant { addends: Addends::Explicit, ..target.variant })
}
