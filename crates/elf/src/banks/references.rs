//! What the code and data that stay refer to: the table, the routines of `tsugi_init.c`, and the script's symbols.

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashSet;
use object::elf;
use tsugi_base::Id;
use tsugi_layout::SectionId;

use crate::inputs::{INIT_TABLE, Inputs, Place, Role, Routine, SymbolId};
use crate::select::Draft;

pub struct References {
    globals: HashSet<SymbolId>,
    /// The sections that another one refers to.
    targets: HashSet<SectionId>,
    /// Those that refer to the table.
    pub table_readers: BTreeSet<SectionId>,
}

impl References {
    pub fn new(draft: &Draft, is_discarded: impl Fn(SectionId) -> bool) -> Self {
        let (inputs, table) = (&draft.inputs, draft.inputs.symbols.find(INIT_TABLE));
        let mut found = Self { globals: HashSet::new(), targets: HashSet::new(), table_readers: BTreeSet::new() };
        for (id, section) in inputs.sections.entries() {
            let describes = section.has(elf::SHF_LINK_ORDER) || inputs.bodies[id].role == Role::EhFrame;
            let stays = draft.live.get(id.index()) != Some(&false) && !is_discarded(id);
            if describes || !stays || !section.has(elf::SHF_ALLOC) {
                continue;
            }
            let file = &inputs.files[section.file];
            for relocation in inputs.relocations(id).iter().filter(|it| file.object.has_symbol(it.symbol)) {
                let global = file.global(relocation.symbol);
                found.globals.extend(global);
                found.table_readers.extend((global.is_some() && global == table).then_some(id));
                if let Place::Section(target) = inputs.definition(section.file, relocation.symbol).place {
                    found.targets.extend((target != id).then_some(target));
                }
            }
        }
        found
    }

    pub fn has_symbol(&self, inputs: &Inputs, name: &str) -> bool {
        inputs.symbols.find(name).is_some_and(|id| self.globals.contains(&id))
    }

    pub fn has_section(&self, id: SectionId) -> bool {
        self.targets.contains(&id)
    }
}

/// The routines that are linked. Garbage collection has kept all, since only the layout tells which are needed.
pub struct Routines(BTreeMap<Routine, Option<SectionId>>);

impl Routines {
    pub fn new(inputs: &Inputs, references: &References) -> Self {
        let of_routine = |routine: Routine| {
            let id = inputs.section_defining(routine.symbol())?;
            let section = &inputs.sections[id];
            let is_alone = section.name.ends_with(routine.symbol().as_bytes());
            Some((routine, Some(id).filter(|&id| is_alone && !references.has_section(id))))
        };
        Self(Routine::ALL.into_iter().filter_map(of_routine).collect())
    }

    /// The bytes that would go without it. `None` if it is not linked.
    pub fn cost(&self, routine: Routine, inputs: &Inputs) -> Option<u64> {
        Some(self.0.get(&routine)?.map_or(0, |id| inputs.sections[id].size))
    }

    pub fn keep_only(&self, needed: &BTreeSet<Routine>, draft: &mut Draft) {
        let Draft { inputs, live, .. } = draft;
        let idle = self.0.iter().filter(|(routine, _)| !needed.contains(routine)).filter_map(|(_, &section)| section);
        for id in idle {
            live[id] = false;
            inputs.idle_routines.push(id);
            inputs.describers().filter(|&other| inputs.described_by(other) == Some(id)).for_each(|it| live[it] = false);
        }
    }
}
