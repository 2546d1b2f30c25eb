//! What is linked for: a kind of ELF file, a system's conventions, and the table of facts about a CPU.
//!
//! This folder has only the types. Each CPU's folder fills them in, so that no pass needs to ask which CPU it serves.

mod facts;
mod plt;
mod quirks;
mod uses;

use object::elf;

pub use self::facts::{
    DynamicFacts, Facts, GotShape, LoaderExtras, RelocationFacts, Signing, ThreadLocalFacts, ThreadPointer,
};
pub use self::plt::{
    Abi, FirstValue, IndirectOrder, Pushes, StaticIndirect, Stub, StubPrefix, StubShape, StubUnwinding,
};
pub use self::quirks::{Constants, EarlySlots, FirmwareQuirks, GotOwner, Quirks, SectionSymbols};
pub use self::uses::{DataField, Operation, Slot, Use};
use crate::format::{Addends, Applied, Relocation, Variant, swap_fields};
use crate::options::Options;

/// How the output is loaded.
#[derive(Clone, Copy, Default)]
pub struct Linkage {
    /// It may be loaded at any address.
    pub is_position_independent: bool,
    pub is_shared_library: bool,
    /// It has a dynamic section.
    pub is_dynamic: bool,
}

#[derive(Clone, Copy)]
pub struct Target {
    /// The names that `-m` takes.
    pub emulations: &'static [&'static str],
    /// How the names of its tools start, as in `aarch64-linux-gnu-ld`.
    pub tool_prefix: &'static str,
    pub variant: Variant,
    pub is_linux: bool,
    /// Where the default script puts a program whose addresses are fixed.
    pub image_base: u64,
    pub cpu: &'static Facts,
}

impl std::ops::Deref for Target {
    type Target = Variant;

    fn deref(&self) -> &Variant {
        &self.variant
    }
}

impl Target {
    /// Whether `OUTPUT_ARCH` may name this.
    pub fn is_architecture(&self, name: &str) -> bool {
        // The name of a 64-bit machine may start with that of its forerunner.
        (self.is_64 || !name.ends_with("-64"))
            && self.cpu.architectures.iter().any(|start| name.to_ascii_lowercase().starts_with(start))
    }

    /// The kind of file whose form the run-time relocations have.
    pub fn for_loader(&self, options: &Options) -> Variant {
        let is_explicit = options.lld.wants_explicit_addends.unwrap_or(self.has_explicit_addends());
        Variant { addends: if is_explicit { Addends::Explicit } else { Addends::InPlace }, ..self.variant }
    }

    /// What a relocation of a section with these bytes does, told as closely as the instruction allows.
    pub fn use_in_code(&self, relocation: &Relocation, code: &[u8]) -> Use {
        let facts = &self.cpu.relocations;
        match ((facts.use_of)(relocation.kind, self.is_64), facts.branch_before) {
            (used @ (Use::Callable | Use::Relative), Some(branch_before)) => {
                code.get(..relocation.offset as usize).and_then(branch_before).unwrap_or(used)
            }
            (used, _) => used,
        }
    }

    /// The addend of a `SHT_REL` relocation of a section with these bytes.
    #[inline]
    pub fn addend_in_place(&self, relocation: &Relocation, data: &[u8]) -> Applied<i64> {
        let (facts, at) = (&self.cpu.relocations, relocation.offset as usize);
        if !self.order.is_big() {
            return (facts.addend_in_place)(relocation.kind, data, at);
        }
        let rest = data.get(at..).unwrap_or_default();
        let field = &mut [0; 8][..rest.len().min(8)];
        field.copy_from_slice(&rest[..field.len()]);
        swap_fields(field, (facts.ordered_units)(relocation.kind));
        (facts.addend_in_place)(relocation.kind, field, 0)
    }

    /// Zero for a relocation that fills no plain field.
    pub fn data_size(&self, kind: elf::RelocationType) -> usize {
        (self.cpu.relocations.data_field)(kind).map_or(0, |field| field.size)
    }

    pub fn relocation_name(&self, kind: elf::RelocationType) -> String {
        let renamed = self.cpu.relocations.renamed.iter().find(|renamed| renamed.0 == kind.0).map(|renamed| renamed.1);
        renamed
            .or(elf::machine_names(self.machine).r.name(kind))
            .map_or_else(|| format!("type {}", kind.0), str::to_owned)
    }
}
