//! `.gdb_index`: lets GDB start without reading all of a program's DWARF. It says which unit covers each address, and
//! which units define each name. GDB's manual gives the format, which is little-endian on every machine.
//!
//! GDB trusts the index: what is not in it does not exist. So a unit that brings no list of its names is searched.

mod entries;
mod public_names;

use std::ops::Range;

use gimli::{Dwarf, EndianSlice, RunTimeEndian, UnitHeader, UnitType};
use hashbrown::HashMap;
use rayon::prelude::*;

use self::entries::Entries;
use crate::Machine;

type Bytes<'b> = EndianSlice<'b, RunTimeEndian>;

const VERSION: u32 = 8;
/// A unit's number shares its word with the attributes.
const MAX_UNITS: usize = 1 << 24;

/// A name, and in the form of `.debug_gnu_pubnames` its kind and whether it is static.
struct Symbol<'n> {
    name: &'n [u8],
    attributes: u8,
}

/// `section` gives a linked section's bytes by its name. Addresses outside `code` are those of removed functions.
pub fn build<'b>(section: impl Fn(&str) -> &'b [u8], code: &[Range<u64>], machine: Machine) -> Result<Vec<u8>, String> {
    let endian = if machine.is_big_endian { RunTimeEndian::Big } else { RunTimeEndian::Little };
    let bytes = |name: &str| Bytes::new(section(name), endian);
    let Ok(dwarf) = Dwarf::load(|id| Ok::<_, std::convert::Infallible>(bytes(id.name())));
    let damaged = |error: gimli::Error| format!("the debug information cannot be read: {error}");
    let headers = compilation_units(&dwarf).map_err(damaged)?;
    if headers.len() > MAX_UNITS {
        return Err(format!("there are more than {MAX_UNITS} units"));
    }
    let mut listed = HashMap::new();
    for name in [".debug_gnu_pubnames", ".debug_gnu_pubtypes"] {
        public_names::read(bytes(name), &mut listed).map_err(damaged)?;
    }
    let read = |header: &UnitHeader<Bytes<'b>>| {
        let unit = dwarf.unit(*header)?;
        let (mut all, mut ranges) = (dwarf.unit_ranges(&unit)?, Vec::new());
        while let Some(gimli::Range { begin, end }) = all.next()? {
            ranges.extend((begin < end && code.iter().any(|code| code.contains(&begin))).then_some(begin..end));
        }
        let is_listed = listed.contains_key(&header.offset().0);
        Ok((ranges, if is_listed { Entries::default() } else { Entries::of(&dwarf, &unit)? }))
    };
    let units: Vec<gimli::Result<_>> = headers.par_iter().map(read).collect();
    let (ranges, entries): (Vec<_>, Vec<_>) = units.into_iter().collect::<Result<_, _>>().map_err(damaged)?;
    let starts: Vec<usize> = headers.iter().map(|header| header.offset().0).collect();
    let mut symbols: Vec<_> = entries.par_iter().map(|own| own.symbols(&starts, &entries)).collect();
    starts.iter().zip(&mut symbols).for_each(|(start, own)| own.extend(listed.remove(start).unwrap_or_default()));
    encode(&headers, &ranges, &symbols).ok_or_else(|| "it would be larger than 4 GiB".into())
}

fn compilation_units<'b>(dwarf: &Dwarf<Bytes<'b>>) -> gimli::Result<Vec<UnitHeader<Bytes<'b>>>> {
    let (mut all, mut found) = (dwarf.units(), Vec::new());
    while let Some(header) = all.next()? {
        found.extend((!matches!(header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. })).then_some(header));
    }
    Ok(found)
}

fn hash(name: &[u8]) -> u32 {
    name.iter()
        .fold(0u32, |hash, byte| hash.wrapping_mul(67).wrapping_add(byte.to_ascii_lowercase().into()).wrapping_sub(113))
}

/// Each name once, in the order of first appearance, with a word for each unit that defines it.
fn definitions<'n>(symbols: &[Vec<Symbol<'n>>]) -> Vec<(&'n [u8], Vec<u32>)> {
    let (mut numbers, mut all) = (HashMap::new(), Vec::<(_, Vec<u32>)>::new());
    for (unit, symbol) in (0..).zip(symbols).flat_map(|(unit, own)| own.iter().map(move |symbol| (unit, symbol))) {
        let number = *numbers.entry(symbol.name).or_insert(all.len());
        if number == all.len() {
            all.push((symbol.name, Vec::new()));
        }
        let (words, word) = (&mut all[number].1, unit | u32::from(symbol.attributes) << 24);
        if words.last() != Some(&word) {
            words.push(word);
        }
    }
    all
}

fn encode(units: &[UnitHeader<Bytes<'_>>], ranges: &[Vec<Range<u64>>], symbols: &[Vec<Symbol<'_>>]) -> Option<Vec<u8>> {
    let extents = units.iter().flat_map(|unit| [unit.offset().0, unit.length_including_self()]);
    let unit_list: Vec<u8> = extents.flat_map(|number| (number as u64).to_le_bytes()).collect();
    let mut addresses = Vec::new();
    for (unit, range) in (0u32..).zip(ranges).flat_map(|(unit, own)| own.iter().map(move |range| (unit, range))) {
        addresses.extend([range.start, range.end].map(u64::to_le_bytes).as_flattened());
        addresses.extend(unit.to_le_bytes());
    }

    let definitions = definitions(symbols);
    let (mut pool, mut lists) = (Vec::new(), Vec::new());
    for (_, words) in &definitions {
        lists.push(pool.len() as u32);
        pool.extend([words.len() as u32].iter().chain(words).flat_map(|word| word.to_le_bytes()));
    }
    // The names follow the lists, so only a free slot has the offset zero for its name.
    let mut slots = vec![[0; 2]; (definitions.len() * 4 / 3 + 1).next_power_of_two()];
    let mask = slots.len() - 1;
    for ((name, _), list) in definitions.iter().zip(lists) {
        let hash = hash(name);
        let (mut slot, step) = (hash as usize & mask, hash.wrapping_mul(17) as usize & mask | 1);
        while slots[slot][0] != 0 {
            slot = (slot + step) & mask;
        }
        slots[slot] = [u32::try_from(pool.len()).ok()?, list];
        pool.extend(name.iter().chain(&[0]));
    }
    let table: Vec<u8> = slots.as_flattened().iter().flat_map(|word| word.to_le_bytes()).collect();

    // The second part lists the type units of DWARF 4, which GDB finds by their signatures.
    let parts = [unit_list, Vec::new(), addresses, table, pool];
    let (mut out, mut offset) = (Vec::from(VERSION.to_le_bytes()), 4 + 4 * parts.len());
    for part in &parts {
        out.extend(u32::try_from(offset).ok()?.to_le_bytes());
        offset += part.len();
    }
    u32::try_from(offset).ok()?;
    parts.iter().for_each(|part| out.extend(part));
    Some(out)
}
