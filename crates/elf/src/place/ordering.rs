//! `--symbol-ordering-file`: within each rule of the script, the sections of the listed symbols go first.

use hashbrown::HashMap;
use rayon::prelude::*;
use tsugi_base::{Diagnostic, Diagnostics, Id, IdVec};
use tsugi_layout::{FileId, Layout, SectionId};

use crate::inputs::{Inputs, Place};
use crate::options::Options;

pub fn apply(inputs: &Inputs, layout: &mut Layout, options: &Options, diagnostics: &Diagnostics) {
    let names = &options.sections.order;
    if names.is_empty() {
        return;
    }
    // The first mention of a name counts.
    let ranks: HashMap<&[u8], usize> = names.iter().map(String::as_bytes).zip(0..names.len()).rev().collect();
    let listed_in = |file: FileId| {
        let (object, ranks, state) = (&inputs.files[file].object, &ranks, &layout.state);
        (1..object.symbol_count()).filter_map(move |index| {
            let rank = *ranks.get(object.symbol_name(&object.symbol(index)))?;
            let Place::Section(section) = inputs.definition(file, index).place else { return None };
            state.positions[section].output.map(|_| (section, rank))
        })
    };
    let listed: Vec<_> = (0..inputs.files.len()).into_par_iter().map(FileId::new).flat_map_iter(listed_in).collect();
    let mut section_ranks = IdVec::<SectionId, usize>::filled(usize::MAX, inputs.sections.len());
    let mut is_found = vec![false; names.len()];
    for (section, rank) in listed {
        (section_ranks[section], is_found[rank]) = (rank.min(section_ranks[section]), true);
    }
    layout.members.par_iter_mut().for_each(|members| members.sort_by_key(|&id| section_ranks[id]));
    let missing = names.iter().filter(|name| !options.sections.allows_unordered && !is_found[ranks[name.as_bytes()]]);
    diagnostics.report_all(missing.map(|name| {
        Diagnostic::warning(format!("the ordering file names `{name}`, which is in no section of the output"))
            .of_lint("unused-name")
    }));
}
