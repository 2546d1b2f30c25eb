//! What goes in and what comes out.

use std::borrow::Cow;
use std::ops::Range;

use tsugi_base::offset_map::OffsetMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    /// In bytes: 4 or 8.
    pub address_size: u8,
    pub is_big_endian: bool,
}

impl Machine {
    #[inline]
    pub(crate) fn endian(self) -> gimli::RunTimeEndian {
        if self.is_big_endian { gimli::RunTimeEndian::Big } else { gimli::RunTimeEndian::Little }
    }
}

pub struct Object<'o> {
    pub machine: Machine,
    /// A section is known by its index here.
    pub sections: &'o [Section<'o>],
}

#[derive(Clone, Copy, Default)]
pub struct Section<'o> {
    pub name: &'o [u8],
    /// Uncompressed, and not relocated.
    pub bytes: &'o [u8],
    /// Sorted by offset.
    pub references: &'o [Reference],
    /// Where the old bytes went, if this is rewritten code.
    pub moves: Option<&'o OffsetMap>,
    /// In order.
    pub frame_rows: &'o [FrameRow],
}

/// The last instruction of a replacement, which runs with a frame of another size. The frame must be found from the stack
/// pointer, and its description must change at the replacement's end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FrameRow {
    /// In the new code. Relaxation must not change its length.
    pub new: Range<u64>,
    pub size: u32,
    /// The size that the old description may go on from.
    pub size_otherwise: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub section: usize,
    pub offset: u64,
}

/// A relocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference {
    pub offset: u64,
    pub width: Width,
    pub operation: Operation,
    /// The symbol plus the addend, wherever that is kept, before the rewriting and without a Thumb bit. The object's own
    /// definition counts, even if another object's wins. `None` if the symbol is in none of its sections.
    pub target: Option<Place>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// The low bits of a byte, as in `DW_CFA_advance_loc`.
    Bits6,
    /// Arm's 31 bits count as four bytes.
    Bytes(u8),
    Uleb128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// The field gets the target's address, absolute or relative to anything.
    Set,
    Add,
    Subtract,
    /// It writes nothing, like `R_ARM_NONE`, and is only carried along.
    Mark,
}

/// An entry of an exception table. All are offsets into one section of code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSite {
    pub section: usize,
    pub range: Range<u64>,
    /// Where the function goes on if a call in the range throws.
    pub landing_pad: Option<u64>,
}

/// A section whose bytes or references change.
#[derive(Debug)]
pub struct Rewritten<'o> {
    pub section: usize,
    /// Borrowed if only references change. A field that one reference sets still holds its old addend.
    pub bytes: Cow<'o, [u8]>,
    pub moves: OffsetMap,
    /// All of the section's references, sorted by offset.
    pub references: Vec<NewReference>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NewReference {
    /// The index of the old reference that has its symbol and addend. One may be the origin of several.
    pub origin: usize,
    pub offset: u64,
    /// These two differ from the origin's only where a pair has moved to a wider field.
    pub width: Width,
    pub operation: Operation,
    /// How far the target lies behind the place that `OffsetMap::start` gives for the origin's. Mostly zero.
    pub adjustment: i64,
}
