//! `-Map` and `--cref`, in the columns that map viewers expect from GNU ld.

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;

use bstr::ByteSlice;
use hashbrown::HashMap;
use tsugi_base::demangle::demangle;
use tsugi_base::{Id, IdVec, add_line, printable};
use tsugi_layout::{AssignmentId, Content, FileId, OutputId, Piece, SectionId, Statement, Step, Traits};
use tsugi_script::Linker;

use crate::format::SymbolPlace;
use crate::image::Image;
use crate::inputs::{INIT_TABLE, Initialiser, Live, Place, Routine, SymbolId};
use crate::load::Requests;

struct Map<'m> {
    image: &'m Image<'m>,
    text: String,
    /// How wide an address is.
    digits: usize,
    symbols: HashMap<SectionId, Vec<(u64, SymbolId)>>,
}

fn name_of(image: &Image<'_>, symbol: SymbolId) -> String {
    let name = image.inputs.symbols.names.text(symbol);
    if image.options.lists_mangled_names { String::from_utf8_lossy(name).into_owned() } else { demangle(name) }
}

pub fn text(image: &Image<'_>, live: &Live, requests: &Requests, output: &Path) -> String {
    let (inputs, layout) = (image.inputs, image.layout);
    let mut map =
        Map { image, text: String::new(), digits: 2 * inputs.target.word_size() as usize, symbols: HashMap::new() };
    for (id, definition) in inputs.definitions.entries().filter(|&(id, _)| image.addresses.script_symbol(id).is_none())
    {
        if let Place::Section(section) = definition.place {
            map.symbols.entry(section).or_default().push((image.addresses.of_global(id).address, id));
        }
    }
    map.symbols.values_mut().for_each(|symbols| symbols.sort_unstable());
    map.archive_members();
    let discarded = live.ids().filter(|&id| {
        !image.options.sections.hides_discarded
            && layout.state.positions[id].output.is_none()
            && (image.options.collects_garbage || live[id])
            && !inputs.bodies[id].is_merged_note()
    });
    for (count, id) in discarded.enumerate() {
        map.text += if count == 0 { "\nDiscarded input sections\n\n" } else { "" };
        map.section_line(
            &format!(" {}", inputs.sections[id].name.as_bstr()),
            0,
            inputs.sections[id].size,
            &format!(" {}", inputs.origins[inputs.source_of(id)]),
        );
    }
    map.regions();
    map.text += "\nLinker script and memory map\n\n";
    requests.linked.iter().for_each(|path| add_line!(map.text, "LOAD {}", path.display()));
    for statement in &layout.program.statements {
        match statement {
            Statement::Assign(id) => map.assignment(*id),
            Statement::Output(id) => map.output_section(*id),
            Statement::Assert(_) | Statement::Insert { .. } => {}
        }
    }
    add_line!(map.text, "OUTPUT({} {})", output.display(), inputs.target.format);
    map.image();
    map.text
}

impl Map<'_> {
    fn address(&self, address: u64) -> String {
        format!("0x{:01$x}", address & self.image.inputs.target.last_address(), self.digits)
    }

    /// Pads to a column, on the next line if the text is too long.
    fn column(&mut self, text: &str, width: usize) {
        let text = printable::line(text);
        let _ = if text.len() + 1 >= width {
            write!(self.text, "{text}\n{:width$}", "")
        } else {
            write!(self.text, "{text:width$}")
        };
    }

    fn section_line(&mut self, name: &str, address: u64, size: u64, rest: &str) {
        self.column(name, 16);
        add_line!(self.text, "{} {:>10}{rest}", self.address(address), format!("{size:#x}"));
    }

    fn value_line(&mut self, value: &str, text: &str) {
        add_line!(self.text, "{:16}{value:2$}{:16}{text}", "", "", 2 + self.digits);
    }

    fn archive_members(&mut self) {
        let inputs = self.image.inputs;
        for (count, file) in inputs.files.iter().filter(|file| file.object.origin.archive.is_some()).enumerate() {
            self.text +=
                if count == 0 { "Archive member included to satisfy reference by file (symbol)\n\n" } else { "" };
            self.column(&file.object.origin.to_string(), 30);
            match file.pulled_by {
                Some((symbol, user)) => {
                    let user = user.map(|user| format!("{} ", inputs.origins[user])).unwrap_or_default();
                    add_line!(self.text, "{user}({})", name_of(self.image, symbol))
                }
                None => add_line!(self.text, "(--whole-archive)"),
            }
        }
    }

    fn regions(&mut self) {
        let layout = self.image.layout;
        self.text += "\nMemory Configuration\n\nName             Origin             Length             Attributes\n";
        let mut regions: Vec<_> = layout.program.regions.iter().zip(layout.state.regions.iter()).collect();
        regions.rotate_left(1);
        for (region, used) in regions {
            let letters = region.syntax.as_ref().map(|region| region.attribute_letters(Linker::Gnu));
            let [plain, negated] = letters
                .unwrap_or_default()
                .map(|letters| "axrwl".replace(|letter| !letters.replace('i', "l").contains(letter), ""));
            let attributes = if negated.is_empty() { plain } else { format!("{plain}!{negated}") };
            let line = format!(
                "{:16} {:18} {:18} {}",
                region.name,
                self.address(used.origin),
                self.address(used.length),
                attributes
            );
            add_line!(self.text, "{}", line.trim_end());
        }
    }

    /// It comes last, where viewers of GNU ld's maps have stopped reading.
    fn image(&mut self) {
        let state = &self.image.layout.state;
        if state.reserved.is_empty() && state.filled_gaps.is_empty() && state.checksums.is_empty() {
            return;
        }
        self.text += "\nReserved ranges, filled gaps and checksums, by load address\n\n";
        let mut line = |name, range: &Range<u64>, rest: &str| {
            self.section_line(name, range.start, range.end.saturating_sub(range.start), rest)
        };
        state.reserved.iter().for_each(|reserved| line("RESERVE", &reserved.range, ""));
        state.filled_gaps.iter().for_each(|gap| line("FILL", &gap.range, &format!(" {:02x}", gap.byte)));
        for checksum in state.checksums.in_use() {
            let value = checksum.spelled_value().map(|value| format!(" = {value}")).unwrap_or_default();
            line("checksum", &checksum.ranges[0], &format!(" {}{value}", checksum.place.on_one_line()));
            checksum.ranges[1..].iter().for_each(|range| line("", range, ""));
        }
    }

    fn assignment(&mut self, id: AssignmentId) {
        let layout = self.image.layout;
        let assignment = &layout.program.assignments[id];
        let text = assignment.on_one_line();
        let value = layout.state.assigned[id].map_or("[!provide]".to_owned(), |value| self.address(value));
        self.value_line(
            &value,
            &if assignment.is_provided { format!("        PROVIDE ({text})") } else { format!("        {text}") },
        );
    }

    fn output_section(&mut self, id: OutputId) {
        let layout = self.image.layout;
        let (output, placed) = (&layout.program.outputs[id], &layout.state.outputs[id]);
        self.text.push('\n');
        if placed.exists() {
            let is_moved = placed.load_address != placed.address && placed.traits.contains(Traits::ALLOCATED);
            let load =
                if is_moved { format!(" load address {}", self.address(placed.load_address)) } else { String::new() };
            self.section_line(&output.name.to_string(), placed.address, placed.size, &load);
        } else {
            add_line!(self.text, "{}", output.name);
        }
        let pieces = if placed.exists() { layout.pieces(id, &self.image.inputs.sections) } else { Vec::new() };
        let mut pieces = pieces.iter().peekable();
        for (index, step) in output.steps.iter().enumerate() {
            match step {
                Step::Assign(assignment) => self.assignment(*assignment),
                Step::Inputs(rule) if let Some(syntax) = &layout.program.rules[*rule].syntax => {
                    let text = syntax.place.on_one_line();
                    let inner = text
                        .strip_prefix("KEEP")
                        .and_then(|rest| rest.trim_start().strip_prefix('(')?.strip_suffix(')'));
                    add_line!(self.text, " {}", inner.unwrap_or(&text).trim());
                }
                _ => {}
            }
            while let Some(piece) = pieces.next_if(|piece| piece.step == index) {
                self.piece(piece, placed.address.wrapping_add(piece.offset));
            }
        }
    }

    fn initialiser(&mut self, Initialiser { routine, to, from, output }: &Initialiser) {
        let source = if *routine == Routine::Clear { String::new() } else { format!(" from {}", self.address(*from)) };
        let (name, size) = (&self.image.layout.program.outputs[*output].name, to.end - to.start);
        self.value_line("", &format!("{}: {size:#x} at {}{source} ({name})", routine.verb(), self.address(to.start)));
    }

    fn piece(&mut self, piece: &Piece<'_>, address: u64) {
        let inputs = self.image.inputs;
        match piece.content {
            Content::Gap(fill) => {
                let pattern: String = fill.unwrap_or_default().iter().map(|byte| format!("{byte:02x}")).collect();
                self.section_line(" *fill*", address, piece.size, &format!(" {pattern}"));
            }
            Content::Data(digest) if digest.len() == 32 => {
                let digits: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
                self.section_line("", address, piece.size, &format!(" SHA256 {digits}"));
            }
            Content::Data(bytes) => {
                let name = ["BYTE", "SHORT", "LONG", "QUAD"][bytes.len().max(1).ilog2() as usize];
                let value = inputs.target.order.number(bytes);
                self.section_line("", address, piece.size, &format!(" {name} {value:#x}"));
            }
            Content::Input(id) => {
                let section = &inputs.sections[id];
                self.section_line(
                    &format!(" {}", section.name.as_bstr()),
                    address,
                    piece.size,
                    &format!(" {}", inputs.origins[inputs.source_of(id)]),
                );
                for (address, symbol) in self.symbols.remove(&id).unwrap_or_default() {
                    self.value_line(&self.address(address), &name_of(self.image, symbol));
                }
                if !inputs.initialisers.is_empty() && inputs.section_defining(INIT_TABLE) == Some(id) {
                    inputs.initialisers.iter().for_each(|entry| self.initialiser(entry));
                }
            }
        }
    }
}

/// Each symbol with the files that define it, then those that use it.
pub fn cross_references(image: &Image<'_>) -> String {
    const FILE_COLUMN: usize = 50;
    let inputs = image.inputs;
    let mut mentions: IdVec<SymbolId, Vec<(bool, FileId)>> =
        IdVec::filled(Vec::new(), inputs.symbols.resolutions.len());
    for (id, file) in inputs.files.entries().rev() {
        file.object
            .globals()
            .zip(&file.globals)
            .for_each(|((_, symbol), &global)| mentions[global].push((symbol.place == SymbolPlace::Undefined, id)));
    }
    let mut names: Vec<(String, usize)> = mentions
        .entries()
        .filter(|(_, files)| !files.is_empty())
        .map(|(id, _)| (name_of(image, id), id.index()))
        .collect();
    names.sort_unstable();
    let mut text = format!("\nCross Reference Table\n\n{:FILE_COLUMN$}File\n", "Symbol");
    for (mut name, index) in names {
        let files = &mut mentions[SymbolId::new(index)];
        files.sort_by_key(|&(is_use, _)| is_use);
        for (_, file) in files {
            add_line!(text, "{:1$} {2}", std::mem::take(&mut name), FILE_COLUMN - 1, inputs.origins[*file]);
        }
    }
    text
}
