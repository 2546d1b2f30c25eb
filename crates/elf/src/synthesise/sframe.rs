//! `.sframe`: the compact tables from which profilers and kernels trace stacks.
//!
//! A table is a header, a record of fixed size for each function (FDE), and the rows that those point to (FREs). A reader
//! takes one table and searches it by address. So the inputs' tables become one, sorted, without the functions that are
//! not linked.

use hashbrown::{HashMap, HashSet};
use tsugi_base::{Diagnostic, Diagnostics};
use tsugi_layout::{SectionId, align_up};

use crate::addresses::Addresses;
use crate::format::ByteOrder;
use crate::inputs::{Body, Inputs, Live, Made, Place, Role};

const MAGIC: u16 = 0xdee2;
const HEADER_SIZE: usize = 28;
const IS_SORTED: u8 = 1;
/// A function's address counts from its own field, not from the start of the table.
const IS_RELATIVE_TO_FIELD: u8 = 4;
/// Where a function's record has the offset of its rows, their number, and the size of their addresses.
const FIRST_ROW: usize = 8;
const ROW_COUNT: usize = 12;
const ROW_FORM: usize = 16;

/// What tables must have in common to be merged.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Format {
    version: u8,
    /// The ABI's number, and its fixed offsets of the frame pointer and the return address.
    abi: [u8; 3],
}

struct Function {
    section: SectionId,
    offset: u64,
    record: &'static [u8],
    rows: &'static [u8],
}

/// The merged table.
#[derive(Default)]
pub struct StackFrames {
    format: Format,
    flags: u8,
    functions: Vec<Function>,
}

impl StackFrames {
    /// The first live table stands for all, and the others go. `is_linked` tells of a live section.
    pub fn merge(
        inputs: &mut Inputs,
        live: &mut Live,
        is_linked: impl Fn(&Inputs, SectionId) -> bool,
        diagnostics: &Diagnostics,
    ) -> Self {
        let stays = |id: SectionId| live[id] && is_linked(inputs, id);
        let is_table = |&id: &SectionId| stays(id) && inputs.sections[id].size != 0;
        let sections: Vec<SectionId> = inputs.with_role(Role::StackFrames).filter(is_table).collect();
        let mut merged = Self { flags: !0, ..Self::default() };
        let outcome = sections.iter().try_for_each(|&id| merged.add_section(inputs, id).map_err(|why| (id, why)));
        // Folded functions share their place.
        let mut seen = HashSet::new();
        merged.functions.retain(|function| stays(function.section) && seen.insert((function.section, function.offset)));
        sections.iter().for_each(|&id| live[id] = false);
        if let Err((id, why)) = outcome {
            let warning = Diagnostic::warning(format!("{}: `.sframe` {why}", inputs.origins[inputs.sections[id].file]))
                .of_lint("unreadable-unwind-table");
            diagnostics.report(warning.note("the output gets no such table"));
        } else if let Some(&first) = sections.first() {
            // GNU ld keeps the room of all the inputs, and so places what follows.
            let room = sections
                .iter()
                .map(|&id| &inputs.sections[id])
                .fold(0, |end, section| align_up(end, 1 << section.alignment_log2).saturating_add(section.size));
            (live[first], inputs.sections[first].size) = (true, room);
            inputs.bodies[first] = Body::made(Made::StackFrames);
        }
        merged
    }

    /// A section holds several tables if a partial link has laid them end to end.
    fn add_section(&mut self, inputs: &Inputs, id: SectionId) -> Result<(), String> {
        let (data, file, order) = (inputs.bodies[id].data, inputs.sections[id].file, inputs.target.order);
        let place_of = |symbol, addend| {
            // The file's own definition is the one that is described, even if another overrides it.
            let definition = inputs.definition_in(file, &inputs.files[file].object.symbol(symbol));
            let Place::Section(section) = definition.place else { return None };
            Some((section, definition.value.wrapping_add_signed(addend)))
        };
        let places: HashMap<usize, _> = (inputs.relocations(id).iter())
            .filter_map(|own| Some((own.offset as usize, place_of(own.symbol, own.addend)?)))
            .collect();
        let (mut start, earlier) = (0, self.functions.len());
        while let Some(padding) = data[start..].iter().position(|&byte| byte != 0) {
            start += padding;
            let Some(&[low, high, version, flags, abi @ ..]) = data[start..].first_chunk::<7>() else {
                return Err("is damaged".into());
            };
            let format = Format { version, abi };
            if [low, high] != order.u16(MAGIC) {
                return Err("is damaged".into());
            } else if !matches!(version, 1 | 2) {
                return Err(format!("has version {version}, which is not supported"));
            } else if self.format.version != 0 && self.format != format {
                return Err("has another version or ABI than those before it".into());
            }
            (self.format, self.flags) = (format, self.flags & flags);
            start +=
                self.add_table(&data[start..], order, |at| places.get(&(start + at)).copied()).ok_or("is damaged")?;
        }
        // GNU ld 2.40's `-r` merges the tables, but leaves the relocations where they were.
        if self.functions.len() - earlier != places.len() {
            return Err("has relocations that miss its functions".into());
        }
        Ok(())
    }

    /// Returns the table's size. `place_at` gives the function that the field at an offset is relocated to.
    fn add_table(
        &mut self,
        table: &'static [u8],
        order: ByteOrder,
        place_at: impl Fn(usize) -> Option<(SectionId, u64)>,
    ) -> Option<usize> {
        let body = HEADER_SIZE + usize::from(*table.get(7)?);
        let (count, rows_size) = (number(table, 8, order)?, number(table, 16, order)?);
        let (records_start, rows_start) = (body + number(table, 20, order)?, body + number(table, 24, order)?);
        let record_size = if self.format.version == 1 { 17 } else { 20 };
        let records = table.get(records_start..records_start + count * record_size)?;
        let all_rows = table.get(rows_start..rows_start + rows_size)?;
        // Functions share no rows, and records and rows no bytes, so the merged table is no larger than its parts.
        let size = (records_start + records.len()).max(rows_start + rows_size);
        let mut unclaimed = size.checked_sub(HEADER_SIZE + records.len())?;
        for (index, record) in records.chunks(record_size).enumerate() {
            let rows = rows_of(record, all_rows, order)?;
            unclaimed = unclaimed.checked_sub(rows.len())?;
            if let Some((section, offset)) = place_at(records_start + index * record_size) {
                self.functions.push(Function { section, offset, record, rows });
            }
        }
        Some(size)
    }

    pub fn write(&self, address: u64, addresses: &Addresses<'_>, out: &mut [u8]) -> Result<(), String> {
        let order = addresses.inputs.target.order;
        let (mut sorted, mut rows, mut row_count) = (Vec::new(), Vec::new(), 0);
        for function in &self.functions {
            let Some(start) = addresses.of_offset(function.section, function.offset) else { continue };
            sorted.push((start.wrapping_sub(address) as i64, rows.len() as u32, function.record));
            rows.extend_from_slice(function.rows);
            row_count += number(function.record, ROW_COUNT, order).unwrap_or(0);
        }
        sorted.sort_by_key(|&(distance, ..)| distance);
        let mut records = Vec::new();
        for &(distance, first_row, record) in &sorted {
            let field = if self.flags & IS_RELATIVE_TO_FIELD != 0 { HEADER_SIZE + records.len() } else { 0 };
            let distance = i32::try_from(distance.wrapping_sub(field as i64))
                .map_err(|_| "`.sframe` is more than 2 GiB away from code that it describes")?;
            let (distance, first_row) = (order.u32(distance as u32), order.u32(first_row));
            records.extend([&distance, &record[4..FIRST_ROW], &first_row, &record[ROW_COUNT..]].concat());
        }
        let numbers = [sorted.len(), row_count, rows.len(), 0, records.len()].map(|own| order.u32(own as u32));
        let Format { version, abi } = self.format;
        let table = [
            &order.u16(MAGIC)[..],
            &[version, self.flags | IS_SORTED],
            &abi,
            &[0],
            numbers.as_flattened(),
            &records,
            &rows,
        ];
        out.iter_mut().zip(table.into_iter().flatten()).for_each(|(to, from)| *to = *from);
        Ok(())
    }
}

fn number(bytes: &[u8], at: usize, order: ByteOrder) -> Option<usize> {
    order.load(bytes, at, 4).ok().map(|number| number as usize)
}

/// A row is an address, a byte that gives the number and size of its offsets, and those.
fn rows_of(record: &[u8], all_rows: &'static [u8], order: ByteOrder) -> Option<&'static [u8]> {
    let size_of = |code: u8| (code < 3).then(|| 1usize << code);
    let (rows, address_size) = (all_rows.get(number(record, FIRST_ROW, order)?..)?, size_of(record[ROW_FORM] & 0xf)?);
    let mut end = 0;
    for _ in 0..number(record, ROW_COUNT, order)? {
        let form = *rows.get(end + address_size)?;
        end += address_size + 1 + usize::from(form >> 1 & 0xf) * size_of(form >> 5 & 3)?;
    }
    rows.get(..end)
}
