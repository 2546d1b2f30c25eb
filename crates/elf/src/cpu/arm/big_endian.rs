//! Arm's two kinds of big-endian image.
//!
//! In an object, code and data are both big-endian, and in a BE32 image they stay so. From Armv6 on, most cores fetch
//! instructions little-endian whatever their data is. For such a BE8 image the linker turns each instruction round, and
//! only the mapping symbols tell it what is one.

use hashbrown::HashMap;
use object::elf::{self, RelocationType};
use tsugi_base::{Diagnostic, Result, bail};
use tsugi_layout::SectionId;
use tsugi_machine_code::mapping::Mapping;

use crate::format::{SymbolPlace, swap_records};
use crate::inputs::{Inputs, OwnSymbol};
use crate::options::Options;

/// In the file header.
pub const BE8: u32 = 0x0080_0000;

/// Where each kind of contents starts in a section, in order.
type Marks = Vec<(u64, Mapping<'static>)>;

/// The numbers that make up a relocation's field. A 32-bit Thumb instruction is two halfwords.
pub fn units(kind: RelocationType) -> &'static [u8] {
    match kind.0 {
        // ABS8
        8 => &[],
        // ABS16, and THM_: ABS5, PC8, JUMP6, JUMP11, JUMP8, TLS_DESCSEQ16, ALU_ABS
        5 | 7 | 11 | 52 | 102 | 103 | 129 | 132..=135 => &[2],
        // THM_: CALL, XPC22, JUMP24, MOVW and MOVT, JUMP19, ALU_PREL, PC12, TLS_CALL, TLS_DESCSEQ32, GOT_BREL12, BF
        10 | 16 | 30 | 47..=51 | 53 | 54 | 87..=89 | 93 | 130 | 131 | 136..=138 => &[2, 2],
        _ => &[4],
    }
}

#[derive(Default)]
pub struct CodeOrder {
    pub is_big: bool,
    pub is_be8: bool,
    marks: HashMap<SectionId, Marks>,
}

impl CodeOrder {
    pub fn new(inputs: &Inputs, options: &Options) -> Result<Self> {
        let mut order = Self { is_big: inputs.target.order.is_big(), is_be8: options.arm.is_be8, ..Self::default() };
        if !order.is_big {
            return Ok(order);
        }
        for (file, own) in inputs.files.entries().filter(|(_, own)| !own.is_just_symbols) {
            let object = &own.object;
            if object.flags & BE8 != 0 {
                bail!(
                    "{}: its code is already in the order of a BE8 image; give --be8 only to the last link",
                    object.origin
                );
            }
            let placed = (0..object.symbol_count()).filter(|_| order.is_be8).filter_map(|index| {
                let symbol = object.symbol(index);
                let SymbolPlace::Section(section) = symbol.place else { return None };
                // A section that is not linked may stand for its twin in another file.
                Some((inputs.tables[file].id(section).filter(|&id| inputs.sections[id].file == file)?, symbol))
            });
            let mut functions = Vec::new();
            for (id, symbol) in placed {
                if symbol.kind == elf::STT_FUNC {
                    functions.push(id);
                } else if let Some(mapping @ (Mapping::Arm | Mapping::Thumb | Mapping::Data)) =
                    Mapping::parse(object.symbol_name(&symbol))
                {
                    order.marks.entry(id).or_default().push((symbol.value, mapping));
                }
            }
            let is_unmarked = |&id: &SectionId| !order.marks.contains_key(&id) && !inputs.bodies[id].data.is_empty();
            if let Some(id) = functions.into_iter().find(is_unmarked) {
                let message = format!("--be8 cannot tell code from data in {}", inputs.describe(id, 0));
                let note = "it has no mapping symbols (`$a`, `$t`, `$d`); do not strip an object's local symbols";
                return Err(Diagnostic::error(message).note(note).into());
            }
        }
        order.marks.values_mut().for_each(|marks| marks.sort_by_key(|mark| mark.0));
        Ok(order)
    }

    /// For a section of an object, which is big-endian throughout.
    pub fn finish_input(&self, section: SectionId, out: &mut [u8]) {
        if let Some(marks) = self.marks.get(&section) {
            swap(marks, |mapping| mapping != Mapping::Data, out);
        }
    }

    /// For code that the linker has made, little-endian throughout. Its literals are words.
    pub fn finish_own(&self, section: SectionId, symbols: &[OwnSymbol], out: &mut [u8]) {
        let own = symbols.iter().filter(|symbol| symbol.section == section && symbol.kind == elf::STT_NOTYPE);
        let mut marks: Vec<_> = own.filter_map(|symbol| Some((symbol.offset, Mapping::parse(&symbol.name)?))).collect();
        marks.sort_by_key(|mark| mark.0);
        swap(&marks, |mapping| mapping == Mapping::Data || !self.is_be8, out);
    }
}

fn swap(marks: &[(u64, Mapping<'_>)], is_turned: impl Fn(Mapping<'_>) -> bool, out: &mut [u8]) {
    let size = out.len() as u64;
    let ends = marks.iter().skip(1).map(|mark| mark.0).chain([size]);
    for (&(start, mapping), end) in marks.iter().zip(ends).filter(|(mark, _)| is_turned(mark.1)) {
        let run = &mut out[start.min(size) as usize..end.min(size) as usize];
        swap_records(run, if mapping == Mapping::Thumb { &[2] } else { &[4] });
    }
}
