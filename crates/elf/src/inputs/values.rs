//! A symbol of any binding, and what is known of it before there are addresses.

use std::hash::Hash;

use object::elf;
use tsugi_layout::{FileId, SectionId};
use tsugi_machine_code::mapping::Mapping;

use super::shared::Reach;
use super::symbols::{State as Strength, SymbolId};
use super::{Definition, Inputs, Place};
use crate::options::{Options, Symbolic};
use crate::target::Slot;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    /// In a section, or computed from one.
    Placed,
    Absolute,
    #[default]
    Undefined,
    WeakUndefined,
    /// Its section is not in the output.
    Dropped,
}

/// A symbol as a relocation sees it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Value {
    /// Even, for a Thumb function.
    pub address: u64,
    pub status: Status,
    pub kind: elf::SymbolType,
    pub is_thumb: bool,
    /// A script gives its value.
    pub is_scripted: bool,
    /// The script computes it from one symbol of an object, whose type it has.
    pub is_alias: bool,
    /// The dynamic loader may find its definition in another module.
    pub is_dynamic: bool,
}

impl Value {
    /// The address as code uses it: odd for a Thumb function.
    pub fn pointer(&self) -> u64 {
        self.address | u64::from(self.is_thumb)
    }

    pub fn is_defined(&self) -> bool {
        matches!(self.status, Status::Placed | Status::Absolute)
    }

    pub fn is_missing(&self) -> bool {
        matches!(self.status, Status::Undefined | Status::WeakUndefined) && !self.is_dynamic
    }
}

/// A symbol of any binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SymbolKey {
    Local(FileId, u32),
    Global(SymbolId),
}

impl Inputs {
    #[inline]
    pub fn key(&self, file: FileId, symbol: u32) -> SymbolKey {
        self.files[file].global(symbol).map_or(SymbolKey::Local(file, symbol), SymbolKey::Global)
    }

    #[inline]
    pub fn definition_of(&self, key: SymbolKey) -> Definition {
        match key {
            SymbolKey::Local(file, index) => self.definition_in(file, &self.files[file].object.symbol(index)),
            SymbolKey::Global(id) => self.definitions[id],
        }
    }

    /// Everything about a symbol but its address, unless that is a constant.
    #[inline]
    pub fn prospect(&self, key: SymbolKey) -> Value {
        let definition = self.definition_of(key);
        let resolution =
            if let SymbolKey::Global(id) = key { self.symbols.resolutions[id] } else { Default::default() };
        let is_scripted = resolution.is_scripted || resolution.reach.contains(Reach::PROMISED);
        let status = match definition.place {
            _ if is_scripted => Status::Placed,
            Place::Undefined if resolution.state == Strength::WeakUndefined => Status::WeakUndefined,
            Place::Undefined => Status::Undefined,
            Place::Absolute => Status::Absolute,
            Place::Section(_) | Place::Dropped => Status::Placed,
        };
        let Definition { value: address, kind, is_thumb, .. } = definition;
        let is_dynamic = resolution.reach.contains(Reach::DYNAMIC);
        Value { address, status, kind, is_thumb, is_scripted, is_alias: false, is_dynamic }
    }

    /// A library exports it, and does not bind all its own references itself.
    pub fn is_open_to_loader(&self, id: SymbolId, options: &Options) -> bool {
        self.linkage.is_shared_library
            && self.symbols.resolutions[id].reach.contains(Reach::EXPORTED)
            && options.dynamic.symbolic != Symbolic::All
    }

    pub fn size_of(&self, key: SymbolKey) -> u64 {
        match key {
            SymbolKey::Local(file, index) => self.files[file].object.symbol(index).size,
            SymbolKey::Global(id) => self.entry_of(id).size,
        }
    }

    pub fn name_of(&self, key: SymbolKey) -> &'static [u8] {
        match key {
            SymbolKey::Local(file, index) => self.files[file].object.name_of(index),
            SymbolKey::Global(id) => self.symbols.names.text(id),
        }
    }
}

/// A local symbol for something that the linker made, such as a veneer.
#[derive(Clone)]
pub struct OwnSymbol {
    pub name: Vec<u8>,
    pub section: SectionId,
    /// Odd for a Thumb function.
    pub offset: u64,
    pub size: u64,
    pub kind: elf::SymbolType,
}

impl OwnSymbol {
    /// A symbol that tells a disassembler what kind of code or data starts there.
    pub fn mapping(mapping: Mapping<'_>, section: SectionId, offset: u64) -> Self {
        Self { name: mapping.name().into(), section, offset, size: 0, kind: elf::STT_NOTYPE }
    }
}

/// A slot and the symbol that it is for.
pub type Entry = (Option<SymbolKey>, Slot);

impl Slot {
    pub fn of(self, key: SymbolKey) -> Entry {
        ((self != Self::Module).then_some(key), self)
    }

    pub fn words(self) -> u64 {
        if matches!(self, Self::Address | Self::SignedAddress | Self::TlsOffset | Self::NegatedTlsOffset) {
            1
        } else {
            2
        }
    }
}
