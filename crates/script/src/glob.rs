//! Wildcard patterns: `*`, `?`, `[a-z]`, `[!a-z]`, `[[:digit:]]`, and `\` to quote a character. `*` matches `/` too.

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Glob {
    text: String,
    /// How many leading bytes match only themselves.
    literal_length: usize,
    /// The same for the bytes after the last wildcard.
    suffix_length: usize,
}

/// Characters that follow each other in every name that a pattern matches. Never empty.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Run {
    pub bytes: Vec<u8>,
    /// They start the name.
    pub is_leading: bool,
}

impl Glob {
    pub fn new(text: &str) -> Self {
        let literal_length = match text.find(['*', '?', '[']) {
            Some(wildcard) => text[..wildcard].find('\\').unwrap_or(wildcard),
            None => text.len(),
        };
        let suffix_length = match text.rfind(['*', '?', ']', '[']) {
            Some(wildcard) if !text.contains('\\') && literal_length < text.len() => text.len() - wildcard - 1,
            _ => 0,
        };
        Self { text: text.into(), literal_length, suffix_length }
    }

    /// A pattern that matches only `text`, whatever it contains.
    pub fn literal(text: &str) -> Self {
        Self { text: text.into(), literal_length: text.len(), suffix_length: 0 }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn is_literal(&self) -> bool {
        self.literal_length == self.text.len()
    }

    /// What every match starts with.
    pub fn prefix(&self) -> &[u8] {
        &self.text.as_bytes()[..self.literal_length]
    }

    /// What stands before, between and behind the wildcards.
    pub(crate) fn runs(&self) -> Vec<Run> {
        let (mut runs, mut run) = (Vec::new(), Run { bytes: self.prefix().into(), is_leading: true });
        let mut pattern = &self.text.as_bytes()[self.literal_length..];
        loop {
            let plain;
            (plain, pattern) = match pattern {
                [b'*' | b'?', rest @ ..] => (None, rest),
                [b'[', rest @ ..] if let Some((_, rest)) = match_class(rest, 0) => (None, rest),
                [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (Some(*byte), rest),
                [] => break,
            };
            match plain {
                Some(byte) => run.bytes.push(byte),
                None => runs.push(std::mem::replace(&mut run, Run { bytes: Vec::new(), is_leading: false })),
            }
        }
        runs.push(run);
        runs.retain(|run| !run.bytes.is_empty());
        runs
    }

    pub fn matches(&self, name: &[u8]) -> bool {
        name.starts_with(self.prefix()) && self.matches_after_prefix(name)
    }

    /// Finishes the match of a name that is known to start with [`Glob::prefix`].
    #[inline]
    pub fn matches_after_prefix(&self, name: &[u8]) -> bool {
        match &self.text.as_bytes()[self.literal_length..] {
            b"" => name.len() == self.literal_length,
            b"*" => true,
            rest => {
                name.ends_with(&rest[rest.len() - self.suffix_length..])
                    && match_wildcards(rest, &name[self.literal_length..])
            }
        }
    }
}

/// Only the last `*` is ever retried, so the time is at most the product of the two lengths.
fn match_wildcards(mut pattern: &[u8], mut name: &[u8]) -> bool {
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        if let [b'*', rest @ ..] = pattern {
            pattern = rest;
            retry = Some((pattern, name));
            continue;
        }
        let Some((&byte, rest_of_name)) = name.split_first() else { return pattern.is_empty() };
        match (match_one(pattern, byte), retry) {
            (Some(rest), _) => (pattern, name) = (rest, rest_of_name),
            (None, Some((after_star, [_, later @ ..]))) => {
                (pattern, name) = (after_star, later);
                retry = Some((pattern, name));
            }
            (None, _) => return false,
        }
    }
}

/// The rest of the pattern, if its first element matches `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    match pattern {
        [b'?', rest @ ..] => Some(rest),
        [b'[', rest @ ..] if let Some((found, rest)) = match_class(rest, byte) => found.then_some(rest),
        [b'\\', expected, rest @ ..] | [expected, rest @ ..] => (*expected == byte).then_some(rest),
        [] => None,
    }
}

/// Whether `byte` is in the class that starts `pattern`, and what follows the class. `None` if it is never closed.
fn match_class(pattern: &[u8], byte: u8) -> Option<(bool, &[u8])> {
    let is_negated = matches!(pattern.first()?, b'!' | b'^');
    let members = &pattern[usize::from(is_negated)..];
    let (mut class, mut found) = (members, false);
    loop {
        let (holds, rest) = match class {
            [] => return None,
            [b']', rest @ ..] if class.len() < members.len() => return Some((found != is_negated, rest)),
            [b'[', b':', rest @ ..] if let Some(named) = match_named_class(rest, byte) => named,
            [low, b'-', high, rest @ ..] if *high != b']' => ((*low..=*high).contains(&byte), rest),
            [only, rest @ ..] => (*only == byte, rest),
        };
        (class, found) = (rest, found || holds);
    }
}

/// The same for what follows the `[:` of `[:digit:]` and its like.
fn match_named_class(pattern: &[u8], byte: u8) -> Option<(bool, &[u8])> {
    let (name, rest) = pattern.split_at(pattern.iter().position(|letter| !letter.is_ascii_lowercase())?);
    let holds = match name {
        b"alnum" => byte.is_ascii_alphanumeric(),
        b"alpha" => byte.is_ascii_alphabetic(),
        b"blank" => matches!(byte, b' ' | b'\t'),
        b"cntrl" => byte.is_ascii_control(),
        b"digit" => byte.is_ascii_digit(),
        b"graph" => byte.is_ascii_graphic(),
        b"lower" => byte.is_ascii_lowercase(),
        b"print" => matches!(byte, b' '..=b'~'),
        b"punct" => byte.is_ascii_punctuation(),
        b"space" => matches!(byte, b' ' | b'\t'..=b'\r'),
        b"upper" => byte.is_ascii_uppercase(),
        b"xdigit" => byte.is_ascii_hexdigit(),
        _ => return None,
    };
    Some((holds, rest.strip_prefix(b":]")?))
}

#[cfg(test)]
mod tests {
    use super::Glob;

    #[test]
    fn wildcards_match_as_in_a_shell() {
        for (pattern, name, expected) in [
            (".text", ".text", true),
            (".text", ".text.a", false),
            (".text*", ".text", true),
            ("*crtbegin?.o", "/usr/lib/crtbeginS.o", true),
            ("*crtbegin?.o", "crtbegin.o", false),
            ("*a*b", "xaxbxab", true),
            (".t.[5-8]", ".t.6", true),
            (".t.[!5-8]", ".t.6", false),
            (".t.[]a]", ".t.]", true),
            (".t.[a-]", ".t.-", true),
            (".t.[[:digit:]x]*", ".t.6a", true),
            (".t.[![:digit:]]", ".t.6", false),
            ("a[b", "a[b", true),
            (r"a\**", "a*b", true),
            (r"a\**", "ab", false),
            (r"obj\a.o", r"obj\a.o", true),
        ] {
            assert_eq!(Glob::new(pattern).matches(name.as_bytes()), expected, "{pattern} on {name}");
        }
    }
}
