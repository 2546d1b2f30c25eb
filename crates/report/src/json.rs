//! A report to and from its text.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::graph_record::StackRecord;
use crate::record::{FORMAT, Input, Report, VERSION};

/// How many records one task writes.
const RUN: usize = 2048;

pub(crate) fn append(text: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(text, value).expect("there are no maps to refuse, and writing to memory cannot fail");
}

/// A field's text, with a record on each line.
fn list(name: &str, records: &[impl Serialize + Sync]) -> Vec<Vec<u8>> {
    let runs = records.par_chunks(RUN).enumerate().map(|(number, run)| {
        let mut text = Vec::with_capacity(192 * run.len());
        for (index, record) in run.iter().enumerate() {
            text.extend_from_slice(if number == 0 && index == 0 { b"\n" } else { b",\n" });
            append(&mut text, record);
        }
        text
    });
    let mut pieces = vec![format!(",\n\"{name}\":[").into_bytes()];
    pieces.par_extend(runs);
    pieces.push(b"]".into());
    pieces
}

impl Report {
    /// The text, in pieces.
    pub(crate) fn to_json(&self) -> Vec<Vec<u8>> {
        let mut head = Vec::new();
        append(&mut head, self);
        head.pop();
        let (inputs, symbols) = rayon::join(|| list("inputs", &self.inputs), || list("symbols", &self.symbols));
        let stack = self.stack.as_ref().map(|stack| {
            let mut text = Vec::from(",\n\"stack\":");
            append(&mut text, stack);
            text
        });
        [head].into_iter().chain(inputs).chain(symbols).chain(stack).chain([b"}\n".into()]).collect()
    }

    /// Every index in the result is in range.
    pub(crate) fn from_json(json: &[u8]) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Heading {
            format: Option<String>,
            version: Option<u64>,
        }
        if !json.trim_ascii_start().starts_with(b"{") {
            return Err("it is not a report; link with --report=FILE.json to get one".into());
        }
        let heading: Heading =
            serde_json::from_slice(json).map_err(|error| format!("it is not a whole report from --report: {error}"))?;
        if heading.format.as_deref() != Some(FORMAT) {
            return Err("it is not a report from --report".into());
        }
        if let Some(version) = heading.version.filter(|&version| version > VERSION) {
            return Err(format!("it is a report of version {version}, which needs a newer tsugi"));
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
                && input.targets().all(|target| target < self.inputs.len())
        };
        self.sections.iter().all(|section| below(section.region.max(section.load_region), self.regions.len()))
            && self.reserved.iter().all(|reserved| reserved.region < self.regions.len())
            && self.files.iter().all(|file| below(file.pulled_by, self.files.len()))
            && self.inputs.iter().all(is_sound)
            && self.symbols.iter().all(|symbol| below(symbol.input, self.inputs.len()))
            && self.symbols.iter().all(|symbol| below(symbol.leads_to, self.symbols.len()))
    }
}

impl StackRecord {
    /// Takes a whole report. Every index in the result is in range.
    pub(crate) fn from_json(json: &[u8]) -> Result<Option<Self>, String> {
        #[derive(Deserialize)]
        struct Field {
            stack: Option<StackRecord>,
        }
        let damaged = |problem: &str| format!("its call graph is damaged, or from a newer tsugi: {problem}");
        match serde_json::from_slice::<Field>(json).map_err(|error| damaged(&error.to_string()))?.stack {
            Some(Self::Analysed(analysis)) if !analysis.is_consistent() => Err(damaged("an index is out of range")),
            stack => Ok(stack),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use crate::record::{Address, Kind, Report, Symbol};

    /// Whether `value` has every field of `stored`, with the same value.
    fn covers(value: &Value, stored: &Value) -> bool {
        match (value, stored) {
            (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, field)| covers(&value[name], field)),
            (Value::Array(items), Value::Array(stored)) => {
                items.len() == stored.len() && items.iter().zip(stored).all(|(item, stored)| covers(item, stored))
            }
            _ => value == stored,
        }
    }

    /// Readers pass over what they do not know, so only this notices a renamed value or optional field.
    #[test]
    fn all_that_version_1_has_is_read_and_written_again() {
        for stored in [
            &include_bytes!("../../../tests/cases/reports/version-1/elf.json")[..],
            include_bytes!("../../../tests/cases/reports/version-1/wasm.json"),
            include_bytes!("../../../tests/cases/reports/version-1/rare-values.json"),
        ] {
            let written = Report::from_json(stored).unwrap().to_json().concat();
            let [written, stored]: [Value; 2] = [&written, stored].map(|json| serde_json::from_slice(json).unwrap());
            assert!(covers(&written, &stored), "{stored:#}\nbecame\n{written:#}");
        }
    }

    #[test]
    fn long_lists_and_wide_addresses_survive_the_round_trip() {
        let addresses = || (0..2 * super::RUN + 1).map(|index| Some(Address(u64::MAX.unbounded_shr(index as u32))));
        let symbols = addresses().map(|address| Symbol { address, ..Symbol::default() }).collect();
        let read = Report::from_json(&Report { symbols, ..Report::new(Kind::Elf) }.to_json().concat()).unwrap();
        assert!(read.symbols.iter().map(|symbol| symbol.address).eq(addresses()));
    }
}
