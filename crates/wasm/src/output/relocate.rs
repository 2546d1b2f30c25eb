//! The value of each relocation, and copying a chunk with its relocations applied.

use std::sync::OnceLock;

use super::code::Code;
use crate::layout::Layout;
use crate::object::{Chunk, Item, Kind, Problem, Symbol};
use crate::program::{CustomRef, FunctionRef, ObjectId, PerObject, SymbolRef};
use crate::relocation::{Field, Meaning, Relocation};

/// What each symbol and type of each object became, so that a relocation looks into no other object.
pub struct Values<'l> {
    layout: &'l Layout<'l>,
    objects: PerObject<(Vec<Value>, Vec<Option<u32>>)>,
    bodies: PerObject<OnceLock<Vec<u32>>>,
}

/// The code section starts with a count and a size, so no body lies at these offsets.
const NOT_A_BODY: u32 = 0;
const REMOVED_BODY: u32 = 1;

#[derive(Clone, Copy)]
enum Value {
    /// Not in the output.
    Absent,
    /// A custom section, with its offset in the output's.
    Section(u64),
    /// A custom section whose strings are merged.
    Strings {
        output: u32,
        input: u32,
    },
    /// Data that this module does not define: its address is zero, whatever the addend.
    Null {
        got: Option<u32>,
    },
    Data {
        address: u64,
        got: Option<u32>,
    },
    /// A function, global, tag or table.
    Index(u32),
    /// A function whose address is taken.
    Pointer {
        index: Option<u32>,
        slot: u32,
        got: Option<u32>,
    },
}

/// Applies the relocations of one object.
#[derive(Clone, Copy)]
pub struct Relocator<'v> {
    symbols: &'v [Value],
    types: &'v [Option<u32>],
    table_base: u64,
}

impl<'l> Values<'l> {
    pub fn new(layout: &'l Layout<'l>) -> Self {
        let objects = layout.program.map(|id, object| {
            let symbols = layout.program.bindings[id].iter().map(|&symbol| value(layout, symbol)).collect();
            (symbols, object.types.iter().map(|&signature| layout.indices.type_index(signature)).collect())
        });
        Self { layout, objects, bodies: layout.program.objects.iter().map(|_| OnceLock::new()).collect() }
    }

    pub fn of(&self, object: ObjectId) -> Relocator<'_> {
        let (symbols, types) = &self.objects[object];
        Relocator { symbols, types, table_base: self.layout.program.options.table_base.into() }
    }

    /// Copies a custom section. Its relocations have not been checked, and may name what is not in the output.
    pub fn write_custom(&self, code: &Code, piece: CustomRef, bytes: &mut [u8]) -> Result<(), Problem> {
        let object = &self.layout.program.objects[piece.object];
        let (custom, relocator) = (&object.customs[piece.index()], self.of(piece.object));
        // Debuggers take these values to mean "removed". In range lists, -1 already means a new base address.
        let tombstone = match custom.name {
            ".debug_ranges" | ".debug_loc" => Some(u64::MAX - 1),
            name if custom.is_debug() || name.starts_with("llvm.func_attr.") => Some(u64::MAX),
            _ => None,
        };
        bytes.copy_from_slice(custom.chunk.bytes);
        let mut relocations = custom.chunk.relocations;
        for relocation in &mut relocations {
            // Nearly all relocations in debug information are of these two kinds, which skip the general checks.
            let quick = match relocation.meaning {
                Meaning::SectionOffset => self.section_offset(relocator, &relocation),
                Meaning::CodeOffset => match self.bodies(code, piece.object).get(relocation.index as usize) {
                    None | Some(&NOT_A_BODY) => None,
                    Some(&REMOVED_BODY) => tombstone,
                    Some(&start) => Some(u64::from(start).wrapping_add_signed(relocation.addend)),
                },
                _ => None,
            };
            if let Some(offset) = quick.filter(|_| relocation.field == Field::Word32)
                && let Some(field) = bytes.get_mut(relocation.offset as usize..).and_then(<[u8]>::first_chunk_mut)
            {
                *field = (offset as u32).to_le_bytes();
                continue;
            }
            object.check_relocation(&custom.chunk, &relocation)?;
            let value = self.offset(code, piece.object, &relocation).or_else(|| relocator.value(&relocation, 0));
            let value = value.or(tombstone).unwrap_or(relocation.addend as u64);
            relocation.field.write(&mut bytes[relocation.offset as usize..], value);
        }
        relocations.problem().map_or(Ok(()), |problem| Err(Problem::Damaged(problem)))
    }

    /// For each symbol of an object, where its own body lies in the code section.
    #[inline(always)]
    fn bodies(&self, code: &Code, id: ObjectId) -> &[u32] {
        let start = |symbol: &Symbol<'_>| match symbol.item() {
            Item::Function(index) => code
                .body(FunctionRef::new(id, index))
                .map_or(REMOVED_BODY, |body| body.start.try_into().unwrap_or(NOT_A_BODY)),
            _ => NOT_A_BODY,
        };
        self.bodies[id].get_or_init(|| self.layout.program.objects[id].symbols.iter().map(start).collect())
    }

    #[inline(always)]
    fn section_offset(&self, relocator: Relocator<'_>, relocation: &Relocation) -> Option<u64> {
        match *relocator.symbols.get(relocation.index as usize)? {
            Value::Section(start) => Some(start.wrapping_add_signed(relocation.addend)),
            Value::Strings { output, input } => {
                Some(self.layout.customs.sections[output as usize].strings.offset_of(input, relocation.addend as u32))
            }
            _ => None,
        }
    }

    /// An offset in the code section or in a custom section.
    #[inline]
    fn offset(&self, code: &Code, id: ObjectId, relocation: &Relocation) -> Option<u64> {
        let program = self.layout.program;
        let item = || program.objects[id].symbols[relocation.index as usize].item();
        match relocation.meaning {
            Meaning::SectionOffset => {
                let Item::Custom(index) = item() else { return None };
                Some(self.layout.customs.locate(CustomRef::new(id, index), relocation.addend)?.1)
            }
            // Debug information describes its own object's body, even when another definition won the name.
            Meaning::CodeOffset => {
                let Item::Function(index) = item() else { return None };
                Some(code.body(FunctionRef::new(id, index))?.start.wrapping_add_signed(relocation.addend))
            }
            _ => None,
        }
    }
}

fn value(layout: &Layout<'_>, reference: SymbolRef) -> Value {
    let Layout { program, live, indices, memory, .. } = layout;
    let symbol = program.symbol(reference);
    match symbol.kind {
        Kind::Section => {
            let piece = CustomRef::new(reference.object, symbol.index as usize);
            let strings = || layout.customs.as_strings(piece).map(|(output, input)| Value::Strings { output, input });
            layout.customs.start_of(piece).map(Value::Section).or_else(strings).unwrap_or(Value::Absent)
        }
        Kind::Data if !live.symbol(program, reference) => Value::Absent,
        Kind::Data if !symbol.is_defined() => Value::Null { got: indices.got(reference) },
        Kind::Data => Value::Data { address: memory.value(program, reference), got: indices.got(reference) },
        _ => match (indices.of(program, reference), indices.slot(program, reference), indices.got(reference)) {
            (None, None, None) => Value::Absent,
            (Some(index), None, None) if symbol.kind != Kind::Function => Value::Index(index),
            (index, slot, got) => Value::Pointer { index, slot: slot.unwrap_or(0), got },
        },
    }
}

impl Relocator<'_> {
    /// `place` is the address of the relocated field.
    #[inline]
    fn value(&self, relocation: &Relocation, place: u64) -> Option<u64> {
        use Meaning::*;
        let Some(index) = relocation.symbol() else { return self.types[relocation.index as usize].map(u64::from) };
        match (relocation.meaning, self.symbols[index]) {
            (CodeOffset | SectionOffset, _) | (_, Value::Absent | Value::Section(_) | Value::Strings { .. }) => None,
            (_, Value::Index(index)) => Some(index.into()),
            (GlobalIndex, Value::Null { got } | Value::Data { got, .. } | Value::Pointer { got, .. }) => {
                got.map(u64::from)
            }
            (_, Value::Null { .. }) => Some(0),
            (Distance, Value::Data { address, .. }) => {
                Some(address.wrapping_add_signed(relocation.addend).wrapping_sub(place))
            }
            (_, Value::Data { address, .. }) => Some(address.wrapping_add_signed(relocation.addend)),
            (Slot, Value::Pointer { slot, .. }) => Some(slot.into()),
            (RelativeSlot, Value::Pointer { slot, .. }) => Some(u64::from(slot).wrapping_sub(self.table_base)),
            (_, Value::Pointer { index, .. }) => index.map(u64::from),
        }
    }

    /// Copies live code or data, in which only a null pointer has no value. `address` is that of the chunk.
    #[inline]
    pub fn write(&self, chunk: &Chunk<'_>, address: u64, bytes: &mut [u8]) {
        bytes[..chunk.bytes.len()].copy_from_slice(chunk.bytes);
        for relocation in chunk.relocations {
            let start = chunk.field_of(&relocation).start;
            relocation.field.write(&mut bytes[start..], self.value(&relocation, address + start as u64).unwrap_or(0));
        }
    }

    /// A function's body with its relocated numbers at their shortest.
    pub fn compress(&self, chunk: &Chunk<'_>) -> Vec<u8> {
        let (mut bytes, mut copied) = (Vec::with_capacity(chunk.bytes.len()), 0);
        for relocation in chunk.relocations {
            let field = chunk.field_of(&relocation);
            bytes.extend(&chunk.bytes[copied..field.start]);
            relocation.field.append_shortest(&mut bytes, self.value(&relocation, 0).unwrap_or(0));
            copied = field.end;
        }
        bytes.extend(&chunk.bytes[copied..]);
        bytes
    }
}
