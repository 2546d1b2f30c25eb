//! Finds what the live relocations need: table slots, globals that hold addresses, types, and fixes at load time.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use tsugi_base::{Diagnostic, Diagnostics};

use crate::builtin::Role;
use crate::features;
use crate::gc::{self, Live};
use crate::icf::Folded;
use crate::object::{Chunk, Flags, GLOBAL_SET, Kind, Object, REF_FUNC, Segment, Signature, Type};
use crate::options::Unresolved;
use crate::program::{FunctionRef, ObjectId, Program, SegmentRef, SymbolRef};
use crate::relocation::{Field, Meaning, Relocation};

/// How many of the files that use an undefined symbol its message lists.
const LISTED_USERS: usize = 3;

/// Every list is in order of first use. A symbol may be listed once for each object.
#[derive(Default)]
pub struct Needs<'a> {
    /// Functions whose address is taken.
    pub slots: Vec<SymbolRef>,
    /// Functions and data whose address is read from a global.
    pub got: Vec<SymbolRef>,
    /// Functions that `ref.func` names, which a module must declare.
    pub references: Vec<SymbolRef>,
    pub types: Vec<Signature<'a>>,
    /// Segments that hold an address which only the loader knows.
    pub fixed_at_load: Vec<SegmentRef>,
    /// Each object's first use of each symbol that nothing supplies.
    unresolved: Vec<(SymbolRef, ObjectId, Meaning)>,
    findings: Vec<Diagnostic>,
}

pub fn relocations<'a>(program: &Program<'a>, live: &Live, folded: &Folded, diagnostics: &Diagnostics) -> Needs<'a> {
    let has_unresolved = program.unresolved.iter().any(|&symbol| live.symbol(program, symbol));
    let scan = |id, object: &Object<'a>| {
        let (seen, types) = (vec![0; object.symbols.len()], vec![false; object.types.len()]);
        let checks_symbols = has_unresolved || !object.comdats.is_empty();
        scan_object(Scanner { program, live, id, checks_symbols, seen, types, needs: Needs::default() }, folded)
    };
    let mut all = Needs::default();
    for needs in program.map(scan).drain(..) {
        all.slots.extend(needs.slots);
        all.got.extend(needs.got);
        all.references.extend(needs.references);
        all.types.extend(needs.types);
        all.fixed_at_load.extend(needs.fixed_at_load);
        all.unresolved.extend(needs.unresolved);
        diagnostics.report_all(needs.findings);
    }
    report_unresolved(program, &all.unresolved, diagnostics);
    // As in wasm-ld, a missing function has a null address unless its first use takes that address.
    let first_uses: HashMap<_, _> =
        all.unresolved.iter().rev().map(|&(symbol, _, meaning)| (symbol, meaning)).collect();
    let is_null = |function| {
        matches!(program.role(function), Role::Trap { .. })
            && first_uses.get(&function).is_some_and(|&it| it != Meaning::Slot)
    };
    all.slots.retain(|&function| !is_null(function));
    all
}

fn scan_object<'a>(mut scanner: Scanner<'a, '_>, folded: &Folded) -> Needs<'a> {
    let Scanner { program, live, id, .. } = scanner;
    let object = &program.objects[id];
    for (index, function) in object.functions.iter().enumerate() {
        let reference = FunctionRef::new(id, index);
        if live.function(reference) && !folded.contains_key(&reference) {
            function.chunk.relocations.for_each(|relocation| scanner.code(&function.chunk, &relocation));
        }
    }
    for (index, segment) in object.segments.iter().enumerate() {
        let reference = SegmentRef::new(id, index);
        if !live.segment(reference) || object.is_discarded(segment.comdat) {
            continue;
        }
        if scanner.data(&segment.chunk)
            || (is_per_thread(program, reference) && !segment.chunk.relocations.0.is_empty())
        {
            scanner.needs.fixed_at_load.push(reference);
        }
    }
    // Debug information has most of the relocations, and needs nothing unless it reads a base that became an address.
    let mut bound = object.symbols.iter().zip(&program.bindings[id]);
    let reads_base = bound.any(|(own, &target)| own.kind == Kind::Global && program.symbol(target).kind == Kind::Data);
    for custom in object.customs.iter().filter(|it| (reads_base || !it.is_debug()) && !object.is_discarded(it.comdat)) {
        for relocation in custom.chunk.relocations.filter(|it| object.check_relocation(&custom.chunk, it).is_ok()) {
            if relocation.symbol().is_none_or(|index| live.symbol(program, program.bindings[id][index])) {
                scanner.note(&relocation);
            }
        }
    }
    for constructor in &object.constructors {
        let target = program.bindings[id][constructor.symbol_index as usize];
        if live.symbol(program, target) && !gc::is_discarded(program, target) {
            scanner.check_defined(constructor.symbol_index as usize, Meaning::FunctionIndex);
            if !program.signature(target).decode().params().is_empty() {
                scanner.error(constructor.symbol_index as usize, "is a constructor, and may not have parameters");
            }
        }
    }
    scanner.needs
}

struct Scanner<'a, 'p> {
    program: &'p Program<'a>,
    live: &'p Live,
    id: ObjectId,
    /// Whether any symbol can be missing. Looking at each one's definition is most of the cost of a scan.
    checks_symbols: bool,
    /// For each symbol, a bit for each [`Meaning`] that has been dealt with.
    seen: Vec<u16>,
    types: Vec<bool>,
    needs: Needs<'a>,
}

impl Scanner<'_, '_> {
    #[inline]
    fn code(&mut self, chunk: &Chunk<'_>, relocation: &Relocation) {
        let target = || self.program.bindings[self.id][relocation.index as usize];
        match relocation.meaning {
            Meaning::FunctionIndex if chunk.opcode_of(relocation) == Some(REF_FUNC) => {
                self.needs.references.push(target())
            }
            Meaning::GlobalIndex
                if chunk.opcode_of(relocation) == Some(GLOBAL_SET)
                    && !matches!(self.program.type_of(target()), Some(Type::Global(global)) if global.mutable) =>
            {
                self.error(relocation.index as usize, "is assigned to, but is a constant in this link");
            }
            _ => {}
        }
        if self.note(relocation) && matches!(relocation.meaning, Meaning::Address | Meaning::Slot) {
            if is_fixed_at_load(self.program, relocation, self.program.bindings[self.id][relocation.index as usize]) {
                let problem = format!("has no fixed address for relocation {}; compile with -fPIC", relocation.name());
                self.error(relocation.index as usize, &problem);
            } else {
                self.check_plain(relocation.index as usize);
            }
        }
    }

    /// The value of a thread-local symbol is its offset in a block, which is no address.
    fn check_plain(&mut self, index: usize) {
        let target = self.program.symbol(self.program.bindings[self.id][index]);
        if target.has(Flags::TLS) && target.is_defined() {
            let problem = "is thread-local where it is defined, so its address here is wrong";
            self.warn(index, problem, "declare it thread-local, and compile with -matomics");
        }
    }

    /// Says whether the loader must fix the segment.
    fn data(&mut self, chunk: &Chunk<'_>) -> bool {
        let program = self.program;
        let mut needs_fixing = false;
        for relocation in chunk.relocations {
            let is_first = self.note(&relocation);
            let Some(index) = relocation.symbol() else { continue };
            let target = program.bindings[self.id][index];
            if matches!(relocation.meaning, Meaning::Address | Meaning::Slot) {
                let holds_pointer =
                    relocation.field == Field::Word64 || (relocation.field == Field::Word32 && !program.is_64);
                if !is_fixed_at_load(program, &relocation, target) {
                    if is_first {
                        self.check_plain(index)
                    }
                } else if holds_pointer {
                    needs_fixing = true;
                } else {
                    self.error(
                        index,
                        &format!(
                            "is placed by the loader, and relocation {} cannot hold its address",
                            relocation.name()
                        ),
                    );
                }
            }
            if program.is_preemptible(program.symbol(target)) {
                match relocation.meaning {
                    Meaning::Address | Meaning::Slot => self.needs.got.push(target),
                    Meaning::Distance => self.error(index, "may be in another module, so no distance to it is known"),
                    _ => {}
                }
            }
        }
        needs_fixing
    }

    /// Says whether this is the first relocation of its meaning against its symbol.
    #[inline]
    fn note(&mut self, relocation: &Relocation) -> bool {
        let Some(index) = relocation.symbol() else {
            if !std::mem::replace(&mut self.types[relocation.index as usize], true) {
                self.needs.types.push(self.program.objects[self.id].types[relocation.index as usize]);
            }
            return false;
        };
        let (before, bit) = (self.seen[index], 1 << relocation.meaning as u8);
        self.seen[index] |= bit;
        if before == 0 && self.checks_symbols {
            self.check_defined(index, relocation.meaning);
        }
        if before & bit == 0 && relocation.meaning != Meaning::FunctionIndex {
            self.note_first(relocation, index);
        }
        before & bit == 0
    }

    fn note_first(&mut self, relocation: &Relocation, index: usize) {
        let program = self.program;
        let target = program.bindings[self.id][index];
        let symbol = program.symbol(target);
        let is_missing = !symbol.is_defined() && !program.options.relocatable;
        match relocation.meaning {
            Meaning::RelativeAddress | Meaning::RelativeSlot | Meaning::ThreadOffset if is_missing => {
                self.error(
                    index,
                    &format!("is undefined, and relocation {} needs it in this module", relocation.name()),
                );
            }
            Meaning::RelativeAddress if program.options.is_pic() && program.is_absolute(target) => {
                self.error(
                    index,
                    "has an absolute address, but is reached from `__memory_base`; do not declare it hidden",
                );
            }
            Meaning::Slot if !program.is_preemptible(symbol) => self.add_slot(index),
            Meaning::RelativeSlot => self.add_slot(index),
            Meaning::GlobalIndex if symbol.kind != Kind::Global => {
                self.needs.got.push(target);
                if symbol.kind == Kind::Function && !program.is_preemptible(symbol) {
                    self.add_slot(index);
                }
            }
            Meaning::ThreadOffset if symbol.is_defined() && !symbol.has(Flags::TLS) => {
                let options = program.options;
                if options.shared_memory {
                    self.error(index, &format!("is not thread-local, which relocation {} requires", relocation.name()));
                } else if !options.is_pic()
                    && !options.relocatable
                    && features::thread_local_user(program, self.live).is_some()
                {
                    // Its address serves as its offset only while `__tls_base` is the start of the memory.
                    let problem = "is not thread-local where it is defined, so its address here is wrong";
                    self.warn(index, problem, "define it thread-local, and compile that file with -matomics");
                }
            }
            _ => {}
        }
    }

    fn add_slot(&mut self, index: usize) {
        let target = self.program.bindings[self.id][index];
        let symbol = self.program.symbol(target);
        let is_pointer_known = symbol.is_defined() || symbol.has(Flags::CALLED | Flags::WEAK | Flags::UNRESOLVED);
        if self.program.options.is_pic() && !is_pointer_known {
            self.error(index, "is hidden, so its address cannot come from another module");
        }
        self.needs.slots.push(target);
    }

    fn check_defined(&mut self, index: usize, meaning: Meaning) {
        let target = self.program.bindings[self.id][index];
        if self.program.symbol(target).has(Flags::UNRESOLVED) {
            let user = self.program.sources.of_symbol(SymbolRef::new(self.id, index));
            self.needs.unresolved.push((target, user, meaning));
        } else if gc::is_discarded(self.program, target) {
            self.error(index, "is used outside its COMDAT group, which was discarded");
        }
    }

    fn error(&mut self, index: usize, problem: &str) {
        self.needs.findings.push(Diagnostic::error(self.about(index, problem)));
    }

    fn warn(&mut self, index: usize, problem: &str, advice: &str) {
        self.needs
            .findings
            .push(Diagnostic::warning(self.about(index, problem)).of_lint("thread-local-mismatch").note(advice));
    }

    fn about(&self, index: usize, problem: &str) -> String {
        let (program, symbol) = (self.program, SymbolRef::new(self.id, index));
        format!(
            "{}: `{}` {problem}",
            program.file_of_symbol(symbol),
            program.options.spell(program.symbol(symbol).name)
        )
    }
}

/// Whether each thread gets a copy of the segment, and fixes its own.
pub fn is_per_thread(program: &Program<'_>, segment: SegmentRef) -> bool {
    program.options.shared_memory && program.segment(segment).flags & Segment::TLS != 0
}

/// Whether a relocation has a value that depends on where modules are loaded.
pub fn is_fixed_at_load(program: &Program<'_>, relocation: &Relocation, target: SymbolRef) -> bool {
    matches!(relocation.meaning, Meaning::Address | Meaning::Slot)
        && (program.options.is_pic() || program.is_preemptible(program.symbol(target)))
}

fn report_unresolved(program: &Program<'_>, uses: &[(SymbolRef, ObjectId, Meaning)], diagnostics: &Diagnostics) {
    let mut users: IndexMap<SymbolRef, IndexSet<ObjectId, RandomState>, RandomState> = IndexMap::default();
    for &(target, user, _) in uses {
        users.entry(target).or_default().insert(user);
    }
    for (target, users) in users {
        let symbol = program.symbol(target);
        let name = if let Role::Trap { missing } = program.role(target) { missing } else { symbol.name };
        let message = format!("undefined symbol `{}`", program.options.spell(name));
        let has_stand_in = matches!(symbol.kind, Kind::Function | Kind::Data) || symbol.has(Flags::IMPORTABLE);
        let diagnostic = if has_stand_in {
            program.options.unresolved_diagnostic(message)
        } else {
            Some(Diagnostic::error(message))
        };
        let Some(mut diagnostic) = diagnostic else { continue };
        for &user in users.iter().take(LISTED_USERS) {
            diagnostic = diagnostic.note(format!("used by {}", program.objects[user].name));
        }
        if users.len() > LISTED_USERS {
            diagnostic = diagnostic.note(format!("and by {} more", users.len() - LISTED_USERS));
        }
        if symbol.kind == Kind::Function && program.options.unresolved == Unresolved::Error {
            diagnostic =
                diagnostic.note("if the host provides it, give it an `import_name` or pass --import-undefined");
        }
        diagnostics.report(diagnostic);
    }
}
