//! The part of applying relocations that all CPUs share: finding the place and the symbol, and noting what goes wrong.

use object::elf::{self, RelocationType};
use tsugi_base::Id;
use tsugi_layout::{FileId, SectionId};

use super::Image;
use super::debug_relocations::DebugRelocations;
use crate::format::{Applied, Problem, Relocation, Relocations, store, swap_fields};
use crate::inputs::{Inputs, Place, Status, SymbolKey, Value};
use crate::options::Unresolved;
use crate::target::{DataField, Operation, Slot};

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

    /// The addend of a `SHT_REL` relocation, for a CPU that has those.
    #[inline(always)]
    fn addend_in_place(_kind: RelocationType, _bytes: &[u8], _at: usize) -> Applied<i64> {
        Ok(0)
    }

    /// Whether the CPU has relocations with a [`Self::plain_form`].
    const HAS_PLAIN_FORMS: bool = false;

    /// What a relocation with an explicit addend stores if its symbol is just an address. The shared loop then applies it.
    #[inline(always)]
    fn plain_form(_kind: RelocationType) -> Option<PlainForm> {
        None
    }

    /// Whether a relocation changes no bytes.
    #[inline(always)]
    fn is_marker(kind: RelocationType) -> bool {
        kind.0 == 0
    }
}

#[derive(Clone, Copy)]
pub enum PlainForm {
    Distance32,
    Signed32,
    Unsigned32,
    Address64,
}

impl PlainForm {
    /// `None` if it does not fit.
    #[inline(always)]
    fn apply(self, target: u64, place: u64, field: &mut [u8]) -> Option<()> {
        let word = match self {
            Self::Distance32 => i32::try_from(target.wrapping_sub(place) as i64).ok()? as u32,
            Self::Signed32 => i32::try_from(target as i64).ok()? as u32,
            Self::Unsigned32 => u32::try_from(target).ok()?,
            Self::Address64 => return store(field, 0, target, 8).ok(),
        };
        store(field, 0, word.into(), 4).ok()
    }
}

impl<'r> Relocator<'r> {
    /// Applies relocations from `index` on, and returns the index of the first that needs more than an address.
    #[inline(always)]
    fn apply_plain<E: Encoding>(&self, relocations: Relocations, mut index: usize, out: &mut [u8]) -> usize {
        let (image, Relocations::Rela64(_)) = (self.image, relocations) else { return index };
        let (symbols, cuts) =
            (image.plain_addresses.of(self.file, &image.addresses), image.addresses.edits.cuts(self.section));
        let mut apply = |relocation: Relocation| {
            let form = E::plain_form(relocation.kind)?;
            let Some(offset) = cuts.map_or(Some(relocation.offset), |cuts| cuts.surviving(relocation.offset)) else {
                return Some(());
            };
            let target = symbols.get(relocation.symbol as usize)?.address()?.wrapping_add_signed(relocation.addend);
            form.apply(target, self.address.wrapping_add(offset), out.get_mut(offset as usize..)?)
        };
        while relocations.get_in_order(index).and_then(&mut apply).is_some() {
            index += 1;
        }
        index
    }

    /// Calls `apply` for each relocation whose bytes are still there. It returns how many further ones it has dealt with.
    #[inline(always)]
    pub fn each<E: Encoding>(&mut self, out: &mut [u8], mut apply: impl FnMut(&Site<'r>, &mut [u8]) -> Applied<usize>) {
        let image = self.image;
        let (relocations, cuts) = (image.inputs.relocations(self.section), image.addresses.edits.cuts(self.section));
        const FETCHED_AHEAD: usize = 4;
        let file = &image.inputs.files[self.file];

        let is_big_endian = image.inputs.target.order.is_big();
        if is_big_endian {
            self.swap_fields(E::is_marker, out);
        }
        let mut debug_relocations = DebugRelocations::new(image, self.section);
        let (mut index, has_addresses) = (0, relocations.count() != 0 && image.inputs.target.is_64);
        loop {
            if let Some(debug_relocations) = &mut debug_relocations {
                index = debug_relocations.apply_from(relocations, index, out);
            } else if E::HAS_PLAIN_FORMS && has_addresses {
                index = self.apply_plain::<E>(relocations, index, out);
            }
            let Some(relocation) = relocations.get_in_order(index) else { break };
            if !E::HAS_PLAIN_FORMS
                && let Some(later) = relocations.get(index + FETCHED_AHEAD).and_then(|later| file.global(later.symbol))
            {
                image.addresses.finals.get(later.index()).into_iter().for_each(tsugi_sys::prefetch);
            }
            if !E::is_marker(relocation.kind)
                && let Some(offset) = cuts.map_or(Some(relocation.offset), |cuts| cuts.surviving(relocation.offset))
            {
                let addend = match relocations.has_addends() {
                    true => Ok(relocation.addend),
                    false => E::addend_in_place(relocation.kind, out, offset as usize),
                };
                let outcome = addend.and_then(|addend| {
                    if offset > out.len() as u64 {
                        return Err(Problem::OutsideSection);
                    }
                    if !file.object.has_symbol(relocation.symbol) {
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
        if is_big_endian {
            self.swap_fields(E::is_marker, out);
        }
    }

    /// Turns each relocated field round, once, so that the loop above need not know of byte order.
    #[cold]
    #[inline(never)]
    fn swap_fields(&self, is_marker: fn(RelocationType) -> bool, out: &mut [u8]) {
        let (inputs, cuts) = (self.image.inputs, self.image.addresses.edits.cuts(self.section));
        let field = |relocation: Relocation| {
            let offset = cuts.map_or(Some(relocation.offset), |cuts| cuts.surviving(relocation.offset))?;
            let units = (inputs.target.cpu.relocations.ordered_units)(relocation.kind);
            (!is_marker(relocation.kind) && !units.is_empty()).then_some((offset as usize, units))
        };
        let mut fields: Vec<_> = inputs.relocations(self.section).iter().filter_map(field).collect();
        fields.sort_unstable();
        fields.dedup_by_key(|field| field.0);
        fields.into_iter().for_each(|(at, units)| swap_fields(out.get_mut(at..).unwrap_or_default(), units));
    }

    /// Deals with a symbol that has no address, and says whether the relocation is still to be applied.
    #[cold]
    fn can_do_without<E: Encoding>(&mut self, site: &Site<'_>, out: &mut [u8]) -> Applied<bool> {
        let options = self.image.options;
        if site.value.status == Status::Undefined {
            let is_allowed = site.value.is_dynamic
                || options.ignores_unresolved
                || options.guards.excuses_undefined(self.image.inputs.name_of(site.key()));
            if !is_allowed {
                self.report(site.relocation, Problem::Undefined);
            }
            return Ok(is_allowed || options.unresolved == Unresolved::Warn || options.guards.tolerates_errors);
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

#[derive(Clone, Copy)]
pub struct Fault {
    pub section: SectionId,
    pub relocation: Relocation,
    pub problem: Problem,
}

/// The field of a relocation that stores a plain value.
pub fn plain_field<E: Encoding>(kind: RelocationType) -> Option<DataField> {
    Some(DataField { size: E::data_size(kind), operation: Operation::Set }).filter(|field| field.size != 0)
}

/// Whether a pointer in this section to a dynamic symbol is filled in by the loader.
pub fn is_left_to_loader(inputs: &Inputs, section: SectionId) -> bool {
    let section = &inputs.sections[section];
    section.has(elf::SHF_ALLOC) && (section.has(elf::SHF_WRITE) || inputs.linkage.is_position_independent)
}
