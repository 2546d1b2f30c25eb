//! The one reader of text inputs: scripts, response files, lists of symbols and reports.
//!
//! A byte-order mark names the encoding. Without one the bytes pass as they are, since a comment or a file name need
//! not be UTF-8.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::path::Path;

use bstr::ByteSlice;
use encoding_rs::{Encoding, UTF_8};
use foldhash::HashSet;
use foldhash::quality::FixedState;

use crate::diagnostics::Source;
use crate::{Error, Result, bail, files, units};

/// A file's text, without its byte-order mark.
pub struct Text<'b> {
    pub bytes: Cow<'b, [u8]>,
    pub was_utf16: bool,
}

pub fn read(path: &Path) -> Result<Text<'static>> {
    let file = files::map(path)?;
    let Text { bytes, was_utf16 } = decode(path, &file)?;
    Ok(Text { bytes: bytes.into_owned().into(), was_utf16 })
}

/// For an input that is mapped already, because it might have been an object.
pub fn decode<'b>(path: &Path, contents: &'b [u8]) -> Result<Text<'b>> {
    let (encoding, mark) = Encoding::for_bom(contents).unwrap_or((UTF_8, 0));
    let (rest, was_utf16) = (&contents[mark..], encoding != UTF_8);
    let bytes: Cow<'_, [u8]> = if was_utf16 {
        let text = encoding.decode_without_bom_handling_and_without_replacement(rest);
        let damaged = || Error::new(format!("cannot read {}: it is not valid UTF-16", path.display()));
        text.ok_or_else(damaged)?.into_owned().into_bytes().into()
    } else {
        rest.into()
    };
    if bytes.find_byte(0).is_some() {
        bail!("cannot read {} as text: it holds NUL bytes; UTF-16 needs a byte-order mark", path.display());
    }
    Ok(Text { bytes, was_utf16 })
}

/// Tells text from objects and bitcode, which all have a zero in their header.
pub fn is_text(contents: &[u8]) -> bool {
    Encoding::for_bom(contents).is_some() || !contents.iter().take(64).any(|&byte| byte == 0)
}

impl Text<'_> {
    /// Bytes that are not UTF-8 become U+FFFD.
    pub fn into_source(self, path: &Path) -> Source {
        Source::of_file(path, self.bytes.to_str_lossy().into_owned())
    }

    /// The lines that are not blank, trimmed, whichever way they end.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> {
        // Files that were joined keep their marks.
        let is_blank = |letter: char| letter.is_whitespace() || letter == '\u{feff}';
        let lines = self.bytes.split(|byte| matches!(byte, b'\n' | b'\r'));
        lines.map(move |line| line.trim_with(is_blank)).filter(|line| !line.is_empty())
    }
}

/// Bounds the work that texts cause by naming each other: a few small files that each name the next twice would
/// otherwise take for ever. A first reading is free, so large inputs are not limited.
#[derive(Default)]
pub struct Repeats {
    /// Hashes of contents, since a file can have any number of names.
    seen: HashSet<u64>,
    files: usize,
    bytes: u64,
}

impl Repeats {
    const MAX_FILES: usize = 50_000;
    const MAX_BYTES: u64 = 8 << 20;

    /// Notes one reading of a text, and returns whether there was an earlier one.
    pub fn note(&mut self, path: &Path, text: &Text<'_>) -> Result<bool> {
        if self.seen.insert(FixedState::default().hash_one(&text.bytes)) {
            return Ok(false);
        }
        self.bytes += text.bytes.len() as u64;
        self.note_files(path, 1).map(|()| true)
    }

    /// Notes that the repeated text at `path` has `count` more files opened.
    pub fn note_files(&mut self, path: &Path, count: usize) -> Result<()> {
        self.files += count;
        if self.files > Self::MAX_FILES || self.bytes > Self::MAX_BYTES {
            bail!(
                "files are read again and again, past the limit of {} files or {}: is {} named in a circle?",
                Self::MAX_FILES,
                units::size(Self::MAX_BYTES),
                path.display()
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(contents: &[u8]) -> Result<Text<'_>> {
        decode(Path::new("list"), contents)
    }

    #[test]
    fn the_encoding_and_the_line_ends_change_nothing() {
        let text = "\u{feff}é\r\n\tb \rc\n\n\u{feff}d";
        let wide = |bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for contents in [text.into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
            assert!(is_text(&contents));
            assert_eq!(Vec::from_iter(decoded(&contents).unwrap().lines()), ["é", "b", "c", "d"].map(str::as_bytes));
        }
    }

    #[test]
    fn bytes_that_are_not_utf8_stay() {
        for contents in [&b"caf\xe9.o"[..], b"\xef\xbb\xbfcaf\xe9.o"] {
            assert_eq!(*decoded(contents).unwrap().bytes, *b"caf\xe9.o");
        }
    }

    #[test]
    fn wide_text_that_is_damaged_or_unmarked_is_refused() {
        // Cut short; half of a pair; no mark; UTF-32.
        for contents in [&b"\xff\xfea\0b"[..], b"\xff\xfe\0\xd8a\0", b"a\0b\0", b"\xff\xfe\0\0a\0\0\0"] {
            assert!(decoded(contents).is_err(), "{contents:?}");
        }
    }

    #[test]
    fn only_repeats_count_against_the_limit() {
        let (path, mut repeats) = (Path::new("list"), Repeats::default());
        let large = Text { bytes: vec![b' '; Repeats::MAX_BYTES as usize + 1].into(), was_utf16: false };
        assert!(!repeats.note(path, &large).unwrap());
        assert!(repeats.note(path, &large).is_err());
    }
}
