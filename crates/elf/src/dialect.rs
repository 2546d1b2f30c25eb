//! The link's part in dialects: choosing one, and what lld would add to the inputs.

use object::elf;
use tsugi_base::Id;
use tsugi_base::diagnostics::Provenance;
use tsugi_layout::{Dialect, FileId, InputSection, Program, Switch};

use crate::options::{Options, OutputKind};
use crate::sections::made_section;
use crate::target::{Machine, Target};

pub fn has_default_script(program: &Program) -> bool {
    program.outputs.iter().any(|output| output.syntax.name.place.source.provenance == Provenance::BuiltIn)
}

pub fn applied(asked: Dialect, program: &Program) -> Dialect {
    if asked != Dialect::GNU && has_default_script(program) { asked.for_default_script() } else { asked }
}

/// The entry point that the dialect implies. Unlike GNU ld's, it counts as if `-e` had named it.
pub fn entry(program: &Program, options: &Options) -> Option<String> {
    let is_program = options.dynamic.kind != OutputKind::SharedLibrary && !options.sections.is_relocatable;
    (is_program && program.dialect.has(Switch::DefaultEntry)).then(|| "_start".to_owned())
}

/// The byte that pads code under [`Switch::TrapFill`].
pub fn trap(machine: Machine) -> u8 {
    match machine {
        Machine::Arm | Machine::AArch64 => 0xd4,
        Machine::RiscV => 0,
        Machine::X86_64 => 0xcc,
    }
}

/// The sections that lld makes for every link. Empty, they still give what takes them their flags and alignment.
pub fn placeholders(target: Target) -> Vec<InputSection<'static>> {
    let (word, write, code) = (target.word_size(), elf::SHF_WRITE.0, elf::SHF_EXECINSTR.0);
    let tables: [&[u8]; 2] =
        if target.has_explicit_addends() { [b".rela.dyn", b".rela.plt"] } else { [b".rel.dyn", b".rel.plt"] };
    let mut list: Vec<(&[u8], _, _, _)> = vec![
        (b".bss", elf::SHT_NOBITS, write, 1),
        (b".bss.rel.ro", elf::SHT_NOBITS, write, 1),
        (b".got", elf::SHT_PROGBITS, write, word),
        (b".got.plt", elf::SHT_PROGBITS, write, word),
        (b".plt", elf::SHT_PROGBITS, code, 16),
        (b".iplt", elf::SHT_PROGBITS, code, 16),
        (b".eh_frame", elf::SHT_PROGBITS, 0, 1),
    ];
    list.extend(tables.map(|name| (name, target.relocation_section().0, 0, word)));
    if target.machine == Machine::Arm {
        list.extend([(&b".ARM.exidx"[..], elf::SHT_ARM_EXIDX, 0, 4), (b".gnu.sgstubs", elf::SHT_PROGBITS, code, 32)]);
    }
    let make =
        |(name, kind, flags, alignment)| made_section(FileId::new(0), name, kind, elf::SHF_ALLOC.0 | flags, alignment);
    list.into_iter().map(make).collect()
}

/// The sections that [`Switch::ImplicitKeep`] keeps although nothing refers to them.
pub fn is_for_start_up(section: &InputSection<'_>) -> bool {
    let prefixes: [&[u8]; 4] = [b".init_array", b".ctors", b".dtors", b"__libc_"];
    matches!(section.kind, elf::SHT_PREINIT_ARRAY | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY)
        || matches!(section.name, b".init" | b".fini" | b".jcr")
        || prefixes.iter().any(|prefix| section.name.starts_with(prefix))
}
