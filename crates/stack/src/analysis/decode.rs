//! The instructions of all CPUs in one form.

use std::ops::Range;

use tsugi_machine_code::aarch64::{self, Detail};
use tsugi_machine_code::mapping::Mapping;
use tsugi_machine_code::{
    Condition, Effect, Flow, Instruction, InstructionSet, Operator, Register, RegisterSet, Source, riscv, thumb,
};

use super::image::{Image, positions};
use crate::program::{Cpu, SymbolKind};

#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    pub effect: Effect,
    pub detail: Detail,
    /// Only Thumb's IT blocks need to know which; elsewhere any but `Always` may stand for another.
    pub condition: Condition,
    pub is_in_it_block: bool,
    pub is_it: bool,
    pub is_system: bool,
    /// It belongs to Armv8-M's security extension.
    pub is_of_secure_code: bool,
    /// Its result is no part of any address that went in, as with a count of bits.
    pub makes_a_number: bool,
    /// It divides. Multiplying the result again aligns an address.
    pub is_division: bool,
    pub has_reference: bool,
    pub reads: Registers,
    pub writes: Registers,
}

/// The integer registers, and two bits for all the floating-point registers and for the flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    integers: u32,
    pub has_floats: bool,
    pub has_flags: bool,
}

impl Registers {
    fn of(set: RegisterSet) -> Self {
        Self {
            integers: (set & RegisterSet::integers(u32::MAX)).iter().fold(0, |mask, it| mask | 1 << it.number()),
            has_floats: !(set & RegisterSet::FLOATS).is_empty(),
            has_flags: !(set & RegisterSet::CONDITION_FLAGS).is_empty(),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.integers |= other.integers;
    }

    pub fn contains(self, register: Register) -> bool {
        register.is_integer() && self.integers >> register.number() & 1 == 1
    }

    pub fn integers(self) -> impl Iterator<Item = Register> {
        RegisterSet::integers(self.integers).iter()
    }
}

impl Operation {
    pub fn end(&self) -> u64 {
        self.address.wrapping_add(self.length.into())
    }

    pub fn is_conditional(&self) -> bool {
        self.condition != Condition::Always
    }

    pub fn is_call(&self) -> bool {
        matches!(self.flow, Flow::Call { .. } | Flow::IndirectCall { .. })
    }

    pub fn falls_through(&self) -> bool {
        let goes_on = matches!(self.flow, Flow::Next | Flow::SystemCall | Flow::Breakpoint | Flow::Unknown);
        goes_on || self.is_call() || self.is_conditional()
    }

    /// What assemblers and compilers put where control does not come.
    pub fn is_padding(&self) -> bool {
        let idles = match self.effect {
            Effect::Move { to, from } => from == Source::Register(to),
            effect => effect == Effect::Nothing,
        };
        (idles && self.flow == Flow::Next) || matches!(self.flow, Flow::Trap | Flow::Breakpoint)
    }
}

/// The code of one input section. `starts` are those of its functions.
pub fn piece(image: &Image, piece: &Range<u64>, starts: &[u64]) -> Vec<Operation> {
    let native = if image.abi.cpu == Cpu::Thumb { Mapping::Thumb } else { Mapping::Code { isa: None } };
    let objects = image.symbols_in(piece).iter().filter(|symbol| symbol.kind == SymbolKind::Object);
    // At one address, the last mark counts.
    let mut marks: Vec<_> = objects.map(|symbol| (symbol.address, Some(Mapping::Data))).collect();
    marks.extend(starts.iter().map(|&start| (start, None)));
    let mappings = &image.mappings[positions(&image.mappings, piece, |&(address, _)| address)];
    marks.extend(mappings.iter().map(|&(address, mapping)| (address, Some(mapping))));
    marks.sort_by_key(|&(address, _)| address);

    let mut operations = Vec::with_capacity((piece.end - piece.start).min(1 << 16) as usize / 2);
    let (mut cpu, mut last_code) = (image.abi.cpu, native);
    for (index, &(start, mark)) in marks.iter().enumerate() {
        let mapping = mark.unwrap_or(last_code);
        last_code = if mapping == Mapping::Data { last_code } else { mapping };
        if let (Mapping::Code { isa: Some(text) }, Cpu::RiscV(isa)) = (mapping, &mut cpu) {
            isa.extensions = riscv::Isa::parse(text).map_or(isa.extensions, |named| named.extensions);
        }
        let end = marks.get(index + 1).map_or(piece.end, |&(address, _)| address);
        let bytes = image.bytes_from(start);
        if std::mem::discriminant(&mapping) == std::mem::discriminant(&native) {
            run(cpu, &bytes[..bytes.len().min((end - start) as usize)], start, &mut operations);
        }
    }
    let mut places = image.references[image.references_in(piece)].iter().map(|reference| reference.place).peekable();
    for operation in &mut operations {
        while places.next_if(|&place| place < operation.address).is_some() {}
        operation.has_reference = places.peek() == Some(&operation.address);
    }
    operations
}

/// `ldr.w pc, [pc, #-0]` is Thumb-2's long veneer. The decoder takes only what it can encode again, and so no minus zero.
const LOAD_PC_MINUS_ZERO: [u8; 4] = [0x5f, 0xf8, 0x00, 0xf0];
const LOAD_PC_PLUS_ZERO: [u8; 4] = [0xdf, 0xf8, 0x00, 0xf0];

fn run(cpu: Cpu, bytes: &[u8], start: u64, operations: &mut Vec<Operation>) {
    let set = match cpu {
        Cpu::Thumb => InstructionSet::Thumb,
        Cpu::RiscV(isa) => InstructionSet::RiscV(widest(isa)),
        Cpu::AArch64 => {
            let words = bytes.as_chunks().0.iter().zip((start..).step_by(4));
            return operations.extend(words.map(|(&word, address)| of_aarch64(u32::from_le_bytes(word), address)));
        }
    };
    for (address, instruction) in set.decode(bytes, start) {
        let is_veneer = cpu == Cpu::Thumb
            && !instruction.is_in_it_block()
            && bytes[(address - start) as usize..].starts_with(&LOAD_PC_MINUS_ZERO);
        let equivalent = is_veneer.then(|| set.decode(&LOAD_PC_PLUS_ZERO, address).next()).flatten();
        let mut operation = of_instruction(&equivalent.map_or(instruction, |(_, other)| other), address);
        if let Some(previous) = operations.last().filter(|previous| previous.end() == address) {
            join_far_call(previous, &mut operation, cpu);
        }
        operations.push(operation);
    }
}

/// Assembly often uses more than its file claims, so only the choice between Zcd and Zcmp is heeded.
fn widest(isa: riscv::Isa) -> riscv::Isa {
    use riscv::Extensions;
    let all = riscv::Isa::general(isa.xlen).extensions;
    let extensions =
        if isa.extensions.contains(Extensions::ZCD) { all } else { (all - Extensions::ZCD) | Extensions::ZCMP };
    riscv::Isa { extensions, ..isa }
}

/// RISC-V's `auipc` and `jalr` are one direct call.
fn join_far_call(previous: &Operation, operation: &mut Operation, cpu: Cpu) {
    let (Cpu::RiscV(isa), Effect::Move { to, from: Source::Address(upper) }) = (cpu, previous.effect) else { return };
    let target = |offset: i32| upper.wrapping_add_signed(offset.into()) & u64::MAX >> (64 - 8 * isa.xlen.bytes());
    operation.flow = match operation.flow {
        Flow::IndirectCall { register, offset, link } if register == to => Flow::Call { target: target(offset), link },
        Flow::IndirectJump { register, offset } if register == to => Flow::Jump { target: target(offset) },
        flow => flow,
    };
}

/// Clang aligns a frame with `bfc`.
fn cleared_bits(instruction: &Instruction) -> Option<Effect> {
    use thumb::Operand::{Immediate, Register};
    let Instruction::Thumb(it) = instruction else { return None };
    let (thumb::Op::Bfc, [Register(to), Immediate(lowest), Immediate(width), _]) = (it.op(), it.operands) else {
        return None;
    };
    let mask = Source::Constant(((1 << width) - 1) << lowest);
    Some(Effect::Compute { to, operator: Operator::AndNot, left: Source::Register(to), right: mask })
}

fn of_instruction(instruction: &Instruction, address: u64) -> Operation {
    let effect = cleared_bits(instruction).unwrap_or_else(|| instruction.effect(address));
    let (is_it, is_division, makes_a_number) = match instruction {
        Instruction::Thumb(it) => {
            use thumb::Op::*;
            (it.op() == It, matches!(it.op(), Udiv | Sdiv), matches!(it.op(), Umull | Smull | Clz | Rbit))
        }
        Instruction::RiscV(it) => {
            use riscv::Op::*;
            (
                false,
                matches!(it.op(), Div | Divu),
                matches!(it.op(), Rem | Remu | Mulh | Mulhu | Slt | Sltu | Slti | Sltiu),
            )
        }
    };
    let is_other = effect == Effect::Other;
    Operation {
        address,
        length: instruction.length() as u8,
        flow: instruction.flow(address),
        effect,
        detail: Detail::None,
        condition: instruction.condition(),
        is_in_it_block: instruction.is_in_it_block(),
        is_it,
        is_system: is_other && instruction.is_system(),
        is_of_secure_code: matches!(instruction, Instruction::Thumb(it) if matches!(it.op(), thumb::Op::Sg | thumb::Op::Bxns | thumb::Op::Blxns)),
        makes_a_number,
        is_division,
        has_reference: false,
        reads: Registers::of(instruction.reads()),
        writes: Registers::of(instruction.writes()),
    }
}

fn of_aarch64(word: u32, address: u64) -> Operation {
    let summary = aarch64::summarise(word, address);
    Operation {
        address,
        length: 4,
        flow: summary.flow,
        effect: summary.effect,
        detail: summary.detail,
        condition: if summary.is_conditional { Condition::Equal } else { Condition::Always },
        is_in_it_block: false,
        is_it: false,
        is_system: summary.is_system,
        is_of_secure_code: false,
        makes_a_number: false,
        is_division: false,
        has_reference: false,
        reads: Registers::of(summary.reads),
        writes: Registers::of(summary.writes),
    }
}
