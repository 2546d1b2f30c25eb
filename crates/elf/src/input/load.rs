//! Turns the command line into one list of objects, archives and script assignments, in the order that they count.

use std::ops::Range;
use std::path::{Path, PathBuf};

use hashbrown::{HashMap, HashSet};
use object::elf;
use rayon::prelude::*;
use tsugi_base::archive::{self, Archive, Contents};
use tsugi_base::diagnostics::Source;
use tsugi_base::{Diagnostic, Diagnostics, Error, Result, bail};
use tsugi_layout::{Dialect, InputFile, Program, Switch};
use tsugi_lto::Ir;
use tsugi_script::{Command, FilePattern, Item as ScriptItem, Name, VersionNode};
use tsugi_sys::MappedFile;

use super::bitcode::{Backend, parse_object};
use super::search::Search;
use super::{Object, SharedLibrary, binary};
use crate::default_script;
use crate::dynamic::read_patterns;
use crate::options::{Argument, Format, Mode, Options};
use crate::target::{self, Target};

/// How deep scripts that are given as inputs may name further ones.
const MAX_SCRIPT_DEPTH: usize = 16;

pub enum Item {
    Object(Box<Object>),
    JustSymbols(Box<Object>),
    Shared(Box<SharedLibrary>),
    /// An index into [`Loaded::archives`].
    Archive(usize, Mode),
    /// A range of the program's assignments.
    Assignments(Range<usize>),
    GroupStart,
    GroupEnd,
}

pub struct OpenedArchive {
    pub name: &'static [u8],
    pub data: &'static [u8],
    pub archive: Archive<'static>,
    pub backend: Option<&'static Backend>,
}

/// What scripts ask for besides the layout.
#[derive(Default)]
pub struct Requests {
    pub entry: Option<String>,
    pub externs: Vec<String>,
    pub output: Option<PathBuf>,
    pub map: Option<PathBuf>,
    pub versions: Vec<VersionNode>,
    /// The dynamic lists.
    pub exported: Vec<VersionNode>,
    pub allocates_commons: bool,
    pub dissolves_groups: bool,
    format: Option<Name>,
    architecture: Option<Name>,
    /// Every file that was read.
    pub read: Vec<PathBuf>,
    /// Those of them that were given as inputs.
    pub linked: Vec<PathBuf>,
}

pub struct Loaded {
    pub target: Target,
    pub format: Format,
    pub items: Vec<Item>,
    pub archives: Vec<OpenedArchive>,
    pub program: Program,
}

/// An item whose file is mapped but not yet parsed.
enum Pending {
    Elf(&'static Path, &'static [u8]),
    Binary(&'static Path, &'static [u8]),
    JustSymbols(&'static Path, &'static [u8]),
    Shared(&'static Path, &'static [u8], Mode),
    Ready(Item),
}

struct Loader<'l> {
    options: &'l Options,
    diagnostics: &'l Diagnostics,
    search: Search<'l>,
    requests: &'l mut Requests,
    program: Program,
    pending: Vec<Pending>,
    archives: Vec<OpenedArchive>,
    archive_indexes: HashMap<PathBuf, usize>,
    /// The names under which files were opened, and the ones among them that a section rule opened first.
    opened: HashSet<PathBuf>,
    opened_by_rule: HashSet<PathBuf>,
    target: Option<Target>,
    backend: Option<&'static Backend>,
    input_bytes: u64,
    script_depth: usize,
}

/// Maps a file for the rest of the process.
pub fn map_file(path: &Path) -> Result<&'static [u8]> {
    let file =
        MappedFile::open(path).map_err(|error| Error::new(format!("cannot open {}: {error}", path.display())))?;
    Ok(Box::leak(Box::new(file)))
}

fn origin_of(path: &'static Path) -> InputFile<'static> {
    InputFile { name: path.as_os_str().as_encoded_bytes(), archive: None }
}

/// `requests` is filled in even if loading fails, so that the caller knows which file the output is.
pub fn load(options: &Options, requests: &mut Requests, diagnostics: &Diagnostics) -> Result<Loaded> {
    let mut loader = Loader {
        options,
        diagnostics,
        search: Search::new(options),
        requests,
        program: Program::default(),
        pending: Vec::new(),
        archives: Vec::new(),
        archive_indexes: HashMap::new(),
        opened: HashSet::new(),
        opened_by_rule: HashSet::new(),
        target: options.emulation.as_deref().map(Target::of_emulation).transpose()?,
        backend: None,
        input_bytes: 0,
        script_depth: 0,
    };
    let outcome = loader.read_arguments();
    loader.requests.read = std::mem::take(&mut loader.search.read);
    let (target, format) = outcome?;
    if !options.stays_attached && !tsugi_base::threads::is_tiny_link(loader.input_bytes) {
        tsugi_sys::process::detach();
    }
    tsugi_base::threads::start(options.threads, loader.input_bytes)?;
    let backend = loader.backend;
    let parsed: Vec<Result<Item>> =
        loader.pending.into_par_iter().map(|pending| parse(pending, target, backend)).collect();
    let items = diagnostics.gather(parsed)?;
    Ok(Loaded { target, format, items, archives: loader.archives, program: loader.program })
}

fn parse(pending: Pending, target: Target, backend: Option<&Backend>) -> Result<Item> {
    let object = |path, data| parse_object(origin_of(path), data, backend).map(Box::new);
    Ok(match pending {
        Pending::Elf(path, data) => Item::Object(object(path, data)?),
        Pending::Binary(path, data) => {
            Item::Object(object(path, binary::wrap(target, origin_of(path).name, data).leak())?)
        }
        Pending::JustSymbols(path, data) => Item::JustSymbols(object(path, data)?),
        Pending::Shared(path, data, mode) => Item::Shared(Box::new(SharedLibrary::new(*object(path, data)?, mode)?)),
        Pending::Ready(item) => item,
    })
}

/// A script with `INSERT` adds to the default script, unless it goes on to include another file.
/// To lld, it must not go on to describe a section either.
fn only_adds(commands: &[Command], last_opened: &Path, dialect: Dialect) -> bool {
    let (last_opened, mut includes_later) = (last_opened.display().to_string(), false);
    for command in commands.iter().rev() {
        let name = match command {
            Command::Insert { anchor, .. } => return !includes_later || anchor.place.source.name == last_opened,
            Command::Section(_) if dialect.has(Switch::InsertPlace) => return false,
            Command::Section(section) => &section.name,
            Command::Assignment(assignment) => &assignment.target,
            Command::Region(region) => &region.name,
            _ => continue,
        };
        includes_later |= name.place.source.name == last_opened;
    }
    false
}

fn is_shared_library(data: &[u8]) -> bool {
    data.starts_with(&elf::ELFMAG) && data.get(16..18) == Some(&elf::ET_DYN.0.to_le_bytes())
}

/// The machine and class of an ELF file or of bitcode, or of an archive's first member.
fn machine_of(path: &Path, data: &[u8]) -> Option<(elf::Machine, bool)> {
    let of_object = |data: &[u8]| {
        let Some(header) = data.strip_prefix(&elf::ELFMAG) else { return super::ir::machine_of(Ir::of_bitcode(data)?) };
        let header = header.get(..16)?;
        Some((elf::Machine(u16::from_le_bytes([header[14], header[15]])), header[0] == 2))
    };
    if !archive::is_archive(data) {
        return of_object(data);
    }
    match Archive::parse(path, data).ok()?.first_member()?.contents {
        Contents::Inline(bytes) => of_object(bytes),
        Contents::File(path) => of_object(&MappedFile::open(&path).ok()?),
    }
}

impl Loader<'_> {
    fn read_arguments(&mut self) -> Result<(Target, Format)> {
        if self.options.compiles_bitcode {
            self.backend = Some(Box::leak(Box::new(Backend::new(self.options)?)));
        }
        // SEARCH_DIR in any -T script serves every -l, so those scripts are parsed first.
        let (mut scripts, mut replaces_default) = (Vec::new(), false);
        for argument in &self.options.arguments {
            if let Argument::Script(name) = argument {
                let (path, commands) = self.parse_script_named(name)?;
                replaces_default |=
                    !only_adds(&commands, self.search.read.last().unwrap_or(&path), self.options.dialect);
                scripts.push((path, commands));
            }
        }

        let mut scripts = scripts.into_iter();
        for argument in &self.options.arguments {
            let outcome = match argument {
                Argument::File(path, _) if self.opened_by_rule.remove(path) => Ok(()),
                Argument::File(path, mode) => self.open(path.clone(), *mode),
                Argument::Library(name, mode) => self.open_library(name, *mode),
                Argument::Script(_) => {
                    scripts.next().map_or(Ok(()), |(path, commands)| self.run_script(&path, commands, Mode::default()))
                }
                Argument::Definition(text) => {
                    let assignment = tsugi_script::parse_definition(text)?;
                    self.run_script(Path::new(""), vec![Command::Assignment(assignment)], Mode::default())
                }
                Argument::JustSymbols(path) => {
                    self.map(path.clone()).map(|(path, data)| self.pending.push(Pending::JustSymbols(path, data)))
                }
                Argument::GroupStart => self.add(Item::GroupStart),
                Argument::GroupEnd => self.add(Item::GroupEnd),
            };
            self.diagnostics.report_all(outcome.err().into_iter().flat_map(|error| error.0));
        }
        self.diagnostics.check()?;
        if let (false, Some(name)) = (replaces_default, &self.options.default_script) {
            let (path, commands) = self.parse_script_named(name)?;
            self.run_script(&path, commands, Mode::default())?;
        }
        let (dynamic, read) = (&self.options.dynamic, &mut self.search.read);
        read.extend_from_slice(&self.options.sections.list_files);
        self.requests.versions.extend(read_patterns(&dynamic.version_scripts, read)?);
        self.requests.exported = read_patterns(dynamic.dynamic_lists.iter().chain(&dynamic.export_lists), read)?;
        let (target, format) = self.choose_target()?;
        if !replaces_default && self.options.default_script.is_none() {
            let has_libraries = self.pending.iter().any(|pending| matches!(pending, Pending::Shared(..)));
            let text = default_script::text(target, has_libraries, self.options);
            default_script::print(&text, target, self.options);
            let commands = tsugi_script::parse(
                Source { name: tsugi_report::lint::DEFAULT_SCRIPT.into(), text },
                &mut self.search,
            )?;
            self.run_script(Path::new(""), commands, Mode::default())?;
        }
        Ok((target, format))
    }

    fn choose_target(&self) -> Result<(Target, Format)> {
        if self.opened.is_empty() {
            bail!("no input files");
        }
        let requested = self.options.format.as_ref().or(self.requests.format.as_ref().map(|name| &name.text));
        let of_format = requested.and_then(|name| Target::of_format(name));
        // Bitcode alone can only be for the back end's machine.
        let of_backend = self.backend.and_then(|_| Target::of_object(elf::EM_RISCV, false));
        // `-r -b binary` wraps a file for whichever machine the linker serves.
        let assumed = self.options.sections.is_relocatable.then(Target::assumed).flatten();
        let target = self.target.or(of_format).or(of_backend).or(assumed);
        let Some(target) = target.map(|target| target.for_system(self.options)) else {
            bail!("no input is an object for a supported machine; name the target with -m")
        };
        let refuse = |message: String, name: Option<&Name>| {
            let error = Diagnostic::error(message);
            Err(match name {
                Some(name) => error.at(name.place.clone(), "").into(),
                None => error.into(),
            })
        };
        if let Some(name) = self.requests.architecture.as_ref().filter(|name| !target.is_architecture(&name.text)) {
            return refuse(
                format!("the script is for `{}`, but the link is for {}", name.text, target.description()),
                Some(name),
            );
        }
        let format = match requested.map(String::as_str) {
            Some("binary") => Format::Binary,
            Some("ihex") => Format::IntelHex,
            Some("srec") => Format::SRecords,
            Some(other) if other != target.format => {
                let message = format!(
                    "the output format `{other}` is not supported for {}; it takes {}, binary, ihex or srec",
                    target.description(),
                    target.format
                );
                return refuse(message, self.requests.format.as_ref().filter(|_| self.options.format.is_none()));
            }
            _ => Format::Elf,
        };
        Ok((target, format))
    }

    fn add(&mut self, item: Item) -> Result<()> {
        self.pending.push(Pending::Ready(item));
        Ok(())
    }

    fn map(&mut self, path: PathBuf) -> Result<(&'static Path, &'static [u8])> {
        let data = map_file(&path)?;
        Ok((self.note_opened(path, data), data))
    }

    fn note_opened(&mut self, path: PathBuf, data: &[u8]) -> &'static Path {
        self.input_bytes += match data.len() as u64 {
            size if self.backend.is_some() => size * tsugi_codegen::WORK_FOR_EACH_BYTE,
            // Most links use a small part of a library. A thin archive is far smaller than its members.
            size if data.starts_with(&object::archive::MAGIC) || is_shared_library(data) => size / 32,
            size if data.starts_with(&object::archive::THIN_MAGIC) => size * 8,
            size => size,
        };
        self.opened.insert(path.clone());
        self.search.read.push(path.clone());
        self.requests.linked.push(path.clone());
        Box::leak(path.into_boxed_path())
    }

    /// A library for another machine is passed over, since toolchains put several builds on one search path.
    fn open_library(&mut self, name: &str, mode: Mode) -> Result<()> {
        self.search.add_system_folders(self.target);
        let mut error = self.search.not_found(&format!("library `-l{name}`"));
        let mut found = None;
        for path in self.search.libraries(name, mode.is_static) {
            if let Some(&index) = self.archive_indexes.get(&path) {
                self.pending.push(Pending::Ready(Item::Archive(index, mode)));
                return Ok(());
            }
            let data = map_file(&path)?;
            match (machine_of(&path, data), self.target) {
                (Some((machine, is_64)), Some(target)) if (machine, is_64) != (target.elf_machine(), target.is_64) => {
                    error = error.note(format!(
                        "{} is for {}, not {}",
                        path.display(),
                        target::describe(machine, is_64),
                        target.description()
                    ));
                }
                _ => {
                    found = Some((path, data));
                    break;
                }
            }
        }
        let (path, data) = found.ok_or(error)?;
        let path = self.note_opened(path, data);
        self.classify(path, data, Mode { is_binary: false, is_searched: true, ..mode })
    }

    fn open(&mut self, path: PathBuf, mode: Mode) -> Result<()> {
        if let Some(&index) = self.archive_indexes.get(&path) {
            return self.add(Item::Archive(index, mode));
        }
        let (path, data) = self.map(path)?;
        self.classify(path, data, mode)
    }

    fn classify(&mut self, path: &'static Path, data: &'static [u8], mode: Mode) -> Result<()> {
        if mode.is_binary {
            self.pending.push(Pending::Binary(path, data));
            return Ok(());
        }
        if self.target.is_none() {
            self.target = machine_of(path, data).and_then(|(machine, is_64)| Target::of_object(machine, is_64));
        }
        // Say why bitcode names no target, before the lack of one is noticed.
        if self.target.is_none() && self.backend.is_none() && Ir::of_bitcode(data).is_some() {
            Object::parse(origin_of(path), data)?;
        }
        if archive::is_archive(data) {
            self.archive_indexes.insert(path.to_owned(), self.archives.len());
            self.archives.push(OpenedArchive {
                name: origin_of(path).name,
                data,
                archive: Archive::parse(path, data)?,
                backend: self.backend,
            });
            return self.add(Item::Archive(self.archives.len() - 1, mode));
        }
        if is_shared_library(data) {
            self.pending.push(Pending::Shared(path, data, mode));
            return Ok(());
        }
        if data.iter().take(64).any(|&byte| byte == 0) {
            self.pending.push(Pending::Elf(path, data));
            return Ok(());
        }
        if self.script_depth == MAX_SCRIPT_DEPTH {
            // One failure ends all the enclosing scripts, so a cycle is not explored along every path.
            bail!(
                "scripts name each other as inputs more than {MAX_SCRIPT_DEPTH} deep: does {} name itself?",
                path.display()
            );
        }
        let commands = tsugi_script::parse(tsugi_script::source(path.display().to_string(), data), &mut self.search)?;
        self.script_depth += 1;
        let outcome = self.run_script(path, commands, mode);
        self.script_depth -= 1;
        outcome
    }

    fn parse_script_named(&mut self, name: &Path) -> Result<(PathBuf, Vec<Command>)> {
        let path =
            self.search.file(name).ok_or_else(|| self.search.not_found(&format!("the script {}", name.display())))?;
        let source = self.search.read_script(path.clone()).map_err(Error::new)?;
        Ok((path, tsugi_script::parse(source, &mut self.search)?))
    }

    fn run_script(&mut self, script: &Path, commands: Vec<Command>, mut mode: Mode) -> Result<()> {
        for command in commands {
            if let Command::Section(section) = &command
                && !self.options.dialect.has(Switch::NamedFiles)
            {
                self.open_files_named_by_rules(&section.items, script)?;
            }
            let first = self.program.assignments.len();
            match self.program.add(command)? {
                None => self.note_assignments(first..self.program.assignments.len()),
                Some(Command::Input { files, is_group }) => {
                    self.pending.extend(is_group.then_some(Pending::Ready(Item::GroupStart)));
                    for file in files {
                        self.open_for_script(
                            &file.name,
                            script,
                            Mode { as_needed: mode.as_needed || file.as_needed, ..mode },
                        )?;
                    }
                    self.pending.extend(is_group.then_some(Pending::Ready(Item::GroupEnd)));
                }
                Some(Command::Startup(name)) => {
                    let earlier = self.pending.len();
                    self.open_for_script(&name, script, mode)?;
                    self.pending.rotate_left(earlier);
                }
                Some(Command::Entry(name)) => self.requests.entry = Some(name.text),
                Some(Command::Extern(names)) => self.requests.externs.extend(names.into_iter().map(|name| name.text)),
                Some(Command::Output(name)) => drop(self.requests.output.get_or_insert(name.text.into())),
                Some(Command::Map(name)) => self.requests.map = Some(name.text.into()),
                Some(Command::OutputFormat(name)) => drop(self.requests.format.get_or_insert(name)),
                Some(Command::OutputArch(name)) => self.requests.architecture = Some(name),
                Some(Command::Target(name)) => mode.is_binary = name.text == "binary",
                Some(Command::Version(nodes)) => self.requests.versions.extend(nodes),
                Some(Command::InhibitCommonAllocation) => {
                    bail!("{}: INHIBIT_COMMON_ALLOCATION is not supported", script.display())
                }
                Some(Command::ForceCommonAllocation) => self.requests.allocates_commons = true,
                Some(Command::ForceGroupAllocation) => self.requests.dissolves_groups = true,
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn note_assignments(&mut self, added: Range<usize>) {
        match self.pending.last_mut() {
            Some(Pending::Ready(Item::Assignments(range))) if range.end == added.start => range.end = added.end,
            _ => self.pending.push(Pending::Ready(Item::Assignments(added))),
        }
    }

    fn open_for_script(&mut self, name: &Name, script: &Path, mode: Mode) -> Result<()> {
        if let Some(library) = name.text.strip_prefix("-l") {
            return self.open_library(library, mode);
        }
        match self.search.file_for_script(Path::new(&name.text), script) {
            Some(path) => self.open(path, mode),
            None => Err(self.search.not_found(&format!("`{}`", name.text)).at(name.place.clone(), "").into()),
        }
    }

    /// A rule that names a file without wildcards links that file, here, even if the command line names it later.
    fn open_files_named_by_rules(&mut self, items: &[ScriptItem], script: &Path) -> Result<()> {
        for item in items {
            let ScriptItem::Inputs(rule) = item else { continue };
            let FilePattern::Name(pattern) = &rule.file else { continue };
            let name = Path::new(pattern.text());
            if !pattern.is_literal() || self.opened.contains(name) {
                continue;
            }
            let Some(path) = self.search.file(name).or_else(|| self.search.file_for_script(name, script)) else {
                let remedy = format!(
                    "a name without wildcards is an input file; `*{}` matches one by the end of its path",
                    pattern.text()
                );
                return Err(self
                    .search
                    .not_found(&format!("`{}`", pattern.text()))
                    .at(rule.place.clone(), remedy)
                    .into());
            };
            // The file goes by the script's name for it, so that the rule matches.
            let data = map_file(&path)?;
            let path = self.note_opened(name.to_owned(), data);
            self.opened_by_rule.insert(name.to_owned());
            self.classify(path, data, Mode::default())?;
        }
        Ok(())
    }
}
