//! From a symbol or an offset to its address, at any stage of the layout. Everything that points into a section that
//! has been cut or merged asks here.

mod cuts;
mod edits;
mod pieces;
mod placement;

use object::elf;
use rayon::prelude::*;
use tsugi_base::{Id, IdVec};
use tsugi_layout::{FileId, ObjectSymbol, Objects, ScriptSymbol, SectionId, State};

pub use self::cuts::Cuts;
pub use self::edits::{Edit, Edits};
pub use self::pieces::{Home, Merged, Stored};
pub use self::placement::{FILE_HEADER, MAX_ROUNDS, Placement, adopt_script_symbols};
use crate::inputs::{Definition, Inputs, Place, Reach, State as Strength, Status, SymbolId, SymbolKey, Symbols, Value};

#[derive(Clone, Copy)]
pub struct Addresses<'a> {
    pub inputs: &'a Inputs,
    pub edits: &'a Edits,
    pub state: &'a State,
    /// Every global's value, once the layout is final. Empty until then.
    pub finals: &'a [Value],
}

impl Addresses<'_> {
    #[inline]
    pub fn of_offset(&self, section: SectionId, offset: u64) -> Option<u64> {
        let (section, offset) = self.edits.locate(section, offset);
        Some(self.state.address_of(section)?.wrapping_add(offset))
    }

    #[inline]
    pub fn of_definition(&self, definition: Definition) -> Value {
        let (address, status) = match definition.place {
            Place::Section(section) => self
                .of_offset(section, definition.value)
                .map_or((0, Status::Dropped), |address| (address, Status::Placed)),
            Place::Absolute => (definition.value, Status::Absolute),
            Place::Undefined => (0, Status::Undefined),
            Place::Dropped => (0, Status::Dropped),
        };
        Value { address, status, kind: definition.kind, is_thumb: definition.is_thumb, ..Value::default() }
    }

    /// A symbol's size, less what relaxation has cut from it.
    pub fn edited_size(&self, definition: Definition, size: u64) -> u64 {
        let Place::Section(section) = definition.place else { return size };
        let start = definition.value;
        self.edits.cuts(section).map_or(size, |cuts| cuts.start(start.saturating_add(size)) - cuts.start(start))
    }

    #[inline]
    pub fn of_global(&self, id: SymbolId) -> Value {
        self.finals.get(id.index()).copied().unwrap_or_else(|| self.compute_global(id))
    }

    #[inline]
    pub fn script_symbol(&self, id: SymbolId) -> Option<&ScriptSymbol> {
        let symbols = &self.inputs.symbols;
        symbols.resolutions[id]
            .is_scripted
            .then(|| self.state.script_symbol(str::from_utf8(symbols.names.text(id)).ok()?))?
    }

    fn compute_global(&self, id: SymbolId) -> Value {
        let resolution = self.inputs.symbols.resolutions[id];
        if let Some(symbol) = self.script_symbol(id) {
            let source = self.model_of(id);
            let model = self.inputs.definitions[source];
            let is_address = if self.inputs.is_firmware { symbol.is_address_to_gnu_ld() } else { symbol.is_address() };
            let status = if is_address { Status::Placed } else { Status::Absolute };
            return Value {
                address: self.state.value_of(symbol),
                status,
                kind: model.kind,
                is_thumb: model.is_thumb,
                is_scripted: true,
                is_alias: source != id && model.place != Place::Undefined,
                is_dynamic: false,
            };
        }
        let value = self.of_definition(self.inputs.definitions[id]);
        let value = Value { is_dynamic: resolution.reach.contains(Reach::DYNAMIC), ..value };
        let is_absent = resolution.state == Strength::WeakUndefined && value.status == Status::Undefined;
        let value = if is_absent { Value { status: Status::WeakUndefined, ..value } } else { value };
        let may_be_stub = value.is_dynamic || value.kind == elf::STT_GNU_IFUNC;
        if may_be_stub { self.through_stub(SymbolKey::Global(id), value, false) } else { value }
    }

    /// The symbol's stub in the PLT, if it has one that serves this purpose.
    #[inline(never)]
    pub fn through_stub(&self, key: SymbolKey, value: Value, is_call: bool) -> Value {
        let stub = self.inputs.stubs.get(&key).filter(|&&(.., is_address)| is_address || is_call);
        let Some(&(section, offset, _)) = stub.filter(|_| value.status != Status::Dropped) else { return value };
        let kind = if value.is_dynamic { elf::STT_FUNC } else { value.kind };
        let definition =
            Definition { place: Place::Section(section), value: offset & !1, kind, is_thumb: offset & 1 != 0 };
        Value { is_dynamic: value.is_dynamic, ..self.of_definition(definition) }
    }

    /// A script's symbol that is computed from just one other takes that one's type, and so its Thumb bit.
    pub fn model_of(&self, id: SymbolId) -> SymbolId {
        /// A longer chain of aliases can only be a cycle.
        const MAX_CHAIN: usize = 64;
        let symbols = &self.inputs.symbols;
        let source = |&id: &SymbolId| symbols.find(self.script_symbol(id)?.model()?).filter(|&source| source != id);
        std::iter::successors(Some(id), source).take(MAX_CHAIN).last().unwrap_or(id)
    }

    pub fn of_name(&self, name: &str) -> Option<Value> {
        Some(self.of_global(self.inputs.symbols.find(name)?)).filter(Value::is_defined)
    }

    /// What a relocation refers to. The addend is not added, but after a section symbol it selects
    /// the byte, which may have moved.
    #[inline(always)]
    pub fn target(&self, file: FileId, symbol: u32, addend: i64) -> Value {
        let owner = &self.inputs.files[file];
        if let Some(id) = owner.global(symbol) {
            return self.of_global(id);
        }
        let mut definition = self.inputs.definition_in(file, &owner.object.symbol(symbol));
        match definition.place {
            Place::Section(section) if definition.kind == elf::STT_SECTION && self.has_moved(section, addend) => {
                definition.value = definition.value.wrapping_add_signed(addend);
                let value = self.of_definition(definition);
                Value { address: value.address.wrapping_sub(addend as u64), ..value }
            }
            _ if definition.kind == elf::STT_GNU_IFUNC => {
                self.through_stub(SymbolKey::Local(file, symbol), self.of_definition(definition), false)
            }
            _ => self.of_definition(definition),
        }
    }

    /// An addend that leads out of a section that is cut names no byte of it, and stays a plain number.
    #[inline]
    pub fn has_moved(&self, section: SectionId, addend: i64) -> bool {
        match self.edits.get(section) {
            None => false,
            Some(Edit::Merged(_)) => true,
            Some(Edit::Cut(_)) => addend as u64 <= self.inputs.bodies[section].data.len() as u64,
        }
    }

    pub fn of_key(&self, key: SymbolKey, addend: i64) -> Value {
        match key {
            SymbolKey::Local(file, index) => self.target(file, index, addend),
            SymbolKey::Global(id) => self.of_global(id),
        }
    }

    /// What a call to a symbol reaches.
    #[inline]
    pub fn callee(&self, key: SymbolKey, addend: i64) -> Value {
        let value = self.of_key(key, addend);
        if value.is_dynamic { self.through_stub(key, value, true) } else { value }
    }

    pub fn all_globals(&self) -> Vec<Value> {
        (0..self.inputs.definitions.len())
            .into_par_iter()
            .with_min_len(1024)
            .map(|index| self.compute_global(SymbolId::new(index)))
            .collect()
    }
}

/// What scripts see of the objects' symbols.
pub struct ScriptView<'v> {
    pub symbols: &'v Symbols,
    pub definitions: &'v IdVec<SymbolId, Definition>,
    pub edits: &'v Edits,
}

impl Objects for ScriptView<'_> {
    fn is_thumb(&self, name: &str) -> bool {
        self.symbols.find(name).is_some_and(|id| self.definitions[id].is_thumb)
    }

    fn symbol(&self, name: &str) -> ObjectSymbol {
        let Some(id) = self.symbols.find(name) else { return ObjectSymbol::Unmentioned };
        let (definition, resolution) = (self.definitions[id], &self.symbols.resolutions[id]);
        let is_missed_by_library =
            || resolution.reach.contains(Reach::USED) && !resolution.reach.contains(Reach::OFFERED);
        match definition.place {
            Place::Undefined if resolution.state == Strength::Unseen && !is_missed_by_library() => {
                ObjectSymbol::Unmentioned
            }
            Place::Undefined => ObjectSymbol::Wanted,
            Place::Absolute | Place::Dropped => ObjectSymbol::Absolute(definition.value),
            Place::Section(section) => {
                let (section, offset) = self.edits.locate(section, definition.value);
                ObjectSymbol::InSection(section, offset)
            }
        }
    }
}

impl<'v> ScriptView<'v> {
    /// It takes the tables one by one, which leaves the sections free to be borrowed mutably.
    pub fn new(symbols: &'v Symbols, definitions: &'v IdVec<SymbolId, Definition>, edits: &'v Edits) -> Self {
        Self { symbols, definitions, edits }
    }
}
