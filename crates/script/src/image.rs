//! Tsugi's own words about the image that is flashed: `FILL` and `RESERVE` on a region, `PACK`, `INIT_TABLE` and the
//! checksums.
//!
//! To other linkers each of them is a name like any other. So a word is a keyword only where it cannot be the name of a
//! region, a section, a symbol or a file.

use tsugi_base::Result;

use crate::scanner::{Scanner, Word, error_at};
use crate::syntax::{
    Checksum, ChecksumMethod, Expression, Item, Packing, PackingMethod, Place, Region, Reservation, Term,
};

const PACKING_METHODS: [(&str, PackingMethod); 4] = [
    ("auto", PackingMethod::Auto),
    ("none", PackingMethod::Copy),
    ("zeros", PackingMethod::Zeros),
    ("lz", PackingMethod::Compressed),
];

/// What may stand between a section's colon and its brace.
const SECTION_ATTRIBUTES: [&str; 6] = ["AT", "ALIGN", "SUBALIGN", "ALIGN_WITH_INPUT", "ONLY_IF_RO", "ONLY_IF_RW"];

impl Scanner {
    /// Reads what follows a region's length.
    pub(crate) fn region_properties(&mut self, region: &mut Region) -> Result<()> {
        loop {
            let start = self.position;
            if self.attempt(|scanner| (scanner.eat_keyword("FILL") && scanner.eat("=")).then_some(())).is_some() {
                if region.fill.replace(self.expression()?).is_some() {
                    return Err(error_at(self.since(start), format!("region `{}` has two FILLs", region.name.text)));
                }
                self.note_extension(start);
            } else if !self.looks_ahead(Self::eat_region_head) && self.eat_call("RESERVE") {
                let first = self.expression()?;
                self.expect(",")?;
                let length = self.closed(Self::expression)?;
                region.reserved.push(Reservation { start: first, length, place: self.note_extension(start) });
            } else {
                return Ok(());
            }
            self.eat(",");
        }
    }

    /// `RESERVE (rx) :`
    fn eat_region_head(&mut self) -> bool {
        self.eat_call("RESERVE") && self.name_list("").is_ok() && self.sees(":")
    }

    /// `PACK(method)`, if that is next and is not the start of a section named `PACK`.
    pub(crate) fn packing(&mut self) -> Result<Option<Packing>> {
        let start = self.position;
        let Some(name) = self.attempt(|scanner| {
            scanner.eat_call("PACK").then_some(())?;
            let name = scanner.try_name(Word::Symbol)?;
            (scanner.eat(")") && !scanner.looks_ahead(Self::eat_more_of_section_head)).then_some(name)
        }) else {
            return Ok(None);
        };
        match PACKING_METHODS.iter().find(|(spelling, _)| name.text.eq_ignore_ascii_case(spelling)) {
            Some(&(_, method)) => Ok(Some(Packing { method, place: self.note_extension(start) })),
            None => {
                let message = format!("`{}` is not a way to pack: write `auto`, `none`, `zeros` or `lz`", name.text);
                Err(error_at(name.place, message))
            }
        }
    }

    /// What follows `NAME (address)`: more of the address, a type, or the colon. A colon also names a segment.
    fn eat_more_of_section_head(&mut self) -> bool {
        if self.eat(":") {
            return self.sees("{") || SECTION_ATTRIBUTES.contains(&self.peek_word(Word::Symbol));
        }
        self.rest().starts_with(['(', '+', '-', '*', '%', '&', '|', '^', '<', '?'])
            || (self.sees("/") && !self.sees("/DISCARD/"))
            || self.sees(">>")
    }

    /// `INIT_TABLE` or `SHA256(...)`, if one is next.
    pub(crate) fn image_item(&mut self) -> Result<Option<Item>> {
        let start = self.position;
        let is_table = |scanner: &mut Self| {
            scanner.peek_word(Word::Pattern) == "INIT_TABLE" && scanner.eat("INIT_TABLE") && !scanner.sees("(")
        };
        if self.attempt(|scanner| is_table(scanner).then_some(())).is_some() {
            return Ok(Some(Item::InitTable(self.note_extension(start))));
        }
        if !self.looks_ahead(Self::eat_digest_head) {
            return Ok(None);
        }
        self.eat_call("SHA256");
        let term = self.checksum_ranges(ChecksumMethod::Sha256, start)?;
        Ok(Some(Item::Data { size: 32, value: Expression { term, place: self.since(start) } }))
    }

    /// `SHA256(address,`. In `SHA256(.text, .data)` the word is a file.
    fn eat_digest_head(&mut self) -> bool {
        let is_section = |word: &str| (word.starts_with('.') && word != ".") || word == "COMMON";
        self.eat_call("SHA256")
            && !is_section(self.peek_word(Word::Symbol))
            && self.expression().is_ok()
            && self.sees(",")
    }

    /// The arguments of a checksum, if `keyword` names one. It was read from `start` on.
    pub(crate) fn checksum(&mut self, keyword: &str, start: usize) -> Result<Option<Term>> {
        if !matches!(keyword, "CRC32" | "CRC" | "SUM32" | "SHA256") || self.sees_section_type() || !self.eat("(") {
            return Ok(None);
        }
        let method = match keyword {
            "CRC32" => ChecksumMethod::Crc32,
            "SUM32" => ChecksumMethod::Sum32,
            "CRC" => {
                let name = self.name(Word::Label, "the name of a CRC")?;
                self.expect(",")?;
                ChecksumMethod::Crc(name)
            }
            _ => {
                let message = "`SHA256` gives 32 bytes, not a number: write it alone inside a section, as `LONG` is";
                return Err(error_at(self.since(start), message));
            }
        };
        self.checksum_ranges(method, start).map(Some)
    }

    /// `start, end, start, end)`
    fn checksum_ranges(&mut self, method: ChecksumMethod, start: usize) -> Result<Term> {
        let mut bounds = vec![self.expression()?];
        while self.eat(",") {
            bounds.push(self.expression()?);
        }
        self.expect(")")?;
        let place = self.note_extension(start);
        if bounds.len() % 2 != 0 {
            return Err(error_at(place, "a checksum needs a start and an end for each range"));
        }
        Ok(Term::Checksum(Box::new(Checksum { method, bounds })))
    }

    /// Notes that only Tsugi understands what was read since `start`.
    pub(crate) fn note_extension(&mut self, start: usize) -> Place {
        self.extensions.push(self.since(start));
        self.since(start)
    }
}
