//! Numbers everything that the module declares: imports, types, functions, globals, tags, tables and table slots.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use rayon::prelude::*;
use tsugi_base::{Result, bail};
use wasmparser::GlobalType;

use crate::builtin::Builtin;
use crate::gc::Live;
use crate::icf::Folded;
use crate::object::{Flags, Import, Item, Kind, Signature, Type};
use crate::program::{FunctionRef, ObjectId, PerObject, Program, SymbolRef};
use crate::scan::Needs;

pub type Ordered<T> = IndexSet<T, RandomState>;

#[derive(Default)]
pub struct Indices<'a> {
    /// All but the memory, each with the first symbol that asked for it.
    pub imports: Vec<(Import<'a>, SymbolRef)>,
    import_indices: HashMap<Import<'a>, u32>,
    imported: HashMap<SymbolRef, u32>,
    /// How many there are of each [`Kind`] so far, imports included.
    counts: [u32; 6],
    pub types: Ordered<Signature<'a>>,
    functions: PerObject<Vec<Numbered>>,
    /// The globals, tags and tables that the module defines, as indices into their objects' `declarations`.
    pub declared: Vec<(ObjectId, usize)>,
    declarations: HashMap<(ObjectId, usize), u32>,
    /// The global that holds each symbol's address. The module defines those of `own_got`, and imports the others.
    got: HashMap<SymbolRef, u32>,
    pub own_got: Vec<SymbolRef>,
    /// What the function table holds, from its base.
    pub table: Vec<SymbolRef>,
    imported_slots: HashMap<SymbolRef, u32>,
    pub references: Ordered<SymbolRef>,
}

#[derive(Clone, Copy, Default)]
struct Numbered {
    index: Option<u32>,
    /// Not so when it is dead or folded.
    has_body: bool,
    slot: Option<u32>,
}

pub fn assign<'a>(program: &Program<'a>, live: &Live, folded: &Folded, needs: &Needs<'a>) -> Result<Indices<'a>> {
    let mut indices = Indices::default();
    indices.import_symbols(program, live);
    let got: Ordered<SymbolRef> = needs.got.iter().copied().collect();
    let (foreign, own): (Vec<_>, _) =
        got.into_iter().partition(|&symbol| program.is_preemptible(program.symbol(symbol)));
    for symbol in foreign {
        let module = if program.symbol(symbol).kind == Kind::Function { "GOT.func" } else { "GOT.mem" };
        let ty = Type::Global(GlobalType { content_type: program.pointer_type(), mutable: true, shared: false });
        let index = indices.import(Import { module, field: program.symbol(symbol).name, ty }, symbol);
        indices.got.insert(symbol, index);
    }
    indices.types.extend(&needs.types);
    for (import, _) in &indices.imports {
        if let Type::Function(signature) | Type::Tag(signature) = import.ty {
            indices.types.insert(signature);
        }
    }
    indices.number_functions(program, live, folded);
    indices.number_declarations(program, live)?;
    for &symbol in &own {
        let index = indices.next(Kind::Global);
        indices.got.insert(symbol, index);
    }
    indices.own_got = own;
    indices.fill_table(program, &needs.slots);
    indices.references.extend(&needs.references);
    Ok(indices)
}

impl<'a> Indices<'a> {
    fn next(&mut self, kind: Kind) -> u32 {
        self.counts[kind as usize] += 1;
        self.counts[kind as usize] - 1
    }

    /// Symbols that name the same import share it.
    fn import(&mut self, import: Import<'a>, symbol: SymbolRef) -> u32 {
        if let Some(&index) = self.import_indices.get(&import) {
            return index;
        }
        let index = self.next(import.ty.kind());
        self.import_indices.insert(import, index);
        self.imports.push((import, symbol));
        index
    }

    fn import_symbols(&mut self, program: &Program<'a>, live: &Live) {
        let is_imported = |&reference: &SymbolRef| {
            let symbol = program.symbol(reference);
            // Position-independent code takes a function's address from a global, and imports it only to call it.
            let is_only_pointed_at = program.options.is_pic()
                && symbol.kind == Kind::Function
                && !symbol.has(Flags::CALLED | Flags::IN_LIBRARY);
            let is_wanted = symbol.has(Flags::IMPORTABLE) && !is_only_pointed_at;
            symbol.kind != Kind::Data
                && (is_wanted || program.is_overridable(symbol))
                && live.symbol(program, reference)
        };
        let mut symbols: Vec<_> = program.named.par_iter().with_min_len(4096).copied().filter(is_imported).collect();
        symbols.sort_by_key(|&symbol| Some(symbol) != program.builtin(Builtin::FunctionTable));
        for symbol in symbols {
            if let Some(import) = program.import_of(symbol) {
                let index = self.import(import, symbol);
                self.imported.insert(symbol, index);
            }
        }
    }

    fn number_functions(&mut self, program: &Program<'a>, live: &Live, folded: &Folded) {
        let mut numbered = program.map(|id, object| {
            let (mut count, mut types) = (0, Ordered::default());
            let mut functions = vec![Numbered::default(); object.functions.len()];
            for (index, function) in object.functions.iter().enumerate() {
                if live.function(FunctionRef::new(id, index)) && !folded.contains_key(&FunctionRef::new(id, index)) {
                    functions[index] = Numbered { index: Some(count), has_body: true, slot: None };
                    types.insert(function.signature);
                    count += 1;
                }
            }
            (functions, count, types)
        });
        let mut firsts = Vec::new();
        for (_, count, types) in numbered.iter() {
            firsts.push(self.counts[Kind::Function as usize]);
            self.counts[Kind::Function as usize] += count;
            self.types.extend(types);
        }
        let shifted = (std::mem::take(&mut *numbered), firsts).into_par_iter().map(|((mut functions, ..), first)| {
            functions.iter_mut().filter_map(|function| function.index.as_mut()).for_each(|index| *index += first);
            functions
        });
        self.functions = shifted.collect::<Vec<_>>().into();
        for (function, leader) in folded {
            self.functions[function.object][function.index()].index =
                self.functions[leader.object][leader.index()].index;
        }
    }

    /// The linker's object comes first, so the function table is the first that the module defines.
    fn number_declarations(&mut self, program: &Program<'a>, live: &Live) -> Result<()> {
        for (id, object) in program.objects.entries() {
            for (index, declaration) in
                object.declarations.iter().enumerate().filter(|&(index, _)| live.declaration(id, index))
            {
                let number = self.next(declaration.ty.kind());
                self.declarations.insert((id, index), number);
                self.declared.push((id, index));
                if let Type::Tag(signature) = declaration.ty {
                    self.types.insert(signature);
                }
            }
        }
        if self.builtin(program, Builtin::FunctionTable).is_some_and(|index| index != 0)
            && let Some(object) = program.objects.iter().find(|object| object.assumes_first_table)
        {
            bail!(
                "{}: it was compiled without reference types, so the module cannot import another table",
                object.name
            );
        }
        Ok(())
    }

    fn fill_table(&mut self, program: &Program<'_>, functions: &[SymbolRef]) {
        for &function in functions {
            let (symbol, next) = (program.symbol(function), program.options.table_base + self.table.len() as u32);
            let slot = match symbol.item() {
                _ if symbol.has(Flags::NULL) => continue,
                Item::Function(index) => *self.functions[function.object][index].slot.get_or_insert(next),
                _ if self.imported.contains_key(&function) => *self.imported_slots.entry(function).or_insert(next),
                _ => continue,
            };
            if slot == next {
                self.table.push(function);
            }
        }
    }

    pub fn count(&self, kind: Kind) -> u32 {
        self.counts[kind as usize]
    }

    /// The index by which code refers to a function, global, tag or table.
    pub fn of(&self, program: &Program<'_>, symbol: SymbolRef) -> Option<u32> {
        let own = program.symbol(symbol);
        if own.is_defined() && !program.is_overridable(own) {
            self.of_definition(program, symbol)
        } else {
            self.imported.get(&symbol).copied()
        }
    }

    pub fn of_definition(&self, program: &Program<'_>, symbol: SymbolRef) -> Option<u32> {
        match program.symbol(symbol).item() {
            Item::Function(index) => self.functions[symbol.object][index].index,
            Item::Declaration(index) => self.declarations.get(&(symbol.object, index)).copied(),
            _ => None,
        }
    }

    /// The index and name of each global that an object defines.
    pub fn named_globals<'p>(&self, program: &Program<'p>) -> impl Iterator<Item = (u32, &'p str)> {
        self.declared.iter().filter_map(|&(id, index)| {
            let object = &program.objects[id];
            let symbol = &object.symbols[object.declarations[index].symbol? as usize];
            (symbol.kind == Kind::Global).then(|| (self.declarations[&(id, index)], symbol.name))
        })
    }

    pub fn builtin(&self, program: &Program<'_>, builtin: Builtin) -> Option<u32> {
        self.of(program, program.builtin(builtin)?)
    }

    /// The functions of an object that have bodies in the output: their indices in the object and in the module.
    pub fn bodies(&self, object: ObjectId) -> impl Iterator<Item = (usize, u32)> {
        let functions = self.functions[object].iter().enumerate();
        functions.filter_map(|(own, function)| Some((own, function.index.filter(|_| function.has_body)?)))
    }

    /// A pointer to the function. That of a missing function is null.
    pub fn slot(&self, program: &Program<'_>, function: SymbolRef) -> Option<u32> {
        match program.symbol(function).item() {
            Item::Function(index) => self.functions[function.object][index].slot,
            _ => self.imported_slots.get(&function).copied(),
        }
    }

    pub fn got(&self, symbol: SymbolRef) -> Option<u32> {
        self.got.get(&symbol).copied()
    }

    pub fn type_index(&self, signature: Signature<'a>) -> Option<u32> {
        self.types.get_index_of(&signature).map(|index| index as u32)
    }
}
