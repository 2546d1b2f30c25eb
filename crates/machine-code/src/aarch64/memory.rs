//! Loads and stores.

use super::{Summary, Word, ZERO, source};
use crate::meaning::{Direction, Effect, MemoryAccess, Shift, Source, Transfer};
use crate::register::{Register, RegisterSet};

pub fn summarise(word: Word, address: u64) -> Option<Summary> {
    match word.field(28, 2) {
        0 if word.bit(26) => structures(word),
        0 if !word.bit(24) => Some(exclusive(word)),
        1 if !word.bit(24) => literal(word, address),
        1 if !word.bit(21) && !word.bit(26) && word.field(10, 2) == 0 => {
            single(word, |access| Some(MemoryAccess { offset: word.signed(12, 9), ..access }))
        }
        2 => pair(word),
        3 => register(word),
        _ => None,
    }
}

fn access(word: Word, is_load: bool, width: u32, transfer: Transfer) -> MemoryAccess {
    MemoryAccess {
        direction: if is_load { Direction::Load } else { Direction::Store },
        base: Source::Register(word.register_or_sp(5)),
        index: None,
        offset: 0,
        width: width as u8,
        sign_extends: false,
        transfer,
        writeback: None,
    }
}

fn summary(access: MemoryAccess) -> Summary {
    let of = |source| match source {
        Some(Source::Register(register) | Source::Shifted { register, .. }) => register.into(),
        _ => RegisterSet::EMPTY,
    };
    let transferred = access.slots().map(|(register, _)| register).collect::<RegisterSet>() - ZERO;
    let (mut reads, mut writes) = (of(Some(access.base)) | of(access.index), of(access.writeback.map(|_| access.base)));
    *(if access.direction == Direction::Load { &mut writes } else { &mut reads }) |= transferred;
    Summary { reads, writes, ..Summary::other(&[], &[]).with(Effect::Memory(access)) }
}

fn transferred(word: Word, lowest: u32) -> Register {
    if word.bit(26) { word.vector(lowest) } else { word.register(lowest) }
}

fn literal(word: Word, address: u64) -> Option<Summary> {
    let (width, sign_extends) = match (word.bit(26), word.field(30, 2)) {
        (false, 3) => return Some(Summary::other(&[], &[])),
        (false, 2) => (4, true),
        (true, 3) => return None,
        (_, size) => (4 << size, false),
    };
    let load = access(word, true, width, Transfer::One(transferred(word, 0)));
    Some(summary(MemoryAccess { base: Source::Address(word.target(address, 5, 19)), sign_extends, ..load }))
}

fn pair(word: Word) -> Option<Summary> {
    let (width, sign_extends) = match (word.bit(26), word.field(30, 2)) {
        (true, size @ 0..3) => (4 << size, false),
        (false, 0) => (4, false),
        (false, 1) if word.bit(22) => (4, true),
        (false, 2) => (8, false),
        _ => return None,
    };
    let plain = access(word, word.bit(22), width, Transfer::Pair(transferred(word, 0), transferred(word, 10)));
    Some(summary(indexed(MemoryAccess { sign_extends, ..plain }, word.field(23, 2), word.signed(15, 7) * width as i32)))
}

/// Mode 1 adds the offset to the base afterwards, and mode 3 before.
fn indexed(access: MemoryAccess, mode: u32, offset: i32) -> MemoryAccess {
    MemoryAccess { offset: if mode == 1 { 0 } else { offset }, writeback: (mode % 2 == 1).then_some(offset), ..access }
}

fn register(word: Word) -> Option<Summary> {
    match (word.bit(24), word.bit(21), word.field(10, 2)) {
        (true, ..) => {
            single(word, |it| Some(MemoryAccess { offset: word.field(10, 12) as i32 * i32::from(it.width), ..it }))
        }
        (_, false, mode) => single(word, |access| Some(indexed(access, mode, word.signed(12, 9)))),
        (_, _, 2) => {
            let summary = single(word, |access| {
                let (register, amount) = (word.register(16), access.width.ilog2() as u8);
                let scaled = Source::Shifted { register, shift: Shift::Left, amount };
                let index = if word.bit(12) && amount > 0 && register != ZERO { scaled } else { source(register) };
                word.bit(14).then_some(MemoryAccess { index: Some(index), ..access })
            });
            Some(Summary { detail: word.extension(), ..summary? })
        }
        (_, _, 0) if !word.bit(26) => atomic(word),
        _ => None,
    }
}

fn single(word: Word, addressed: impl Fn(MemoryAccess) -> Option<MemoryAccess>) -> Option<Summary> {
    let (size, operation) = (word.field(30, 2), word.field(22, 2));
    let (is_load, width, sign_extends) = match (word.bit(26), operation) {
        (_, 0 | 1) => (operation == 1, 1 << size, false),
        (true, _) if size == 0 => (operation == 3, 16, false),
        (true, _) => return None,
        (false, _) => (true, 1 << size, true),
    };
    let access =
        addressed(MemoryAccess { sign_extends, ..access(word, is_load, width, Transfer::One(transferred(word, 0))) })?;
    let is_prefetch = sign_extends && size == 3;
    if is_prefetch { access.writeback.is_none().then(|| Summary::other(&[], &[])) } else { Some(summary(access)) }
}

fn update(word: Word, width: u32, stored: Transfer, results: RegisterSet) -> Summary {
    let summary = summary(MemoryAccess { direction: Direction::Update, ..access(word, false, width, stored) });
    Summary { writes: results - ZERO, ..summary }
}

fn atomic(word: Word) -> Option<Summary> {
    let (width, result) = (1 << word.field(30, 2), word.register(0));
    match word.field(12, 4) {
        0..=8 => Some(update(word, width, Transfer::One(word.register(16)), result.into())),
        12 => Some(summary(access(word, true, width, Transfer::One(result)))),
        _ => None,
    }
}

fn exclusive(word: Word) -> Summary {
    let (width, is_load, status) = (1 << word.field(30, 2), word.bit(22), word.register(16));
    let (one, two) = (Transfer::One(word.register(0)), Transfer::Pair(word.register(0), word.register(10)));
    match (word.bit(23), word.bit(21)) {
        (true, false) => summary(access(word, is_load, width, one)),
        (true, true) => update(word, width, one, status.into()),
        // `casp` names pairs by their first registers.
        (false, true) if !word.bit(31) => {
            let next = |lowest| Word(word.field(lowest, 5) | 1).register(0);
            update(word, width * 4, Transfer::Pair(word.register(0), next(0)), RegisterSet::from(status) | next(16))
        }
        (false, is_pair) if is_load => summary(access(word, true, width, if is_pair { two } else { one })),
        (false, is_pair) => update(word, width, if is_pair { two } else { one }, status.into()),
    }
}

/// `ld1` to `st4`. The first register stands for the whole list.
fn structures(word: Word) -> Option<Summary> {
    let bytes = if word.bit(24) {
        let element = match word.field(14, 2) {
            3 => 1 << word.field(10, 2),
            2 => 4 << word.field(10, 1),
            scale => 1 << scale,
        };
        element * (word.field(13, 1) * 2 + word.field(21, 1) + 1)
    } else {
        let registers = match word.field(12, 4) {
            0 | 2 => 4,
            4 | 6 => 3,
            8 | 10 => 2,
            7 => 1,
            _ => return None,
        };
        registers * (8 << word.field(30, 1))
    };
    let plain = access(word, word.bit(22), bytes, Transfer::One(word.vector(0)));
    match (word.bit(31), word.bit(23), word.register(16)) {
        (true, ..) => None,
        (_, false, _) => Some(summary(plain)),
        (_, true, ZERO) => Some(summary(MemoryAccess { writeback: Some(bytes as i32), ..plain })),
        // The base moves by a register, which the effect does not explain.
        (_, true, step) => {
            let summary = summary(plain);
            Some(Summary { reads: summary.reads | step, writes: summary.writes | word.register_or_sp(5), ..summary })
        }
    }
}
