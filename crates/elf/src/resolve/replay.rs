//! Goes through the inputs in order, as GNU ld does: an archive is searched where it stands, and only there.

mod lto;
mod order;
mod verdicts;

use hashbrown::HashMap;
use object::elf;
use rayon::prelude::*;
use tsugi_base::demangle::demangle;
use tsugi_base::shares::filled;
use tsugi_base::{Diagnostic, Diagnostics, Id, IdVec, Result, bail};
use tsugi_layout::{FileId, InputFile, Layout, ObjectSymbol, Objects, SectionId, Switch};

pub use self::lto::{Compiled, Settings as LtoSettings};
use self::order::{Group, Mention};
use super::libraries::{Index, Libraries, Listing, MemberId, Prepared};
use super::names::without_default_version;
use super::{File, Files, Names, Reach, Resolution, State, SymbolId, Symbols};
use crate::input::{Item, Object, OpenedArchive, Symbol, SymbolPlace};
use crate::options::Options;
use crate::target::{self, Target};

/// An item whose object has been given its ids.
enum Step {
    Object(Box<Prepared>, bool),
    Other(Item),
}

/// Two definitions of one name. The first is kept.
pub struct Duplicate {
    pub symbol: SymbolId,
    pub definitions: [(FileId, u32); 2],
}

pub struct Resolved {
    pub files: Files,
    pub symbols: Symbols,
    pub duplicates: Vec<Duplicate>,
    pub compiled: Vec<Compiled>,
    /// A plugin has written all that was asked for, such as ThinLTO's indexes.
    pub is_finished: bool,
}

struct Replay<'r> {
    target: Target,
    options: &'r Options,
    diagnostics: &'r Diagnostics,
    libraries: &'r Libraries<'r>,
    indexes: Vec<Index>,
    is_linked: IdVec<MemberId, bool>,
    /// The members that were passed over because a name of theirs had a weak definition.
    outranked: Index,
    /// The file and group that own each COMDAT name.
    group_owners: IdVec<SymbolId, Option<(FileId, u32)>>,
    wrapped: HashMap<SymbolId, SymbolId>,
    /// How many names have become needed. A search is repeated only while this grows.
    needs: usize,
    mentions: Vec<Mention>,
    groups: Vec<Group>,
    lto: lto::Progress<'r>,
    resolved: Resolved,
}

/// `roots` are the names that are needed from the start.
pub fn resolve(
    target: Target,
    (items, archives): (Vec<Item>, &[OpenedArchive]),
    roots: &[&str],
    layout: &mut Layout,
    settings: &LtoSettings<'_>,
    options: &Options,
    diagnostics: &Diagnostics,
) -> Result<Resolved> {
    let lto = lto::Progress::new(settings, &items);
    let expects_ir = lto.is_expected();
    let mut is_whole = vec![false; archives.len()];
    for item in &items {
        if let Item::Archive(index, mode) = item {
            is_whole[*index] |= mode.whole_archive;
        }
    }
    let listings: Vec<Result<Listing>> = archives
        .par_iter()
        .zip(&is_whole)
        .map(|(opened, &is_whole)| Listing::new(opened, is_whole, expects_ir))
        .collect();
    let listings = diagnostics.gather(listings)?;
    let names = intern_names(&items, &listings);
    let (known, listed) = (names.known, listings.iter().map(|listing| listing.names.len()).sum::<usize>());
    let (mut object_ids, archive_ids) = known.ids.split_at(known.ids.len() - listed);
    let (mut libraries, indexes) = Libraries::new(archives, listings, known, archive_ids, names.count());
    let mut prepare = |object: Object, is_just_symbols| {
        let ids = object_ids.split_off(..(object.symbol_count() - object.first_global) as usize).unwrap_or_default();
        if !archives.is_empty() {
            object
                .globals()
                .zip(ids)
                .filter(|((_, symbol), _)| symbol.place != SymbolPlace::Undefined)
                .for_each(|(_, &id)| libraries.note_defined(id));
        }
        Step::Object(Box::new(Prepared { object, globals: ids.iter().copied().map(Some).collect() }), is_just_symbols)
    };
    let step = |item| match item {
        Item::Object(object) => prepare(*object, false),
        Item::JustSymbols(object) => prepare(*object, true),
        other => Step::Other(other),
    };
    let steps: Vec<Step> = items.into_iter().map(step).collect();
    let symbols = Symbols {
        resolutions: filled(Resolution::default(), names.count()).into(),
        names,
        shared: Default::default(),
        commons: HashMap::new(),
        passed_over: HashMap::new(),
        hidden_handlers: Vec::new(),
    };
    let mut replay = Replay {
        target,
        options,
        diagnostics,
        libraries: &libraries,
        indexes,
        outranked: Vec::new(),
        is_linked: IdVec::filled(false, libraries.member_count()),
        group_owners: filled(None, symbols.resolutions.len()).into(),
        wrapped: HashMap::new(),
        needs: 0,
        mentions: Vec::new(),
        groups: Vec::new(),
        lto,
        resolved: Resolved {
            files: Files::default(),
            symbols,
            duplicates: Vec::new(),
            compiled: Vec::new(),
            is_finished: false,
        },
    };
    rayon::in_place_scope(|scope| {
        if rayon::current_num_threads() > 1 && !archives.is_empty() {
            for step in &steps {
                match step {
                    Step::Object(prepared, _) => libraries.look_ahead(prepared, scope),
                    Step::Other(Item::Archive(index, mode)) if mode.whole_archive => {
                        libraries.ranges[*index]
                            .clone()
                            .for_each(|member| libraries.parse_ahead(MemberId::new(member), scope));
                    }
                    Step::Other(_) => {}
                }
            }
        }
        replay.run(steps, roots, layout)
    })?;
    diagnostics.check()?;
    let Replay { mut resolved, outranked, .. } = { replay };
    let undefined =
        resolved.symbols.resolutions.entries().filter(|(_, resolution)| resolution.state == State::Undefined);
    resolved.symbols.passed_over =
        undefined.filter_map(|(id, _)| Some((id, libraries.archive_defining(id)?))).collect();
    resolved.symbols.hidden_handlers = libraries.hidden_handlers(&outranked, &resolved.symbols);
    // Freeing the members that were parsed in vain would only cost time.
    std::mem::forget(libraries);
    Ok(resolved)
}

/// Interns the names of the objects, then those of the archives.
fn intern_names(items: &[Item], listings: &[Listing]) -> Names {
    let names_of = |item: &Item| -> Vec<&'static [u8]> {
        let (Item::Object(object) | Item::JustSymbols(object)) = item else { return Vec::new() };
        object.globals().map(|(_, symbol)| without_default_version(object.symbol_name(&symbol))).collect()
    };
    let of_objects: Vec<Vec<&'static [u8]>> = items.par_iter().map(names_of).collect();
    let lists: Vec<&[&'static [u8]]> =
        of_objects.iter().chain(listings.iter().map(|listing| &listing.names)).map(Vec::as_slice).collect();
    Names::new(&lists)
}

impl Replay<'_> {
    fn run(&mut self, steps: Vec<Step>, roots: &[&str], layout: &mut Layout) -> Result<()> {
        let own = Object::empty(InputFile { name: b"linker stubs", archive: None });
        self.resolved.files.push(File {
            object: own,
            globals: Vec::new(),
            lost_groups: Vec::new(),
            pulled_by: None,
            is_just_symbols: false,
            loaded_as: FileId::new(0),
        });
        for name in &self.options.wrapped {
            let [plain, wrapper, real] = ["", "__wrap_", "__real_"]
                .map(|prefix| self.resolved.symbols.intern(format!("{prefix}{name}").as_bytes()));
            self.wrapped.extend([(plain, wrapper), (real, plain)]);
        }
        roots.iter().for_each(|name| self.need_name(name));
        // The first mention in each open group, and how many names were needed when it opened.
        let mut groups: Vec<(usize, usize)> = Vec::new();
        let (ignores_order, mut deferred) = (layout.program.dialect.has(Switch::ArchiveOrder), Vec::new());
        for step in steps {
            match step {
                Step::Object(prepared, is_just_symbols) => self.add_file(*prepared, None, is_just_symbols),
                Step::Other(Item::Archive(archive, mode)) if mode.whole_archive => {
                    self.libraries.ranges[archive]
                        .clone()
                        .for_each(|member| self.add_member(MemberId::new(member), None));
                }
                Step::Other(Item::Archive(archive, _)) => {
                    self.mentions.push(Mention { archive, files_before: self.resolved.files.len(), last_member: None });
                    self.search_at(self.mentions.len() - 1);
                }
                Step::Other(Item::Shared(library)) => {
                    self.check_kind(&library.object, true)?;
                    self.needs += 1;
                    self.resolved.symbols.add_library(*library);
                }
                Step::Other(Item::Assignments(range)) if ignores_order => deferred.push(range),
                Step::Other(Item::Assignments(range)) => self.run_assignments(range, layout)?,
                Step::Other(Item::GroupStart) => groups.push((self.mentions.len(), self.needs)),
                Step::Other(_) => {
                    let Some(group) = groups.pop() else { bail!("--end-group has no --start-group before it") };
                    self.search_group(group);
                }
            }
        }
        while let Some(group) = groups.pop() {
            self.diagnostics
                .report(Diagnostic::warning("--start-group has no --end-group; the group ends with the command line"));
            self.search_group(group);
        }
        if ignores_order {
            self.search_everything(&deferred, layout)?;
        }
        if !self.lto.open.is_empty() {
            // The optimiser must keep what the libraries' own libraries use.
            crate::dynamic::read_dependencies(&mut self.resolved.symbols, self.target, self.options);
            self.optimise(roots, &layout.program)?;
        }
        self.resolved.symbols.finish_libraries();
        Ok(())
    }

    fn need_name(&mut self, name: &str) {
        let id = self.resolved.symbols.intern(name.as_bytes());
        let resolution = &mut self.resolved.symbols.resolutions[id];
        if resolution.state == State::Unseen {
            resolution.state = State::Undefined;
            self.needs += 1;
        }
    }

    fn run_assignments(&mut self, range: std::ops::Range<usize>, layout: &mut Layout) -> Result<()> {
        layout.assign_while_loading(range.clone(), &mut self.resolved)?;
        for assignment in &layout.program.assignments.as_slice()[range] {
            if layout.state.script_symbol(&assignment.target.text).is_some() {
                let id = self.resolved.symbols.intern(assignment.target.text.as_bytes());
                self.resolved.symbols.resolutions[id].is_scripted = true;
            }
            assignment.value.walk(&mut |part| {
                if let tsugi_script::Term::Symbol(name) = &part.term
                    && layout.state.is_wanted(name)
                {
                    self.need_name(name);
                }
            });
        }
        Ok(())
    }

    /// Lets every archive serve what is still undefined, and only then the scripts, which may need more in turn.
    fn search_everything(&mut self, assignments: &[std::ops::Range<usize>], layout: &mut Layout) -> Result<()> {
        let mut needs = None;
        while needs != Some(self.needs) {
            self.search_group((0, usize::MAX));
            needs = Some(self.needs);
            assignments.iter().try_for_each(|range| self.run_assignments(range.clone(), layout))?;
        }
        Ok(())
    }

    fn search_group(&mut self, (first, mut needs): (usize, usize)) {
        let mentions = first..self.mentions.len();
        while needs != self.needs {
            needs = self.needs;
            mentions.clone().for_each(|mention| self.search(self.mentions[mention].archive));
        }
        self.groups.retain(|inner| inner.mentions.start < first);
        self.groups.push(Group { mentions, files_at_end: self.resolved.files.len() });
    }

    fn search_at(&mut self, mention: usize) {
        let earlier = self.resolved.files.len();
        self.search(self.mentions[mention].archive);
        if self.resolved.files.len() > earlier {
            self.mentions[mention].last_member = Some(FileId::new(self.resolved.files.len() - 1));
        }
    }

    /// Goes through the index, in its order, until a whole round brings no new need.
    fn search(&mut self, archive: usize) {
        let mut index = std::mem::take(&mut self.indexes[archive]);
        loop {
            let needs = self.needs;
            index.retain(|&(id, member)| {
                if self.is_linked[member] {
                    return false;
                }
                let resolution = self.resolved.symbols.resolutions[id];
                let is_needed = match resolution.state {
                    _ if resolution.is_scripted => return false,
                    State::Unseen | State::WeakUndefined if !resolution.reach.contains(Reach::REQUIRED) => return true,
                    State::Unseen | State::WeakUndefined | State::Undefined => {
                        !resolution.reach.contains(Reach::PROVIDED) || resolution.visibility != 0
                    }
                    State::Common => self.defines_data(member, id),
                    State::Weak => {
                        self.outranked.push((id, member));
                        false
                    }
                    State::Defined => false,
                };
                if is_needed {
                    self.add_member(member, Some((id, resolution.file)));
                }
                false
            });
            if needs == self.needs {
                break;
            }
        }
        self.indexes[archive] = index;
    }

    /// A common symbol gives way to a member that initialises it.
    fn defines_data(&self, member: MemberId, id: SymbolId) -> bool {
        let Ok(Prepared { object, globals }) = self.libraries.prepare(member) else { return false };
        if let Some(ir) = object.ir.filter(|_| lto::is_compiled(self.lto.settings, &object)) {
            let (names, wanted) = (ir.names(&object.origin).unwrap_or_default(), self.resolved.symbols.names.text(id));
            return names
                .iter()
                .any(|name| name.text == wanted && name.is_defined && !name.is_weak && !name.is_function);
        }
        object.globals().zip(globals).any(|((_, symbol), own)| {
            own == Some(id)
                && !symbol.is_weak()
                && symbol.kind != elf::STT_FUNC
                && !matches!(symbol.place, SymbolPlace::Undefined | SymbolPlace::Common)
        })
    }

    fn add_member(&mut self, member: MemberId, pulled_by: Option<(SymbolId, Option<FileId>)>) {
        if !std::mem::replace(&mut self.is_linked[member], true) {
            match self.libraries.take(member) {
                Ok(prepared) => self.add_file(prepared, pulled_by, false),
                Err(error) => self.diagnostics.report_all(error.0),
            }
        }
    }

    fn check_kind(&self, object: &Object, is_just_symbols: bool) -> Result<()> {
        if (object.machine, object.is_64) != (self.target.elf_machine(), self.target.is_64) {
            let (theirs, ours) = (target::describe(object.machine, object.is_64), self.target.description());
            return Err(object.error(format!("it is for {theirs}, but the link is for {ours}")));
        }
        match object.kind {
            elf::ET_REL if is_just_symbols && object.ir.is_some() => {
                Err(object.error("intermediate code has no addresses"))
            }
            elf::ET_REL => Ok(()),
            _ if is_just_symbols => Ok(()),
            elf::ET_DYN => Err(object.error("it is a shared library, which cannot be linked from an archive")),
            _ => Err(object.error("it is already linked; --just-symbols takes the addresses from such a file")),
        }
    }

    fn add_file(&mut self, prepared: Prepared, pulled_by: Option<(SymbolId, Option<FileId>)>, is_just_symbols: bool) {
        let object = &prepared.object;
        let prepared = match object.ir {
            Some(ir)
                if lto::is_compiled(self.lto.settings, object) && self.check_kind(object, is_just_symbols).is_ok() =>
            {
                self.claim(object, ir)
            }
            _ => Some(prepared),
        };
        prepared.into_iter().for_each(|prepared| self.add_object(prepared, pulled_by, is_just_symbols));
    }

    fn add_object(
        &mut self,
        Prepared { object, globals }: Prepared,
        pulled_by: Option<(SymbolId, Option<FileId>)>,
        is_just_symbols: bool,
    ) {
        if let Err(error) = self.check_kind(&object, is_just_symbols) {
            return self.diagnostics.report_all(error.0);
        }
        let id = FileId::new(self.resolved.files.len());
        let Symbols { names, resolutions, .. } = &mut self.resolved.symbols;
        let intern = |(known, index): (Option<SymbolId>, u32)| {
            known.unwrap_or_else(|| names.intern_unknown(without_default_version(object.name_of(index))))
        };
        let globals = globals.into_iter().zip(object.first_global..).map(intern).collect();
        resolutions.resize(names.count(), Resolution::default());
        let mut file = File { object, globals, lost_groups: Vec::new(), pulled_by, is_just_symbols, loaded_as: id };
        let is_lost = self.claim_groups(id, &mut file);
        for ((index, mut symbol), global) in file.object.globals().zip(&mut file.globals) {
            match symbol.place {
                SymbolPlace::Undefined if !self.wrapped.is_empty() => {
                    *global = self.wrapped.get(global).copied().unwrap_or(*global)
                }
                SymbolPlace::Section(section) if is_lost.get(section as usize) == Some(&true) => {
                    symbol.place = SymbolPlace::Undefined
                }
                _ => {}
            }
            if !(is_just_symbols && symbol.place == SymbolPlace::Undefined) {
                self.add_symbol(*global, (id, index), &symbol, &file.object);
            }
        }
        self.resolved.files.push(file);
    }

    /// Notes the COMDAT groups that an earlier file has, and returns a flag for each section that is lost with them.
    fn claim_groups(&mut self, id: FileId, file: &mut File) -> Vec<bool> {
        let mut is_lost = Vec::new();
        for (index, group) in (0..).zip(&file.object.groups) {
            let Some(signature) = group.signature else { continue };
            let name =
                file.global(signature).unwrap_or_else(|| self.resolved.symbols.intern(file.object.name_of(signature)));
            let (owner, owner_index) = self.owner_of_group(name, (id, index));
            if owner != id {
                file.lost_groups.push((index, owner, owner_index));
                is_lost.resize(file.object.section_count() as usize, false);
                group.members().for_each(|member| is_lost[member as usize] = true);
            }
        }
        is_lost
    }

    #[inline]
    fn owner_of_group(&mut self, name: SymbolId, candidate: (FileId, u32)) -> (FileId, u32) {
        if name.index() >= self.group_owners.len() {
            self.group_owners.resize(self.resolved.symbols.names.count(), None);
        }
        *self.group_owners[name].get_or_insert(candidate)
    }

    #[inline]
    fn add_symbol(&mut self, id: SymbolId, (file, index): (FileId, u32), symbol: &Symbol, object: &Object) {
        let resolution = &mut self.resolved.symbols.resolutions[id];
        // Zero is the default; of the others, the lower is the stricter.
        resolution.visibility =
            resolution.visibility.wrapping_sub(1).min(symbol.visibility().wrapping_sub(1)).wrapping_add(1);
        let state = match (symbol.place, symbol.is_weak()) {
            (SymbolPlace::Undefined, true) => State::WeakUndefined,
            (SymbolPlace::Undefined, false) => State::Undefined,
            (SymbolPlace::Common, _) => State::Common,
            (_, true) => State::Weak,
            (_, false) => State::Defined,
        };
        let old = *resolution;
        if state > old.state {
            (resolution.file, resolution.index, resolution.state) = (Some(file), index, state);
            self.needs += usize::from(matches!(state, State::Undefined | State::Common));
        }
        if state == State::Common || (state == State::Defined && old.state >= State::Common) {
            self.meet(id, old, (file, index), symbol, object);
        }
    }

    /// A common symbol, or a second definition.
    #[cold]
    fn meet(&mut self, id: SymbolId, old: Resolution, (file, index): (FileId, u32), symbol: &Symbol, object: &Object) {
        let Resolved { files, symbols, duplicates, .. } = &mut self.resolved;
        let earlier = old.file.filter(|_| old.state >= State::Common);
        let earlier_object = earlier.map(|earlier| files.get(earlier.index()).map_or(object, |file| &file.object));
        if let (Some(first), Some(first_object), State::Defined, false) =
            (earlier, earlier_object, old.state, symbol.place == SymbolPlace::Common)
        {
            let other = first_object.symbol(old.index);
            let is_same_constant =
                symbol.place == SymbolPlace::Absolute && (other.place, other.value) == (symbol.place, symbol.value);
            // `.symver name, name@@VERSION` leaves both spellings in the file. The one with the version counts.
            if first == file && (other.place, other.value) == (symbol.place, symbol.value) {
                if object.symbol_name(symbol).contains(&b'@') {
                    symbols.resolutions[id].index = index;
                }
            } else if !is_same_constant && !self.options.allows_multiple_definitions {
                duplicates.push(Duplicate { symbol: id, definitions: [(first, old.index), (file, index)] });
            }
            return;
        }
        if let Some(first) = earlier_object.filter(|_| self.options.warns_of_common) {
            let name = demangle(symbols.names.text(id));
            self.diagnostics.report(Diagnostic::warning(format!(
                "common symbol `{name}` is in both {} and {}",
                first.origin, object.origin
            )));
        }
        if symbols.resolutions[id].state != State::Common {
            symbols.commons.remove(&id);
            return;
        }
        // The file with the largest size gets to hold it.
        let (size, alignment) = symbols.commons.entry(id).or_insert((symbol.size, 1));
        if symbol.size > *size {
            (*size, symbols.resolutions[id].file, symbols.resolutions[id].index) = (symbol.size, Some(file), index);
        }
        *alignment = symbol.value.clamp(*alignment, 1 << 32).next_power_of_two();
    }
}

/// While files are being loaded, sections have no ids: only constants have values.
impl Objects for Resolved {
    fn symbol(&self, name: &str) -> ObjectSymbol {
        let resolution = self.symbols.find(name).map(|id| self.symbols.resolutions[id]).unwrap_or_default();
        match (resolution.state, resolution.file) {
            (State::Unseen, _) => ObjectSymbol::Unmentioned,
            (State::WeakUndefined | State::Undefined, _) | (_, None) => ObjectSymbol::Wanted,
            (_, Some(file)) => match self.files[file].object.symbol(resolution.index) {
                symbol if symbol.place == SymbolPlace::Absolute || self.files[file].is_just_symbols => {
                    ObjectSymbol::Absolute(symbol.value)
                }
                symbol => ObjectSymbol::InSection(SectionId::new(0), symbol.value),
            },
        }
    }
}
