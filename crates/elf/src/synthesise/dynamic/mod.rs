//! What a dynamic loader needs, and what start-up code needs for IFUNC symbols in a static link.
//!
//! [`Dynamic::plan`] runs after the relocations have been scanned. Every
//! table gets its size there, or for [`firmware`] before addresses are assigned, and is an ordinary input of the script.
//! So none makes the layout go round again, but for [`android`]'s.

mod android;
mod constants;
mod copies;
mod demands;
pub mod firmware;
mod fixup;
mod gathering;
mod indirect;
mod plt;
mod plt_frames;
mod relocations;
mod strings;
mod symbols;
mod tags;
mod versions;

use std::path::Path;

use bstr::ByteSlice;
use object::elf;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Diagnostics, Result, add_line};
use tsugi_layout::{FileId, InputSection, Matcher, OutputId, SectionId, Switch};

pub use self::demands::Demands;
use self::firmware::Listing;
use self::fixup::Action;
pub use self::gathering::Destinations;
use self::indirect::Indirect;
use self::relocations::Fixups;
use self::versions::OwnVersions;
use super::notes::Notes;
use crate::addresses::Placement;
use crate::format::{Encoder, Relocation, SectionHeader, Variant};
use crate::image::{Fault, Got, Image, SectionIndexes};
use crate::inputs::SymbolKey;
use crate::inputs::{Body, Definition, Entry, Inputs, Made, Place, Status, Table, first_file, made_section};
use crate::job::Job;
use crate::load::Goal;
use crate::options::Options;
use crate::select::{Draft, StubFrames};
use crate::target::{Abi, Target};

pub struct Dynamic {
    abi: Abi,
    plt: plt::Plt,
    indirect: Indirect,
    stub_frames: Vec<StubFrames>,
    fixups: Fixups,
    symbols: symbols::Symbols,
    tags: tags::Tags,
    tags_section: Option<SectionId>,
    /// Only for firmware.
    listing: Option<Listing>,
    faults: Vec<Fault>,
    doubts: Vec<Fault>,
    distances: Vec<Fault>,
}

/// Adds sections to the link.
struct Maker<'m> {
    inputs: &'m mut Inputs,
    matcher: &'m Matcher,
    owner: FileId,
    /// The tables have the sizes of [`Switch::DynamicTables`].
    follows_lld: bool,
    /// That of the run-time relocations.
    form: Variant,
}

impl Maker<'_> {
    fn add(
        &mut self,
        name: &'static (impl AsRef<[u8]> + ?Sized),
        kind: elf::SectionType,
        flags: u64,
        alignment: u64,
        size: u64,
        body: Body,
    ) -> SectionId {
        let section = made_section(self.owner, name.as_ref(), kind, elf::SHF_ALLOC.0 | flags, alignment);
        firmware::add_section(self.inputs, InputSection { size, ..section }, body, self.matcher)
    }

    fn constant(&mut self, name: &'static str, kind: elf::SectionType, alignment: u64, bytes: Vec<u8>) -> SectionId {
        self.add(name, kind, 0, alignment, bytes.len() as u64, Body::of(bytes))
    }

    fn table(&mut self, name: &'static str, kind: elf::SectionType, flags: u64, size: u64, table: Table) -> SectionId {
        let alignment = if flags == elf::SHF_EXECINSTR.0 { 16 } else { self.inputs.target.word_size() };
        self.add(name, kind, flags, alignment, size, Body::made(Made::Dynamic(table)))
    }
}

impl Dynamic {
    /// For an output that is not loaded.
    pub fn none(target: Target) -> Self {
        let (plt, indirect, stub_frames, fixups, symbols, tags, faults, doubts, distances) = Default::default();
        let abi = (target.cpu.dynamic.abi)(target.is_64, false);
        Self {
            abi,
            plt,
            indirect,
            stub_frames,
            fixups,
            symbols,
            tags,
            tags_section: None,
            listing: None,
            faults,
            doubts,
            distances,
        }
    }

    /// Settles what bears on the GOT: the shape of the stubs, and which IFUNC symbols get one in a static link.
    pub fn before_got(
        Draft { inputs, cpu, .. }: &Draft,
        demands: &mut Demands,
        notes: &Notes,
        options: &Options,
    ) -> Self {
        let is_marked = notes.marks_branch_targets;
        let usual = (inputs.target.cpu.dynamic.abi)(inputs.target.is_64, is_marked);
        let abi = cpu.harden_plt(cpu.fit_plt(usual, inputs, is_marked), is_marked, options);
        let indirect = Indirect::new(std::mem::take(&mut demands.indirect_uses), inputs, &abi);
        Self { abi, indirect, ..Self::none(inputs.target) }
    }

    /// Takes away the GOT slots that a stub's will stand in for, and says whether there must be a GOT all the same.
    pub fn spare_slots(&self, slots: &mut Vec<Entry>) -> bool {
        self.indirect.spare_slots(slots, &self.abi)
    }

    pub fn plan(
        &mut self,
        draft: &mut Draft,
        mut demands: Demands,
        got: &mut Got,
        notes: &Notes,
        goal: &Goal,
        job: Job<'_>,
    ) -> Result<()> {
        let (Job { options, diagnostics, .. }, Goal { matcher, requests, .. }) = (job, goal);
        let (inputs, exports) = (&mut draft.inputs, std::mem::take(&mut draft.exports));
        let (abi, linkage) = (self.abi, inputs.linkage);
        if let (Some(section), None) = (demands.changed_text, options.dynamic.allows_text_relocations)
            && (!inputs.is_firmware || options.dynamic.warns_of_text_relocations)
        {
            let message = format!("the loader has to change the read-only section {}", inputs.describe(section, 0));
            diagnostics.report(
                Diagnostic::warning(message)
                    .of_lint("text-relocation")
                    .note("compile it with -fPIC, or accept this with -z notext"),
            );
        }
        if options.lld.warns_of_resolvers_in_changed_text
            && demands.changed_text.is_some()
            && !demands.indirect.is_empty()
        {
            let warning = Diagnostic::warning("an IFUNC resolver may run while the loader has made its code writable");
            diagnostics.report(warning.of_lint("text-relocation").note("compile everything with -fPIC"));
        }
        let follows_lld = draft.layout.program.dialect.has(Switch::DynamicTables);
        let form = inputs.target.for_loader(options);
        let maker = &mut Maker { owner: first_file(inputs), inputs, matcher, follows_lld, form };
        let is_named = options.dynamic.interpreter.is_some() && !draft.layout.declares_no_interpreter();
        let has_interpreter =
            !options.dynamic.has_no_interpreter && (is_named || !options.dialect.has(Switch::DefaultInterpreter));
        if linkage.is_dynamic && !linkage.is_shared_library && has_interpreter {
            let gnu_default = goal.target.cpu.quirks.firmware.interpreters[usize::from(goal.target.is_linux)];
            let default = if maker.inputs.is_firmware { gnu_default } else { abi.interpreter };
            let path = options.dynamic.interpreter.as_deref().unwrap_or(default);
            maker.constant(".interp", elf::SHT_PROGBITS, 1, [path.as_bytes(), b"\0"].concat());
        }
        copies::warn_of_shrunk_commons(&maker.inputs.symbols, diagnostics);
        let copied = copies::plan(maker, &mut demands);
        let (plt, mut for_calls) = plt::Plt::plan(maker, &abi, got, &mut demands);

        self.indirect.check_form(maker)?;
        for_calls.extend(self.indirect.add_sections(maker, &abi, got, options));
        if options.asks_for_plt_unwind_info {
            self.stub_frames = plt_frames::add(maker, &abi);
            draft.frames.of_stubs.clone_from(&self.stub_frames);
        }
        let mut general = std::mem::take(&mut demands.fixups);
        let mut for_got = fixup::for_got(maker.inputs, got);
        if maker.inputs.is_firmware {
            firmware::adapt(&mut general, maker.inputs, got, options);
            firmware::adapt(&mut for_got, maker.inputs, got, options);
            firmware::sort_slots(&mut for_got, &demands.slots_by_first_use, maker.inputs);
        }
        general.extend(for_got);
        // Resolvers may call through the PLT, so they run last.
        // Android's loader binds at once, and reads its packed table before `.relr.dyn`.
        if linkage.is_dynamic && maker.inputs.target.cpu.dynamic.has_only_calls_in_plt && !options.lld.packs_for_android
        {
            general.extend(for_calls.extract_if(.., |fixup| fixup.action == Action::Resolve));
        }
        self.fixups = Fixups::plan(maker, general, for_calls, &demands.destinations, options)?;
        (self.plt, self.faults, self.doubts, self.distances) = (plt, demands.faults, demands.doubts, demands.distances);
        if linkage.is_dynamic {
            let file = if follows_lld { goal.output.as_os_str() } else { goal.output.file_name().unwrap_or_default() };
            let own_name = options.dynamic.soname.as_ref().map_or(file.as_encoded_bytes(), String::as_bytes);
            let has_default_version = options.dynamic.has_default_version;
            let versions = OwnVersions { own_name, nodes: &requests.versions, has_default_version };
            let imports = symbols::imports(maker.inputs, self.fixups.symbols().chain(copied), options);
            let (mut strings, mut tags);
            if maker.inputs.is_firmware {
                let listed = Listing::choose(maker.inputs, got, exports, imports);
                strings = Listing::strings(maker.inputs, &draft.layout, &listed, &versions, options);
                tags = tags::Tags::of_names(maker.inputs, options, &mut strings);
                let (listing, symbols) = Listing::plan(maker, listed, options, &mut strings, &mut tags);
                (self.listing, self.symbols) = (Some(listing), symbols);
            } else {
                strings = Default::default();
                tags = tags::Tags::of_names(maker.inputs, options, &mut strings);
                self.symbols = symbols::Symbols::plan(maker, exports, imports, options, &mut strings, &mut tags);
            }
            self.symbols.warn_of_unresolved(maker.inputs, options, diagnostics);
            versions::plan(maker, &self.symbols, versions, self.fixups.is_packed(), &mut strings, &mut tags)?;
            tags.number(elf::DT_STRSZ, strings.bytes.len() as u64);
            tags.address(elf::DT_STRTAB, Some(maker.constant(".dynstr", elf::SHT_STRTAB, 1, strings.bytes)));
            tags.address(elf::DT_PLTGOT, got.for_plt.filter(|_| !follows_lld || self.fixups.has_calls()));
            self.fixups.add_tags(maker, options, &mut tags);
            tags.add_protections(options);
            self.plt.add_tags(maker.inputs, notes, &mut tags);
            let uses_static_tls = linkage.is_shared_library && self.fixups.uses_thread_offsets();
            tags.add_flags(maker.inputs, options, demands.changed_text.is_some(), uses_static_tls);
            if let Some(listing) = &mut self.listing {
                listing.has_section_symbols = firmware::arrange_tags(&mut tags, maker.inputs, options);
            }
            let section = maker.table(
                ".dynamic",
                elf::SHT_DYNAMIC,
                if options.lld.has_read_only_tags { 0 } else { elf::SHF_WRITE.0 },
                tags.size(maker.inputs, options),
                Table::Tags,
            );
            let id = inputs.intern(b"_DYNAMIC");
            if !inputs.symbols.resolutions[id].is_defined_here() {
                inputs.define_own(
                    id,
                    Definition { place: Place::Section(section), value: 0, kind: elf::STT_OBJECT, is_thumb: false },
                );
            }
            (self.tags, self.tags_section) = (tags, Some(section));
        }
        Ok(())
    }

    /// The relocations that the scan refused.
    pub fn faults(&self, image: &Image<'_>) -> Vec<Fault> {
        let moves = |fault: &&Fault| {
            let file = image.inputs.sections[fault.section].file;
            image.addresses.target(file, fault.relocation.symbol, 0).status == Status::Placed
        };
        self.faults.iter().chain(self.doubts.iter().find(moves)).copied().collect()
    }

    pub fn list_relative_relocations(&self, image: &Image<'_>, output: &Path) -> String {
        let mut text = String::new();
        for fixup in self.fixups.all() {
            let is_relative = |own: &Relocation| [self.abi.relative, self.abi.resolve].contains(&own.kind);
            let Some(Relocation { offset, kind, addend, .. }) =
                fixup.finish(image, &self.abi, &self.symbols).filter(is_relative)
            else {
                continue;
            };
            let (inputs, section) = (image.inputs, &image.inputs.sections[fixup.section]);
            add_line!(
                text,
                "{}: {} (offset: {offset:#x}, info: {:#x}, addend: {addend:#x}) against '{}' for section '{}' in {}",
                output.display(),
                inputs.target.relocation_name(kind),
                kind.0,
                fixup.symbol.map_or(&[][..], |key| inputs.name_of(key)).as_bstr(),
                section.name.as_bstr(),
                inputs.origins[section.file]
            );
        }
        text
    }

    /// Reports what the layout has made wrong at run time.
    pub fn check_layout(&self, image: &Image<'_>, diagnostics: &Diagnostics) {
        constants::check_distances(&self.distances, image, diagnostics);
        self.fixups.check_kept(image, diagnostics);
        let is_lost = |&(_, &(section, ..)): &(&SymbolKey, &(SectionId, u64, bool))| {
            image.layout.state.address_of(section).is_none()
        };
        if let Some((&key, &(section, ..))) = image.inputs.stubs.iter().filter(is_lost).min() {
            let (table, name) = (image.inputs.sections[section].name.as_bstr(), demangle(image.inputs.name_of(key)));
            diagnostics.report(
                Diagnostic::error(format!("`{table}` is discarded, but `{name}` is reached through it"))
                    .note("keep the section in the script"),
            );
        }
        if self.listing.is_some() {
            firmware::advise_of_moved_constants(self.fixups.all(), image, diagnostics);
        }
        if self.tags_section.is_some_and(|section| image.layout.state.address_of(section).is_some()) {
            self.fixups.check_contiguous(image, diagnostics);
        }
    }

    /// Android's table, if it needs more room at the present addresses, and its new size. It never shrinks, so it settles.
    pub fn outgrown_table(&self, placement: &Placement<'_>, got: &Got) -> Option<(SectionId, u64)> {
        let section = self.fixups.for_android()?;
        let image = Image::new(placement.addresses(), placement.layout, got, placement.options);
        let size = self.fixups.packed_for_android(&image, &self.abi, &self.symbols).len() as u64;
        (size > placement.inputs.sections[section].size).then_some((section, size))
    }

    /// Gives the words of a relocated section that only the loader is to fill what it expects there.
    #[inline]
    pub fn clear_unapplied(&self, image: &Image<'_>, section: SectionId, out: &mut [u8]) {
        self.fixups.clear_unapplied(image, section, out);
        self.fixups.store_addends(image, &self.abi, &self.symbols, section, out);
    }

    pub fn write(
        &self,
        image: &Image<'_>,
        section: SectionId,
        table: Table,
        out: &mut [u8],
    ) -> std::result::Result<(), String> {
        match table {
            _ if self.write_for_firmware(image, section, table, out) => {}
            Table::IndirectCalls if !image.inputs.linkage.is_dynamic => {
                return self.indirect.write_stubs(image, &self.abi, out);
            }
            Table::Calls | Table::IndirectCalls => return self.plt.write(image, &self.abi, table, out),
            Table::Relocations if self.fixups.for_android().is_some() => {
                let packed = self.fixups.packed_for_android(image, &self.abi, &self.symbols);
                let room = out.get_mut(..packed.len()).ok_or("the packed relocations have outgrown their section")?;
                room.copy_from_slice(&packed);
            }
            Table::StubFrames => {
                let own =
                    self.stub_frames.iter().find(|own| own.records == section).expect("it was listed when it was made");
                return plt_frames::write(image, &self.abi, *own, out);
            }
            Table::Relocations | Table::CallRelocations => {
                self.fixups.write(image, &self.abi, &self.symbols, section, out)
            }
            Table::PackedRelocations => self.fixups.write_packed(image, out),
            Table::Symbols => self.symbols.write(image, out),
            Table::Tags => self.tags.write(image, out),
        }
        Ok(())
    }

    /// Fills in the loader's part of `.got` or `.got.plt`.
    pub fn write_slots(&self, image: &Image<'_>, section: SectionId, out: &mut [u8]) {
        if image.inputs.linkage.is_dynamic && Some(section) == image.got.base && !out.is_empty() {
            let tags = image.addresses.of_name("_DYNAMIC").map_or(0, |value| value.address);
            Encoder::new(out, image.inputs.target.variant).word(tags);
        }
        self.plt.write_slots(image, &self.abi, section, out);
        self.indirect.write_slots(image, &self.abi, section, out);
        self.clear_unapplied(image, section, out);
    }

    /// Fills in the fields that tie the tables to each other.
    pub fn describe(&self, image: &Image<'_>, id: OutputId, header: &mut SectionHeader, indexes: &SectionIndexes) {
        let target = image.inputs.target.for_loader(image.options);
        // An empty table of plain relocations may come before it, and has then given the section its type.
        let packed = self.fixups.for_android().map(|section| image.layout.state.positions[section]);
        if packed.is_some_and(|it| (it.output, it.offset) == (Some(id), 0)) && header.kind != elf::SHT_NOBITS {
            header.kind = android::section_type(target);
        }
        let index_of = |name| image.layout.present_output_named(name).map_or(0, |id| indexes[id]);
        let locals = || self.listing.as_ref().map_or(0, |own| own.locals(image.inputs, image.layout).len());
        let (entry_size, link, info) = match header.kind {
            elf::SHT_DYNSYM => (target.symbol_size(), ".dynstr", 1 + locals() as u64),
            elf::SHT_DYNAMIC => (2 * target.word_size(), ".dynstr", 0),
            elf::SHT_REL | elf::SHT_RELA => (target.relocation_size(), ".dynsym", 0),
            kind if kind == android::section_type(target) => (1, ".dynsym", 0),
            elf::SHT_RELR => (target.word_size(), "", 0),
            elf::SHT_HASH => (4, ".dynsym", 0),
            elf::SHT_GNU_HASH => (if target.is_64 { 0 } else { 4 }, ".dynsym", 0),
            elf::SHT_GNU_VERSYM => (2, ".dynsym", 0),
            elf::SHT_GNU_VERDEF => (0, ".dynstr", self.tags.number_of(elf::DT_VERDEFNUM)),
            elf::SHT_GNU_VERNEED => (0, ".dynstr", self.tags.number_of(elf::DT_VERNEEDNUM)),
            _ => return,
        };
        (header.entry_size, header.link, header.info) = (entry_size, index_of(link), info as u32);
    }
}

/// A list of what the scan found, with each thing once.
fn distinct<T: Ord>(mut things: Vec<T>) -> Vec<T> {
    things.sort_unstable();
    things.dedup();
    things
}
