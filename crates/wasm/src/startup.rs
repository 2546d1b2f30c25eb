//! The code that the linker writes: constructors, initialising memory and thread-local data, load-time fixes, traps.

use wasm_encoder::{BlockType, Encode, InstructionSink, MemArg, MemArgTarget, ValType};

use crate::builtin::{Builtin, Role};
use crate::features::Features;
use crate::gc::{self, Live};
use crate::layout::Layout;
use crate::layout::memory::Memory;
use crate::object::{Flags, Kind, Symbol};
use crate::program::{Program, SymbolRef};
use crate::relocation::{Field, Meaning};
use crate::scan::{self, Needs, is_per_thread};

/// Makes live the builtins that the output turns out to need.
pub fn require(
    program: &Program<'_>,
    live: &mut Live,
    needs: &Needs<'_>,
    memory: &Memory<'_>,
    features: &Features<'_>,
) {
    use Builtin::*;
    let options = program.options;
    // A hidden function that is imported for its calls has a slot in this module's table too.
    let is_here = |it: &&Symbol<'_>| !program.is_preemptible(it) && (it.is_defined() || it.has(Flags::CALLED));
    let own_got = || needs.got.iter().map(|&it| program.symbol(it)).filter(is_here);
    let fixes = |per_thread| needs.fixed_at_load.iter().any(|&segment| is_per_thread(program, segment) == per_thread);
    let fixes_tls_globals = options.shared_memory && own_got().any(|symbol| symbol.has(Flags::TLS));
    let fixes_globals = options.is_pic()
        && !features.contains("extended-const")
        && own_got().any(|symbol| !(options.shared_memory && symbol.has(Flags::TLS)));
    // Without threads there is one block of thread-local data, but in a library only the loader knows where.
    let fixes_tls_base = options.is_pic() && !options.shared_memory && live.builtin(program, TlsBase);
    let required = [
        (FunctionTable, needs.slots.iter().any(|&function| !program.symbol(function).has(Flags::NULL))),
        (ApplyDataRelocations, fixes(false)),
        (ApplyTlsRelocations, fixes(true)),
        (ApplyGlobalRelocations, fixes_globals || fixes_tls_base),
        (ApplyGlobalTlsRelocations, fixes_tls_globals),
        (InitMemory, memory.needs_initialising),
        (InitMemoryFlag, memory.needs_initialising && options.shared_memory),
        (Start, memory.needs_initialising && (fixes_globals || fixes_tls_base)),
        (TlsBase, options.shared_memory && memory.needs_initialising),
    ];
    required
        .into_iter()
        .filter(|&(_, is_required)| is_required)
        .for_each(|(builtin, _)| live.add_builtin(program, builtin));
}

/// The function that runs when the module is instantiated.
pub fn start_function(layout: &Layout<'_>) -> Option<u32> {
    let candidates = [Builtin::Start, Builtin::ApplyGlobalRelocations, Builtin::InitMemory];
    candidates.into_iter().find_map(|builtin| layout.indices.builtin(layout.program, builtin))
}

/// An address or a table slot as a module computes it: a constant, added to a global if there is one.
#[derive(Clone, Copy)]
pub struct Sum {
    pub base: Option<Builtin>,
    pub constant: u64,
}

/// The address of a function or of data in this module.
pub fn address_of(layout: &Layout<'_>, reference: SymbolRef) -> Sum {
    let (program, symbol) = (layout.program, layout.program.symbol(reference));
    let if_pic = |base| program.options.is_pic().then_some(base);
    if symbol.kind == Kind::Function {
        let slot = layout.indices.slot(program, reference);
        return Sum { base: slot.and(if_pic(Builtin::TableBase)), constant: slot.unwrap_or(0).into() };
    }
    if !symbol.is_defined() {
        return Sum { base: None, constant: 0 };
    }
    let constant = layout.memory.value(program, reference);
    match layout.memory.tls().filter(|_| symbol.has(Flags::TLS)) {
        Some(_) if program.options.shared_memory => Sum { base: Some(Builtin::TlsBase), constant },
        Some((_, block)) => Sum { base: if_pic(Builtin::MemoryBase), constant: block.address + constant },
        None if program.is_absolute(reference) => Sum { base: None, constant },
        None => Sum { base: if_pic(Builtin::MemoryBase), constant },
    }
}

/// The body of a function of the linker's object.
pub fn body(layout: &Layout<'_>, function: SymbolRef) -> Vec<u8> {
    let mut code = Code { layout, bytes: vec![0] };
    match layout.program.role(function) {
        Role::Builtin(Builtin::CallConstructors) => code.call_constructors(),
        Role::Builtin(Builtin::InitMemory) => code.init_memory(),
        Role::Builtin(Builtin::InitTls) => code.init_tls(),
        Role::Builtin(Builtin::ApplyDataRelocations) => code.fix_data(false),
        Role::Builtin(Builtin::ApplyTlsRelocations) => code.fix_data(true),
        Role::Builtin(Builtin::ApplyGlobalRelocations) => code.fix_globals(false),
        Role::Builtin(Builtin::ApplyGlobalTlsRelocations) => code.fix_globals(true),
        Role::Builtin(Builtin::Start) => code.call_live([Builtin::ApplyGlobalRelocations, Builtin::InitMemory]),
        _ => _ = code.sink().unreachable(),
    }
    code.finish()
}

/// The body of a wrapper that runs an exported function as a whole program.
pub fn wrapper(layout: &Layout<'_>, function: SymbolRef) -> Vec<u8> {
    let mut code = Code { layout, bytes: vec![0] };
    code.call_live([Builtin::CallConstructors]);
    for parameter in 0..layout.program.signature(function).decode().params().len() {
        code.sink().local_get(parameter as u32);
    }
    [function].into_iter().chain(layout.program.call_destructors).for_each(|function| code.call(function));
    code.finish()
}

/// A constant expression.
pub fn initialiser(layout: &Layout<'_>, sum: Sum) -> Vec<u8> {
    let mut code = Code { layout, bytes: Vec::new() };
    match sum {
        Sum { base: Some(base), constant: 0 } => code.get(base),
        _ => code.push(sum),
    }
    code.finish()
}

struct Code<'l> {
    layout: &'l Layout<'l>,
    bytes: Vec<u8>,
}

const WORD: MemArg = MemArg { offset: 0, align: 2, target: MemArgTarget::Memory(0), ordering: None };

impl Code<'_> {
    fn sink(&mut self) -> InstructionSink<'_> {
        InstructionSink::new(&mut self.bytes)
    }

    fn finish(mut self) -> Vec<u8> {
        self.sink().end();
        self.bytes
    }

    fn index(&self, builtin: Builtin) -> u32 {
        self.layout.indices.builtin(self.layout.program, builtin).expect("`require` made it live")
    }

    fn get(&mut self, global: Builtin) {
        let index = self.index(global);
        self.sink().global_get(index);
    }

    fn set(&mut self, global: Builtin) {
        let index = self.index(global);
        self.sink().global_set(index);
    }

    fn constant(&mut self, value: u64) {
        if self.layout.program.is_64 {
            _ = self.sink().i64_const(value as i64)
        } else {
            _ = self.sink().i32_const(value as i32)
        }
    }

    fn add(&mut self) {
        if self.layout.program.is_64 { _ = self.sink().i64_add() } else { _ = self.sink().i32_add() }
    }

    fn push(&mut self, sum: Sum) {
        sum.base.inspect(|&base| self.get(base));
        self.constant(sum.constant);
        sum.base.inspect(|_| self.add());
    }

    /// Pushes the address of a place in this module's data.
    fn push_place(&mut self, address: u64, base: Builtin) {
        self.constant(address);
        if self.layout.program.options.is_pic() || base == Builtin::TlsBase {
            self.get(base);
            self.add();
        }
    }

    fn call(&mut self, function: SymbolRef) {
        let index = self.layout.indices.of(self.layout.program, function).expect("live functions have indices");
        self.sink().call(index);
    }

    fn call_live<const COUNT: usize>(&mut self, builtins: [Builtin; COUNT]) {
        let Layout { program, indices, .. } = self.layout;
        builtins
            .into_iter()
            .filter_map(|builtin| indices.builtin(program, builtin))
            .for_each(|index| _ = self.sink().call(index));
    }

    fn call_constructors(&mut self) {
        for (_, constructor) in gc::constructors(self.layout.program, self.layout.live) {
            self.call(constructor);
            self.layout.program.signature(constructor).decode().results().iter().for_each(|_| _ = self.sink().drop());
        }
    }

    /// With a shared memory, the first thread to arrive fills it while the others wait.
    /// The flag goes from 0 (untouched) through 1 (being filled) to 2 (ready).
    fn init_memory(&mut self) {
        let Layout { program, memory, .. } = self.layout;
        if !program.options.shared_memory {
            return self.fill_segments();
        }
        let is_pic = program.options.is_pic();
        let flag =
            |code: &mut Self| if is_pic { _ = code.sink().local_get(0) } else { code.constant(memory.init_flag) };
        if is_pic {
            // Two locals: the flag's address, and that of the thread-local block.
            self.bytes = vec![1, 2];
            if program.is_64 { ValType::I64 } else { ValType::I32 }.encode(&mut self.bytes);
            self.push(Sum { base: Some(Builtin::MemoryBase), constant: memory.init_flag });
            self.sink().local_set(0);
        }
        self.sink().block(BlockType::Empty).block(BlockType::Empty).block(BlockType::Empty);
        flag(self);
        self.sink().i32_const(0).i32_const(1).i32_atomic_rmw_cmpxchg(WORD).br_table([0, 1], 2).end();

        self.fill_segments();
        flag(self);
        self.sink().i32_const(2).i32_atomic_store(WORD);
        flag(self);
        self.sink().i32_const(-1).memory_atomic_notify(WORD).drop().br(1).end();

        flag(self);
        self.sink().i32_const(1).i64_const(-1).memory_atomic_wait32(WORD).drop().end();
        // Later threads copy the thread-local segment, so it stays.
        for (index, _) in
            (0..).zip(&memory.segments).filter(|(_, segment)| memory.is_in_file(segment) && !segment.is_tls())
        {
            self.sink().data_drop(index);
        }
    }

    fn fill_segments(&mut self) {
        let Layout { program, memory, .. } = self.layout;
        for (index, segment) in
            (0..).zip(&memory.segments).filter(|(_, it)| memory.is_filled_at_start(program.options, it))
        {
            self.push_place(segment.address, Builtin::MemoryBase);
            // The first thread uses the block that lies among the data.
            if segment.is_tls() && program.options.is_pic() {
                self.sink().local_tee(1);
                self.set(Builtin::TlsBase);
                self.sink().local_get(1);
            } else if segment.is_tls() {
                self.constant(segment.address);
                self.set(Builtin::TlsBase);
            }
            self.sink().i32_const(0);
            if memory.is_in_file(segment) {
                self.sink().i32_const(segment.size as i32).memory_init(0, index);
            } else {
                self.constant(segment.size);
                self.sink().memory_fill(0);
            }
        }
    }

    fn init_tls(&mut self) {
        if let Some((index, segment)) = self.layout.memory.tls() {
            self.sink().local_get(0);
            self.set(Builtin::TlsBase);
            self.sink().local_get(0).i32_const(0).i32_const(segment.size as i32).memory_init(0, index as u32);
        }
        self.call_live([Builtin::ApplyTlsRelocations, Builtin::ApplyGlobalTlsRelocations]);
    }

    /// Stores the pointers in data that depend on where modules were loaded.
    fn fix_data(&mut self, per_thread: bool) {
        let Layout { program, memory, indices, fixed_at_load, .. } = self.layout;
        let mut segments: Vec<_> =
            fixed_at_load.iter().copied().filter(|&it| is_per_thread(program, it) == per_thread).collect();
        segments.sort_by_key(|&segment| memory.address_in(segment, 0));
        for segment in segments {
            let chunk = &program.segment(segment).chunk;
            for relocation in chunk.relocations.filter(|it| it.meaning != Meaning::TypeIndex) {
                let target = program.bindings[segment.object][relocation.index as usize];
                if !scan::is_fixed_at_load(program, &relocation, target) {
                    continue;
                }
                let offset = relocation.offset - chunk.start;
                if per_thread {
                    self.push_place(memory.locate(segment, offset).1, Builtin::TlsBase);
                } else {
                    self.push_place(memory.address_in(segment, offset), Builtin::MemoryBase);
                }
                if let Some(global) = indices.got(target).filter(|_| program.is_preemptible(program.symbol(target))) {
                    self.sink().global_get(global);
                    if relocation.addend != 0 {
                        self.constant(relocation.addend as u64);
                        self.add();
                    }
                } else {
                    let sum = address_of(self.layout, target);
                    self.push(Sum { constant: sum.constant.wrapping_add_signed(relocation.addend), ..sum });
                }
                match relocation.field {
                    Field::Word64 if !program.is_64 => _ = self.sink().i64_extend_i32_u().i64_store(WORD),
                    Field::Word64 => _ = self.sink().i64_store(MemArg { align: 3, ..WORD }),
                    _ => _ = self.sink().i32_store(WORD),
                }
            }
        }
    }

    /// Sets the globals that hold addresses in this module.
    fn fix_globals(&mut self, per_thread: bool) {
        let Layout { program, indices, memory, .. } = self.layout;
        for &symbol in &indices.own_got {
            let sum = address_of(self.layout, symbol);
            if let (Some(base), Some(global)) = (sum.base, indices.got(symbol))
                && (base == Builtin::TlsBase) == per_thread
                && is_set_at_start(self.layout, sum)
            {
                self.push(sum);
                self.sink().global_set(global);
            }
        }
        if !program.options.shared_memory && self.layout.live.builtin(program, Builtin::TlsBase) {
            self.push(Sum {
                base: Some(Builtin::MemoryBase),
                constant: memory.tls().map_or(0, |(_, block)| block.address),
            });
            self.set(Builtin::TlsBase);
        }
    }
}

/// Whether a global with this value must be set by code, because no constant expression gives it.
pub fn is_set_at_start(layout: &Layout<'_>, sum: Sum) -> bool {
    sum.base.is_some_and(|base| base == Builtin::TlsBase || !layout.features.contains("extended-const"))
}
