//! A relocation that is left for run time, as it is known before there are addresses.

use object::elf::RelocationType;
use tsugi_layout::SectionId;

use super::symbols::Symbols;
use crate::format::Relocation;
use crate::image::{Got, Image};
use crate::inputs::{Inputs, Status, SymbolId, SymbolKey, Value};
use crate::target::{Abi, Constants, Slot};

/// What the loader stores. The table has them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// An address in this module.
    Relative,
    /// The same, unless the symbol turns out to be a constant or the place is cut out.
    RelativeIfPlaced,
    Pointer,
    /// A symbol's distance from the place.
    Distance,
    Address,
    Module,
    ModuleOffset,
    ThreadOffset,
    NegatedThreadOffset,
    Descriptor,
    SignedPointer,
    SignedAddress,
    SignedDescriptor,
    Copy,
    Call,
    /// What an IFUNC symbol's resolver returns.
    Resolve,
    /// The same, into a branch that has this type of relocation.
    Branch(u16),
}

#[derive(Clone, Copy)]
pub struct Fixup {
    pub section: SectionId,
    pub offset: u64,
    pub action: Action,
    pub symbol: Option<SymbolKey>,
    pub addend: i64,
}

impl Fixup {
    pub fn at(section: SectionId, offset: u64, action: Action, symbol: SymbolKey) -> Self {
        Self { section, offset, action, symbol: Some(symbol), addend: 0 }
    }

    /// `None` where the symbol need not be looked up.
    pub fn global(&self) -> Option<SymbolId> {
        match (self.action, self.symbol?) {
            (Action::Relative | Action::RelativeIfPlaced | Action::Resolve, _) | (_, SymbolKey::Local(..)) => None,
            (_, SymbolKey::Global(id)) => Some(id),
        }
    }

    /// Its offset in what is left of its section.
    pub fn edited_offset(&self, image: &Image<'_>) -> Option<u64> {
        image.addresses.edits.cuts(self.section).map_or(Some(self.offset), |cuts| cuts.surviving(self.offset))
    }

    /// Whether the layout has left anything for the loader to do here.
    pub fn is_needed(&self, image: &Image<'_>) -> bool {
        let is_placed = |key| image.addresses.of_key(key, self.addend).status == Status::Placed;
        self.place(image).is_some() && (self.action != Action::RelativeIfPlaced || self.symbol.is_some_and(is_placed))
    }

    fn place(&self, image: &Image<'_>) -> Option<u64> {
        let offset = self.edited_offset(image)?;
        let last = || image.inputs.sections[self.section].size.wrapping_sub(image.inputs.target.word_size());
        let offset = if image.is_reversed(self.section) { last().wrapping_sub(offset) } else { offset };
        Some(image.layout.state.address_of(self.section)?.wrapping_add(offset))
    }

    pub fn finish(&self, image: &Image<'_>, abi: &Abi, symbols: &Symbols) -> Option<Relocation> {
        let offset = self.place(image)?;
        let value = self.symbol.map(|key| image.addresses.of_key(key, self.addend)).unwrap_or_default();
        let is_named = value.is_dynamic || matches!(self.action, Action::Pointer | Action::Address | Action::Branch(_));
        let symbol = self.global().filter(|_| is_named).map_or(0, |id| symbols.index(id));
        let own = value.pointer().wrapping_add_signed(self.addend);
        let in_block = if symbol == 0 && value.is_defined() { own.wrapping_sub(image.tls_start) } else { 0 };
        let extras = &image.inputs.target.cpu.dynamic.extras;
        let (kind, addend) = match self.action {
            Action::RelativeIfPlaced if value.status != Status::Placed => return None,
            Action::Relative | Action::RelativeIfPlaced => (abi.relative, own),
            Action::Pointer => (abi.pointer, self.addend as u64),
            Action::Distance => (extras.distance?, self.addend as u64),
            Action::Address => (abi.address_slot, 0),
            Action::Module => (abi.module, 0),
            Action::ModuleOffset => (abi.module_offset, 0),
            Action::ThreadOffset => (abi.thread_offset, in_block),
            Action::NegatedThreadOffset => (extras.negated_thread_offset?, in_block.wrapping_neg()),
            Action::Descriptor => (abi.descriptor, in_block),
            Action::SignedPointer if symbol != 0 => (extras.signing?.pointer, self.addend as u64),
            Action::SignedAddress if symbol != 0 => (extras.signing?.address_slot, 0),
            // Without a symbol, the addend is a constant, which must not move with the image.
            Action::SignedPointer | Action::SignedAddress
                if value.status != Status::Placed && image.inputs.linkage.is_position_independent =>
            {
                (extras.signing?.pointer, own)
            }
            Action::SignedPointer | Action::SignedAddress => (extras.signing?.relative, own),
            Action::SignedDescriptor => (extras.signing?.descriptor, in_block),
            Action::Branch(kind) => (RelocationType(kind.into()), self.addend as u64),
            Action::Copy => (abi.copy, 0),
            Action::Call => (abi.call_slot, 0),
            Action::Resolve => {
                (abi.resolve, image.addresses.of_definition(image.inputs.definition_of(self.symbol?)).pointer())
            }
        };
        Some(Relocation { offset, kind, symbol, addend: addend as i64 })
    }
}

/// In firmware, GNU ld makes room to relocate even a constant, on most CPUs.
pub fn may_move(value: &Value, inputs: &Inputs) -> bool {
    value.status == Status::Absolute
        && inputs.is_firmware
        && inputs.target.cpu.quirks.firmware.constants != Constants::Stay
}

pub fn for_got(inputs: &Inputs, got: &Got) -> Vec<Fixup> {
    let may_sign = inputs.target.cpu.dynamic.extras.signing.is_some();
    let Some(section) = got.section.filter(|_| inputs.linkage.is_dynamic || may_sign) else { return Vec::new() };
    let mut fixups = Vec::new();
    for ((symbol, slot), offset) in got.entries() {
        let value = symbol.map(|key| inputs.prospect(key)).unwrap_or_default();
        let moves =
            inputs.linkage.is_position_independent && (value.status == Status::Placed || may_move(&value, inputs));
        let actions: &[Action] = match slot {
            Slot::SignedAddress if value.is_missing() => &[],
            Slot::SignedAddress => &[Action::SignedAddress],
            Slot::SignedDescriptor => &[Action::SignedDescriptor],
            _ if !inputs.linkage.is_dynamic => &[],
            Slot::Address if value.is_dynamic => &[Action::Address],
            Slot::Address if moves && value.is_scripted => &[Action::RelativeIfPlaced],
            Slot::Address if moves => &[Action::Relative],
            Slot::Address => &[],
            // An executable's own thread-local block is known to the linker.
            _ if !value.is_dynamic && !inputs.linkage.is_shared_library => &[],
            Slot::TlsPair if value.is_dynamic => &[Action::Module, Action::ModuleOffset],
            Slot::TlsPair | Slot::Module => &[Action::Module],
            Slot::TlsOffset => &[Action::ThreadOffset],
            Slot::NegatedTlsOffset => &[Action::NegatedThreadOffset],
            Slot::TlsDescriptor => &[Action::Descriptor],
        };
        let places = (offset..).step_by(inputs.target.word_size() as usize);
        fixups.extend(actions.iter().zip(places).map(|(&action, offset)| Fixup {
            section,
            offset,
            action,
            symbol,
            addend: 0,
        }));
    }
    fixups
}
