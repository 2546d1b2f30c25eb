//! What a layout knows of its checksums: their ranges, their values, and the symbols that are computed from them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;
use tsugi_base::Diagnostic;
use tsugi_image::Algorithm;
use tsugi_script::{Expression, Place, Term};

/// Not zero, which could not be divided by.
pub(crate) const STAND_IN: u64 = 1;

/// Indexes of checksums.
pub type Sources = BTreeSet<usize>;

#[derive(Clone)]
pub struct Checksum {
    pub place: Place,
    pub algorithm: Algorithm,
    /// Load addresses. Empty if the script does not come to evaluate it.
    pub ranges: Vec<Range<u64>>,
    /// A number starts with its lowest byte. Empty until it is computed.
    pub value: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Checksums {
    pub all: Vec<Checksum>,
    pub(crate) by_place: HashMap<(usize, usize), usize>,
    /// The symbols that are computed from checksums.
    pub(crate) derived: HashMap<String, Sources>,
    pub(crate) are_computed: bool,
    /// The symbols that only the last walk defines, such as `x` of `x += 4`. A repeated walk starts without them.
    pub(crate) late_symbols: Vec<String>,
}

pub(crate) fn key_of(place: &Place) -> (usize, usize) {
    (Arc::as_ptr(&place.source).addr(), place.range.start)
}

impl Checksum {
    pub(crate) fn number(&self) -> u64 {
        match &self.value[..] {
            [] => STAND_IN,
            bytes => bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)),
        }
    }

    /// As other tools print it. `None` if the link has failed before it was computed.
    pub fn spelled_value(&self) -> Option<String> {
        (!self.value.is_empty()).then(|| match self.algorithm {
            Algorithm::Sha256 => self.value.iter().map(|byte| format!("{byte:02x}")).collect(),
            _ => format!("0x{:01$x}", self.number(), 2 * self.value.len()),
        })
    }

    pub fn covers(&self, range: &Range<u64>) -> bool {
        self.ranges.iter().any(|own| tsugi_image::overlap(own, range).is_some())
    }
}

impl Checksums {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Those that the script evaluates.
    pub fn in_use(&self) -> impl Iterator<Item = &Checksum> {
        self.all.iter().filter(|checksum| !checksum.ranges.is_empty())
    }

    /// The checksums that a symbol is computed from, if there are any.
    pub fn behind(&self, symbol: &str) -> Option<&Sources> {
        self.derived.get(symbol)
    }

    pub fn derived_symbols(&self) -> impl Iterator<Item = (&str, &Sources)> {
        self.derived.iter().map(|(name, sources)| (name.as_str(), sources))
    }

    /// The checksums that stand in an expression, or that it reads through symbols.
    pub fn sources_of(&self, expression: &Expression) -> Sources {
        let mut sources = Sources::new();
        if !self.is_empty() {
            expression.walk(&mut |part| match &part.term {
                Term::Checksum(_) => sources.extend(self.by_place.get(&key_of(&part.place))),
                Term::Symbol(name) => sources.extend(self.derived.get(name).into_iter().flatten()),
                _ => {}
            });
        }
        sources
    }

    /// The bytes of `SHA256(...)`.
    pub(crate) fn digest(&self, expression: &Expression) -> Vec<u8> {
        let index = self.by_place.get(&key_of(&expression.place));
        let mut digest = index.map(|&index| self.all[index].value.clone()).unwrap_or_default();
        digest.resize(32, 0);
        digest
    }

    /// The message of an assertion that fails, unless it is another walk's to give.
    pub(crate) fn judge(&self, condition: &Expression, failure: Diagnostic) -> Option<Diagnostic> {
        let sources = self.sources_of(condition);
        let values = sources.iter().map(|&index| &self.all[index]).filter_map(|checksum| {
            Some(format!("`{}` is {}", checksum.place.on_one_line(), checksum.spelled_value()?))
        });
        (sources.is_empty() != self.are_computed).then(|| values.fold(failure, Diagnostic::note))
    }
}
