//! Goes through a section's relocations before there are addresses, and notes what they need the linker to make.

use hashbrown::HashSet;
use tsugi_base::Id;
use tsugi_layout::{FileId, SectionId};

use super::tls_slot;
use crate::format::{Relocation, Relocations};
use crate::inputs::{Entry, Inputs, State, SymbolId, SymbolKey, Value};
use crate::options::Options;
use crate::target::{Slot, Use};

/// What the relocations of one file need.
#[derive(Default)]
pub struct Findings {
    /// In the order of first use.
    pub slots: Vec<Entry>,
    seen: HashSet<Entry>,
    pub has_got: bool,
    /// Some relocation makes GNU ld prepare run-time tables, which in a static link stay empty.
    pub prepares_tables: bool,
    /// Those of the section just scanned that may be a matter for the dynamic loader or for an IFUNC resolver.
    pub for_loader: Vec<(Relocation, Use)>,
}

pub struct Scanner<'s> {
    pub inputs: &'s Inputs,
    pub options: &'s Options,
    pub data: &'static [u8],
    pub relocations: Relocations,
    pub file: FileId,
    pub section: SectionId,
    /// For each global: it lies in a section of this module, and no script, IFUNC resolver or loader has a say.
    /// Empty in a static link without IFUNC globals.
    pub is_ordinary: &'s [bool],
    /// The file has a local IFUNC symbol, or a local constant that its code may not reach by a distance.
    pub has_rare_locals: bool,
    pub findings: &'s mut Findings,
}

impl Scanner<'_> {
    /// `classify` gives the use that remains after any rewriting of the instruction.
    #[inline(always)]
    pub fn each(&mut self, mut classify: impl FnMut(&Self, &Relocation) -> Use) {
        let relocations = self.relocations;
        let is_open = !self.inputs.linkage.is_dynamic && !self.findings.prepares_tables;
        let mut prepares_tables = self.inputs.target.cpu.quirks.prepares_tables.filter(|_| is_open);
        for relocation in (0..).map_while(|index| relocations.get_in_order(index)) {
            let used = classify(self, &relocation);
            if used != Use::Nothing && (self.has_rare_locals || self.may_concern_loader(used, &relocation)) {
                self.findings.for_loader.push((relocation, used));
            }
            if let Some(prepares) = prepares_tables
                && let Some(id) = self.inputs.files[self.file].global(relocation.symbol)
                && prepares(relocation.kind, used, &|| self.is_undefined_to_gnu_ld(id))
            {
                (self.findings.prepares_tables, prepares_tables) = (true, None);
            }
            match used {
                Use::Slot(slot) => {
                    let entry = slot.of(self.key(&relocation));
                    if self.findings.seen.insert(entry) {
                        self.findings.slots.push(entry);
                    }
                }
                Use::GotBase => self.findings.has_got = true,
                _ => {}
            }
        }
    }

    /// When it scans, GNU ld has defined the bounds of sections, but neither commons nor the script's symbols.
    fn is_undefined_to_gnu_ld(&self, id: SymbolId) -> bool {
        let is_bound = |name: &[u8]| name.starts_with(b"__start_") || name.starts_with(b"__stop_");
        self.inputs.symbols.resolutions[id].state < State::Defined && !is_bound(self.inputs.symbols.names.text(id))
    }

    /// What a thread-local access that asks for a slot really needs.
    pub fn thread_local(&self, requested: Slot, relocation: &Relocation) -> Use {
        tls_slot(requested, || self.value(relocation), self.inputs.linkage).map_or(Use::Nothing, Use::Slot)
    }

    /// Passes over the commonest relocations without a look at their symbols' definitions.
    #[inline(always)]
    fn may_concern_loader(&self, used: Use, relocation: &Relocation) -> bool {
        match (used, self.inputs.files[self.file].global(relocation.symbol)) {
            (Use::SignedPointer, _) => true,
            _ if self.is_ordinary.is_empty() => false,
            (_, Some(id)) if !self.is_ordinary[id.index()] => true,
            // Without a symbol, the addend is a fixed address.
            (Use::Slot(_) | Use::Call | Use::Jump | Use::ShortJump | Use::Callable | Use::Relative, _) => {
                relocation.symbol == 0
            }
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
