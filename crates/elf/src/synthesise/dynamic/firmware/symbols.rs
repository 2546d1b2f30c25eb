//! `.dynsym`, `.dynstr` and the hash tables.
//!
//! Globals stand in the order of GNU ld's own table of names. If there are relocations, up to two symbols for output
//! sections go before them, and then some hidden symbols of the script. Nothing uses those, but they shift every index.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use object::elf;
use tsugi_base::Id;
use tsugi_layout::{Layout, OutputId, SectionId, Traits};
use tsugi_script::Assignment;

use super::super::strings::Strings;
use super::super::symbols::Symbols;
use super::super::tags::Tags;
use super::super::versions::OwnVersions;
use super::super::{Demands, Maker};
use crate::format::hash_tables::{self, GnuShape};
use crate::format::{Encoder, NO_VERSION, SymbolEntry};
use crate::image::{Fault, Got, Image, global_entry, section_indexes};
use crate::inputs::{Event, Inputs, Moment, Reach, SymbolId, SymbolKey, split_version};
use crate::options::{HashStyle, Options};
use crate::quirks::gnu_order;
use crate::select::{Draft, Exports};
use crate::target::SectionSymbols;

/// A hash table has the largest of these numbers of buckets that is not above its number of symbols.
const BUCKET_COUNTS: [u32; 16] = [1, 3, 17, 37, 67, 97, 131, 197, 263, 521, 1031, 2053, 4099, 8209, 16411, 32771];

/// What is needed to make the tables once the number of section symbols is known.
#[derive(Default)]
pub struct Listing {
    pub has_section_symbols: bool,
    /// The hidden symbols, with the offsets of their names.
    hidden: Vec<(SymbolId, u32)>,
    /// Each named symbol's System V hash and its index among those: the hidden ones, then the globals.
    system_v: Vec<(u32, u32)>,
    /// The GNU hashes of the last globals, which are those that the loader can find.
    gnu: Vec<u32>,
    sections: Sections,
}

#[derive(Default)]
struct Sections {
    symbols: Option<SectionId>,
    system_v: Option<SectionId>,
    gnu: Option<SectionId>,
}

fn bucket_count(symbols: usize) -> u32 {
    BUCKET_COUNTS.into_iter().rfind(|&count| count as usize <= symbols).unwrap_or(1)
}

fn gnu_shape(symbols: usize, word_size: u32) -> GnuShape {
    if symbols == 0 {
        return GnuShape { buckets: 1, filter_words: 1, shift: 0 };
    }
    let word_bits = 8 * word_size;
    let shift = (symbols as u64 * 32 / 3).max(word_bits.into()).ilog2().min(31);
    GnuShape { buckets: bucket_count(symbols).max(2), filter_words: (1 << shift) / word_bits, shift }
}

/// On RISC-V, a program lists every global that has a GOT slot, and relocates pointers to it by name.
pub(super) fn has_slot_and_name(inputs: &Inputs, got: &Got) -> impl Iterator<Item = SymbolId> {
    let applies = inputs.target.cpu.quirks.firmware.lists_symbols_with_slots && !inputs.linkage.is_shared_library;
    got.entries().take_while(move |_| applies).filter_map(|((key, _), _)| {
        let Some(SymbolKey::Global(id)) = key else { return None };
        let resolution = inputs.symbols.resolutions[id];
        (resolution.is_defined_here() && !resolution.reach.contains(Reach::LOCAL)).then_some(id)
    })
}

/// A library keeps a local entry for each hidden name that an object declares before the script defines it, unless it is
/// called. `PROVIDE` defines nothing until all objects have been read.
pub fn declared_in_private(Draft { inputs, layout, .. }: &Draft, demands: &Demands) -> Vec<SymbolId> {
    if !inputs.linkage.is_shared_library {
        return Vec::new();
    }
    let is_call =
        |fault: &&Fault| inputs.target.use_in_code(&fault.relocation, inputs.bodies[fault.section].data).accepts_stub();
    let target_of = |fault: &Fault| inputs.key(inputs.sections[fault.section].file, fault.relocation.symbol);
    let called: HashSet<SymbolKey> = demands.distances.iter().filter(is_call).map(target_of).collect();
    let named =
        |moment: &Moment| if let Event::Name(id) = moment.event { Some((id, moment.files_before)) } else { None };
    let files_before: HashMap<SymbolId, usize> = inputs.symbols.history.iter().filter_map(named).collect();
    let kept = |assignment: &Assignment| {
        let id = inputs.symbols.find(&assignment.target.text).filter(|_| !assignment.is_hidden)?;
        let resolution = inputs.symbols.resolutions[id];
        let is_declared_first = assignment.is_provided || resolution.file?.index() < *files_before.get(&id)?;
        let is_private = resolution.is_scripted && resolution.is_hidden();
        (is_declared_first && is_private && !called.contains(&SymbolKey::Global(id))).then_some(id)
    };
    layout.program.assignments.iter().filter_map(kept).collect()
}

fn name_of(inputs: &Inputs, id: SymbolId) -> &'static [u8] {
    split_version(inputs.symbols.names.text(id)).0
}

/// `listed` is in the order of the table of names. A library takes names in as it reads them, and then those of its
/// script. What only a relocation needs comes last of all.
fn strings_of(
    inputs: &Inputs,
    layout: &Layout,
    listed: &[SymbolId],
    own: &OwnVersions<'_>,
    options: &Options,
) -> Strings {
    let (is_library, dynamic) = (inputs.linkage.is_shared_library, &options.dynamic);
    let (path, auditors) =
        (dynamic.run_path(), [&dynamic.auditors, &dynamic.auditors_of_users].map(|all| all.join(":")));
    let versions = own.nodes.iter().filter_map(|node| Some(node.name.as_ref()?.text.as_bytes()));
    let version_names: HashSet<&[u8]> = versions.clone().collect();
    let listed = listed.iter().copied().filter(|&id| !version_names.contains(name_of(inputs, id)));
    let is_early = |&id: &SymbolId| {
        is_library || dynamic.exports_all || inputs.symbols.resolutions[id].reach.contains(Reach::EXPORTED)
    };
    let mut waiting: HashSet<SymbolId> = listed.clone().filter(is_early).collect();
    let of_files = inputs.files.iter().take_while(|_| is_library).flat_map(|file| file.globals.iter().copied());
    let assigned = layout.program.assignments.iter().take_while(|_| is_library);
    let of_script = assigned.filter_map(|assignment| inputs.symbols.find(&assignment.target.text));
    let early = of_files.chain(of_script).chain(listed.clone()).filter(|id| waiting.remove(id));

    let mut texts: Vec<&[u8]> = early.map(|id| name_of(inputs, id)).collect();
    texts.extend(dynamic.soname.iter().map(String::as_bytes));
    texts.extend((!version_names.is_empty() || own.has_default_version).then_some(own.own_name));
    texts.extend(versions);
    let path = path.iter().filter(|_| is_library || !dynamic.has_no_interpreter);
    let others = path.chain(&dynamic.filters).chain(&dynamic.auxiliaries).chain(&auditors);
    texts.extend(others.map(String::as_bytes).filter(|text| !text.is_empty()));
    texts.extend(listed.filter(|id| !is_early(id)).map(|id| name_of(inputs, id)));
    Strings::sharing_suffixes(&texts)
}

impl Listing {
    /// The globals to list, with their versions, in the order of GNU ld's table of names.
    pub fn choose(inputs: &Inputs, got: &Got, exports: Exports, imports: Vec<SymbolId>) -> Exports {
        let others = imports.into_iter().chain(has_slot_and_name(inputs, got)).map(|id| (id, NO_VERSION));
        let mut seen = HashSet::new();
        let mut listed: Exports = exports.into_iter().chain(others).filter(|&(id, _)| seen.insert(id)).collect();
        gnu_order::sort(&mut listed, &inputs.files, &inputs.symbols, |&(id, _)| id);
        listed
    }

    pub fn strings(
        inputs: &Inputs,
        layout: &Layout,
        listed: &Exports,
        own: &OwnVersions<'_>,
        options: &Options,
    ) -> Strings {
        strings_of(inputs, layout, &Vec::from_iter(listed.iter().map(|&(id, _)| id)), own, options)
    }

    pub(in super::super) fn plan(
        maker: &mut Maker<'_>,
        listed: Exports,
        options: &Options,
        strings: &mut Strings,
        tags: &mut Tags,
    ) -> (Self, Symbols) {
        let (inputs, target) = (&*maker.inputs, maker.inputs.target);
        let style = target.hash_style(options);
        let (hidden, globals): (Exports, Exports) =
            listed.into_iter().partition(|&(id, _)| inputs.symbols.resolutions[id].is_hidden());
        let hidden: Vec<_> = hidden.into_iter().map(|(id, _)| (id, strings.add(name_of(inputs, id)))).collect();
        let mut entries: Vec<_> = globals.iter().map(|&listed| Symbols::entry(inputs, listed)).collect();
        if style != HashStyle::SystemV {
            let hashed = entries.iter().filter(|entry| entry.hash.is_some()).count();
            let buckets = gnu_shape(hashed, target.word_size() as u32).buckets;
            entries.sort_by_key(|entry| entry.hash.map(|hash| hash % buckets));
        }
        let gnu = entries.iter().filter_map(|entry| entry.hash).collect();
        let symbols = Symbols::of_entries(entries, inputs, strings);
        let of_hidden = hidden.iter().map(|&(id, _)| id).zip(1..);
        let of_globals = globals.iter().map(|&(id, _)| (id, hidden.len() as u32 + symbols.index(id)));
        let system_v = of_hidden.chain(of_globals).map(|(id, index)| (elf::hash(name_of(inputs, id)), index)).collect();

        let mut add = |is_wanted: bool, tag, name, kind| {
            // A size for now, so that the output section counts as filled.
            let section = is_wanted.then(|| maker.constant(name, kind, target.word_size(), vec![0; 4]));
            tags.address(tag, section);
            section
        };
        let sections = Sections {
            system_v: add(style != HashStyle::Gnu, elf::DT_HASH, ".hash", elf::SHT_HASH),
            gnu: add(style != HashStyle::SystemV, elf::DT_GNU_HASH, ".gnu.hash", elf::SHT_GNU_HASH),
            symbols: Some(symbols.add_section(maker, tags)),
        };
        (Self { has_section_symbols: false, hidden, system_v, gnu, sections }, symbols)
    }

    /// The indexes of the sections' symbols, and of the hidden ones that GNU ld counts with them.
    pub fn locals(&self, inputs: &Inputs, layout: &Layout) -> Range<usize> {
        1..1 + self.outputs_with_symbols(inputs, layout).len() + self.hidden.len()
    }

    fn outputs_with_symbols(&self, inputs: &Inputs, layout: &Layout) -> Vec<OutputId> {
        if !self.has_section_symbols {
            return Vec::new();
        }
        let is_linkers_own = |id: OutputId| {
            let mut own = inputs.reserved_sections.iter();
            own.any(|&own| {
                layout.state.positions[own].output == Some(id)
                    && inputs.sections[own].name == layout.program.outputs[id].name
            })
        };
        let is_plain = |&id: &OutputId| {
            let placed = &layout.state.outputs[id];
            placed.traits.contains(Traits::ALLOCATED)
                && matches!(placed.section_type(), elf::SHT_PROGBITS | elf::SHT_NOBITS)
                && !is_linkers_own(id)
        };
        let mut seen = HashSet::new();
        let is_first_of_its_kind = |&id: &OutputId| match inputs.target.cpu.quirks.firmware.section_symbols {
            SectionSymbols::None => false,
            SectionSymbols::First => seen.insert(true),
            SectionSymbols::ReadOnlyAndWritable => {
                seen.insert(layout.state.outputs[id].traits.contains(Traits::READ_ONLY))
            }
        };
        layout.present_outputs().filter(is_plain).filter(is_first_of_its_kind).collect()
    }

    pub(super) fn fit(&self, inputs: &mut Inputs, layout: &Layout) {
        let (extra, named) = (self.outputs_with_symbols(inputs, layout).len() as u32, self.system_v.len() as u32);
        let (count, variant) = (1 + extra + named, inputs.target.variant);
        if let Some(id) = self.sections.symbols {
            inputs.sections[id].size = u64::from(count) * inputs.target.symbol_size();
        }
        if let Some(id) = self.sections.system_v {
            let entries = self.system_v.iter().map(|&(hash, index)| (hash, extra + index));
            inputs.replace_contents(id, hash_tables::system_v(entries, bucket_count(named as usize), count, variant));
        }
        if let Some(id) = self.sections.gnu {
            let first = if self.gnu.is_empty() { 1 } else { count - self.gnu.len() as u32 };
            inputs.replace_contents(
                id,
                hash_tables::gnu(&self.gnu, first, variant, gnu_shape(self.gnu.len(), variant.word_size() as u32)),
            );
        }
        let is_versions =
            |&id: &SectionId| inputs.sections[id].kind == elf::SHT_GNU_VERSYM && !inputs.sections[id].is_vacated;
        if let Some(id) = inputs.reserved_sections.iter().copied().find(is_versions) {
            let locals = self.locals(inputs, layout).len();
            inputs.replace_contents(id, [&vec![0; 2 * locals], inputs.bodies[id].data].concat());
        }
    }

    /// Writes the local symbols. Returns the rest of `.dynsym`, from the entry before the first global.
    pub fn write_locals<'o>(&self, image: &Image<'_>, out: &'o mut [u8]) -> &'o mut [u8] {
        let (outputs, size) =
            (self.outputs_with_symbols(image.inputs, image.layout), image.inputs.target.symbol_size() as usize);
        let (indexes, mut encoder) =
            (section_indexes(image), Encoder::new(&mut out[size..], image.inputs.target.variant));
        for &id in &outputs {
            let value = image.layout.state.outputs[id].address;
            encoder.symbol(
                0,
                &SymbolEntry { kind: elf::STT_SECTION, section: indexes[id], value, ..SymbolEntry::default() },
            );
        }
        for &(id, name) in &self.hidden {
            let entry = global_entry(image, &indexes, id).unwrap_or_default();
            encoder.symbol(name, &SymbolEntry { binding: elf::STB_LOCAL, other: 0, ..entry });
        }
        &mut out[(outputs.len() + self.hidden.len()) * size..]
    }
}
