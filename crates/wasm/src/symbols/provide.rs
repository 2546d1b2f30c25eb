//! Defines the linker's symbols. They are ordinary symbols of an object of its own; their values come later.

use foldhash::HashSet;
use tsugi_base::{Result, bail};
use wasmparser::{GlobalType, RefType, TableType};

use super::{Resolver, State};
use crate::builtin::{Builtin, Role};
use crate::object::{Chunk, Declaration, FUNCTION_TABLE, Flags, Function, Kind, Signature, Symbol, Type};
use crate::program::{ObjectId, SymbolRef, map_objects, pointer_type};

impl<'a> Resolver<'a, '_> {
    /// The symbols that exist before any object is read, so that an object may not define them.
    pub(super) fn provide_early(&mut self) {
        let options = self.options;
        if options.relocatable {
            return;
        }
        self.provide(Builtin::CallConstructors, Some(Type::Function(Signature::NULLARY)), Flags::HIDDEN);
        if options.is_pic() {
            for builtin in [Builtin::StackPointer, Builtin::MemoryBase, Builtin::TableBase] {
                let ty = self.pointer_global(builtin == Builtin::StackPointer);
                self.declare(builtin.name(), ty, Flags::IMPORTABLE, Role::Builtin(builtin));
            }
        } else {
            self.provide(Builtin::StackPointer, self.pointer_global(true), Flags::empty());
        }
        if options.shared_memory {
            self.provide(Builtin::TlsBase, self.pointer_global(true), Flags::HIDDEN);
            self.provide(Builtin::TlsSize, self.pointer_global(false), Flags::HIDDEN);
            self.provide(Builtin::TlsAlign, self.pointer_global(false), Flags::HIDDEN);
            let takes_pointer = Signature(if self.is_64 { &[0x60, 1, 0x7e, 0] } else { &[0x60, 1, 0x7f, 0] });
            self.provide(Builtin::InitTls, Some(Type::Function(takes_pointer)), Flags::HIDDEN);
        }
    }

    /// The symbols that exist only when they are wanted and no object defines them.
    pub(super) fn provide_optional(&mut self, requested: &[&str]) {
        use Builtin::*;
        let options = self.options;
        if options.relocatable {
            return;
        }
        let addresses: &[Builtin] = match (options.shared, options.pie) {
            (true, _) => &[DsoHandle, FirstPageEnd],
            (_, true) => &[DsoHandle, DataEnd, FirstPageEnd],
            _ => &[
                DsoHandle,
                DataEnd,
                StackLow,
                StackHigh,
                GlobalBase,
                HeapBase,
                HeapEnd,
                MemoryBase,
                TableBase,
                FirstPageEnd,
            ],
        };
        for &builtin in addresses {
            if self.is_wanted(builtin.name(), requested) {
                self.provide(builtin, None, Flags::HIDDEN);
            }
        }
        if matches!(self.entry(TlsBase.name()).state, State::WeakUndefined | State::Undefined) {
            self.provide(TlsBase, self.pointer_global(options.is_pic()), Flags::HIDDEN);
        }

        self.provide_on_demand(InitMemoryFlag, None, Flags::HIDDEN);

        let is_identifier = |name: &str| {
            name.starts_with(|first: char| !first.is_ascii_digit())
                && name.bytes().all(|byte| byte == b'_' || byte.is_ascii_alphanumeric())
        };
        let identifiers = map_objects(&self.objects, |_, object| {
            let ungrouped = object.segments.iter().filter(|segment| segment.group.is_none());
            ungrouped.map(|segment| segment.name).filter(|name| is_identifier(name)).collect::<Vec<_>>()
        });
        let mut seen = HashSet::default();
        for &segment in identifiers.iter().flatten().filter(|&&segment| seen.insert(segment)) {
            for (prefix, role) in [("__start_", Role::SegmentStart(segment)), ("__stop_", Role::SegmentEnd(segment))] {
                let name = lasting(format!("{prefix}{segment}"));
                if self.is_wanted(name, requested) {
                    // The segment may yet be collected, and then a weak reference is no error.
                    let weak = if self.entry(name).state == State::Undefined { Flags::empty() } else { Flags::WEAK };
                    self.add(name, None, Flags::HIDDEN | weak, role);
                }
            }
        }
    }

    fn is_wanted(&self, name: &'a str, requested: &[&str]) -> bool {
        match self.entry(name).state {
            State::Unseen | State::Offered => self.options.export_all || requested.contains(&name),
            State::WeakUndefined | State::Undefined | State::InLibrary => true,
            State::WeakDefined | State::Defined | State::Aliased => false,
        }
    }

    /// The function table and the start-up code. Later passes find out which of them the output needs.
    pub(super) fn provide_late(&mut self, requested: &[&str]) -> Result<()> {
        use Builtin::*;
        self.provide_table(requested)?;
        if self.options.relocatable {
            return Ok(());
        }

        let late = [
            ApplyDataRelocations,
            InitMemory,
            ApplyGlobalTlsRelocations,
            ApplyTlsRelocations,
            ApplyGlobalRelocations,
            Start,
        ];
        for builtin in late {
            let flags = if builtin == ApplyDataRelocations { Flags::EXPORTED } else { Flags::HIDDEN };
            self.provide_on_demand(builtin, Some(Type::Function(Signature::NULLARY)), flags);
        }
        Ok(())
    }

    fn provide_on_demand(&mut self, builtin: Builtin, ty: Option<Type<'a>>, mut flags: Flags) {
        // The linker's own uses must not reach an object's definition of the same name.
        flags.set(Flags::LOCAL, self.definition(builtin.name()).is_some());
        self.provide(builtin, ty, flags | Flags::ON_DEMAND);
    }

    fn provide_table(&mut self, requested: &[&str]) -> Result<()> {
        let options = self.options;
        let mut flags = Flags::ON_DEMAND;
        if let Some(holder) = self.entry(FUNCTION_TABLE).holder {
            if self.symbol(holder).is_defined() {
                bail!(
                    "{}: `{FUNCTION_TABLE}` is reserved for the linker, and may not be defined",
                    self.file_of(holder)
                );
            }
            // Calls that have no relocation for the table cannot keep it alive.
            let is_assumed = self.objects.iter().any(|object| object.assumes_first_table);
            flags.set(Flags::NO_STRIP, is_assumed || self.symbol(holder).has(Flags::NO_STRIP));
        }
        let table =
            TableType { element_type: RefType::FUNCREF, table64: self.is_64, initial: 0, maximum: None, shared: false };
        let (ty, role) = (Some(Type::Table(table)), Role::Builtin(Builtin::FunctionTable));
        if options.import_table {
            self.declare(FUNCTION_TABLE, ty, flags | Flags::IMPORTABLE, role);
        } else if options.export_table || requested.contains(&FUNCTION_TABLE) {
            self.add(FUNCTION_TABLE, ty, Flags::REQUESTED, role);
        } else {
            self.add(FUNCTION_TABLE, ty, flags | Flags::HIDDEN, role);
        }
        Ok(())
    }

    /// The symbol for each builtin that exists. An object may define one that the linker would only import.
    pub(super) fn builtins(&self) -> Vec<(Builtin, SymbolRef)> {
        let builtin = |(index, role): (usize, &Role<'_>)| {
            let (&Role::Builtin(builtin), own) = (role, SymbolRef::new(ObjectId::linker(), index)) else { return None };
            let symbol = self.symbol(own);
            Some((builtin, if symbol.is_defined() { own } else { self.entry(symbol.name).holder? }))
        };
        self.roles.iter().enumerate().filter_map(builtin).collect()
    }

    /// A function that traps, named for the reason that it exists.
    pub(super) fn add_trap(&mut self, reason: &str, name: &'a str, ty: Type<'a>, flags: Flags) -> SymbolRef {
        self.add(lasting(format!("{reason}:{name}")), Some(ty), flags | Flags::LOCAL, Role::Trap { missing: name })
    }

    fn provide(&mut self, builtin: Builtin, ty: Option<Type<'a>>, flags: Flags) {
        self.add(builtin.name(), ty, flags, Role::Builtin(builtin));
    }

    /// Adds a definition to the linker's object. Without a type it is an address.
    fn add(&mut self, name: &'a str, ty: Option<Type<'a>>, flags: Flags, role: Role<'a>) -> SymbolRef {
        let linker = &mut self.objects[ObjectId::linker()];
        let number = Some(linker.symbols.len() as u32);
        let symbol = match ty {
            None => Symbol::new(name, Kind::Data, flags | Flags::ABSOLUTE, 0),
            Some(Type::Function(signature)) => {
                linker.functions.push(Function { chunk: Chunk::default(), signature, symbol: number, comdat: None });
                Symbol::new(name, Kind::Function, flags, linker.functions.len() as u32 - 1)
            }
            Some(ty) => {
                linker.declarations.push(Declaration { ty, initialiser: &[], symbol: number });
                Symbol::new(name, ty.kind(), flags, linker.declarations.len() as u32 - 1)
            }
        };
        self.define(ObjectId::linker(), symbol, role)
    }

    fn pointer_global(&self, mutable: bool) -> Option<Type<'a>> {
        Some(Type::Global(GlobalType { content_type: pointer_type(self.is_64), mutable, shared: false }))
    }
}

/// Symbols borrow their names. The few that the linker makes up last until the process ends.
fn lasting(name: String) -> &'static str {
    name.leak()
}
