//! The commands that answer questions from a report. Each returns the text to print.

pub(crate) mod changes;
mod diff;
mod elf_file;
pub(crate) mod explanation;
pub(crate) mod facts;
mod gates;
mod graph;
mod growth;
mod image;
mod markdown;
mod overflow;
mod printable;
pub(crate) mod short_names;
mod shrinking;
mod size;
mod stack;
mod table;
mod why;

use std::path::Path;

use tsugi_base::demangle::demangle;
use tsugi_base::{Error, Result, files, text};

use crate::record::{Report, Section};
pub(crate) use diff::Comparison;
pub use diff::{DiffRequest, diff};
pub use gates::{Limit, byte_count};
pub use overflow::explain_overflow;
pub use size::{Grouping, SizeRequest, size};
pub use stack::{StackFormat, stack, why_reaches};
pub use why::why;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Markdown,
}

/// What `size` or `diff` has to say.
pub struct Answer {
    pub text: String,
    /// A sentence for each limit that is passed.
    pub failed_gates: Vec<String>,
    /// Two links are not the same, or one of them has failed.
    pub differs: bool,
}

fn failed_link(path: &Path) -> String {
    tsugi_base::printable::line(&format!("{} is the report of a link that failed", path.display())).into_owned()
}

fn load<T>(path: &Path, parse: impl FnOnce(&[u8]) -> std::result::Result<T, String>) -> Result<T> {
    let file = files::map(path)?;
    let parsed = if text::is_text(&file) { parse(&text::decode(path, &file)?.bytes) } else { parse(&file) };
    parsed.map_err(|problem| Error::new(format!("cannot read {}: {problem}", path.display())))
}

/// Adds up sizes from a file, which may be absurd.
fn total(sizes: impl Iterator<Item = u64>) -> u64 {
    sizes.fold(0, u64::saturating_add)
}

impl Section {
    /// The regions that it takes room in, each with its address there.
    fn homes(&self) -> impl Iterator<Item = (usize, u64)> {
        let run = self.region.filter(|_| self.in_memory).map(|region| (region, self.address.0));
        run.into_iter().chain(self.load_region.map(|region| (region, self.load_address.0)))
    }

    /// The one region that it counts for: where it runs, if it does.
    pub(crate) fn own_region(&self) -> Option<usize> {
        self.homes().next().map(|(home, _)| home).or(self.region)
    }
}

impl Report {
    /// From each region's origin to the end of its last section or load image.
    pub(crate) fn region_use(&self) -> Vec<u64> {
        let mut used = vec![0; self.regions.len()];
        for section in self.sections.iter().filter(|section| section.size != 0) {
            for (region, start) in section.homes() {
                let end = start.saturating_add(section.size).saturating_sub(self.regions[region].origin.0);
                used[region] = end.max(used[region]);
            }
        }
        used
    }

    /// The use of each region or, without regions, of the image and of memory.
    fn totals(&self) -> Vec<(String, u64)> {
        let sum =
            |counts: fn(&&Section) -> bool| total(self.sections.iter().filter(counts).map(|section| section.size));
        if self.regions.is_empty() {
            let (stored, in_memory) = (sum(|section| section.stored), sum(|section| section.in_memory));
            return vec![("the stored image".into(), stored), ("memory in use".into(), in_memory)];
        }
        self.regions.iter().map(|region| format!("region `{}`", region.name)).zip(self.region_use()).collect()
    }

    /// The bytes of each output section that come from no input.
    fn padding(&self) -> Vec<u64> {
        let mut padding: Vec<u64> = self.sections.iter().map(|section| section.size).collect();
        for input in &self.inputs {
            input.section.iter().for_each(|&section| padding[section] = padding[section].saturating_sub(input.size));
        }
        padding
    }

    /// Why a file is linked, if it is an archive member.
    fn pull_of(&self, file: usize) -> Option<String> {
        let member = &self.files[file];
        let Some(symbol) = &member.pulled_for else {
            return member.archive.as_ref().map(|_| "by --whole-archive".into());
        };
        let user =
            member.pulled_by.map_or("the command line or the script".into(), |user| self.files[user].to_string());
        Some(format!("for `{}` in {user}", demangle(symbol.as_bytes())))
    }
}
