//! What each reference points into.
//!
//! Arithmetic on an address stays inside its input section, unless a script defines the symbol. Code walks from such a
//! symbol to another, as from `__init_array_start` to `__init_array_end`. So those that one function or one table
//! names within one output section mark out a *span*, and an address that starts at any of them may go anywhere in it.

use std::ops::Range;

use super::code::Code;
use super::image::{Image, end_of};
use crate::program::{Reference, Section};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Function(u32),
    /// Code inside a function.
    Label,
    Piece(u32),
    Span(u32),
    /// Nothing that holds a pointer or can be made to, such as a string.
    Inert,
    /// Memory that no section describes, such as a heap.
    Outside,
    /// Anything that has escaped.
    Unknown,
}

pub struct Span {
    pub range: Range<u64>,
    /// It may go on past its section.
    pub is_open: bool,
    /// The function that starts where the symbol is.
    pub function: Option<u32>,
}

pub struct Origins {
    /// For each reference.
    pub all: Vec<Origin>,
    pub spans: Vec<Span>,
}

impl Origins {
    pub fn new(image: &Image, code: &Code) -> Self {
        let mut origins = Self { all: Vec::with_capacity(image.references.len()), spans: Vec::new() };
        let referrer = |place| code.function_around(place).ok_or_else(|| image.piece_at(place));
        for group in image.references.chunk_by(|a, b| referrer(a.place) == referrer(b.place)) {
            let mut marks: Vec<_> = group.iter().filter_map(|it| Some((it.anchor, it.script_symbol?))).collect();
            marks.sort_unstable();
            marks.dedup();
            let mut known = hashbrown::HashMap::new();
            for reference in group {
                let origin = match reference.script_symbol {
                    None => of_plain(image, code, reference),
                    Some(symbol) => {
                        *known.entry(symbol).or_insert_with(|| origins.of_mark(image, code, reference.anchor, &marks))
                    }
                };
                origins.all.push(origin);
            }
        }
        origins
    }

    fn of_mark(&mut self, image: &Image, code: &Code, address: u64, marks: &[(u64, u32)]) -> Origin {
        let marks_in = |section: &Section| {
            &marks[super::image::positions(marks, &(section.address..end_of(section).saturating_add(1)), |it| it.0)]
        };
        let function = code.function_at(address & !1).map(|index| index as u32);
        let around = [address.checked_sub(1), Some(address)].map(|address| image.section_at(address?));
        let mut range = address..address;
        let mut is_paired = false;
        for section in around.into_iter().flatten() {
            if is_filled_at_start_up(section, marks) {
                return function.map_or(Origin::Inert, Origin::Function);
            }
            let marks = marks_in(section);
            if marks.len() > 1 && marks.iter().any(|&(mark, _)| code.function_at(mark & !1).is_none()) {
                range = range.start.min(marks[0].0)..range.end.max(marks[marks.len() - 1].0);
                is_paired |= !section.bytes.is_empty() || !range.is_empty();
            }
        }
        let is_load_image =
            image.sections.iter().any(|it| it.load_address == address && it.address != address && !it.bytes.is_empty());
        let (range, is_open) = match (function, around) {
            (Some(function), _) if range.is_empty() => return Origin::Function(function),
            _ if is_paired && range.is_empty() => return Origin::Inert,
            _ if is_paired => (range, false),
            _ if is_load_image => return Origin::Inert,
            (_, [_, Some(section)]) if image.is_in_constant_section(address) && section.address < address => {
                (section.address..end_of(section), false)
            }
            (_, [_, Some(section)]) => (address..end_of(section), section.bytes.is_empty()),
            (_, [Some(section), None]) if !section.bytes.is_empty() => (section.address..address, true),
            _ => return Origin::Outside,
        };
        self.spans.push(Span { range, is_open, function });
        Origin::Span(self.spans.len() as u32 - 1)
    }
}

/// Whether these symbols are those of the loop that gives a section its first contents, which are known already.
fn is_filled_at_start_up(section: &Section, marks: &[(u64, u32)]) -> bool {
    let count_at = |address| marks.iter().filter(|&&(mark, _)| mark == address).count();
    match section.load_address == section.address {
        _ if section.bytes.is_empty() => false,
        true => section.name.starts_with(b".data") && count_at(section.address) > 1,
        false => count_at(section.address) > 0 && count_at(section.load_address) > 0,
    }
}

fn of_plain(image: &Image, code: &Code, reference: &Reference) -> Origin {
    let (target, anchor) = (reference.target, reference.anchor);
    let is_in_code = |address| image.piece_at(address).is_some() && image.piece_at(address) == image.piece_at(target);
    if is_in_code(anchor) && (code.function_at(target & !1).is_some() || code.operation_at(target & !1).is_some()) {
        return of_address(image, code, target);
    }
    match image.piece_at(anchor) {
        Some(piece) => of_piece(image, piece),
        // A label at the very end of its section, or an absolute symbol.
        None => anchor
            .checked_sub(1)
            .and_then(|last| image.piece_at(last))
            .map_or(Origin::Outside, |it| of_piece(image, it)),
    }
}

/// For an address that an instruction has at a distance from itself.
pub fn of_address(image: &Image, code: &Code, address: u64) -> Origin {
    match code.function_at(address & !1) {
        Some(function) => Origin::Function(function as u32),
        None if code.operation_at(address & !1).is_some() => Origin::Label,
        None => image.piece_at(address).map_or(Origin::Inert, |piece| of_piece(image, piece)),
    }
}

fn of_piece(image: &Image, piece: usize) -> Origin {
    let range = &image.pieces[piece];
    let is_inert = image.is_in_constant_section(range.start) && image.references_in(range).is_empty();
    if is_inert { Origin::Inert } else { Origin::Piece(piece as u32) }
}
