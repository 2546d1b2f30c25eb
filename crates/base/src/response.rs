//! `@file` arguments.

use bstr::{BString, ByteSlice};
use tsugi_sys::reading;

use crate::options::Value;
use crate::text::{self, Repeats};
use crate::{Error, Result, bail};

/// How many response files one command line may read.
const MAX_FILES: usize = 2000;

/// What a backslash means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Quoting {
    /// It takes the next byte literally.
    Posix,
    /// It is literal, except in a run that ends at a double quote. Single quotes are literal too.
    Windows,
    /// It escapes only blanks, quotes and itself. On Windows, GCC and rustc escape paths and build systems do not.
    Either,
}

/// Replaces each `@file` by the arguments in that file, and takes out `--rsp-quoting`.
/// An argument such as `@loader_path/lib`, which names no file, stays.
pub fn expand(mut arguments: Vec<BString>) -> Result<Vec<BString>> {
    let chosen = take_quoting(&mut arguments)?;
    let mut expanded = Vec::with_capacity(arguments.len());
    // The command line and the files that are being expanded, each with the arguments that it has left.
    let mut open = vec![(BString::default(), arguments.into_iter())];
    let (mut files_read, mut repeats) = (0, Repeats::default());
    while let Some((_, rest)) = open.last_mut() {
        let Some(argument) = rest.next() else {
            open.pop();
            continue;
        };
        let path = argument.strip_prefix(b"@").map(|name| name.to_path_lossy().into_owned());
        let Some(path) = path.filter(|path| reading::real_path(path).metadata().is_ok_and(|it| !it.is_dir())) else {
            expanded.push(argument);
            continue;
        };
        let name = path.display();
        if open.iter().any(|(outer, _)| *outer == argument) {
            bail!("response file `{name}` includes itself");
        }
        files_read += 1;
        if files_read > MAX_FILES {
            bail!("more than {MAX_FILES} response files were read; the last is `{name}`");
        }
        let text = text::read(&path)?;
        repeats.note(&path, &text)?;
        // Only Windows tools write UTF-16.
        let usual = if cfg!(windows) || text.was_utf16 { Quoting::Either } else { Quoting::Posix };
        let words = split(&text.bytes, chosen.unwrap_or(usual));
        let words = words.map_err(|problem| Error::new(format!("response file `{name}`: {problem}")))?;
        open.push((argument, words.into_iter()));
    }
    Ok(expanded)
}

fn take_quoting(arguments: &mut Vec<BString>) -> Result<Option<Quoting>> {
    let mut chosen = None;
    while let Some(at) = arguments.iter().position(|it| it == "--rsp-quoting" || it.starts_with(b"--rsp-quoting=")) {
        let value = match arguments.remove(at).split_once_str("=") {
            Some((_, value)) => value.into(),
            None if at < arguments.len() => arguments.remove(at),
            None => bail!("option `--rsp-quoting`: a value must follow"),
        };
        let choice = Value(value.as_bstr()).choice(&[("posix", Quoting::Posix), ("windows", Quoting::Windows)]);
        chosen = Some(choice.map_err(|problem| Error::new(format!("option `--rsp-quoting`: {problem}")))?);
    }
    Ok(chosen)
}

/// Splits at white space. Quotes group.
fn split(mut text: &[u8], quoting: Quoting) -> std::result::Result<Vec<BString>, &'static str> {
    let mut words = Vec::new();
    let mut word: Option<BString> = None;
    let mut open_quote = None;
    while let [byte, rest @ ..] = text {
        let before = std::mem::replace(&mut text, rest);
        match (*byte, open_quote) {
            (b'\\', _) => text = unescape(before, quoting, word.get_or_insert_default()),
            (b'"' | b'\'', None) if *byte == b'"' || quoting != Quoting::Windows => {
                word.get_or_insert_default();
                open_quote = Some(*byte);
            }
            (byte, Some(quote)) if byte == quote => open_quote = None,
            (byte, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            (byte, _) => word.get_or_insert_default().push(byte),
        }
    }
    if open_quote.is_some() {
        return Err("a quote is never closed");
    }
    words.extend(word);
    Ok(words)
}

/// Adds what the backslash at the start of `text` stands for, and returns the rest.
fn unescape<'t>(text: &'t [u8], quoting: Quoting, word: &mut BString) -> &'t [u8] {
    let (meaning, length) = match (quoting, text.get(1)) {
        (Quoting::Either, Some(b'\\')) if starts_plain_share(&text[2..]) => (&text[..2], 2),
        (Quoting::Posix, None) => (&text[..0], 1),
        (Quoting::Posix, Some(_)) | (Quoting::Either, Some(b' ' | b'"' | b'\'' | b'\\')) => (&text[1..2], 2),
        (Quoting::Either, _) => (&text[..1], 1),
        (Quoting::Windows, _) => match text.iter().take_while(|&&byte| byte == b'\\').count() {
            run if text.get(run) != Some(&b'"') => (&text[..run], run),
            // Each pair stands for one, and an odd one out makes the quote literal.
            run => (&text[run - run / 2..run + run % 2], run + run % 2),
        },
    };
    word.extend_from_slice(meaning);
    &text[length..]
}

/// In `\\host\share` the lone backslash shows that the first two are no escape.
fn starts_plain_share(after_pair: &[u8]) -> bool {
    let host_length = after_pair.find_byteset(b"\\ \t\r\n\"'").unwrap_or(0);
    host_length > 0 && matches!(after_pair[host_length..], [b'\\', next, ..] if !b" \"'\\".contains(&next))
}

#[cfg(test)]
mod tests {
    use super::{Quoting, split};

    #[test]
    fn quotes_and_backslashes_keep_spaces() {
        assert_eq!(split(br#"-o "a b" c\ d 'e"f' """#, Quoting::Posix).unwrap(), ["-o", "a b", "c d", "e\"f", ""]);
    }

    #[test]
    fn windows_keeps_backslashes_unless_a_quote_follows() {
        let words = split(br#"\\host\a.o "C:\my libs\\" it's a\"b c\\\"d"#, Quoting::Windows).unwrap();
        assert_eq!(words, [r"\\host\a.o", r"C:\my libs\", "it's", r#"a"b"#, r#"c\"d"#]);
    }

    #[test]
    fn escaped_and_plain_paths_mean_the_same_by_default_on_windows() {
        let words = split(br#"C:\\my\ libs\\a.o "C:\my libs\a.o""#, Quoting::Either).unwrap();
        assert_eq!(words, [r"C:\my libs\a.o"; 2]);
        let words = split(br"\\\\host\\share\\a.o \\host\share\a.o \\top\\a.o", Quoting::Either).unwrap();
        assert_eq!(words, [r"\\host\share\a.o", r"\\host\share\a.o", r"\top\a.o"]);
    }

    #[test]
    fn an_open_quote_is_refused() {
        assert_eq!(split(b"'a.o", Quoting::Posix), Err("a quote is never closed"));
    }
}
