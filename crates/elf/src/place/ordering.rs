//! `--symbol-ordering-file`: within each rule of the script, the sections of the listed symbols go first. Also the
//! options that disturb the order or the distances on purpose, for tests and measurements.

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::{Diagnostic, Diagnostics, Id, IdVec};
use tsugi_layout::{FileId, InputSection, Layout, SectionId};
use tsugi_script::Sort;

use crate::inputs::{Body, Inputs, Place, Role};
use crate::options::{Options, Shuffle};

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

fn random_for(id: SectionId, seed: u64) -> u128 {
    twox_hash::XxHash3_128::oneshot_with_seed(seed, &(id.index() as u64).to_le_bytes())
}

/// `--shuffle-sections`: the sections that match trade places, and the others keep theirs.
pub fn shuffle(inputs: &Inputs, layout: &mut Layout, options: &Options) {
    for (pattern, shuffle) in &options.lld.shuffles {
        let moves = |id: &SectionId| {
            let section = &inputs.sections[*id];
            !section.is_synthetic && inputs.bodies[*id].role != Role::EhFrame && pattern.matches(section.name)
        };
        for (members, rule) in layout.members.iter_mut().zip(layout.program.rules.iter()) {
            if rule.syntax.iter().flat_map(|syntax| &syntax.sections).any(|it| it.sort != Sort::Unspecified) {
                continue;
            }
            let mut moving: Vec<SectionId> = members.iter().copied().filter(moves).collect();
            match *shuffle {
                Shuffle::Reverse => moving.reverse(),
                Shuffle::Seeded(seed) => moving.sort_by_cached_key(|&id| random_for(id, seed)),
            }
            members.iter_mut().filter(|id| moves(id)).zip(moving).for_each(|(place, id)| *place = id);
        }
    }
}

/// `--randomize-section-padding`. Other sections may be tables, which padding would break.
pub fn pad_at_random(inputs: &mut Inputs, layout: &mut Layout, seed: u64) {
    let is_chosen = |&id: &SectionId| {
        let (section, names) = (&inputs.sections[id], [".text", ".rodata", ".data", ".data.rel.ro", ".bss"]);
        let output = layout.state.positions[id].output.map(|output| &layout.program.outputs[output].name);
        let is_plain = output.is_some_and(|name| names.iter().any(|plain| name == plain));
        is_plain && section.size != 0 && !section.is_synthetic && random_for(id, seed).is_multiple_of(16)
    };
    let chosen: Vec<SectionId> = inputs.sections.ids().filter(is_chosen).collect();
    let pad = |id: SectionId| {
        let host = inputs.sections[id];
        let (size, flags) = (1 << host.alignment_log2, host.flags & !(elf::SHF_MERGE.0 | elf::SHF_STRINGS.0) as u32);
        (id, inputs.add_section(InputSection { size, flags, is_synthetic: true, ..host }, Body::default(), None))
    };
    layout.insert_after(&chosen.into_iter().map(pad).collect::<Vec<_>>());
}
