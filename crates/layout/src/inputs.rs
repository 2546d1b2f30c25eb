//! What the engine is told about input files and sections.

use bstr::ByteSlice;
use object::elf;
use tsugi_base::define_id;

define_id!(
    /// An input file. Ids follow the order of loading.
    pub FileId
);
define_id!(pub SectionId);

/// `SHF_ARM_PURECODE` and `SHF_AARCH64_PURECODE`
pub(crate) const EXECUTE_ONLY: u32 = 0x2000_0000;
pub(crate) const UNWIND_INDEX: &[u8] = b".ARM.exidx";

/// The names that file patterns see.
#[derive(Clone, Copy)]
pub struct InputFile<'a> {
    /// The path as given, or an archive member's own name.
    pub name: &'a [u8],
    pub archive: Option<&'a [u8]>,
}

impl std::fmt::Display for InputFile<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.archive {
            Some(archive) => write!(out, "{}({})", archive.as_bstr(), self.name.as_bstr()),
            None => self.name.as_bstr().fmt(out),
        }
    }
}

#[derive(Clone, Copy)]
pub struct InputSection<'a> {
    pub name: &'a [u8],
    pub size: u64,
    pub file: FileId,
    pub kind: elf::SectionType,
    /// The low half of `sh_flags`, which holds every defined flag.
    pub flags: u32,
    pub alignment_log2: u8,
    /// Emptied by an edit, such as string merging. Unlike a section that was always empty, it asks for no alignment.
    pub is_vacated: bool,
    /// The linker made it.
    pub is_synthetic: bool,
}

bitflags::bitflags! {
    /// The properties by which sections are compared and combined.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Traits: u8 {
        /// Takes addresses.
        const ALLOCATED = 1;
        /// Takes load addresses too.
        const LOADED = 1 << 1;
        /// Has bytes in the file.
        const CONTENTS = 1 << 2;
        const READ_ONLY = 1 << 3;
        const CODE = 1 << 4;
        /// Loaded and not code, even when read-only.
        const DATA = 1 << 5;
        const THREAD_LOCAL = 1 << 6;
        const DEBUG = 1 << 7;
    }
}

impl Traits {
    /// Zeroed thread-local data takes no room in the image, only in each thread's copy.
    pub fn is_tls_zeros(self) -> bool {
        self.contains(Self::THREAD_LOCAL) && !self.contains(Self::LOADED)
    }

    pub fn occupies_memory(self) -> bool {
        self.contains(Self::ALLOCATED) && !self.is_tls_zeros()
    }
}

impl InputSection<'_> {
    #[inline]
    pub fn has(&self, flag: elf::SectionFlags) -> bool {
        u64::from(self.flags) & flag.0 != 0
    }

    /// While GNU ld places sections, most of its own have no type yet.
    pub(crate) fn known_kind(&self) -> Option<elf::SectionType> {
        let is_typed = !self.is_synthetic
            || self.kind != elf::SHT_PROGBITS
            || matches!(self.name, b".got" | b".plt" | b".interp" | b".eh_frame_hdr");
        is_typed.then_some(self.kind)
    }

    /// Other processors use the same number for other types.
    pub fn is_unwind_index(&self) -> bool {
        self.kind == elf::SHT_ARM_EXIDX && self.name.starts_with(UNWIND_INDEX)
    }

    pub fn is_debug(&self) -> bool {
        let prefixes: [&[u8]; 5] = [b".debug", b".zdebug", b".gnu.debuglto_", b".stab", b".line"];
        !self.has(elf::SHF_ALLOC) && prefixes.iter().any(|prefix| self.name.starts_with(prefix))
    }

    pub fn takes_memory(&self) -> bool {
        self.size != 0 && self.has(elf::SHF_ALLOC)
    }

    pub fn traits(&self) -> Traits {
        let (has_contents, is_code) = (self.kind != elf::SHT_NOBITS, self.has(elf::SHF_EXECINSTR));
        let is_loaded = has_contents && self.has(elf::SHF_ALLOC);
        let mut traits = Traits::empty();
        traits.set(Traits::ALLOCATED, self.has(elf::SHF_ALLOC));
        traits.set(Traits::LOADED, is_loaded);
        traits.set(Traits::CONTENTS, has_contents);
        traits.set(Traits::READ_ONLY, !self.has(elf::SHF_WRITE));
        traits.set(Traits::CODE, is_code);
        traits.set(Traits::DATA, is_loaded && !is_code && (!self.is_synthetic || self.kind == elf::SHT_NOTE));
        traits.set(Traits::THREAD_LOCAL, self.has(elf::SHF_TLS));
        traits.set(Traits::DEBUG, self.is_debug());
        traits
    }
}
