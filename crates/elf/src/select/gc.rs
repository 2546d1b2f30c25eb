//! `--gc-sections`: finds the sections that can be reached from the roots.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::{HashMap, HashSet};
use object::elf;
use rayon::prelude::*;
use tsugi_base::{Diagnostic, Diagnostics};
use tsugi_base::{Id, IdVec};
use tsugi_layout::{FileId, Layout, Matcher, SectionId, Switch};
use tsugi_script::{Assignment, Term};
use tsugi_sys::prefetch;

use super::frames::Frames;
use crate::inputs::{Inputs, Live, Place, Role, State, SymbolId, SymbolKey, asked_about};
use crate::options::Options;
use crate::quirks::is_for_start_up;

/// A thread with more than this many sections to visit hands half of them to another.
const SHARE_ABOVE: usize = 128;

const BATCH: usize = 16;

/// What keeps what alive, besides relocations.
pub struct Graph<'g> {
    inputs: &'g Inputs,
    frames: &'g Frames,
    /// The one section that each global keeps.
    section_of: IdVec<SymbolId, Option<SectionId>>,
    /// The globals that keep other or several sections: those of scripts, and `__start_` and `__stop_` symbols.
    special: HashMap<SymbolId, Vec<SectionId>>,
    /// For each file, sorted pairs of a section and something that goes with it: its group, its unwind data.
    companions: IdVec<FileId, Vec<(SectionId, SectionId)>>,
}

/// `kept` holds the symbols that must stay. The inputs' matches come from `matcher`, and that from the layout's program.
pub fn live_sections(
    inputs: &Inputs,
    frames: &Frames,
    kept: &[SymbolId],
    layout: &Layout,
    matcher: &Matcher,
    options: &Options,
) -> Live {
    let matches = &inputs.matches;
    let mut live = if options.collects_garbage {
        let graph = Graph::new(inputs, frames, layout, options);
        graph.mark(graph.roots(kept, layout, options))
    } else {
        Live::filled(true, inputs.sections.len())
    };
    // What describes a section goes with it. `KEEP` holds it against a script's discarding, which is then an error.
    let (mut describers, mut gone) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    for id in inputs.describers() {
        match inputs.described_by(id) {
            None => gone.push(id),
            Some(_) if matches[id].is_kept && !layout.program.dialect.has(Switch::LinkOrder) => {}
            Some(described) if matcher.discards(matches[described], &layout.program) => gone.push(id),
            Some(described) if inputs.sections[described].has(elf::SHF_LINK_ORDER) => {
                describers.entry(described).or_default().push(id)
            }
            Some(_) => {}
        }
    }
    while let Some(id) = gone.pop() {
        live[id] = false;
        gone.extend(describers.remove(&id).unwrap_or_default());
    }
    live
}

/// To GNU ld, the section of a symbol that must stay is under `KEEP`. That shows only where it is empty: its output
/// section stays too.
pub fn keep_empty_roots(inputs: &mut Inputs, kept: &[SymbolId], options: &Options) {
    if !options.collects_garbage {
        return;
    }
    for &id in kept.iter().chain(&kept_as_exported(inputs, options)) {
        if let Some(section) = inputs.section_of(id).filter(|&section| inputs.sections[section].size == 0) {
            inputs.matches[section].is_kept = true;
        }
    }
}

/// What `--gc-keep-exported` adds to the symbols that must stay.
fn kept_as_exported(inputs: &Inputs, options: &Options) -> Vec<SymbolId> {
    let all = inputs.symbols.resolutions.entries().take_while(|_| options.keeps_exported);
    all.filter(|(_, resolution)| resolution.state >= State::Weak && !resolution.is_hidden()).map(|(id, _)| id).collect()
}

/// Older compilers do not tie a function's patchable entries to it. Nothing refers to them, so all would go in silence.
pub fn check_patchable_entries(inputs: &Inputs, live: &Live, diagnostics: &Diagnostics) {
    let is_lost = |&id: &SectionId| {
        let section = &inputs.sections[id];
        section.name == b"__patchable_function_entries"
            && !live[id]
            && !section.has(elf::SHF_LINK_ORDER)
            && !section.has(elf::SHF_GROUP)
    };
    for section in inputs.without_dot().filter(is_lost).map(|id| &inputs.sections[id]) {
        let file = inputs.origins[section.file];
        let error = Diagnostic::error(format!(
            "{file}: --gc-sections would remove `__patchable_function_entries`, which is tied to no function"
        ));
        diagnostics.report(error.note("KEEP it in the script, or use a compiler that gives it SHF_LINK_ORDER"));
    }
}

impl<'g> Graph<'g> {
    pub fn new(inputs: &'g Inputs, frames: &'g Frames, layout: &Layout, options: &Options) -> Self {
        let section = |place| if let Place::Section(id) = place { Some(id) } else { None };
        let section_of = inputs
            .definitions
            .par_iter()
            .with_min_len(4096)
            .map(|definition| section(definition.place))
            .collect::<Vec<_>>()
            .into();
        let mut graph = Self { inputs, frames, section_of, special: HashMap::new(), companions: IdVec::default() };
        if !options.collects_start_stop.unwrap_or(layout.program.dialect.has(Switch::StartStop)) {
            graph.add_bounds(layout);
        }
        graph.add_script_symbols(layout);
        graph.companions = (0..inputs.files.len())
            .into_par_iter()
            .map(|file| graph.companions_in(FileId::new(file)))
            .collect::<Vec<_>>()
            .into();
        graph
    }

    fn add_bounds(&mut self, layout: &Layout) {
        let symbols = &self.inputs.symbols;
        // After the layout, the bounds count as scripted too.
        // In a library, a bound keeps its sections even where the script provides it.
        let is_overriding = |own: &&Assignment| !(own.is_provided && self.inputs.linkage.is_shared_library);
        let written = layout.written_assignments().filter(is_overriding);
        let written: HashSet<SymbolId> = written.filter_map(|own| symbols.find(&own.target.text)).collect();
        for id in self.inputs.without_dot() {
            for prefix in [&b"__start_"[..], b"__stop_"] {
                let bound = symbols.names.find(&[prefix, self.inputs.sections[id].name].concat());
                if let Some(bound) =
                    bound.filter(|&bound| !symbols.resolutions[bound].is_defined_by_file() && !written.contains(&bound))
                {
                    self.special.entry(bound).or_default().push(id);
                }
            }
        }
    }

    /// A script's symbol keeps what its value is computed from.
    fn add_script_symbols(&mut self, layout: &Layout) {
        let kept_by = |name| {
            let (mut pending, mut seen, mut kept) = (vec![name], HashSet::new(), Vec::new());
            while let Some(name) = pending.pop() {
                // The second visit comes from `x = x + 1`, and means the object's definition.
                match layout.state.script_symbol(name).filter(|_| seen.insert(name)) {
                    Some(symbol) => pending.extend(symbol.reads.iter().map(String::as_str)),
                    None => self
                        .inputs
                        .symbols
                        .find(name)
                        .into_iter()
                        .for_each(|id| self.for_each_kept_by(id, &mut |section| kept.push(section))),
                }
            }
            kept
        };
        let scripted = layout
            .state
            .script_symbols()
            .filter_map(|(name, _)| Some((self.inputs.symbols.find(name)?, kept_by(name))));
        for (id, kept) in scripted.collect::<Vec<_>>() {
            self.section_of[id] = None;
            self.special.entry(id).or_insert(kept);
        }
    }

    fn companions_in(&self, file: FileId) -> Vec<(SectionId, SectionId)> {
        let (inputs, table) = (self.inputs, &self.inputs.tables[file]);
        let mut pairs = table.partners.clone();
        pairs.extend(table.unusual.iter().filter_map(|&id| Some((inputs.described_by(id)?, id))));
        for (code, symbol) in self.frames.references_in(file) {
            self.for_each_target(file, symbol, &mut |target| pairs.push((code, target)));
        }
        pairs.sort_unstable();
        pairs
    }

    #[inline]
    fn for_each_kept_by(&self, id: SymbolId, visit: &mut impl FnMut(SectionId)) {
        match self.section_of[id] {
            Some(section) => visit(section),
            None => self.special.get(&id).into_iter().flatten().copied().for_each(visit),
        }
    }

    #[inline]
    pub fn for_each_target(&self, file: FileId, symbol: u32, visit: &mut impl FnMut(SectionId)) {
        match self.inputs.files[file].global(symbol) {
            Some(id) => self.for_each_kept_by(id, visit),
            None => {
                if let Place::Section(section) = self.inputs.definition(file, symbol).place {
                    visit(section);
                }
            }
        }
    }

    /// Visits what a live section keeps.
    #[inline]
    pub fn for_each_successor(&self, id: SectionId, visit: &mut impl FnMut(SectionId)) {
        let file = self.inputs.sections[id].file;
        // Unwind tables refer to all code, and keep none of it, unless their records cannot be told apart.
        if self.inputs.bodies[id].role != Role::EhFrame || self.frames.unreadable.binary_search(&id).is_ok() {
            self.inputs
                .relocations(id)
                .iter()
                .for_each(|relocation| self.for_each_target(file, relocation.symbol, visit));
        }
        let pairs = &self.companions[file];
        pairs[pairs.partition_point(|pair| pair.0 < id)..]
            .iter()
            .take_while(|pair| pair.0 == id)
            .for_each(|pair| visit(pair.1));
    }

    /// The sections that live whatever refers to them. `names` are the symbols that must be kept.
    pub fn roots(&self, names: &[SymbolId], layout: &Layout, options: &Options) -> Vec<SectionId> {
        let inputs = self.inputs;
        let keeps_more = layout.program.dialect.has(Switch::ImplicitKeep);
        let is_root = |&id: &SectionId| {
            let section = &inputs.sections[id];
            let is_free_note =
                section.kind == elf::SHT_NOTE && !section.has(elf::SHF_GROUP) && !section.has(elf::SHF_LINK_ORDER);
            // Under `-r` no script keeps these, and the final link will.
            let is_array = matches!(section.kind, elf::SHT_PREINIT_ARRAY | elf::SHT_INIT_ARRAY | elf::SHT_FINI_ARRAY);
            let goes_with_code = || layout.program.dialect.has(Switch::LinkOrder) && inputs.described_by(id).is_some();
            (inputs.matches[id].is_kept && !goes_with_code())
                || (is_array && options.sections.is_relocatable)
                || section.has(elf::SHF_GNU_RETAIN)
                || is_free_note
                || (keeps_more && is_for_start_up(section))
        };
        let mut roots: Vec<SectionId> =
            (0..inputs.sections.len()).into_par_iter().with_min_len(4096).map(SectionId::new).filter(is_root).collect();
        let mut keep = |id| self.for_each_kept_by(id, &mut |section| roots.push(section));
        names.iter().copied().for_each(&mut keep);
        for expression in layout.program.data_expressions() {
            expression.walk(&mut |part| {
                if let Term::Symbol(name) = &part.term {
                    inputs.symbols.find(name).into_iter().for_each(&mut keep);
                }
            });
        }
        if keeps_more {
            layout.names_in_use().into_iter().filter_map(|name| inputs.symbols.find(name)).for_each(&mut keep);
        }
        kept_as_exported(inputs, options).into_iter().for_each(keep);
        for key in asked_about(inputs, &layout.program, options) {
            match key {
                SymbolKey::Global(id) => self.for_each_kept_by(id, &mut |section| roots.push(section)),
                SymbolKey::Local(file, index) => self.for_each_target(file, index, &mut |section| roots.push(section)),
            }
        }
        roots
    }

    pub fn mark(&self, mut roots: Vec<SectionId>) -> Live {
        let marks: IdVec<SectionId, AtomicBool> = self.inputs.sections.iter().map(|_| AtomicBool::new(false)).collect();
        roots.retain(|&id| !marks[id].swap(true, Relaxed));
        rayon::in_place_scope(|scope| self.visit(roots, &marks, scope));
        let files = (0..self.inputs.files.len()).into_par_iter().map(FileId::new);
        let (used, idle): (Vec<_>, Vec<_>) = files.partition(|&file| self.contributes(file, &marks));
        let described = self.files_with_named_descriptions(&idle, &used);
        used.par_iter().chain(&described).for_each(|&file| self.keep_descriptions(file, &marks));
        marks.iter().map(|mark| mark.load(Relaxed)).collect()
    }

    fn visit<'s>(
        &'s self,
        mut pending: Vec<SectionId>,
        marks: &'s IdVec<SectionId, AtomicBool>,
        scope: &rayon::Scope<'s>,
    ) {
        let mut batch = Vec::with_capacity(BATCH);
        while !pending.is_empty() {
            // Going through several sections in steps lets their cache misses overlap.
            batch.extend(pending.drain(pending.len().saturating_sub(BATCH)..));
            batch.iter().for_each(|&id| self.inputs.relocations(id).prefetch());
            batch.iter().for_each(|&id| self.prefetch_targets(id));
            for id in batch.drain(..) {
                // Two threads may both see a section unmarked. Visiting it twice is harmless, and cheaper than a swap.
                self.for_each_successor(id, &mut |next| {
                    if !marks[next].load(Relaxed) {
                        marks[next].store(true, Relaxed);
                        prefetch(&self.inputs.bodies[next]);
                        prefetch(&self.inputs.sections[next]);
                        pending.push(next);
                    }
                });
            }
            if pending.len() > SHARE_ABOVE {
                let half = pending.drain(..pending.len() / 2).collect();
                scope.spawn(move |scope| self.visit(half, marks, scope));
            }
        }
    }

    #[inline]
    fn prefetch_targets(&self, id: SectionId) {
        let file = &self.inputs.files[self.inputs.sections[id].file];
        for relocation in self.inputs.relocations(id).iter().take(8) {
            match file.globals.get(relocation.symbol.wrapping_sub(file.object.first_global) as usize) {
                Some(global) => prefetch(global),
                None => file.object.prefetch_symbol(relocation.symbol),
            }
        }
    }

    fn contributes(&self, file: FileId, marks: &IdVec<SectionId, AtomicBool>) -> bool {
        let sections = &self.inputs.sections;
        self.inputs.tables[file]
            .sections()
            .any(|id| marks[id].load(Relaxed) && sections[id].has(elf::SHF_ALLOC) && sections[id].kind != elf::SHT_NOTE)
    }

    /// The `idle` files whose debug sections define a global that a `used` one mentions, as GCC's early debug information does.
    fn files_with_named_descriptions(&self, idle: &[FileId], used: &[FileId]) -> Vec<FileId> {
        let inputs = self.inputs;
        let named_in = |&file: &FileId| {
            let is_own_description = move |section: SectionId| {
                inputs.tables[file].range.contains(&section.index()) && inputs.sections[section].is_debug()
            };
            inputs.files[file]
                .globals
                .iter()
                .filter(move |&&id| self.section_of[id].is_some_and(is_own_description))
                .map(move |&id| (id, file))
        };
        let has_descriptions =
            |file: &&FileId| inputs.tables[**file].unusual.iter().any(|&id| inputs.sections[id].is_debug());
        let named: Vec<_> = idle.par_iter().filter(has_descriptions).flat_map_iter(named_in).collect();
        let named: HashMap<SymbolId, FileId> = named.into_iter().collect();
        let mentioned = used.iter().take_while(|_| !named.is_empty()).flat_map(|&file| &inputs.files[file].globals);
        let files: HashSet<FileId> = mentioned.filter_map(|id| named.get(id).copied()).collect();
        files.into_iter().collect()
    }

    /// A file that contributes code or data keeps its debug sections and comments, which themselves keep nothing.
    fn keep_descriptions(&self, file: FileId, marks: &IdVec<SectionId, AtomicBool>) {
        let (inputs, table) = (self.inputs, &self.inputs.tables[file]);
        let is_description = |id: SectionId| {
            let section = &inputs.sections[id];
            !section.has(elf::SHF_ALLOC)
                && !section.has(elf::SHF_LINK_ORDER)
                && (section.is_debug() || !inputs.bodies[id].has_relocations())
        };

        let (grouped, loose): (Vec<SectionId>, Vec<SectionId>) = table
            .unusual
            .iter()
            .filter(|&&id| is_description(id))
            .partition(|&&id| inputs.sections[id].has(elf::SHF_GROUP));
        let groups = if grouped.is_empty() { &[][..] } else { &inputs.files[file].object.groups };
        let groups = groups.iter().map(|group| group.members().filter_map(|member| table.id(member)));
        loose
            .into_iter()
            .chain(groups.filter(|members| members.clone().all(is_description)).flatten())
            .for_each(|id| marks[id].store(true, Relaxed));
    }
}
