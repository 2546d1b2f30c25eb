//! Reads words and punctuation. What makes a word depends on where it stands, so the parser asks for a kind of word.

use std::sync::Arc;

use tsugi_base::diagnostics::Source;
use tsugi_base::{Diagnostic, Error, Result};

use crate::syntax::{Linker, Name, Oddity, Place};

/// Which characters a word may hold, besides letters, digits, `_`, `.` and `$`.
#[derive(Clone, Copy)]
pub(crate) enum Word {
    /// In an expression, where operators end it.
    Symbol,
    /// A section, a region or the target of an assignment.
    Label,
    /// A file, which may hold wildcards, or a section pattern.
    Pattern,
    /// A pattern in a rule's list, as GNU ld reads it: a comma that touches it belongs to it.
    PatternWithCommas,
}

impl Word {
    fn allows(self, character: char) -> bool {
        let extra = match self {
            Word::Symbol => "_.$\\",
            Word::Label => "_.$\\/~-+[]",
            Word::Pattern => "_.$\\/~-+[]=:?*^!@%",
            Word::PatternWithCommas => return character == ',' || Word::Pattern.allows(character),
        };
        character.is_alphanumeric() || extra.contains(character)
    }
}

/// Always rests on the start of a token.
pub(crate) struct Scanner {
    source: Arc<Source>,
    pub position: usize,
    /// Where the last token ended.
    previous_end: usize,
    /// How many expressions are open.
    pub depth: usize,
    pub oddities: Vec<Oddity>,
    pub extensions: Vec<Place>,
}

impl Scanner {
    pub fn new(source: Arc<Source>) -> Self {
        let mut scanner =
            Self { source, position: 0, previous_end: 0, depth: 0, oddities: Vec::new(), extensions: Vec::new() };
        scanner.advance(0);
        scanner
    }

    pub fn rest(&self) -> &str {
        &self.source.text[self.position..]
    }

    pub fn at_end(&self) -> bool {
        self.rest().is_empty()
    }

    /// Moves past `length` bytes, then past white space and comments. An unclosed comment is left to be reported.
    pub fn advance(&mut self, length: usize) {
        self.position += length;
        self.previous_end = self.position;
        let mut rest = self.rest();
        loop {
            rest = rest.trim_start_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
            if let Some((_, after)) = rest.strip_prefix("/*").and_then(|comment| comment.split_once("*/")) {
                rest = after;
            } else if rest.starts_with('#') {
                rest = rest.trim_start_matches(|character| character != '\n' && character != '\r');
            } else {
                break;
            }
        }
        self.position = self.source.text.len() - rest.len();
    }

    /// Runs `parse`, and goes back if it finds nothing.
    pub fn attempt<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let saved = (self.position, self.previous_end);
        let parsed = parse(self);
        if parsed.is_none() {
            (self.position, self.previous_end) = saved;
        }
        parsed
    }

    /// Whether `parse` finds what it looks for. Nothing of what it reads or notes stays.
    pub fn looks_ahead(&mut self, parse: impl FnOnce(&mut Self) -> bool) -> bool {
        let (position, previous_end, depth) = (self.position, self.previous_end, self.depth);
        let (oddities, extensions) = (self.oddities.len(), self.extensions.len());
        let found = parse(self);
        (self.position, self.previous_end, self.depth) = (position, previous_end, depth);
        self.oddities.truncate(oddities);
        self.extensions.truncate(extensions);
        found
    }

    pub fn sees(&self, punctuation: &str) -> bool {
        self.rest().starts_with(punctuation)
    }

    pub fn eat(&mut self, punctuation: &str) -> bool {
        let found = self.sees(punctuation);
        if found {
            self.advance(punctuation.len());
        }
        found
    }

    pub fn expect(&mut self, punctuation: &str) -> Result<()> {
        if self.eat(punctuation) { Ok(()) } else { Err(self.expected(&format!("`{punctuation}`"))) }
    }

    pub fn peek_word(&self, kind: Word) -> &str {
        let rest = self.rest();
        if rest.starts_with("/*") {
            return "";
        }
        let word = &rest[..rest.find(|character| !kind.allows(character)).unwrap_or(rest.len())];
        // A label cannot hold `*`, so a slash before one opens a comment.
        if word.ends_with('/') && rest[word.len()..].starts_with('*') { &word[..word.len() - 1] } else { word }
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.peek_word(Word::Symbol) == keyword && self.eat(keyword)
    }

    /// Takes `KEYWORD (`.
    pub fn eat_call(&mut self, keyword: &str) -> bool {
        self.attempt(|scanner| (scanner.eat_keyword(keyword) && scanner.eat("(")).then_some(())).is_some()
    }

    /// A bare or quoted word, if one is next.
    pub fn try_name(&mut self, kind: Word) -> Option<Name> {
        let start = self.position;
        let (text, length) = match self.rest().strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').map(|(text, _)| (text, text.len() + 2))?,
            None => Some(self.peek_word(kind)).filter(|word| !word.is_empty()).map(|word| (word, word.len()))?,
        };
        let text = text.to_owned();
        self.advance(length);
        Some(Name { text, place: self.since(start) })
    }

    pub fn name(&mut self, kind: Word, what: &str) -> Result<Name> {
        self.try_name(kind).ok_or_else(|| self.expected(what))
    }

    /// Reads the rest of a call whose `(` has been taken.
    pub fn closed<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let parsed = parse(self)?;
        self.expect(")")?;
        Ok(parsed)
    }

    /// Names up to the closing parenthesis, with or without commas.
    pub fn name_list(&mut self, what: &str) -> Result<Vec<Name>> {
        self.list_of(Word::Pattern, what)
    }

    pub fn list_of(&mut self, kind: Word, what: &str) -> Result<Vec<Name>> {
        let mut names = Vec::new();
        while !self.eat(")") {
            names.push(self.name(kind, what)?);
            self.eat_separator(kind);
        }
        Ok(names)
    }

    /// Takes a comma, unless it starts a longer word.
    pub fn eat_separator(&mut self, kind: Word) {
        if self.peek_word(kind).len() <= 1 {
            self.eat(",");
        }
    }

    /// From `start` to the end of the last token.
    pub fn since(&self, start: usize) -> Place {
        Place { source: self.source.clone(), range: start..self.previous_end.max(start) }
    }

    /// Notes that only one linker understands what was read since `start`.
    pub fn note_oddity(&mut self, start: usize, refused_by: Linker, remedy: &'static str) {
        self.oddities.push(Oddity { place: self.since(start), refused_by, remedy });
    }

    pub fn expected(&self, what: &str) -> Error {
        let token = match self.peek_word(Word::Label) {
            "" => self.rest().chars().next().map_or("", |first| &self.rest()[..first.len_utf8()]),
            word => word,
        };
        let found = match token {
            _ if self.sees("/*") => "a comment that is never closed".to_owned(),
            "\"" if !self.rest()[1..].contains('"') => "a quote that is never closed".to_owned(),
            "" => "the end of the file".to_owned(),
            _ => format!("`{}`", token.escape_debug()),
        };
        // What is missing at the end of a line belongs to that line.
        let is_on_later_line = self.source.text[self.previous_end..self.position].contains('\n');
        let range = if self.at_end() || (is_on_later_line && what.starts_with('`')) {
            self.previous_end..self.previous_end
        } else {
            self.position..self.position + token.len()
        };
        error_at(Place { source: self.source.clone(), range }, format!("syntax error: expected {what}, found {found}"))
    }
}

pub(crate) fn error_at(place: Place, message: impl Into<String>) -> Error {
    Diagnostic::error(message).at(place, "").into()
}
