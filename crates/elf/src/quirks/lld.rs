//! The link's part in lld's dialect: when it applies, what lld adds to the inputs, and what it refuses.

use object::elf;
use tsugi_base::diagnostics::Provenance;
use tsugi_base::{Diagnostic, Id};
use tsugi_layout::{Dialect, FileId, InputSection, Layout, OutputId, Program, Switch};

use crate::inputs::made_section;
use crate::options::{Options, OutputKind};
use crate::target::Target;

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

/// The sections that lld makes for every link. Empty, they still give what takes them their flags and alignment.
pub fn placeholders(target: Target, options: &Options) -> Vec<InputSection<'static>> {
    let form = target.for_loader(options);
    let (word, write, code) = (target.word_size(), elf::SHF_WRITE.0, elf::SHF_EXECINSTR.0);
    let tables: [&[u8]; 2] =
        if form.has_explicit_addends() { [b".rela.dyn", b".rela.plt"] } else { [b".rel.dyn", b".rel.plt"] };
    let mut list: Vec<(&[u8], _, _, _)> = vec![
        (b".bss", elf::SHT_NOBITS, write, 1),
        (b".bss.rel.ro", elf::SHT_NOBITS, write, 1),
        (b".got", elf::SHT_PROGBITS, write, word),
        (b".got.plt", elf::SHT_PROGBITS, write, word),
        (b".plt", elf::SHT_PROGBITS, code, 16),
        (b".iplt", elf::SHT_PROGBITS, code, 16),
        (b".eh_frame", elf::SHT_PROGBITS, 0, 1),
    ];
    list.extend(tables.map(|name| (name, form.relocation_section().0, 0, word)));
    list.extend(
        target
            .cpu
            .quirks
            .lld_placeholders
            .iter()
            .map(|&(name, kind, flags, alignment)| (name.as_bytes(), kind, flags, alignment)),
    );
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

/// lld wants the sections that it protects after relocation side by side, even in firmware.
pub fn split_relro(layout: &Layout) -> Option<Diagnostic> {
    let is_allocated = |&id: &_| layout.state.outputs[id].exists() && layout.state.outputs[id].traits.occupies_memory();
    let sections = layout.program.ordered_outputs().filter(is_allocated);
    let stray = sections
        .skip_while(|&id| !layout.is_relro(id))
        .skip_while(|&id| layout.is_relro(id))
        .find(|&id| layout.is_relro(id))?;
    let name = &layout.program.outputs[stray].syntax.name;
    let error = Diagnostic::error(format!("`{}` is not next to the other RELRO sections", name.text));
    Some(error.at(name.place.clone(), "").note("move it there, or link with `-z norelro`"))
}

/// lld checks the load addresses of sections that are not stored too.
pub fn overlap_with_zeros(layout: &Layout) -> Option<Diagnostic> {
    let placed = |id: OutputId| &layout.state.outputs[id];
    let mut sections: Vec<OutputId> =
        layout.present_outputs().filter(|&id| placed(id).size != 0 && placed(id).traits.occupies_memory()).collect();
    sections.sort_by_key(|&id| placed(id).load_address);
    let pair = sections
        .windows(2)
        .find(|pair| placed(pair[1]).load_address - placed(pair[0]).load_address < placed(pair[0]).size)?;
    let [first, second] = [pair[0], pair[1]].map(|id| &layout.program.outputs[id].syntax.name);
    let error =
        Diagnostic::error(format!("the load addresses of sections `{}` and `{}` overlap", first.text, second.text));
    Some(
        error
            .at(first.place.clone(), "")
            .at(second.place.clone(), "")
            .note("lld counts sections that are not stored too"),
    )
}
