//! Top-level commands, `MEMORY` and `PHDRS`, and `INCLUDE` wherever it stands.

use std::sync::Arc;

use tsugi_base::Result;

use crate::Includes;
use crate::scanner::{Scanner, Word, error_at};
use crate::syntax::{AttributeRun, Command, Expression, InputName, Linker, Name, ProgramHeader, Region};

const MAX_INCLUDE_DEPTH: usize = 32;
/// Without this, a few files that each include the next twice would take forever.
const MAX_INCLUDES: usize = 10_000;

/// The commands that lld lacks, each with what serves both.
const GNU_COMMANDS: [(&str, &str); 6] = [
    ("STARTUP", "give the file first on the command line"),
    ("MAP", "give -Map on the command line"),
    ("LD_FEATURE", "leave it out, and write `ABSOLUTE(n)` for a number inside a section"),
    ("FORCE_COMMON_ALLOCATION", "leave it out: it changes nothing in an executable"),
    ("FORCE_GROUP_ALLOCATION", "leave it out: it changes nothing in an executable"),
    ("INHIBIT_COMMON_ALLOCATION", "leave it out"),
];

pub(crate) struct Parser<'i> {
    pub scanner: Scanner,
    includes: &'i mut dyn Includes,
    include_depth: usize,
    include_count: usize,
    last_section_count: usize,
}

/// Reads one element of a list, and adds what it means.
type Element<'i, T> = fn(&mut Parser<'i>, &mut Vec<T>) -> Result<()>;

impl<'i> Parser<'i> {
    pub fn new(scanner: Scanner, includes: &'i mut dyn Includes) -> Self {
        Self { scanner, includes, include_depth: 0, include_count: 0, last_section_count: 0 }
    }

    pub fn script(mut self) -> Result<Vec<Command>> {
        let mut commands = Vec::new();
        self.rest_of_file(Self::command, &mut commands)?;
        commands.extend(self.scanner.oddities.into_iter().map(Command::Oddity));
        commands.extend(self.scanner.extensions.into_iter().map(Command::Extension));
        Ok(commands)
    }

    pub fn block<T>(&mut self, element: Element<'i, T>, list: &mut Vec<T>) -> Result<()> {
        self.scanner.expect("{")?;
        while !self.scanner.eat("}") {
            if self.scanner.at_end() {
                return Err(self.scanner.expected("`}`"));
            }
            self.element_or_include(element, list)?;
        }
        Ok(())
    }

    fn rest_of_file<T>(&mut self, element: Element<'i, T>, list: &mut Vec<T>) -> Result<()> {
        while !self.scanner.at_end() {
            self.element_or_include(element, list)?;
        }
        Ok(())
    }

    fn element_or_include<T>(&mut self, element: Element<'i, T>, list: &mut Vec<T>) -> Result<()> {
        if self.scanner.eat(";") {
            return Ok(());
        }
        if !self.scanner.eat_keyword("INCLUDE") {
            return element(self, list);
        }
        let name = self.scanner.name(Word::Pattern, "a file name")?;
        self.include_count += 1;
        if self.include_depth == MAX_INCLUDE_DEPTH || self.include_count > MAX_INCLUDES {
            let limits = format!("{MAX_INCLUDE_DEPTH} deep or {MAX_INCLUDES} files");
            return Err(error_at(
                name.place,
                format!("INCLUDE goes past {limits}: does `{}` include itself?", name.text),
            ));
        }
        let source = self.includes.read(&name.text).map_err(|problem| error_at(name.place, problem.to_string()))?;
        let outer = std::mem::replace(&mut self.scanner, Scanner::new(Arc::new(source)));
        self.include_depth += 1;
        self.rest_of_file(element, list)?;
        self.include_depth -= 1;
        let inner = std::mem::replace(&mut self.scanner, outer);
        self.scanner.oddities.extend(inner.oddities);
        self.scanner.extensions.extend(inner.extensions);
        Ok(())
    }

    /// The commands that may stand both inside and outside `SECTIONS`.
    pub fn common_command(&mut self) -> Result<Option<Command>> {
        let scanner = &mut self.scanner;
        Ok(if scanner.eat_call("ENTRY") {
            Some(Command::Entry(scanner.sole_name()?))
        } else if let Some(assert) = scanner.assertion()? {
            Some(Command::Assert(assert))
        } else {
            scanner.assignment()?.map(Command::Assignment)
        })
    }

    fn command(&mut self, commands: &mut Vec<Command>) -> Result<()> {
        if let Some(command) = self.common_command()? {
            commands.push(command);
            return Ok(());
        }
        let keyword = self.scanner.name(Word::Symbol, "a command")?;
        if let Some((_, remedy)) = GNU_COMMANDS.iter().find(|(name, _)| *name == keyword.text) {
            self.scanner.note_oddity(keyword.place.range.start, Linker::Lld, remedy);
        }
        let command = match keyword.text.as_str() {
            "SECTIONS" => {
                commands.push(Command::Sections);
                let first = commands.len();
                self.block(Self::sections_command, commands)?;
                let count = |command: &Command| match command {
                    Command::Overlay(overlay) => overlay.sections.len(),
                    other => matches!(other, Command::Section(_)).into(),
                };
                self.last_section_count = commands[first..].iter().map(count).sum();
                return Ok(());
            }
            "OVERWRITE_SECTIONS" => {
                let remedy = "change the main script, or add sections to it with INSERT";
                self.scanner.note_oddity(keyword.place.range.start, Linker::Gnu, remedy);
                return self.block(Self::overwriting_section, commands);
            }
            "MEMORY" => return self.block(Self::region, commands),
            "PHDRS" => return self.block(Self::program_header, commands),
            "FORCE_COMMON_ALLOCATION" => Command::ForceCommonAllocation,
            "INHIBIT_COMMON_ALLOCATION" => Command::InhibitCommonAllocation,
            "FORCE_GROUP_ALLOCATION" => Command::ForceGroupAllocation,
            "VERSION" => {
                self.scanner.expect("{")?;
                let nodes = self.scanner.version_nodes()?;
                self.scanner.expect("}")?;
                Command::Version(nodes)
            }
            "INSERT" => {
                let before = self.scanner.eat_keyword("BEFORE");
                if !before && !self.scanner.eat_keyword("AFTER") {
                    return Err(self.scanner.expected("BEFORE or AFTER"));
                }
                Command::Insert {
                    before,
                    anchor: self.scanner.name(Word::Label, "a section name")?,
                    sections: self.last_section_count,
                }
            }
            "SEARCH_DIR" => {
                self.scanner.expect("(")?;
                self.includes.add_search_dir(&self.scanner.sole_name()?.text);
                return Ok(());
            }
            word => {
                let Some(arguments) = call(word) else {
                    return Err(error_at(keyword.place, format!("syntax error: `{word}` is not a command")));
                };
                self.scanner.expect("(")?;
                arguments(&mut self.scanner)?
            }
        };
        commands.push(command);
        Ok(())
    }

    fn region(&mut self, commands: &mut Vec<Command>) -> Result<()> {
        let scanner = &mut self.scanner;
        let name = scanner.name(Word::Label, "a region name")?;
        let attributes = scanner.region_attributes()?;
        scanner.expect(":")?;
        let origin = scanner.region_bound(["ORIGIN", "org", "o"])?;
        let length = scanner.region_bound(["LENGTH", "len", "l"])?;
        let mut region = Region { name, attributes, origin, length, fill: None, reserved: Vec::new() };
        scanner.region_properties(&mut region)?;
        commands.push(Command::Region(region));
        Ok(())
    }

    fn program_header(&mut self, commands: &mut Vec<Command>) -> Result<()> {
        let scanner = &mut self.scanner;
        let mut header = ProgramHeader {
            name: scanner.name(Word::Label, "a segment name")?,
            kind: scanner.expression()?,
            has_file_header: false,
            has_program_headers: false,
            load_address: None,
            flags: None,
        };
        while !scanner.eat(";") {
            if scanner.eat_keyword("FILEHDR") {
                header.has_file_header = true;
            } else if scanner.eat_keyword("PHDRS") {
                header.has_program_headers = true;
            } else if let Some(address) = scanner.keyword_argument("AT")? {
                header.load_address = Some(address);
            } else if let Some(flags) = scanner.keyword_argument("FLAGS")? {
                header.flags = Some(flags);
            } else {
                return Err(scanner.expected("`;`"));
            }
        }
        commands.push(Command::ProgramHeader(header));
        Ok(())
    }
}

/// How to read a command that takes arguments, after its `(`.
fn call(keyword: &str) -> Option<fn(&mut Scanner) -> Result<Command>> {
    Some(match keyword {
        "INPUT" => |scanner| Ok(Command::Input { files: scanner.input_names()?, is_group: false }),
        "GROUP" => |scanner| Ok(Command::Input { files: scanner.input_names()?, is_group: true }),
        "EXTERN" => |scanner| scanner.name_list("a symbol").map(Command::Extern),
        "STARTUP" => |scanner| scanner.sole_name().map(Command::Startup),
        "OUTPUT" => |scanner| scanner.sole_name().map(Command::Output),
        "MAP" => |scanner| scanner.sole_name().map(Command::Map),
        "OUTPUT_ARCH" => |scanner| scanner.sole_name().map(Command::OutputArch),
        "TARGET" => |scanner| scanner.sole_name().map(Command::Target),
        "NOCROSSREFS" => {
            |scanner| Ok(Command::NoCrossRefs { sections: scanner.name_list("a section")?, only_to_first: false })
        }
        "NOCROSSREFS_TO" => {
            |scanner| Ok(Command::NoCrossRefs { sections: scanner.name_list("a section")?, only_to_first: true })
        }
        "OUTPUT_FORMAT" => |scanner| {
            let default = scanner.name(Word::Pattern, "a format")?;
            scanner.eat(",");
            let mut others = scanner.name_list("a format")?.into_iter();
            Ok(Command::OutputFormat { default, big_endian: others.next(), little_endian: others.next() })
        },
        "REGION_ALIAS" => |scanner| {
            let alias = scanner.name(Word::Label, "an alias")?;
            scanner.expect(",")?;
            Ok(Command::RegionAlias { alias, region: scanner.sole_name()? })
        },
        "LD_FEATURE" => |scanner| match scanner.sole_name()? {
            feature if feature.text.eq_ignore_ascii_case("SANE_EXPR") => Ok(Command::SaneExpressions),
            feature => Err(error_at(feature.place, format!("unknown feature `{}`", feature.text))),
        },
        _ => return None,
    })
}

impl Scanner {
    fn sole_name(&mut self) -> Result<Name> {
        self.closed(|scanner| scanner.name(Word::Pattern, "a name"))
    }

    fn input_names(&mut self) -> Result<Vec<InputName>> {
        let mut files = Vec::new();
        while !self.eat(")") {
            let as_needed = self.eat_call("AS_NEEDED");
            let names = if as_needed { self.name_list("a file")? } else { vec![self.name(Word::Pattern, "a file")?] };
            files.extend(names.into_iter().map(|name| InputName { name, as_needed }));
            self.eat(",");
        }
        Ok(files)
    }

    fn region_attributes(&mut self) -> Result<Vec<AttributeRun>> {
        let start = self.position;
        let words = if self.eat("(") { self.name_list("region attributes")? } else { Vec::new() };
        let (mut runs, mut is_negated) = (Vec::new(), false);
        for word in &words {
            if let Some(unknown) = word.text.chars().find(|letter| !"rwxailRWXAIL!".contains(*letter)) {
                return Err(error_at(word.place.clone(), format!("`{unknown}` is not a region attribute")));
            }
            for (index, letters) in word.text.split('!').enumerate() {
                is_negated |= index != 0;
                if !letters.is_empty() {
                    let (letters, is_negated) = (letters.to_ascii_lowercase(), std::mem::take(&mut is_negated));
                    runs.push(AttributeRun { letters, is_negated });
                }
            }
        }
        if runs.iter().any(|run| run.letters.contains(['i', 'l'])) {
            self.note_oddity(start, Linker::Lld, "leave out the attributes `i` and `l`");
        } else if words.len() > 1 {
            self.note_oddity(start, Linker::Lld, "write the attributes without spaces, and those after a `!` last");
        }
        Ok(runs)
    }

    fn region_bound(&mut self, spellings: [&str; 3]) -> Result<Expression> {
        if !spellings.iter().any(|spelling| self.eat_keyword(spelling)) {
            return Err(self.expected(spellings[0]));
        }
        self.expect("=")?;
        let bound = self.expression()?;
        self.eat(",");
        Ok(bound)
    }
}
