//! Describes the code sections of ELF objects, as a linker would.

use object::read::archive::ArchiveFile;
use object::{Architecture, File, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget};
use object::{SectionKind, SymbolKind};
use tsugi_machine_code::mapping::Mapping;
use tsugi_machine_code::riscv::Isa;
use tsugi_machine_code::{
    BranchForm, CaseHelper, Edited, FunctionSymbol, InstructionSet, Origin, Place, Pointer, Relocation, RelocationKind,
    Section, Target,
};

pub struct CodeSection<'a> {
    pub name: String,
    pub section: Section<'a>,
    /// For each relocation, the place that it names if that is in the section, also for a case helper.
    pub places: Vec<Option<u64>>,
}

/// An archive's members, or the file itself.
pub fn members(bytes: &[u8]) -> Vec<(String, &[u8])> {
    let Ok(archive) = ArchiveFile::parse(bytes) else { return vec![(String::new(), bytes)] };
    let members = archive.members().map(Result::unwrap);
    members.map(|member| (String::from_utf8_lossy(member.name()).into(), member.data(bytes).unwrap())).collect()
}

fn kind(set: InstructionSet, relocation: &object::Relocation) -> RelocationKind {
    use RelocationKind::*;
    let RelocationFlags::Elf { r_type } = relocation.flags() else { unreachable!() };
    match (set, r_type.0) {
        (InstructionSet::Thumb, 0 | 40) | (InstructionSet::RiscV(_), 0 | 51) => Marker,
        (InstructionSet::Thumb, 10 | 30 | 51 | 102 | 103) | (InstructionSet::RiscV(_), 16 | 17 | 44 | 45) => Relative,
        (InstructionSet::Thumb, 47 | 48) | (InstructionSet::RiscV(_), 26..=32) => Immediate,
        (InstructionSet::RiscV(_), 18 | 19) => CallPair,
        (InstructionSet::RiscV(_), 20..=23) => PcHigh,
        (InstructionSet::RiscV(_), 24 | 25) => PcLow,
        (InstructionSet::RiscV(_), 43) => Align { padding: relocation.addend() as u64 },
        _ => Data,
    }
}

struct Reference {
    from: Place,
    kind: RelocationKind,
    to: Option<Place>,
    helper: Option<CaseHelper>,
    is_subtracted: bool,
}

fn references(file: &File, set: InstructionSet) -> Vec<Reference> {
    let mut references = Vec::new();
    for section in file.sections() {
        let describes_code = [".debug", ".eh_frame", ".ARM.ex", ".gcc_except_table"];
        if describes_code.iter().any(|prefix| section.name().unwrap().starts_with(prefix)) {
            continue;
        }
        for (offset, relocation) in section.relocations() {
            let kind = kind(set, &relocation);
            let symbol = match relocation.target() {
                RelocationTarget::Symbol(index) => file.symbol_by_index(index).ok(),
                _ => None,
            };
            let bytes = &section.data().unwrap()[offset as usize..];
            let addend = match (set, kind) {
                (InstructionSet::RiscV(_), _) => relocation.addend(),
                (_, RelocationKind::Relative) => {
                    (set.decode(bytes, 0).next().unwrap().1.target(0).unwrap_or(0) as i32).into()
                }
                (_, RelocationKind::Data) => bytes.first_chunk().map_or(0, |word| i32::from_le_bytes(*word).into()),
                _ => 0,
            };
            let to = symbol.as_ref().and_then(|symbol| {
                let offset = symbol.address().wrapping_add_signed(addend) & !u64::from(set == InstructionSet::Thumb);
                Some(Place { section: symbol.section_index()?.0 as u32, offset })
            });
            let helper = symbol.and_then(|symbol| CaseHelper::named(symbol.name_bytes().unwrap()));
            let is_subtracted =
                matches!(relocation.flags(), RelocationFlags::Elf { r_type } if (37..=40).contains(&r_type.0));
            let from = Place { section: section.index().0 as u32, offset };
            references.push(Reference { from, kind, to, helper, is_subtracted });
        }
    }
    references
}

pub fn code_sections(bytes: &[u8]) -> Vec<CodeSection<'_>> {
    let file = File::parse(bytes).unwrap();
    let attributes = [".riscv.attributes", ".ARM.attributes"].iter().find_map(|name| file.section_by_name(name));
    let attributes = String::from_utf8_lossy(attributes.map_or(&[], |section| section.data().unwrap()));
    let set = match file.architecture() {
        Architecture::Arm => InstructionSet::Thumb,
        _ => {
            let name = attributes[attributes.find("rv").unwrap()..].split('\0').next().unwrap();
            InstructionSet::RiscV(Isa::parse(name).unwrap())
        }
    };
    let has_thumb2 = !["6S-M", "6-M", "cortex-m0"].iter().any(|name| attributes.contains(name));
    let is_exception_table = |name: &str| name.starts_with(".ARM.extab") || name.starts_with(".gcc_except_table");
    let has_landing_pads =
        file.sections().any(|section| section.size() > 0 && is_exception_table(section.name().unwrap()));
    let references = references(&file, set);
    let is_code = |section: &object::Section| section.kind() == SectionKind::Text && section.size() > 0;
    let describe = |input: object::Section<'_, '_>| {
        let (start, size) = input.file_range().unwrap();
        let contents = &bytes[start as usize..][..size as usize];
        let mut section = Section { has_thumb2, has_landing_pads, ..Section::new(set, contents, input.align()) };
        for symbol in file.symbols().filter(|symbol| symbol.section_index() == Some(input.index())) {
            if let Some(mapping) = Mapping::parse(symbol.name_bytes().unwrap()) {
                section.mappings.push((symbol.address(), mapping));
            } else if symbol.kind() == SymbolKind::Text {
                section.functions.push(FunctionSymbol { offset: symbol.address() & !1, size: symbol.size() });
            } else if symbol.is_global() {
                section.entries.push(symbol.address());
            }
        }
        section.mappings.sort_by_key(|&(offset, _)| offset);
        let mut places = Vec::new();
        let number = input.index().0 as u32;
        for &Reference { from, kind, to, helper, is_subtracted } in &references {
            let here = to.filter(|to| to.section == number).map(|to| to.offset);
            if from.section == number {
                let target = helper.map(Target::CaseHelper).or(here.map(Target::Here)).or(to.map(Target::At));
                section.relocations.push(Relocation {
                    offset: from.offset,
                    kind,
                    target: target.unwrap_or(Target::Other),
                });
                places.push(here);
            } else if kind != RelocationKind::Data {
                section.entries.extend(here);
            } else if !is_subtracted {
                section.pointers.extend(here.map(|to| Pointer { from, to }));
            }
        }
        CodeSection { name: input.name().unwrap().into(), section, places }
    };
    file.sections().filter(is_code).map(describe).collect()
}

/// The section after an edit.
pub fn moved<'a>(old: &Section<'a>, edited: &'a Edited) -> Section<'a> {
    let map = &edited.map;
    let relocations = edited.relocations.iter().map(|moved| {
        let (Origin::Old(index) | Origin::Widened(index, _)) = moved.origin else { panic!("nothing was tagged") };
        let Relocation { kind, target, .. } = old.relocations[index];
        let target = if let Target::Here(offset) = target { Target::Here(map.start(offset)) } else { target };
        Relocation { offset: moved.offset, kind, target }
    });
    let functions = old.functions.iter().map(|symbol| map.range(symbol.offset..symbol.offset + symbol.size));
    Section {
        bytes: &edited.bytes,
        functions: functions
            .map(|range| FunctionSymbol { offset: range.start, size: range.end - range.start })
            .collect(),
        mappings: old.mappings.iter().map(|&(offset, mapping)| (map.start(offset), mapping)).collect(),
        relocations: relocations.collect(),
        entries: old.entries.iter().map(|&entry| map.start(entry)).collect(),
        pointers: old.pointers.iter().map(|&pointer| Pointer { to: map.start(pointer.to), ..pointer }).collect(),
        ..*old
    }
}

pub fn widened_forms(edited: &Edited) -> Vec<BranchForm> {
    let form = |origin| if let Origin::Widened(_, form) = origin { Some(form) } else { None };
    edited.relocations.iter().filter_map(|moved| form(moved.origin)).collect()
}
