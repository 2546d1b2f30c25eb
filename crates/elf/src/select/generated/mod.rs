//! Generated code and the files that it came from. The compiling itself is part of resolution.
//!
//! A generated object has a temporary name, so a script's `*fast.o(.text*)` no longer selects anything in it.

mod lost;
mod sources;

use tsugi_layout::Matcher;

pub use self::lost::report_lost;
use crate::inputs::{Inputs, Live, Sources};
use crate::options::Options;
use crate::resolve::Compiled;

/// GCC gives the types and declarations of each source an object of their own, which only other debug sections use.
pub fn keep_early_debug_sections(inputs: &Inputs, units: &[Compiled], live: &mut Live) {
    for &object in units.iter().flat_map(|unit| &unit.objects) {
        let sections = inputs.tables[object].sections();
        if sections.clone().all(|id| {
            !inputs.sections[id].has(object::elf::SHF_ALLOC) || inputs.sections[id].kind == object::elf::SHT_NOTE
        }) {
            sections.filter(|&id| inputs.sections[id].is_debug()).for_each(|id| live[id] = true);
        }
    }
}

/// Finds where generated code came from, and under `--lto-match-source-files` gives it the rules of those files.
pub fn trace(inputs: &mut Inputs, units: &[Compiled], matcher: &Matcher, options: &Options) {
    inputs.sources = Sources::find(inputs, units);
    for unit in units.iter().filter(|_| options.lto_matches_source_files) {
        // Only files that the script treats alike were compiled together, so any one stands for all.
        let source = inputs.origins[unit.sources[0]];
        let as_source = matcher.for_file(source);
        for &object in &unit.objects {
            if matcher.for_file(inputs.origins[object]).class() != as_source.class() {
                inputs.origins[object] = source;
                inputs.tables[object]
                    .sections()
                    .for_each(|id| inputs.matches[id] = as_source.first(&inputs.sections[id]));
            }
        }
    }
}
