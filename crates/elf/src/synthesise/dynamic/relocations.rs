//! The tables of the relocations that are left for run time.

use bstr::BStr;
use object::elf::{self, RelocationType};
use rayon::prelude::*;
use tsugi_base::{Diagnostic, Diagnostics, Result, bail};
use tsugi_layout::{Dialect, SectionId};

use super::Maker;
use super::fixup::{Action, Fixup};
use super::gathering::{Destinations, Gatherer, Group};
use super::symbols::Symbols;
use super::tags::{Operand, Tags};
use super::{android, firmware};
use crate::format::{Encoder, Relocation};
use crate::image::Image;
use crate::inputs::{Body, Inputs, Made, Role, Status, SymbolId, Table};
use crate::options::Options;
use crate::target::Abi;

/// An input section of the linker's own, and the relocations in it.
struct Part {
    section: SectionId,
    fixups: Vec<Fixup>,
    /// How many of the first go in the order of their addresses, so that an image by script has GNU ld's bytes.
    by_address: usize,
    is_sorted: bool,
}

#[derive(Default)]
pub struct Fixups {
    /// Together they are the table of `DT_RELA`. In the order of their ids.
    general: Vec<Part>,
    for_calls: Option<Part>,
    /// The words of `.relr.dyn`. An even one is an offset in its section, and an odd one a bitmap of the next places.
    packed: Vec<(SectionId, u64)>,
    packed_section: Option<SectionId>,
    /// Those whose words stay as they were in their objects, by section.
    unapplied: Vec<Fixup>,
    /// Those whose words get their addends, although the psABI keeps addends in the table. By section.
    with_addends_in_place: Vec<Fixup>,
    /// Then `general` has one part at most.
    is_for_android: bool,
}

/// Each input section is packed by itself, so that the table's size does not depend on addresses.
fn pack(inputs: &Inputs, fixups: &mut Vec<Fixup>) -> Vec<(SectionId, u64)> {
    let word = inputs.target.word_size();
    let can_be_packed = |fixup: &mut Fixup| {
        let section = &inputs.sections[fixup.section];
        let keeps_its_shape = section.has(elf::SHF_WRITE)
            && !section.has(elf::SHF_EXECINSTR)
            && inputs.bodies[fixup.section].role != Role::Mergeable
            && !section.name.starts_with(b".ctors")
            && !section.name.starts_with(b".dtors");
        fixup.action == Action::Relative
            && keeps_its_shape
            && (fixup.offset | 1 << section.alignment_log2).is_multiple_of(word)
    };
    let places =
        super::distinct(fixups.extract_if(.., can_be_packed).map(|fixup| (fixup.section, fixup.offset)).collect());
    let (mut words, span) = (Vec::new(), (8 * word - 1) * word);
    let mut places = places.into_iter().peekable();
    while let Some((section, first)) = places.next() {
        words.push((section, first));
        let mut base = first.saturating_add(word);
        loop {
            let near =
                std::iter::from_fn(|| places.next_if(|&(other, offset)| other == section && offset - base < span));
            match near.fold(0, |bitmap, (_, offset)| bitmap | 2 << ((offset - base) / word)) {
                0 => break,
                bitmap => words.push((section, bitmap | 1)),
            }
            base = base.saturating_add(span);
        }
    }
    words
}

/// The loader applies the relative ones in a quick loop, and remembers the last symbol that it looked up.
fn sort(fixups: &mut Vec<Fixup>) {
    let mut others: Vec<Fixup> = fixups.extract_if(.., |fixup| fixup.action != Action::Relative).collect();
    others.par_sort_by_key(|fixup| (fixup.action, fixup.global()));
    fixups.extend(others);
}

/// `--no-apply-dynamic-relocs`. Packed relocations, and those of a CPU without addends, read the word and must have it.
fn unapplied(inputs: &Inputs, fixups: &[Fixup], options: &Options) -> Vec<Fixup> {
    let is_firmware = inputs.is_firmware;
    let has_addends = inputs.target.for_loader(options).has_explicit_addends();
    let leaves_words = options.dynamic.leaves_words_to_loader && has_addends;
    let leaves_branches = options.lld.relocates_calls_of_ifuncs && !has_addends;
    if !is_firmware && !leaves_words && !leaves_branches {
        return Vec::new();
    }
    // GNU ld fills the GOT all the same.
    let is_cleared = |fixup: &&Fixup| {
        if is_firmware {
            return firmware::is_word_left(fixup, inputs, options);
        }
        if leaves_branches {
            return matches!(fixup.action, Action::Branch(_));
        }
        matches!(fixup.action, Action::Relative | Action::RelativeIfPlaced | Action::Pointer)
            && (inputs.bodies[fixup.section].role != Role::Made(Made::Got) || options.dialect != Dialect::GNU)
    };
    let mut cleared: Vec<Fixup> = fixups.iter().filter(is_cleared).copied().collect();
    cleared.sort_by_key(|fixup| fixup.section);
    cleared
}

/// `-z rel` on a CPU whose relocations have addends of their own.
fn with_addends_in_place<'f>(inputs: &Inputs, fixups: impl Iterator<Item = &'f Fixup>) -> Result<Vec<Fixup>> {
    let mut found = Vec::new();
    for fixup in fixups {
        match fixup.action {
            Action::Call | Action::Copy => {}
            Action::SignedPointer | Action::SignedAddress | Action::SignedDescriptor | Action::Branch(_) => {
                let place = inputs.describe(fixup.section, fixup.offset);
                bail!("{place}: `-z rel` is not supported beside signed pointers or `-z ifunc-noplt`");
            }
            _ => found.push(*fixup),
        }
    }
    found.sort_by_key(|fixup| fixup.section);
    Ok(found)
}

impl Part {
    fn new(maker: &mut Maker<'_>, name: &'static [u8], fixups: Vec<Fixup>, table: Table) -> Option<Self> {
        let target = maker.form;
        let (kind, size) = (target.relocation_section().0, fixups.len() as u64 * target.relocation_size());
        let body = Body::made(Made::Dynamic(table));
        let section = (size != 0).then(|| maker.add(name, kind, 0, target.word_size(), size, body))?;
        Some(Self { section, fixups, by_address: 0, is_sorted: false })
    }
}

impl Fixups {
    pub(super) fn plan(
        maker: &mut Maker<'_>,
        mut general: Vec<Fixup>,
        for_calls: Vec<Fixup>,
        destinations: &Destinations,
        options: &Options,
    ) -> Result<Self> {
        let (inputs, target) = (&*maker.inputs, maker.form);
        let is_for_android = options.lld.packs_for_android && inputs.linkage.is_dynamic;
        let packed = if options.dynamic.packs_relocations { pack(inputs, &mut general) } else { Vec::new() };
        let mut unapplied = unapplied(inputs, &general, options);
        // Only a stub's slot holds anything before its resolver has run.
        if !inputs.linkage.is_dynamic && target.has_explicit_addends() {
            unapplied.extend(
                for_calls.iter().filter(|fixup| inputs.bodies[fixup.section].role != Role::Made(Made::IndirectSlots)),
            );
            unapplied.sort_by_key(|fixup| fixup.section);
        }
        let moves_addends = inputs.target.has_explicit_addends() && !target.has_explicit_addends();
        let moving = general.iter().chain(&for_calls).take_while(|_| moves_addends);
        let with_addends_in_place = with_addends_in_place(inputs, moving)?;
        let calls_name = [target.relocation_section().1, if inputs.linkage.is_dynamic { ".plt" } else { ".iplt" }];
        let groups =
            Gatherer { inputs, matcher: maker.matcher, destinations, options, owner: maker.owner, form: target }
                .divide(general);
        let part = |Group { name, mut fixups, may_be_sorted }| {
            let mut by_address = 0;
            if may_be_sorted && !maker.inputs.is_firmware {
                sort(&mut fixups);
                let has_script = options.has_script() || maker.follows_lld;
                by_address = fixups.partition_point(|fixup| has_script && fixup.action <= Action::RelativeIfPlaced);
            }
            Some(Part { by_address, is_sorted: may_be_sorted, ..Part::new(maker, name, fixups, Table::Relocations)? })
        };
        let mut general: Vec<Part> = groups.into_iter().filter_map(part).collect();
        general.sort_by_key(|part| part.section);
        if let Some(part) = general.first().filter(|_| is_for_android) {
            let table = &mut maker.inputs.sections[part.section];
            (table.kind, table.size) = (android::section_type(target), android::encode(&[], target).len() as u64);
        }
        let for_calls = Part::new(maker, calls_name.concat().leak().as_bytes(), for_calls, Table::CallRelocations);
        let size = packed.len() as u64 * target.word_size();
        let packed_section =
            (size != 0).then(|| maker.table(".relr.dyn", elf::SHT_RELR, 0, size, Table::PackedRelocations));
        Ok(Self { general, for_calls, packed, packed_section, unapplied, with_addends_in_place, is_for_android })
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.general.iter().chain(&self.for_calls)
    }

    /// The globals that the loader may have to look up.
    pub fn symbols(&self) -> impl Iterator<Item = SymbolId> {
        self.all().filter_map(Fixup::global)
    }

    pub fn has_calls(&self) -> bool {
        self.for_calls.is_some()
    }

    pub fn is_packed(&self) -> bool {
        !self.packed.is_empty()
    }

    pub fn uses_thread_offsets(&self) -> bool {
        self.general
            .iter()
            .flat_map(|part| &part.fixups)
            .any(|fixup| matches!(fixup.action, Action::ThreadOffset | Action::NegatedThreadOffset))
    }

    pub(super) fn add_tags(&self, maker: &Maker<'_>, options: &Options, tags: &mut Tags) {
        let target = maker.form;
        let [table, size, entry_size, count] = if target.has_explicit_addends() {
            [elf::DT_RELA, elf::DT_RELASZ, elf::DT_RELAENT, elf::DT_RELACOUNT]
        } else {
            [elf::DT_REL, elf::DT_RELSZ, elf::DT_RELENT, elf::DT_RELCOUNT]
        };
        let mut describe = |sections: Vec<SectionId>, [start, size, format]: [_; 3], value| {
            if !sections.is_empty() {
                tags.table(start, size, sections);
                tags.number(format, value);
            }
        };
        let sections = |parts: &[Part]| parts.iter().map(|part| part.section).collect();
        let [start, size] = if self.is_for_android { android::tags(target) } else { [table, size] };
        describe(sections(&self.general), [start, size, entry_size], target.relocation_size());
        let call_tags = [elf::DT_JMPREL, elf::DT_PLTRELSZ, elf::DT_PLTREL];
        describe(sections(self.for_calls.as_slice()), call_tags, table.0 as u64);
        let packed_tags = match options.lld.uses_android_tags {
            true => [0x6fff_e000, 0x6fff_e001, 0x6fff_e003].map(elf::DynamicTag),
            false => [elf::DT_RELR, elf::DT_RELRSZ, elf::DT_RELRENT],
        };
        describe(Vec::from_iter(self.packed_section), packed_tags, target.word_size());
        // Which of several parts comes first is not known yet.
        if let [only] = &self.general[..]
            && !self.is_for_android
        {
            let certain = only.fixups.iter().take_while(|fixup| fixup.action == Action::Relative).count();
            // In the order of addresses, those that turn out to be needed come before the others.
            let uncertain = only.fixups.get(certain..only.by_address).filter(|_| maker.follows_lld).unwrap_or_default();
            if !uncertain.is_empty() {
                tags.0.push((count, Operand::Count(certain as u64, uncertain.to_vec())));
            } else if certain != 0 {
                tags.number(count, certain as u64);
            }
        }
    }

    /// Reports the relocations that the script has discarded.
    pub fn check_kept(&self, image: &Image<'_>, diagnostics: &Diagnostics) {
        let is_gone = |section| image.layout.state.address_of(section).is_none();
        let dropped = self.parts().filter(|part| is_gone(part.section));
        let dropped = dropped.flat_map(|part| part.fixups.iter().map(|fixup| (part.section, *fixup)));
        let needed: Vec<_> = dropped.filter(|(_, fixup)| fixup.is_needed(image)).collect();
        let is_in_file = |fixup: &Fixup| match fixup.action {
            Action::Relative | Action::RelativeIfPlaced if image.inputs.is_firmware => {
                !firmware::is_word_left(fixup, image.inputs, image.options)
            }
            Action::Relative | Action::RelativeIfPlaced => self.unapplied.is_empty(),
            Action::Pointer | Action::Address => {
                fixup.symbol.is_some_and(|key| image.inputs.prospect(key).status == Status::WeakUndefined)
            }
            _ => false,
        };
        let message = |table: SectionId, section, offset| {
            let (table, place) = (BStr::new(image.inputs.sections[table].name), image.inputs.describe(section, offset));
            format!("`{table}` is discarded, but it holds the run-time relocation of {place}")
        };
        let remedy = "keep that section in the script, or link without -shared and -pie";
        if let Some((table, fixup)) = needed.iter().find(|(_, fixup)| !is_in_file(fixup)) {
            let error = Diagnostic::error(message(*table, fixup.section, fixup.offset));
            return diagnostics
                .report(error.note("nothing else gives that word its value; keep the section in the script"));
        }
        let plain = needed.first().map(|(table, fixup)| message(*table, fixup.section, fixup.offset));
        let packed = self.packed_section.filter(|&table| is_gone(table)).zip(self.packed.first());
        if let Some(message) =
            plain.or_else(|| packed.map(|(table, &(section, offset))| message(table, section, offset)))
        {
            let warning = Diagnostic::advice(message)
                .of_lint("discarded-relocations")
                .note("the output works only at the address that it is linked for");
            diagnostics.report(warning.note(remedy));
        }
    }

    /// The tags can describe only one range of addresses.
    pub fn check_contiguous(&self, image: &Image<'_>, diagnostics: &Diagnostics) {
        let sections = &image.inputs.sections;
        let placed =
            self.general.iter().filter_map(|part| Some((image.layout.state.address_of(part.section)?, part.section)));
        let placed = super::distinct(placed.collect());
        let is_apart =
            |&&[(start, first), (next, _)]: &&[(u64, SectionId); 2]| start.wrapping_add(sections[first].size) != next;
        if let Some(pair) = placed.array_windows().find(is_apart) {
            let [first, second] = pair.map(|(_, section)| BStr::new(sections[section].name));
            let message =
                format!("the script separates the run-time relocations in `{first}` from those in `{second}`");
            let remedy = "the loader reads them as one table; put them next to each other, in one output section";
            diagnostics.report(Diagnostic::error(message).note(remedy));
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Fixup> {
        self.parts().flat_map(|part| &part.fixups)
    }

    /// How many relative relocations start the sorted table.
    pub fn relative_count(&self, image: &Image<'_>) -> usize {
        let sorted = self.general.iter().filter(|part| part.is_sorted).flat_map(|part| &part.fixups);
        sorted.filter(|fixup| fixup.action <= Action::RelativeIfPlaced && fixup.is_needed(image)).count()
    }

    /// Takes back what was written to the words of a relocated section that only the loader is to fill.
    #[inline]
    pub fn clear_unapplied(&self, image: &Image<'_>, section: SectionId, out: &mut [u8]) {
        let first = self.unapplied.partition_point(|fixup| fixup.section < section);
        let own = self.unapplied[first..].iter().take_while(|fixup| fixup.section == section);
        for fixup in own.filter(|fixup| fixup.is_needed(image)) {
            let Some(offset) = fixup.edited_offset(image) else { continue };
            let word = out.iter_mut().skip(offset as usize).take(image.inputs.target.word_size() as usize);
            let original = image.inputs.bodies[section].data.iter().skip(fixup.offset as usize);
            word.zip(original.chain(std::iter::repeat(&0))).for_each(|(byte, original)| *byte = *original);
        }
    }

    #[inline]
    pub fn store_addends(&self, image: &Image<'_>, abi: &Abi, symbols: &Symbols, section: SectionId, out: &mut [u8]) {
        let (all, target) = (&self.with_addends_in_place, &image.inputs.target);
        let first = all.partition_point(|fixup| fixup.section < section);
        for fixup in all[first..].iter().take_while(|fixup| fixup.section == section) {
            let Some((relocation, offset)) = fixup.finish(image, abi, symbols).zip(fixup.edited_offset(image)) else {
                continue;
            };
            // A descriptor's first word is for its function.
            let skipped = if fixup.action == Action::Descriptor { target.word_size() } else { 0 };
            let rest = out.get_mut(offset.saturating_add(skipped) as usize..).unwrap_or_default();
            if let Some(word) = rest.get_mut(..target.word_size() as usize) {
                Encoder::new(word, target.variant).word(relocation.addend as u64);
            }
        }
    }

    pub fn for_android(&self) -> Option<SectionId> {
        self.general.first().filter(|_| self.is_for_android).map(|part| part.section)
    }

    /// Relative relocations pack best in the order of their addresses.
    pub fn packed_for_android(&self, image: &Image<'_>, abi: &Abi, symbols: &Symbols) -> Vec<u8> {
        let fixups = self.general.par_iter().flat_map(|part| &part.fixups);
        let mut relocations: Vec<Relocation> = fixups.filter_map(|fixup| fixup.finish(image, abi, symbols)).collect();
        let relative = relocations.partition_point(|relocation| relocation.kind == abi.relative);
        relocations[..relative].par_sort_by_key(|relocation| relocation.offset);
        android::encode(&relocations, image.inputs.target.for_loader(image.options))
    }

    fn part(&self, section: SectionId) -> Option<&Part> {
        let position = self.general.binary_search_by_key(&section, |part| part.section);
        position.map_or(self.for_calls.as_ref(), |position| self.general.get(position))
    }

    /// One section's relocations as GNU ld gives them, but for the section symbols that shift the indexes.
    pub fn for_firmware(&self, image: &Image<'_>, abi: &Abi, symbols: &Symbols, section: SectionId) -> Vec<Relocation> {
        let in_order = |part: &Part| firmware::in_order(&part.fixups, part.is_sorted, image, abi, symbols);
        self.part(section).map(in_order).unwrap_or_default()
    }

    pub fn write(&self, image: &Image<'_>, abi: &Abi, symbols: &Symbols, section: SectionId, out: &mut [u8]) {
        const IN_TASK: usize = 4096;
        let Some(part) = self.part(section) else { return };
        let target = image.inputs.target.for_loader(image.options);
        let nothing = Relocation { offset: 0, kind: RelocationType(0), symbol: 0, addend: 0 };
        let (first, rest) = part.fixups.split_at(part.by_address);
        let (head, out) = out.split_at_mut(first.len() * target.relocation_size() as usize);
        let mut first: Vec<Option<Relocation>> =
            first.par_iter().map(|fixup| fixup.finish(image, abi, symbols)).collect();
        first.par_sort_by_key(|relocation| relocation.map_or(u64::MAX, |relocation| relocation.offset));
        let mut encoder = Encoder::new(head, target);
        first.into_iter().for_each(|relocation| encoder.relocation(&relocation.unwrap_or(nothing)));
        out.par_chunks_mut(IN_TASK * target.relocation_size() as usize).zip(rest.par_chunks(IN_TASK)).for_each(
            |(out, fixups)| {
                let mut encoder = Encoder::new(out, target);
                fixups
                    .iter()
                    .for_each(|fixup| encoder.relocation(&fixup.finish(image, abi, symbols).unwrap_or(nothing)));
            },
        );
    }

    pub fn write_packed(&self, image: &Image<'_>, out: &mut [u8]) {
        let mut encoder = Encoder::new(out, image.inputs.target.variant);
        for &(section, word) in &self.packed {
            let start = image.layout.state.address_of(section);
            encoder.word(start.map_or(1, |start| if word & 1 == 0 { start.wrapping_add(word) } else { word }));
        }
    }
}
