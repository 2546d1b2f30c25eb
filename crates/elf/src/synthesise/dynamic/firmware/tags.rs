//! `.dynamic`: which tags GNU ld writes, in which order, and how much room it leaves behind them.

use object::elf::{self, DynamicTag};
use tsugi_layout::Layout;

use super::super::tags::{Operand, Tags};
use crate::format::Encoder;
use crate::inputs::Inputs;
use crate::options::{Options, Symbolic};

const SPARE_TAGS: u16 = 5;

/// `DT_NULL` stands for the tags that are not listed, such as a CPU's own.
#[rustfmt::skip]
const ORDER: &[DynamicTag] = &[
    elf::DT_SONAME, elf::DT_SYMBOLIC, elf::DT_RPATH, elf::DT_RUNPATH, elf::DT_FILTER, elf::DT_AUXILIARY,
    elf::DT_AUDIT, elf::DT_DEPAUDIT, elf::DT_INIT, elf::DT_FINI, elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ,
    elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ, elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ,
    elf::DT_HASH, elf::DT_GNU_HASH, elf::DT_STRTAB, elf::DT_SYMTAB, elf::DT_STRSZ, elf::DT_SYMENT, elf::DT_DEBUG,
    elf::DT_PLTGOT, elf::DT_PLTRELSZ, elf::DT_PLTREL, elf::DT_JMPREL,
    elf::DT_RELA, elf::DT_RELASZ, elf::DT_RELAENT, elf::DT_REL, elf::DT_RELSZ, elf::DT_RELENT, elf::DT_TEXTREL,
    elf::DT_NULL, elf::DT_VERDEF, elf::DT_VERDEFNUM, elf::DT_BIND_NOW, elf::DT_FLAGS, elf::DT_FLAGS_1, elf::DT_VERSYM,
];

/// Says whether the tags describe a table of relocations.
pub fn arrange_tags(tags: &mut Tags, inputs: &Inputs, options: &Options) -> bool {
    let has = |tags: &Tags, tag| tags.0.iter().any(|entry| entry.0 == tag);
    let (has_plt, has_old_tags) = (has(tags, elf::DT_JMPREL), inputs.target.uses_old_tags(options));
    tags.0.retain(|entry| match entry.0 {
        elf::DT_PLTGOT => has_plt,
        elf::DT_FLAGS => !has_old_tags,
        elf::DT_RELACOUNT | elf::DT_RELCOUNT => false,
        _ => true,
    });
    if inputs.linkage.is_shared_library && options.dynamic.symbolic == Symbolic::All && !options.dynamic.lists_exports()
    {
        tags.number(elf::DT_SYMBOLIC, 0);
    }
    if has_old_tags && options.binds_now {
        tags.number(elf::DT_BIND_NOW, 0);
    }
    if inputs.target.cpu.quirks.firmware.always_describes_relocations && !has(tags, elf::DT_RELA) {
        [elf::DT_RELA, elf::DT_RELASZ].into_iter().for_each(|tag| tags.number(tag, 0));
        tags.number(elf::DT_RELAENT, inputs.target.relocation_size());
    }
    let rank = |tag| ORDER.iter().position(|&other| other == tag);
    tags.0.sort_by_key(|entry| rank(entry.0).or(rank(elf::DT_NULL)));
    has(tags, elf::DT_RELA) || has(tags, elf::DT_REL)
}

/// A script that discards `.dynstr` loses all the tags that describe symbols.
pub(super) fn kept(tags: &Tags, layout: &Layout) -> Tags {
    const OF_SYMBOLS: [DynamicTag; 6] =
        [elf::DT_HASH, elf::DT_GNU_HASH, elf::DT_STRTAB, elf::DT_SYMTAB, elf::DT_STRSZ, elf::DT_SYMENT];
    let has_names = tags.0.iter().any(|entry| match *entry {
        (elf::DT_STRTAB, Operand::Section(id)) => layout.state.positions[id].output.is_some(),
        _ => false,
    });
    Tags(tags.0.iter().filter(|(tag, _)| has_names || !OF_SYMBOLS.contains(tag)).cloned().collect())
}

pub(super) fn size(tags: &Tags, inputs: &Inputs, layout: &Layout, options: &Options) -> u64 {
    let is_present = |(_, operand): &&(DynamicTag, Operand)| match *operand {
        Operand::Start(name) | Operand::Size(name) => layout.present_output_named(name).is_some(),
        Operand::Symbol(id) => inputs.symbols.resolutions[id].is_defined_here(),
        _ => true,
    };
    let count = kept(tags, layout).0.iter().filter(is_present).count() as u64;
    (count + 1 + u64::from(options.dynamic.spare_tags.unwrap_or(SPARE_TAGS))) * 2 * inputs.target.word_size()
}

/// The number of relative relocations takes the first spare place in the written table.
pub fn write_relative_count(count: usize, inputs: &Inputs, out: &mut [u8]) {
    let (target, size) = (inputs.target, 2 * inputs.target.word_size() as usize);
    let tag = if target.has_explicit_addends() { elf::DT_RELACOUNT } else { elf::DT_RELCOUNT };
    let mut free = out.chunks_exact_mut(size).filter(|entry| entry.iter().all(|&byte| byte == 0));
    if let (1.., Some(spare), Some(_last)) = (count, free.next(), free.next()) {
        Encoder::new(spare, target.variant).word(tag.0 as u64).word(count as u64);
    }
}
