//! Cortex-M's vector tables, as the image has them.

use super::image::end_of;
use super::whole::Whole;
use crate::program::{Cpu, ReferenceKind};

pub const MOST_EXCEPTIONS: u32 = 16 + 496;
/// The register that holds the table's address.
pub const VTOR: u64 = 0xe000_ed08;

#[derive(Clone, Copy)]
pub struct Vector {
    pub exception: u32,
    pub handler: u32,
}

fn function_in(whole: Whole, place: u64) -> Option<u32> {
    let reference = whole.image.references[whole.image.reference_at(place)?];
    let function = whole.code.function_at(reference.target & !1).filter(|_| reference.kind == ReferenceKind::Pointer);
    function.map(|index| index as u32)
}

/// A vector table has the first stack pointer, the reset handler, and then more handlers.
pub fn addresses(whole: Whole) -> Vec<u64> {
    let image = whole.image;
    if image.abi.cpu != Cpu::Thumb {
        return Vec::new();
    }
    let entry = image.entry.and_then(|entry| whole.code.function_at(entry)).map(|index| index as u32);
    let is_table = |&start: &u64| {
        let stack = image.read(start, 4, false).filter(|top| top % 4 == 0 && *top != 0);
        let is_named =
            image.section_at(start).is_some_and(|it| it.address == start) || !image.symbols_at(start).is_empty();
        stack.is_some()
            && is_named
            && start % 32 == 0
            && function_in(whole, start).is_none()
            && whole.code.function_around(start).is_none()
    };
    let to_entry = image
        .references
        .iter()
        .filter(|it| image.entry == Some(it.target & !1) && function_in(whole, it.place) == entry);
    let mut tables: Vec<_> = to_entry.filter_map(|reference| reference.place.checked_sub(4)).filter(is_table).collect();
    if tables.is_empty() {
        let starts = image.sections.iter().map(|section| section.address).filter(is_table);
        tables.extend(starts.filter(|&start| function_in(whole, start + 4).is_some()).take(1));
    }
    tables
}

/// The exceptions that a table has room for, with their places.
pub fn entries(whole: Whole, table: u64) -> impl Iterator<Item = (u32, u64)> {
    let image = whole.image;
    let end = image.section_at(table).map_or(table, end_of);
    let places = (1..MOST_EXCEPTIONS).map(move |number| (number, table + 4 * u64::from(number)));
    let is_in_table = move |&(number, place): &(u32, u64)| {
        let is_entry = function_in(whole, place).is_some() || number < 16 || image.read(place, 4, false) == Some(0);
        let is_other_data =
            image.targets.binary_search(&place).is_ok() && !image.symbols_at(place).iter().all(|it| it.size == 0);
        place < end && is_entry && !is_other_data && whole.code.operation_at(place).is_none()
    };
    places.take_while(is_in_table)
}

pub fn vectors(whole: Whole, table: u64) -> impl Iterator<Item = Vector> {
    entries(whole, table)
        .filter_map(move |(exception, place)| Some(Vector { exception, handler: function_in(whole, place)? }))
}
