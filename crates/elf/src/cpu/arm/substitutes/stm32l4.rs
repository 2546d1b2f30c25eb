//! STM32L4 erratum 629360: a burst that reads more than eight words from external memory may return rubbish. The
//! substitute for a long `LDM` or `VLDM` loads the same registers in shorter bursts.

use std::ops::Range;

use super::{Finding, Substitute};
use crate::cpu::arm::relocate::load_thumb;
use crate::format::load;

const LONGEST_BURST: u32 = 8;
const SP: u32 = 13;
const PC: u32 = 15;
const LDMIA: u32 = 0xe890_0000;
const LDMDB: u32 = 0xe910_0000;
const VLDMIA: u32 = 0xec90_0a00;
const VLDMDB: u32 = 0xed10_0a00;
const WRITE_BACK: u32 = 1 << 21;
const DOUBLE: u32 = 1 << 8;

/// Finds the loads of more than `longest` words.
pub fn find(code: &[u8], run: Range<usize>, longest: u32) -> Vec<Finding> {
    let (code, mut at, mut findings) = (&code[..run.end], run.start, Vec::new());
    // How many instructions of an IT block are still to come.
    let mut conditional = 0u32;
    while let Ok(first) = load(code, at, 2) {
        let is_wide = first >= 0xe800;
        if is_wide
            && let Ok(instruction) = load_thumb(code, at)
            && words_loaded(instruction) > longest
        {
            findings.push((
                at as u64,
                match conditional {
                    0 | 1 => substitute(instruction).ok_or("its list of registers is not valid"),
                    _ => Err("only the last instruction of an IT block can be a branch; compile with -mrestrict-it"),
                },
            ));
        }
        let starts_block = first & 0xff00 == 0xbf00 && first & 0xf != 0;
        conditional = if starts_block { 4 - first.trailing_zeros() } else { conditional.saturating_sub(1) };
        at += if is_wide { 4 } else { 2 };
    }
    findings
}

fn is_integer_load(instruction: u32) -> bool {
    matches!(instruction & 0xffd0_2000, LDMIA | LDMDB)
}

fn words_loaded(instruction: u32) -> u32 {
    match instruction & 0xff90_0e00 {
        _ if is_integer_load(instruction) => (instruction & 0xffff).count_ones(),
        VLDMIA => instruction & 0xff,
        VLDMDB if instruction & WRITE_BACK != 0 => instruction & 0xff,
        _ => 0,
    }
}

#[derive(Default)]
struct Code(Vec<u8>);

impl Code {
    fn narrow(&mut self, instruction: u32) {
        self.0.extend((instruction as u16).to_le_bytes());
    }

    fn wide(&mut self, instruction: u32) {
        [instruction >> 16, instruction].into_iter().for_each(|half| self.narrow(half));
    }

    fn copy(&mut self, to: u32, from: u32) {
        if to != from {
            self.narrow(0x4600 | (to & 8) << 4 | from << 3 | to & 7);
        }
    }

    fn subtract_words(&mut self, to: u32, from: u32, words: u32) {
        self.wide(0xf1a0_0000 | from << 16 | to << 8 | (4 * words));
    }

    /// Two bursts. Only the first must move the base on.
    fn load_twice(&mut self, opcode: u32, base: u32, [first, second]: [u32; 2], write_back: u32) {
        self.wide(opcode | WRITE_BACK | base << 16 | first);
        self.wide(opcode | write_back | base << 16 | second);
    }
}

fn substitute(instruction: u32) -> Option<Substitute> {
    let (mut code, is_integer) = (Code::default(), is_integer_load(instruction));
    match is_integer {
        _ if words_loaded(instruction) <= LONGEST_BURST => code.wide(instruction),
        true => split_integer_load(instruction, &mut code)?,
        false => split_float_load(instruction, &mut code)?,
    }
    let way_back = (!is_integer || instruction & 1 << PC == 0).then_some(code.0.len());
    way_back.into_iter().for_each(|_| code.wide(0));
    // GNU ld gives each substitute the room of the longest, and fills the rest with UDF.
    if !code.0.len().is_multiple_of(4) {
        code.narrow(0xde00);
    }
    while code.0.len() < if is_integer { 16 } else { 24 } {
        code.wide(0xf7f0_a000);
    }
    Some(Substitute { code: code.0, way_back, shared_name: None })
}

/// If the base must stay as it is, a register of the second burst walks in its place.
fn split_integer_load(instruction: u32, code: &mut Code) -> Option<()> {
    let (base, write_back, list) = (instruction >> 16 & 0xf, instruction & WRITE_BACK, instruction & 0xffff);
    let (low, high) = (list & 0x7f, list & !0x7f);
    if base == PC || list >> 14 == 3 || (write_back != 0 && list & 1 << base != 0) {
        return None;
    }
    let one_of = |burst: u32| if burst & 1 << base != 0 { base } else { burst.trailing_zeros() };
    let opcode = instruction & 0xffd0_0000;
    if opcode == LDMDB && list & 1 << PC != 0 {
        // The program counter must be loaded last, so these go upwards from the lowest address.
        let (walker, lowered) = (one_of(high), if write_back != 0 { base } else { one_of(high) });
        code.subtract_words(lowered, base, list.count_ones());
        code.copy(walker, lowered);
        code.load_twice(LDMIA, walker, [low, high], 0);
    } else {
        let bursts = if opcode == LDMIA { [low, high] } else { [high, low] };
        let walker = if write_back != 0 { base } else { one_of(bursts[1]) };
        code.copy(walker, base);
        code.load_twice(opcode, walker, bursts, write_back);
    }
    Some(())
}

fn split_float_load(instruction: u32, code: &mut Code) -> Option<()> {
    let (base, words, is_double) = (instruction >> 16 & 0xf, instruction & 0xff, instruction & DOUBLE != 0);
    let (four, one) = (instruction >> 12 & 0xf, instruction >> 22 & 1);
    // Counted in words, as the single-precision registers are.
    let first = if is_double { 2 * (one << 4 | four) } else { four << 1 | one };
    if base == PC || words > 33 {
        return None;
    }
    let bursts = (0..words).step_by(LONGEST_BURST as usize).map(|done| {
        let word = first + done;
        let (four, one) = if is_double { ((word / 2) & 0xf, word >> 5 & 1) } else { (word >> 1 & 0xf, word & 1) };
        instruction & 0xff90_0f00 | WRITE_BACK | one << 22 | four << 12 | LONGEST_BURST.min(words - done)
    });
    let mut bursts: Vec<u32> = bursts.collect();
    if instruction & 0xff90_0e00 == VLDMDB {
        bursts.reverse();
    }
    let load_from = |code: &mut Code, base: u32| bursts.iter().for_each(|burst| code.wide(burst | base << 16));
    if instruction & WRITE_BACK != 0 {
        load_from(code, base);
    } else if base == SP {
        // An interrupt would overwrite what a raised stack pointer has passed: push {r0}; add r0, sp, #4; and pop {r0}
        [0xb401, 0xa801].into_iter().for_each(|instruction| code.narrow(instruction));
        load_from(code, 0);
        code.narrow(0xbc01);
    } else {
        load_from(code, base);
        code.subtract_words(base, base, words);
    }
    Some(())
}
