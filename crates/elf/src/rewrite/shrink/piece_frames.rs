//! `.debug_frame` for shared pieces, so that a debugger finds the caller from inside one.
//!
//! A piece that is called has a frame of its own. It starts with the stack pointer as it finds it, and the caller's
//! description, which still holds as at the start of the run, does the rest. A tail is jumped to, so it is the end of
//! its owner's frame, whoever that is. It is described backwards, from the return that leaves nothing on the stack.
//!
//! No exception passes through a piece: a call in one has become its last jump, so no return address lies there.

use std::collections::BTreeMap;

use tsugi_machine_code::{Direction, Effect, Instruction, InstructionSet, MemoryAccess, Register, RegisterSet, Source};
use tsugi_shrink::SharedPiece;

const DW_CFA_ADVANCE_LOC: u8 = 0x40;
const DW_CFA_SAME_VALUE: u8 = 0x08;
const DW_CFA_REGISTER: u8 = 0x09;
const DW_CFA_DEF_CFA: u8 = 0x0c;
const DW_CFA_OFFSET_EXTENDED_SF: u8 = 0x11;
const DW_CFA_DEF_CFA_OFFSET_SF: u8 = 0x13;

/// What holds ahead of an instruction.
#[derive(Clone, Default)]
struct Row {
    /// How far the stack pointer is below the frame's start. An epilogue that is called takes it above.
    depth: i64,
    /// Where each of the caller's registers is kept, unless it is in itself.
    saved: BTreeMap<Register, Home>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Home {
    /// So far below the frame's start.
    Stack(i64),
    /// Thumb-1 pops `lr` and the high registers by way of low ones.
    In(Register),
}

/// The little-endian section, in which the caller is to relocate some fields.
#[derive(Default)]
pub struct DebugFrame {
    pub bytes: Vec<u8>,
    /// For each piece.
    pub fields: Vec<Fields>,
    /// By the register that holds the return address.
    cies: BTreeMap<Register, u64>,
}

pub struct Fields {
    /// Four bytes here get the offset `cie` of this section, and the piece's address follows them.
    pub cie_pointer: u64,
    pub cie: u64,
}

fn stack_access(instruction: &Instruction, set: InstructionSet) -> Option<MemoryAccess> {
    let Effect::Memory(access) = instruction.effect(0) else { return None };
    (access.base == Source::Register(set.stack_pointer()) && access.index.is_none()).then_some(access)
}

/// The integer registers that a caller expects back.
fn preserved(set: InstructionSet) -> RegisterSet {
    RegisterSet::integers(if set == InstructionSet::Thumb { 0x4ff0 } else { 0xffc_0302 })
}

/// The integer registers that are moved whole, each with its distance from the stack pointer before the instruction.
/// Popping Thumb's `pc` counts as restoring `lr`.
fn slots(instruction: &Instruction, set: InstructionSet, direction: Direction) -> Vec<(Register, i64)> {
    let width = if let InstructionSet::RiscV(isa) = set { isa.xlen.bytes() } else { 4 };
    let access = stack_access(instruction, set).filter(|access| (access.direction, access.width) == (direction, width));
    let slots = access.into_iter().flat_map(|access| access.slots());
    let is_pc = |register| set == InstructionSet::Thumb && register == tsugi_machine_code::thumb::PC;
    slots.map(|(register, at)| (if is_pc(register) { set.link_register() } else { register }, at.into())).collect()
}

fn rows_from_entry(instructions: &[Instruction], set: InstructionSet) -> Vec<Row> {
    let (mut row, mut intact) = (Row::default(), preserved(set));
    let step = |instruction: &Instruction| {
        let before = row.clone();
        for (register, at) in slots(instruction, set, Direction::Store) {
            if intact.contains(register) {
                row.saved.entry(register).or_insert(Home::Stack(row.depth - at));
            }
        }
        row.depth -= instruction.stack_change(set).unwrap_or(0);
        intact = intact - instruction.writes();
        before
    };
    instructions.iter().map(step).collect()
}

fn rows_to_return(instructions: &[Instruction], set: InstructionSet) -> Vec<Row> {
    let mut row = Row::default();
    let step = |instruction: &Instruction| {
        row.depth += instruction.stack_change(set).unwrap_or(0);
        let loads = slots(instruction, set, Direction::Load).into_iter();
        let mut sources: Vec<_> = loads.map(|(to, at)| (to, Home::Stack(row.depth - at))).collect();
        if let Effect::Move { to, from: Source::Register(from) } = instruction.effect(0) {
            sources.push((to, Home::In(from)));
        }
        let stores = slots(instruction, set, Direction::Store);
        for register in preserved(set).iter() {
            let home = row.saved.remove(&register).unwrap_or(Home::In(register));
            let loaded = sources.iter().find(|source| Home::In(source.0) == home).map(|source| source.1);
            let stored = stores.iter().find(|store| Home::Stack(row.depth - store.1) == home);
            let earlier = loaded.or(stored.map(|store| Home::In(store.0))).unwrap_or(home);
            row.saved.extend((earlier != Home::In(register)).then_some((register, earlier)));
        }
        row.clone()
    };
    let mut rows: Vec<Row> = instructions.iter().rev().map(step).collect();
    rows.reverse();
    rows
}

impl DebugFrame {
    /// `beyond` is what a tail's owners still run behind its exit.
    pub fn add(&mut self, piece: &SharedPiece, bytes: &[u8], beyond: &[Instruction], address_size: usize) {
        let set = piece.set;
        let mut instructions: Vec<Instruction> = set.decode(bytes, 0).map(|decoded| decoded.1).collect();
        let own = instructions.len();
        instructions.extend(beyond);
        let rows =
            if piece.link.is_some() { rows_from_entry(&instructions, set) } else { rows_to_return(&instructions, set) };
        let link = piece.link.unwrap_or(set.link_register());
        let cie = self.cie(link, set, address_size);
        self.fields.push(Fields { cie_pointer: self.bytes.len() as u64 + 4, cie });
        let mut body = vec![0; 4 + address_size];
        body.extend(&(bytes.len() as u64).to_le_bytes()[..address_size]);
        let mut last = &Row::default();
        for (position, row) in rows[..own].iter().enumerate() {
            let before = position.checked_sub(1).map(|before| instructions[before].length() as u8);
            body.extend(before.map(|length| DW_CFA_ADVANCE_LOC | length));
            write_changes(&mut body, last, row);
            last = row;
        }
        self.record(body, address_size);
    }

    fn cie(&mut self, link: Register, set: InstructionSet, address_size: usize) -> u64 {
        /// The id and version 1, no augmentation, and code counted in bytes and data in bytes downwards.
        const HEAD: [u8; 8] = [0xff, 0xff, 0xff, 0xff, 1, 0, 1, 0x7f];
        if !self.cies.contains_key(&link) {
            self.cies.insert(link, self.bytes.len() as u64);
            let rest = [link.number(), DW_CFA_DEF_CFA, set.stack_pointer().number(), 0];
            self.record([&HEAD[..], &rest].concat(), address_size);
        }
        self.cies[&link]
    }

    fn record(&mut self, mut body: Vec<u8>, alignment: usize) {
        body.resize((body.len() + 4).next_multiple_of(alignment) - 4, 0);
        self.bytes.extend((body.len() as u32).to_le_bytes().into_iter().chain(body));
    }
}

fn write_changes(out: &mut Vec<u8>, last: &Row, row: &Row) {
    if row.depth != last.depth {
        out.push(DW_CFA_DEF_CFA_OFFSET_SF);
        write_signed(out, -row.depth);
    }
    for (register, &home) in row.saved.iter().filter(|&(register, home)| last.saved.get(register) != Some(home)) {
        match home {
            Home::Stack(below) => {
                out.extend([DW_CFA_OFFSET_EXTENDED_SF, register.number()]);
                write_signed(out, below);
            }
            Home::In(other) => out.extend([DW_CFA_REGISTER, register.number(), other.number()]),
        }
    }
    for register in last.saved.keys().filter(|register| !row.saved.contains_key(register)) {
        out.extend([DW_CFA_SAME_VALUE, register.number()]);
    }
}

/// In LEB128.
fn write_signed(out: &mut Vec<u8>, mut value: i64) {
    while !(-64..64).contains(&value) {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8 & 0x7f);
}
