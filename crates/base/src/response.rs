//! `@file` arguments.

use bstr::{BString, ByteSlice};

use crate::{Error, Result, bail};

/// How many response files one command line may read. It bounds cycles too.
const MAX_FILES: usize = 2000;

/// Replaces each `@file` by the arguments in that file.
pub fn expand(arguments: Vec<BString>) -> Result<Vec<BString>> {
    let mut pending: Vec<BString> = arguments.into_iter().rev().collect();
    let mut expanded = Vec::with_capacity(pending.len());
    let mut files_read = 0;
    while let Some(argument) = pending.pop() {
        let Some(name) = argument.strip_prefix(b"@").map(ByteSlice::as_bstr) else {
            expanded.push(argument);
            continue;
        };
        files_read += 1;
        if files_read > MAX_FILES {
            bail!("more than {MAX_FILES} response files were read: does `{name}` include itself?");
        }
        let failed = |problem: &dyn std::fmt::Display| Error::new(format!("response file `{name}`: {problem}"));
        let contents = std::fs::read(name.to_path_lossy()).map_err(|error| failed(&error))?;
        pending.extend(split(&contents).map_err(|problem| failed(&problem))?.into_iter().rev());
    }
    Ok(expanded)
}

/// Splits at white space. Quotes group, and a backslash takes the next byte literally.
fn split(contents: &[u8]) -> std::result::Result<Vec<BString>, &'static str> {
    if contents.contains(&0) {
        return Err("it holds NUL bytes; if it is UTF-16, save it as UTF-8");
    }
    let mut bytes = contents.strip_prefix("\u{feff}".as_bytes()).unwrap_or(contents).iter().copied();
    let mut words = Vec::new();
    let mut word: Option<BString> = None;
    let mut open_quote = None;
    while let Some(byte) = bytes.next() {
        match (byte, open_quote) {
            (b'\\', _) => word.get_or_insert_default().extend(bytes.next()),
            (b'"' | b'\'', None) => {
                word.get_or_insert_default();
                open_quote = Some(byte);
            }
            (_, Some(quote)) if byte == quote => open_quote = None,
            (_, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    if open_quote.is_some() {
        return Err("a quote is never closed");
    }
    words.extend(word);
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn quotes_and_backslashes_keep_spaces() {
        assert_eq!(split(br#"-o "a b" c\ d 'e"f' """#).unwrap(), ["-o", "a b", "c d", "e\"f", ""]);
    }

    #[test]
    fn a_bom_and_crlf_change_nothing() {
        assert_eq!(split(b"\xef\xbb\xbfa.o\r\n\tb.o\r\n").unwrap(), ["a.o", "b.o"]);
    }

    #[test]
    fn an_open_quote_is_refused() {
        assert_eq!(split(b"'a.o"), Err("a quote is never closed"));
    }
}
