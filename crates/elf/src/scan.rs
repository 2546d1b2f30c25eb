//! Finds out, before there are addresses, what the relocations need the linker to make.

use hashbrown::HashSet;
use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_layout::{FileId, Layout, Matcher, SectionId};

use crate::addresses::{Status, Value};
use crate::arch::Cpu;
use crate::gc::Live;
use crate::got::{Entry, Slot};
use crate::input::{Relocation, Relocations};
use crate::options::Options;
use crate::resolve::State;
use crate::sections::{Inputs, Place};

/// What a relocation does with its symbol, in terms that all CPUs share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Nothing has to be made, whatever the symbol is.
    Nothing,
    /// Stores a whole address, which a dynamic loader could do too.
    Pointer,
    /// Puts an address, or part of one, where only the linker can.
    Absolute,
    Relative,
    Call,
    Slot(Slot),
    /// Measures from the GOT's start, which must therefore exist.
    GotBase,
    /// An offset from the thread pointer, which only an executable's link knows.
    ThreadOffset,
}

#[derive(Default)]
pub struct Needs {
    /// In the order of first use.
    pub slots: Vec<Entry>,
    pub has_got: bool,
    /// The first file with relocations, which is given the linker's sections.
    pub owner: Option<FileId>,
}

/// Scans one section.
pub struct Scanner<'s> {
    pub inputs: &'s Inputs,
    pub options: &'s Options,
    pub data: &'static [u8],
    pub relocations: Relocations,
    file: FileId,
    needs: &'s mut Needs,
    seen: &'s mut HashSet<Entry>,
}

impl Scanner<'_> {
    #[inline(always)]
    pub fn each(&mut self, mut classify: impl FnMut(&Self, &Relocation) -> Use) {
        for relocation in self.relocations.iter() {
            match classify(self, &relocation) {
                Use::Slot(slot) => {
                    let entry = slot.of(self.inputs.key(self.file, relocation.symbol));
                    if self.seen.insert(entry) {
                        self.needs.slots.push(entry);
                    }
                }
                Use::GotBase => self.needs.has_got = true,
                _ => {}
            }
        }
    }

    /// Everything about a relocation's symbol but its address, unless that is a constant.
    pub fn value(&self, relocation: &Relocation) -> Value {
        let definition = self.inputs.definition(self.file, relocation.symbol);
        let resolution = self.inputs.files[self.file]
            .global(relocation.symbol)
            .map(|id| self.inputs.symbols.resolutions[id])
            .unwrap_or_default();
        let status = match definition.place {
            _ if resolution.is_scripted => Status::Placed,
            Place::Undefined if resolution.state == State::WeakUndefined => Status::WeakUndefined,
            Place::Undefined => Status::Undefined,
            Place::Absolute => Status::Absolute,
            Place::Section(_) | Place::Dropped => Status::Placed,
        };
        Value {
            address: definition.value,
            status,
            kind: definition.kind,
            is_thumb: definition.is_thumb,
            is_scripted: resolution.is_scripted,
            is_dynamic: false,
        }
    }
}

pub fn needs(
    inputs: &Inputs,
    live: &Live,
    cpu: &dyn Cpu,
    layout: &Layout,
    matcher: &Matcher,
    options: &Options,
) -> Needs {
    let of_file = |index: usize| {
        let file = FileId::new(index);
        let (mut needs, mut seen) = (Needs::default(), HashSet::new());
        let is_scanned = |&id: &SectionId| {
            live[id]
                && inputs.bodies[id].has_relocations()
                && inputs.sections[id].has(elf::SHF_ALLOC)
                && !matcher.discards(inputs.matches[id], &layout.program)
        };
        for id in inputs.tables[file].sections().filter(is_scanned) {
            needs.owner = Some(file);
            let (data, relocations) = (inputs.bodies[id].data, inputs.relocations(id));
            cpu.scan(&mut Scanner { inputs, options, data, relocations, file, needs: &mut needs, seen: &mut seen });
        }
        needs
    };
    let (mut all, mut seen) = (Needs::default(), HashSet::new());
    for needs in (0..inputs.files.len()).into_par_iter().map(of_file).collect::<Vec<_>>() {
        all.slots.extend(needs.slots.into_iter().filter(|&slot| seen.insert(slot)));
        all.has_got |= needs.has_got;
        all.owner = all.owner.or(needs.owner);
    }
    all
}
