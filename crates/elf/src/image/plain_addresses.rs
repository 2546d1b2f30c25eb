//! The address of each symbol of a file, in one array.
//!
//! From a symbol to its address is a chain of five loads, each of which tends to miss the cache. Following it for all
//! of a file's symbols in order is far quicker than following it for each relocation.

use std::sync::OnceLock;

use object::elf;
use tsugi_base::IdVec;
use tsugi_layout::FileId;

use super::tombstones::is_offset;
use crate::addresses::Addresses;
use crate::inputs::{Place, Status, Value};

/// Each file's array is made when it is first asked for.
pub struct PlainAddresses(IdVec<FileId, OnceLock<Box<[Plain]>>>);

/// An address, or one of the two constants. The symbols that really have those values count as [`Self::OTHER`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Plain(u64);

impl Plain {
    /// More than an address matters: the symbol is undefined, dynamic or Thumb code, or the addend selects a byte.
    const OTHER: Self = Self(u64::MAX);
    /// Code or data that is not in the output.
    pub const DROPPED: Self = Self(u64::MAX - 1);

    #[inline(always)]
    pub fn address(self) -> Option<u64> {
        (self.0 < Self::DROPPED.0).then_some(self.0)
    }

    #[inline(always)]
    fn of(value: Value) -> Self {
        let is_plain = value.is_defined() && !value.is_thumb && !value.is_dynamic && value.address < Self::DROPPED.0;
        if is_plain { Self(value.address) } else { Self::OTHER }
    }
}

impl PlainAddresses {
    pub fn new(addresses: &Addresses<'_>) -> Self {
        Self(addresses.inputs.files.iter().map(|_| OnceLock::new()).collect())
    }

    #[inline]
    pub fn of(&self, file: FileId, addresses: &Addresses<'_>) -> &[Plain] {
        self.0[file].get_or_init(|| find(file, addresses))
    }
}

fn find(id: FileId, addresses: &Addresses<'_>) -> Box<[Plain]> {
    let (inputs, file) = (addresses.inputs, &addresses.inputs.files[id]);
    let of_local = |index: u32| {
        file.object.prefetch_later_symbols(index);
        let symbol = file.object.symbol(index);
        let definition = inputs.definition_in(id, &symbol);
        let is_edited = || matches!(definition.place, Place::Section(home) if addresses.edits.get(home).is_some());
        if index == 0 || symbol.kind == elf::STT_GNU_IFUNC || (symbol.kind == elf::STT_SECTION && is_edited()) {
            return Plain::OTHER;
        }
        match addresses.of_definition(definition) {
            Value { status: Status::Dropped, .. } if !is_offset(&file.object, &symbol) => Plain::DROPPED,
            value => Plain::of(value),
        }
    };
    let mut all = Vec::with_capacity(file.object.first_global as usize + file.globals.len());
    all.extend((0..file.object.first_global).map(of_local));
    all.extend(file.globals.iter().map(|&global| Plain::of(addresses.of_global(global))));
    all.into()
}
