//! A folder for each CPU: its table of facts, and what it does its own way once the objects are known.
//!
//! Calls cross this boundary once for each section, never for each relocation.

mod aarch64;
mod arm;
mod attributes;
mod i386;
mod riscv;
mod scanner;
pub mod targets;
mod veneers;
mod x86;
mod x86_64;

use object::elf::RelocationType;
use tsugi_base::{Diagnostics, Result};
use tsugi_layout::{FileId, Layout, Matcher, Program, SectionId};
use tsugi_machine_code::{BranchForm, InstructionSet, RelocationKind};
use tsugi_stack::ReferenceKind;

pub use self::scanner::{Findings, Scanner};
pub use self::targets::names_linux;
use crate::addresses::Placement;
use crate::format::{ByteOrder, Object, Relocation};
use crate::image::{Image, Relocator};
use crate::inputs::{Inputs, OwnSymbol, SymbolId, Value};
use crate::options::Options;
use crate::target::{Abi, Linkage, Slot, Target, Use};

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
    /// A copy for another layout. It is only asked of one that has not taken part in any.
    fn copy(&self) -> Box<dyn Cpu>;

    /// Symbols that garbage collection must keep.
    fn roots(&self) -> Vec<SymbolId> {
        Vec::new()
    }

    /// The merged contents of the attributes section, if the CPU has one.
    fn attributes(&self) -> Vec<u8> {
        Vec::new()
    }

    fn features(&self) -> Features {
        Features { property: 0xc000_0000, names: &["BTI", "PAC", "GCS"] }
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
    fn own_property(&self, _order: ByteOrder) -> Option<(u32, Vec<u8>)> {
        None
    }

    /// For `-r`: records in the joined sections what the final link would have learnt from their boundaries.
    fn mark_joins(&self, _inputs: &mut Inputs, _layout: &mut Layout) -> Result<()> {
        Ok(())
    }

    /// `None` if the CPU's code cannot be rewritten.
    fn machine_code(&self, _object: &Object) -> Option<CodeFacts> {
        None
    }

    /// Makes a function of `-fsplit-stack` ask for `extra` more bytes. Says whether its code has a known form.
    fn widen_stack_check(&self, _function: &mut [u8], _extra: u32) -> bool {
        false
    }

    fn scan(&self, scanner: &mut Scanner<'_>);

    /// Fits the PLT to the core and to the kind of output.
    fn fit_plt(&self, usual: Abi, _inputs: &Inputs, _marks_branch_targets: bool) -> Abi {
        usual
    }

    /// Whether the scan may replace some load from the GOT by an instruction that reaches less far.
    fn may_replace_loads(&self, _inputs: &Inputs) -> bool {
        false
    }

    /// Notes the symbols that such an instruction does not reach in a trial layout, so that the scan gives them slots.
    fn keep_far_loads(&mut self, _trial: &Image<'_>) {}

    /// Gives the PLT the protection that the options ask for.
    fn harden_plt(&self, usual: Abi, _marks_branch_targets: bool, _options: &Options) -> Abi {
        usual
    }

    fn add_sections(&mut self, _inputs: &mut Inputs, _matcher: &Matcher, _program: &Program) -> Result<()> {
        Ok(())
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

    /// Runs last on each section of a big-endian output. An object's section is in the order that it came in, and the
    /// linker's own code is little-endian.
    fn finish_big_endian(&self, _image: &Image<'_>, _section: SectionId, _out: &mut [u8]) {}

    fn own_symbols(&self, _image: &Image<'_>) -> Vec<OwnSymbol> {
        Vec::new()
    }

    fn global_pointer(&self, _options: &Options) -> Option<GlobalPointer> {
        None
    }

    /// A section's relocations as relaxation left them, for `--emit-relocs`.
    fn as_applied(&self, image: &Image<'_>, section: SectionId) -> Vec<Relocation> {
        image.inputs.relocations(section).iter().collect()
    }

    /// The section with the code that the hardware starts, if the image says so by itself.
    fn reset_section(&self, _image: &Image<'_>) -> Option<SectionId> {
        None
    }

    /// The address that the stack pointer starts with, if that is plain to see. `start` has the entry point.
    fn initial_stack(&self, _image: &Image<'_>, _start: SectionId) -> Option<u64> {
        None
    }

    /// `None` if the stack analysis cannot read the CPU's code.
    fn stack_facts(&self, _inputs: &Inputs) -> Option<StackFacts<'_>> {
        None
    }

    fn header_flags(&self) -> u32 {
        0
    }

    /// The symbol at which a program starts whose entry point is named `named`.
    fn start_of(&self, named: SymbolId) -> SymbolId {
        named
    }

    fn write_side_files(&self, image: &Image<'_>) -> Result<()> {
        if image.options.arm.out_implib.is_some() {
            tsugi_base::bail!("`--out-implib` is not supported for {}", image.inputs.target.description);
        }
        Ok(())
    }
}

/// The slot that a thread-local access really needs. In an executable it becomes cheaper: an offset from the thread
/// pointer, loaded if the variable is in a library, and `None`, a constant, if not.
pub(crate) fn tls_slot(requested: Slot, value: impl FnOnce() -> Value, linkage: Linkage) -> Option<Slot> {
    match requested {
        _ if linkage.is_shared_library => Some(requested),
        Slot::Module => None,
        Slot::NegatedTlsOffset => value().is_dynamic.then_some(requested),
        _ => value().is_dynamic.then_some(Slot::TlsOffset),
    }
}

pub struct Family {
    pub targets: &'static [Target],
    /// Also checks that the objects' ABIs agree.
    new: fn(&Inputs, &Options, &Diagnostics) -> Result<Box<dyn Cpu>>,
}

/// The one place outside its folder that names a CPU.
pub const FAMILIES: [Family; 5] = [
    Family {
        targets: arm::TARGETS,
        new: |inputs, options, diagnostics| Ok(Box::new(arm::Arm::new(inputs, options, diagnostics)?)),
    },
    Family {
        targets: aarch64::TARGETS,
        new: |inputs, options, diagnostics| Ok(Box::new(aarch64::AArch64::new(inputs, options, diagnostics)?)),
    },
    Family {
        targets: riscv::TARGETS,
        new: |inputs, options, diagnostics| Ok(Box::new(riscv::RiscV::new(inputs, options, diagnostics)?)),
    },
    Family { targets: x86_64::TARGETS, new: |_, _, _| Ok(Box::new(x86_64::X86_64::default())) },
    Family { targets: i386::TARGETS, new: |_, _, _| Ok(Box::new(i386::I386)) },
];

/// The CPU that can run all the objects.
pub fn for_objects(inputs: &Inputs, options: &Options, diagnostics: &Diagnostics) -> Result<Box<dyn Cpu>> {
    if options.arm.is_be8 && !(inputs.target.machine == object::elf::EM_ARM && inputs.target.order.is_big()) {
        tsugi_base::bail!("`--be8` is only for big-endian Arm, but the link is for {}", inputs.target.description);
    }
    let family =
        FAMILIES.iter().find(|family| family.targets.iter().any(|target| target.machine == inputs.target.machine));
    (family.expect("every target comes from a family").new)(inputs, options, diagnostics)
}

impl Clone for Box<dyn Cpu> {
    fn clone(&self) -> Self {
        self.copy()
    }
}

/// What rewriting needs to know about the code of one object.
#[derive(Clone, Copy)]
pub struct CodeFacts {
    pub set: InstructionSet,
    pub has_thumb2: bool,
    pub kind_of: fn(&Relocation) -> RelocationKind,
    pub type_of: fn(BranchForm) -> RelocationType,
    /// Whether a type gives the same bits wherever it stands, and whether it is on an instruction that relaxation may delete.
    pub is_absolute: fn(RelocationType) -> bool,
    pub is_upper_part: fn(RelocationType) -> bool,
    /// A jump of medium reach that changes no register, and the type that aims it.
    pub jump: Option<(&'static [u8], RelocationType)>,
}

/// A register that start-up code loads with a symbol, and from which relaxation takes the addresses near that.
pub struct GlobalPointer {
    pub symbol: &'static str,
    /// In either direction.
    pub reach: u64,
    /// The types on the instructions that relaxation then deletes.
    pub upper_types: &'static [RelocationType],
}

/// What the stack analysis needs to know about the code of a link.
pub struct StackFacts<'c> {
    pub cpu: tsugi_stack::Cpu,
    /// For the types of [`Cpu::as_applied`]. `None` for one that takes no address.
    pub taking: Box<dyn Fn(RelocationType) -> Option<Taking> + Sync + 'c>,
    /// The type of a tail call that becomes a no-operation if its symbol is missing, and a return of the same size.
    pub absent_tail_call: Option<(RelocationType, &'static [u8])>,
}

/// How a relocation takes an address.
#[derive(Clone, Copy)]
pub struct Taking {
    pub kind: ReferenceKind,
    /// The address is that of the symbol's slot.
    pub is_through_got: bool,
}

impl Taking {
    /// `field` is where the address goes, unless it is stored whole.
    fn of(used: Use, field: ReferenceKind) -> Option<Self> {
        match used {
            Use::Pointer => Some(Self { kind: ReferenceKind::Pointer, is_through_got: false }),
            Use::Callable | Use::Absolute | Use::Relative | Use::GotBase | Use::SignedPointer => {
                Some(Self { kind: field, is_through_got: false })
            }
            Use::Slot(Slot::Address) => Some(Self { kind: field, is_through_got: true }),
            Use::Nothing | Use::Call | Use::Jump | Use::ShortJump | Use::Slot(_) | Use::ThreadOffset => None,
        }
    }
}
