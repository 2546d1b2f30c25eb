//! The report's format, which `docs/reports.md` documents.
//!
//! Reports outlive the linker that wrote them. Fields may be added; none is renamed, removed or given a new meaning.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroU64;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::graph_record::StackRecord;

pub const FORMAT: &str = "tsugi-report";
pub const VERSION: u64 = 1;

pub type Text = Cow<'static, str>;

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub format: Text,
    pub version: u64,
    pub linker: Text,
    pub output: String,
    pub kind: Kind,
    pub failed: bool,
    pub gc_sections: bool,
    pub regions: Vec<Region>,
    pub sections: Vec<Section>,
    pub rules: Vec<Line>,
    pub files: Vec<File>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reserved: Vec<Reserved>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub filled_gaps: Vec<FilledGap>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checksums: Vec<Checksum>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shrinking: Option<Shrinking>,
    // The long lists are written apart from the rest, in parallel.
    #[serde(skip_serializing)]
    pub inputs: Vec<Input>,
    #[serde(skip_serializing)]
    pub symbols: Vec<Symbol>,
    /// It is read apart, and only by the commands that need it.
    #[serde(skip)]
    pub stack: Option<StackRecord>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Elf,
    Wasm,
    #[serde(other)]
    Other,
}

/// Written as a hexadecimal string, because many JSON readers round numbers above 2^53.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

#[derive(Serialize, Deserialize)]
pub struct Region {
    pub name: String,
    pub origin: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Span {
    pub address: Address,
    pub size: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Reserved {
    #[serde(flatten)]
    pub span: Span,
    pub region: usize,
    pub statement: Line,
}

#[derive(Serialize, Deserialize)]
pub struct FilledGap {
    #[serde(flatten)]
    pub span: Span,
    pub byte: u8,
}

#[derive(Serialize, Deserialize)]
pub struct Checksum {
    pub statement: Line,
    pub ranges: Vec<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// The load addresses of the data commands that are computed from it.
    pub stored_at: Vec<Address>,
    /// The symbols that are.
    pub symbols: Vec<String>,
}

/// What `--shrink` has done.
#[derive(Serialize, Deserialize)]
pub struct Shrinking {
    pub savings: Vec<Saving>,
    pub left_alone: Vec<LeftAlone>,
    /// In the order of their addresses.
    pub pieces: Vec<SharedPiece>,
}

#[derive(Serialize, Deserialize)]
pub struct Saving {
    pub technique: String,
    pub bytes: i64,
}

#[derive(Serialize, Deserialize)]
pub struct LeftAlone {
    pub reason: String,
    /// In the order of their addresses.
    pub functions: Vec<Span>,
}

#[derive(Serialize, Deserialize)]
pub struct SharedPiece {
    pub address: Address,
    /// The jumps and calls that lead to it, in order.
    pub owners: Vec<Address>,
}

/// A piece of a script.
#[derive(Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub line: usize,
    pub text: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Section {
    pub name: String,
    pub address: Address,
    pub load_address: Address,
    pub size: u64,
    pub alignment: u64,
    pub in_memory: bool,
    pub stored: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_region: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub statement: Option<Line>,
    pub address_reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub part: Option<PartOf>,
    /// What `INIT_TABLE` has done to it, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_start_up: Option<String>,
}

/// Which of the output sections that one statement has become, from 1.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct PartOf {
    pub number: usize,
    pub count: usize,
}

#[derive(Serialize, Deserialize)]
pub struct File {
    pub name: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archive: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pulled_for: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pulled_by: Option<usize>,
    /// How many bytes of leading folders are left out where the name is shown to people.
    #[serde(skip)]
    pub hidden_bytes: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Input {
    pub name: Text,
    pub file: usize,
    pub size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alignment: Option<NonZeroU64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped: Option<Dropped>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<Root>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub references: Box<[u32]>,
    /// One for each reference, or none if they would add nothing to the names of the inputs.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub sites: Box<[Site]>,
}

/// The two ends of a reference, as offsets in their inputs. It is written as a pair, since there are so many.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[Option<u32>; 2]", into = "[Option<u32>; 2]")]
pub struct Site {
    pub from: Option<u32>,
    pub to: Option<u32>,
}

impl From<[Option<u32>; 2]> for Site {
    fn from([from, to]: [Option<u32>; 2]) -> Self {
        Self { from, to }
    }
}

impl From<Site> for [Option<u32>; 2] {
    fn from(site: Site) -> Self {
        [site.from, site.to]
    }
}

/// Why an input has no address.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dropped {
    Collected,
    Discarded,
    Duplicate,
    Merged,
    Folded,
    Unallocated,
    Imported,
    #[serde(other)]
    Other,
}

/// Why an input stays whatever refers to it. The earlier reasons are the more telling.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Root {
    Entry,
    Required,
    Keep,
    Exported,
    Constructor,
    Retained,
    Script,
    Note,
    Linker,
    #[serde(other)]
    Other,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Symbol {
    pub name: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    pub size: u64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub local: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub weak: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<usize>,
    /// The file that link-time optimisation generated it from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignment: Option<Box<Line>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<Box<Text>>,
    /// For a veneer: the symbol that it jumps to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leads_to: Option<usize>,
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // `fmt` would take as long as all the rest of a record.
        let mut text = [b'0'; 18];
        let digits = (self.0 | 1).ilog2() as usize / 4 + 1;
        text[1] = b'x';
        for (place, digit) in text[2..2 + digits].iter_mut().rev().enumerate() {
            *digit = b"0123456789abcdef"[(self.0 >> (4 * place)) as usize & 15];
        }
        serializer.serialize_str(str::from_utf8(&text[..2 + digits]).expect("the digits are ASCII"))
    }
}

impl Address {
    pub fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text.strip_prefix("0x").or(text.strip_prefix("0X"))?, 16).ok().map(Self)
    }

    pub(crate) fn is_within(self, start: Self, size: u64) -> bool {
        self.0.checked_sub(start.0).is_some_and(|offset| offset < size)
    }
}

impl<'de> Deserialize<'de> for Address {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::parse(&text).ok_or_else(|| serde::de::Error::custom(format!("`{text}` is not an address")))
    }
}

impl fmt::Display for PartOf {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "part {} of {}", self.number, self.count)
    }
}

impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "`{}` at {}:{}", self.text, self.file, self.line)
    }
}

impl fmt::Display for File {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.archive {
            Some(archive) => write!(out, "{}({})", last_part(archive), self.name),
            None if self.hidden_bytes != 0 => write!(out, "...{}", &self.name[self.hidden_bytes..]),
            None => out.write_str(&self.name),
        }
    }
}

/// A report may come from another host, so both kinds of slash count.
pub(crate) fn last_part(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

impl Report {
    pub fn new(kind: Kind) -> Self {
        let linker = concat!("tsugi ", env!("CARGO_PKG_VERSION")).into();
        Self { format: FORMAT.into(), version: VERSION, linker, kind, ..Self::default() }
    }
}

impl Input {
    /// For [`Input::alignment`], which leaves out an alignment of 1.
    pub fn alignment_from_log2(log2: u8) -> Option<NonZeroU64> {
        NonZeroU64::new(1u64.checked_shl(log2.into())? & !1)
    }

    /// For [`Input::references`]. It empties `targets`, whose room can then serve the next input.
    pub fn distinct(targets: &mut Vec<u32>) -> Box<[u32]> {
        targets.sort_unstable();
        targets.dedup();
        let distinct = targets.as_slice().into();
        targets.clear();
        distinct
    }

    pub(crate) fn site_of(&self, target: usize) -> Site {
        let place = u32::try_from(target).ok().and_then(|target| self.references.binary_search(&target).ok());
        place.and_then(|place| self.sites.get(place)).copied().unwrap_or_default()
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = usize> {
        self.references.iter().map(|&target| target as usize)
    }
}
