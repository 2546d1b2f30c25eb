//! The report's format, which `docs/reports.md` documents.
//!
//! Reports outlive the linker that wrote them. Fields may be added; none is renamed, removed or given a new meaning.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tsugi_base::demangle::demangle;

pub const FORMAT: &str = "tsugi-report";
pub const VERSION: u64 = 1;

pub type Text = Cow<'static, str>;

#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub format: Text,
    pub version: u64,
    pub linker: Text,
    pub output: String,
    pub gc_sections: bool,
    pub regions: Vec<Region>,
    pub sections: Vec<Section>,
    pub rules: Vec<Line>,
    pub files: Vec<File>,
    pub inputs: Vec<Input>,
    pub symbols: Vec<Symbol>,
}

/// Written as a hexadecimal string, because many JSON readers round numbers above 2^53.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

#[derive(Serialize, Deserialize)]
pub struct Region {
    pub name: String,
    pub origin: Address,
    pub length: u64,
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
}

#[derive(Serialize, Deserialize)]
pub struct Input {
    pub name: Text,
    pub file: usize,
    pub size: u64,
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<usize>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dropped {
    Collected,
    Discarded,
    #[serde(other)]
    Other,
}

/// Why an input stays whatever refers to it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Root {
    Entry,
    Required,
    Keep,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignment: Option<Box<Line>>,
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#x}", self.0)
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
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

impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "`{}` at {}:{}", self.text, self.file, self.line)
    }
}

impl fmt::Display for File {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.archive {
            Some(archive) => write!(out, "{}({})", archive.rsplit('/').next().unwrap_or(archive), self.name),
            None => out.write_str(&self.name),
        }
    }
}

impl Symbol {
    pub(crate) fn readable_name(&self) -> String {
        demangle(self.name.as_bytes())
    }
}

impl Report {
    pub fn to_json(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(160 * (self.inputs.len() + self.symbols.len()));
        serde_json::to_writer(&mut json, self).expect("a report holds no maps, and writing to memory cannot fail");
        json.push(b'\n');
        json
    }

    /// Every index in the result is in range.
    pub(crate) fn from_json(json: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Heading {
            format: String,
            version: u64,
        }
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let heading: Heading =
            serde_json::from_slice(json).map_err(|error| format!("it is not a whole report from --report: {error}"))?;
        if heading.format != FORMAT {
            return Err("it is not a report from --report".into());
        }
        if heading.version > VERSION {
            return Err(format!("it is a report of version {}, which needs a newer tsugi", heading.version));
        }
        let report: Self = serde_json::from_slice(json).map_err(|error| format!("the report is damaged: {error}"))?;
        if report.is_consistent() { Ok(report) } else { Err("the report is damaged: an index is out of range".into()) }
    }

    fn is_consistent(&self) -> bool {
        let below = |index: Option<usize>, count| index.is_none_or(|index| index < count);
        let is_sound = |input: &Input| {
            input.file < self.files.len()
                && below(input.section, self.sections.len())
                && below(input.rule, self.rules.len())
                && input.references.iter().all(|&target| target < self.inputs.len())
        };
        self.sections.iter().all(|section| below(section.region.max(section.load_region), self.regions.len()))
            && self.files.iter().all(|file| below(file.pulled_by, self.files.len()))
            && self.inputs.iter().all(is_sound)
            && self.symbols.iter().all(|symbol| below(symbol.input, self.inputs.len()))
    }
}
