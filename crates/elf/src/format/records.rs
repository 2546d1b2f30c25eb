//! ELF32 and ELF64 tables, read in place. Each entry is widened as it is read, so nothing else depends on the class.

use object::elf::{self, RelocationType};
use object::{Pod, pod};
use tsugi_sys::{prefetch, prefetch_beyond};

use super::big_endian::swap_section_headers;
use super::variant::{ENDIAN, Endian, Variant};

#[derive(Clone, Copy)]
pub enum Table<Narrow: 'static, Wide: 'static> {
    Narrow(&'static [Narrow]),
    Wide(&'static [Wide]),
}

impl<Narrow, Wide> Default for Table<Narrow, Wide> {
    fn default() -> Self {
        Self::Wide(&[])
    }
}

/// As many whole entries as the bytes hold.
pub fn entries<T: Pod>(bytes: &'static [u8]) -> &'static [T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(entries, _)| entries)
}

impl<Narrow: Pod, Wide: Pod> Table<Narrow, Wide> {
    pub fn new(bytes: &'static [u8], is_64: bool) -> Self {
        if is_64 { Self::Wide(entries(bytes)) } else { Self::Narrow(entries(bytes)) }
    }

    #[inline]
    pub fn prefetch(&self, index: usize) {
        match self {
            Self::Narrow(entries) => entries.get(index).map(prefetch),
            Self::Wide(entries) => entries.get(index).map(prefetch),
        };
    }

    #[inline(always)]
    pub fn prefetch_beyond(&self, index: usize) {
        match self {
            Self::Narrow(entries) => entries.get(index).map(prefetch_beyond),
            Self::Wide(entries) => entries.get(index).map(prefetch_beyond),
        };
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Narrow(entries) => entries.len(),
            Self::Wide(entries) => entries.len(),
        }
    }
}

pub type SectionHeaders = Table<elf::SectionHeader32<Endian>, elf::SectionHeader64<Endian>>;
pub type Symbols = Table<elf::Sym32<Endian>, elf::Sym64<Endian>>;

#[derive(Clone, Copy, Default)]
pub struct SectionHeader {
    pub name: u32,
    pub kind: elf::SectionType,
    pub flags: u64,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
    pub info: u32,
    pub alignment: u64,
    pub entry_size: u64,
}

impl SectionHeader {
    pub fn has(&self, flag: elf::SectionFlags) -> bool {
        self.flags & flag.0 != 0
    }
}

impl SectionHeaders {
    /// From a table in the variant's own byte order.
    pub fn copied(bytes: &[u8], variant: Variant) -> Self {
        let copy = bytes.to_vec().leak();
        if variant.order.is_big() {
            swap_section_headers(copy, variant.is_64);
        }
        Self::new(copy, variant.is_64)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<SectionHeader> {
        macro_rules! widen {
            ($raw:expr) => {
                $raw.map(|raw| SectionHeader {
                    name: raw.sh_name.get(ENDIAN),
                    kind: raw.sh_type.get(ENDIAN),
                    flags: object::read::elf::SectionHeader::sh_flags(raw, ENDIAN).0,
                    address: raw.sh_addr.get(ENDIAN).into(),
                    offset: raw.sh_offset.get(ENDIAN).into(),
                    size: raw.sh_size.get(ENDIAN).into(),
                    link: raw.sh_link.get(ENDIAN),
                    info: raw.sh_info.get(ENDIAN),
                    alignment: raw.sh_addralign.get(ENDIAN).into(),
                    entry_size: raw.sh_entsize.get(ENDIAN).into(),
                })
            };
        }
        match self {
            Self::Narrow(entries) => widen!(entries.get(index)),
            Self::Wide(entries) => widen!(entries.get(index)),
        }
    }
}

/// `SHN_X86_64_LCOMMON`
pub const LARGE_COMMON_INDEX: elf::SymbolSection = elf::SymbolSection(0xff02);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SymbolPlace {
    #[default]
    Undefined,
    Absolute,
    /// A large one belongs to x86-64's medium and large code models.
    Common {
        is_large: bool,
    },
    Section(u32),
}

#[derive(Clone, Copy, Default)]
pub struct Symbol {
    pub name: u32,
    pub binding: elf::SymbolBind,
    pub kind: elf::SymbolType,
    /// The visibility, and the processor's own bits.
    pub other: u8,
    pub place: SymbolPlace,
    pub value: u64,
    pub size: u64,
}

impl Symbol {
    pub fn is_weak(&self) -> bool {
        self.binding == elf::STB_WEAK
    }

    pub fn visibility(&self) -> u8 {
        self.other & 3
    }
}

impl Symbols {
    /// `extended` holds the section indexes that do not fit in 16 bits.
    #[inline(always)]
    pub fn get(&self, index: usize, extended: &[object::U32<Endian>]) -> Option<Symbol> {
        macro_rules! widen {
            ($raw:expr) => {
                $raw.map(|raw| Symbol {
                    name: raw.st_name.get(ENDIAN),
                    binding: raw.st_bind(),
                    kind: raw.st_type(),
                    other: raw.st_other.0,
                    place: match raw.st_shndx.get(ENDIAN) {
                        elf::SHN_UNDEF => SymbolPlace::Undefined,
                        section if section.0 < elf::SHN_LORESERVE => SymbolPlace::Section(section.0.into()),
                        elf::SHN_ABS => SymbolPlace::Absolute,
                        elf::SHN_COMMON => SymbolPlace::Common { is_large: false },
                        LARGE_COMMON_INDEX => SymbolPlace::Common { is_large: true },
                        elf::SHN_XINDEX => {
                            SymbolPlace::Section(extended.get(index).map_or(u32::MAX, |wide| wide.get(ENDIAN)))
                        }
                        _ => SymbolPlace::Section(u32::MAX),
                    },
                    value: raw.st_value.get(ENDIAN).into(),
                    size: raw.st_size.get(ENDIAN).into(),
                })
            };
        }
        match self {
            Self::Narrow(entries) => widen!(entries.get(index)),
            Self::Wide(entries) => widen!(entries.get(index)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub offset: u64,
    pub kind: RelocationType,
    pub symbol: u32,
    /// Zero where the addend lies in the section's bytes.
    pub addend: i64,
}

/// Entries of equal size, as `SHT_REL` or `SHT_RELA` stores them.
#[derive(Clone, Copy)]
pub struct RelocationTable {
    pub bytes: &'static [u8],
    pub has_addends: bool,
}

#[derive(Clone, Copy)]
pub enum Relocations {
    Rel32(&'static [elf::Rel32<Endian>]),
    Rela32(&'static [elf::Rela32<Endian>]),
    Rela64(&'static [elf::Rela64<Endian>]),
}

impl Relocations {
    #[inline]
    pub fn new(bytes: &'static [u8], is_64: bool, has_addends: bool) -> Self {
        match (is_64, has_addends) {
            (true, _) => Self::Rela64(entries(bytes)),
            (false, true) => Self::Rela32(entries(bytes)),
            (false, false) => Self::Rel32(entries(bytes)),
        }
    }

    /// Otherwise the addends lie in the section's bytes.
    #[inline(always)]
    pub fn has_addends(&self) -> bool {
        !matches!(self, Self::Rel32(_))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Rel32(entries) => entries.len(),
            Self::Rela32(entries) => entries.len(),
            Self::Rela64(entries) => entries.len(),
        }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> Option<Relocation> {
        let narrow = |offset: u32, info: u32, addend: i32| Relocation {
            offset: offset.into(),
            kind: RelocationType(info & 0xff),
            symbol: info >> 8,
            addend: addend.into(),
        };
        match self {
            Self::Rel32(entries) => {
                entries.get(index).map(|raw| narrow(raw.r_offset.get(ENDIAN), raw.r_info.get(ENDIAN), 0))
            }
            Self::Rela32(entries) => entries
                .get(index)
                .map(|raw| narrow(raw.r_offset.get(ENDIAN), raw.r_info.get(ENDIAN), raw.r_addend.get(ENDIAN))),
            Self::Rela64(entries) => entries.get(index).map(|raw| {
                let info = raw.r_info.get(ENDIAN);
                Relocation {
                    offset: raw.r_offset.get(ENDIAN),
                    kind: RelocationType(info as u32),
                    symbol: (info >> 32) as u32,
                    addend: raw.r_addend.get(ENDIAN),
                }
            }),
        }
    }

    /// For a loop over many relocations, of this section and of the next.
    #[inline(always)]
    pub fn get_in_order(&self, index: usize) -> Option<Relocation> {
        match self {
            Self::Rel32(entries) => prefetch_beyond(entries.get(index)?),
            Self::Rela32(entries) => prefetch_beyond(entries.get(index)?),
            Self::Rela64(entries) => prefetch_beyond(entries.get(index)?),
        }
        self.get(index)
    }

    #[inline]
    pub fn prefetch(self) {
        match self {
            Self::Rel32(entries) => prefetch(entries),
            Self::Rela32(entries) => prefetch(entries),
            Self::Rela64(entries) => prefetch(entries),
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Relocation> {
        (0..).map_while(move |index| self.get(index))
    }
}
