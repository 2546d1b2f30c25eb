//! What would leave a program without the first values of its variables.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use tsugi_base::{Diagnostic, Diagnostics, Result};
use tsugi_layout::{OutputId, SectionId, Traits};
use tsugi_script::{PackingMethod, Place, SectionKind, Term};

use super::references::References;
use crate::inputs::{INIT_FUNCTION, INIT_TABLE, Initialiser};
use crate::options::Options;
use crate::select::Draft;
use crate::write::Writer;

const HOW_TO_CALL: &str =
    "link `tsugi_init.c`, which `tsugi setup` writes, and call `tsugi_init_memory` from start-up code";

fn needs_table(message: String, place: &Place) -> Diagnostic {
    let error = Diagnostic::error(message).at(place.clone(), "");
    error.note("write INIT_TABLE in a section that stays in flash, such as `.text`").note(HOW_TO_CALL)
}

/// Those that show before there is a layout.
pub fn in_script(draft: &Draft, first_use: &Place, options: &Options) -> Result<()> {
    let (program, linkage) = (&draft.layout.program, draft.inputs.linkage);
    let refuse = |place: &Place, reason: &str| {
        let is_region = program.find_region(place.text()).is_some();
        let words = if is_region { "> A | B".into() } else { place.on_one_line() };
        Err(Diagnostic::error(format!("`{words}` cannot be used {reason}")).at(place.clone(), "").into())
    };
    if options.sections.is_relocatable {
        return refuse(first_use, "under -r, which gives no addresses");
    }
    if program.has_spilling_class() {
        return refuse(first_use, "with a CLASS that is used twice");
    }
    if options.spills_between_regions {
        return refuse(first_use, "with --enable-non-contiguous-regions");
    }
    if let Some(table) = program.init_table_place().filter(|_| linkage.is_position_independent) {
        return refuse(table, "in an output that can be moved: it holds addresses");
    }
    for output in program.outputs.iter() {
        let Some(packing) = &output.syntax.trailer.packing else { continue };
        if program.init_table.is_none() {
            let message = format!("section `{}` has PACK, but no INIT_TABLE tells start-up code so", output.name);
            return Err(needs_table(message, &packing.place).into());
        }
        if output.syntax.kind == SectionKind::NoLoad {
            return refuse(&packing.place, "on a NOLOAD section, which has no values");
        }
    }
    Ok(())
}

pub struct Review<'r> {
    pub writer: &'r Writer<'r>,
    pub draft: &'r Draft,
    pub references: &'r References,
    pub entries: &'r [Initialiser],
    pub diagnostics: &'r Diagnostics,
}

impl Review<'_> {
    pub fn run(&self) {
        let (inputs, layout) = (self.writer.inputs, self.writer.layout);
        let uses = |name: &str| self.references.has_symbol(inputs, name);
        layout.check_bounds(&uses, self.diagnostics);
        self.check_packed();
        let start = self.start().and_then(|start| layout.state.positions[start].output);
        start.into_iter().for_each(|id| layout.check_origin_is_used(id, self.diagnostics));
        if let Some(place) = layout.program.init_table_place() {
            return self.check_table(place);
        }
        let served: BTreeSet<OutputId> = self.entries.iter().map(|entry| layout.whole_of(entry.output)).collect();
        for id in served {
            let output = &layout.program.outputs[id];
            match output.spread_names.get(1) {
                Some(second) => self.diagnostics.report(needs_table(
                    format!(
                        "section `{}` is split, but no INIT_TABLE tells start-up code where its parts are",
                        output.name
                    ),
                    &second.place,
                )),
                None => layout.check_start_is_known(id, &uses, self.diagnostics),
            }
        }
    }

    fn check_packed(&self) {
        let (inputs, layout) = (self.writer.inputs, self.writer.layout);
        for id in layout.present_outputs().filter(|&id| layout.whole_of(id) == id) {
            let (output, placed) = (&layout.program.outputs[id], &layout.state.outputs[id]);
            let Some(packing) = output.syntax.trailer.packing.as_ref().filter(|_| placed.has_values()) else {
                continue;
            };
            let mut members = layout.parts_of(id).flat_map(|part| layout.inputs_of(part));
            let is_build_id = |member: SectionId| Some(member) == self.writer.notes.build_id;
            let has_relocations = |member: SectionId| inputs.bodies[member].has_relocations();
            let (problem, remedy) = if !placed.is_copied() {
                ("it is stored where it runs", "give it a load address, as in `> RAM AT> FLASH`")
            } else if packing.method == PackingMethod::Copy {
                continue;
            } else if placed.traits.contains(Traits::THREAD_LOCAL) {
                ("each new thread copies its values from the image", "remove PACK")
            } else if members.any(is_build_id) {
                ("it holds the build id, which depends on the packed bytes", "give the note a section of its own")
            } else if self.writer.options.emits_relocations
                && layout.parts_of(id).flat_map(|part| layout.inputs_of(part)).any(has_relocations)
            {
                ("--emit-relocs would list relocations for bytes that are not in the file", "remove PACK")
            } else {
                continue;
            };
            let error = Diagnostic::error(format!("section `{}` cannot be packed: {problem}", output.name));
            self.diagnostics.report(error.at(packing.place.clone(), "").note(remedy));
        }
    }

    fn check_table(&self, place: &Place) {
        let (inputs, layout) = (self.writer.inputs, self.writer.layout);
        let say = |error: Diagnostic| self.diagnostics.report(error.at(place.clone(), ""));
        let table = inputs.section_defining(INIT_TABLE).expect("a script with INIT_TABLE has the section");
        let home = layout.state.positions[table].output.map(|id| &layout.state.outputs[id]);
        if !home.is_some_and(|placed| placed.has_values() && placed.traits.contains(Traits::ALLOCATED)) {
            return say(Diagnostic::error("INIT_TABLE is in a section that is not loaded"));
        }
        if !self.is_table_read() {
            let error = Diagnostic::error("nothing refers to INIT_TABLE, so no variable would get its first value");
            return say(error.note(HOW_TO_CALL));
        }
        let routines: BTreeSet<_> = self.entries.iter().map(|entry| entry.routine.symbol()).collect();
        for name in routines.iter().filter(|name| self.writer.addresses.of_name(name).is_none()) {
            say(Diagnostic::error(format!("INIT_TABLE needs `{name}`, which is not in the output")).note(HOW_TO_CALL));
        }
        let routines = routines.iter().filter_map(|name| inputs.section_defining(name));
        let start = self.start();
        let mut early =
            [table].into_iter().chain(self.references.table_readers.iter().copied()).chain(routines).chain(start);
        if let Some((id, entry)) = early.find_map(|id| Some((id, self.entry_at(layout.state.address_of(id)?)?))) {
            let (section, output) = (inputs.sections[id].name.as_bstr(), &layout.program.outputs[entry.output]);
            let subject = if id == table { "INIT_TABLE".into() } else { format!("`{section}`") };
            let error = Diagnostic::error(format!("{subject} is in `{}`, which only INIT_TABLE fills", output.name));
            say(error
                .at(output.syntax.name.place.clone(), "")
                .note("it is needed first: put it in a section that stays in flash"));
        }
        // What overflows a region runs over the top of the stack, and has an error of its own.
        let top = start.filter(|_| !layout.has_misfit()).and_then(|it| self.writer.cpu.initial_stack(self.writer, it));
        if let Some((top, entry)) = top.and_then(|top| Some((top, self.entry_at(top.checked_sub(1)?)?))) {
            let output = &layout.program.outputs[entry.output];
            let message =
                format!("the stack, which starts at {top:#x}, is in `{}`, which INIT_TABLE overwrites", output.name);
            let error = Diagnostic::error(message).at(output.syntax.name.place.clone(), "");
            say(error.note("`tsugi_init_memory` would not return; give the stack a section whose name says `stack`"));
        }
    }

    /// A script for Cortex-M needs no `ENTRY`.
    fn start(&self) -> Option<SectionId> {
        let named = self.draft.entry.and_then(|entry| self.writer.inputs.section_of(entry));
        named.or_else(|| self.writer.cpu.reset_section(self.writer))
    }

    fn entry_at(&self, address: u64) -> Option<&Initialiser> {
        let address = address & self.writer.inputs.target.last_address();
        self.entries.iter().find(|entry| entry.to.contains(&address))
    }

    /// Without `--gc-sections`, `tsugi_init_memory` is linked even if nothing calls it.
    fn is_table_read(&self) -> bool {
        let (inputs, program) = (self.writer.inputs, &self.writer.layout.program);
        let is_named = |name: &str| {
            let mut is_found = self.draft.kept.iter().any(|&id| Some(id) == inputs.symbols.find(name));
            for expression in program.data_expressions() {
                expression.walk(&mut |part| is_found |= matches!(&part.term, Term::Symbol(own) if own == name));
            }
            is_found
        };
        let own_reader = inputs.section_defining(INIT_FUNCTION);
        let runs =
            |&id: &SectionId| Some(id) != own_reader || self.references.has_section(id) || is_named(INIT_FUNCTION);
        self.references.table_readers.iter().any(runs) || is_named(INIT_TABLE)
    }
}
