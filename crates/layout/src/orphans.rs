//! Sections that no rule takes. Each becomes a statement behind the section that it most resembles.

use bstr::ByteSlice;
use hashbrown::HashMap;
use object::elf;
use tsugi_base::diagnostics::Severity;
use tsugi_base::{Diagnostic, Diagnostics};
use tsugi_script::SectionKind;
use tsugi_script::glob::Glob;

use crate::inputs::UNWIND_INDEX;
use crate::program::Rule;
use crate::state::Presence;
use crate::statement_list::{Node, StatementList};
use crate::{InputSection, Inputs, Layout, Output, OutputId, SectionId, Statement, Step, Switch, Traits};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OrphanHandling {
    #[default]
    Place,
    Warn,
    Error,
    Discard,
}

/// The sections that `--unique` keeps apart: each is an orphan, and gets an output section of its own.
#[derive(Default)]
pub struct Unique {
    pub patterns: Vec<Glob>,
    pub covers_orphans: bool,
}

impl Unique {
    #[inline]
    pub fn names(&self, section: &InputSection<'_>) -> bool {
        self.patterns.iter().any(|pattern| !section.is_synthetic && pattern.matches(section.name))
    }

    pub fn separates(&self, orphan: &InputSection<'_>) -> bool {
        (self.covers_orphans && !orphan.is_synthetic) || self.names(orphan)
    }
}

/// Orphans of one class stay together, in the order of their first appearance.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Class {
    Code,
    ReadOnly,
    ThreadLocal,
    Data,
    Zeros,
    Relocations,
    Notes,
    Unallocated,
}

const IMAGE: Traits = Traits::ALLOCATED.union(Traits::LOADED).union(Traits::CONTENTS);

/// The section that a class follows if the script has one by this name, and what that name is assumed to hold.
const HOMES: [(Class, &str, Traits); 7] = [
    (Class::Code, ".text", IMAGE.union(Traits::READ_ONLY).union(Traits::CODE)),
    (Class::ReadOnly, ".rodata", IMAGE.union(Traits::READ_ONLY)),
    (Class::ThreadLocal, ".tdata", IMAGE.union(Traits::THREAD_LOCAL)),
    (Class::Data, ".data", IMAGE),
    (Class::Zeros, ".bss", Traits::ALLOCATED),
    (Class::Notes, ".interp", IMAGE.union(Traits::READ_ONLY)),
    (Class::Unallocated, ".comment", Traits::CONTENTS),
];

struct Placer<'p, 'a> {
    layout: &'p mut Layout,
    list: &'p mut StatementList,
    inputs: &'p Inputs<'p, 'a>,
    anchors: HashMap<Class, OutputId>,
    /// The last orphan of each class.
    tails: HashMap<Class, Node>,
    assumed: HashMap<OutputId, Traits>,
    /// Under [`Switch::Orphans`], the new sections, which find their places once all have their inputs.
    unranked: Option<Vec<OutputId>>,
    /// The orphans that are writable somewhere, by name and by whether they are allocated and loaded.
    writable: hashbrown::HashSet<(&'a [u8], u8)>,
}

impl Layout {
    pub(crate) fn place_orphans(
        &mut self,
        orphans: &[SectionId],
        list: &mut StatementList,
        inputs: &Inputs<'_, '_>,
        handling: OrphanHandling,
        unique: &Unique,
        diagnostics: &Diagnostics,
    ) {
        let commons: Vec<SectionId>;
        let orphans = if handling == OrphanHandling::Discard {
            // GNU ld finds common symbols a place all the same.
            let stays = |id: &SectionId| inputs.sections[*id].name == b"COMMON";
            commons = orphans.iter().copied().filter(stays).collect();
            &commons
        } else {
            orphans
        };
        let floating = self.program.floating.clone();
        let sections = orphans.iter().map(|&id| &inputs.sections[id]);
        let writable = sections.filter(|section| section.has(elf::SHF_WRITE)).map(namesake_key).collect();
        let (mut anchors, mut assumed) = (HashMap::new(), HashMap::new());
        for (class, name, traits) in HOMES {
            if let Some(id) = self.program.output_named(name.as_bytes(), &self.state)
                && !self.program.floating.contains(&id)
            {
                anchors.insert(class, id);
                assumed.insert(id, traits);
            }
        }
        let unranked = self.program.dialect.has(Switch::Orphans).then(Vec::new);
        let mut placer =
            Placer { layout: self, list, inputs, anchors, tails: HashMap::new(), assumed, unranked, writable };
        let mut findings = Vec::new();
        let (ranked, classed) = if placer.unranked.is_some() { (floating, Vec::new()) } else { (Vec::new(), floating) };
        classed.into_iter().for_each(|id| placer.place_floating(id));
        for &id in orphans {
            let output = placer.place(id, unique);
            let section = &inputs.sections[id];
            // The empty sections that the linker makes are no fault of the user's.
            if matches!(handling, OrphanHandling::Warn | OrphanHandling::Error)
                && !(section.size == 0 && section.is_synthetic)
            {
                let file = inputs.files[section.file];
                let output = &placer.layout.program.outputs[output].name;
                let message =
                    format!("orphan section `{}` from {file} is placed in `{output}`", section.name.as_bstr());
                let severity = Severity::error_if(handling != OrphanHandling::Warn);
                let finding = Diagnostic::of_severity(severity, message)
                    .of_lint("orphan-section")
                    .note("no rule of the script matches it");
                findings.push((section, finding));
            }
        }
        // Only so many are printed, and debug sections come by the hundred.
        findings.sort_by_key(|(section, _)| !section.takes_memory());
        diagnostics.report_all(findings.into_iter().map(|(_, finding)| finding));
        if let Some(unranked) = placer.unranked {
            self.insert_by_rank(&[ranked, unranked].concat(), list);
        }
    }
}

fn namesake_key<'a>(section: &InputSection<'a>) -> (&'a [u8], u8) {
    (section.name, (section.traits() & (Traits::ALLOCATED | Traits::LOADED)).bits())
}

impl Placer<'_, '_> {
    fn place(&mut self, id: SectionId, unique: &Unique) -> OutputId {
        let section = &self.inputs.sections[id];
        let name: &[u8] = match (section.name, section.kind) {
            (b"COMMON", _) => b".bss",
            _ if section.is_unwind_index() && self.layout.program.dialect.has(Switch::UnwindIndex) => UNWIND_INDEX,
            (_, elf::SHT_RELA) if section.has(elf::SHF_ALLOC) && section.name != b".rela.plt" => b".rela.dyn",
            (_, elf::SHT_REL) if section.has(elf::SHF_ALLOC) && section.name != b".rel.plt" => b".rel.dyn",
            (name, _) => name,
        };
        let may_join = |output: &OutputId| {
            let is_open = self.unranked.is_some() && !self.layout.state.outputs[*output].has_inputs;
            is_open || !unique.separates(section)
        };
        let output = self.namesake(name, section).filter(may_join).unwrap_or_else(|| self.new_output(name, section));
        let program = &mut self.layout.program;
        let rule = match program.outputs[output].steps.last() {
            Some(&Step::Inputs(rule)) if program.rules[rule].syntax.is_none() => rule,
            _ => {
                let rule = program.rules.push(Rule { syntax: None, output, copy_of: None });
                program.outputs[output].steps.push(Step::Inputs(rule));
                self.layout.grow();
                rule
            }
        };
        self.layout.members[rule].push(id);
        self.layout.add_inputs(rule, &[id], self.inputs);
        output
    }

    /// An output section of the same name takes the orphan, unless it is `NOLOAD`, or only one is allocated or loaded.
    fn namesake(&self, name: &[u8], section: &InputSection<'_>) -> Option<OutputId> {
        let candidates = self.layout.program.outputs_by_name.get(name.as_bstr())?.iter().copied();
        let placed = |id: OutputId| &self.layout.state.outputs[id];
        if self.unranked.is_some() {
            return candidates.clone().find(|&id| placed(id).presence != Presence::Disabled);
        }
        let suits = |&id: &OutputId| {
            let differences = placed(id).traits ^ section.traits();
            let is_alike = !differences.intersects(Traits::ALLOCATED | Traits::LOADED)
                && [Some(section.kind), section.known_kind()].contains(&self.presumed_type(id))
                && self.layout.program.outputs[id].syntax.kind != SectionKind::NoLoad;
            placed(id).exists() && (placed(id).traits.is_empty() || is_alike || section.name == b"COMMON")
        };
        candidates.clone().find(suits).or_else(|| candidates.rev().find(|&id| placed(id).presence == Presence::Unused))
    }

    fn new_output(&mut self, name: &[u8], section: &InputSection<'_>) -> OutputId {
        let mut traits = section.traits();
        let mut output = Output::orphan(name, traits.contains(Traits::ALLOCATED));
        if self.unranked.is_some() {
            let id = self.add_output(output);
            self.unranked.get_or_insert_default().push(id);
            return id;
        }
        if self.writable.contains(&namesake_key(section)) {
            traits -= Traits::READ_ONLY;
        }
        // Common symbols that find no `.bss` make one at the very end.
        let class = classify(traits, section.kind).filter(|_| section.name != b"COMMON");
        let beside_notes = (class == Some(Class::Notes)).then(|| self.place_among_notes(section)).flatten();
        // The build id goes first, where tools that see only the start of an image can find it.
        let goes_first = section.is_synthetic
            && class == Some(Class::Notes)
            && beside_notes.is_none()
            && !self.anchors.contains_key(&Class::Notes);
        let anchor = class.filter(|_| !goes_first).and_then(|class| self.anchor(class, traits, section.known_kind()));
        output.anchor = anchor;
        if let Some(anchor) = anchor.filter(|_| traits.contains(Traits::ALLOCATED)) {
            let anchor = &self.layout.program.outputs[anchor];
            output.region = anchor.region.or(output.region);
            output.load_region = anchor.load_region;
            output.syntax.trailer.program_headers = anchor.syntax.trailer.program_headers.clone();
        }
        let id = self.add_output(output);
        let place = match class {
            _ if let Some(place) = beside_notes => place,
            Some(class) => {
                self.tails.get(&class).copied().unwrap_or_else(|| self.list.place_after(anchor, self.layout))
            }
            None => self.list.last,
        };
        let node = self.list.insert(place, Statement::Output(id));
        self.tails.extend(class.map(|class| (class, node)));
        // An orphan `.data` or `.bss` is as good a home as the script's own.
        if let Some(&(home, ..)) = HOMES.iter().find(|home| home.1.as_bytes() == name) {
            self.anchors.entry(home).or_insert(id);
        }
        id
    }

    /// A section of `OVERWRITE_SECTIONS` goes where an orphan with its contents would.
    fn place_floating(&mut self, id: OutputId) {
        let placed = &self.layout.state.outputs[id];
        let (traits, kind) = (placed.traits, placed.section_type());
        let class = classify(traits, kind).filter(|_| placed.exists());
        let anchor = class.and_then(|class| self.anchor(class, traits, Some(kind)));
        let place = class.map_or(self.list.last, |class| {
            self.tails.get(&class).copied().unwrap_or_else(|| self.list.place_after(anchor, self.layout))
        });
        let node = self.list.insert(place, Statement::Output(id));
        self.tails.extend(class.map(|class| (class, node)));
    }

    fn add_output(&mut self, output: Output) -> OutputId {
        let region = output.region;
        let id = self.layout.program.add_output(output);
        self.layout.grow();
        self.layout.state.outputs[id].region = region;
        id
    }

    /// Notes stay together, the most aligned first, so that few segments describe them.
    fn place_among_notes(&self, section: &InputSection<'_>) -> Option<Node> {
        let placed = |id: &OutputId| &self.layout.state.outputs[*id];
        let is_note =
            |id: &OutputId| placed(id).kind == Some(elf::SHT_NOTE) && placed(id).traits.contains(Traits::LOADED);
        self.list.outputs().find(is_note)?;
        let after =
            self.list.outputs().filter(|id| is_note(id) && placed(id).alignment_log2 >= section.alignment_log2).last();
        Some(
            self.list
                .place_after(after.or_else(|| self.list.outputs().take_while(|id| !is_note(id)).last()), self.layout),
        )
    }

    /// `None` puts the orphan before all sections.
    fn anchor(&mut self, class: Class, traits: Traits, kind: Option<elf::SectionType>) -> Option<OutputId> {
        if let Some(&anchor) = self.anchors.get(&class) {
            return Some(anchor);
        }
        let candidates: Vec<Candidate> = self.list.outputs().map(|id| self.candidate(id, kind)).collect();
        if class == Class::Relocations {
            return self.relocations_anchor(&candidates);
        }
        let same_type = || candidates.iter().filter(|candidate| candidate.has_same_type);
        let compared = IMAGE | Traits::READ_ONLY | Traits::CODE | Traits::THREAD_LOCAL;
        if let Some(twin) = last_agreeing(same_type(), traits, compared) {
            self.anchors.insert(class, twin);
            return Some(twin);
        }
        let looser = match class {
            Class::Unallocated => return last_agreeing(candidates.iter(), traits, Traits::DEBUG),
            _ if traits.contains(Traits::CODE) => compared - Traits::READ_ONLY,
            _ if traits.contains(Traits::READ_ONLY) => IMAGE | Traits::READ_ONLY,
            Class::ThreadLocal => return thread_local_anchor(&candidates, traits),
            _ if traits.contains(Traits::CONTENTS) => IMAGE | Traits::THREAD_LOCAL,
            _ => Traits::ALLOCATED,
        };
        last_agreeing(same_type(), traits, looser)
            .or_else(|| last_agreeing(candidates.iter(), traits, compared))
            .or_else(|| last_agreeing(candidates.iter(), traits, looser))
    }

    /// The general table goes ahead of every section whose name starts as a table's does, be that `.relocate`. Even
    /// when it is empty, read-only orphans follow it there.
    fn relocations_anchor(&self, candidates: &[Candidate]) -> Option<OutputId> {
        let name = |id: OutputId| self.layout.program.outputs[id].name.as_bytes();
        let ids = || candidates.iter().map(|candidate| candidate.id);
        let ahead: Vec<OutputId> = ids().take_while(|&id| !name(id).starts_with(b".rel")).collect();
        let last_with =
            |wanted| ahead.iter().copied().rfind(|&id| self.layout.state.outputs[id].traits.contains(wanted));
        ids()
            .rfind(|&id| matches!(name(id), b".rel.dyn" | b".rela.dyn"))
            .or_else(|| last_with(Traits::ALLOCATED | Traits::READ_ONLY))
            .or_else(|| last_with(Traits::ALLOCATED))
            .or(ahead.last().copied())
    }

    /// To GNU ld the name makes a table of relocations, whatever is in it. On Arm even `.relocate` is one.
    fn presumed_type(&self, id: OutputId) -> Option<elf::SectionType> {
        match self.layout.program.outputs[id].name.strip_prefix(b".rel") {
            Some([b'a', ..]) => Some(elf::SHT_RELA),
            Some([] | [b'.', ..]) => Some(elf::SHT_REL),
            Some(_) if !self.layout.state.settings.has_explicit_addends => Some(elf::SHT_REL),
            _ => self.layout.state.outputs[id].kind,
        }
    }

    /// While GNU ld places sections, the build id has no contents yet.
    fn holds_only_build_id(&self, id: OutputId) -> bool {
        let is_build_id = |input: SectionId| {
            let section = &self.inputs.sections[input];
            section.is_synthetic && section.name == b".note.gnu.build-id"
        };
        // A section that inputs may only spill into has none of its own yet.
        let mut inputs = self.layout.inputs_of(id).peekable();
        inputs.peek().is_some() && inputs.all(is_build_id)
    }

    fn candidate(&self, id: OutputId, kind: Option<elf::SectionType>) -> Candidate {
        let placed = &self.layout.state.outputs[id];
        if placed.exists() {
            let traits = if self.holds_only_build_id(id) { placed.traits - Traits::CONTENTS } else { placed.traits };
            Candidate { id, traits, has_same_type: self.presumed_type(id) == kind }
        } else {
            Candidate { id, traits: self.assumed.get(&id).copied().unwrap_or_default(), has_same_type: true }
        }
    }
}

struct Candidate {
    id: OutputId,
    traits: Traits,
    has_same_type: bool,
}

fn last_agreeing<'c>(
    candidates: impl DoubleEndedIterator<Item = &'c Candidate>,
    traits: Traits,
    on: Traits,
) -> Option<OutputId> {
    candidates.rev().find(|candidate| !(candidate.traits ^ traits).intersects(on)).map(|candidate| candidate.id)
}

/// Thread-local sections stay adjacent, with initial values before zeros. The first follows the last loaded section.
fn thread_local_anchor(candidates: &[Candidate], traits: Traits) -> Option<OutputId> {
    let is_thread_local = |candidate: &&Candidate| candidate.traits.contains(Traits::THREAD_LOCAL | Traits::ALLOCATED);
    let (ahead, rest) =
        candidates.split_at(candidates.iter().position(|other| is_thread_local(&other)).unwrap_or(candidates.len()));
    let may_precede = |other: &&Candidate| other.traits.contains(Traits::LOADED) || !traits.contains(Traits::LOADED);
    let neighbour = rest.iter().take_while(is_thread_local).take_while(may_precede).last();
    neighbour.map(|candidate| candidate.id).or_else(|| last_agreeing(ahead.iter(), IMAGE, IMAGE))
}

/// Debug sections have no class: they go last.
fn classify(traits: Traits, kind: elf::SectionType) -> Option<Class> {
    Some(match kind {
        _ if !traits.contains(Traits::ALLOCATED) => {
            return (!traits.contains(Traits::DEBUG)).then_some(Class::Unallocated);
        }
        elf::SHT_NOTE => Class::Notes,
        _ if traits.contains(Traits::THREAD_LOCAL) => Class::ThreadLocal,
        elf::SHT_NOBITS => Class::Zeros,
        _ if !traits.contains(Traits::READ_ONLY) => Class::Data,
        elf::SHT_REL | elf::SHT_RELA => Class::Relocations,
        _ if traits.contains(Traits::CODE) => Class::Code,
        _ => Class::ReadOnly,
    })
}
