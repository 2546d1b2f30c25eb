//! LLVM's bitstream container: nested blocks of records, each a code and a list of numbers.
//!
//! Every length is checked against what remains of its block before anything is allocated for it.

use tsugi_base::{Error, Result};

use crate::bail_damaged;
use crate::damage::{damaged, located};

const MAX_ABBREVIATION_FIELDS: u64 = 256;

#[derive(Clone, Copy)]
enum Field {
    Literal(u64),
    Fixed(u32),
    Variable(u32),
    Char6,
    Array,
    Blob,
}

type Abbreviation = Vec<Field>;

/// The abbreviations that every block of some kind starts with.
#[derive(Default)]
pub struct BlockInfo(Vec<(u64, Vec<Abbreviation>)>);

/// Where a block lies. Its parent has already stepped over it, so it may be read later, elsewhere, or never.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub id: u64,
    /// The file, up to the end of the block.
    bytes: &'a [u8],
    start: usize,
    code_width: u32,
}

pub enum Entry<'a> {
    Record(u64),
    Block(Block<'a>),
}

pub struct Reader<'a, 'b> {
    block: Block<'a>,
    /// In bits.
    position: usize,
    entry_position: usize,
    inherited: &'b [Abbreviation],
    abbreviations: Vec<Abbreviation>,
    /// The fields of the latest record.
    pub fields: Vec<u64>,
    pub blob: &'a [u8],
}

/// The blocks that follow the magic number.
pub fn top_level(bytes: &[u8]) -> Result<Vec<Block<'_>>> {
    let mut reader = Reader::new(Block { id: u64::MAX, bytes, start: 32, code_width: 2 }, &[]);
    let mut blocks = Vec::new();
    // Archives pad their members, so a few stray bytes may follow the last block.
    while reader.remaining() >= 64 {
        reader.entry_position = reader.position;
        let block = reader.bits(2).and_then(|code| match code {
            1 => reader.step_over_block(),
            _ => bail_damaged!("a block should start here"),
        });
        blocks.push(block.map_err(|error| reader.locate(error))?);
    }
    Ok(blocks)
}

impl<'a> Block<'a> {
    /// Calls `visit` for each record and each nested block. An error gains the place of the entry that caused it.
    pub fn read<'b>(
        self,
        info: &'b BlockInfo,
        mut visit: impl FnMut(Entry<'a>, &Reader<'a, 'b>) -> Result<()>,
    ) -> Result<()> {
        let inherited = info.0.iter().find(|entry| entry.0 == self.id).map_or(&[][..], |entry| &entry.1);
        let mut reader = Reader::new(self, inherited);
        while let Some(entry) = reader.next().map_err(|error| reader.locate(error))? {
            visit(entry, &reader).map_err(|error| reader.locate(error))?;
        }
        Ok(())
    }

    /// Reads the records of a block whose nested blocks do not matter.
    pub fn records(self, info: &BlockInfo, mut visit: impl FnMut(u64, Fields, &'a [u8]) -> Result<()>) -> Result<()> {
        self.read(info, |entry, reader| match entry {
            Entry::Record(code) => visit(code, Fields(&reader.fields), reader.blob),
            Entry::Block(_) => Ok(()),
        })
    }

    pub fn read_as_block_info(self) -> Result<BlockInfo> {
        const SET_BLOCK: u64 = 1;
        let mut info = BlockInfo::default();
        let mut reader = Reader::new(self, &[]);
        loop {
            let entry = reader.next().map_err(|error| reader.locate(error))?;
            if let Some((_, abbreviations)) = info.0.last_mut() {
                abbreviations.append(&mut reader.abbreviations);
            }
            match (entry, reader.fields.first()) {
                (None, _) => return Ok(info),
                (Some(Entry::Record(SET_BLOCK)), Some(&id)) => info.0.push((id, Vec::new())),
                _ => {}
            }
        }
    }
}

impl<'a, 'b> Reader<'a, 'b> {
    fn new(block: Block<'a>, inherited: &'b [Abbreviation]) -> Self {
        let position = block.start;
        Self { block, position, entry_position: position, inherited, abbreviations: vec![], fields: vec![], blob: &[] }
    }

    fn locate(&self, error: Error) -> Error {
        located(error, self.entry_position / 8)
    }

    fn next(&mut self) -> Result<Option<Entry<'a>>> {
        loop {
            self.entry_position = self.position;
            self.fields.clear();
            self.blob = &[];
            match self.bits(self.block.code_width)? {
                0 if self.remaining() >= 32 => bail_damaged!("a block ends before its stated length"),
                0 => return Ok(None),
                1 => return Ok(Some(Entry::Block(self.step_over_block()?))),
                2 => self.define_abbreviation()?,
                3 => {
                    let code = self.variable(6)?;
                    for _ in 0..self.length()? {
                        let field = self.variable(6)?;
                        self.fields.push(field);
                    }
                    return Ok(Some(Entry::Record(code)));
                }
                number => {
                    let (index, own) = (number as usize - 4, std::mem::take(&mut self.abbreviations));
                    let Some(abbreviation) = self.inherited.iter().chain(&own).nth(index) else {
                        bail_damaged!("abbreviation {number} is not defined");
                    };
                    let code = self.abbreviated_record(abbreviation)?;
                    self.abbreviations = own;
                    return Ok(Some(Entry::Record(code)));
                }
            }
        }
    }

    fn step_over_block(&mut self) -> Result<Block<'a>> {
        let (id, code_width) = (self.variable(8)?, self.variable(4)?);
        self.position = self.position.next_multiple_of(32);
        let length = self.bits(32)? * 32;
        if !(2..=32).contains(&code_width) {
            bail_damaged!("a block has codes of {code_width} bits");
        }
        if length > self.remaining() as u64 {
            bail_damaged!("a block is cut short");
        }
        let start = self.position;
        self.position += length as usize;
        Ok(Block { id, bytes: &self.block.bytes[..self.position / 8], start, code_width: code_width as u32 })
    }

    fn define_abbreviation(&mut self) -> Result<()> {
        let mut abbreviation = Vec::new();
        let count = self.variable(5)?;
        for _ in 0..count.min(MAX_ABBREVIATION_FIELDS) {
            abbreviation.push(match if self.bits(1)? == 1 { None } else { Some(self.bits(3)?) } {
                None => Field::Literal(self.variable(8)?),
                Some(encoding @ (1 | 2)) => match (encoding, self.variable(5)?) {
                    (_, 0) => Field::Literal(0),
                    (1, width @ ..=32) => Field::Fixed(width as u32),
                    (2, width @ 2..=32) => Field::Variable(width as u32),
                    (_, width) => bail_damaged!("an abbreviation has a field of {width} bits"),
                },
                Some(3) => Field::Array,
                Some(4) => Field::Char6,
                Some(5) => Field::Blob,
                Some(encoding) => bail_damaged!("an abbreviation has the unknown encoding {encoding}"),
            });
        }
        if !(1..=MAX_ABBREVIATION_FIELDS).contains(&count) {
            bail_damaged!("an abbreviation has {count} fields");
        }
        self.abbreviations.push(abbreviation);
        Ok(())
    }

    fn abbreviated_record(&mut self, abbreviation: &[Field]) -> Result<u64> {
        let code = self.scalar(abbreviation[0])?;
        for index in 1..abbreviation.len() {
            match abbreviation[index..] {
                [Field::Array, element @ (Field::Fixed(_) | Field::Variable(_) | Field::Char6)] => {
                    for _ in 0..self.length()? {
                        let field = self.scalar(element)?;
                        self.fields.push(field);
                    }
                    break;
                }
                [Field::Blob] => {
                    let (length, start) = (self.length()?, self.position.next_multiple_of(32) / 8);
                    let Some(blob) = self.block.bytes.get(start..start + length) else {
                        bail_damaged!("a blob is cut short");
                    };
                    self.blob = blob;
                    self.position = ((start + length) * 8).next_multiple_of(32);
                }
                _ => {
                    let field = self.scalar(abbreviation[index])?;
                    self.fields.push(field);
                }
            }
        }
        Ok(code)
    }

    fn scalar(&mut self, field: Field) -> Result<u64> {
        const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
        match field {
            Field::Literal(value) => Ok(value),
            Field::Fixed(width) => self.bits(width),
            Field::Variable(width) => self.variable(width),
            Field::Char6 => Ok(CHAR6[self.bits(6)? as usize].into()),
            Field::Array | Field::Blob => bail_damaged!("an abbreviation has a misplaced array or blob"),
        }
    }

    fn length(&mut self) -> Result<usize> {
        match self.variable(6)? {
            length if length <= self.remaining() as u64 => Ok(length as usize),
            _ => bail_damaged!("a record is longer than its block"),
        }
    }

    fn remaining(&self) -> usize {
        (self.block.bytes.len() * 8).saturating_sub(self.position)
    }

    #[inline]
    fn bits(&mut self, width: u32) -> Result<u64> {
        if self.remaining() < width as usize {
            return Err(cut_short());
        }
        let rest = &self.block.bytes[self.position / 8..];
        let window = match rest.first_chunk() {
            Some(&window) => u64::from_le_bytes(window),
            None => rest.iter().rev().fold(0, |window, &byte| window << 8 | u64::from(byte)),
        };
        let value = window >> (self.position % 8) & ((1 << width) - 1);
        self.position += width as usize;
        Ok(value)
    }

    /// A number in chunks whose top bit says that another follows.
    #[inline]
    fn variable(&mut self, width: u32) -> Result<u64> {
        let (more, mut value, mut shift) = (1 << (width - 1), 0, 0);
        while shift < 64 {
            let chunk = self.bits(width)?;
            value |= (chunk & (more - 1)) << shift;
            if chunk & more == 0 {
                return Ok(value);
            }
            shift += width - 1;
        }
        bail_damaged!("a number has more than 64 bits")
    }
}

#[cold]
fn cut_short() -> Error {
    damaged("a record is cut short")
}

/// The fields of a record that are still to be read.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u64]);

impl Fields<'_> {
    #[inline]
    pub fn take(&mut self) -> Result<u64> {
        self.0.split_off_first().copied().ok_or_else(cut_short)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u64; N]> {
        let (first, rest) = self.0.split_first_chunk().ok_or_else(cut_short)?;
        self.0 = rest;
        Ok(*first)
    }

    /// A trailing field that is left out when it is zero.
    #[inline]
    pub fn optional(&mut self) -> u64 {
        self.0.split_off_first().map_or(0, |&field| field)
    }

    /// A number with its sign in the lowest bit.
    #[inline]
    pub fn signed(&mut self) -> Result<i64> {
        Ok(match self.take()? {
            1 => i64::MIN,
            field if field & 1 == 1 => -((field >> 1) as i64),
            field => (field >> 1) as i64,
        })
    }

    /// Steps over a range of integers of the given width.
    pub fn skip_range(&mut self, bits: u64) -> Result<()> {
        let count = if bits <= 64 { 2 } else { self.take().map(|limbs| (limbs >> 32) + (limbs & 0xffff_ffff))? };
        (0..count).try_for_each(|_| self.take().map(drop))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn text(&self) -> Vec<u8> {
        self.0.iter().map(|&field| field as u8).collect()
    }
}

/// Reads the bit-packed lengths that precede the characters in a blob of metadata strings.
pub fn packed_lengths(bytes: &[u8], count: u64) -> Result<Vec<u64>> {
    let mut reader = Reader::new(Block { id: u64::MAX, bytes, start: 0, code_width: 2 }, &[]);
    (0..count).map(|_| reader.variable(6)).collect()
}
