//! RISC-V instructions in assembly language.

use super::Instruction;
use super::shapes::Field;
use crate::register::Register;

fn name(register: Register) -> String {
    match (register.is_float(), register.number()) {
        (false, number @ 0..5) => ["zero", "ra", "sp", "gp", "tp"][usize::from(number)].into(),
        (false, number @ 5..8) => format!("t{}", number - 5),
        (false, number @ 28..) => format!("t{}", number - 25),
        (true, number @ 0..8) => format!("ft{number}"),
        (true, number @ 28..) => format!("ft{}", number - 20),
        (is_float, number) => {
            let bank = if is_float { "f" } else { "" };
            match number {
                ..10 => format!("{bank}s{}", number - 8),
                10..18 => format!("{bank}a{}", number - 10),
                _ => format!("{bank}s{}", number - 16),
            }
        }
    }
}

fn fence_set(bits: i32) -> String {
    let set: String = "iorw".chars().zip([8, 4, 2, 1]).filter(|(_, bit)| bits & bit != 0).map(|pair| pair.0).collect();
    if set.is_empty() { "0".into() } else { set }
}

impl Instruction {
    pub fn text(&self, address: u64) -> String {
        let row = self.row();
        let mut text = row.mnemonic.to_owned();
        if row.shape.fields.iter().any(|field| matches!(field, Field::Ordering)) {
            text += ["", ".rl", ".aq", ".aqrl"][usize::from(self.modifier % 4)];
        }
        if !row.shape.syntax.is_empty() {
            text.push(' ');
        }
        text.extend(row.shape.syntax.chars().map(|letter| match letter {
            'd' => name(self.rd),
            's' => name(self.rs1),
            't' => name(self.rs2),
            'r' => name(self.rs3),
            'i' => self.immediate.to_string(),
            'u' => format!("{:#x}", self.immediate as u32 >> 12),
            'p' => format!("{:#x}", self.relative_to(address)),
            'f' => format!("{}, {}", fence_set(self.immediate >> 4), fence_set(self.immediate)),
            'm' => self.modifier.to_string(),
            'o' => ["rne", "rtz", "rdn", "rup", "rmm", "5", "6", "dyn"][usize::from(self.modifier % 8)].into(),
            'l' => match self.register_list().len() {
                1 => "{ra}".into(),
                2 => "{ra, s0}".into(),
                count => format!("{{ra, s0-s{}}}", count - 2),
            },
            punctuation => punctuation.into(),
        }));
        text
    }
}
