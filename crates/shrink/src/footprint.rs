//! What an instruction touches, as sets of bits, to tell quickly whether two may change places.
//!
//! Accesses through pointers keep their order, since any of them may be to a device. Accesses to the stack by the stack
//! pointer may pass each other, and two kinds may also pass pointers: those to room that was made a moment ago, while no
//! pointer to it exists, and the loads that restore the caller's registers.

use std::ops::BitOr;

use tsugi_machine_code::{
    Condition, Direction, Effect, Instruction, InstructionSet, MemoryAccess, Placed, Register, RegisterSet, Source,
};

/// Bits 0 to 31 are the integer registers, and the four flags follow.
const FLAGS_SHIFT: usize = 32;
const OTHER_REGISTERS: u128 = 1 << 36;
const POINTER_ORDER: u128 = 1 << 37;
const ANY_STACK_STORE: u128 = 1 << 38;
/// Each word of the stack has one of 32 bits here, which it shares with distant words.
const OLD_SLOTS: u128 = (u32::MAX as u128) << 64;
const FRESH_SLOTS: u128 = (u32::MAX as u128) << 96;

#[derive(Clone, Copy, Default)]
pub struct Footprint {
    writes: u128,
    /// What it reads, and what it writes for others to read. Two writes that nothing reads may change places.
    needs: u128,
}

fn bits(registers: RegisterSet) -> u128 {
    let (all, flags) = (registers.bits(), (registers & RegisterSet::CONDITION_FLAGS).bits());
    let others = if all >> 32 == flags >> 32 { 0 } else { OTHER_REGISTERS };
    u128::from(all as u32) | flags >> Register::NEGATIVE.index() << FLAGS_SHIFT | others
}

impl Footprint {
    /// Nothing passes it.
    pub const BARRIER: Self = Self { writes: u128::MAX, needs: u128::MAX };

    pub fn clobbering(register: Register) -> Self {
        Self { writes: bits(register.into()), needs: 0 }
    }

    pub fn is_barrier(self) -> bool {
        self.needs == u128::MAX
    }

    pub fn conflicts_with(self, other: Self) -> bool {
        self.is_barrier() || other.is_barrier() || (self.writes & other.needs) | (self.needs & other.writes) != 0
    }
}

impl BitOr for Footprint {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { writes: self.writes | other.writes, needs: self.needs | other.needs }
    }
}

/// What is known of the stack on the way through a basic block.
pub struct Stack {
    /// Of the stack pointer, from where it stood at the start of the stretch.
    pub offset: i64,
    /// Whether a pointer into the stack may have been made.
    is_exposed: bool,
    /// The same for anywhere in the function. A device may then write there, and a variable be volatile.
    is_ever_exposed: bool,
}

/// An unconditional access at a fixed distance from the stack pointer, which does not store that pointer.
pub fn stack_access(instruction: &Instruction, set: InstructionSet) -> Option<MemoryAccess> {
    let (Effect::Memory(access), pointer) = (instruction.effect(0), set.stack_pointer()) else { return None };
    let is_above_pointer = access.offset >= access.writeback.unwrap_or(0).min(0);
    let is_plain = access.base == Source::Register(pointer) && access.index.is_none() && is_above_pointer;
    let has_slots = access.slots().next().is_some() && access.slots().all(|(register, _)| register != pointer);
    (is_plain && has_slots && instruction.condition() == Condition::Always && !instruction.is_in_it_block())
        .then_some(access)
}

/// Whether an instruction may make a pointer into the stack.
pub fn exposes_stack(placed: &Placed, set: InstructionSet) -> bool {
    placed.reads.contains(set.stack_pointer())
        && stack_access(&placed.instruction, set).is_none()
        && (placed.stack_change(set).is_none_or(|change| change == 0)
            || matches!(placed.instruction.effect(0), Effect::Memory(_)))
}

impl Stack {
    pub fn new(is_ever_exposed: bool) -> Self {
        Self { offset: 0, is_exposed: false, is_ever_exposed }
    }

    /// `live` is what is needed after the instruction.
    pub fn pass(&mut self, placed: &Placed, set: InstructionSet, live: RegisterSet, restores: bool) -> Footprint {
        let instruction = &placed.instruction;
        let (reads, writes) = (placed.reads - instruction.passes_on(), placed.writes);
        let unread = RegisterSet::CONDITION_FLAGS - live;
        let mut own = Footprint { writes: bits(writes), needs: bits(reads | (writes - unread)) };
        let change = placed.stack_change(set);
        if let Some(access) = reads.contains(set.stack_pointer()).then(|| stack_access(instruction, set)).flatten() {
            let start = self.offset + i64::from(access.offset);
            let slot = |word: i64| 1u128 << (word.rem_euclid(32) + if word < 0 { 96 } else { 64 });
            let slots = (start >> 2..=(start + i64::from(access.size()) - 1) >> 2).map(slot).fold(0, u128::bitor);
            own.needs |= if restores { ANY_STACK_STORE } else { slots };
            if self.is_ever_exposed && !restores && access.direction == Direction::Load {
                own.needs |= POINTER_ORDER;
            }
            own.writes |= if access.direction == Direction::Load { 0 } else { slots | ANY_STACK_STORE };
        } else {
            self.is_exposed |= exposes_stack(placed, set);
            if let Effect::Memory(access) = instruction.effect(0)
                && !matches!(access.base, Source::Address(_))
            {
                let slots = if self.is_exposed { OLD_SLOTS | FRESH_SLOTS } else { OLD_SLOTS };
                own.needs |= slots | POINTER_ORDER;
                own.writes |= POINTER_ORDER | if access.direction == Direction::Load { 0 } else { slots };
            }
        }
        self.offset += change.unwrap_or(0);
        own
    }
}
