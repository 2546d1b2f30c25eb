//! Turns the command line into one list of objects, archives and script assignments, in the order that they count.

mod scripts;
mod wrap;

use std::ops::Range;
use std::path::{Path, PathBuf};

use hashbrown::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;
use tsugi_base::archive::{self, Archive};
use tsugi_base::text::is_text;
use tsugi_base::{Diagnostics, Result, bail};
use tsugi_layout::{InputFile, Program};
use tsugi_lto::Ir;
use tsugi_script::Command;

use self::scripts::only_adds;
use super::binary;
use super::bitcode::{Backend, parse_object};
use super::identify::{identity_of, is_shared_library};
use super::requests::Requests;
use super::search::Search;
use super::version_patterns::read as read_patterns;
use crate::cpu::targets;
use crate::format::{Object, SharedLibrary, map_file};
use crate::options::{Argument, Format, Mode, Options};
use crate::target::Target;

pub enum Item {
    Object(Box<Object>),
    JustSymbols(Box<Object>),
    Shared(Box<SharedLibrary>),
    /// An index into [`Opened::archives`].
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

pub struct Opened {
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
    /// The objects since `--start-lib`.
    members: Vec<(&'static Path, &'static [u8])>,
    /// The names under which files were opened, and the ones among them that a section rule opened first.
    opened: HashSet<PathBuf>,
    opened_by_rule: HashSet<PathBuf>,
    target: Option<Target>,
    backend: Option<&'static Backend>,
    input_bytes: u64,
    script_depth: usize,
    /// A script that is given like an object describes the whole layout.
    has_layout_as_input: bool,
}

fn origin_of(path: &'static Path) -> InputFile<'static> {
    InputFile { name: path.as_os_str().as_encoded_bytes(), archive: None }
}

/// `requests` is filled in even if loading fails, so that the caller knows which file the output is.
pub fn open(options: &Options, requests: &mut Requests, diagnostics: &Diagnostics) -> Result<Opened> {
    let target = options.emulation.as_deref().map(targets::of_emulation).transpose()?;
    let mut loader = Loader::new(target, options, requests, diagnostics);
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
    Ok(Opened { target, format, items, archives: loader.archives, program: loader.program })
}

/// Opens a library that an object names: as `-l` would, or else as a file. Also returns the files that were read.
pub fn open_dependent(
    name: &str,
    target: Target,
    options: &Options,
    diagnostics: &Diagnostics,
) -> Result<(Opened, Vec<PathBuf>)> {
    let mut requests = Requests::default();
    let mut loader = Loader::new(Some(target), options, &mut requests, diagnostics);
    let mode = Mode { is_static: options.mode.is_static, as_needed: options.mode.as_needed, ..Mode::default() };
    match (loader.open_library(name, mode), loader.search.file(Path::new(name))) {
        (Err(_), Some(path)) if loader.opened.is_empty() => loader.open(path, mode)?,
        (outcome, _) => outcome?,
    }
    if !loader.program.statements.is_empty() {
        bail!("`{name}` is a script that does more than name files; give it on the command line");
    }
    let items = loader.pending.into_iter().map(|pending| parse(pending, target, None)).collect::<Result<_>>()?;
    let opened = Opened { target, format: Format::Elf, items, archives: loader.archives, program: loader.program };
    Ok((opened, loader.search.read))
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

impl<'l> Loader<'l> {
    fn new(
        target: Option<Target>,
        options: &'l Options,
        requests: &'l mut Requests,
        diagnostics: &'l Diagnostics,
    ) -> Self {
        Self {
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
            target,
            members: Vec::new(),
            backend: None,
            input_bytes: 0,
            script_depth: 0,
            has_layout_as_input: false,
        }
    }

    fn read_arguments(&mut self) -> Result<(Target, Format)> {
        if self.options.compiles_bitcode {
            self.backend = Some(Box::leak(Box::new(Backend::new(self.options)?)));
        }
        // SEARCH_DIR in any -T script serves every -l, so those scripts are parsed first.
        let (mut scripts, mut replaces_default) = (Vec::new(), false);
        for argument in &self.options.arguments {
            if let Argument::Script(name, _) = argument {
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
                Argument::Script(_, mode) => {
                    scripts.next().map_or(Ok(()), |(path, commands)| self.run_script(&path, commands, *mode))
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
                Argument::EndOfMembers => self.end_members(),
            };
            self.diagnostics.report_all(outcome.err().into_iter().flat_map(|error| error.0));
        }
        self.end_members()?;
        self.diagnostics.check()?;
        if let (false, Some(name)) = (replaces_default, &self.options.default_script) {
            let (path, commands) = self.parse_script_named(name)?;
            self.run_script(&path, commands, self.options.mode)?;
        }
        let (dynamic, read) = (&self.options.dynamic, &mut self.search.read);
        read.extend_from_slice(&self.options.sections.list_files);
        self.requests.versions.extend(read_patterns(&dynamic.version_scripts, read)?);
        self.requests.exported = read_patterns(dynamic.dynamic_lists.iter().chain(&dynamic.export_lists), read)?;
        if self.opened.is_empty() {
            bail!("no input files");
        }
        if cfg!(any(windows, target_os = "macos")) {
            self.check_case_of_names()?;
        }
        let (target, format) = self.requests.choose_target(self.target, self.options)?;
        if !replaces_default && !self.has_layout_as_input && self.options.default_script.is_none() {
            self.run_built_in_script(target)?;
        }
        Ok((target, format))
    }

    /// A rule's name for a file must be the command line's. Otherwise the file would be linked twice.
    fn check_case_of_names(&self) -> Result<()> {
        let mut by_lower_case = HashMap::new();
        for name in self.opened.iter().sorted() {
            if let Some(other) = by_lower_case.insert(name.to_string_lossy().to_lowercase(), name)
                && (self.opened_by_rule.contains(name) || self.opened_by_rule.contains(other))
            {
                bail!("the inputs {} and {} differ only in case; spell them alike", other.display(), name.display());
            }
        }
        Ok(())
    }

    fn add(&mut self, item: Item) -> Result<()> {
        self.pending.push(Pending::Ready(item));
        Ok(())
    }

    fn end_members(&mut self) -> Result<()> {
        if self.members.is_empty() {
            return Ok(());
        }
        let (archive, backend) = (Archive::of_files(std::mem::take(&mut self.members))?, self.backend);
        self.archives.push(OpenedArchive { name: b"--start-lib", data: &object::archive::MAGIC, archive, backend });
        self.add(Item::Archive(self.archives.len() - 1, Mode::default()))
    }

    fn map(&mut self, path: PathBuf) -> Result<(&'static Path, &'static [u8])> {
        let data = map_file(&path)?;
        Ok((self.note_opened(path.clone(), path, data), data))
    }

    /// The file at `path` goes by `name`, which is returned.
    fn note_opened(&mut self, name: PathBuf, path: PathBuf, data: &[u8]) -> &'static Path {
        self.input_bytes += match data.len() as u64 {
            size if self.backend.is_some() => size * tsugi_codegen::WORK_FOR_EACH_BYTE,
            // Most links use a small part of a library. A thin archive is far smaller than its members.
            size if data.starts_with(&object::archive::MAGIC) || is_shared_library(data) => size / 32,
            size if data.starts_with(&object::archive::THIN_MAGIC) => size * 8,
            size => size,
        };
        self.opened.insert(name.clone());
        self.search.read.push(path.clone());
        self.requests.linked.push(path);
        Box::leak(name.into_boxed_path())
    }

    /// A library for another machine is passed over, since toolchains put several builds on one search path.
    fn open_library(&mut self, name: &str, mode: Mode) -> Result<()> {
        self.search.add_system_folders(self.target);
        let mut error = self.search.not_found(&format!("library `-l{name}`"));
        let mut found = None;
        for (misses, path) in self.search.libraries(name, mode.is_static) {
            let Some(path) = self.options.lld.remapped(path) else { return Ok(()) };
            let mode = Mode { is_binary: false, is_searched: true, misses: misses as u16, ..mode };
            if let Some(&index) = self.archive_indexes.get(&path) {
                self.pending.push(Pending::Ready(Item::Archive(index, mode)));
                return Ok(());
            }
            let data = map_file(&path)?;
            match (identity_of(&path, data), self.target) {
                (Some(theirs), Some(target)) if !targets::may_join(theirs, target, self.options) => {
                    error = error.note(format!(
                        "{} is for {}, not {}",
                        path.display(),
                        targets::describe(theirs),
                        target.description
                    ));
                }
                _ => {
                    found = Some((path, data, mode));
                    break;
                }
            }
        }
        let (path, data, mode) = found.ok_or(error)?;
        let path = self.note_opened(path.clone(), path, data);
        self.classify(path, data, mode)
    }

    fn open(&mut self, path: PathBuf, mode: Mode) -> Result<()> {
        let Some(path) = self.options.lld.remapped(path) else { return Ok(()) };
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
            self.target = identity_of(path, data).and_then(targets::of_object);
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
        if !is_text(data) && mode.is_member {
            self.members.push((path, data));
            return Ok(());
        }
        if !is_text(data) {
            self.pending.push(Pending::Elf(path, data));
            return Ok(());
        }
        self.run_input_script(path, data, mode)
    }
}
