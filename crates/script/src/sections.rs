//! The `SECTIONS` command: output sections, overlays and input section descriptions.

use tsugi_base::Result;

use crate::commands::Parser;
use crate::glob::Glob;
use crate::scanner::{Scanner, Word, error_at};
use crate::syntax::{
    Command, Constraint, FilePattern, InputRule, Item, Linker, Name, Oddity, OutputSection, Overlay, Reversal,
    SectionKind, SectionPattern, Sort, Trailer,
};

const SORTS: [(&str, Sort); 5] = [
    ("SORT", Sort::Name),
    ("SORT_BY_NAME", Sort::Name),
    ("SORT_BY_ALIGNMENT", Sort::Alignment),
    ("SORT_BY_INIT_PRIORITY", Sort::InitPriority),
    ("SORT_NONE", Sort::Never),
];

const SECTION_KINDS: [(&str, SectionKind); 6] = [
    ("NOLOAD", SectionKind::NoLoad),
    ("COPY", SectionKind::NotAllocated),
    ("INFO", SectionKind::NotAllocated),
    ("DSECT", SectionKind::NotAllocated),
    ("OVERLAY", SectionKind::NotAllocated),
    ("READONLY", SectionKind::ReadOnly),
];

const DATA_SIZES: [(&str, u8); 5] = [("BYTE", 1), ("SHORT", 2), ("LONG", 4), ("QUAD", 8), ("SQUAD", 8)];

/// A wildcard, and the files that it leaves out.
type Excluding = (Name, Vec<FilePattern>);

/// Wildcards, and how what they match is ordered.
struct Ordered {
    names: Vec<Excluding>,
    sort: Sort,
    reversal: Option<Reversal>,
}

impl Parser<'_> {
    pub(crate) fn sections_command(&mut self, commands: &mut Vec<Command>) -> Result<()> {
        commands.push(match self.common_command()? {
            Some(command) => command,
            None if let Some(class) = self.class()? => class,
            None if self.scanner.eat_keyword("OVERLAY") => Command::Overlay(Box::new(self.overlay()?)),
            None => Command::Section(Box::new(self.output_section()?)),
        });
        Ok(())
    }

    pub(crate) fn output_section(&mut self) -> Result<OutputSection> {
        let scanner = &mut self.scanner;
        let mut section = OutputSection::named(scanner.name(Word::Label, "a section name or an assignment")?);
        if !scanner.sees(":") && !scanner.section_type(&mut section)? {
            if scanner.sees("{") {
                return Err(scanner.expected("`:`"));
            }
            section.address = Some(scanner.expression()?);
            scanner.section_type(&mut section)?;
        }
        scanner.expect(":")?;
        loop {
            let start = scanner.position;
            if let Some(address) = scanner.keyword_argument("AT")? {
                section.load_address = Some(address);
            } else if let Some(alignment) = scanner.keyword_argument("ALIGN")? {
                section.alignment = Some(alignment);
            } else if let Some(alignment) = scanner.keyword_argument("SUBALIGN")? {
                section.input_alignment = Some(alignment);
            } else if scanner.eat_keyword("ALIGN_WITH_INPUT") {
                section.aligns_with_input = true;
                scanner.note_oddity(start, Linker::Lld, "write `ALIGN(n)`, which aligns both addresses");
            } else if scanner.eat_keyword("ONLY_IF_RO") {
                section.constraint = Some(Constraint::OnlyIfReadOnly);
            } else if scanner.eat_keyword("ONLY_IF_RW") {
                section.constraint = Some(Constraint::OnlyIfWritable);
            } else {
                break;
            }
        }
        self.section_body(section)
    }

    fn section_body(&mut self, mut section: OutputSection) -> Result<OutputSection> {
        self.block(Self::item, &mut section.items)?;
        section.trailer = self.scanner.trailer()?;
        Ok(section)
    }

    fn overlay(&mut self) -> Result<Overlay> {
        let scanner = &mut self.scanner;
        let address = if scanner.sees(":") { None } else { Some(scanner.expression()?) };
        scanner.expect(":")?;
        let forbids_cross_references = scanner.eat_keyword("NOCROSSREFS");
        let load_address = scanner.keyword_argument("AT")?;
        let input_alignment = scanner.keyword_argument("SUBALIGN")?;
        let mut sections = Vec::new();
        let member = |parser: &mut Self, sections: &mut Vec<OutputSection>| {
            let name = parser.scanner.name(Word::Label, "a section name")?;
            let section = parser.section_body(OutputSection::named(name))?;
            if let Some(region) = section.trailer.region.as_ref().or(section.trailer.load_region.as_ref()) {
                return Err(error_at(region.place.clone(), "the region belongs after the whole OVERLAY"));
            }
            if section.items.iter().any(|item| !matches!(item, Item::Inputs(_) | Item::Class(_))) {
                let remedy = "keep only input rules inside an OVERLAY, and assign symbols after it";
                parser.scanner.oddities.push(Oddity {
                    place: section.name.place.clone(),
                    refused_by: Linker::Lld,
                    remedy,
                });
            }
            sections.push(section);
            Ok(())
        };
        self.block(member, &mut sections)?;
        let trailer = self.scanner.trailer()?;
        let trailers = sections.iter().map(|section| &section.trailer).chain([&trailer]);
        if let Some(packing) = trailers.flat_map(|trailer| &trailer.packing).next() {
            return Err(error_at(packing.place.clone(), "an OVERLAY cannot be packed: start-up code does not load it"));
        }
        if let Some(region) = trailer.further_regions.first() {
            return Err(error_at(region.place.clone(), "an OVERLAY lies in one region"));
        }
        if let Some(region) = &trailer.load_region {
            let remedy = "give an OVERLAY its load address with `AT(...)`";
            self.scanner.oddities.push(Oddity { place: region.place.clone(), refused_by: Linker::Lld, remedy });
        }
        Ok(Overlay { address, forbids_cross_references, load_address, input_alignment, sections, trailer })
    }

    fn item(&mut self, items: &mut Vec<Item>) -> Result<()> {
        let scanner = &mut self.scanner;
        // Both keywords ask for something that only a.out and COFF files have.
        let legacy = |scanner: &mut Scanner| {
            let is_sorted = scanner.eat_call("SORT") || scanner.eat_call("SORT_BY_NAME");
            (scanner.eat_keyword("CONSTRUCTORS") && (!is_sorted || scanner.eat(")"))).then_some(())
        };
        if scanner.attempt(legacy).is_some() || scanner.eat_keyword("CREATE_OBJECT_SYMBOLS") {
            return Ok(());
        }
        if !scanner.looks_ahead(|scanner| matches!(scanner.assignment(), Ok(Some(_)))) && scanner.later_item(items)? {
            return Ok(());
        }
        let start = scanner.position;
        items.push(if let Some(assert) = scanner.assertion()? {
            if scanner.eat(",") {
                scanner.note_oddity(start, Linker::Lld, "end an ASSERT with `;`");
            } else if !scanner.sees(";") {
                scanner.note_oddity(start, Linker::Gnu, "inside a section, end an ASSERT with `;`");
            }
            Item::Assert(assert)
        } else if let Some(assignment) = scanner.assignment()? {
            Item::Assignment(assignment)
        } else if let Some(&(keyword, size)) = DATA_SIZES.iter().find(|(keyword, _)| scanner.eat_call(keyword)) {
            if keyword == "SQUAD" {
                scanner.note_oddity(
                    start,
                    Linker::Lld,
                    "write `QUAD`: lld takes `SQUAD` for a file, and stores nothing",
                );
            }
            Item::Data { size, value: scanner.closed(Scanner::expression)? }
        } else if let Some(fill) = scanner.keyword_argument("FILL")? {
            Item::Fill(fill)
        } else if let Some(item) = scanner.image_item()? {
            item
        } else {
            Item::Inputs(scanner.input_rule()?)
        });
        Ok(())
    }
}

impl Scanner {
    fn section_kind(&mut self) -> Option<SectionKind> {
        self.eat("(").then_some(())?;
        let kind = SECTION_KINDS.iter().find(|(keyword, _)| self.eat_keyword(keyword)).map(|&(_, kind)| kind);
        kind.or((self.sees(")") || self.peek_word(Word::Symbol) == "TYPE").then_some(SectionKind::Normal))
    }

    pub(crate) fn sees_section_type(&mut self) -> bool {
        self.looks_ahead(|scanner| scanner.section_kind().is_some())
    }

    /// Reads `(NOLOAD)` and its like, if one is next. An address may start with a parenthesis too.
    fn section_type(&mut self, section: &mut OutputSection) -> Result<bool> {
        let start = self.position;
        let Some(kind) = self.attempt(Self::section_kind) else { return Ok(false) };
        section.kind = kind;
        let is_nested = self.eat("(");
        if self.eat_keyword("TYPE") {
            self.expect("=")?;
            section.format_type = Some(self.expression()?);
        }
        if is_nested {
            self.expect(")")?;
        }
        self.expect(")")?;
        match self.since(start).text().trim_matches(|letter: char| !letter.is_ascii_alphabetic()) {
            "" => self.note_oddity(start, Linker::Lld, "leave the empty parentheses out"),
            "DSECT" => self.note_oddity(start, Linker::Lld, "write `(INFO)`"),
            _ if kind == SectionKind::ReadOnly => {
                self.note_oddity(start, Linker::Lld, "leave it out: it changes only the flags of a segment");
            }
            _ => {}
        }
        Ok(true)
    }

    fn trailer(&mut self) -> Result<Trailer> {
        let mut trailer = Trailer::default();
        let start = self.position;
        if self.eat(">") {
            trailer.region = Some(self.name(Word::Label, "a region name")?);
            while self.eat("|") {
                trailer.further_regions.push(self.name(Word::Label, "a region name")?);
            }
            if !trailer.further_regions.is_empty() {
                self.note_extension(start);
            }
        }
        trailer.packing = self.packing()?;
        if self.attempt(|scanner| (scanner.eat_keyword("AT") && scanner.eat(">")).then_some(())).is_some() {
            let region = trailer.load_region.insert(self.name(Word::Label, "a region name")?);
            if self.sees("|") {
                return Err(error_at(region.place.clone(), "`AT>` takes one region; only `>` takes several"));
            }
        }
        if trailer.packing.is_none() {
            trailer.packing = self.packing()?;
        }
        while self.eat(":") {
            trailer.program_headers.push(self.name(Word::Label, "a segment name")?);
        }
        if self.eat("=") {
            trailer.fill = Some(self.expression()?);
        }
        if trailer.packing.is_none() {
            trailer.packing = self.packing()?;
        }
        self.eat(",");
        Ok(trailer)
    }

    /// A comma in a rule separates patterns for lld, and for GNU ld only if it stands alone. Both readings are kept.
    pub(crate) fn input_rule(&mut self) -> Result<InputRule> {
        let start = self.position;
        let separated = self.rule_of(Word::Pattern)?;
        if !separated.place.text().contains(',') {
            return Ok(separated);
        }
        let (end, mut joined) = (std::mem::replace(&mut self.position, start), None);
        self.looks_ahead(|scanner| {
            joined = scanner.rule_of(Word::PatternWithCommas).ok();
            true
        });
        self.position = end;
        Ok(match joined.filter(|joined| joined.patterns().ne(separated.patterns())) {
            Some(joined) => InputRule { comma_separated: Some(Box::new(separated)), ..joined },
            None => separated,
        })
    }

    fn rule_of(&mut self, word: Word) -> Result<InputRule> {
        let start = self.position;
        let keeps = self.eat_call("KEEP");
        if let Some(function) = self.attempt(Self::reachable_from) {
            if keeps {
                self.expect(")")?;
            }
            let rule = InputRule::without_patterns(self.since(start));
            return Ok(InputRule { keeps, reachable_from: Some(function), ..rule });
        }
        let flags = self.section_flags()?;
        let file_start = self.position;
        let Ordered { mut names, sort, reversal } = self.patterns("a file pattern or an assignment", word, false)?;
        let (file, excluded_files) = names.remove(0);
        if keeps && !excluded_files.is_empty() {
            self.note_oddity(file_start, Linker::Lld, "repeat EXCLUDE_FILE before each section pattern");
        }
        if sort != Sort::Unspecified || reversal.is_some() {
            self.note_oddity(file_start, Linker::Lld, "leave out the sort of files, or name them in their order");
        }
        if !matches!(sort, Sort::Unspecified | Sort::Never | Sort::Name) {
            return Err(error_at(file.place, "files can be sorted only by name"));
        }
        let mut sections = Vec::new();
        if self.eat("(") {
            while sections.is_empty() || !self.eat(")") {
                let start = self.position;
                let Ordered { names, sort, reversal } = self.patterns("a section pattern", word, true)?;
                for (index, (name, excluded_files)) in names.into_iter().enumerate() {
                    let (place, name) = (self.since(start), Glob::new(&name.text));
                    sections.push(SectionPattern {
                        place,
                        name,
                        excluded_files,
                        sort,
                        shares_sort: index != 0,
                        reversal,
                    });
                }
                self.eat_separator(word);
            }
        } else {
            let (place, name) = (file.place.clone(), Glob::new("*"));
            sections.push(SectionPattern {
                place,
                name,
                excluded_files: Vec::new(),
                sort: Sort::Unspecified,
                shares_sort: false,
                reversal: None,
            });
        }
        if keeps {
            self.expect(")")?;
        }
        let (place, sorts_files) = (self.since(start), sort == Sort::Name || reversal.is_some());
        let file = file_pattern(&file);
        Ok(InputRule {
            place,
            file,
            sorts_files,
            reverses_files: reversal.is_some(),
            excluded_files,
            flags,
            sections,
            keeps,
            reachable_from: None,
            comma_separated: None,
        })
    }

    pub(crate) fn section_flags(&mut self) -> Result<Vec<(Name, bool)>> {
        let mut flags = Vec::new();
        if self.eat_call("INPUT_SECTION_FLAGS") {
            while flags.is_empty() || self.eat("&") {
                let must_be_set = !self.eat("!");
                flags.push((self.name(Word::Symbol, "a section flag")?, must_be_set));
            }
            self.expect(")")?;
        }
        Ok(flags)
    }

    /// With anything but one function's name in the parentheses, as in `REACHABLE_FROM(.text)`, the word is a file.
    fn reachable_from(&mut self) -> Option<String> {
        self.eat_call("REACHABLE_FROM").then_some(())?;
        let name = self.try_name(Word::Symbol)?.text;
        (!name.starts_with('.') && name != "COMMON" && self.eat(")")).then_some(name)
    }

    /// A wildcard inside up to two sorts, with its `EXCLUDE_FILE` inside or ahead of them. A sort of sections may hold
    /// several.
    fn patterns(&mut self, what: &str, word: Word, is_of_sections: bool) -> Result<Ordered> {
        let start = self.position;
        let mut excluded = self.excluded_files(word)?;
        let is_reversed = self.eat_call("REVERSE");
        let mut next_sort = || SORTS.iter().find(|(keyword, _)| self.eat_call(keyword)).map(|&(_, sort)| sort);
        let sorts = [next_sort(), next_sort()];
        let reversal =
            is_reversed.then_some(Reversal::Outside).or_else(|| self.eat_call("REVERSE").then_some(Reversal::Inside));
        let depth = sorts.iter().flatten().count() + usize::from(reversal.is_some());
        if is_of_sections && sorts[0].is_some() && !excluded.is_empty() {
            self.note_oddity(start, Linker::Lld, "put EXCLUDE_FILE inside the sort");
        }
        let mut names = Vec::new();
        while names.is_empty() || (is_of_sections && depth != 0 && !self.sees(")")) {
            excluded.extend(self.excluded_files(word)?);
            names.push((
                self.name(if is_of_sections { word } else { Word::Pattern }, what)?,
                std::mem::take(&mut excluded),
            ));
        }
        if names.len() > 1 {
            self.note_oddity(start, Linker::Gnu, "sort one pattern that matches all of them, or give each a rule");
        }
        for _ in 0..depth {
            self.expect(")")?;
        }
        if reversal.is_some() {
            self.note_oddity(start, Linker::Gnu, "list the sections in their order; REVERSE came with GNU ld 2.42");
        }
        let sort = match sorts {
            [None, _] => Sort::Unspecified,
            [Some(Sort::Name), Some(Sort::Alignment)] => Sort::NameThenAlignment,
            [Some(Sort::Alignment), Some(Sort::Name)] => Sort::AlignmentThenName,
            [Some(outer), inner] if inner.is_none_or(|inner| inner == outer) => outer,
            _ => return Err(error_at(self.since(start), "only sorts by name and by alignment can be nested")),
        };
        Ok(Ordered { names, sort, reversal })
    }

    fn excluded_files(&mut self, word: Word) -> Result<Vec<FilePattern>> {
        let names = if self.eat_call("EXCLUDE_FILE") { self.list_of(word, "a file pattern")? } else { Vec::new() };
        Ok(names.iter().map(file_pattern).collect())
    }
}

fn file_pattern(name: &Name) -> FilePattern {
    // On Windows a backslash divides a path, and files go by names with slashes.
    let glob = |text: &str| if cfg!(windows) { Glob::new(&text.replace('\\', "/")) } else { Glob::new(text) };
    let part = |text: &str| (!text.is_empty()).then(|| glob(text));
    // The colon of `C:\` divides no archive from its member.
    let drive = if matches!(name.text.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b':', b'\\' | b'/', ..]) { 2 } else { 0 };
    match name.text[drive..].find(':').map(|at| (&name.text[..drive + at], &name.text[drive + at + 1..])) {
        Some((archive, member)) => FilePattern::Member { archive: part(archive), member: part(member) },
        None => FilePattern::Name(glob(&name.text)),
    }
}
