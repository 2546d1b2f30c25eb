//! ELF structures as bytes, in either class.

use object::elf;
use tsugi_layout::Segment;

use super::records::{LARGE_COMMON_INDEX, Relocation, SectionHeader};
use super::variant::Variant;

/// Writes fields one after another into a slice that is known to be large enough.
pub struct Encoder<'e> {
    out: &'e mut [u8],
    variant: Variant,
}

pub struct FileHeader {
    pub kind: elf::FileType,
    pub os_abi: u8,
    pub entry: u64,
    pub flags: u32,
}

#[derive(Clone, Copy, Default)]
pub struct SymbolEntry {
    pub binding: elf::SymbolBind,
    pub kind: elf::SymbolType,
    pub other: u8,
    /// A section's index, or one of the constants below, or zero for an undefined symbol.
    pub section: u32,
    pub value: u64,
    pub size: u64,
}

impl SymbolEntry {
    /// Its entry in `.symtab_shndx`.
    pub fn extended_index(&self) -> u32 {
        if (FIRST_EXTENDED_INDEX..LARGE_COMMON).contains(&self.section) { self.section } else { 0 }
    }
}

pub const ABSOLUTE: u32 = u32::MAX;
pub const COMMON: u32 = u32::MAX - 1;
pub const LARGE_COMMON: u32 = u32::MAX - 2;
/// Section indexes from here on do not fit in the 16-bit fields.
pub const FIRST_EXTENDED_INDEX: u32 = 0xff00;

impl<'e> Encoder<'e> {
    pub fn new(out: &'e mut [u8], variant: Variant) -> Self {
        Self { out, variant }
    }

    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        let (field, rest) = std::mem::take(&mut self.out).split_at_mut(bytes.len());
        field.copy_from_slice(bytes);
        self.out = rest;
        self
    }

    #[inline(always)]
    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&self.variant.order.u16(value))
    }

    #[inline(always)]
    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&self.variant.order.u32(value))
    }

    #[inline(always)]
    pub fn word(&mut self, value: u64) -> &mut Self {
        if self.variant.is_64 { self.bytes(&self.variant.order.u64(value)) } else { self.u32(value as u32) }
    }

    /// The last section holds the sections' names. Counts that do not fit are found in the [`Self::null_section`].
    pub fn file_header(&mut self, header: &FileHeader, segment_count: usize, section_table: u64, section_count: usize) {
        let variant = self.variant;
        let fitting =
            |count: usize, otherwise| if count < FIRST_EXTENDED_INDEX as usize { count as u16 } else { otherwise };
        let has_segments = u64::from(segment_count != 0);
        let [class, order] = [variant.is_64, variant.order.is_big()].map(|flag| 1 + u8::from(flag));
        self.bytes(&elf::ELFMAG).bytes(&[class, order, 1, header.os_abi]).bytes(&[0; 8]);
        self.u16(header.kind.0).u16(variant.machine.0).u32(1);
        self.word(header.entry).word(variant.file_header_size() * has_segments).word(section_table).u32(header.flags);
        self.u16(variant.file_header_size() as u16).u16((variant.program_header_size() * has_segments) as u16);
        self.u16(segment_count.min(0xffff) as u16).u16(variant.section_header_size() as u16);
        self.u16(fitting(section_count, 0)).u16(fitting(section_count - 1, 0xffff));
    }

    /// The first section header, which holds the counts that are too large for the file header.
    pub fn null_section(&mut self, section_count: usize, segment_count: usize) {
        let beyond = |count: usize, limit: u32| if count >= limit as usize { count as u32 } else { 0 };
        self.section_header(&SectionHeader {
            size: beyond(section_count, FIRST_EXTENDED_INDEX).into(),
            link: beyond(section_count - 1, FIRST_EXTENDED_INDEX),
            info: beyond(segment_count, 0xffff),
            ..SectionHeader::default()
        });
    }

    pub fn program_header(&mut self, segment: &Segment) {
        self.u32(segment.kind.0);
        if self.variant.is_64 {
            self.u32(segment.flags);
        }
        self.word(segment.offset).word(segment.address).word(segment.load_address);
        self.word(segment.file_size).word(segment.memory_size);
        if !self.variant.is_64 {
            self.u32(segment.flags);
        }
        self.word(segment.alignment);
    }

    pub fn section_header(&mut self, header: &SectionHeader) {
        self.u32(header.name).u32(header.kind.0).word(header.flags).word(header.address).word(header.offset);
        self.word(header.size).u32(header.link).u32(header.info).word(header.alignment).word(header.entry_size);
    }

    /// Asks for the byte order once for a record of which there are many, not once for each field.
    #[inline(always)]
    fn record(&mut self, write: impl Fn(&mut Self)) {
        #[cold]
        #[inline(never)]
        fn apart<T>(encoder: &mut T, write: impl Fn(&mut T)) {
            write(encoder)
        }
        if self.variant.order.is_big() {
            return apart(self, write);
        }
        let mut little = Self { out: std::mem::take(&mut self.out), variant: self.variant.as_loaded() };
        write(&mut little);
        self.out = little.out;
    }

    #[inline(always)]
    pub fn symbol(&mut self, name: u32, symbol: &SymbolEntry) {
        self.record(
            #[inline(always)]
            |encoder| encoder.symbol_fields(name, symbol),
        );
    }

    #[inline(always)]
    pub fn relocation(&mut self, relocation: &Relocation) {
        self.record(
            #[inline(always)]
            |encoder| encoder.relocation_fields(relocation),
        );
    }

    #[inline(always)]
    fn symbol_fields(&mut self, name: u32, symbol: &SymbolEntry) {
        let section = match symbol.section {
            ABSOLUTE => elf::SHN_ABS.0,
            COMMON => elf::SHN_COMMON.0,
            LARGE_COMMON => LARGE_COMMON_INDEX.0,
            FIRST_EXTENDED_INDEX.. => elf::SHN_XINDEX.0,
            index => index as u16,
        };
        let info = [symbol.binding.0 << 4 | symbol.kind.0, symbol.other];
        if self.variant.is_64 {
            self.u32(name).bytes(&info).u16(section).word(symbol.value).word(symbol.size);
        } else {
            self.u32(name).word(symbol.value).word(symbol.size).bytes(&info).u16(section);
        }
    }

    #[inline(always)]
    fn relocation_fields(&mut self, relocation: &Relocation) {
        let shift = if self.variant.is_64 { 32 } else { 8 };
        self.word(relocation.offset).word(u64::from(relocation.symbol) << shift | u64::from(relocation.kind.0));
        if self.variant.has_explicit_addends() {
            self.word(relocation.addend as u64);
        }
    }
}

/// A string table in the making.
pub struct Strings(pub Vec<u8>);

impl Default for Strings {
    fn default() -> Self {
        Self(vec![0])
    }
}

impl Strings {
    pub fn add(&mut self, text: &[u8]) -> u32 {
        let offset = self.0.len() as u32;
        self.0.extend_from_slice(text);
        self.0.push(0);
        offset
    }
}
