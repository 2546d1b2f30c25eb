//! x86-64.
//!
//! Relocations fill whole fields, mostly 32-bit displacements. Instructions never change size; but a load from the GOT,
//! or a thread-local sequence, can be rewritten in place into a cheaper one once the linker knows where the symbol is.

mod apx;
mod facts;
mod plt;
mod split_stack;
mod thread_local;

use hashbrown::HashSet;
use object::elf::{self, RelocationType};
use tsugi_layout::SectionId;

use super::scanner::Scanner;
use super::{Cpu, Features, Joining, x86};
use crate::format::{Applied, Problem, Relocation, fits_signed, signed, store, store_bytes, unsigned};
use crate::image::{Encoding, Image, PlainForm, Relocator, Site};
use crate::inputs::{Inputs, LARGE, Place, Reach, Status, SymbolKey, Value};
use crate::options::Options;
use crate::target::{Abi, Slot, Target, Use};

#[derive(Clone, Default)]
pub struct X86_64 {
    /// The symbols that only a load from the GOT reaches.
    far: HashSet<SymbolKey>,
}

/// The bit of a REX prefix that makes an operation 64 bits wide.
const WIDE: u8 = 8;

impl Encoding for X86_64 {
    const HAS_PLAIN_FORMS: bool = true;

    #[inline(always)]
    fn plain_form(kind: RelocationType) -> Option<PlainForm> {
        match kind {
            elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => Some(PlainForm::Distance32),
            elf::R_X86_64_64 => Some(PlainForm::Address64),
            elf::R_X86_64_32S => Some(PlainForm::Signed32),
            elf::R_X86_64_32 => Some(PlainForm::Unsigned32),
            _ => None,
        }
    }

    fn data_size(kind: RelocationType) -> usize {
        match kind {
            elf::R_X86_64_32 | elf::R_X86_64_PC32 | elf::R_X86_64_DTPOFF32 => 4,
            elf::R_X86_64_64 | elf::R_X86_64_PC64 | elf::R_X86_64_DTPOFF64 => 8,
            _ => 0,
        }
    }
}

/// What an instruction that reads a GOT slot can become.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Direct {
    Call,
    Jump,
    LoadAddress,
    /// The same operation, with the address as its immediate.
    Immediate,
}

fn is_relaxable_load(kind: RelocationType) -> bool {
    matches!(kind, elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX)
}

fn is_in_large_section(key: SymbolKey, inputs: &Inputs) -> bool {
    matches!(inputs.definition_of(key).place, Place::Section(id) if u64::from(inputs.sections[id].flags) & LARGE != 0)
}

/// In firmware, GNU ld takes a script's symbol for an address unless the loader may choose it. Start-up code counts on
/// that when it asks for the image's bounds before it has relocated the GOT.
fn moves_with_firmware(key: SymbolKey, inputs: &Inputs, options: &Options) -> bool {
    let SymbolKey::Global(id) = key else { return false };
    let resolution = inputs.symbols.resolutions[id];
    let is_open = inputs.is_open_to_loader(id, options)
        && resolution.visibility == 0
        && !resolution.reach.contains(Reach::PROMISED);
    inputs.is_firmware && !is_open
}

/// `data` holds the section as the assembler left it.
fn direct_form(
    relocation: &Relocation,
    data: &[u8],
    key: impl Fn() -> SymbolKey,
    value: impl FnOnce() -> Value,
    inputs: &Inputs,
    options: &Options,
) -> Option<Direct> {
    let is_marked = relocation.kind != elf::R_X86_64_GOTPCREL;
    let (before, &[opcode, operands]) = data.get(..relocation.offset as usize)?.split_last_chunk()?;
    let (value, is_fixed) = (value(), !inputs.linkage.is_position_independent);
    if relocation.addend != -4
        || value.is_dynamic
        || (!is_fixed && value.is_scripted && !moves_with_firmware(key(), inputs, options))
        || (inputs.is_firmware && inputs.name_of(key()) == b"_DYNAMIC")
        || value.kind == elf::STT_GNU_IFUNC
        || value.status == Status::Undefined
        || (options.skips_relaxation && value.status != Status::WeakUndefined)
        || (inputs.has_large_sections && !value.is_scripted && is_in_large_section(key(), inputs))
    {
        return None;
    }
    // A constant cannot be reached from code that moves, and may be too large for an immediate.
    let is_placed = value.status == Status::Placed;
    let is_wide =
        relocation.kind == elf::R_X86_64_REX_GOTPCRELX && before.last().is_some_and(|prefix| prefix & WIDE != 0);
    let fits = if is_wide { fits_signed(value.address as i64, 32) } else { value.address < 1 << 32 };
    let has_immediate = is_marked && is_fixed && (is_placed || fits);
    match (opcode, operands) {
        (0xff, 0x15) if is_marked && (is_placed || is_fixed) => Some(Direct::Call),
        (0xff, 0x25) if is_marked && (is_placed || is_fixed) => Some(Direct::Jump),
        (0x8b | 0x85, _) if has_immediate => Some(Direct::Immediate),
        _ if opcode & 0xc7 == 0x03 && has_immediate => Some(Direct::Immediate),
        (0x8b, _) if is_placed || (is_fixed && value.address < 1 << 31) => Some(Direct::LoadAddress),
        _ => None,
    }
}

/// Turns the memory operand of the instruction before `at` into a 32-bit immediate.
fn make_immediate(out: &mut [u8], at: usize, has_prefix: bool, is_wide: bool, value: i64) -> Applied {
    let &mut [ref mut opcode, ref mut operands] = out[..at].last_chunk_mut().ok_or(Problem::OutsideSection)?;
    let register = 0xc0 | *operands >> 3 & 7;
    (*opcode, *operands) = match *opcode {
        0x8b => (0xc7, register),
        0x85 => (0xf7, register),
        operation => (0x81, register | operation & 0x38),
    };
    if let Some(prefix) = at.checked_sub(3).map(|index| &mut out[index]).filter(|_| has_prefix) {
        // The register moves to the other field, and so does its extension bit.
        *prefix = *prefix & !(WIDE | 4) | (*prefix & 4) >> 2 | if is_wide { WIDE } else { 0 };
    }
    store(out, at, if is_wide { signed(value, 32)? } else { unsigned(value, 32)? } as u64, 4)
}

/// Whether the operation stays 64 bits wide, and so extends its immediate's sign. A 32-bit move clears the upper half.
fn has_signed_immediate(relocation: &Relocation, data: &[u8], value: i64) -> bool {
    let instruction = data.get(..relocation.offset as usize).and_then(<[u8]>::last_chunk);
    let is_wide = |&[prefix, opcode, _]: &[u8; 3]| prefix & WIDE != 0 && (opcode != 0x8b || fits_signed(value, 32));
    relocation.kind == elf::R_X86_64_REX_GOTPCRELX && instruction.is_some_and(is_wide)
}

fn code_sections(inputs: &Inputs) -> impl Iterator<Item = SectionId> {
    inputs.sections.ids().filter(|&id| inputs.sections[id].has(elf::SHF_EXECINSTR))
}

impl X86_64 {
    #[inline(always)]
    fn is_far(&self, key: impl FnOnce() -> SymbolKey) -> bool {
        !self.far.is_empty() && self.far.contains(&key())
    }

    /// What a GOT load becomes, now that its symbol has an address.
    #[inline(always)]
    fn final_form(
        &self,
        relocation: &Relocation,
        data: &[u8],
        key: impl Fn() -> SymbolKey + Copy,
        value: Value,
        image: &Image<'_>,
    ) -> Option<Direct> {
        // Whether a script's symbol is a constant is not known when slots are handed out, so it counts as an address.
        let as_scanned = || if value.is_scripted { Value { status: Status::Placed, ..value } } else { value };
        let form = direct_form(relocation, data, key, as_scanned, image.inputs, image.options)
            .filter(|_| !self.is_far(key))?;
        let fits_immediate = fits_signed(value.address as i64, 32) || value.address < 1 << 32;
        let is_far_move = form == Direct::Immediate && !fits_immediate && data[relocation.offset as usize - 2] == 0x8b;
        Some(if is_far_move { Direct::LoadAddress } else { form })
    }
}

fn apply_got_load(cpu: &X86_64, site: &Site<'_>, data: &[u8], out: &mut [u8]) -> Applied {
    let (at, image) = (site.at, site.image);
    let displacement = |out: &mut [u8], at, distance| store(out, at, signed(distance, 32)? as u64, 4);
    match cpu.final_form(&site.relocation, data, || site.key(), site.value, image) {
        None => displacement(out, at, site.distance_to(site.slot(Slot::Address)?)),
        Some(Direct::Call) => {
            let (call, earlier) = x86::direct_call(site.key(), image);
            store_bytes(out, at - 2, &call)
                .and_then(|()| displacement(out, at - earlier, site.distance() + earlier as i64))
        }
        Some(Direct::Jump) => store_bytes(out, at - 2, &[0xe9, 0, 0, 0, 0, 0x90])
            .and_then(|()| displacement(out, at - 1, site.distance() + 1)),
        Some(Direct::Immediate) => {
            let (has_prefix, value) = (site.relocation.kind == elf::R_X86_64_REX_GOTPCRELX, site.value.address as i64);
            make_immediate(out, at, has_prefix, has_signed_immediate(&site.relocation, data, value), value)
        }
        Some(Direct::LoadAddress) => {
            store_bytes(out, at - 2, &[0x8d]).and_then(|()| displacement(out, at, site.distance()))
        }
    }
}

const ZERO_BY_DISTANCE: Problem = Problem::Other(
    "the weak symbol is missing, and a library cannot reach address 0 by its distance; load it from the GOT",
);

/// A call would not be made, but an address would pass the test for a missing symbol.
#[cold]
fn misses_zero(site: &Site<'_>, code: &[u8]) -> bool {
    let inputs = site.image.inputs;
    inputs.linkage.is_shared_library
        && !site.value.is_dynamic
        && !inputs.target.use_in_code(&site.relocation, code).is_branch()
}

pub const TARGETS: &[Target] = facts::TARGETS;

impl Cpu for X86_64 {
    fn copy(&self) -> Box<dyn Cpu> {
        Box::new(self.clone())
    }

    fn harden_plt(&self, usual: Abi, _marks_branch_targets: bool, options: &Options) -> Abi {
        if options.lld.has_retpoline_plt { plt::with_retpolines(usual) } else { usual }
    }

    fn may_replace_loads(&self, inputs: &Inputs) -> bool {
        code_sections(inputs).any(|id| inputs.relocations(id).iter().any(|it| is_relaxable_load(it.kind)))
    }

    fn keep_far_loads(&mut self, trial: &Image<'_>) {
        for section in code_sections(trial.inputs) {
            let Some(start) = trial.layout.state.address_of(section) else { continue };
            let (file, data) = (trial.inputs.sections[section].file, trial.inputs.bodies[section].data);
            for relocation in trial.inputs.relocations(section).iter().filter(|it| is_relaxable_load(it.kind)) {
                let key = trial.inputs.key(file, relocation.symbol);
                let value = trial.addresses.of_key(key, relocation.addend);
                let (address, end) = (value.address as i64, start.wrapping_add(relocation.offset).wrapping_add(4));
                let reaches = match self.final_form(&relocation, data, || key, value, trial) {
                    None => true,
                    Some(Direct::Immediate) if has_signed_immediate(&relocation, data, address) => {
                        fits_signed(address, 32)
                    }
                    Some(Direct::Immediate) => value.address < 1 << 32,
                    Some(_) => fits_signed(address.wrapping_sub(end as i64), 32),
                };
                self.far.extend((!reaches).then_some(key));
            }
        }
    }

    fn widen_stack_check(&self, function: &mut [u8], extra: u32) -> bool {
        split_stack::widen_check(function, extra).is_some()
    }

    fn scan(&self, scanner: &mut Scanner<'_>) {
        let mut skips_call = false;
        scanner.each(|scanner, relocation| match facts::use_of(relocation.kind) {
            // Where the call is removed and nothing defines its function, GNU ld leaves the slot that it would have used.
            asked if std::mem::take(&mut skips_call) => {
                let is_idle = asked == Use::Slot(Slot::Address)
                    && !scanner.inputs.linkage.is_dynamic
                    && scanner.value(relocation).is_missing();
                if is_idle { asked } else { Use::Nothing }
            }
            Use::Slot(Slot::Address) if is_relaxable_load(relocation.kind) => {
                let (key, value) = (|| scanner.key(relocation), || scanner.value(relocation));
                let direct = direct_form(relocation, scanner.data, key, value, scanner.inputs, scanner.options);
                match direct.filter(|_| !self.is_far(key)) {
                    None => Use::Slot(Slot::Address),
                    // It may turn out to be a constant.
                    Some(_) if scanner.inputs.is_firmware && value().is_scripted => Use::Relative,
                    Some(_) => Use::Nothing,
                }
            }
            asked @ Use::Slot(Slot::TlsOffset)
                if apx::keeps_slot(relocation.kind, scanner.data.get(..relocation.offset as usize).unwrap_or(&[])) =>
            {
                asked
            }
            asked @ Use::Slot(requested) if requested != Slot::Address => {
                let used = scanner.thread_local(requested, relocation);
                skips_call = used != asked && matches!(requested, Slot::TlsPair | Slot::Module);
                used
            }
            used => used,
        });
    }

    fn features(&self) -> Features {
        x86::FEATURES
    }

    fn joining_of(&self, property: u32) -> Option<Joining> {
        x86::joining_of(property)
    }

    fn relocate(&self, relocator: &mut Relocator<'_>, out: &mut [u8]) {
        let inputs = relocator.image.inputs;
        let data = inputs.bodies[relocator.section].data;
        let is_code = inputs.sections[relocator.section].has(elf::SHF_EXECINSTR);
        // In an executable's code, the start of the module's block has become the thread pointer.
        let counts_from_thread = is_code && !inputs.linkage.is_shared_library;
        let (object, relocations) =
            (&inputs.files[inputs.sections[relocator.section].file].object, inputs.relocations(relocator.section));
        let calls_resolver = |index| {
            relocations.get(index).is_some_and(|call| object.name_of(call.symbol).starts_with(b"__tls_get_addr"))
        };
        relocator.each::<Self>(out, |site, out| {
            let (at, absolute) = (site.at, site.target() as i64);
            let from_base = |address: u64| site.got_base().map(|base| address.wrapping_sub(base));
            let to_base = || site.got_base().map(|base| site.distance_to(base.wrapping_add_signed(site.addend)));
            let block_offset = || if counts_from_thread { site.thread_offset() } else { site.module_offset() };
            match site.relocation.kind {
                elf::R_X86_64_32 => store(out, at, unsigned(absolute, 32)? as u64, 4),
                elf::R_X86_64_64 => store(out, at, site.target(), 8),
                elf::R_X86_64_PC32 | elf::R_X86_64_GOTOFF64
                    if site.value.status == Status::WeakUndefined && is_code && misses_zero(site, data) =>
                {
                    Err(ZERO_BY_DISTANCE)
                }
                elf::R_X86_64_PC32 => store(out, at, signed(site.distance(), 32)? as u64, 4),
                elf::R_X86_64_PLT32 if site.value.is_missing() => store(out, at, site.distance() as u64, 4),
                elf::R_X86_64_PLT32 => store(out, at, signed(site.call_distance(), 32)? as u64, 4),
                elf::R_X86_64_32S => store(out, at, signed(absolute, 32)? as u64, 4),
                // Narrow addresses wrap around, as they do in a real-mode segment.
                elf::R_X86_64_16 => store(out, at, signed(absolute, 17)? as u64, 2),
                elf::R_X86_64_8 => store(out, at, signed(absolute, 9)? as u64, 1),
                elf::R_X86_64_PC64 => store(out, at, site.distance() as u64, 8),
                elf::R_X86_64_PC16 => store(out, at, signed(site.distance(), 17)? as u64, 2),
                elf::R_X86_64_PC8 => store(out, at, signed(site.distance(), 8)? as u64, 1),
                elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX => {
                    apply_got_load(self, site, data, out)
                }
                elf::R_X86_64_CODE_4_GOTPCRELX | elf::R_X86_64_CODE_5_GOTPCRELX | elf::R_X86_64_CODE_6_GOTPCRELX => {
                    store(out, at, signed(site.distance_to(site.slot(Slot::Address)?), 32)? as u64, 4)
                }
                elf::R_X86_64_GOTPCREL64 => store(out, at, site.distance_to(site.slot(Slot::Address)?) as u64, 8),
                elf::R_X86_64_GOT32 => {
                    store(out, at, signed(from_base(site.slot(Slot::Address)?)? as i64, 32)? as u64, 4)
                }
                elf::R_X86_64_GOT64 | elf::R_X86_64_GOTPLT64 => {
                    store(out, at, from_base(site.slot(Slot::Address)?)?, 8)
                }
                elf::R_X86_64_GOTOFF64 => store(out, at, from_base(site.target())?, 8),
                elf::R_X86_64_PLTOFF64 => {
                    store(out, at, from_base(site.callee().address.wrapping_add_signed(site.addend))?, 8)
                }
                elf::R_X86_64_GOTPC32 => store(out, at, signed(to_base()?, 32)? as u64, 4),
                elf::R_X86_64_GOTPC64 => store(out, at, to_base()? as u64, 8),
                elf::R_X86_64_SIZE32 => store(out, at, unsigned(x86::size(site)? as i64, 32)? as u64, 4),
                elf::R_X86_64_SIZE64 => store(out, at, x86::size(site)?, 8),
                elf::R_X86_64_DTPOFF32 => store(out, at, signed(block_offset()?, 32)? as u64, 4),
                elf::R_X86_64_DTPOFF64 => store(out, at, block_offset()? as u64, 8),
                elf::R_X86_64_TPOFF32 => store(out, at, signed(site.thread_offset()?, 32)? as u64, 4),
                elf::R_X86_64_TPOFF64 => store(out, at, site.thread_offset()? as u64, 8),
                _ => {
                    return match thread_local::apply(site, out)? {
                        1 if !calls_resolver(site.index + 1) => {
                            Err(Problem::Other("no call to `__tls_get_addr` follows it"))
                        }
                        replaced => Ok(replaced),
                    };
                }
            }
            .map(|()| 0)
        });
    }

    fn as_applied(&self, image: &Image<'_>, section: SectionId) -> Vec<Relocation> {
        let (inputs, data) = (image.inputs, image.inputs.bodies[section].data);
        let as_applied = |relocation: Relocation| {
            if !is_relaxable_load(relocation.kind) {
                return relocation;
            }
            let key = inputs.key(inputs.sections[section].file, relocation.symbol);
            let value = image.addresses.of_key(key, relocation.addend);
            let relative = Relocation { kind: elf::R_X86_64_PC32, ..relocation };
            match self.final_form(&relocation, data, || key, value, image) {
                None => relocation,
                Some(Direct::LoadAddress) => relative,
                Some(Direct::Call) => {
                    Relocation { offset: relocation.offset - x86::direct_call(key, image).1 as u64, ..relative }
                }
                Some(Direct::Jump) => Relocation { offset: relocation.offset - 1, ..relative },
                Some(Direct::Immediate) => {
                    let is_signed = has_signed_immediate(&relocation, data, value.address as i64);
                    let kind = if is_signed { elf::R_X86_64_32S } else { elf::R_X86_64_32 };
                    Relocation { kind, addend: 0, ..relocation }
                }
            }
        };
        inputs.relocations(section).iter().map(as_applied).collect()
    }

    /// The longest no-operation instructions, so that code can fall through a gap.
    fn fill_code_gap(&self, gap: &mut [u8]) {
        gap.chunks_mut(NOPS.len()).for_each(|chunk| chunk.copy_from_slice(NOPS[chunk.len() - 1]));
    }
}

const NOPS: [&[u8]; 10] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0],
    &[0x0f, 0x1f, 0x40, 0],
    &[0x0f, 0x1f, 0x44, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
    &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
    &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
    &[0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];
