//! GNU ld makes all its dynamic sections when it opens the first object, and in a fixed order. Rules take them in that
//! order, and as orphans they are placed in it; even those that stay empty can be another orphan's anchor.

use object::elf::{self, SectionType};
use tsugi_layout::{InputSection, Matcher, SectionId};

use crate::inputs::{Body, Event, Inputs, Moment, first_file, made_section};
use crate::options::{HashStyle, Options};

struct Shape {
    name: &'static str,
    kind: SectionType,
    flags: u64,
    alignment: u64,
}

fn shapes(inputs: &Inputs, options: &Options) -> Vec<Shape> {
    let (target, is_program) = (inputs.target, !inputs.linkage.is_shared_library);
    let (quirks, word, style) = (&target.cpu.quirks.firmware, target.word_size(), target.hash_style(options));
    let table = |name, kind| Shape { name, kind, flags: 0, alignment: word };
    let bytes = |name, kind| Shape { alignment: 1, ..table(name, kind) };
    let data = |name, kind| Shape { flags: elf::SHF_WRITE.0, ..table(name, kind) };
    let relocations = |suffix| {
        let (kind, prefix) = target.relocation_section();
        table([prefix, suffix].concat().leak(), kind)
    };
    let mut shapes = Vec::new();
    shapes.extend((is_program && !options.dynamic.has_no_interpreter).then(|| bytes(".interp", elf::SHT_PROGBITS)));
    shapes.extend([
        table(".gnu.version_d", elf::SHT_GNU_VERDEF),
        Shape { alignment: 2, ..table(".gnu.version", elf::SHT_GNU_VERSYM) },
        table(".gnu.version_r", elf::SHT_GNU_VERNEED),
        table(".dynsym", elf::SHT_DYNSYM),
        bytes(".dynstr", elf::SHT_STRTAB),
        data(".dynamic", elf::SHT_DYNAMIC),
    ]);
    shapes.extend((style != HashStyle::Gnu).then(|| table(".hash", elf::SHT_HASH)));
    shapes.extend((style != HashStyle::SystemV).then(|| table(".gnu.hash", elf::SHT_GNU_HASH)));
    let got = [relocations(".got"), data(".got", elf::SHT_PROGBITS), data(".got.plt", elf::SHT_PROGBITS)];
    let stubs =
        Shape { flags: elf::SHF_EXECINSTR.0, alignment: quirks.plt_alignment, ..table(".plt", elf::SHT_PROGBITS) };
    let plt = [stubs, relocations(".plt")];
    if quirks.makes_plt_first {
        shapes.extend(plt.into_iter().chain(got));
    } else {
        shapes.extend(got.into_iter().chain(plt));
    }
    let for_copies = [data(".dynbss", elf::SHT_NOBITS), data(".data.rel.ro", elf::SHT_PROGBITS)];
    shapes.extend(for_copies.map(|shape| Shape { alignment: 1, ..shape }));
    if is_program {
        shapes.extend([relocations(".bss"), relocations(".data.rel.ro")]);
    }
    shapes
}

/// Adds them all, still empty, and gives their symbols a place in the table of names.
pub fn reserve_sections(inputs: &mut Inputs, matcher: &Matcher, options: &Options) {
    let owner = first_file(inputs);
    for Shape { name, kind, flags, alignment } in shapes(inputs, options) {
        let section = made_section(owner, name.as_bytes(), kind, elf::SHF_ALLOC.0 | flags, alignment);
        let id = inputs.add_section(InputSection { is_vacated: true, ..section }, Body::default(), Some(matcher));
        inputs.reserved_sections.push(id);
    }
    for name in inputs.target.cpu.quirks.firmware.table_symbols {
        let event = Event::Name(inputs.intern(name.as_bytes()));
        inputs.symbols.history.push(Moment { files_before: 1, event });
    }
}

/// Fills the reserved section of that name if there is one, or else adds the section.
pub fn add_section(inputs: &mut Inputs, section: InputSection<'static>, body: Body, matcher: &Matcher) -> SectionId {
    let is_free = |&id: &SectionId| inputs.sections[id].name == section.name && inputs.sections[id].is_vacated;
    let Some(id) = inputs.reserved_sections.iter().copied().find(is_free) else {
        return inputs.add_section(section, body, Some(matcher));
    };
    (inputs.sections[id].size, inputs.sections[id].is_vacated) = (section.size, section.is_vacated);
    inputs.bodies[id] = body;
    id
}
