//! What each reference points into.
//!
//! Arithmetic on an address stays inside its input section, unless a script defines the symbol. Code walks from such a
//! symbol to another, as from `__init_array_start` to `__init_array_end`. So those that one function or one table
//! names within one output section mark out a *span*, and an address that starts at any of them may go anywhere in it.

use std::ops::Range;

use super::code::Code;
use super::image::{Image, end_of};
use crate::program::{Cpu, Reference, Section, SymbolKind};

const LARGEST_STRUCTURE: u64 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Function(u32),
    /// Code inside a function.
    Label,
    Piece(u32),
    Span(u32),
    /// Nothing that holds a pointer or can be made to, such as a string.
    Inert,
    /// A small constant with plain numbers that could be the addresses of a ROM's functions.
    Numbers,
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
            marks.retain(|&(address, _)| !is_inside_a_function(image, code, address));
            marks.sort_unstable();
            marks.dedup();
            let mut known = hashbrown::HashMap::new();
            for reference in group {
                let origin = match reference.script_symbol {
                    None => of_plain(image, code, reference),
                    Some(_) if is_inside_a_function(image, code, reference.anchor) => Origin::Outside,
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

/// No table starts there. Where code starts at address 0, a symbol that gives a size seems to.
fn is_inside_a_function(image: &Image, code: &Code, address: u64) -> bool {
    code.function_around(address).map(|index| code.functions[index].extent.start).is_some_and(|start| {
        start != address & !1 && image.symbols_at(start).iter().any(|it| it.size > address - start)
    })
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
    match image.is_in_constant_section(range.start) && image.references_in(range).is_empty() {
        true if may_hold_foreign_addresses(image, range) => Origin::Numbers,
        true => Origin::Inert,
        false => Origin::Piece(piece as u32),
    }
}

fn may_hold_foreign_addresses(image: &Image, piece: &Range<u64>) -> bool {
    let (size, abi) = (piece.end - piece.start, &image.abi);
    let is_address = |word: i64| {
        let is_text = word.to_le_bytes().iter().all(|&byte| byte == 0 || (b' '..=b'~').contains(&byte));
        abi.address(word) >= 0x1000 && (word & 1 == 1) == (abi.cpu == Cpu::Thumb) && !is_text
    };
    size <= LARGEST_STRUCTURE
        && size.is_multiple_of(abi.word.into())
        && image.symbols_at(piece.start).iter().any(|symbol| symbol.kind == SymbolKind::Object)
        && piece.clone().step_by(abi.word.into()).filter_map(|place| image.read(place, abi.word, false)).any(is_address)
}
