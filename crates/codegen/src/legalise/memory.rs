//! Addresses, the stack, loads and stores, and block copies. No access is ever misaligned.

use tsugi_base::{Result, bail};

use super::{Legaliser, Words};
use crate::flow::BlockId;
use crate::ir::Signedness::{self, Signed, Unsigned};
use crate::ir::{Access, Type, TypeId, ValueId};
use crate::words::{Area, Base, Known, Op, Slot, Statement, Word, ZERO, is_small, split_constant};

/// An address, and what may be assumed of it.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: Word,
    pub alignment: u32,
    pub is_volatile: bool,
}

impl Place {
    pub fn aligned(address: Word) -> Self {
        Self { address, alignment: 4, is_volatile: false }
    }
}

/// The offset and size of each aligned access that covers `length` bytes from `start`.
pub fn pieces(start: u32, length: u32, alignment: u32) -> impl Iterator<Item = (u32, u32)> + Clone {
    let mut offset = start;
    std::iter::from_fn(move || {
        let size = 1 << (start + length - offset).checked_ilog2()?.min((alignment | offset | 4).trailing_zeros());
        offset += size;
        Some((offset - size, size))
    })
}

impl Legaliser<'_> {
    /// `getelementptr`. The constant part comes last, where a load or a store can take it in.
    pub(super) fn offset(&mut self, element: TypeId, base: ValueId, indices: &[ValueId]) -> Result<Word> {
        let (mut address, mut constant, mut ty) = (self.pointer(base)?, 0i32, element);
        for (position, &index) in indices.iter().enumerate() {
            let is_private = self.local_index(index).is_some_and(|local| self.locals[local].uses == 1);
            let mut index = self.word(index, Signed)?;
            match (self.types.kind(ty), index) {
                _ if position == 0 => {}
                (&Type::Array { element, .. }, _) => ty = element,
                (Type::Struct { .. }, Word::Constant(field)) => {
                    let (field, offset) = self.types.member(ty, field as u64)?;
                    (ty, constant) = (field, constant.wrapping_add(offset as i32));
                    continue;
                }
                _ => bail!("damaged bitcode: {} cannot be indexed so", self.types.name(ty)),
            }
            let stride = self.types.layout(ty)?.size as i32;
            if let Word::Constant(count) = index {
                (index, constant) = (ZERO, constant.wrapping_add(count.wrapping_mul(stride)));
            }
            if let Some((variable, Word::Constant(count))) = self.build.function.operands_of(Op::Add, index)
                && is_private
                && is_small(count.wrapping_mul(stride))
            {
                (index, constant) = (variable, constant.wrapping_add(count.wrapping_mul(stride)));
            }
            if index != ZERO {
                if let Some((start, Word::Constant(offset))) = self.build.function.operands_of(Op::Add, address)
                    && is_small(offset)
                {
                    (address, constant) = (start, constant.wrapping_add(offset));
                }
                let scaled = self.word_op(Op::Mul, index, Word::Constant(stride));
                address = self.build.op(Op::Add, address, scaled);
            }
        }
        Ok(self.build.op_constant(Op::Add, address, constant))
    }

    pub(super) fn alloca(&mut self, element: TypeId, count: ValueId, alignment: u32) -> Result<Word> {
        let (stride, count) = (self.types.layout(element)?.size, self.word(count, Unsigned)?);
        let mask = -(alignment.max(self.core.stack_alignment()) as i32);
        if let (Word::Constant(count), BlockId::ENTRY) = (count, self.block) {
            // A variable that wants more alignment than the stack has finds it inside a larger slot.
            let slack = alignment.saturating_sub(self.core.stack_alignment());
            let slot = self.stack_slot(
                stride.saturating_mul(count as u32).saturating_add(slack),
                alignment.min(self.core.stack_alignment()),
            );
            let last = self.build.op_constant(Op::Add, slot, slack as i32);
            return Ok(if slack == 0 { slot } else { self.build.op_constant(Op::And, last, mask) });
        }
        let size = self.word_op(Op::Mul, count, Word::Constant(stride as i32));
        let top = self.build.produce(Known::NOTHING, Statement::ReadStackTop);
        let lowered = self.build.op(Op::Sub, top, size);
        let address = self.build.op_constant(Op::And, lowered, mask);
        self.set_stack_top(address);
        Ok(address)
    }

    pub(super) fn set_stack_top(&mut self, address: Word) {
        self.build.function.facts.moves_stack = true;
        self.build.push(Statement::WriteStackTop(address));
    }

    pub(super) fn stack_slot(&mut self, size: u32, alignment: u32) -> Word {
        let slot = self.build.function.facts.slots.push(Slot { size, alignment });
        self.build.address(Base::Frame(Area::Local(slot)), 0)
    }

    /// Room for a value that is passed by reference.
    pub(super) fn temporary(&mut self, word_count: usize) -> Word {
        self.stack_slot(
            4 * word_count as u32,
            (4 * word_count as u32).next_power_of_two().min(self.core.stack_alignment()),
        )
    }

    pub(super) fn load(&mut self, access: Access, ty: TypeId, extension: Signedness) -> Result<Words> {
        let place = self.place(access)?;
        if access.atomic.is_some() {
            return self.atomic_load(access, ty, extension);
        }
        let mut words = Words::new();
        for (bits, start) in self.scalars(ty)? {
            let size = bits.div_ceil(8);
            for offset in (0..size).step_by(4) {
                let (first, length) = (start + offset, (size - offset).min(4));
                let word = pieces(first, length, place.alignment).fold(ZERO, |word, (offset, bytes)| {
                    let is_last = offset + bytes == first + length;
                    let piece = self.load_piece(place, offset, bytes, if is_last { extension } else { Unsigned });
                    let piece = self.build.op_constant(Op::Shl, piece, 8 * (offset - first) as i32);
                    self.build.op(Op::Or, word, piece)
                });
                words.push(word);
            }
        }
        Ok(words)
    }

    pub(super) fn store(&mut self, access: Access, value: ValueId) -> Result<()> {
        let (place, words, ty) = (self.place(access)?, self.words(value)?, self.source.value(value).ty);
        if access.atomic.is_some() {
            return self.atomic_store(access, value);
        }
        let mut rest = &words[..];
        for (bits, start) in self.scalars(ty)? {
            let scalar = rest.split_off(..bits.div_ceil(32) as usize).expect("a value has the words of its scalars");
            let size = bits.div_ceil(8);
            for (word, offset) in self.resize(scalar, bits, size * 8, Unsigned).into_iter().zip((0..size).step_by(4)) {
                let first = start + offset;
                for (offset, bytes) in pieces(first, (size - offset).min(4), place.alignment) {
                    let piece = self.build.op_constant(Op::Shr, word, 8 * (offset - first) as i32);
                    self.store_piece(place, offset, bytes, piece);
                }
            }
        }
        Ok(())
    }

    fn place(&mut self, access: Access) -> Result<Place> {
        Ok(Place {
            address: self.pointer(access.address)?,
            alignment: access.alignment,
            is_volatile: access.is_volatile,
        })
    }

    /// Splits a large offset, so that the fields at the far end of a large struct share its upper part.
    fn piece_address(&mut self, place: Place, offset: u32) -> Word {
        let address = self.build.op_constant(Op::Add, place.address, offset as i32);
        let Some((base, Word::Constant(offset))) = self.build.function.operands_of(Op::Add, address) else {
            return address;
        };
        let (high, low) = split_constant(offset);
        let near = self.build.op_constant(Op::Add, base, high << 12);
        self.build.op_constant(Op::Add, near, low)
    }

    pub(super) fn load_piece(&mut self, place: Place, offset: u32, bytes: u32, extension: Signedness) -> Word {
        let (address, is_volatile) = (self.piece_address(place, offset), place.is_volatile);
        let known = Known::extended(bytes * 8, extension);
        self.build.produce(known, |result| Statement::Load { result, bytes, extension, address, is_volatile })
    }

    pub(super) fn store_piece(&mut self, place: Place, offset: u32, bytes: u32, value: Word) {
        let address = self.piece_address(place, offset);
        let value = match self.build.function.operands_of(Op::And, value) {
            Some((whole, Word::Constant(mask))) if mask.trailing_ones() >= bytes * 8 => whole,
            _ => value,
        };
        self.build.push(Statement::Store { bytes, address, value });
    }

    pub(super) fn load_words(&mut self, address: Word, count: usize) -> Words {
        (0..count as u32).map(|index| self.load_piece(Place::aligned(address), 4 * index, 4, Signed)).collect()
    }

    pub(super) fn store_words(&mut self, address: Word, words: &[Word]) {
        (0..).zip(words).for_each(|(index, &word)| self.store_piece(Place::aligned(address), 4 * index, 4, word));
    }

    /// `memcpy` or `memmove`, in place if it takes no more than `max_pieces` loads.
    pub(super) fn copy(&mut self, name: &str, [to, from]: [Place; 2], length: Word, max_pieces: usize) {
        let Some(pieces) = short_run(length, to.alignment.min(from.alignment), max_pieces) else {
            self.library(name, &[&[to.address], &[from.address], &[length]], 0);
            return;
        };
        // Ranges that may overlap are read whole before any is written.
        for batch in pieces.chunks(if name == "memmove" { max_pieces } else { 2 }) {
            let values: Words =
                batch.iter().map(|&(offset, bytes)| self.load_piece(from, offset, bytes, Unsigned)).collect();
            batch.iter().zip(values).for_each(|(&(offset, bytes), value)| self.store_piece(to, offset, bytes, value));
        }
    }

    pub(super) fn fill(&mut self, to: Place, byte: Word, length: Word, max_pieces: usize) {
        let Some(pieces) = short_run(length, to.alignment, max_pieces) else {
            self.library("memset", &[&[to.address], &[byte], &[length]], 0);
            return;
        };
        let [half, whole] = [0x0101, 0x0101_0101].map(|ones| self.word_op(Op::Mul, byte, Word::Constant(ones)));
        for (offset, bytes) in pieces {
            self.store_piece(
                to,
                offset,
                bytes,
                if bytes == 4 || matches!(byte, Word::Constant(_)) {
                    whole
                } else if bytes == 2 {
                    half
                } else {
                    byte
                },
            );
        }
    }
}

fn short_run(length: Word, alignment: u32, max_pieces: usize) -> Option<Vec<(u32, u32)>> {
    let Word::Constant(length @ 0..) = length else { return None };
    Some(pieces(0, length as u32, alignment).take(max_pieces + 1).collect::<Vec<_>>())
        .filter(|pieces| pieces.len() <= max_pieces)
}
