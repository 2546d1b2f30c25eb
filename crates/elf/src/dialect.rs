//! The link's part in dialects: choosing one, and laying the link out again in another.

use object::elf;
use tsugi_base::{Diagnostic, Diagnostics, Id, IdVec, Result};
use tsugi_layout::{
    Described, Dialect, FileId, GatherOptions, InputSection, Layout, Match, Matcher, OutputId, Program, SectionId,
    Switch,
};
use tsugi_report::lint::{DEFAULT_SCRIPT, NoObjects};
use tsugi_script::Sort;

use crate::addresses::ScriptView;
use crate::gc::{self, Live};
use crate::options::{Options, OutputKind};
use crate::resolve::SymbolId;
use crate::sections::made_section;
use crate::target::{Machine, Target};
use crate::write::Image;
use crate::{lay_out, ordering};

pub fn has_default_script(program: &Program) -> bool {
    program.outputs.iter().any(|output| output.syntax.name.place.source.name == DEFAULT_SCRIPT)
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

/// A finished link, to be laid out again. Each section keeps the size that it ended up with.
pub struct Rehearsal<'r> {
    pub image: &'r Image<'r>,
    pub live: &'r Live,
    /// The symbols that must stay.
    pub kept: &'r [SymbolId],
    /// The layout as it was when all files were loaded, if a lint asks for rehearsals.
    pub loaded: Option<&'r Layout>,
}

impl Rehearsal<'_> {
    pub fn lay_out(&self, loaded: &Layout, program: Program, diagnostics: &Diagnostics) -> Result<Layout> {
        let Image { inputs, options, layout: real, .. } = *self.image;
        let edits = self.image.addresses.edits;
        let objects = &mut ScriptView { symbols: &inputs.symbols, definitions: &inputs.definitions, edits };
        let matcher = Matcher::new(&program)?;
        let mut layout = Layout { program, members: loaded.members.clone(), state: loaded.state.clone() };
        if real.program.dialect.has(Switch::ArchiveOrder) {
            // GNU ld would have met the script among the files, usually first. What fails here is tried again below.
            let _ = layout.assign_while_loading(0..layout.program.assignments.len(), &mut NoObjects);
        }
        layout.settle_constants(objects, diagnostics)?;

        let (matches, live) = (self.matches(&matcher), self.live_in(&layout));
        let followers = self.followers();
        let mut order = lay_out::section_order(inputs, &live);
        order.retain(|id| followers.binary_search_by_key(id, |pair| pair.1).is_err());
        let (files, sections) = (&inputs.origins, &inputs.sections);
        layout.gather(
            &tsugi_layout::Inputs { files, sections, matcher: &matcher, matches: &matches, order: &order },
            &GatherOptions {
                sort: options.section_sort.unwrap_or(Sort::Unspecified),
                section_starts: &options.section_starts,
                orphans: options.orphans,
            },
            objects,
            diagnostics,
        )?;
        ordering::apply(inputs, &mut layout, options, diagnostics);
        layout.insert_after(&followers);
        layout.provide_section_bounds();
        // What the linker defines is no matter of the script's.
        for (name, symbol) in real.state.script_symbols().filter(|(_, symbol)| symbol.assignment.is_none()) {
            layout.state.define_address(name, real.state.value_of(symbol));
        }

        let mut sections = sections.clone();
        let segment_options = lay_out::segment_options(inputs, &layout, self.image.cpu, self.image.notes, options);
        layout.remove_empty_sections(&mut sections, objects)?;
        layout.estimate_headers_size(&segment_options);
        layout.assign_addresses(&mut sections, objects)?;
        let segments = layout.segments(&segment_options, objects)?;
        layout.state.headers_size = layout.headers_size(segments.len(), &segment_options);
        layout.update_symbols(objects)?;
        layout.assign_addresses(&mut sections, objects)?;
        layout.finish(objects, diagnostics)?;
        layout.check_regions(&Described { files, sections: &sections }, diagnostics);
        if !options.skips_section_checks {
            layout.check_addresses(segment_options.last_address, lay_out::requires_regions(inputs), diagnostics);
        }
        if layout.program.dialect == Dialect::LLD {
            diagnostics.report_all(split_relro(&layout));
            diagnostics.report_all(overlap_with_zeros(&layout).filter(|_| !options.skips_section_checks));
        }
        Ok(layout)
    }

    fn matches(&self, matcher: &Matcher) -> IdVec<SectionId, Match> {
        let inputs = self.image.inputs;
        let runs = inputs.sections.as_slice().chunk_by(|a, b| a.file == b.file);
        runs.flat_map(|run| {
            let matcher = matcher.for_file(inputs.origins[run[0].file]);
            run.iter().map(move |section| matcher.first(section))
        })
        .collect()
    }

    fn live_in(&self, layout: &Layout) -> Live {
        let Image { inputs, options, frames, layout: real, .. } = *self.image;
        let agrees = |switch| layout.program.dialect.has(switch) == real.program.dialect.has(switch);
        if !options.collects_garbage || (agrees(Switch::ImplicitKeep) && agrees(Switch::StartStop)) {
            return self.live.clone();
        }
        let live = gc::live_sections(inputs, frames, self.kept, layout, options);
        // Of the notes that were merged, only one stays whatever is collected.
        let choose = |(id, &was): (SectionId, &bool)| if inputs.bodies[id].is_merged_note() { was } else { live[id] };
        self.live.entries().map(choose).collect()
    }

    /// Each pool of veneers, behind the section that it follows. No rule places those.
    fn followers(&self) -> Vec<(SectionId, SectionId)> {
        let Image { inputs, layout, .. } = *self.image;
        let is_inserted =
            |id: SectionId| inputs.sections[id].is_synthetic && inputs.sections[id].name.ends_with(b".stub");
        let pairs = layout.members.iter().flat_map(|members| members.windows(2)).map(|pair| (pair[0], pair[1]));
        let mut pairs: Vec<_> = pairs.filter(|pair| is_inserted(pair.1)).collect();
        pairs.sort_unstable_by_key(|pair| pair.1);
        pairs
    }
}

/// lld wants the sections that it protects after relocation side by side, even in firmware.
fn split_relro(layout: &Layout) -> Option<Diagnostic> {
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
fn overlap_with_zeros(layout: &Layout) -> Option<Diagnostic> {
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
