//! Scripts as inputs: their layout goes to the program, and the files that they name are opened where they stand.

use std::ops::Range;
use std::path::{Path, PathBuf};

use tsugi_base::diagnostics::{Provenance, Source};
use tsugi_base::{Result, bail, text};
use tsugi_layout::{Dialect, Switch};
use tsugi_script::{Command, FilePattern, Item as ScriptItem, Name};

use super::{Item, Loader, Pending, wrap};
use crate::format::map_file;
use crate::load::default_script;
use crate::options::Mode;
use crate::target::Target;

/// How deep scripts that are given as inputs may name further ones.
const MAX_SCRIPT_DEPTH: usize = 16;

/// A script with `INSERT` adds to the default script, unless it goes on to include another file.
/// To lld, it must not go on to describe a section either; and one without `SECTIONS` only adds.
pub(super) fn only_adds(commands: &[Command], last_opened: &Path, dialect: Dialect) -> bool {
    let has_sections = commands.iter().any(|command| matches!(command, Command::Sections));
    let overwrites = |command: &Command| matches!(command, Command::Section(section) if section.overwrites);
    if !has_sections && (dialect.has(Switch::DefaultLayout) || commands.iter().any(overwrites)) {
        return true;
    }
    let (last_opened, mut includes_later) = (Provenance::File(last_opened.to_owned()), false);
    for command in commands.iter().rev() {
        let name = match command {
            Command::Insert { anchor, .. } => return !includes_later || anchor.place.source.provenance == last_opened,
            _ if overwrites(command) => continue,
            Command::Sections if dialect.has(Switch::DefaultLayout) => return false,
            Command::Section(_) if dialect.has(Switch::InsertPlace) => return false,
            Command::Section(section) => &section.name,
            Command::Assignment(assignment) => &assignment.target,
            Command::Region(region) => &region.name,
            _ => continue,
        };
        includes_later |= name.place.source.provenance == last_opened;
    }
    false
}

fn with_version(item: ScriptItem) -> Vec<ScriptItem> {
    match &item {
        ScriptItem::LinkerVersion(place) => {
            ScriptItem::for_text(concat!("Tsugi ", env!("CARGO_PKG_VERSION")).as_bytes(), place).collect()
        }
        _ => vec![item],
    }
}

impl Loader<'_> {
    /// A script that is given like an object or a library.
    pub(super) fn run_input_script(&mut self, path: &Path, data: &[u8], mode: Mode) -> Result<()> {
        if self.script_depth == MAX_SCRIPT_DEPTH {
            // One failure ends all the enclosing scripts, so a cycle is not explored along every path.
            bail!(
                "scripts name each other as inputs more than {MAX_SCRIPT_DEPTH} deep: does {} name itself?",
                path.display()
            );
        }
        let text = text::decode(path, data)?;
        let is_repeat = self.search.repeats.note(path, &text)?;
        let commands = tsugi_script::parse(text.into_source(path), &mut self.search)?;
        if is_repeat {
            let named = |command: &Command| if let Command::Input { files, .. } = command { files.len() } else { 0 };
            self.search.repeats.note_files(path, commands.iter().map(named).sum())?;
        }
        let (dialect, last_opened) = (self.options.dialect, self.search.read.last().map_or(path, PathBuf::as_path));
        self.has_layout_as_input |= dialect.has(Switch::DefaultLayout) && !only_adds(&commands, last_opened, dialect);
        self.script_depth += 1;
        let outcome = self.run_script(path, commands, mode);
        self.script_depth -= 1;
        outcome
    }

    pub(super) fn run_built_in_script(&mut self, target: Target) -> Result<()> {
        let has_libraries = self.pending.iter().any(|pending| matches!(pending, Pending::Shared(..)));
        let text = default_script::text(target, has_libraries, self.options);
        default_script::print(&text, target, self.options);
        let source = Source { name: "the default script".into(), provenance: Provenance::BuiltIn, text };
        let commands = tsugi_script::parse(source, &mut self.search)?;
        let overwrites = self.program.outputs.iter().any(|output| output.syntax.overwrites);
        let own_entry =
            self.requests.entry.clone().filter(|_| overwrites || self.options.dialect.has(Switch::DefaultLayout));
        self.run_script(Path::new(""), commands, Mode::default())?;
        self.requests.entry = own_entry.or(self.requests.entry.take());
        Ok(())
    }

    pub(super) fn parse_script_named(&mut self, name: &Path) -> Result<(PathBuf, Vec<Command>)> {
        let path =
            self.search.file(name).ok_or_else(|| self.search.not_found(&format!("the script {}", name.display())))?;
        let source = self.search.read_script(path.clone())?;
        Ok((path, tsugi_script::parse(source, &mut self.search)?))
    }

    pub(super) fn run_script(&mut self, script: &Path, commands: Vec<Command>, mut mode: Mode) -> Result<()> {
        // Within a script, only TARGET makes files raw data.
        mode.is_binary = false;
        for mut command in commands {
            wrap::apply(&mut command, &self.options.wrapped);
            if let (Command::Section(section), true) = (&mut command, self.options.lld.stores_version) {
                section.items = std::mem::take(&mut section.items).into_iter().flat_map(with_version).collect();
            }
            let sections = match &command {
                _ if self.options.dialect.has(Switch::NamedFiles) => &[],
                Command::Section(section) => std::slice::from_ref(&**section),
                Command::Overlay(overlay) => &overlay.sections[..],
                _ => &[],
            };
            sections.iter().try_for_each(|section| self.open_files_named_by_rules(&section.items, script))?;
            let first = self.program.assignments.len();
            match self.program.add(command)? {
                None => self.note_assignments(first..self.program.assignments.len()),
                Some(Command::Input { files, is_group }) => {
                    self.pending.extend(is_group.then_some(Pending::Ready(Item::GroupStart)));
                    for file in files {
                        self.open_for_script(
                            &file.name,
                            script,
                            Mode { as_needed: mode.as_needed || file.as_needed, is_scripted: true, ..mode },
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
                Some(Command::OutputFormat { default, big_endian, little_endian }) => {
                    let chosen =
                        self.options.is_big_endian.and_then(|is_big| if is_big { big_endian } else { little_endian });
                    self.requests.format.get_or_insert(chosen.unwrap_or(default));
                }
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
            let path = self.note_opened(name.to_owned(), path, data);
            self.opened_by_rule.insert(name.to_owned());
            self.classify(path, data, Mode::default())?;
        }
        Ok(())
    }
}
