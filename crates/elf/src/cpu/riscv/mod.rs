//! RISC-V, 32 and 64 bits.
//!
//! An address is built by two instructions: `lui` or `auipc` gives the upper 20 bits, the next adds a signed low 12.
//! The low half of a PC-relative pair does not name the target: it names the label of its `auipc`. Compilers always
//! emit the long forms and mark them; the linker shortens what turns out to be near, so even distances within one
//! section are left to relocations.

mod attributes;
mod emitted;
mod facts;
mod joins;
mod machine_code;
mod plt;
mod references;
mod relax;
mod relocate;

use object::elf;
use tsugi_base::{Diagnostic, Diagnostics, Result};
use tsugi_layout::{Layout, SectionId};
use tsugi_machine_code::riscv::{Isa, Xlen};

use self::relax::{Relaxable, Relaxed};
use super::attributes::{has_code, libraries_with_code};
use super::scanner::Scanner;
use super::{CodeFacts, Cpu, GlobalPointer, Joining, StackFacts};
use crate::addresses::Placement;
use crate::format::{Object, Relocation};
use crate::image::{Image, Relocator};
use crate::inputs::Inputs;
use crate::options::Options;
use crate::target::{Slot, Target, Use};

const COMPRESSED: u32 = 1;
const FLOAT_ABI: u32 = 6;
const EMBEDDED: u32 = 8;
const GLOBAL_POINTER: &str = "__global_pointer$";

pub struct RiscV {
    flags: u32,
    attributes: attributes::Merged,
    /// Found in the first round of the layout.
    relaxed: Option<Relaxable>,
}

impl RiscV {
    pub fn new(inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) -> Result<Self> {
        Ok(Self {
            flags: merge_flags(inputs, options, diagnostics),
            attributes: attributes::merge(inputs, options, diagnostics)?,
            relaxed: None,
        })
    }

    fn relaxed(&self, section: SectionId) -> Option<&Relaxed> {
        self.relaxed.as_ref()?.get(section)
    }
}

fn merge_flags(inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) -> u32 {
    let describe = |flags: u32| {
        let float = ["soft-float", "single-float", "double-float", "quad-float"][(flags & FLOAT_ABI) as usize / 2];
        format!("the {float} ABI{}", if flags & EMBEDDED != 0 { " with 16 registers (RVE)" } else { "" })
    };

    let objects = || inputs.files.ids().filter(|&file| has_code(inputs, file)).map(|file| &inputs.files[file].object);
    let mut modules = objects().chain(libraries_with_code(inputs));
    // The loader checks the ABI even of a library that holds only data.
    let Some(first) = modules.next() else {
        return inputs.files.iter().map(|file| file.object.flags).find(|&flags| flags != 0).unwrap_or(0);
    };
    for object in modules {
        if (object.flags ^ first.flags) & (FLOAT_ABI | EMBEDDED) != 0 && !options.allows_mismatch {
            let message = format!(
                "{} uses {}, but {} uses {}",
                object.origin,
                describe(object.flags),
                first.origin,
                describe(first.flags)
            );
            diagnostics.report(Diagnostic::error(message).note("compile everything with the same -mabi"));
        }
    }
    // What else a library needs of the core is its own affair.
    objects().fold(first.flags & (FLOAT_ABI | EMBEDDED), |flags, object| flags | object.flags & !(FLOAT_ABI | EMBEDDED))
}

pub const TARGETS: &[Target] = facts::TARGETS;

impl Cpu for RiscV {
    fn copy(&self) -> Box<dyn Cpu> {
        Box::new(Self { attributes: self.attributes.clone(), relaxed: None, ..*self })
    }

    fn machine_code(&self, object: &Object) -> Option<CodeFacts> {
        Some(machine_code::facts(&self.attributes.architecture, object))
    }

    fn scan(&self, scanner: &mut Scanner<'_>) {
        let is_64 = scanner.inputs.target.is_64;
        scanner.each(|scanner, relocation| match facts::use_of(relocation.kind, is_64) {
            Use::Slot(Slot::TlsDescriptor) => scanner.thread_local(Slot::TlsDescriptor, relocation),
            used => used,
        });
    }

    fn attributes(&self) -> Vec<u8> {
        self.attributes.bytes.clone()
    }

    fn features(&self) -> super::Features {
        let names = &["landing pads without labels", "a shadow stack", "landing pads with labels"];
        super::Features { property: 0xc000_0000, names }
    }

    fn joining_of(&self, property: u32) -> Option<Joining> {
        (property == self.features().property).then_some(Joining::Feature)
    }

    fn mark_joins(&self, inputs: &mut Inputs, layout: &mut Layout) -> Result<()> {
        joins::keep_alignments(inputs, layout, if self.flags & COMPRESSED != 0 { 2 } else { 4 })
    }

    fn global_pointer(&self, options: &Options) -> Option<GlobalPointer> {
        let is_used = !options.skips_relaxation && !options.skips_gp_relaxation && !self.attributes.repurposes_gp;
        let upper_types = &[elf::R_RISCV_HI20, elf::R_RISCV_PCREL_HI20];
        is_used.then_some(GlobalPointer { symbol: GLOBAL_POINTER, reach: 0x800, upper_types })
    }

    fn relax(&mut self, placement: &mut Placement<'_>) -> Result<bool> {
        let uses_gp = self.global_pointer(placement.options).is_some();
        let relaxed = self.relaxed.get_or_insert_with(|| relax::find_candidates(placement));

        relax::run(relaxed, uses_gp, placement).map(|()| true)
    }

    fn relocate(&self, relocator: &mut Relocator<'_>, out: &mut [u8]) {
        relocate::section(relocator, self.relaxed(relocator.section), out);
    }

    /// The first word of `.got.plt` is for the dynamic loader, and -1 until then.
    fn write_own(&self, image: &Image<'_>, _: SectionId, out: &mut [u8]) -> std::result::Result<(), String> {
        out[..image.inputs.target.word_size() as usize].fill(0xff);
        Ok(())
    }

    fn as_applied(&self, image: &Image<'_>, section: SectionId) -> Vec<Relocation> {
        emitted::as_applied(image, section, self.relaxed(section))
    }

    fn initial_stack(&self, image: &Image<'_>, start: SectionId) -> Option<u64> {
        references::initial_stack(image, start)
    }

    fn stack_facts(&self, inputs: &Inputs) -> Option<StackFacts<'_>> {
        let is_64 = inputs.target.is_64;
        let general = Isa::general(if is_64 { Xlen::Rv64 } else { Xlen::Rv32 });
        let cpu = tsugi_stack::Cpu::RiscV(Isa::parse(&self.attributes.architecture).unwrap_or(general));
        Some(StackFacts { cpu, taking: Box::new(move |kind| references::taking(kind, is_64)), absent_tail_call: None })
    }

    fn header_flags(&self) -> u32 {
        self.flags
    }
}
