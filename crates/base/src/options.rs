//! Command lines in the GNU linker's style, driven by one table that also gives `--help` and the reference page.
//!
//! A long name takes one dash or two, and may be shortened while it stays unique. A value follows `=` or is the
//! next argument; a one-letter name takes it attached too.

use std::fmt::Write;
use std::path::PathBuf;

use bstr::{BStr, BString, ByteSlice};

use crate::{Diagnostic, Error, Result};

/// What is wrong with an option's value. The parser adds the option's name.
pub type Applied = std::result::Result<(), String>;

pub enum Action<T> {
    Flag(fn(&mut T)),
    /// A flag that may be out of place.
    CheckedFlag(fn(&mut T) -> Applied),
    /// Takes a value, which help shows by the given name.
    Value(&'static str, fn(&mut T, Value<'_>) -> Applied),
    /// Takes a value only when it is attached.
    Optional(&'static str, fn(&mut T, Option<Value<'_>>) -> Applied),
    /// Harmless: accepted without effect.
    Ignored(Takes),
    /// Known and not implemented. Listing it keeps `-export-dynamic` from being read as `-e xport-dynamic`.
    Refused(Takes),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    Nothing,
    Value,
    OptionalValue,
}

pub struct Spec<T> {
    /// Spellings without dashes, separated by spaces.
    pub names: &'static str,
    pub action: Action<T>,
    pub help: &'static str,
}

/// A titled part of the table.
pub struct Group<T: 'static> {
    pub title: &'static str,
    pub specs: &'static [Spec<T>],
}

impl<T> Spec<T> {
    pub const fn flag(names: &'static str, help: &'static str, apply: fn(&mut T)) -> Self {
        Self { names, action: Action::Flag(apply), help }
    }

    pub const fn checked_flag(names: &'static str, help: &'static str, apply: fn(&mut T) -> Applied) -> Self {
        Self { names, action: Action::CheckedFlag(apply), help }
    }

    pub const fn value(
        names: &'static str,
        value: &'static str,
        help: &'static str,
        apply: fn(&mut T, Value<'_>) -> Applied,
    ) -> Self {
        Self { names, action: Action::Value(value, apply), help }
    }

    pub const fn optional(
        names: &'static str,
        value: &'static str,
        help: &'static str,
        apply: fn(&mut T, Option<Value<'_>>) -> Applied,
    ) -> Self {
        Self { names, action: Action::Optional(value, apply), help }
    }

    pub const fn ignored(names: &'static str, takes: Takes, reason: &'static str) -> Self {
        Self { names, action: Action::Ignored(takes), help: reason }
    }

    pub const fn refused(names: &'static str, takes: Takes, reason: &'static str) -> Self {
        Self { names, action: Action::Refused(takes), help: reason }
    }

    fn takes(&self) -> Takes {
        match self.action {
            Action::Flag(_) | Action::CheckedFlag(_) => Takes::Nothing,
            Action::Value(..) => Takes::Value,
            Action::Optional(..) => Takes::OptionalValue,
            Action::Ignored(takes) | Action::Refused(takes) => takes,
        }
    }

    fn spellings(&self) -> Vec<String> {
        let value = match self.action {
            Action::Value(name, _) | Action::Optional(name, _) => name,
            _ => "VALUE",
        };
        let spell = |name: &str| match (name.len(), self.takes()) {
            (1, Takes::Nothing) => format!("-{name}"),
            (1, Takes::Value) => format!("-{name} {value}"),
            (1, Takes::OptionalValue) => format!("-{name}[{value}]"),
            (_, Takes::Nothing) => format!("--{name}"),
            (_, Takes::Value) => format!("--{name}={value}"),
            (_, Takes::OptionalValue) => format!("--{name}[={value}]"),
        };
        self.names.split(' ').map(spell).collect()
    }
}

/// An argument's text. File names need not be UTF-8.
#[derive(Clone, Copy)]
pub struct Value<'a>(pub &'a BStr);

impl<'a> Value<'a> {
    pub fn text(self) -> std::result::Result<&'a str, String> {
        self.0.to_str().map_err(|_| format!("`{}` is not UTF-8", self.0))
    }

    pub fn string(self) -> std::result::Result<String, String> {
        self.text().map(str::to_owned)
    }

    pub fn path(self) -> PathBuf {
        self.0.to_path_lossy().into_owned()
    }

    /// A number as C spells it: decimal, hexadecimal after `0x`, or octal after `0`.
    pub fn number(self) -> std::result::Result<u64, String> {
        let text = self.text()?;
        let parsed = match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
            Some(digits) => u64::from_str_radix(digits, 16),
            None if text.starts_with('0') => u64::from_str_radix(text, 8),
            None => text.parse(),
        };
        parsed.map_err(|_| format!("`{text}` is not a number"))
    }

    /// Looks the value up among fixed words.
    pub fn choice<C: Copy>(self, choices: &[(&str, C)]) -> std::result::Result<C, String> {
        choices.iter().find(|(word, _)| self.0 == word).map(|&(_, choice)| choice).ok_or_else(|| {
            let words: Vec<&str> = choices.iter().map(|&(word, _)| word).collect();
            format!("`{}` is not one of {}", self.0, words.join(", "))
        })
    }
}

/// Applies `arguments` to `target` in order, and reports every bad one.
pub fn parse<T>(
    table: &[Group<T>],
    arguments: &[BString],
    target: &mut T,
    positional: fn(&mut T, Value<'_>),
) -> Result<()> {
    let names: Vec<(&str, &Spec<T>)> = table
        .iter()
        .flat_map(|group| group.specs)
        .flat_map(|spec| spec.names.split(' ').map(move |n| (n, spec)))
        .collect();
    let mut errors = Vec::new();
    let mut rest = arguments.iter();
    while let Some(argument) = rest.next() {
        if argument.len() < 2 || argument[0] != b'-' {
            positional(target, Value(argument.as_bstr()));
            continue;
        }
        let Some((spec, attached)) = recognise(&names, argument) else {
            errors.push(Diagnostic::error(format!("unknown option `{argument}`")).note("`--help` lists the options"));
            continue;
        };
        let value = match (spec.takes(), attached) {
            (Takes::Value, None) => rest.next().map(|next| Value(next.as_bstr())),
            (_, attached) => attached.map(|bytes| Value(bytes.as_bstr())),
        };
        let applied = match (&spec.action, value) {
            (Action::Refused(_), _) => Err(format!("not supported: {}", spec.help)),
            (Action::Value(..) | Action::Ignored(Takes::Value), None) => Err("a value must follow".to_owned()),
            (Action::Flag(_) | Action::CheckedFlag(_) | Action::Ignored(Takes::Nothing), Some(_)) => {
                Err("it takes no value".to_owned())
            }
            (Action::Flag(apply), None) => {
                apply(target);
                Ok(())
            }
            (Action::CheckedFlag(apply), None) => apply(target),
            (Action::Value(_, apply), Some(value)) => apply(target, value),
            (Action::Optional(_, apply), value) => apply(target, value),
            (Action::Ignored(_), _) => Ok(()),
        };
        if let Err(problem) = applied {
            errors.push(Diagnostic::error(format!("option `{argument}`: {problem}")));
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(Error(errors)) }
}

/// The option that an argument names, and the value attached to it.
fn recognise<'t, 'a, T>(names: &[(&str, &'t Spec<T>)], argument: &'a [u8]) -> Option<(&'t Spec<T>, Option<&'a [u8]>)> {
    let has_two_dashes = argument.starts_with(b"--");
    let body = &argument[1 + usize::from(has_two_dashes)..];
    let (word, attached) = body.split_once_str("=").map_or((body, None), |(word, value)| (word, Some(value)));
    let exactly = |word: &[u8]| names.iter().find(|(name, _)| name.as_bytes() == word).map(|&(_, spec)| spec);
    let abbreviated = || {
        let mut candidates = names.iter().filter(|(name, _)| word.len() > 1 && name.as_bytes().starts_with(word));
        let &(_, first) = candidates.next()?;
        candidates.all(|&(_, other)| std::ptr::eq(first, other)).then_some((first, attached))
    };
    // `-oformat` is an output file named `format`, so long names in `o` need both dashes. `-lto` is a library.
    if word.len() > 1
        && (has_two_dashes || (word[0] != b'o' && word != b"lto"))
        && let Some(spec) = exactly(word)
    {
        return Some((spec, attached));
    }
    match exactly(body.get(..1)?).filter(|_| !has_two_dashes) {
        Some(spec) if body.len() == 1 => Some((spec, None)),
        Some(spec) if spec.takes() != Takes::Nothing => Some((spec, Some(&body[1..]))),
        _ => abbreviated(),
    }
}

/// The table as `--help` prints it.
pub fn help<T>(table: &[Group<T>]) -> String {
    const HELP_COLUMN: usize = 36;
    let mut text = String::new();
    for group in table {
        let _ = writeln!(text, "\n{}:", group.title);
        for spec in group.specs.iter().filter(|spec| !matches!(spec.action, Action::Refused(_))) {
            let spellings = spec.spellings().join(", ");
            let gap = if spellings.len() < HELP_COLUMN { String::new() } else { format!("\n  {:HELP_COLUMN$}", "") };
            let _ = writeln!(text, "  {spellings:HELP_COLUMN$}{gap}{}", spec.help);
        }
        if text.ends_with(":\n") {
            text.truncate(text.len() - group.title.len() - 3);
        }
    }
    text
}

/// The table as Markdown, for the reference page.
pub fn reference<T>(table: &[Group<T>]) -> String {
    let mut text = String::new();
    for group in table {
        let _ = writeln!(text, "\n## {}\n\n| option | meaning |\n| --- | --- |", group.title);
        for spec in group.specs {
            let row = format!("`{}`\t{}", spec.spellings().join("`, `"), spec.help);
            let _ = writeln!(text, "| {} |", row.replace('|', "\\|").replace('\t', " | "));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(seen: &mut Vec<String>, name: &str, value: Value<'_>) -> Applied {
        seen.push(format!("{name}:{}", value.0));
        Ok(())
    }

    static TABLE: &[Group<Vec<String>>] = &[Group {
        title: "Test",
        specs: &[
            Spec::value("e entry", "SYMBOL", "", |seen, value| record(seen, "entry", value)),
            Spec::value("o", "FILE", "", |seen, value| record(seen, "output", value)),
            Spec::value("oformat", "NAME", "", |seen, value| record(seen, "format", value)),
            Spec::flag("gc-sections", "", |seen| seen.push("gc".into())),
            Spec::flag("gc-keep", "", |seen| seen.push("keep".into())),
            Spec::refused("export-dynamic", Takes::Nothing, "no dynamic linking"),
        ],
    }];

    fn parsed(line: &str) -> std::result::Result<String, String> {
        let arguments: Vec<BString> = line.split(' ').map(BString::from).collect();
        let mut seen = Vec::new();
        parse(TABLE, &arguments, &mut seen, |seen, value| seen.push(value.0.to_string()))
            .map_err(|error| error.0[0].message.clone())?;
        Ok(seen.join(" "))
    }

    #[test]
    fn every_spelling_of_a_value_is_the_same() {
        for line in ["-e go", "-ego", "-entry go", "--entry go", "-entry=go", "--entry=go", "--ent=go"] {
            assert_eq!(parsed(line).as_deref(), Ok("entry:go"), "{line}");
        }
    }

    #[test]
    fn long_names_in_o_need_two_dashes() {
        assert_eq!(parsed("-oformat --oformat=binary").as_deref(), Ok("output:format format:binary"));
    }

    #[test]
    fn abbreviations_must_be_unique() {
        assert_eq!(parsed("--gc-section a.o").as_deref(), Ok("gc a.o"));
        assert_eq!(parsed("--gc"), Err("unknown option `--gc`".into()));
    }

    #[test]
    fn mistakes_are_named() {
        assert_eq!(
            parsed("-export-dynamic"),
            Err("option `-export-dynamic`: not supported: no dynamic linking".into())
        );
        assert_eq!(parsed("-e"), Err("option `-e`: a value must follow".into()));
        assert_eq!(parsed("--gc-keep=1"), Err("option `--gc-keep=1`: it takes no value".into()));
    }
}
