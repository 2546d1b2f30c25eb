//! The program's instructions and functions.

use std::ops::Range;
use std::sync::OnceLock;

use hashbrown::HashSet;
use rayon::prelude::*;
use tsugi_machine_code::mapping::Mapping;
use tsugi_machine_code::{Direction, Effect, Flow, RegisterSet, Source};

use super::decode::{self, Operation};
use super::image::{Image, positions};
use super::roles::{self, Role};
use crate::program::{Cpu, ReferenceKind, SymbolKind};

pub struct Code {
    /// In the order of their addresses, as are the functions.
    pub operations: Vec<Operation>,
    pub functions: Vec<Routine>,
    pub has_exceptions: bool,
    /// Of the operations and of the functions, apart so that searches touch little memory.
    addresses: Vec<u64>,
    starts: Vec<u64>,
    /// Where jumps from other functions land.
    side_entrances: OnceLock<HashSet<u64>>,
}

#[derive(Debug)]
pub struct Routine {
    /// It ends where its symbol or its input section does, or where the next function starts.
    pub extent: Range<u64>,
    pub operations: Range<usize>,
    pub role: Role,
    pub may_return: bool,
    /// Compilers have conventions of their own for local functions, and so has Rust.
    pub keeps_to_the_abi: bool,
    /// A run of instructions that was moved out of its callers, and still works on their registers and frames.
    pub is_outlined: bool,
}

impl Code {
    pub fn new(image: &Image) -> Self {
        let mut starts = named_starts(image);
        let operations = decode_all(image, &starts);
        let addresses = operations.iter().map(|operation| operation.address).collect();
        let mut code = Self {
            operations,
            functions: Vec::new(),
            has_exceptions: false,
            addresses,
            starts: starts.clone(),
            side_entrances: OnceLock::new(),
        };
        code.functions = code.routines(image, &starts);
        let more = code.unnamed_starts(image);
        if !more.is_empty() {
            starts.extend(more);
            starts.sort_unstable();
            starts.dedup();
            code.functions = code.routines(image, &starts);
            code.starts = starts;
        }
        code.has_exceptions = code.functions.iter().any(|function| function.role == Role::Throws);
        code.find_returning();
        code
    }

    pub fn operation_at(&self, address: u64) -> Option<usize> {
        self.addresses.binary_search(&address).ok()
    }

    /// Quicker than [`Self::operation_at`] where the address is in the function.
    pub fn operation_near(&self, function: &Routine, address: u64) -> Option<usize> {
        if !function.extent.contains(&address) {
            return self.operation_at(address);
        }
        Some(function.operations.start + self.addresses[function.operations.clone()].binary_search(&address).ok()?)
    }

    pub fn function_at(&self, address: u64) -> Option<usize> {
        self.starts.binary_search(&address).ok()
    }

    pub fn function_around(&self, address: u64) -> Option<usize> {
        let index = self.starts.partition_point(|&start| start <= address).checked_sub(1)?;
        self.functions[index].extent.contains(&address).then_some(index)
    }

    /// Whether another function jumps to this address.
    pub fn is_side_entrance(&self, address: u64) -> bool {
        let find = || {
            let mut found = HashSet::new();
            for function in &self.functions {
                found.extend(self.operations_of(function).iter().filter_map(|operation| match operation.flow {
                    Flow::Jump { target } if !function.extent.contains(&target) => Some(target),
                    _ => None,
                }));
            }
            found
        };
        self.side_entrances.get_or_init(find).contains(&address)
    }

    pub fn operations_of(&self, function: &Routine) -> &[Operation] {
        &self.operations[function.operations.clone()]
    }

    fn routines(&self, image: &Image, starts: &[u64]) -> Vec<Routine> {
        let routine = |(index, &start): (usize, &u64)| {
            let symbols = image.symbols_at(start);
            let sizes = symbols.iter().filter(|it| it.kind == SymbolKind::Function && it.size > 0).map(|it| it.size);
            let piece_end = image.piece_at(start).map_or(start, |piece| image.pieces[piece].end);
            let limits = [sizes.max().map(|size| start.saturating_add(size)), starts.get(index + 1).copied()];
            let extent = start..limits.into_iter().flatten().fold(piece_end, u64::min);
            let operations = positions(&self.addresses, &extent, |&address| address);
            // A static function may well be called `free` and do something else.
            let roles = symbols.iter().map(|symbol| (roles::of(symbol.name), symbol));
            let mut roles =
                roles.filter(|(role, symbol)| *role != Role::Ordinary && (symbol.is_global || *role != Role::Frees));
            let is_outlined = symbols.iter().any(|symbol| roles::is_outlined(symbol.name))
                || breaks_the_convention(image, &self.operations[operations.clone()]);
            let role = roles.next().map_or(Role::Ordinary, |(role, _)| role);
            let keeps_to_the_abi = !is_outlined && symbols.iter().any(|it| it.is_global && !roles::is_of_rust(it.name));
            Routine {
                extent,
                operations,
                role,
                keeps_to_the_abi,
                may_return: false,
                is_outlined: is_outlined && role == Role::Ordinary,
            }
        };
        starts.iter().enumerate().map(routine).collect()
    }

    /// Code that has no function symbol, but is called, or has a label whose address is taken.
    fn unnamed_starts(&self, image: &Image) -> Vec<u64> {
        let is_in_sized_function = |address| {
            let around = self.function_around(address).map(|index| self.functions[index].extent.start);
            around.is_some_and(|start| start == address || image.symbols_at(start).iter().any(|symbol| symbol.size > 0))
        };
        let called = self.operations.iter().filter_map(|operation| match operation.flow {
            Flow::Call { target, .. } if target != operation.end() && !is_in_sized_function(target) => Some(target),
            _ => None,
        });
        let taken = image.references.iter().filter(|it| it.kind != ReferenceKind::Offset).filter_map(|reference| {
            let target = reference.target & !1;
            let is_start = match self.function_around(target) {
                Some(around) if self.functions[around].extent.start == target => false,
                Some(_) => reference.script_symbol.is_none() && !image.symbols_at(target).is_empty(),
                None => true,
            };
            is_start.then_some(target)
        });
        called.chain(taken).filter(|&start| self.operation_at(start).is_some()).collect()
    }

    /// A function may return if it has an instruction that could, or leads into a function that may.
    fn find_returning(&mut self) {
        let mut entered_from = vec![Vec::new(); self.functions.len()];
        let mut returning = Vec::new();
        for (index, function) in self.functions.iter().enumerate() {
            let operations = self.operations_of(function);
            let last = operations.iter().rev().find(|it| it.effect != Effect::Nothing || it.flow != Flow::Next);
            let runs_on = last.is_none_or(|last| last.falls_through() && !last.is_call() && !last.is_padding());
            let mut may_return = runs_on;
            for operation in operations {
                match operation.flow {
                    Flow::Jump { target } if function.extent.contains(&target) => {}
                    Flow::Jump { target } => match self.function_around(target) {
                        Some(other) => entered_from[other].push(index),
                        None => may_return = true,
                    },
                    Flow::Return | Flow::IndirectJump { .. } | Flow::ComputedJump | Flow::Unknown => may_return = true,
                    _ => {}
                }
            }
            returning.extend(
                (may_return || last.is_some_and(|last| last.is_call() && function.is_outlined)).then_some(index),
            );
        }
        while let Some(index) = returning.pop() {
            self.functions[index].may_return = true;
            returning.append(&mut entered_from[index]);
        }
    }
}

/// A batch at a time, so that the same memory holds each until it is appended.
fn decode_all(image: &Image, starts: &[u64]) -> Vec<Operation> {
    const BATCH: usize = 128;
    const MOST_RESERVED: u64 = 1 << 22;
    let starts_in = |piece: &Range<u64>| &starts[positions(starts, piece, |&start| start)];
    let has_code = |piece: &&Range<u64>| {
        let mappings = &image.mappings[positions(&image.mappings, piece, |&(address, _)| address)];
        !starts_in(piece).is_empty() || mappings.iter().any(|&(_, mapping)| mapping != Mapping::Data)
    };
    let pieces = Vec::from_iter(image.pieces.iter().filter(has_code));
    let bytes: u64 = pieces.iter().map(|piece| piece.end - piece.start).sum();
    let mut operations = Vec::with_capacity((bytes / 2).min(MOST_RESERVED) as usize);
    for batch in pieces.chunks(BATCH) {
        let decoded = batch.par_iter().with_min_len(8).map(|piece| decode::piece(image, piece, starts_in(piece)));
        decoded.collect::<Vec<_>>().into_iter().for_each(|piece| operations.extend(piece));
    }
    operations
}

fn named_starts(image: &Image) -> Vec<u64> {
    let functions = image.symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Function);
    let mut starts: Vec<_> = functions.map(|symbol| symbol.address).chain(image.entry).collect();
    starts.retain(|&start| !image.bytes_from(start).is_empty());
    starts.sort_unstable();
    starts.dedup();
    starts
}

/// Whether straight code without a frame does what no function may: uses a register that its caller did not pass, or
/// has its caller's frame for its own.
fn breaks_the_convention(image: &Image, operations: &[Operation]) -> bool {
    let abi = &image.abi;
    let mut defined: RegisterSet = abi.arguments.iter().chain(&abi.fixed).copied().collect();
    defined |= abi.link;
    if matches!(abi.cpu, Cpu::RiscV(_)) {
        defined |= tsugi_machine_code::riscv::GP;
    }
    let mut is_broken = false;
    for operation in operations {
        if operation.writes.contains(abi.stack_pointer) || operation.is_call() || operation.is_system {
            return false;
        }
        let is_argument_load = matches!(operation.effect, Effect::Memory(access)
            if access.direction == Direction::Load && access.base == Source::Register(abi.stack_pointer));
        is_broken |= !is_argument_load && operation.reads.integers().any(|register| !defined.contains(register));
        is_broken |= abi.callee_saved.iter().any(|&register| operation.writes.contains(register));
        defined |= operation.writes.integers().collect::<RegisterSet>();
        if operation.flow != Flow::Next {
            return is_broken && !operation.is_conditional();
        }
    }
    false
}
