//! `.dynamic`: the list through which the loader finds everything else.

use object::elf::{self, DynamicTag};
use tsugi_layout::{Layout, SectionId};

use super::fixup::Fixup;
use super::strings::Strings;
use crate::format::Encoder;
use crate::image::Image;
use crate::inputs::{Inputs, SymbolId};
use crate::options::{Options, Symbolic, TagChecks};

const DT_AARCH64_MEMTAG_MODE: DynamicTag = DynamicTag(0x7000_0009);
const DT_AARCH64_MEMTAG_HEAP: DynamicTag = DynamicTag(0x7000_000b);
const DT_AARCH64_MEMTAG_STACK: DynamicTag = DynamicTag(0x7000_000c);
const DT_GNU_FLAGS_1: DynamicTag = DynamicTag(0x6fff_fdf4);
const DF_GNU_1_UNIQUE: u64 = 1;

#[derive(Clone)]
pub(super) enum Operand {
    Number(u64),
    Section(SectionId),
    /// The lowest address among those of the sections that are in the output.
    Lowest(Vec<SectionId>),
    /// The sum of their sizes.
    Total(Vec<SectionId>),
    /// A number, and one more for each of these that is needed.
    Count(u64, Vec<Fixup>),
    Symbol(SymbolId),
    Start(&'static str),
    Size(&'static str),
}

/// A tag whose operand is not in the output is left out, and its room is padding at the end.
#[derive(Default)]
pub struct Tags(pub(super) Vec<(DynamicTag, Operand)>);

impl Tags {
    /// Starts with the libraries, paths, functions and sections that are known by name.
    pub fn of_names(inputs: &Inputs, options: &Options, strings: &mut Strings) -> Self {
        let (mut tags, dynamic) = (Self::default(), &options.dynamic);
        let mut name = |tag, text: &[u8]| tags.number(tag, strings.add_once(text).into());
        inputs.symbols.shared.needed().for_each(|library| name(elf::DT_NEEDED, library.name));
        dynamic.soname.iter().for_each(|text| name(elf::DT_SONAME, text.as_bytes()));
        dynamic.auxiliaries.iter().for_each(|text| name(elf::DT_AUXILIARY, text.as_bytes()));
        dynamic.filters.iter().for_each(|text| name(elf::DT_FILTER, text.as_bytes()));
        for (tag, auditors) in [(elf::DT_AUDIT, &dynamic.auditors), (elf::DT_DEPAUDIT, &dynamic.auditors_of_users)] {
            if !auditors.is_empty() {
                name(tag, auditors.join(":").as_bytes());
            }
        }
        // A program that relocates itself loads nothing, and glibc's start-up code stops at a run path.
        if let Some(path) =
            dynamic.run_path().filter(|_| inputs.linkage.is_shared_library || !dynamic.has_no_interpreter)
        {
            name(if inputs.target.uses_old_tags(options) { elf::DT_RPATH } else { elf::DT_RUNPATH }, path.as_bytes());
        }
        for (tag, name) in [elf::DT_INIT, elf::DT_FINI].into_iter().zip(dynamic.start_and_end()) {
            tags.0.extend(inputs.symbols.find(name).map(|id| (tag, Operand::Symbol(id))));
        }
        for (name, start, size) in [
            (".preinit_array", elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ),
            (".init_array", elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
            (".fini_array", elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
        ] {
            tags.0.extend([(start, Operand::Start(name)), (size, Operand::Size(name))]);
        }
        tags
    }

    pub fn number(&mut self, tag: DynamicTag, value: u64) {
        self.0.push((tag, Operand::Number(value)));
    }

    pub fn address(&mut self, tag: DynamicTag, section: Option<SectionId>) {
        self.0.extend(section.map(|section| (tag, Operand::Section(section))));
    }

    /// The start and the size of a table that the sections make up together.
    pub fn table(&mut self, start: DynamicTag, size: DynamicTag, sections: Vec<SectionId>) {
        self.0.extend([(start, Operand::Lowest(sections.clone())), (size, Operand::Total(sections))]);
    }

    pub fn number_of(&self, tag: DynamicTag) -> u64 {
        let found = self.0.iter().find(|entry| entry.0 == tag);
        if let Some(&(_, Operand::Number(value))) = found { value } else { 0 }
    }

    /// What the options ask of an AArch64 loader.
    pub fn add_protections(&mut self, options: &Options) {
        if options.lld.authenticates_plt {
            self.number(elf::DT_AARCH64_PAC_PLT, 0);
        }
        let tagging = &options.lld.memory_tags;
        if let Some(checks) = tagging.checks {
            self.number(DT_AARCH64_MEMTAG_MODE, (checks == TagChecks::Asynchronous).into());
            self.number(DT_AARCH64_MEMTAG_HEAP, tagging.covers_heap.into());
            self.number(DT_AARCH64_MEMTAG_STACK, tagging.covers_stack.into());
        }
    }

    pub fn add_flags(&mut self, inputs: &Inputs, options: &Options, changes_text: bool, uses_static_tls: bool) {
        let (linkage, dynamic) = (inputs.linkage, &options.dynamic);
        let flag_if = |holds: bool, flag: u64| if holds { flag } else { 0 };
        let flags = flag_if(options.binds_now, elf::DF_BIND_NOW.0)
            | flag_if(changes_text, elf::DF_TEXTREL.0)
            | flag_if(uses_static_tls, elf::DF_STATIC_TLS.0)
            | flag_if(dynamic.flags & elf::DF_1_ORIGIN.0 != 0, elf::DF_ORIGIN.0)
            | flag_if(
                linkage.is_shared_library && dynamic.symbolic == Symbolic::All && !dynamic.lists_exports(),
                elf::DF_SYMBOLIC.0,
            );
        let more_flags = dynamic.flags
            | flag_if(options.binds_now, elf::DF_1_NOW.0)
            | flag_if(linkage.is_position_independent && !linkage.is_shared_library, elf::DF_1_PIE.0);
        for (tag, value, is_present) in [
            (elf::DT_DEBUG, 0, !options.lld.has_read_only_tags && !linkage.is_shared_library),
            (elf::DT_TEXTREL, 0, changes_text),
            (elf::DT_FLAGS, flags, flags != 0),
            (elf::DT_FLAGS_1, more_flags, more_flags != 0),
            (DT_GNU_FLAGS_1, DF_GNU_1_UNIQUE, dynamic.is_loaded_once),
        ] {
            self.0.extend(is_present.then_some((tag, Operand::Number(value))));
        }
    }

    pub fn size(&self, inputs: &Inputs, options: &Options) -> u64 {
        (self.0.len() as u64 + 1 + u64::from(options.dynamic.spare_tags.unwrap_or(0))) * 2 * inputs.target.word_size()
    }

    /// Without room for the tags of what the output is known to lack.
    pub fn least_size(&self, inputs: &Inputs, layout: &Layout, options: &Options) -> u64 {
        let is_placed = |id: &SectionId| layout.state.positions[*id].output.is_some();
        let is_absent = |(_, operand): &&(DynamicTag, Operand)| match operand {
            Operand::Number(_) | Operand::Count(..) => false,
            Operand::Section(id) => !is_placed(id),
            Operand::Lowest(ids) | Operand::Total(ids) => !ids.iter().any(is_placed),
            Operand::Symbol(id) => !inputs.symbols.resolutions[*id].is_defined_here(),
            Operand::Start(name) | Operand::Size(name) => layout.present_output_named(name).is_none(),
        };
        self.size(inputs, options) - self.0.iter().filter(is_absent).count() as u64 * 2 * inputs.target.word_size()
    }

    pub fn write(&self, image: &Image<'_>, out: &mut [u8]) {
        let (layout, mut encoder) = (image.layout, Encoder::new(out, image.inputs.target.variant));
        let output = |name| {
            layout.present_output_named(name).map(|id| &layout.state.outputs[id]).filter(|placed| placed.size != 0)
        };
        for (tag, operand) in &self.0 {
            let value = match *operand {
                Operand::Number(value) => Some(value),
                Operand::Section(id) => layout.state.address_of(id),
                Operand::Lowest(ref ids) => ids.iter().filter_map(|&id| layout.state.address_of(id)).min(),
                Operand::Total(ref ids) => {
                    let placed = ids.iter().filter(|&&id| layout.state.address_of(id).is_some());
                    placed.map(|&id| image.inputs.sections[id].size).reduce(u64::wrapping_add)
                }
                Operand::Count(certain, ref others) => {
                    Some(certain + others.iter().filter(|fixup| fixup.is_needed(image)).count() as u64)
                }
                Operand::Symbol(id) => {
                    Some(image.addresses.of_global(id)).filter(|value| value.is_defined()).map(|value| value.pointer())
                }
                Operand::Start(name) => output(name).map(|placed| placed.address),
                Operand::Size(name) => output(name).map(|placed| placed.size),
            };
            if let Some(value) = value {
                encoder.word(tag.0 as u64).word(value);
            }
        }
    }
}
