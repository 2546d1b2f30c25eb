//! Garbage collection: marks what the exports reach, on all threads. The result is a set, so order does not matter.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use foldhash::HashSet;
use rayon::Scope;
use rayon::prelude::*;

use crate::builtin::{Builtin, Role};
use crate::object::{Flags, Item, Origin};
use crate::program::{FunctionRef, ObjectId, PerObject, Program, SegmentRef, SymbolRef};
use crate::relocation::{Meaning, Relocations};

/// How many functions and segments a task with more than enough to do hands to another.
const BATCH: usize = 128;

pub struct Live(PerObject<Marks>);

struct Marks {
    /// Anything of the object is live, so its constructors run.
    object: AtomicBool,
    /// Symbols whose bindings have been reached. It saves looking into other objects again.
    followed: Vec<AtomicBool>,
    symbols: Vec<AtomicBool>,
    functions: Vec<AtomicBool>,
    segments: Vec<AtomicBool>,
    declarations: Vec<AtomicBool>,
}

impl Marks {
    #[inline]
    fn of(&self, item: Item) -> Option<&AtomicBool> {
        match item {
            Item::Function(index) => Some(&self.functions[index]),
            Item::Segment(index) => Some(&self.segments[index]),
            Item::Declaration(index) => Some(&self.declarations[index]),
            Item::Custom(_) | Item::None => None,
        }
    }
}

impl Live {
    pub fn function(&self, function: FunctionRef) -> bool {
        self.0[function.object].functions[function.index()].load(Relaxed)
    }

    pub fn segment(&self, segment: SegmentRef) -> bool {
        self.0[segment.object].segments[segment.index()].load(Relaxed)
    }

    pub fn declaration(&self, object: ObjectId, index: usize) -> bool {
        self.0[object].declarations[index].load(Relaxed)
    }

    pub fn item(&self, object: ObjectId, item: Item) -> bool {
        self.0[object].of(item).is_some_and(|mark| mark.load(Relaxed))
    }

    pub fn symbol(&self, program: &Program<'_>, symbol: SymbolRef) -> bool {
        self.mark_of(program, symbol).load(Relaxed)
    }

    pub fn builtin(&self, program: &Program<'_>, builtin: Builtin) -> bool {
        program.builtin(builtin).is_some_and(|symbol| self.symbol(program, symbol))
    }

    /// Adds a builtin that turns out to be needed. None has relocations to follow.
    pub fn add_builtin(&mut self, program: &Program<'_>, builtin: Builtin) {
        if let Some(symbol) = program.builtin(builtin) {
            self.mark_of(program, symbol).store(true, Relaxed);
        }
    }

    /// A symbol is live with the item that it stands for, whichever symbol reached that.
    #[inline]
    fn mark_of(&self, program: &Program<'_>, symbol: SymbolRef) -> &AtomicBool {
        let marks = &self.0[symbol.object];
        marks.of(program.symbol(symbol).item()).unwrap_or_else(|| &marks.symbols[symbol.index()])
    }
}

/// Sets a mark, and says whether it was clear. Two threads may both be told so, which only repeats a little work.
fn claim(mark: &AtomicBool) -> bool {
    let was_clear = !mark.load(Relaxed);
    if was_clear {
        mark.store(true, Relaxed);
    }
    was_clear
}

pub fn is_root(program: &Program<'_>, symbol: SymbolRef) -> bool {
    let symbol = program.symbol(symbol);
    symbol.has(Flags::NO_STRIP) || (program.is_exported(symbol) && !symbol.has(Flags::ON_DEMAND))
}

pub fn mark(program: &Program<'_>) -> Live {
    let unmarked = |count| std::iter::repeat_with(AtomicBool::default).take(count).collect();
    let mut live = Live(program.map(|_, object| Marks {
        object: AtomicBool::default(),
        followed: unmarked(object.symbols.len()),
        symbols: unmarked(object.symbols.len()),
        functions: unmarked(object.functions.len()),
        segments: unmarked(object.segments.len()),
        declarations: unmarked(object.declarations.len()),
    }));
    let marker = Marker { program, live: &live };
    rayon::scope(|scope| {
        let roots: Vec<_> =
            program.named.par_iter().with_min_len(4096).copied().filter(|&it| is_root(program, it)).collect();
        let mut pending = Vec::new();
        roots.into_iter().chain(program.call_destructors).for_each(|root| marker.reach(root, &mut pending));
        for (id, object) in program.objects.entries() {
            match object.origin {
                Origin::SharedLibrary => {}
                _ if !program.options.gc => scope.spawn(move |_| marker.keep_everything(id)),
                Origin::Object => marker.reach_object(id, &mut pending),
                Origin::Member => {}
            }
        }
        // Without collection all is marked, and there is nothing to find.
        if program.options.gc {
            marker.follow(scope, pending);
        }
    });
    let bases: &[_] =
        if program.options.is_pic() { &[Builtin::MemoryBase, Builtin::TableBase] } else { &[Builtin::StackPointer] };
    bases.iter().for_each(|&base| live.add_builtin(program, base));
    if program.options.is_pic() || !constructors(program, &live).is_empty() {
        live.add_builtin(program, Builtin::CallConstructors);
    }
    live
}

/// The live constructors in the order that they run, with their priorities.
pub fn constructors(program: &Program<'_>, live: &Live) -> Vec<(u32, SymbolRef)> {
    let mut all = Vec::new();
    for (id, object) in program.objects.entries() {
        let own = object.constructors.iter().map(|it| (it.priority, program.bindings[id][it.symbol_index as usize]));
        all.extend(own.filter(|&(_, symbol)| !is_discarded(program, symbol) && live.symbol(program, symbol)));
    }
    all.sort_by_key(|&(priority, _)| priority);
    all
}

/// A local symbol of a discarded COMDAT group has no counterpart in the group that was kept.
pub fn is_discarded(program: &Program<'_>, symbol: SymbolRef) -> bool {
    program.symbol(symbol).flags.contains(Flags::LOCAL | Flags::UNDEFINED)
}

/// `__start_NAME` and `__stop_NAME` are undefined after all when nothing of segment `NAME` is live.
pub fn undefine_empty_bounds(program: &mut Program<'_>, live: &Live) {
    if !program.roles.iter().any(|role| matches!(role, Role::SegmentStart(_) | Role::SegmentEnd(_))) {
        return;
    }
    let mut present = HashSet::default();
    for (id, object) in program.objects.entries() {
        let segments = object.segments.iter().enumerate();
        let named = segments.filter(|&(index, it)| it.group.is_none() && live.segment(SegmentRef::new(id, index)));
        present.extend(named.map(|(_, segment)| segment.name));
    }
    for (index, role) in program.roles.iter().enumerate() {
        if matches!(role, Role::SegmentStart(name) | Role::SegmentEnd(name) if !present.contains(name)) {
            let symbol = &mut program.objects[ObjectId::linker()].symbols[index];
            symbol.flags |= Flags::UNDEFINED;
            if !symbol.has(Flags::WEAK) {
                symbol.flags |= Flags::UNRESOLVED;
                program.unresolved.push(SymbolRef::new(ObjectId::linker(), index));
            }
        }
    }
}

/// Live items whose relocations have yet to be followed. [`Item::None`] stands for the object itself.
type Pending = Vec<(ObjectId, Item)>;

#[derive(Clone, Copy)]
struct Marker<'p> {
    program: &'p Program<'p>,
    live: &'p Live,
}

impl<'p> Marker<'p> {
    /// Nearly every load here misses the cache. Short loops over a whole wave let the CPU wait for many at once.
    fn follow(self, scope: &Scope<'p>, mut pending: Pending) {
        let (mut lists, mut targets, mut items) = (Vec::new(), Vec::new(), Vec::new());
        while !pending.is_empty() {
            let objects: Vec<_> = pending.extract_if(.., |(_, item)| *item == Item::None).collect();
            objects.into_iter().for_each(|(id, _)| self.reach_object(id, &mut pending));
            while pending.len() > 2 * BATCH {
                let shared = pending.split_off(pending.len() - BATCH);
                scope.spawn(move |scope| self.follow(scope, shared));
            }
            lists.extend(pending.drain(..).map(|(id, item)| (id, self.relocations(id, item))));
            lists.iter().for_each(|(_, relocations)| _ = black_box(relocations.0.first().copied()));
            for (id, relocations) in lists.drain(..) {
                for relocation in relocations {
                    targets.extend(relocation.symbol().map(|index| (SymbolRef::new(id, index), relocation.meaning)));
                }
            }
            targets.retain_mut(|(symbol, meaning)| {
                let is_new = *meaning == Meaning::Slot || claim(&self.live.0[symbol.object].followed[symbol.index()]);
                *symbol = self.program.bindings[symbol.object][symbol.index()];
                is_new
            });
            items.extend(
                targets.drain(..).map(|(symbol, meaning)| (symbol, meaning, self.program.symbol(symbol).flags)),
            );
            for (symbol, meaning, flags) in items.drain(..) {
                // The address of a missing weak function is null, and needs no trap.
                if meaning != Meaning::Slot || !flags.contains(Flags::NULL) {
                    self.reach(symbol, &mut pending);
                }
            }
        }
    }

    fn relocations(self, id: ObjectId, item: Item) -> Relocations<'p> {
        match item {
            Item::Function(index) => self.program.objects[id].functions[index].chunk.relocations,
            Item::Segment(index) => self.program.objects[id].segments[index].chunk.relocations,
            _ => Relocations::default(),
        }
    }

    #[inline]
    fn reach(self, symbol: SymbolRef, pending: &mut Pending) {
        let item = self.program.symbol(symbol).item();
        if claim(self.live.mark_of(self.program, symbol)) && item != Item::None {
            pending.push((symbol.object, item));
            if claim(&self.live.0[symbol.object].object) {
                pending.push((symbol.object, Item::None));
            }
        }
    }

    /// What an object keeps for its own sake.
    fn reach_object(self, id: ObjectId, pending: &mut Pending) {
        let (object, marks) = (&self.program.objects[id], &self.live.0[id]);
        marks.object.store(true, Relaxed);
        for constructor in &object.constructors {
            self.reach(self.program.bindings[id][constructor.symbol_index as usize], pending);
        }
        for &index in &object.retained {
            if !object.is_discarded(object.segments[index].comdat) && claim(&marks.segments[index]) {
                pending.push((id, Item::Segment(index)));
            }
        }
    }

    fn keep_everything(self, id: ObjectId) {
        let (object, marks) = (&self.program.objects[id], &self.live.0[id]);
        let is_linker = id == ObjectId::linker();
        for (symbol, &binding) in object.symbols.iter().zip(&self.program.bindings[id]) {
            if !(is_linker && symbol.has(Flags::ON_DEMAND)) {
                self.live.mark_of(self.program, binding).store(true, Relaxed);
            }
        }
        if !is_linker {
            for (function, mark) in object.functions.iter().zip(&marks.functions) {
                mark.store(!object.is_discarded(function.comdat), Relaxed);
            }
            // Discarded data takes room in wasm-ld's memory, and what follows it must get the same address here.
            for (segment, mark) in object.segments.iter().zip(&marks.segments) {
                mark.store(!(self.program.options.relocatable && object.is_discarded(segment.comdat)), Relaxed);
            }
            marks.declarations.iter().for_each(|mark| mark.store(true, Relaxed));
        }
    }
}
