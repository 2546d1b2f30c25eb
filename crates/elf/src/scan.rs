//! Finds out, before there are addresses, what the relocations need the linker to make.

use hashbrown::HashSet;
use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_base::shares::joined;
use tsugi_layout::{FileId, Layout, Matcher, SectionId};

use crate::addresses::{SymbolKey, Value};
use crate::arch::Cpu;
use crate::dynamic::{Demands, Destinations};
use crate::gc::Live;
use crate::got::{Entry, Slot};
use crate::input::{Relocation, Relocations, SymbolPlace};
use crate::options::Options;
use crate::resolve::{Reach, State};
use crate::sections::{Inputs, Place};
use crate::target::Machine;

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
    pub demands: Demands,
    /// The first file with relocations, which is given the linker's sections.
    pub owner: Option<FileId>,
    /// The first file for whose sake GNU ld prepares run-time tables, which in a static link stay empty.
    pub preparer: Option<FileId>,
}

/// Scans one section.
pub struct Scanner<'s> {
    pub inputs: &'s Inputs,
    pub options: &'s Options,
    pub data: &'static [u8],
    pub relocations: Relocations,
    file: FileId,
    section: SectionId,
    /// For each global: it lies in a section of this module, and no script, IFUNC resolver or loader has a say.
    /// Empty in a static link without IFUNC globals.
    is_ordinary: &'s [bool],
    /// The file has a local IFUNC symbol, or a local constant that its code may not reach by a distance.
    has_rare_locals: bool,
    seeks_preparer: bool,
    needs: &'s mut Needs,
    seen: &'s mut HashSet<Entry>,
}

impl Scanner<'_> {
    #[inline(always)]
    pub fn each(&mut self, mut classify: impl FnMut(&Self, &Relocation) -> Use) {
        let relocations = self.relocations;
        for relocation in (0..).map_while(|index| relocations.get_in_order(index)) {
            let used = classify(self, &relocation);
            if used != Use::Nothing && (self.has_rare_locals || self.may_concern_loader(used, &relocation)) {
                self.needs.demands.note(self.inputs, self.options, self.section, &relocation, used);
            }
            if self.seeks_preparer && self.prepares_tables(used, &relocation) {
                (self.needs.preparer, self.seeks_preparer) = (Some(self.file), false);
            }
            match used {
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

    fn prepares_tables(&self, used: Use, relocation: &Relocation) -> bool {
        let Some(id) = self.inputs.files[self.file].global(relocation.symbol) else { return false };
        match (self.inputs.target.machine, relocation.kind) {
            (
                Machine::AArch64,
                elf::R_AARCH64_ABS64 | elf::R_AARCH64_ADR_PREL_PG_HI21 | elf::R_AARCH64_ADD_ABS_LO12_NC,
            ) => true,
            (Machine::AArch64, elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26) => used == Use::Call,
            (Machine::AArch64, _) => used == Use::Slot(Slot::Address),
            (
                Machine::RiscV,
                elf::R_RISCV_32
                | elf::R_RISCV_64
                | elf::R_RISCV_HI20
                | elf::R_RISCV_PCREL_HI20
                | elf::R_RISCV_JAL
                | elf::R_RISCV_BRANCH
                | elf::R_RISCV_RVC_JUMP
                | elf::R_RISCV_RVC_BRANCH,
            ) => {
                // By then GNU ld has defined the bounds of sections, but neither commons nor the script's symbols.
                let is_bound = |name: &[u8]| name.starts_with(b"__start_") || name.starts_with(b"__stop_");
                self.inputs.symbols.resolutions[id].state < State::Defined
                    && !is_bound(self.inputs.symbols.names.text(id))
            }
            _ => false,
        }
    }

    /// Passes over the commonest relocations without a look at their symbols' definitions.
    #[inline(always)]
    fn may_concern_loader(&self, used: Use, relocation: &Relocation) -> bool {
        match (used, self.inputs.files[self.file].global(relocation.symbol)) {
            _ if self.is_ordinary.is_empty() => false,
            (_, Some(id)) if !self.is_ordinary[id.index()] => true,
            // Without a symbol, the addend is a fixed address.
            (Use::Slot(_) | Use::Call | Use::Relative, _) => relocation.symbol == 0,
            _ => self.inputs.linkage.is_dynamic,
        }
    }

    /// Everything about a relocation's symbol but its address, unless that is a constant.
    pub fn value(&self, relocation: &Relocation) -> Value {
        self.inputs.prospect(self.key(relocation))
    }

    #[inline]
    pub fn key(&self, relocation: &Relocation) -> SymbolKey {
        self.inputs.key(self.file, relocation.symbol)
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
    let definitions = || inputs.definitions.par_iter().with_min_len(1 << 14);
    let mut is_ordinary = Vec::new();
    if inputs.linkage.is_dynamic || definitions().any(|own| own.kind == elf::STT_GNU_IFUNC) {
        is_ordinary.par_extend(definitions().zip(inputs.symbols.resolutions.as_slice()).map(|(own, resolution)| {
            let is_here = matches!(own.place, Place::Section(_)) && !resolution.reach.contains(Reach::DYNAMIC);
            is_here && !resolution.is_scripted && own.kind != elf::STT_GNU_IFUNC
        }));
    }
    let is_preparing = !inputs.linkage.is_dynamic && matches!(inputs.target.machine, Machine::AArch64 | Machine::RiscV);
    let of_file = |index: usize| {
        let file = FileId::new(index);
        let (mut needs, mut seen) = (Needs::default(), HashSet::new());
        let object = &inputs.files[file].object;
        let has_rare_locals = (0..object.first_global).map(|index| object.symbol(index)).any(|symbol| {
            let is_constant = symbol.place == SymbolPlace::Absolute && symbol.kind != elf::STT_FILE;
            symbol.kind == elf::STT_GNU_IFUNC || (is_constant && inputs.linkage.is_position_independent)
        });
        let is_scanned = |&id: &SectionId| {
            live[id]
                && inputs.bodies[id].has_relocations()
                && inputs.sections[id].has(elf::SHF_ALLOC)
                && !matcher.discards(inputs.matches[id], &layout.program)
        };
        for id in inputs.tables[file].sections().filter(is_scanned) {
            needs.owner = Some(file);
            let (data, relocations) = (inputs.bodies[id].data, inputs.relocations(id));
            let seeks_preparer = is_preparing && needs.preparer.is_none();
            let (needs, seen) = (&mut needs, &mut seen);
            cpu.scan(&mut Scanner {
                inputs,
                options,
                data,
                relocations,
                file,
                section: id,
                is_ordinary: &is_ordinary,
                has_rare_locals,
                seeks_preparer,
                needs,
                seen,
            });
        }
        needs
    };
    let (mut all, mut seen) = (Needs::default(), HashSet::new());
    let of_files: Vec<Needs> = (0..inputs.files.len()).into_par_iter().map(of_file).collect();
    all.demands.fixups = joined(&of_files.iter().map(|needs| &needs.demands.fixups[..]).collect::<Vec<_>>());
    for needs in of_files {
        all.slots.extend(needs.slots.into_iter().filter(|&slot| seen.insert(slot)));
        all.demands.append(needs.demands);
        all.has_got |= needs.has_got;
        (all.owner, all.preparer) = (all.owner.or(needs.owner), all.preparer.or(needs.preparer));
    }
    all.demands.lacks_stubs = !cpu.has_plt();
    if inputs.linkage.is_dynamic {
        all.demands.destinations = Destinations::of(&layout.program, inputs);
    }
    all
}
