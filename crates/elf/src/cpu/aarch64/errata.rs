//! The two Cortex-A53 errata that a linker works around, by moving one instruction out of line.
//!
//! - 835769: a 64-bit multiply-accumulate straight after a load or store may give a wrong result.
//! - 843419: an `ADRP` in the last two words of a page, then a load or store, then within two instructions an access
//!   through the `ADRP`'s register, may use a wrong address.

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::Id;
use tsugi_layout::{FileId, SectionId};
use tsugi_machine_code::mapping::Mapping;

use super::relocate::{page, with_address};
use super::veneers::{Kind, branch};
use crate::addresses::Addresses;
use crate::cpu::veneers::Veneer;
use crate::format::{Problem, Relocation, bits, fits_signed, load32, sign_extend, store};
use crate::image::Relocator;
use crate::inputs::{Inputs, Place};

/// The mapping symbols of each section: sorted offsets, and whether code starts there.
#[derive(Default)]
pub struct Marks(HashMap<SectionId, Vec<(u64, bool)>>);

impl Marks {
    pub fn new(inputs: &Inputs) -> Self {
        let of_file = |file: usize| {
            let (file, object) = (FileId::new(file), &inputs.files[FileId::new(file)].object);
            (0..object.first_global)
                .map(move |index| object.symbol(index))
                .filter(|symbol| symbol.kind == elf::STT_NOTYPE)
                .filter_map(move |symbol| {
                    let is_code = match Mapping::parse(object.symbol_name(&symbol))? {
                        Mapping::Code { .. } => true,
                        Mapping::Data => false,
                        Mapping::Arm | Mapping::Thumb => return None,
                    };
                    let Place::Section(section) = inputs.definition_in(file, &symbol).place else { return None };
                    inputs.sections[section].has(elf::SHF_EXECINSTR).then_some((section, symbol.value, is_code))
                })
        };
        let mut all: Vec<_> = (0..inputs.files.len()).into_par_iter().flat_map_iter(of_file).collect();
        all.par_sort_unstable();
        Self(
            all.chunk_by(|a, b| a.0 == b.0)
                .map(|run| (run[0].0, run.iter().map(|mark| (mark.1, mark.2)).collect()))
                .collect(),
        )
    }

    /// The stretches of a section that are code, each with its offset.
    fn code(&self, id: SectionId, inputs: &Inputs) -> impl Iterator<Item = (u64, &'static [u8])> + use<'_> {
        let (marks, data) = (self.0.get(&id).map_or(&[][..], Vec::as_slice), inputs.bodies[id].data);
        let ends = marks.iter().skip(1).map(|mark| mark.0).chain([data.len() as u64]);
        marks
            .iter()
            .zip(ends)
            .filter(|(mark, _)| mark.1)
            .filter_map(move |(mark, end)| Some((mark.0, data.get(mark.0 as usize..end as usize)?)))
    }
}

struct Access {
    is_load: bool,
    is_pair: bool,
}

fn register(instruction: u32, low: u32) -> u32 {
    instruction >> low & 0x1f
}

fn access(instruction: u32) -> Option<Access> {
    let bit = |number: u32| instruction >> number & 1 != 0;
    let is_exclusive = instruction & 0x3f00_0000 == 0x0800_0000;
    let is_pair = instruction & 0x3a00_0000 == 0x2800_0000 || (is_exclusive && bit(21));
    let is_load = match instruction & 0x3a00_0000 {
        0x1800_0000 => true,
        0x3800_0000 => bit(22) || (bit(23) && !bit(26)),
        _ => bit(22),
    };
    (instruction & 0x0a00_0000 == 0x0800_0000).then_some(Access { is_load, is_pair })
}

fn veneer(section: SectionId, offset: u64, page_load: Option<u64>) -> Veneer<Kind> {
    Veneer::in_place(Kind::Erratum { section, offset, page_load })
}

fn is_risky_multiply(first: u32, second: u32) -> bool {
    // With the zero register as its accumulator it is a plain multiply.
    let accumulates =
        second & 0xff00_0000 == 0x9b00_0000 && matches!(second >> 21 & 7, 0 | 1 | 5) && register(second, 10) != 31;
    accumulates
        && access(first).is_some_and(|access| {
            // A multiply that waits for the loaded value is safe.
            let is_operand = |loaded: u32| [5, 10, 16].iter().any(|&low| register(second, low) == loaded);
            let waits = access.is_load
                && (is_operand(register(first, 0)) || (access.is_pair && is_operand(register(first, 10))));
            first & 1 << 26 != 0 || !waits
        })
}

pub fn multiplies<'m>(
    id: SectionId,
    marks: &'m Marks,
    addresses: &Addresses<'_>,
) -> impl Iterator<Item = Veneer<Kind>> + use<'m> {
    marks.code(id, addresses.inputs).flat_map(move |(start, code)| {
        let is_risky = move |&at: &usize| {
            load32(code, at - 4).and_then(|first| Ok(is_risky_multiply(first, load32(code, at)?))).unwrap_or(false)
        };
        (4..code.len()).step_by(4).filter(is_risky).map(move |at| veneer(id, start + at as u64, None))
    })
}

pub fn page_loads<'m>(
    id: SectionId,
    marks: &'m Marks,
    addresses: &Addresses<'_>,
) -> impl Iterator<Item = Veneer<Kind>> + use<'m> {
    let base = addresses.of_offset(id, 0).unwrap_or(0);
    marks.code(id, addresses.inputs).flat_map(move |(start, code)| {
        let first_end = 0x1000 - (base.wrapping_add(start) & 0xfff) as usize;
        let places = (first_end..code.len() + 8)
            .step_by(0x1000)
            .flat_map(|end| [end.checked_sub(8), end.checked_sub(4)])
            .flatten();
        places.filter_map(move |at| {
            let page_load = load32(code, at).ok().filter(|instruction| instruction & 0x9f00_0000 == 0x9000_0000)?;
            access(load32(code, at + 4).ok()?).filter(|access| !(access.is_pair && access.is_load))?;
            let uses_page = |&later: &usize| {
                load32(code, later)
                    .is_ok_and(|use_| use_ & 0x3b00_0000 == 0x3900_0000 && register(use_, 5) == register(page_load, 0))
            };
            Some(veneer(id, start + [at + 8, at + 12].into_iter().find(uses_page)? as u64, Some(start + at as u64)))
        })
    })
}

/// Sends a relocated section through its veneer, unless turning the `ADRP` into an `ADR` avoids the erratum.
pub fn divert(kind: Kind, veneer_address: u64, relocator: &mut Relocator<'_>, out: &mut [u8]) {
    let Kind::Erratum { offset, page_load, .. } = kind else { return };
    let (by_address, by_veneer) = relocator.image.options.arm.fixes_843419;
    let as_address = page_load.filter(|_| by_address).and_then(|at| {
        let (instruction, place) = (load32(out, at as usize).ok()?, relocator.address.wrapping_add(at));
        // Thread-local relaxation may have replaced it, and the erratum with it.
        if instruction & 0x9f00_0000 != 0x9000_0000 {
            return Some((at, instruction));
        }
        let pages = sign_extend((bits(instruction.into(), 23, 5) << 2 | bits(instruction.into(), 30, 29)).into(), 21);
        let distance = (pages << 12).wrapping_sub((place - page(place)) as i64);
        fits_signed(distance, 21).then(|| (at, with_address(0x1000_0000 | register(instruction, 0), distance)))
    });
    let distance = veneer_address.wrapping_sub(relocator.address.wrapping_add(offset)) as i64;
    let through_veneer =
        (fits_signed(distance, 28) && (by_veneer || page_load.is_none())).then(|| (offset, branch(distance)));
    let outcome =
        as_address.or(through_veneer).ok_or(Problem::Other("the Cortex-A53 erratum here cannot be worked around"));
    if let Err(problem) = outcome.and_then(|(at, instruction)| store(out, at as usize, instruction.into(), 4)) {
        relocator.report(Relocation { offset, kind: elf::R_AARCH64_JUMP26, symbol: 0, addend: 0 }, problem);
    }
}
