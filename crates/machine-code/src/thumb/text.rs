//! Thumb instructions in unified assembly language, without the `.w` and `.n` that choose a form.

use super::fields::special_name;
use super::{Indexing, Instruction, Op, Operand};
use crate::meaning::{Condition, Shift};
use crate::register::Register;

const CONDITIONS: [&str; 15] =
    ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", "al"];

fn name(register: Register) -> String {
    match register.number() {
        number if register.is_float() => format!("s{number}"),
        13 => "sp".into(),
        14 => "lr".into(),
        15 => "pc".into(),
        number => format!("r{number}"),
    }
}

fn braced(names: impl Iterator<Item = String>) -> String {
    format!("{{{}}}", names.collect::<Vec<_>>().join(", "))
}

impl Instruction {
    pub fn text(&self, address: u64) -> String {
        let row = self.row();
        let mut text = match row.spelling {
            _ if self.is_unknown() => return "<unknown>".into(),
            Some(spelling) => spelling.into(),
            None => format!("{:?}", self.op).to_lowercase(),
        };
        if let (Op::It, [Operand::Condition(first), Operand::Immediate(mask), ..]) = (self.op, self.operands) {
            let later = (mask.trailing_zeros() + 1..4).rev();
            text.extend(later.map(|bit| if mask >> bit & 1 == first as i32 & 1 { 't' } else { 'e' }));
        }
        if self.sets_flags && !matches!(self.op, Op::Cmp | Op::Cmn | Op::Tst | Op::Teq) {
            text.push('s');
        }
        if self.condition != Condition::Always {
            text += CONDITIONS[self.condition as usize];
        }
        let has_double = self.operands.iter().any(|operand| matches!(operand, Operand::Double(_)));
        text += &row.types.replace('?', if has_double { "f64" } else { "f32" });
        let shown = self.operands.iter().zip(row.fields).filter(|(_, field)| field.is_shown);
        for (position, (&operand, _)) in shown.enumerate() {
            text += if position == 0 { " " } else { ", " };
            text += &self.operand_text(operand, address);
        }
        text
    }

    fn operand_text(&self, operand: Operand, address: u64) -> String {
        match operand {
            Operand::None => String::new(),
            Operand::Register(register) => name(register),
            Operand::Double(number) => format!("d{number}"),
            Operand::Lane(half) => format!("d{}[{}]", half.number() / 2, half.number() % 2),
            Operand::Immediate(masks @ 1..4) if matches!(self.op, Op::Cpsie | Op::Cpsid) => {
                ["f", "i", "if"][masks as usize - 1].into()
            }
            Operand::Immediate(option @ 0..16) if option % 4 > 1 && matches!(self.op, Op::Dsb | Op::Dmb | Op::Isb) => {
                ["oshst", "osh", "nshst", "nsh", "ishst", "ish", "st", "sy"][(option / 4 * 2 + option % 2) as usize]
                    .into()
            }
            Operand::Immediate(value) => format!("#{value}"),
            Operand::FloatImmediate(bits) => {
                let exponent = i32::from(bits >> 4 & 7 ^ 4) - 3;
                let magnitude = f64::from(16 + (bits & 15)) / 16.0 * 2f64.powi(exponent);
                format!("#{:?}", if bits < 0x80 { magnitude } else { -magnitude })
            }
            Operand::Shifted { register, shift: Shift::RotateWithCarry, .. } => format!("{}, rrx", name(register)),
            Operand::Shifted { register, shift, amount } => {
                format!("{}, {} #{amount}", name(register), ["lsl", "lsr", "asr", "ror"][shift as usize])
            }
            Operand::FloatList { first, count, doubles: true } => {
                braced((first..first.saturating_add(count)).map(|number| format!("d{number}")))
            }
            Operand::List(_) | Operand::FloatList { .. } => braced(operand.registers().iter().map(name)),
            Operand::Address { base, offset, indexing } => match indexing {
                Indexing::Offset if offset == 0 => format!("[{}]", name(base)),
                Indexing::Offset => format!("[{}, #{offset}]", name(base)),
                Indexing::Before => format!("[{}, #{offset}]!", name(base)),
                Indexing::After => format!("[{}], #{offset}", name(base)),
            },
            Operand::Indexed { base, index, shift: 0 } => format!("[{}, {}]", name(base), name(index)),
            Operand::Indexed { base, index, shift } => format!("[{}, {}, lsl #{shift}]", name(base), name(index)),
            Operand::Base { register, writeback } => name(register) + if writeback { "!" } else { "" },
            Operand::Target(_) => format!("{:#x}", self.target(address).unwrap_or_default()),
            Operand::Label(distance) => format!("#{distance}"),
            Operand::Condition(condition) => CONDITIONS[condition as usize].into(),
            Operand::Special { number, mask } => {
                let parts = if number < 4 { ["", "_g", "_nzcvq", "_nzcvqg"][usize::from(mask % 4)] } else { "" };
                format!("{}{parts}", special_name(number).unwrap_or("?"))
            }
            Operand::FloatStatus => "fpscr".into(),
            Operand::Flags => "apsr_nzcv".into(),
            Operand::Coprocessor { number, opcode: None } => format!("p{number}"),
            Operand::Coprocessor { number, opcode: Some(opcode) } => format!("p{number}, #{opcode}"),
            Operand::CoprocessorRegister(number) => format!("c{number}"),
            Operand::CoprocessorRegisters { first, second, opcode } => format!("c{first}, c{second}, #{opcode}"),
        }
    }
}
