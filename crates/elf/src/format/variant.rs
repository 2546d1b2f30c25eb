//! The kinds of ELF file. Only this folder looks at the class, the byte order and the form of relocations.

use object::elf;

use super::order::ByteOrder;

/// The byte order of a file's tables once it is loaded.
pub type Endian = object::LittleEndian;
pub const ENDIAN: Endian = object::LittleEndian;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Addends {
    /// `SHT_REL`: an addend lies in the field that is to be relocated.
    InPlace,
    /// `SHT_RELA`: it lies in the relocation.
    Explicit,
}

/// What all the files of one link have in common.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    pub machine: elf::Machine,
    pub is_64: bool,
    pub order: ByteOrder,
}

#[derive(Clone, Copy)]
pub struct Variant {
    /// The name that `OUTPUT_FORMAT` and `--oformat` take.
    pub format: &'static str,
    /// The name in messages.
    pub description: &'static str,
    pub machine: elf::Machine,
    pub is_64: bool,
    pub order: ByteOrder,
    pub addends: Addends,
    /// The largest page that the psABI allows for. No offset in a file is aligned further.
    pub max_page_size: u64,
}

impl Variant {
    pub fn identity(self) -> Identity {
        Identity { machine: self.machine, is_64: self.is_64, order: self.order }
    }

    /// For a table that the linker itself reads again, like those of a loaded file.
    #[inline(always)]
    pub fn as_loaded(self) -> Self {
        Self { order: ByteOrder::Little, ..self }
    }

    pub fn word_size(self) -> u64 {
        if self.is_64 { 8 } else { 4 }
    }

    pub fn last_address(self) -> u64 {
        if self.is_64 { u64::MAX } else { u32::MAX.into() }
    }

    /// A difference of addresses, which on a 32-bit machine wraps at 4 GiB.
    #[inline(always)]
    pub fn signed(self, value: u64) -> i64 {
        if self.is_64 { value as i64 } else { (value as i32).into() }
    }

    pub fn for_dwarf(self) -> tsugi_dwarf::Machine {
        tsugi_dwarf::Machine { address_size: self.word_size() as u8, is_big_endian: self.order.is_big() }
    }

    pub fn has_explicit_addends(self) -> bool {
        self.addends == Addends::Explicit
    }

    pub fn file_header_size(self) -> u64 {
        if self.is_64 { 64 } else { 52 }
    }

    pub fn program_header_size(self) -> u64 {
        if self.is_64 { 56 } else { 32 }
    }

    pub fn section_header_size(self) -> u64 {
        if self.is_64 { 64 } else { 40 }
    }

    pub fn symbol_size(self) -> u64 {
        if self.is_64 { 24 } else { 16 }
    }

    pub fn relocation_size(self) -> u64 {
        self.word_size() * if self.has_explicit_addends() { 3 } else { 2 }
    }

    /// The type of a relocation section, and how its name starts.
    pub fn relocation_section(self) -> (elf::SectionType, &'static str) {
        if self.has_explicit_addends() { (elf::SHT_RELA, ".rela") } else { (elf::SHT_REL, ".rel") }
    }
}
