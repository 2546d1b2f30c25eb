//! 32-bit Arm, in the A, R and M profiles.
//!
//! There are two instruction sets, Arm and Thumb, and the low bit of a function's address tells which it is in. A call
//! to the other set becomes `BLX` where the core has it; otherwise, like a call that is too far, it goes through a
//! veneer. Addends lie in the instructions, not in the relocations.

mod attributes;
mod big_endian;
mod branches;
mod cmse;
mod descriptors;
mod erratum;
mod exidx;
mod facts;
mod groups;
mod machine_code;
mod mappings;
mod plt;
mod pools;
mod references;
mod relocate;
mod static_base;
mod substitutes;
mod thumb_plt;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use object::elf::{self, RelocationType};
use tsugi_base::{Diagnostics, Result};
use tsugi_layout::{Layout, Matcher, Program, SectionId};
use tsugi_machine_code::mapping::Mapping;

use self::attributes::Core;
use self::big_endian::{BE8, CodeOrder};
use self::descriptors::Trampoline;
use self::pools::ArmPools;
use super::scanner::Scanner;

use super::{CodeFacts, Cpu, StackFacts};
use crate::addresses::Placement;
use crate::format::Relocation;
use crate::format::{Object, SymbolPlace};
use crate::image::{Image, Relocator};
use crate::inputs::{Inputs, OwnSymbol, SymbolId};
use crate::options::{Options, Target2};
use crate::target::{Abi, Slot, StaticIndirect, Target, Use};

pub struct Arm {
    core: Core,
    attributes: Vec<u8>,
    code_order: Arc<CodeOrder>,
    /// What `R_ARM_TARGET1` and `R_ARM_TARGET2` stand for on this platform.
    platform_types: [RelocationType; 2],
    pools: ArmPools,
    gateways: cmse::Gateways,
    substitutes: substitutes::Substitutes,

    added_entries: exidx::AddedEntries,
    uses_descriptors: AtomicBool,
    trampoline: Option<Trampoline>,
    /// Found when the first relocation asks for it.
    static_base: OnceLock<Option<u64>>,
}

impl Arm {
    pub fn new(inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) -> Result<Self> {
        let (core, attributes) = attributes::merge(inputs, options, diagnostics)?;
        let first = if options.arm.target1_is_relative { elf::R_ARM_REL32 } else { elf::R_ARM_ABS32 };
        let second = match options.arm.target2.unwrap_or(if inputs.target.is_linux {
            Target2::GotRelative
        } else {
            Target2::Relative
        }) {
            Target2::Relative => elf::R_ARM_REL32,
            Target2::Absolute => elf::R_ARM_ABS32,
            Target2::GotRelative => elf::R_ARM_GOT_PREL,
        };
        let gateways = cmse::Gateways::find(inputs, &core, options, diagnostics)?;
        Ok(Self {
            core,
            attributes,
            code_order: CodeOrder::new(inputs, options)?.into(),
            platform_types: [first, second],
            pools: ArmPools::default(),
            gateways,
            substitutes: substitutes::Substitutes::new(options),
            added_entries: Default::default(),
            uses_descriptors: AtomicBool::new(false),
            trampoline: None,
            static_base: OnceLock::new(),
        })
    }

    #[inline(always)]
    fn real_type(&self, kind: RelocationType) -> RelocationType {
        match kind {
            elf::R_ARM_TARGET1 => self.platform_types[0],
            elf::R_ARM_TARGET2 => self.platform_types[1],
            _ => kind,
        }
    }
}

/// Where the Thumb code starts that covers an offset, by the mapping symbols. `None` in Arm code and in data.
fn thumb_code_around(inputs: &Inputs, section: SectionId, offset: u64) -> Option<u64> {
    let object = &inputs.files[inputs.sections[section].file].object;
    let marks = (0..object.first_global).map(|index| object.symbol(index)).filter_map(|symbol| {
        let is_before = symbol.place == SymbolPlace::Section(inputs.bodies[section].index) && symbol.value <= offset;
        match Mapping::parse(is_before.then(|| object.symbol_name(&symbol))?)? {
            Mapping::Code { .. } => None,
            mapping => Some((symbol.value, mapping == Mapping::Thumb)),
        }
    });
    marks.max().and_then(|(start, is_thumb)| is_thumb.then_some(start))
}

pub const TARGETS: &[Target] = facts::TARGETS;

impl Cpu for Arm {
    fn copy(&self) -> Box<dyn Cpu> {
        Box::new(Self {
            core: self.core.clone(),
            attributes: self.attributes.clone(),
            code_order: self.code_order.clone(),
            pools: ArmPools::default(),
            gateways: self.gateways.clone(),
            substitutes: self.substitutes.clone(),
            added_entries: Default::default(),
            uses_descriptors: self.uses_descriptors.load(Relaxed).into(),
            static_base: OnceLock::new(),
            ..*self
        })
    }

    fn machine_code(&self, _: &Object) -> Option<CodeFacts> {
        (!self.code_order.is_big).then(|| machine_code::facts(&self.core))
    }

    fn scan(&self, scanner: &mut Scanner<'_>) {
        scanner.each(|scanner, relocation| match facts::use_of(self.real_type(relocation.kind)) {
            Use::Slot(Slot::TlsDescriptor) => {
                self.uses_descriptors.store(true, Relaxed);
                descriptors::slot_for(scanner.key(relocation), scanner.value(relocation), scanner.inputs.linkage)
                    .map_or(Use::Nothing, Use::Slot)
            }
            used => used,
        });
    }

    fn roots(&self) -> Vec<SymbolId> {
        self.gateways.entry_functions()
    }

    fn attributes(&self) -> Vec<u8> {
        self.attributes.clone()
    }

    fn mark_joins(&self, inputs: &mut Inputs, layout: &mut Layout) -> Result<()> {
        exidx::close_joined(inputs, layout);
        Ok(())
    }

    fn fit_plt(&self, usual: Abi, _: &Inputs, _: bool) -> Abi {
        if self.core.is_thumb_only {
            let static_indirect = StaticIndirect { short_stubs: None, prefix: None, ..usual.static_indirect };
            thumb_plt::abi(Abi { static_indirect, ..usual }, &self.core)
        } else if self.core.has_blx {
            usual
        } else {
            plt::without_blx(usual)
        }
    }

    fn add_sections(&mut self, inputs: &mut Inputs, matcher: &Matcher, program: &Program) -> Result<()> {
        self.substitutes.add_sections(inputs, matcher);
        let needs_trampoline = *self.uses_descriptors.get_mut() && inputs.linkage.is_shared_library;
        self.trampoline = needs_trampoline.then(|| Trampoline::add(inputs, matcher));
        self.gateways.add_section(inputs, program)
    }

    fn add_veneers(&mut self, placement: &mut Placement<'_>) -> Result<()> {
        self.substitutes.plan(placement);
        self.added_entries = exidx::edit(placement);
        placement.again()?;
        self.pools = ArmPools::new(&self.core, placement);
        self.revise_veneers(placement).map(drop)
    }

    fn revise_veneers(&mut self, placement: &mut Placement<'_>) -> Result<bool> {
        self.pools.settle(&self.core, self.trampoline, placement)
    }

    fn finish(&mut self, placement: &Placement<'_>) {
        let addresses = &placement.addresses();
        self.static_base = OnceLock::new();
        self.pools.finish(&self.core, addresses);
        self.pools.warn(addresses, placement.options.fatal_warnings, placement.diagnostics);
        self.substitutes.finish(placement);
        self.gateways.check_addresses(addresses, placement.diagnostics);
    }

    fn relocate(&self, relocator: &mut Relocator<'_>, out: &mut [u8]) {
        let section = relocator.section;
        relocator.each::<Self>(out, |site, out| self.apply(section, site, out).map(|()| 0));
        self.pools.detours_from(section).iter().for_each(|detour| detour.divert(relocator, out));
        if let Err(problem) = self.substitutes.divert(section, &relocator.image.addresses, out) {
            relocator.report(Relocation { offset: 0, kind: elf::R_ARM_NONE, symbol: 0, addend: 0 }, problem);
        }
        self.added_entries.write(relocator.image, section, out);
    }

    fn write_own(&self, image: &Image<'_>, section: SectionId, out: &mut [u8]) -> std::result::Result<(), String> {
        self.added_entries.write(image, section, out);
        self.pools.write(&image.addresses, section, out)?;
        self.substitutes.write(section, &image.addresses, out).map_err(|_| "a substitute lies outside its section")?;
        self.gateways.write(&image.addresses, section, out)
    }

    fn finish_big_endian(&self, image: &Image<'_>, section: SectionId, out: &mut [u8]) {
        if image.inputs.bodies[section].index != 0 {
            self.code_order.finish_input(section, out);
        } else if image.inputs.sections[section].has(elf::SHF_EXECINSTR) && !out.is_empty() {
            self.code_order.finish_own(section, &self.own_symbols(image), out);
        }
    }

    fn own_symbols(&self, image: &Image<'_>) -> Vec<OwnSymbol> {
        self.pools
            .symbols(&image.addresses)
            .into_iter()
            .chain(plt::mapping_symbols(&self.fit_plt(plt::abi(), image.inputs, false), image.inputs, image.options))
            .chain(self.gateways.mapping_symbol())
            .chain(self.substitutes.symbols.iter().cloned())
            .chain(mappings::for_unmarked_data(image))
            .chain(self.trampoline.map(|own| OwnSymbol::mapping(Mapping::Arm, own.section, 0)))
            .collect()
    }

    fn reset_section(&self, image: &Image<'_>) -> Option<SectionId> {
        references::reset_section(image).filter(|_| self.core.is_thumb_only)
    }

    fn initial_stack(&self, image: &Image<'_>, start: SectionId) -> Option<u64> {
        references::initial_stack(image, start)
    }

    fn stack_facts(&self, _: &Inputs) -> Option<StackFacts<'_>> {
        let taking = Box::new(|kind| references::taking(self.real_type(kind)));
        let is_readable = self.core.is_thumb_only && !self.code_order.is_big;
        is_readable.then_some(StackFacts { cpu: tsugi_stack::Cpu::Thumb, taking, absent_tail_call: None })
    }

    fn header_flags(&self) -> u32 {
        const EABI_VERSION_5: u32 = 5 << 24;
        let order = if self.code_order.is_be8 { BE8 } else { 0 };
        EABI_VERSION_5 | order | if self.core.passes_floats_in_registers { 0x400 } else { 0x200 }
    }

    fn start_of(&self, named: SymbolId) -> SymbolId {
        self.gateways.function_behind(named).unwrap_or(named)
    }

    fn write_side_files(&self, image: &Image<'_>) -> Result<()> {
        self.gateways.write_import_library(image)
    }
}
