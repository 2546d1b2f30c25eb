//! Hands a finished layout to the lints.

use std::cell::LazyCell;

use hashbrown::HashSet;
use object::elf;
use tsugi_base::Diagnostics;
use tsugi_layout::{FileId, SectionId};
use tsugi_report::lint::{self, Link, NameTest, Trials};

use crate::addresses::ScriptView;
use crate::inputs::{Live, Place, SymbolId};
use crate::load::Goal;
use crate::place::Trial;
use crate::quirks::has_default_script;
use crate::write::Writer;

/// `trial` is there if a lint asks for other layouts.
pub fn run(writer: &Writer<'_>, live: &Live, trial: Option<&Trial>, goal: &Goal, diagnostics: &Diagnostics) {
    let (image, inputs, options, matcher) = (writer.image, writer.inputs, writer.options, &goal.matcher);
    let has_entry = options.entry.is_some() || goal.requests.entry.is_some();
    let has_values = |id: SectionId| {
        let body = &inputs.bodies[id];
        body.has_relocations() || body.data.iter().any(|&byte| byte != 0)
    };
    let defines = |id: SectionId, counts_globals: bool| {
        let file = inputs.sections[id].file;
        let object = &inputs.files[file].object;
        (1..object.symbol_count()).any(|index| {
            let symbol = object.symbol(index);
            (symbol.kind == elf::STT_FUNC || (counts_globals && index >= object.first_global))
                && inputs.definition_in(file, &symbol).place == Place::Section(id)
        })
    };
    let refers_to = |file: FileId, is_wanted: NameTest, name: &[u8]| {
        let mut sections = inputs.tables[file].sections().filter(|&id| is_wanted(inputs.sections[id].name));
        sections
            .any(|id| inputs.relocations(id).iter().any(|each| inputs.name_of(inputs.key(file, each.symbol)) == name))
    };
    let referenced = LazyCell::new(|| -> HashSet<SymbolId> {
        let is_in_memory =
            |&id: &SectionId| inputs.sections[id].takes_memory() && image.layout.state.positions[id].output.is_some();
        let globals = |id: SectionId| {
            let file = &inputs.files[inputs.sections[id].file];
            inputs.relocations(id).iter().filter_map(|relocation| file.global(relocation.symbol))
        };
        inputs.sections.ids().filter(is_in_memory).flat_map(globals).collect()
    });
    let is_referenced = |name: &str| inputs.symbols.find(name).is_some_and(|id| referenced.contains(&id));
    let trial = trial.filter(|trial| !has_default_script(trial.program()));
    let lay_out = trial.map(|trial| {
        move |program, diagnostics: &Diagnostics| trial.lay_out(program, writer.tables, options, diagnostics)
    });
    let trials =
        trial.zip(lay_out.as_ref()).map(|(trial, lay_out)| Trials { program: trial.program(), lay_out, has_entry });
    let link = Link {
        files: &inputs.origins,
        sections: &inputs.sections,
        matcher,
        matches: &inputs.matches,
        live: options.collects_garbage.then_some(live),
        objects: &ScriptView {
            symbols: &inputs.symbols,
            definitions: &inputs.definitions,
            edits: image.addresses.edits,
        },
        has_values: &has_values,
        defines: &defines,
        hidden_handlers: &inputs.symbols.hidden_handlers,
        refers_to: &refers_to,
        is_referenced: &is_referenced,
        last_address: inputs.target.last_address(),
        trials: trials.as_ref(),
    };
    lint::run(&options.lints, image.layout, Some(&link), diagnostics);
}
