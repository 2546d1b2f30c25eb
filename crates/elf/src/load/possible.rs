//! The files that a link would have read, had it not failed first.
//!
//! A failed link removes its earlier output, unless that is an input. So this follows the command line and the scripts
//! as loading does, but past every error. In doubt it takes too many: each file that `-l` could mean, and, in a script
//! that cannot be parsed, each word that names a file. It lists a file in the ledger by opening it.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use hashbrown::HashSet;
use tsugi_base::diagnostics::Source;
use tsugi_base::files::{self, ledger};
use tsugi_base::text::is_text;
use tsugi_base::{Error, Result, archive};
use tsugi_script::{Command, FilePattern, Includes, Item, OutputSection};
use tsugi_sys::{Identity, reading};

use super::identify::{identity_of, is_shared_library};
use super::search::Search;
use crate::cpu::targets;
use crate::options::{Argument, Options};
use crate::target::Target;

/// Each word costs a search. Text with more is no script.
const MAX_WORDS: usize = 20_000;

#[derive(Default)]
pub struct Findings {
    pub target: Option<Target>,
    pub shared_libraries: Vec<PathBuf>,
    pub scripts_name_inputs: bool,
    /// A script has `OUTPUT`, or is missing and might have.
    pub scripts_may_name_output: bool,
    /// Something that might name more files cannot be read, or cannot be read twice.
    pub is_incomplete: bool,
}

struct Walk<'w> {
    search: Search<'w>,
    waiting: VecDeque<PathBuf>,
    /// Names and the scripts that have them. They are looked up once the scripts have extended the search path.
    names: Vec<(String, PathBuf)>,
    /// A script names other files from each folder that has a link to it.
    seen: HashSet<(Option<Identity>, Option<PathBuf>)>,
    word_count: usize,
    findings: Findings,
}

pub fn find(options: &Options) -> Findings {
    let target = options.emulation.as_deref().and_then(|name| targets::of_emulation(name).ok());
    let mut walk = Walk {
        search: Search::new(options),
        waiting: VecDeque::new(),
        names: Vec::new(),
        seen: HashSet::new(),
        word_count: 0,
        findings: Findings { target, ..Findings::default() },
    };
    for argument in &options.arguments {
        match argument {
            Argument::Script(name, _) => walk.script_named(name),
            Argument::File(path, mode) if mode.is_binary => ledger::add_input(path),
            Argument::File(path, _) | Argument::JustSymbols(path) => walk.waiting.push_back(path.clone()),
            Argument::Library(name, _) => walk.names.push((format!("-l{name}"), PathBuf::new())),
            _ => {}
        }
    }
    options.default_script.iter().for_each(|name| walk.script_named(name));
    walk.run();
    walk.findings
}

/// Version scripts and lists of symbols are looked for as scripts are. From here on they go by the paths found.
pub fn locate_lists(options: &mut Options) {
    let dynamic = &options.dynamic;
    let lists = [&dynamic.version_scripts, &dynamic.dynamic_lists, &dynamic.export_lists];
    let locate = |name: &PathBuf| Search::new(options).file(name).unwrap_or_else(|| name.clone());
    let found = lists.map(|names| names.iter().map(locate).collect());
    let dynamic = &mut options.dynamic;
    [dynamic.version_scripts, dynamic.dynamic_lists, dynamic.export_lists] = found;
}

/// Where `--default-script` is found, if it is.
pub fn default_script(options: &Options) -> Option<PathBuf> {
    options.default_script.as_ref().and_then(|name| Search::new(options).file(name))
}

impl Walk<'_> {
    fn run(&mut self) {
        while !(self.waiting.is_empty() && self.names.is_empty()) {
            while let Some(path) = self.waiting.pop_front() {
                self.visit(path);
            }
            self.search.add_system_folders(self.findings.target);
            for (name, script) in std::mem::take(&mut self.names) {
                if let Some(library) = name.strip_prefix("-l") {
                    self.waiting.extend(self.search.libraries(library, false).map(|(_, path)| path));
                    continue;
                }
                let name = Path::new(&name);
                self.waiting
                    .extend(self.search.file(name).into_iter().chain(self.search.file_for_script(name, &script)));
            }
        }
    }

    fn script_named(&mut self, name: &Path) {
        let found = self.search.file(name);
        self.findings.scripts_may_name_output |= found.is_none();
        self.visit(found.unwrap_or_else(|| name.to_owned()));
    }

    fn visit(&mut self, path: PathBuf) {
        let real = reading::real_path(&path).into_owned();
        if !real.is_file() {
            self.findings.is_incomplete |= real.exists() && !real.is_dir();
            return ledger::add_input(&path);
        }
        if !self.seen.insert((Identity::of(&real), real.with_file_name(".").canonicalize().ok())) {
            return;
        }
        let Ok(data) = files::map(&path) else {
            self.findings.is_incomplete = true;
            return;
        };
        let machine = || identity_of(&path, &data).and_then(targets::of_object);
        self.findings.target = self.findings.target.or_else(machine);
        if archive::is_archive(&data) {
            self.findings.is_incomplete |= archive::add_thin_members(&path, &data).is_err();
        } else if is_shared_library(&data) {
            self.findings.shared_libraries.push(path);
        } else if is_text(&data) {
            self.read_script(path);
        }
    }

    fn read_script(&mut self, path: PathBuf) {
        let Ok(source) = self.search.read_script(path.clone()) else {
            self.findings.is_incomplete = true;
            return;
        };
        let text = source.text.clone();
        match tsugi_script::parse(source, &mut RegularFiles(&mut self.search)) {
            Ok(commands) => commands.iter().for_each(|command| self.follow(command, &path)),
            Err(_) => self.guess(&text, &path),
        }
    }

    fn follow(&mut self, command: &Command, script: &Path) {
        let names: Vec<&str> = match command {
            Command::Input { files, .. } => files.iter().map(|file| &*file.name.text).collect(),
            Command::Startup(name) => vec![&name.text],
            Command::Section(section) => named_by_rules(section).collect(),
            Command::Overlay(overlay) => overlay.sections.iter().flat_map(named_by_rules).collect(),
            _ => Vec::new(),
        };
        self.findings.scripts_may_name_output |= matches!(command, Command::Output(_));
        self.findings.scripts_name_inputs |= !names.is_empty();
        self.names.extend(names.into_iter().map(|name| (name.to_owned(), script.to_owned())));
    }

    fn guess(&mut self, text: &str, script: &Path) {
        let text = text.replace("/*", " ").replace("*/", " ");
        let is_gap = |letter: char| letter.is_whitespace() || "(){},;\"".contains(letter);
        let quoted = text.lines().flat_map(|line| line.split('"').skip(1).step_by(2));
        let words: HashSet<&str> = text.split(is_gap).chain(quoted).filter(|word| !word.is_empty()).collect();
        self.word_count += words.len();
        if self.word_count > MAX_WORDS {
            self.findings.is_incomplete = true;
            return;
        }
        for rest in text.split("SEARCH_DIR").skip(1) {
            let folder = rest.split(')').next().unwrap_or_default();
            self.search.add_search_dir(folder.trim_matches(is_gap));
        }
        self.findings.scripts_may_name_output |= words.contains("OUTPUT");
        self.findings.scripts_name_inputs |= ["INPUT", "GROUP", "STARTUP"].iter().any(|word| words.contains(word));
        self.names.extend(words.into_iter().map(|word| (word.to_owned(), script.to_owned())));
    }
}

fn named_by_rules(section: &OutputSection) -> impl Iterator<Item = &str> {
    section.items.iter().filter_map(|item| {
        let Item::Inputs(rule) = item else { return None };
        let FilePattern::Name(pattern) = &rule.file else { return None };
        pattern.is_literal().then(|| pattern.text())
    })
}

/// A pipe that loading has emptied would wait for ever.
struct RegularFiles<'r, 's>(&'r mut Search<'s>);

impl Includes for RegularFiles<'_, '_> {
    fn add_search_dir(&mut self, folder: &str) {
        self.0.add_search_dir(folder);
    }

    fn read(&mut self, name: &str) -> Result<Source> {
        match self.0.file(Path::new(name)).filter(|path| reading::is_file(path)) {
            Some(path) => self.0.read_script(path),
            None => Err(Error::default()),
        }
    }
}
