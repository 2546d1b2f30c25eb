//! `--oformat` and `--also`: the loaded bytes alone, in the forms that flashing tools take.

use std::ops::Range;
use std::path::Path;

use tsugi_base::files::create;
use tsugi_base::{Diagnostic, Diagnostics, Error, Result, units};
use tsugi_image::{Form, MAX_SIZE, Memory, Ranges, Refusal, uf2};
use tsugi_layout::{LoadMap, OutputId, Stored};
use tsugi_report::lint::BINARY_SPANS_RESERVED;
use tsugi_sys::OutputFile;

use super::build_id::Hasher;
use super::{Writer, sections};
use crate::format::carve;

pub type Finished<'p> = Vec<(OutputFile, &'p Path)>;

/// Files that can hold the image.
pub struct RawFiles<'r, 'p> {
    writer: &'r Writer<'r>,
    map: LoadMap,
    entry: u64,
    files: Vec<(&'p Path, Form)>,
}

impl<'r, 'p> RawFiles<'r, 'p> {
    pub fn new(
        writer: &'r Writer<'r>,
        files: Vec<(&'p Path, Form)>,
        entry: u64,
        diagnostics: &Diagnostics,
    ) -> Result<Self> {
        let last_address = writer.inputs.target.last_address();
        let map = writer.layout.load_map(writer.file, last_address);
        let raw = Self { writer, map, entry: entry & last_address, files };
        let gaps = writer.layout.state.filled_gaps.iter().map(|gap| gap.range.clone());
        let written = raw.map.ranges().chain(gaps).collect::<Ranges>().into_vec();
        for &(path, form) in &raw.files {
            form.check(&written, raw.entry).map_err(|refusal| raw.explain(refusal, path, form, &written))?;
            diagnostics.report_all(raw.intrusions(path, form, &written));
        }
        Ok(raw)
    }

    /// For a link without an ELF file.
    pub fn render(&self, scratch: &Path, diagnostics: &Diagnostics) -> Result<Finished<'p>> {
        let after = |end: &mut u64, range: Range<u64>| {
            Some(std::mem::replace(end, end.saturating_add(range.end - range.start))..*end)
        };
        let ranges: Vec<_> = self.map.ranges().scan(0, after).collect();
        let outputs = || self.map.stored.iter().map(|stored| stored.output);
        // This file is never committed. It finds a disk that is too small before the rest is made in memory.
        let mut scratch = create(scratch, ranges.last().map_or(0, |range| range.end), false)?;
        let bytes = scratch.bytes();
        let slices = carve(bytes, &ranges).expect("the sections lie end to end");
        sections::write(self.writer, outputs().zip(slices).collect(), true, &|_| (), diagnostics);
        let offset_of = |id: OutputId| Some(outputs().zip(&ranges).find(|(own, _)| *own == id)?.1.start);
        Hasher::new(self.writer, offset_of).into_iter().for_each(|hasher| hasher.finish(bytes));
        self.encode(bytes, ranges.iter().map(|range| range.start))
    }

    /// Takes the bytes of the finished ELF file, so that the build id is the same too.
    pub fn copy_from(&self, elf_file: &[u8]) -> Result<Finished<'p>> {
        self.encode(elf_file, self.map.stored.iter().map(|stored| self.writer.file.offsets[stored.output]))
    }

    /// `offsets` says where in `bytes` each stored section is.
    fn encode(&self, bytes: &[u8], offsets: impl Iterator<Item = u64>) -> Result<Finished<'p>> {
        let sections = self
            .map
            .ranges()
            .zip(offsets)
            .map(|(range, offset)| (range.start, &bytes[offset as usize..][..(range.end - range.start) as usize]));
        let memory = Memory::new(sections, &self.writer.layout.state.filled_gaps, &self.map.backgrounds)
            .map_err(|address| Error::new(format!("sections overlap in the raw image, at {address:#x}")))?;
        let file = |&(path, form): &(&'p Path, Form)| {
            let encoded = form.encode(&memory, self.entry as u32);
            let mut file = create(path, encoded.size(), form == Form::Binary)?;
            encoded.write(file.bytes());
            Ok((file, path))
        };
        self.files.iter().map(file).collect()
    }

    fn explain(&self, refusal: Refusal, path: &Path, form: Form, written: &[Range<u64>]) -> Diagnostic {
        let (path, limit) = (path.display(), units::size(MAX_SIZE));
        match refusal {
            Refusal::HighEnd(end) => {
                Diagnostic::error(format!("the image ends at {end:#x}, and {path} can have only 32-bit addresses"))
            }
            Refusal::HighEntry(at) => {
                Diagnostic::error(format!("the entry point is at {at:#x}, and {path} can have only 32-bit addresses"))
            }
            Refusal::TooLarge(size) => {
                let error = Diagnostic::error(format!("{path} would hold {}; the limit is {limit}", units::size(size)));
                let base = written.first().map_or(0, |range| range.start);
                let is_stray = |stored: &&Stored| form == Form::Binary && stored.range.end - base > MAX_SIZE;
                let Some(Stored { output, range }) = self.map.stored.iter().find(is_stray) else { return error };
                let name = &self.writer.layout.program.outputs[*output].syntax.name;
                let label =
                    format!("`{}` is loaded at {:#x}, and the image starts at {base:#x}", name.text, range.start);
                error.at(name.place.clone(), label).note("give it a load address with AT>, or mark it NOLOAD")
            }
        }
    }

    /// The reserved ranges that a form cannot leave out.
    fn intrusions(&self, path: &Path, form: Form, written: &[Range<u64>]) -> impl Iterator<Item = Diagnostic> {
        let footprint: Ranges = form.footprint(written).into_iter().collect();
        let reserved = self.writer.layout.state.reserved.iter();
        let touched = reserved.filter(move |it| footprint.gaps_in(it.range.clone()) != [it.range.clone()]);
        touched.filter_map(move |reserved| {
            let message = format!("flashing {} would write over a reserved range", path.display());
            let finding = match form {
                Form::Binary => Diagnostic::warning(message)
                    .of_lint(BINARY_SPANS_RESERVED)
                    .note("a raw binary cannot leave it out; flash a .hex, .srec or .uf2 file to keep what is there"),
                Form::Uf2 { .. } => Diagnostic::error(message)
                    .note(format!("UF2 writes whole pages: start and end the range at multiples of {}", uf2::PAGE)),
                Form::IntelHex | Form::SRecords => return None,
            };
            Some(finding.at(reserved.place.clone(), ""))
        })
    }
}
