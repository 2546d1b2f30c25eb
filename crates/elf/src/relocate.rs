//! The part of applying relocations that all CPUs share: finding the place and the symbol, and noting what goes wrong.

use object::elf::{self, RelocationType};
use tsugi_base::Id;
use tsugi_layout::{FileId, SectionId};

use crate::addresses::{Status, SymbolKey, Value};
use crate::descriptions::ShortCut;
use crate::faults::{Fault, Problem};
use crate::got::Slot;
use crate::input::Relocation;
use crate::options::Unresolved;
use crate::sections::Place;
use crate::write::Image;

pub type Applied<T = ()> = Result<T, Problem>;

pub const SLOT_WITH_ADDEND: Problem = Problem::Other("a GOT slot with an addend is not supported");

/// Relocates one section, whose bytes have been copied to the output.
pub struct Relocator<'r> {
    pub image: &'r Image<'r>,
    pub section: SectionId,
    pub file: FileId,
    pub address: u64,
    pub faults: &'r mut Vec<Fault>,
}

/// One relocation, ready to apply.
pub struct Site<'s> {
    pub image: &'s Image<'s>,
    file: FileId,
    pub relocation: Relocation,
    /// Its position among the section's relocations.
    pub index: usize,
    /// Its offset in the section's output.
    pub at: usize,
    pub place: u64,
    pub addend: i64,
    pub value: Value,
}

impl Site<'_> {
    /// The symbol plus the addend.
    #[inline(always)]
    pub fn target(&self) -> u64 {
        self.value.address.wrapping_add_signed(self.addend)
    }

    /// The distance from the place to an address.
    #[inline(always)]
    pub fn distance_to(&self, address: u64) -> i64 {
        self.image.inputs.target.signed(address.wrapping_sub(self.place))
    }

    #[inline(always)]
    pub fn distance(&self) -> i64 {
        self.distance_to(self.target())
    }

    pub fn key(&self) -> SymbolKey {
        self.image.inputs.key(self.file, self.relocation.symbol)
    }

    /// What a call reaches.
    #[inline(always)]
    pub fn callee(&self) -> Value {
        if self.value.is_dynamic { self.image.addresses.through_stub(self.key(), self.value, true) } else { self.value }
    }

    #[inline(always)]
    pub fn call_distance(&self) -> i64 {
        self.distance_to(self.callee().address.wrapping_add_signed(self.addend))
    }

    /// A slot's address plus the addend.
    pub fn slot(&self, slot: Slot) -> Applied<u64> {
        if !matches!(slot, Slot::Address | Slot::Module) {
            self.check_thread_local()?;
        }
        let address = self.image.got.slot_address(slot.of(self.key()), self.image);
        address.map(|address| address.wrapping_add_signed(self.addend)).ok_or(Problem::NoGot)
    }

    /// For a relocation whose addend would apply to the slot's contents: slots are kept for symbols alone.
    pub fn slot_without_addend(&self, slot: Slot) -> Applied<u64> {
        if self.addend == 0 { self.slot(slot) } else { Err(SLOT_WITH_ADDEND) }
    }

    pub fn got_base(&self) -> Applied<u64> {
        self.image.got.base_address(self.image).ok_or(Problem::NoGot)
    }

    fn check_thread_local(&self) -> Applied {
        let inputs = self.image.inputs;
        let is_plain = match self.value.kind {
            elf::STT_OBJECT | elf::STT_FUNC => true,
            elf::STT_NOTYPE if !self.value.is_scripted => {
                matches!(inputs.definition_of(self.key()).place, Place::Section(home) if !inputs.sections[home].has(elf::SHF_TLS))
            }
            _ => false,
        };
        if is_plain { Err(Problem::Other("the symbol is not thread-local")) } else { Ok(()) }
    }

    pub fn thread_offset(&self) -> Applied<i64> {
        self.check_thread_local()?;
        Ok(self.image.thread_offset(&self.value).wrapping_add_signed(self.addend) as i64)
    }

    pub fn module_offset(&self) -> Applied<i64> {
        self.check_thread_local()?;
        Ok(self.image.module_offset(&self.value).wrapping_add_signed(self.addend) as i64)
    }
}

/// What the shared loop must know about a CPU's relocation types.
pub trait Encoding {
    /// The size of a relocation that fills a plain field; zero for any other.
    fn data_size(kind: RelocationType) -> usize;

    /// The addend, for a CPU that keeps it in the bytes.
    #[inline(always)]
    fn addend(relocation: &Relocation, _bytes: &[u8], _at: usize) -> Applied<i64> {
        Ok(relocation.addend)
    }

    /// Whether a relocation changes no bytes.
    #[inline(always)]
    fn is_marker(kind: RelocationType) -> bool {
        kind.0 == 0
    }
}

impl<'r> Relocator<'r> {
    /// Calls `apply` for each relocation whose bytes are still there. It returns how many further ones it has dealt with.
    #[inline(always)]
    pub fn each<E: Encoding>(&mut self, out: &mut [u8], mut apply: impl FnMut(&Site<'r>, &mut [u8]) -> Applied<usize>) {
        let image = self.image;
        let (relocations, cuts) = (image.inputs.relocations(self.section), image.addresses.edits.cuts(self.section));
        const FETCHED_AHEAD: usize = 4;
        let file = &image.inputs.files[self.file];
        let symbol_count = file.object.symbol_count().max(1);
        let mut short_cut = ShortCut::new(image, self.section);
        let mut index = 0;
        loop {
            if let Some(short_cut) = &mut short_cut {
                index = short_cut.apply_from(relocations, index, out);
            }
            let Some(relocation) = relocations.get_in_order(index) else { break };
            if let Some(later) = relocations.get(index + FETCHED_AHEAD).and_then(|later| file.global(later.symbol)) {
                image.addresses.finals.get(later.index()).into_iter().for_each(tsugi_sys::prefetch);
            }
            if !E::is_marker(relocation.kind)
                && let Some(offset) = cuts.map_or(Some(relocation.offset), |cuts| cuts.surviving(relocation.offset))
            {
                let outcome = E::addend(&relocation, out, offset as usize).and_then(|addend| {
                    if offset > out.len() as u64 {
                        return Err(Problem::OutsideSection);
                    }
                    if relocation.symbol >= symbol_count {
                        return Err(Problem::Other("its symbol does not exist"));
                    }
                    let value = image.addresses.target(self.file, relocation.symbol, addend);
                    let (at, place) = (offset as usize, self.address.wrapping_add(offset));
                    let site = Site { image, file: self.file, relocation, index, at, place, addend, value };
                    if matches!(value.status, Status::Undefined | Status::Dropped)
                        && !self.can_do_without::<E>(&site, out)?
                    {
                        return Ok(0);
                    }
                    apply(&site, out)
                });
                index += outcome.unwrap_or_else(|problem| {
                    self.report(relocation, problem);
                    0
                });
            }
            index += 1;
        }
    }

    /// Deals with a symbol that has no address, and says whether the relocation is still to be applied.
    #[cold]
    fn can_do_without<E: Encoding>(&mut self, site: &Site<'_>, out: &mut [u8]) -> Applied<bool> {
        let options = self.image.options;
        if site.value.status == Status::Undefined {
            let is_allowed = site.value.is_dynamic || options.ignores_unresolved;
            if !is_allowed {
                self.report(site.relocation, Problem::Undefined);
            }
            return Ok(is_allowed || options.unresolved == Unresolved::Warn);
        }
        // Plain addresses in debug information have taken the short cut.
        let tombstone = self.image.tombstones.in_section(self.section)?.offset;
        store(out, site.at, tombstone, E::data_size(site.relocation.kind))?;
        Ok(false)
    }

    #[cold]
    pub fn report(&mut self, relocation: Relocation, problem: Problem) {
        self.faults.push(Fault { section: self.section, relocation, problem });
    }
}

#[inline(always)]
pub fn load(bytes: &[u8], at: usize, size: usize) -> Applied<u64> {
    let mut word = [0; 8];
    word[..size].copy_from_slice(bytes.get(at..).and_then(|rest| rest.get(..size)).ok_or(Problem::OutsideSection)?);
    Ok(u64::from_le_bytes(word))
}

#[inline(always)]
pub fn store_bytes(out: &mut [u8], at: usize, bytes: &[u8]) -> Applied {
    out.get_mut(at..)
        .and_then(|rest| rest.get_mut(..bytes.len()))
        .ok_or(Problem::OutsideSection)?
        .copy_from_slice(bytes);
    Ok(())
}

#[inline(always)]
pub fn store(out: &mut [u8], at: usize, value: u64, size: usize) -> Applied {
    store_bytes(out, at, &value.to_le_bytes()[..size])
}

#[inline(always)]
pub fn load32(bytes: &[u8], at: usize) -> Applied<u32> {
    load(bytes, at, 4).map(|word| word as u32)
}

/// Replaces the bits of an instruction of `size` bytes that `mask` covers.
#[inline(always)]
pub fn patch(out: &mut [u8], at: usize, size: usize, mask: u32, bits: u32) -> Applied {
    store(out, at, (load(out, at, size)? as u32 & !mask | bits & mask).into(), size)
}

/// Bits `high` down to `low` of a value.
#[inline(always)]
pub fn bits(value: i64, high: u32, low: u32) -> u32 {
    ((value >> low) & ((1 << (high - low + 1)) - 1)) as u32
}

#[inline(always)]
pub fn sign_extend(value: u64, width: u32) -> i64 {
    (value << (64 - width)) as i64 >> (64 - width)
}

#[inline(always)]
pub fn fits_signed(value: i64, width: u32) -> bool {
    sign_extend(value as u64, width) == value
}

#[inline(always)]
pub fn in_range(value: i64, lowest: i64, highest: i64) -> Applied<i64> {
    if (lowest..=highest).contains(&value) { Ok(value) } else { Err(Problem::OutOfRange { value, lowest, highest }) }
}

#[inline(always)]
pub fn signed(value: i64, width: u32) -> Applied<i64> {
    in_range(value, -1 << (width - 1), (1 << (width - 1)) - 1)
}

#[inline(always)]
pub fn unsigned(value: i64, width: u32) -> Applied<i64> {
    in_range(value, 0, (1 << width) - 1)
}

/// For a field that may be read as signed or as unsigned.
#[inline(always)]
pub fn either_sign(value: i64, width: u32) -> Applied<i64> {
    in_range(value, -1 << (width - 1), (1 << width) - 1)
}

#[inline(always)]
pub fn aligned(value: i64, alignment: i64) -> Applied<i64> {
    if value % alignment == 0 { Ok(value) } else { Err(Problem::Misaligned { value, alignment }) }
}
