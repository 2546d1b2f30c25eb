//! What each CPU does its own way. Calls cross this boundary once for each section, never for each relocation.

mod aarch64;
mod arm;
mod attributes;
mod riscv;
mod veneers;
mod x86_64;

use object::elf::{self, RelocationType};
use tsugi_base::{Diagnostics, Result};
use tsugi_layout::{FileId, Layout, Matcher, Program, SectionId};

use crate::addresses::Value;
use crate::dynamic::Abi;
use crate::got::{Shape, Slot};
use crate::input::Relocation;
use crate::lay_out::Placement;
use crate::options::Options;
use crate::relocate::{Encoding, Relocator};
use crate::resolve::SymbolId;
use crate::scan::Scanner;
use crate::sections::Inputs;
use crate::target::{Linkage, Machine, Target};
use crate::write::{Image, OwnSymbol};

/// The GNU property with a bit for each protection that the code is fit for. The lowest is for marked branch targets.
pub struct Features {
    pub property: u32,
    pub names: &'static [&'static str],
}

/// How the bits that the files give a GNU property become the output's.
#[derive(Clone, Copy)]
pub enum Joining {
    /// It holds if every file has it.
    Feature,
    /// It holds if any file has it.
    Need,
    /// The same, but the record is kept only if every file has one.
    Use,
}

/// The methods stand in the order in which a link calls them.
pub trait Cpu: Sync {
    /// Symbols that garbage collection must keep.
    fn roots(&self) -> Vec<SymbolId> {
        Vec::new()
    }

    /// The merged contents of the attributes section, if the CPU has one.
    fn attributes(&self) -> Vec<u8> {
        Vec::new()
    }

    fn features(&self) -> Features {
        Features { property: 0xc000_0000, names: &["BTI"] }
    }

    /// The features that a file claims in another way than by a GNU property.
    fn implied_features(&self, _file: FileId) -> u32 {
        0
    }

    /// How the values of one of the processor's own GNU properties are joined. `None` leaves it out.
    fn joining_of(&self, _property: u32) -> Option<Joining> {
        None
    }

    /// A GNU property that the CPU's module has merged itself, with its contents.
    fn own_property(&self) -> Option<(u32, Vec<u8>)> {
        None
    }

    /// For `-r`: records in the joined sections what the final link would have learnt from their boundaries.
    fn mark_joins(&self, _inputs: &mut Inputs, _layout: &mut Layout) -> Result<()> {
        Ok(())
    }

    fn scan(&self, scanner: &mut Scanner<'_>);

    /// Whether the core can run the stubs of the PLT.
    fn has_plt(&self) -> bool {
        true
    }

    fn got_shape(&self) -> Shape;

    fn add_sections(&mut self, _inputs: &mut Inputs, _matcher: &Matcher, _program: &Program) -> Result<()> {
        Ok(())
    }

    /// A section type that gets a segment of its own, and that segment's type.
    fn own_segment(&self) -> Option<(elf::SectionType, elf::ProgramType)> {
        None
    }

    /// Runs once, after the first layout, and leaves the layout up to date.
    fn add_veneers(&mut self, _placement: &mut Placement<'_>) -> Result<()> {
        Ok(())
    }

    /// Runs when code has moved since then. Says whether the veneers have changed.
    fn revise_veneers(&mut self, _placement: &mut Placement<'_>) -> Result<bool> {
        Ok(false)
    }

    /// Runs in each round of the layout. Says whether sizes may have changed.
    fn relax(&mut self, _placement: &mut Placement<'_>) -> Result<bool> {
        Ok(false)
    }

    /// Runs when the addresses are final.
    fn finish(&mut self, _placement: &Placement<'_>) {}

    fn relocate(&self, relocator: &mut Relocator<'_>, out: &mut [u8]);

    /// Pads code where the script gives no fill pattern. The gap is already zero.
    fn fill_code_gap(&self, _gap: &mut [u8]) {}

    fn write_own(&self, _image: &Image<'_>, _section: SectionId, _out: &mut [u8]) -> std::result::Result<(), String> {
        Ok(())
    }

    fn own_symbols(&self, _image: &Image<'_>) -> Vec<OwnSymbol> {
        Vec::new()
    }

    /// A section's relocations as relaxation left them, for `--emit-relocs`.
    fn as_applied(&self, image: &Image<'_>, section: SectionId) -> Vec<Relocation> {
        image.inputs.relocations(section).iter().collect()
    }

    fn header_flags(&self) -> u32 {
        0
    }

    fn write_side_files(&self, _image: &Image<'_>) -> Result<()> {
        Ok(())
    }
}

/// Also checks that the objects' ABIs agree.
pub fn cpu(inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) -> Result<Box<dyn Cpu>> {
    Ok(match inputs.target.machine {
        Machine::Arm => Box::new(arm::Arm::new(inputs, options, diagnostics)?),
        Machine::AArch64 => Box::new(aarch64::AArch64::new(inputs, options, diagnostics)?),
        Machine::RiscV => Box::new(riscv::RiscV::new(inputs, options, diagnostics)?),
        Machine::X86_64 => Box::new(x86_64::X86_64),
    })
}

pub fn dynamic_abi(target: Target, marks_branch_targets: bool) -> Abi {
    match target.machine {
        Machine::Arm => arm::plt::abi(),
        Machine::AArch64 => aarch64::plt::abi(marks_branch_targets),
        Machine::RiscV => riscv::plt::abi(target.is_64),
        Machine::X86_64 => x86_64::plt::abi(marks_branch_targets),
    }
}

/// How a relocation in debug information changes its field: the field's size, and whether the value replaces it (0),
/// is added to it (1) or is taken from it (-1).
pub fn debug_field(target: Target, kind: RelocationType) -> (usize, i8) {
    match target.machine {
        Machine::Arm => (arm::Arm::data_size(kind), 1),
        Machine::AArch64 => (aarch64::AArch64::data_size(kind), 0),
        Machine::RiscV => riscv::arithmetic(kind).unwrap_or((riscv::RiscV::data_size(kind), 0)),
        Machine::X86_64 => (x86_64::X86_64::data_size(kind), 0),
    }
}

/// The slot that a thread-local access really needs. In an executable it becomes cheaper: an offset from the thread
/// pointer, loaded if the variable is in a library, and `None`, a constant, if not.
fn tls_slot(requested: Slot, value: impl FnOnce() -> Value, linkage: Linkage) -> Option<Slot> {
    match requested {
        _ if linkage.is_shared_library => Some(requested),
        Slot::Module => None,
        _ => value().is_dynamic.then_some(Slot::TlsOffset),
    }
}
