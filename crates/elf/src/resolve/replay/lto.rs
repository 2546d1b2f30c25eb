//! Link-time optimisation, as the end of the replay.
//!
//! A file of intermediate code is claimed when it is linked, and resolves as a list of symbols. Then the plugin's
//! objects replace its definitions, and archives are searched again for the calls that code generation added.

use std::path::Path;

use bstr::ByteSlice;
use hashbrown::HashSet;
use tsugi_base::demangle::demangle;
use tsugi_base::{Diagnostic, Diagnostics, Id, IdVec, Result};
use tsugi_layout::{FileId, InputFile, Matcher, Program};
use tsugi_lto::{Compiler, Ir, Job, OutputKind as PluginOutput, Source, SymbolKind, Unit};

use super::order::Order;
use super::redirected::{Redirected, check_divisible};
use super::{Replay, verdicts};
use crate::format::{Object, SymbolPlace, ir};
use crate::inputs::{Event, State, SymbolId, without_default_version};
use crate::load::{Item, Requests};
use crate::options::{Options, OutputKind};
use crate::resolve::libraries::Prepared;

/// What a link tells the resolver, in case it meets intermediate code.
pub struct Settings<'s> {
    pub job: Job<'s>,
    pub matcher: &'s Matcher,
    pub requests: &'s Requests,
}

/// Files that were compiled together, and the objects that they became.
pub struct Compiled {
    pub sources: Vec<FileId>,
    pub objects: Vec<FileId>,
    /// The global definitions of the sources that won.
    pub definitions: Vec<(SymbolId, FileId)>,
}

/// A unit that is still claiming files.
pub(super) struct Open<'s> {
    unit: Unit<'s>,
    compiler: Compiler,
    /// The file patterns that its files match, if they matter and are not those that any generated object matches.
    class: Option<Vec<usize>>,
    /// The names that each of its files defines, and that the link redirects.
    redirected: Vec<&'static [u8]>,
    pub files: Vec<ClaimedFile>,
}

pub(super) struct ClaimedFile {
    pub id: FileId,
    /// Whether the file has a definition for each symbol, even one that is lost with its COMDAT group.
    pub defines: Vec<bool>,
}

pub(super) struct Progress<'s> {
    pub settings: &'s Settings<'s>,
    pub open: Vec<Open<'s>>,
    /// The bitcode on the command line that needs the latest plugin.
    newest: Option<(InputFile<'static>, Ir<'static>)>,
    redirected: Redirected,
    is_late: bool,
    has_failed: bool,
}

impl<'s> Progress<'s> {
    pub fn new(settings: &'s Settings<'s>, items: &[Item], redirected: Redirected) -> Self {
        let newest = items.iter().filter_map(|item| match item {
            Item::Object(object) => Some((object.origin, object.ir.filter(|_| is_compiled(settings, object))?)),
            _ => None,
        });
        let newest = newest.max_by_key(|(_, ir)| ir.llvm_version());
        Self { settings, open: Vec::new(), newest, redirected, is_late: false, has_failed: false }
    }

    pub fn is_expected(&self) -> bool {
        self.newest.is_some()
    }
}

pub(super) fn is_compiled(settings: &Settings<'_>, object: &Object) -> bool {
    object.ir.is_some_and(|ir| ir::is_slim(object) || settings.job.options.compiles_fat_objects(ir.compiler))
}

impl Replay<'_> {
    /// Gives the file to a plugin, and returns what stands in for it.
    #[cold]
    pub(super) fn claim(&mut self, object: &Object, ir: Ir<'static>) -> Option<Prepared> {
        if self.lto.has_failed {
            return None;
        }
        let claimed = self.claim_in_unit(object, ir);
        self.lto.has_failed = claimed.is_err();
        let (unit, mut symbols) = claimed.map_err(|error| self.diagnostics.report_all(error.0)).ok()?;
        let id = FileId::new(self.resolved.files.len());
        let defines = symbols.iter().map(|symbol| symbol.is_defined()).collect();
        self.lto.open[unit].files.push(ClaimedFile { id, defines });
        let groups = HashSet::<_>::from_iter(symbols.iter().filter_map(|symbol| symbol.comdat.as_ref())).len() as u32;
        self.note(Event::Claimed { groups });
        for symbol in symbols.iter_mut().filter(|symbol| symbol.is_defined()) {
            let Some(key) = &symbol.comdat else { continue };
            let name = self.resolved.symbols.intern(key);
            if self.owner_of_group(name, (id, 0)).0 != id {
                symbol.kind = SymbolKind::Undefined;
            }
        }
        let object = ir::stand_in(self.target.variant, object.origin, ir, &symbols);
        let known = |(index, _)| self.resolved.symbols.names.find(without_default_version(object.name_of(index)));
        Some(Prepared { globals: object.globals().map(known).collect(), object })
    }

    fn claim_in_unit(&mut self, object: &Object, ir: Ir<'static>) -> Result<(usize, Vec<tsugi_lto::Symbol>)> {
        let Settings { job, matcher, .. } = self.lto.settings;
        let (path, offset) = self.dependent.locate(ir.bytes).unwrap_or_else(|| self.libraries.locate(object, ir.bytes));
        let source = Source { name: object.origin.to_string(), ir, path, offset };
        let class_of = |file| matcher.for_file(file).class().to_vec();
        let is_split = self.options.lto_matches_source_files && !job.options.stops_early();
        let anonymous = InputFile { name: b"/generated.o", archive: None };
        let class = is_split.then(|| class_of(object.origin)).filter(|class| *class != class_of(anonymous));
        if is_split {
            check_divisible(ir, &source.name, "--lto-match-source-files")?;
        }
        let redirected =
            if job.options.stops_early() { Vec::new() } else { self.lto.redirected.defined_in(ir, &source.name)? };
        let open = &mut self.lto.open;
        let suits =
            |unit: &Open<'_>| unit.compiler == ir.compiler && unit.class == class && unit.redirected == redirected;
        let position = open.iter().position(suits).unwrap_or(open.len());
        if position == open.len() {
            let is_newer = |other: &Ir<'_>| other.compiler == ir.compiler && other.llvm_version() > ir.llvm_version();
            let newest = self.lto.newest.filter(|(_, other)| is_newer(other));
            let (origin, newest) = newest.unwrap_or((object.origin, ir));
            let is_main = class.is_none() && redirected.is_empty() && !self.lto.is_late;
            let unit = Unit::start(job, &origin.to_string(), newest, is_main)?;
            open.push(Open { unit, compiler: ir.compiler, class, redirected, files: Vec::new() });
        }
        Ok((position, open[position].unit.claim(&source)?))
    }

    /// Compiles what has been claimed. That may need archive members which are intermediate code too, so it repeats.
    pub(super) fn optimise(&mut self, roots: &[&str], program: &Program) -> Result<()> {
        let mut order = Order::new(&self.resolved.files, self.lto.open[0].files[0].id);
        while !self.lto.open.is_empty() {
            self.report_duplicates_in_ir();
            self.diagnostics.check()?;
            self.check_division()?;
            let verdicts = verdicts::decide(self, roots, program);
            let mut generated = Vec::new();
            for (open, verdicts) in std::mem::take(&mut self.lto.open).into_iter().zip(verdicts) {
                let sources: Vec<FileId> = open.files.iter().map(|file| file.id).collect();
                generated.push((sources, open.redirected, open.unit.compile(verdicts)?));
            }
            if self.lto.settings.job.options.stops_early() {
                self.resolved.is_finished = true;
                return Ok(());
            }
            let won: Vec<_> = generated.iter().map(|(sources, ..)| self.withdraw(sources)).collect();
            let withdrawn: Vec<SymbolId> = won.iter().flatten().map(|&(name, _)| name).collect();
            let earlier_files = self.resolved.files.len();
            for ((sources, redirected, objects), definitions) in generated.into_iter().zip(won) {
                let objects = self.add_generated(objects, &redirected)?;
                order.add_generated(&self.resolved.files, sources[0], &objects);
                self.resolved.compiled.push(Compiled { sources, objects, definitions });
            }
            self.count_again(&withdrawn, earlier_files);
            self.lto.is_late = true;
            self.search_again(&mut order);
        }
        self.forget_references_of_ir();
        order.apply(&mut self.resolved);
        Ok(())
    }

    fn check_division(&self) -> Result<()> {
        let units = || self.lto.open.iter().filter(|open| open.compiler == Compiler::Llvm);
        let Some(name) = units().find_map(|open| open.redirected.first()).filter(|_| units().count() > 1) else {
            return Ok(());
        };
        let cause = format!("wrapping or assigning `{}`", demangle(name));
        units().flat_map(|open| &open.files).try_for_each(|file| {
            let object = &self.resolved.files[file.id].object;
            object.ir.map_or(Ok(()), |ir| check_divisible(ir, &object.origin.to_string(), &cause))
        })
    }

    /// A plugin would merge the two definitions, or complain in its own words.
    fn report_duplicates_in_ir(&self) {
        let files = &self.resolved.files;
        let is_claimed = |file: FileId| self.lto.open.iter().any(|open| open.files.iter().any(|own| own.id == file));
        for duplicate in self.resolved.duplicates.iter().filter(|it| it.definitions.iter().any(|it| is_claimed(it.0))) {
            let name = demangle(self.resolved.symbols.names.text(duplicate.symbol));
            let places = duplicate.definitions.map(|(file, _)| format!("defined in {}", files[file].object.origin));
            let error = Diagnostic::error(format!("duplicate symbol `{name}`"));
            self.diagnostics.report(places.into_iter().fold(error, Diagnostic::note));
        }
    }

    /// Takes back the definitions and groups of compiled files, and returns the definitions that had won.
    /// The files stay, empty, so that messages and reports can name them.
    fn withdraw(&mut self, sources: &[FileId]) -> Vec<(SymbolId, FileId)> {
        let mut withdrawn = Vec::new();
        for &id in sources {
            let file = &mut self.resolved.files[id];
            let is_excluded = self.options.dynamic.excludes(file.object.origin);
            for name in std::mem::take(&mut file.globals) {
                let resolution = &mut self.resolved.symbols.resolutions[name];
                if resolution.file == Some(id) && resolution.is_defined_by_file() {
                    (resolution.file, resolution.state) = (None, State::Unseen);
                    if is_excluded {
                        resolution.visibility = object::elf::STV_HIDDEN.0;
                    }
                    withdrawn.push((name, id));
                }
            }
            (file.object.first_global, file.is_just_symbols) = (file.object.symbol_count(), true);
        }
        let files = &self.resolved.files;
        for owner in self.group_owners.iter_mut() {
            owner.take_if(|(file, _)| files[*file].is_compiled());
        }
        withdrawn
    }

    /// `--wrap` spares a file's uses of what it defines, so it spares `own` even where the compiler dropped the definition.
    fn add_generated(&mut self, objects: Vec<tsugi_lto::Generated>, own: &[&[u8]]) -> Result<Vec<FileId>> {
        let own = own.iter().filter_map(|name| self.resolved.symbols.names.find(name));
        let spared: Vec<_> = own.filter_map(|name| self.wrapped.remove_entry(&name)).collect();
        let first = self.resolved.files.len();
        for generated in objects {
            let object =
                Object::parse(InputFile { name: generated.name.leak(), archive: None }, generated.bytes.leak())?;
            if object.ir.is_some() && ir::is_slim(&object) && !self.options.sections.is_relocatable {
                return Err(
                    object.error("the plugin gave intermediate code again, which only a relocatable link can take")
                );
            }
            let known = |(index, _)| self.resolved.symbols.names.find(without_default_version(object.name_of(index)));
            self.add_object(Prepared { globals: object.globals().map(known).collect(), object }, None, false);
        }
        self.wrapped.extend(spared);
        Ok((first..self.resolved.files.len()).map(FileId::new).collect())
    }

    /// Those of `names` that have no definition now get what the first `file_count` files say about them.
    fn count_again(&mut self, names: &[SymbolId], file_count: usize) {
        let resolutions = &self.resolved.symbols.resolutions;
        let mut is_open = IdVec::filled(false, resolutions.len());
        names.iter().for_each(|&name| is_open[name] = !resolutions[name].is_defined_by_file());
        for id in (0..file_count).map(FileId::new) {
            let file = &self.resolved.files[id];
            let is_lost = |section| {
                let mut groups = file.lost_groups.iter().map(|&(group, ..)| &file.object.groups[group as usize]);
                groups.any(|group| group.members().any(|member| member == section))
            };
            let mentions = file.object.globals().zip(&file.globals).filter(|(_, name)| is_open[**name]);
            let mentions = mentions.map(|((index, mut symbol), &name)| {
                if matches!(symbol.place, SymbolPlace::Section(section) if is_lost(section)) {
                    symbol.place = SymbolPlace::Undefined;
                }
                (name, index, symbol)
            });
            let mentions: Vec<_> =
                mentions.filter(|it| !(file.is_just_symbols && it.2.place == SymbolPlace::Undefined)).collect();
            // The object is needed only to name the file.
            let named = Object::empty(file.object.origin);
            mentions.iter().for_each(|(name, index, symbol)| self.add_symbol(*name, id, *index, symbol, &named));
        }
        let symbols = &mut self.resolved.symbols;
        symbols.commons.retain(|&name, _| symbols.resolutions[name].state == State::Common);
    }

    /// A reference that was optimised away no longer needs a definition.
    fn forget_references_of_ir(&mut self) {
        let (files, resolutions) = (&self.resolved.files, &mut self.resolved.symbols.resolutions);
        let is_compiled = |file: FileId| files[file].is_compiled();
        let names: Vec<SymbolId> =
            resolutions.ids().filter(|&name| resolutions[name].file.is_some_and(is_compiled)).collect();
        names.iter().for_each(|&name| (resolutions[name].file, resolutions[name].state) = (None, State::Unseen));
        self.count_again(&names, files.len());
    }
}

impl super::Libraries<'_> {
    /// The file that holds these bytes of an object, and their offset in it.
    fn locate(&self, object: &Object, bytes: &[u8]) -> (std::path::PathBuf, u64) {
        if let Some((path, offset)) = self.archives.iter().find_map(|opened| opened.archive.locate(bytes)) {
            return (path.to_owned(), offset);
        }
        let is_inside = object.file.as_ptr_range().contains(&bytes.as_ptr());
        let offset = if is_inside { bytes.as_ptr().addr() - object.file.as_ptr().addr() } else { 0 };
        (object.origin.name.to_path_lossy().into(), offset as u64)
    }
}

pub fn job<'j>(options: &'j Options, output: &'j Path, diagnostics: &'j Diagnostics) -> Job<'j> {
    let output_kind = match options.dynamic.kind {
        _ if options.sections.is_relocatable => PluginOutput::Relocatable,
        OutputKind::Executable => PluginOutput::Executable,
        OutputKind::MovableExecutable => PluginOutput::MovableExecutable,
        OutputKind::SharedLibrary => PluginOutput::SharedLibrary,
    };
    let (wrapped, threads) = (options.wrapped.clone(), options.threads);
    Job { options: &options.lto, output, output_kind, wrapped, threads, diagnostics }
}
