//! Compressed sections, in the ELF form and in the older `.zdebug` form.

use std::io::Read;

use object::elf;
use tsugi_base::units;

use super::object_file::Object;
use super::records::SectionHeader;

/// The largest section that is decompressed.
const MAX_DECOMPRESSED_SIZE: u64 = 4 << 30;

/// Also gives the header the size and alignment of the decompressed contents.
pub fn decompress(object: &Object, header: &mut SectionHeader, data: &[u8]) -> Result<&'static [u8], String> {
    let word = if object.is_64 { 8 } else { 4 };
    let field = |index: usize| object.order.load(data, index * word, word).ok();
    let (method, size, alignment, stream) = match data.strip_prefix(b"ZLIB").and_then(|rest| rest.split_first_chunk()) {
        Some((size, stream)) if !header.has(elf::SHF_COMPRESSED) => {
            (1, u64::from_be_bytes(*size), header.alignment, stream)
        }
        _ => (|| Some((object.order.load(data, 0, 4).ok()? as u32, field(1)?, field(2)?, &data[3 * word..])))()
            .ok_or("its compression header is cut short")?,
    };
    if size > MAX_DECOMPRESSED_SIZE {
        return Err(format!(
            "it would decompress to {}; the limit is {}",
            units::size(size),
            units::size(MAX_DECOMPRESSED_SIZE)
        ));
    }
    let mut bytes = Vec::with_capacity(size.min(stream.len() as u64 * 32) as usize);
    match method {
        1 => flate2::bufread::ZlibDecoder::new(stream).take(size + 1).read_to_end(&mut bytes),
        2 => zstd::Decoder::with_buffer(stream).and_then(|decoder| decoder.take(size + 1).read_to_end(&mut bytes)),
        other => return Err(format!("compression type {other} is not supported")),
    }
    .map_err(|error| format!("its compressed data is damaged: {error}"))?;
    if bytes.len() as u64 != size {
        return Err("its compressed data does not have the stated size".into());
    }
    (header.size, header.alignment, header.flags) = (size, alignment, header.flags & !elf::SHF_COMPRESSED.0);
    Ok(bytes.leak())
}
