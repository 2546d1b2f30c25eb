//! Runs straight code on names in place of values, so that two orders of the same instructions can be compared.
//!
//! Equal computations get equal names. Accesses through pointers are kept as a sequence, each with what it could see of
//! the stack, so they must come in the same order. Accesses by the stack pointer go to a model of the stack.
//!
//! Two things are assumed. No pointer leads below the stack pointer. And no store through a pointer changes the slot from
//! which a function restores a register of its caller's.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use tsugi_machine_code::{
    Condition, Direction, Effect, Instruction, InstructionSet, MemoryAccess, Register, RegisterSet, Source,
};

/// Gives each sequence of numbers a name of its own. The lowest names are those of the registers' first values.
#[derive(Default)]
pub struct Names(HashMap<(u64, u64), u64>);

#[derive(Clone, Copy)]
pub enum Kind {
    Instruction = 1,
    Literal,
    Result,
    StackPointer,
    Byte,
    StackLoad,
    Access,
}

impl Names {
    pub fn of(&mut self, kind: Kind, parts: impl IntoIterator<Item = u64>) -> u64 {
        parts.into_iter().fold(u64::MAX - kind as u64, |name, part| self.then(name, part))
    }

    fn then(&mut self, name: u64, part: u64) -> u64 {
        let next = (Register::COUNT + self.0.len()) as u64;
        *self.0.entry((name, part)).or_insert(next)
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

#[derive(Clone, Copy)]
struct Value {
    name: u64,
    /// Its name if it is from the stack, and no pointer has changed it there.
    as_restored: u64,
    is_from_stack_pointer: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Byte {
    value: u64,
    index: i64,
    /// How many stores through pointers had come before it.
    epoch: u64,
    is_from_stack_pointer: bool,
}

/// The stack below where its pointer stood at first, or the rest.
#[derive(Default)]
struct Area {
    /// The stores through pointers that may have gone here.
    epoch: u64,
    /// What has been stored since a pointer could last have looked.
    unseen: Vec<i64>,
}

pub struct Machine {
    set: InstructionSet,
    registers: [Value; Register::COUNT],
    /// Of the stack pointer, from its first value.
    offset: i64,
    stack: BTreeMap<i64, Byte>,
    /// The old area, and the fresh one.
    areas: [Area; 2],
    /// Whether an address on the stack has been stored where a pointer can fetch it, and whether through a pointer.
    has_escaped: bool,
    has_scattered: bool,
    accesses: u64,
}

impl Machine {
    pub fn new(set: InstructionSet) -> Self {
        let first = |index: usize| {
            let (name, is_from_stack_pointer) = (index as u64, index == set.stack_pointer().index());
            Value { name, as_restored: name, is_from_stack_pointer }
        };
        let (registers, stack, areas) = (std::array::from_fn(first), BTreeMap::new(), Default::default());
        Self { set, registers, offset: 0, stack, areas, has_escaped: false, has_scattered: false, accesses: 0 }
    }

    /// `operation` names what the instruction does. It must move the stack pointer by a constant, if at all.
    pub fn run(&mut self, instruction: &Instruction, operation: u64, names: &mut Names) {
        let (pointer, change) = (self.set.stack_pointer(), instruction.stack_change(self.set).unwrap_or(0));
        match instruction.effect(0) {
            Effect::Memory(access) if self.is_to_slots(instruction, &access) => self.use_slots(&access, names),
            effect => self.compute(instruction, operation, effect, names),
        }
        if instruction.writes().contains(pointer) {
            self.offset += change;
            let name = if self.offset == 0 {
                pointer.index() as u64
            } else {
                names.of(Kind::StackPointer, [self.offset as u64])
            };
            self.registers[pointer.index()] = Value { name, as_restored: name, is_from_stack_pointer: true };
        }
    }

    /// Spoils a register, as a call does its link register.
    pub fn spoil(&mut self, register: Register) {
        self.registers[register.index()] =
            Value { name: u64::MAX, as_restored: u64::MAX, is_from_stack_pointer: false };
    }

    /// An interrupt may overwrite what is below the stack pointer.
    fn is_to_slots(&self, instruction: &Instruction, access: &MemoryAccess) -> bool {
        let pointer = self.set.stack_pointer();
        access.base == Source::Register(pointer)
            && access.index.is_none()
            && access.offset >= access.writeback.unwrap_or(0).min(0)
            && access.slots().next().is_some()
            && access.slots().all(|(register, _)| register != pointer)
            && instruction.condition() == Condition::Always
            && !instruction.is_in_it_block()
    }

    fn use_slots(&mut self, access: &MemoryAccess, names: &mut Names) {
        for (register, at) in access.slots() {
            let start = self.offset + i64::from(at);
            let addresses = start..start + i64::from(access.width);
            if access.direction == Direction::Load {
                let mut name = names
                    .of(Kind::StackLoad, [start as u64, u64::from(access.width) << 1 | u64::from(access.sign_extends)]);
                let mut is_from_stack_pointer = self.has_scattered;
                for (&address, byte) in self.stack.range(addresses.clone()) {
                    name = [address as u64, byte.value, byte.index as u64, byte.epoch]
                        .into_iter()
                        .fold(name, |name, part| names.then(name, part));
                    is_from_stack_pointer |= byte.is_from_stack_pointer;
                }
                let epochs = [start, addresses.end - 1].map(|address| self.areas[usize::from(address < 0)].epoch);
                let as_seen = names.of(Kind::Byte, [name, epochs[0], epochs[1]]);
                self.registers[register.index()] = Value { name: as_seen, as_restored: name, is_from_stack_pointer };
                continue;
            }
            let Value { name: value, is_from_stack_pointer, .. } = self.registers[register.index()];
            self.has_escaped |= is_from_stack_pointer && addresses.end > 0;
            for address in addresses {
                let area = &mut self.areas[usize::from(address < 0)];
                area.unseen.push(address);
                self.stack
                    .insert(address, Byte { value, index: address - start, epoch: area.epoch, is_from_stack_pointer });
            }
        }
    }

    fn compute(&mut self, instruction: &Instruction, operation: u64, effect: Effect, names: &mut Names) {
        let passed_on = instruction.passes_on();
        let inputs = (instruction.reads() - passed_on).iter().map(|register| self.registers[register.index()]);
        let (mut name, mut is_from_stack_pointer) = (names.of(Kind::Result, [operation]), false);
        for input in inputs {
            (name, is_from_stack_pointer) =
                (names.then(name, input.name), is_from_stack_pointer || input.is_from_stack_pointer);
        }
        if let Effect::Memory(access) = effect
            && !matches!(access.base, Source::Address(_))
        {
            let is_store = access.direction != Direction::Load;
            self.has_scattered |= is_from_stack_pointer && is_store;
            is_from_stack_pointer |= self.has_escaped || self.has_scattered;
            name = names.of(Kind::Access, [self.accesses, name]);
            for area in &mut self.areas[..1 + usize::from(is_from_stack_pointer)] {
                area.unseen.sort_unstable();
                area.unseen.dedup();
                for address in area.unseen.drain(..) {
                    let byte = self.stack[&address];
                    name = [address as u64, byte.value, byte.index as u64]
                        .into_iter()
                        .fold(name, |name, part| names.then(name, part));
                }
                area.epoch += u64::from(is_store);
            }
            self.accesses = name;
        }
        for register in instruction.writes().iter() {
            let kept = if passed_on.contains(register) { self.registers[register.index()].name } else { 0 };
            let name = names.of(Kind::Result, [name, register.index() as u64, kept]);
            // No flag can hold an address.
            let is_from_stack_pointer = is_from_stack_pointer && !RegisterSet::CONDITION_FLAGS.contains(register);
            self.registers[register.index()] = Value { name, as_restored: name, is_from_stack_pointer };
        }
    }

    /// The registers that may differ, if memory and the stack pointer are the same. `restored` go back to the caller.
    pub fn differences(&self, other: &Self, restored: RegisterSet) -> Option<RegisterSet> {
        let differs = |register: &Register| {
            let (one, other) = (self.registers[register.index()], other.registers[register.index()]);
            one.name != other.name && !(restored.contains(*register) && one.as_restored == other.as_restored)
        };
        let is_same = self.accesses == other.accesses && self.offset == other.offset && self.stack == other.stack;
        is_same.then(|| RegisterSet::ALL.iter().filter(differs).collect())
    }
}
