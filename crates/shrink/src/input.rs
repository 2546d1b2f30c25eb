//! What a caller tells about a section of code, beyond its contents.

use tsugi_machine_code::Section;

use crate::outcome::Why;

#[derive(Clone, Debug)]
pub struct Input<'a> {
    /// As other sections' relocations name it.
    pub number: u32,
    pub section: &'a Section<'a>,
    /// One for each of the section's relocations.
    pub values: Vec<Value>,
    /// Code is shared and put in order only among sections with the same.
    pub group: u32,
    /// The most bytes that can lie between it and the input before, apart from its own alignment.
    pub gap: u64,
    pub parting: Parting,
    /// Whether something may count on its place, as on that of the entry point.
    pub keeps_place: bool,
    pub exemption: Option<Why>,
    /// Offsets in functions that must stay as they are.
    pub exempt_places: Vec<(u64, Why)>,
}

/// Where the linker may still put something among a group's sections, across which only long jumps reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parting {
    Never,
    /// At a few places, which shrinking is to choose: a hole in the memory.
    BetweenBundles,
    /// Veneers.
    Anywhere,
}

/// What a relocation puts into an instruction or a literal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// It depends on where it stands, or is not known well enough to move.
    Bound,
    Movable(Identity),
    /// Relaxation is expected to delete the instruction.
    Vanishing,
}

/// Relocations with the same give the same bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub kind: u32,
    /// Any number that tells a symbol or a section from the others.
    pub base: u64,
    pub addend: i64,
}
