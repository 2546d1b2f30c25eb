//! Finds out, before there are addresses, what the relocations need the linker to make.

use hashbrown::HashSet;
use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_base::shares::joined;
use tsugi_layout::{Dialect, FileId, Matcher, SectionId};

use super::dynamic::{Demands, Destinations};
use crate::cpu::{Findings, Scanner};
use crate::format::SymbolPlace;
use crate::inputs::{Entry, Place, Reach};
use crate::options::Options;
use crate::select::Draft;

#[derive(Default)]
pub struct Needs {
    /// In the order of first use.
    pub slots: Vec<Entry>,
    /// Those of them that only discarded sections use.
    pub unused_slots: HashSet<Entry>,
    pub has_got: bool,
    /// Some function is reached through the PLT.
    pub has_stubs: bool,
    pub demands: Demands,
    /// The first file with relocations, which is given the linker's sections.
    pub owner: Option<FileId>,
    /// The first file for whose sake GNU ld prepares run-time tables, which in a static link stay empty.
    pub preparer: Option<FileId>,
}

pub fn needs(Draft { inputs, layout, live, cpu, .. }: &Draft, matcher: &Matcher, options: &Options) -> Needs {
    let definitions = || inputs.definitions.par_iter().with_min_len(1 << 14);
    let mut is_ordinary = Vec::new();
    if inputs.linkage.is_dynamic || definitions().any(|own| own.kind == elf::STT_GNU_IFUNC) {
        is_ordinary.par_extend(definitions().zip(inputs.symbols.resolutions.as_slice()).map(|(own, resolution)| {
            let is_here = matches!(own.place, Place::Section(_)) && !resolution.reach.contains(Reach::DYNAMIC);
            is_here && !resolution.is_scripted && own.kind != elf::STT_GNU_IFUNC
        }));
    }

    let of_file = |index: usize, takes_discarded: bool| {
        let file = FileId::new(index);
        let (mut needs, mut findings) = (Needs::default(), Findings::default());
        let is_scanned = |&id: &SectionId| {
            live[id]
                && inputs.bodies[id].has_relocations()
                && inputs.sections[id].has(elf::SHF_ALLOC)
                && matcher.discards(inputs.matches[id], &layout.program) == takes_discarded
        };
        let table = &inputs.tables[file];
        if takes_discarded && !table.sections().any(|id| is_scanned(&id)) {
            return needs;
        }
        let object = &inputs.files[file].object;
        let has_rare_locals = (0..object.first_global).map(|index| object.symbol(index)).any(|symbol| {
            let is_constant = symbol.place == SymbolPlace::Absolute && symbol.kind != elf::STT_FILE;
            symbol.kind == elf::STT_GNU_IFUNC || (is_constant && inputs.linkage.is_position_independent)
        });
        for id in table
            .sections()
            .filter(is_scanned)
            .chain(table.added.iter().map(|added| added.1).filter(|_| !takes_discarded))
        {
            needs.owner = Some(file);
            let (data, relocations) = (inputs.bodies[id].data, inputs.relocations(id));
            let findings = &mut findings;
            cpu.scan(&mut Scanner {
                inputs,
                options,
                data,
                relocations,
                file,
                section: id,
                is_ordinary: &is_ordinary,
                has_rare_locals,
                findings,
            });
            for (relocation, used) in findings.for_loader.drain(..) {
                needs.demands.note(inputs, options, id, &relocation, used);
            }
        }
        Needs {
            slots: findings.slots,
            has_got: findings.has_got,
            preparer: findings.prepares_tables.then_some(file),
            ..needs
        }
    };
    let (mut all, mut seen) = (Needs::default(), HashSet::new());
    let of_all = |takes_discarded| -> Vec<Needs> {
        (0..inputs.files.len()).into_par_iter().map(|file| of_file(file, takes_discarded)).collect()
    };
    let of_files = of_all(false);
    all.demands.fixups = joined(&of_files.iter().map(|needs| &needs.demands.fixups[..]).collect::<Vec<_>>());
    for needs in of_files {
        all.slots.extend(needs.slots.into_iter().filter(|&slot| seen.insert(slot)));
        all.demands.append(needs.demands);
        all.has_got |= needs.has_got;
        (all.owner, all.preparer) = (all.owner.or(needs.owner), all.preparer.or(needs.preparer));
    }
    // GNU ld gives out slots before it discards anything.
    let counts_discarded = inputs.target.cpu.quirks.scans_discarded
        && !inputs.linkage.is_dynamic
        && !options.collects_garbage
        && options.dialect == Dialect::GNU
        && options.has_script();
    for needs in if counts_discarded { of_all(true) } else { Vec::new() } {
        let unused = Vec::from_iter(needs.slots.into_iter().filter(|&slot| seen.insert(slot)));
        all.slots.extend(&unused);
        all.unused_slots.extend(unused);
        all.has_got |= needs.has_got;
    }
    if inputs.linkage.is_dynamic {
        all.demands.destinations = Destinations::of(&layout.program, inputs.target.for_loader(options));
    }
    all
}
