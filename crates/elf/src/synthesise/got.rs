//! Gives out the slots of the global offset table, and adds its sections.

use object::elf;
use tsugi_layout::{Dialect, InputSection, Matcher, Switch};

use super::dynamic::firmware;
use super::scan::Needs;
use crate::format::Variant;
use crate::image::Got;
use crate::inputs::{Body, Definition, Entry, Inputs, Made, Place, State, SymbolKey, first_file, made_section};
use crate::quirks::gnu_order;
use crate::target::{GotOwner, Slot};

pub fn plan(inputs: &mut Inputs, needs: Needs, matcher: &Matcher, dialect: Dialect, form: Variant) -> Got {
    let (shape, quirks, word) = (&inputs.target.cpu.got, &inputs.target.cpu.quirks, inputs.target.word_size());
    let is_always_there = quirks.got_owner == GotOwner::FirstFile;
    let symbol =
        inputs.symbols.find("_GLOBAL_OFFSET_TABLE_").filter(|&id| inputs.definitions[id].place == Place::Undefined);
    let (is_dynamic, is_firmware) = (inputs.linkage.is_dynamic, inputs.is_firmware);
    let is_named = symbol.is_some_and(|id| inputs.symbols.resolutions[id].state != State::Unseen);
    // The x86 assembler names the symbol whenever an operand has a suffix such as `@tpoff`.
    let is_needed = (is_named && !is_always_there) || needs.has_got || !needs.slots.is_empty();
    let is_used = is_needed || is_dynamic;
    let is_idle = !is_named && !needs.has_got && needs.slots.is_empty();
    let has_plt_words = match is_dynamic && dialect.has(Switch::DynamicTables) {
        true => needs.has_stubs || (shape.is_based_on_plt && (is_named || needs.has_got)),
        false => is_used && !(is_firmware && !is_needed && inputs.target.cpu.quirks.firmware.drops_idle_got),
    };
    let is_left_out = is_idle && is_dynamic && dialect.has(Switch::DynamicTables);
    let reserved_words = if is_left_out { 0 } else { shape.reserved_words };
    let owner = match quirks.got_owner {
        _ if is_firmware => Some(first_file(inputs)),
        GotOwner::FirstFile => Some(first_file(inputs)),
        GotOwner::Preparer => needs.preparer,
        GotOwner::FirstWithRelocations => needs.owner,
    };
    let Some(owner) = owner.or(is_used.then(|| needs.owner.unwrap_or(first_file(inputs)))) else {
        return Got::default();
    };
    // A Linux program's table is not GNU ld's in any case.
    let slots = if is_dynamic && !is_firmware { needs.slots } else { gnu_order::got_slots(needs.slots, inputs) };
    let (mut got, size) = Got::new(slots, reserved_words * word, inputs);
    got.unused = needs.unused_slots;
    let (relocations, _) = form.relocation_section();
    let names: [&[u8]; 2] =
        if relocations == elf::SHT_RELA { [b".rela.got", b".rela.iplt"] } else { [b".rel.got", b".rel.iplt"] };
    let is_idle = |&(key, slot): &Entry| {
        quirks.reserves_idle_relocations
            && !is_dynamic
            && matches!(key, Some(SymbolKey::Global(_)))
            && slot != Slot::Address
    };
    let idle_size = got.entries().map(|(entry, _)| entry).filter(is_idle).map(|entry| entry.1.words()).sum::<u64>()
        * form.relocation_size();
    // The empty ones count too: they bring output sections about, and so become anchors for orphans.
    let mut add = |name, kind, flags: u64, alignment, size, body| {
        let section = made_section(owner, name, kind, elf::SHF_ALLOC.0 | flags, alignment);
        firmware::add_section(inputs, InputSection { size, is_vacated: size == 0, ..section }, body, matcher)
    };
    if is_used || is_always_there {
        add(names[0], relocations, 0, word, idle_size, Body::default());
        let plain = add(b".got", elf::SHT_PROGBITS, elf::SHF_WRITE.0, word, size, Body::made(Made::Got));
        let plt_size = if has_plt_words { shape.reserved_plt_words * word } else { 0 };
        let for_plt = add(b".got.plt", elf::SHT_PROGBITS, elf::SHF_WRITE.0, word, plt_size, Body::made(Made::GotPlt));
        got.for_plt = Some(for_plt);
        (got.section, got.base) = (Some(plain), Some(if shape.is_based_on_plt { for_plt } else { plain }));
    }
    if quirks.prepares_text_relocations && needs.preparer.is_some() {
        add(b".rela.text", relocations, 0, word, 0, Body::default());
    }
    if let Some(alignment) =
        quirks.empty_iplt_alignment.filter(|_| !is_firmware || quirks.got_owner == GotOwner::FirstWithRelocations)
    {
        add(b".iplt", elf::SHT_PROGBITS, elf::SHF_EXECINSTR.0, alignment, 0, Body::default());
        add(names[1], relocations, 0, word, 0, Body::default());
        add(b".igot.plt", elf::SHT_PROGBITS, elf::SHF_WRITE.0, word, 0, Body::default());
    }
    if let Some(base) = got.base.filter(|_| is_used || is_named) {
        let id = inputs.intern(b"_GLOBAL_OFFSET_TABLE_");
        inputs.define_own(
            id,
            Definition { place: Place::Section(base), value: 0, kind: elf::STT_OBJECT, is_thumb: false },
        );
    }
    got
}
