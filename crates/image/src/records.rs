//! Intel HEX and Motorola S-records: lines of hexadecimal bytes, which leave out what the image does not write.

use crate::memory::Memory;

const BYTES_IN_RECORD: usize = 16;

/// A line with a checksum, which the two formats derive from the sum of its bytes differently.
fn record(text: &mut Vec<u8>, mark: &[u8], fields: &[&[u8]], checksum: fn(u8) -> u8) {
    let bytes = || fields.iter().copied().flatten().copied();
    text.extend(mark);
    for byte in bytes().chain([checksum(bytes().fold(0, u8::wrapping_add))]) {
        text.extend([byte >> 4, byte & 15].map(|digit| b"0123456789ABCDEF"[usize::from(digit)]));
    }
    text.extend(b"\r\n");
}

pub fn intel_hex(memory: &Memory<'_>, entry: u32) -> Vec<u8> {
    const DATA: u8 = 0;
    const END: u8 = 1;
    const UPPER_ADDRESS: u8 = 4;
    const ENTRY: u8 = 5;
    let mut text = Vec::new();
    let mut line = |kind: u8, address: u16, data: &[u8]| {
        record(&mut text, b":", &[&[data.len() as u8], &address.to_be_bytes(), &[kind], data], u8::wrapping_neg)
    };
    let mut current = 0;
    for range in memory.ranges() {
        // A record must not cross into the next 64 KiB.
        for upper in range.start >> 16..=(range.end - 1) >> 16 {
            if std::mem::replace(&mut current, upper) != upper {
                line(UPPER_ADDRESS, 0, &(upper as u16).to_be_bytes());
            }
            let part = range.start.max(upper << 16)..range.end.min((upper + 1) << 16);
            memory.for_each_chunk(part, BYTES_IN_RECORD, |address, data| line(DATA, address as u16, data));
        }
    }
    if entry != 0 {
        line(ENTRY, 0, &entry.to_be_bytes());
    }
    line(END, 0, &[]);
    text
}

pub fn s_records(memory: &Memory<'_>, entry: u32) -> Vec<u8> {
    let end = memory.span().end.max(u64::from(entry) + 1);
    let address_size: u8 = (2..4).find(|size| end <= 1 << (8 * size)).unwrap_or(4);
    let mut text = Vec::new();
    let mut line = |kind: u8, address: u32, address_size: u8, data: &[u8]| {
        let address = &address.to_be_bytes()[usize::from(4 - address_size)..];
        record(&mut text, &[b'S', b'0' + kind], &[&[address_size + data.len() as u8 + 1], address, data], |sum| !sum);
    };
    line(0, 0, 2, &[]);
    for range in memory.ranges() {
        memory.for_each_chunk(range, BYTES_IN_RECORD, |at, data| line(address_size - 1, at as u32, address_size, data));
    }
    line(11 - address_size, entry, address_size, &[]);
    text
}
