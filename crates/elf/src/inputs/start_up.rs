//! The names by which the linker and `tsugi_init.c` know each other.

use tsugi_image::Packing;

pub const INIT_TABLE: &str = "__tsugi_init_table";
pub const INIT_FUNCTION: &str = "tsugi_init_memory";

/// What an entry of the table has done to its memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Routine {
    Copy,
    Unpack(Packing),
    Clear,
}

impl Routine {
    pub const ALL: [Self; 4] = [Self::Copy, Self::Unpack(Packing::Zeros), Self::Unpack(Packing::Lz), Self::Clear];

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Copy => "__tsugi_copy",
            Self::Unpack(Packing::Zeros) => "__tsugi_unpack_zeros",
            Self::Unpack(Packing::Lz) => "__tsugi_unpack_lz",
            Self::Clear => "__tsugi_clear",
        }
    }

    /// For listings.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Unpack(Packing::Zeros) => "unpack zeros",
            Self::Unpack(Packing::Lz) => "unpack lz",
            Self::Clear => "clear",
        }
    }
}

/// One entry of the table.
#[derive(Clone)]
pub struct Initialiser {
    pub routine: Routine,
    pub to: std::ops::Range<u64>,
    /// Zero if it clears.
    pub from: u64,
    /// The first output section that it serves.
    pub output: tsugi_layout::OutputId,
}

impl Initialiser {
    /// The routine, the two addresses and the size.
    pub const WORDS: u64 = 4;
}
