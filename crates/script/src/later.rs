//! What GNU ld 2.40 lacks: lld's `OVERWRITE_SECTIONS` and `CLASS`, and `ASCIZ` and `LINKER_VERSION` of later GNU ld.
//!
//! To GNU ld 2.40 each is a name like any other, so it is a keyword only in the form that it has there.

use tsugi_base::Result;

use crate::commands::Parser;
use crate::scanner::{Scanner, Word};
use crate::syntax::{ClassUse, Command, InputRule, Item, Linker, Name, OutputSection};

impl Parser<'_> {
    pub(crate) fn overwriting_section(&mut self, commands: &mut Vec<Command>) -> Result<()> {
        commands.push(Command::Section(Box::new(OutputSection { overwrites: true, ..self.output_section()? })));
        Ok(())
    }

    /// `CLASS(name) { rules }`, if that is next.
    pub(crate) fn class(&mut self) -> Result<Option<Command>> {
        let start = self.scanner.position;
        let Some(name) = self.scanner.attempt(|scanner| scanner.class_name().filter(|_| scanner.sees("{"))) else {
            return Ok(None);
        };
        let remedy = "write its rules in each section; --enable-non-contiguous-regions lets inputs spill";
        self.scanner.note_oddity(start, Linker::Gnu, remedy);
        let rule = |parser: &mut Self, rules: &mut Vec<InputRule>| parser.scanner.input_rule().map(|it| rules.push(it));
        let mut rules = Vec::new();
        self.block(rule, &mut rules)?;
        Ok(Some(Command::Class { name, rules }))
    }
}

impl Scanner {
    fn class_name(&mut self) -> Option<Name> {
        self.eat_call("CLASS").then(|| self.try_name(Word::Label))?.filter(|_| self.eat(")"))
    }

    /// Adds what one of these words inside a section means, and says whether one was next.
    pub(crate) fn later_item(&mut self, items: &mut Vec<Item>) -> Result<bool> {
        let start = self.position;
        if let Some(used) = self.attempt(Self::class_use) {
            items.push(Item::Class(used));
        } else if self.eat_lone_word("ASCIZ") {
            let text = self.name(Word::Pattern, "a string")?;
            items.extend(Item::for_text(&unescape(text.text.as_bytes()), &self.since(start)));
            for linker in [Linker::Gnu, Linker::Lld] {
                self.note_oddity(start, linker, "write a `BYTE(...)` for each character; ASCIZ came with GNU ld 2.41");
            }
        } else if self.eat_lone_word("LINKER_VERSION") {
            items.push(Item::LinkerVersion(self.since(start)));
            self.note_oddity(start, Linker::Gnu, "leave it out; it came with GNU ld 2.41");
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// With `(` after it, the word would be a file.
    fn eat_lone_word(&mut self, word: &str) -> bool {
        let eat =
            |scanner: &mut Self| scanner.peek_word(Word::Pattern) == word && scanner.eat(word) && !scanner.sees("(");
        self.attempt(|scanner| eat(scanner).then_some(())).is_some()
    }

    fn class_use(&mut self) -> Option<ClassUse> {
        let keeps = self.eat_call("KEEP");
        let flags = self.section_flags().ok()?;
        let name = self.class_name()?;
        (!keeps || self.eat(")")).then_some(ClassUse { name, flags, keeps })
    }
}

/// `\n`, `\r`, `\t`, and up to three octal digits while they fit in a byte. Any other character stands for itself.
fn unescape(text: &[u8]) -> Vec<u8> {
    let (mut rest, mut bytes) = (text.iter().copied().peekable(), Vec::new());
    while let Some(byte) = rest.next() {
        bytes.push(match if byte == b'\\' { rest.next() } else { None } {
            None => byte,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(first @ b'0'..=b'7') => (0..2).fold(first - b'0', |value, _| {
                let digit = rest.next_if(|digit| matches!(digit, b'0'..=b'7') && value < 32);
                digit.map_or(value, |digit| value * 8 + (digit - b'0'))
            }),
            Some(other) => other,
        });
    }
    bytes
}
