//! The commands that answer questions from a report. Each returns the text to print.

mod diff;
mod elf_file;
mod keepers;
mod size;
mod why;

use std::path::Path;

use tsugi_base::demangle::demangle;
use tsugi_base::{Error, Result};

use crate::record::{File, Report, Section};
pub use diff::{Difference, diff};
pub use size::{Grouping, size};
pub use why::why;

fn load<T>(path: &Path, parse: impl FnOnce(&[u8]) -> std::result::Result<T, String>) -> Result<T> {
    let parsed = std::fs::read(path).map_err(|error| error.to_string()).and_then(|bytes| parse(&bytes));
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
}

impl Report {
    /// From each region's origin to the end of its last section or load image.
    fn region_use(&self) -> Vec<u64> {
        let mut used = vec![0; self.regions.len()];
        for section in self.sections.iter().filter(|section| section.size != 0) {
            for (region, start) in section.homes() {
                let end = start.saturating_add(section.size).saturating_sub(self.regions[region].origin.0);
                used[region] = end.max(used[region]);
            }
        }
        used
    }

    /// Why an archive member is linked.
    fn pull_of(&self, member: &File) -> String {
        let Some(symbol) = &member.pulled_for else { return "by --whole-archive".to_owned() };
        let user =
            member.pulled_by.map_or("the command line or the script".into(), |user| self.files[user].to_string());
        format!("for `{}` in {user}", demangle(symbol.as_bytes()))
    }

    /// "`.text.f` of a.o"
    fn describe_input(&self, index: usize) -> String {
        let input = &self.inputs[index];
        format!("`{}` of {}", input.name, self.files[input.file])
    }
}

/// Right-aligns every column but the last, which holds names of any length.
fn table(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows.first().map_or(0, |row| row.len() - 1)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: String = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:>width$}  ")).collect();
        format!("{cells}{}\n", row[widths.len()])
    };
    rows.iter().map(line).collect()
}
