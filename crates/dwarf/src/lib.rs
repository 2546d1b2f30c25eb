//! Makes DWARF, unwind tables and exception tables follow code that was rewritten. Knows no linker and no CPU.
//!
//! When instructions are inserted, removed or replaced, a linker can move symbols and the targets of relocations by
//! itself. But the assembler has folded most distances into constants: the steps of a line table, the length of a
//! function, the offset of a landing pad. Others are pairs of relocations in a field that may now be too narrow.
//! [`follow`] repairs both kinds, for one relocatable object:
//!
//! 1. Describe the object as an [`Object`]. Each rewritten section has its `OffsetMap`, and each section for which
//!    [`reads`] is true has its bytes and [`Reference`]s.
//! 2. Call [`follow`]. It changes nothing, so after an [`Error`] the object can be linked with its old code.
//! 3. Give each [`Rewritten`] section its new bytes and references.
//! 4. Move every symbol and relocation target of the object with `OffsetMap::start`, also those in the sections of
//!    step 3, which have maps of their own. Then add each [`NewReference::adjustment`].
//!
//! It follows DWARF 2 to 5, `.debug_frame`, `.eh_frame`, and the exception tables that `.eh_frame` and `.ARM.exidx` lead
//! to. Split DWARF is refused, since half of it is in another file.
//!
//! # What the new bytes are taken to be
//!
//! - **Inserted** bytes belong to the line, scope and function that come before them, and labels stand behind them. They
//!   run in the frame that the preceding instruction has left, and a call still returns to its own end. To put bytes
//!   behind a label, replace the instruction that follows it.
//! - A **replacement** is one step, because nothing says where the instructions in it start. Lines and scopes that began
//!   inside it begin at its start. Changes to the frame take effect at its end, and changes to a variable's location at
//!   its last byte, where a debugger looks for a caller's variables. A function, a call site or a landing pad that starts
//!   or ends inside it is an error.
//!
//! A pair of relocations stays a pair, and a constant stays a constant. So code that is relaxed afterwards must not have
//! gained relaxable instructions: the assembler folded the distances that held none.
//!
//! [`call_sites`] says beforehand which ranges and landing pads a rewriter must respect.
//! [`cfi`] reads the records of `.eh_frame`, for linkers that drop, merge and trim them.
//! [`gdb_index`] indexes the DWARF of a linked program.

pub mod cfi;
pub mod gdb_index;

mod aranges;
mod code;
mod editor;
mod edits;
mod error;
mod exceptions;
mod field;
mod frames;
mod info;
mod lines;
mod lists;
mod object;

pub use error::{Error, Problem};
pub use object::{
    CallSite, FrameRow, Machine, NewReference, Object, Operation, Place, Reference, Rewritten, Section, Width,
};

use editor::Editor;
use tsugi_base::offset_map::OffsetMap;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    Units,
    Lines,
    AddressRanges,
    Frames(cfi::Flavour),
    ArmIndex,
    /// Addresses and lists that units refer to.
    UnitData,
    /// Abbreviations and exception tables, which are read where something refers to them.
    Tables,
    /// A format that may hold distances in code, and is not understood.
    Unknown,
}

impl Contents {
    fn of(name: &[u8]) -> Option<Self> {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
        Some(match name {
            b".debug_info" => Self::Units,
            b".debug_line" => Self::Lines,
            b".debug_aranges" => Self::AddressRanges,
            b".debug_frame" => Self::Frames(cfi::Flavour::DebugFrame),
            b".eh_frame" => Self::Frames(cfi::Flavour::EhFrame),
            b".debug_addr" | b".debug_ranges" | b".debug_rnglists" | b".debug_loc" | b".debug_loclists" => {
                Self::UnitData
            }
            b".debug_abbrev" => Self::Tables,
            b".debug_str" | b".debug_line_str" | b".debug_str_offsets" | b".debug_macro" | b".debug_macinfo" => {
                return None;
            }
            _ if starts(&[".ARM.exidx", ".gnu.linkonce.armexidx."]) => Self::ArmIndex,
            _ if starts(&[".gcc_except_table", ".ARM.extab", ".gnu.linkonce.armextab."]) => Self::Tables,
            _ if starts(&[".debug", ".zdebug", ".stab", ".sframe", ".eh_frame", ".llvm_bb_addr_map"]) => Self::Unknown,
            _ => return None,
        })
    }
}

/// Whether [`follow`] needs the bytes and references of a section. Any other may be given with neither.
pub fn reads(section_name: &[u8]) -> bool {
    Contents::of(section_name).is_some()
}

/// Returns the sections that must change with the object's code, in the order of their indexes.
pub fn follow<'o>(object: &Object<'o>) -> Result<Vec<Rewritten<'o>>, Error> {
    if object.sections.iter().all(|section| section.moves.is_none_or(|map| map.is_identity())) {
        return Ok(Vec::new());
    }
    let mut editor = Editor::new(object, |section| section.moves.filter(|moves| !moves.is_identity()))?;
    let descriptions: Vec<(usize, Contents)> = (object.sections.iter().enumerate())
        .filter_map(|(index, section)| Some((index, Contents::of(section.name)?)))
        .collect();
    let holding = |wanted: Contents| descriptions.iter().filter(move |(_, it)| *it == wanted).map(|&(index, _)| index);

    for section in holding(Contents::Unknown) {
        editor.refuse_references_to_moved_code(section)?;
    }
    for section in holding(Contents::Units).chain(holding(Contents::UnitData)) {
        editor.put_addresses_on_instructions(section);
    }
    let views = info::follow(&mut editor, holding(Contents::Units))?;
    let mut exception_tables = Vec::new();
    for &(section, contents) in &descriptions {
        match contents {
            Contents::Lines => lines::follow(&mut editor, section, views)?,
            Contents::AddressRanges => aranges::follow(&mut editor, section)?,
            Contents::Frames(flavour) => frames::follow(&mut editor, section, flavour, &mut exception_tables)?,
            Contents::ArmIndex => exceptions::find_in_arm_index(&mut editor, section, &mut exception_tables)?,
            Contents::Units | Contents::UnitData | Contents::Tables | Contents::Unknown => {}
        }
    }
    exceptions::follow(&mut editor, exception_tables)?;
    editor.finish()
}

/// The call sites of all of an object's exception tables, in the old code. On Thumb, nothing else leads to a landing pad:
/// no branch, no symbol and no relocation.
pub fn call_sites(object: &Object<'_>) -> Result<Vec<CallSite>, Error> {
    let identity = OffsetMap::default();
    let (mut editor, mut tables) = (Editor::new(object, |_| Some(&identity))?, Vec::new());
    for (index, section) in object.sections.iter().enumerate() {
        match Contents::of(section.name) {
            Some(Contents::Frames(flavour @ cfi::Flavour::EhFrame)) => {
                frames::follow(&mut editor, index, flavour, &mut tables)?
            }
            Some(Contents::ArmIndex) => exceptions::find_in_arm_index(&mut editor, index, &mut tables)?,
            _ => {}
        }
    }
    exceptions::follow(&mut editor, tables)
}
