//! What the check is given, and what it answers.

use std::fmt;

use hashbrown::HashMap;
use tsugi_base::offset_map::OffsetMap;
use tsugi_machine_code::mapping::Mapping;
use tsugi_machine_code::{CaseHelper, InstructionSet, RegisterSet, RelocationKind};

/// Sections have the same numbers in both lists. Those that were added come behind the end of the old list, or are empty in it.
#[derive(Clone)]
pub struct Rewriting<'a> {
    pub old: Vec<Section<'a>>,
    pub new: Vec<Section<'a>>,
    /// For each section of code that was replaced, the map by which symbols and descriptions were moved.
    pub moves: HashMap<u32, OffsetMap>,
}

#[derive(Clone, Default)]
pub struct Section<'a> {
    pub bytes: &'a [u8],
    /// In the order of their offsets.
    pub relocations: Vec<Relocation>,
    /// Read only in the old list.
    pub code: Option<Code<'a>>,
}

#[derive(Clone)]
pub struct Code<'a> {
    pub set: InstructionSet,
    pub mappings: Vec<(u64, Mapping<'a>)>,
    pub functions: Vec<u64>,
    /// Other symbols by which control may come in.
    pub labels: Vec<u64>,
    /// Whether an exception table finds its calls by their return addresses.
    pub has_exception_table: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub section: u32,
    pub offset: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u64,
    /// The number of its type in the psABI.
    pub number: u32,
    pub kind: RelocationKind,
    pub target: Target,
    pub case_helper: Option<CaseHelper>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// `beyond` is what the value holds besides the address of a byte, such as Thumb's low bit.
    At { place: Place, beyond: i64 },
    /// A symbol in no section, under any number that tells it from the others.
    Symbol { number: u64, addend: i64 },
}

impl Target {
    pub fn place(self) -> Option<Place> {
        if let Self::At { place, .. } = self { Some(place) } else { None }
    }
}

impl From<Place> for Target {
    fn from(place: Place) -> Self {
        Self::At { place, beyond: 0 }
    }
}

impl Rewriting<'_> {
    pub(crate) fn moved(&self, place: Place) -> Place {
        Place { offset: self.moves.get(&place.section).map_or(place.offset, |map| map.start(place.offset)), ..place }
    }

    pub(crate) fn moved_target(&self, target: Target) -> Target {
        match target {
            Target::At { place, beyond } => Target::At { place: self.moved(place), beyond },
            symbol => symbol,
        }
    }

    pub(crate) fn is_added(&self, section: u32) -> bool {
        self.old.get(section as usize).is_none_or(|old| old.bytes.is_empty())
            && !self.new[section as usize].bytes.is_empty()
    }
}

impl Section<'_> {
    pub(crate) fn relocations_in(&self, start: u64, end: u64) -> &[Relocation] {
        let rest = &self.relocations[self.relocations.partition_point(|relocation| relocation.offset < start)..];
        &rest[..rest.iter().take_while(|relocation| relocation.offset < end).count()]
    }

    pub(crate) fn bytes_at(&self, start: u64, length: u64) -> Option<&[u8]> {
        self.bytes.get(usize::try_from(start).ok()?..)?.get(..usize::try_from(length).ok()?)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    /// In the old code.
    pub at: Place,
    pub fault: Fault,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Both in assembly language.
    Operation {
        old: String,
        new: String,
    },
    Destination,
    Relocation,
    Data,
    /// Straight code leaves memory or the stack pointer otherwise.
    Memory,
    /// The new code runs into something that is no instruction, or only goes round.
    LosesItsWay,
    /// The way back from a shared piece is overwritten or never taken.
    WayBack,
    ReturnAddress,
    /// `reader` is in the old code.
    Clobber {
        registers: RegisterSet,
        reader: Place,
    },
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Operation { old, new } => write!(formatter, "`{old}` has become `{new}`"),
            Self::Destination => formatter.write_str("a branch or a call leads elsewhere"),
            Self::Relocation => formatter.write_str("a relocation is of another type, or leads elsewhere"),
            Self::Data => formatter.write_str("data among the code has changed"),
            Self::Memory => formatter.write_str("memory is read or written otherwise"),
            Self::LosesItsWay => formatter.write_str("the new code leads to no instruction"),
            Self::WayBack => formatter.write_str("a shared piece cannot return"),
            Self::ReturnAddress => formatter.write_str("a call has left the range that its exception table gives"),
            Self::Clobber { registers, .. } => {
                write!(formatter, "the registers {registers:?} are changed while in use")
            }
        }
    }
}
