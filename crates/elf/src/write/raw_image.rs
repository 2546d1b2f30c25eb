//! `--oformat`: the loaded bytes alone, as a raw image, Intel HEX or Motorola S-records.

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;

use tsugi_base::files::create;
use tsugi_base::{Diagnostic, Diagnostics, Error, Result, bail, units};
use tsugi_layout::{OutputId, Traits};
use tsugi_sys::OutputFile;

use super::build_id::Hasher;
use super::{Writer, sections};
use crate::format::carve;
use crate::options::Format;

/// A raw image spans all its load addresses, so one stray section makes it huge.
const MAX_IMAGE_SIZE: u64 = 1 << 30;
const BYTES_IN_RECORD: usize = 16;

pub fn write(
    writer: &Writer<'_>,
    format: Format,
    entry: u64,
    path: &Path,
    diagnostics: &Diagnostics,
) -> Result<OutputFile> {
    let placed = |id: OutputId| &writer.layout.state.outputs[id];
    let is_stored =
        |&id: &OutputId| placed(id).traits.contains(Traits::ALLOCATED | Traits::LOADED) && placed(id).size != 0;
    let mut outputs: Vec<OutputId> = writer.layout.present_outputs().filter(is_stored).collect();
    let start_of = |id: OutputId| placed(id).load_address & writer.inputs.target.last_address();
    outputs.sort_by_key(|&id| start_of(id));
    if format == Format::Binary {
        let base = outputs.first().map_or(0, |&id| start_of(id));
        let ranges: Vec<_> = outputs
            .iter()
            .map(|&id| start_of(id) - base..(start_of(id) - base).saturating_add(placed(id).size))
            .collect();
        if let Some((&id, range)) = outputs.iter().zip(&ranges).find(|(_, range)| range.end > MAX_IMAGE_SIZE) {
            let name = &writer.layout.program.outputs[id].syntax.name;
            let message = format!(
                "the raw image would be {}; the limit is {}",
                units::size(range.end),
                units::size(MAX_IMAGE_SIZE)
            );
            let label = format!("`{}` is loaded at {:#x}, and the image starts at {base:#x}", name.text, start_of(id));
            return Err(Diagnostic::error(message)
                .at(name.place.clone(), label)
                .note("give it a load address with AT>, or mark it NOLOAD")
                .into());
        }
        let mut file = create(path, ranges.iter().map(|range| range.end).max().unwrap_or(0), true)?;
        fill(writer, &outputs, &ranges, file.bytes(), diagnostics)?;
        return Ok(file);
    }
    let end = outputs.iter().map(|&id| start_of(id).saturating_add(placed(id).size)).max().unwrap_or(0);
    if end > 1 << 32 {
        bail!("the image ends at {end:#x}, and this format has only 32-bit addresses");
    }
    let Ok(entry) = u32::try_from(entry & writer.inputs.target.last_address()) else {
        bail!("the entry point is at {entry:#x}, and this format has only 32-bit addresses");
    };
    // Records leave out the gaps, so here the sections lie end to end.
    let after = |end: &mut u64, &id: &OutputId| Some(std::mem::replace(end, *end + placed(id).size)..*end);
    let ranges: Vec<_> = outputs.iter().scan(0, after).collect();
    let size = ranges.last().map_or(0, |range| range.end);
    if size > MAX_IMAGE_SIZE {
        bail!("the records would hold {}; the limit is {}", units::size(size), units::size(MAX_IMAGE_SIZE));
    }
    // This file is never committed. It finds a disk that is too small before the text is made in memory.
    let mut scratch = create(path, size, false)?;
    let bytes = scratch.bytes();
    fill(writer, &outputs, &ranges, bytes, diagnostics)?;
    let block =
        |(&id, range): (&OutputId, Range<u64>)| (start_of(id) as u32, &bytes[range.start as usize..range.end as usize]);
    let blocks: Vec<_> = outputs.iter().zip(ranges).map(block).collect();
    let text = if format == Format::IntelHex { intel_hex(&blocks, entry) } else { s_records(&blocks, entry, end) };
    let mut file = create(path, text.len() as u64, false)?;
    file.bytes().copy_from_slice(text.as_bytes());
    Ok(file)
}

/// Writes each output section to its range of `bytes`.
fn fill(
    writer: &Writer<'_>,
    outputs: &[OutputId],
    ranges: &[Range<u64>],
    bytes: &mut [u8],
    diagnostics: &Diagnostics,
) -> Result<()> {
    let slices = carve(bytes, ranges).ok_or_else(|| Error::new("sections overlap in the raw image"))?;
    sections::write(writer, outputs.iter().copied().zip(slices).collect(), &|_| (), diagnostics);
    let offset_of = |id| outputs.iter().position(|&own| own == id).map(|position| ranges[position].start);
    Hasher::new(writer, offset_of).into_iter().for_each(|hasher| hasher.finish(bytes));
    Ok(())
}

/// A line of hexadecimal bytes with a checksum, which the two formats derive from their sum differently.
fn record(text: &mut String, mark: &str, fields: &[&[u8]], checksum: fn(u8) -> u8) {
    let bytes = fields.concat();
    *text += mark;
    for byte in bytes.iter().chain([&checksum(bytes.iter().fold(0, |sum, byte| sum.wrapping_add(*byte)))]) {
        let _ = write!(text, "{byte:02X}");
    }
    *text += "\r\n";
}

fn intel_hex(blocks: &[(u32, &[u8])], entry: u32) -> String {
    const DATA: u8 = 0;
    const END: u8 = 1;
    const UPPER_ADDRESS: u8 = 4;
    const ENTRY: u8 = 5;
    let mut text = String::new();
    let mut line = |kind: u8, address: u16, data: &[u8]| {
        record(&mut text, ":", &[&[data.len() as u8], &address.to_be_bytes(), &[kind], data], u8::wrapping_neg)
    };
    let mut upper = 0;
    for (start, bytes) in blocks {
        let (mut address, mut rest) = (*start, *bytes);
        while !rest.is_empty() {
            if (address >> 16) as u16 != upper {
                upper = (address >> 16) as u16;
                line(UPPER_ADDRESS, 0, &upper.to_be_bytes());
            }
            // A record must not cross into the next 64 KiB.
            let (data, later) =
                rest.split_at(rest.len().min(BYTES_IN_RECORD).min(0x10000 - usize::from(address as u16)));
            line(DATA, address as u16, data);
            (address, rest) = (address.wrapping_add(data.len() as u32), later);
        }
    }
    if entry != 0 {
        line(ENTRY, 0, &entry.to_be_bytes());
    }
    line(END, 0, &[]);
    text
}

fn s_records(blocks: &[(u32, &[u8])], entry: u32, end: u64) -> String {
    let address_size = (2..4).find(|size| end.max(u64::from(entry) + 1) <= 1 << (8 * size)).unwrap_or(4);
    let mut text = String::new();
    let mut line = |kind: usize, address: &[u8], data: &[u8]| {
        record(&mut text, &format!("S{kind}"), &[&[(address.len() + data.len() + 1) as u8], address, data], |sum| !sum);
    };
    line(0, &[0, 0], &[]);
    for (start, bytes) in blocks {
        for (index, data) in bytes.chunks(BYTES_IN_RECORD).enumerate() {
            line(address_size - 1, &(start + (index * BYTES_IN_RECORD) as u32).to_be_bytes()[4 - address_size..], data);
        }
    }
    line(11 - address_size, &entry.to_be_bytes()[4 - address_size..], &[]);
    text
}
