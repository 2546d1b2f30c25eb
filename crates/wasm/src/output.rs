//! The module: its sections are planned as parts of known size, and then all parts are written at once.

mod build_id;
mod code;
mod data;
mod declarations;
mod linking;
mod metadata;
mod relocate;
mod validate;

use std::io::Write;
use std::ops::Range;

use rayon::prelude::*;
use tsugi_base::files::ledger::{self, When};
use tsugi_base::timing::Timer;
use tsugi_base::{Diagnostic, Diagnostics, Result, bail, files};
use wasm_encoder::{Encode, SectionId};

use self::code::Code;
use self::relocate::Values;
use crate::layout::Layout;
use crate::layout::segments::Member;
use crate::program::{CustomRef, ObjectId};

/// Parts are cut to about this size, so that one large object does not keep one thread busy.
const PART_BYTES: u64 = 256 << 10;

const HEADER: &[u8] = b"\0asm\x01\0\0\0";

pub struct Module<'l> {
    pub layout: &'l Layout<'l>,
    values: Values<'l>,
    pub code: Code,
    pub sections: Vec<Section<'l>>,
    /// Where each output segment's bytes start in the data section, if it is there.
    pub segment_offsets: Vec<u64>,
}

pub struct Section<'l> {
    pub id: SectionId,
    /// Of a custom section.
    pub name: String,
    parts: Vec<Part<'l>>,
    /// Where it lies in the file, with its header.
    pub range: Range<u64>,
    /// Where it goes on after its id, size and name.
    pub contents_start: u64,
}

struct Part<'l> {
    size: u64,
    content: Content<'l>,
}

enum Content<'l> {
    Bytes(Vec<u8>),
    Zeros,
    Strings(&'l [&'l [u8]]),
    Functions(ObjectId, Range<usize>),
    /// Neighbouring inputs of an output segment, none of them strings.
    Segments {
        output: usize,
        members: &'l [(u64, Member)],
    },
    Custom(CustomRef),
}

impl<'l> Part<'l> {
    fn bytes(bytes: Vec<u8>) -> Self {
        Self { size: bytes.len() as u64, content: Content::Bytes(bytes) }
    }

    fn zeros(size: u64) -> Self {
        Self { size, content: Content::Zeros }
    }

    fn strings(strings: &'l [&'l [u8]]) -> impl Iterator<Item = Self> {
        let size = |run: &[&[u8]]| run.iter().map(|string| string.len() as u64).sum();
        strings.chunks(4096).map(move |run| Self { size: size(run), content: Content::Strings(run) })
    }
}

impl<'l> Section<'l> {
    fn new(id: SectionId, parts: Vec<Part<'l>>) -> Self {
        Self { id, name: String::new(), parts, range: 0..0, contents_start: 0 }
    }

    fn custom(name: &str, parts: Vec<Part<'l>>) -> Self {
        Self { name: name.into(), ..Self::new(SectionId::Custom, parts) }
    }

    /// A section that is a list, unless the list is empty.
    fn list(id: SectionId, list: List) -> Option<Self> {
        (list.count > 0).then(|| Self::new(id, vec![Part::bytes(encoded(&list))]))
    }

    /// As other tools name it.
    pub fn title(&self) -> String {
        match self.id {
            SectionId::Custom => format!("CUSTOM({})", self.name),
            SectionId::Element => "ELEM".into(),
            id => format!("{id:?}").to_uppercase(),
        }
    }

    /// Puts the header in front of the parts.
    fn place_at(&mut self, start: u64) -> Result<()> {
        let name = if self.id == SectionId::Custom { encoded(self.name.as_str()) } else { Vec::new() };
        let contents: u64 = self.parts.iter().map(|part| part.size).sum();
        let Ok(size) = u32::try_from(name.len() as u64 + contents) else {
            bail!("section {} would take {contents} bytes, and a section holds less than 4 GiB", self.title());
        };
        self.parts.insert(0, Part::bytes([vec![self.id as u8], encoded(&size), name].concat()));
        self.contents_start = start + self.parts[0].size;
        self.range = start..self.contents_start + contents;
        Ok(())
    }
}

/// A count, followed by that many entries.
#[derive(Default)]
struct List {
    count: u32,
    bytes: Vec<u8>,
}

impl List {
    fn of<T>(items: impl IntoIterator<Item = T>, mut encode: impl FnMut(&mut Vec<u8>, T)) -> Self {
        let mut list = Self::default();
        items.into_iter().for_each(|item| encode(list.entry(), item));
        list
    }

    /// Counts one more entry, which the caller appends.
    fn entry(&mut self) -> &mut Vec<u8> {
        self.count += 1;
        &mut self.bytes
    }

    /// The parts of one list that was made in pieces.
    fn joined<'l>(pieces: impl IntoIterator<Item = Self>) -> (u32, Vec<Part<'l>>) {
        let (mut count, mut parts) = (0, vec![Part::zeros(0)]);
        for piece in pieces.into_iter().filter(|piece| piece.count > 0) {
            count += piece.count;
            parts.push(Part::bytes(piece.bytes));
        }
        parts[0] = Part::bytes(encoded(&count));
        (count, parts)
    }
}

impl Encode for List {
    fn encode(&self, sink: &mut Vec<u8>) {
        self.count.encode(sink);
        sink.extend(&self.bytes);
    }
}

fn encoded<T: Encode + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.encode(&mut bytes);
    bytes
}

/// Appends a subsection of `linking`, `dylink.0` or `name`, unless its list is empty.
fn subsection(bytes: &mut Vec<u8>, id: u8, list: &List) {
    if list.count > 0 {
        bytes.push(id);
        encoded(list).encode(bytes);
    }
}

pub fn plan<'l>(layout: &'l Layout<'l>) -> Result<Module<'l>> {
    let options = layout.program.options;
    let ((values, (code, code_section)), (mut sections, names)) = rayon::join(
        || {
            let values = Values::new(layout);
            let code = code::plan(layout, &values);
            (values, code)
        },
        || (declarations::sections(layout), metadata::names(layout)),
    );
    let (data_section, segment_offsets) = data::plan(layout);
    sections.splice(0..0, metadata::dylink(layout));
    sections.extend(code_section.into_iter().chain(data_section));
    let first_custom = sections.len();
    for custom in &layout.customs.sections {
        let (mut parts, mut end) = (Part::strings(&custom.strings.kept).collect::<Vec<_>>(), custom.strings.size);
        for &(offset, piece) in &custom.members {
            let size = layout.program.custom(piece).chunk.bytes.len() as u64;
            parts.extend((offset > end).then(|| Part::zeros(offset - end)));
            parts.push(Part { size, content: Content::Custom(piece) });
            end = offset + size;
        }
        sections.push(Section::custom(custom.name, parts));
    }
    let mut module = Module { layout, values, code, sections, segment_offsets };
    if options.emit_relocations {
        module.sections.extend(linking::sections(&module, first_custom));
    }
    let trailer = [names, metadata::producers(layout), metadata::target_features(layout), build_id::section(options)];
    module.sections.extend(trailer.into_iter().flatten());
    let mut end = HEADER.len() as u64;
    for section in &mut module.sections {
        section.place_at(end)?;
        end = section.range.end;
    }
    Ok(module)
}

impl Module<'_> {
    pub fn size(&self) -> u64 {
        self.sections.last().map_or(HEADER.len() as u64, |section| section.range.end)
    }

    /// Writes and checks the module. It appears only if all is well.
    pub fn write(&self, diagnostics: &Diagnostics, timer: &Timer) -> Result<()> {
        let options = self.layout.program.options;
        let create = || files::create_or_take_over(&options.output, self.size(), !options.relocatable);
        let mut file = timer.pass("create output", create)?;
        timer.pass("write and validate", || self.fill(file.bytes(), diagnostics));
        diagnostics.check_before_output(options.fatal_warnings)?;
        if let Some(kind) = &options.build_id {
            timer.pass("build id", || build_id::fill(kind, file.bytes()));
        }
        timer.pass("commit output", || ledger::hand_in(&options.output, file.finish(), When::OnSuccess));
        Ok(())
    }

    /// The standard sections are validated while the custom ones, often far larger, are being written.
    fn fill(&self, bytes: &mut [u8], diagnostics: &Diagnostics) {
        let standard =
            self.sections.iter().rposition(|section| section.id != SectionId::Custom).map_or(0, |last| last + 1);
        let (standard, custom) = self.sections.split_at(standard);
        let (head, tail) = bytes.split_at_mut(custom.first().map_or(bytes.len(), |first| first.range.start as usize));
        let (invalid, damaged) = rayon::join(
            || {
                head[..HEADER.len()].copy_from_slice(HEADER);
                self.fill_sections(standard, &mut head[HEADER.len()..]);
                validate::standard_sections(self, head)
            },
            || {
                let damaged = self.fill_sections(custom, tail);
                damaged.into_iter().chain(validate::custom_sections(tail, custom)).collect::<Vec<_>>()
            },
        );
        diagnostics.report_all(invalid.into_iter().chain(damaged));
    }

    /// Returns what is wrong with the relocations of custom sections.
    fn fill_sections(&self, sections: &[Section<'_>], mut bytes: &mut [u8]) -> Vec<Diagnostic> {
        let mut take = |size| bytes.split_off_mut(..size as usize).expect("the parts add up to the file");
        let parts = sections.iter().flat_map(|section| &section.parts);
        let jobs: Vec<_> = parts.map(|part| (&part.content, take(part.size))).collect();
        jobs.into_par_iter()
            .with_max_len(16)
            .filter_map(|(content, bytes)| self.fill_part(content, bytes).err())
            .collect()
    }

    fn fill_part(&self, content: &Content<'_>, mut bytes: &mut [u8]) -> std::result::Result<(), Diagnostic> {
        match content {
            Content::Bytes(source) => bytes.copy_from_slice(source),
            Content::Zeros => bytes.fill(0),
            Content::Strings(strings) => {
                strings.iter().for_each(|string| bytes.write_all(string).expect("the part has room for its strings"));
            }
            Content::Functions(object, functions) => code::write(self, *object, functions.clone(), bytes),
            Content::Segments { output, members } => {
                bytes.fill(0);
                data::write(self, *output, members, bytes);
            }
            Content::Custom(piece) => {
                let file = &self.layout.program.objects[piece.object].name;
                self.values.write_custom(&self.code, *piece, bytes).map_err(|problem| problem.in_file(file))?;
            }
        }
        Ok(())
    }
}
