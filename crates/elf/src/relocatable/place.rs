//! Which inputs share a section of the object.
//!
//! A script's rules apply as in any link. Other sections join only those of their own name and kind, and the members
//! of a group stay apart, so that the final link can still drop it.

use bstr::ByteSlice;
use hashbrown::{HashMap, HashSet};
use object::elf;
use tsugi_base::Diagnostic;
use tsugi_base::diagnostics::Severity;
use tsugi_base::{IdVec, Result};
use tsugi_layout::OrphanHandling;
use tsugi_layout::{FileId, Layout, Matcher, OutputId, SectionId};

use crate::addresses::{Placement, ScriptView, adopt_script_symbols};
use crate::cpu::Cpu;
use crate::inputs::{Inputs, Live, Role};
use crate::load::Requests;
use crate::place::{gather_options, ordering};

pub struct Arrangement {
    pub groups: Vec<Group>,
    /// In the order of the section table, where they follow the groups.
    pub outputs: Vec<OutputId>,
    pub indexes: IdVec<OutputId, u32>,
    pub keeps_commons: bool,
}

pub struct Group {
    pub file: FileId,
    /// The index of its section in that file.
    pub index: u32,
    pub is_comdat: bool,
    pub members: Vec<SectionId>,
}

impl Arrangement {
    pub fn index_of(&self, section: SectionId, layout: &Layout) -> Option<u32> {
        layout.state.positions[section].output.map(|output| self.indexes[output])
    }
}

pub fn arrange(
    placement: Placement<'_>,
    live: &mut Live,
    matcher: &Matcher,
    requests: &Requests,
    cpu: &dyn Cpu,
) -> Result<Arrangement> {
    let Placement { inputs, edits, layout, options, diagnostics } = placement;
    let keeps_commons = !(options.sections.allocates_commons || requests.allocates_commons);
    // Zeros between two unwind tables would end them.
    for id in inputs.with_role(Role::EhFrame).skip(1).collect::<Vec<_>>() {
        inputs.sections[id].alignment_log2 = inputs.sections[id].alignment_log2.min(2);
    }
    for id in live.ids() {
        let section = &inputs.sections[id];
        let is_common = section.is_synthetic && section.kind == elf::SHT_NOBITS;
        live[id] |= inputs.bodies[id].role == Role::EhFrame;
        live[id] &= !(is_common && keeps_commons);
    }
    let is_discarded = |id: SectionId| matcher.discards(inputs.matches[id], &layout.program);
    let is_live = |id: SectionId| live.get(tsugi_base::Id::index(id)).is_none_or(|&is_live| is_live);
    let is_orphan = |id: SectionId| {
        matcher.rule_of(inputs.matches[id]).is_none() && (options.has_script() || !is_usual(inputs.sections[id].name))
    };
    let is_discarded =
        |id: SectionId| is_discarded(id) || (options.orphans == OrphanHandling::Discard && is_orphan(id));
    let stays = |id: SectionId| {
        is_live(id)
            && !(options.orphans == OrphanHandling::Discard && is_orphan(id))
            && inputs.described_by(id).is_none_or(|code| !is_discarded(code))
    };
    let dissolves_groups = options.sections.dissolves_groups || requests.dissolves_groups;
    let groups = if dissolves_groups { Vec::new() } else { groups(inputs, |id| stays(id) && !is_discarded(id)) };
    let group_of: HashMap<SectionId, usize> =
        (0..).zip(&groups).flat_map(|(number, group)| group.members.iter().map(move |&id| (id, number))).collect();
    let scripted_names: HashSet<&[u8]> = layout.program.outputs.iter().map(|output| &output.name[..]).collect();
    // Each `.sframe` has a header of its own, so two cannot be laid end to end. The final link merges them.
    let unique = &options.sections.unique;
    let stands_alone =
        |id: SectionId| inputs.bodies[id].role == Role::StackFrames || unique.names(&inputs.sections[id]);
    let is_for_script = |&id: &SectionId| {
        let name = inputs.sections[id].name;
        let is_placed =
            matcher.rule_of(inputs.matches[id]).is_some() || scripted_names.contains(name) || name == b"COMMON";
        is_placed && !group_of.contains_key(&id) && (!stands_alone(id) || is_discarded(id))
    };
    let (order, mut rest): (Vec<_>, Vec<_>) = inputs.sections.ids().filter(|&id| stays(id)).partition(is_for_script);
    drop(scripted_names);
    if let OrphanHandling::Warn | OrphanHandling::Error = options.orphans {
        let severity = Severity::error_if(options.orphans != OrphanHandling::Warn);
        let orphans =
            rest.iter().filter(|&&id| is_orphan(id) && !group_of.contains_key(&id)).map(|&id| &inputs.sections[id]);
        let mut orphans: Vec<_> = orphans.filter(|section| !section.is_synthetic).collect();
        orphans.sort_by_key(|section| !section.takes_memory());
        diagnostics.report_all(orphans.into_iter().map(|section| {
            Diagnostic::of_severity(
                severity,
                format!(
                    "orphan section `{}` from {} stays a section of its own",
                    section.name.as_bstr(),
                    inputs.origins[section.file]
                ),
            )
            .of_lint("orphan-section")
            .note("no rule of the script matches it")
        }));
    }

    let (files, sections, matches) = (&inputs.origins, &inputs.sections, &inputs.matches);
    let described = tsugi_layout::Inputs { files, sections, matcher, matches, order: &order };

    let view = &mut ScriptView { symbols: &inputs.symbols, definitions: &inputs.definitions, edits };

    layout.gather(&described, &gather_options(options), view, diagnostics)?;
    rest.sort_by_key(|&id| (inputs.described_by(id).is_some(), !is_home(inputs.sections[id].name)));
    // A section that describes code can share an output only with those that describe the same output.
    for stage in rest.chunk_by(|&a, &b| inputs.described_by(a).is_some() == inputs.described_by(b).is_some()) {
        let (mut numbers, mut lists) = (HashMap::new(), Vec::new());
        for &id in stage {
            let section = &inputs.sections[id];
            let code = inputs.described_by(id).map(|code| layout.state.positions[code].output);
            let name = if section.kind == elf::SHT_ARM_EXIDX && code.is_some() { b"" } else { section.name };
            let flags = u64::from(section.flags)
                & (elf::SHF_ALLOC.0 | elf::SHF_TLS.0 | elf::SHF_GNU_RETAIN.0 | elf::SHF_EXCLUDE.0);
            let alone = (stands_alone(id) || (unique.separates(section) && !is_home(section.name))).then_some(id);
            let number =
                *numbers.entry((name, section.kind.0, flags, group_of.get(&id), code, alone)).or_insert(lists.len());
            lists.resize(lists.len().max(number + 1), Vec::new());
            lists[number].push(id);
        }
        for members in lists {
            layout.add_separate_output(members, &described);
        }
    }
    ordering::apply(inputs, layout, options, diagnostics);
    layout.remove_empty_sections(&mut inputs.sections, view)?;
    layout.assign_addresses(&mut inputs.sections, view)?;
    follow_described_sections(inputs, layout);
    cpu.mark_joins(inputs, layout)?;
    let view = &mut ScriptView { symbols: &inputs.symbols, definitions: &inputs.definitions, edits };
    layout.update_symbols(view)?;
    layout.assign_addresses(&mut inputs.sections, view)?;
    layout.check_moves()?;
    layout.finish(view, diagnostics)?;
    adopt_script_symbols(inputs, layout);

    // Empty sections stay, for the sake of their symbols.
    let outputs: Vec<_> = layout.program.ordered_outputs().filter(|&id| layout.state.outputs[id].exists()).collect();
    let mut indexes = IdVec::filled(0, layout.program.outputs.len());
    (1 + groups.len() as u32..).zip(&outputs).for_each(|(index, &id)| indexes[id] = index);
    Ok(Arrangement { groups, outputs, indexes, keeps_commons })
}

/// These come before the sections that extend their names, as with GNU ld, since the final link keeps that order.
fn is_home(name: &[u8]) -> bool {
    matches!(name, b".text" | b".rodata" | b".data" | b".bss" | b".sdata" | b".sbss" | b".tdata" | b".tbss")
}

/// Without a script, these count as no orphans: they are the names that compilers and assemblers choose by themselves.
fn is_usual(name: &[u8]) -> bool {
    let starts = [
        ".debug",
        ".note",
        ".init",
        ".fini",
        ".preinit",
        ".ctors",
        ".dtors",
        ".ARM.",
        ".riscv.",
        ".noinit",
        ".persistent",
    ];
    is_home(name)
        || matches!(name, b".comment" | b".eh_frame" | b".gcc_except_table" | b"COMMON")
        || starts.iter().any(|start| name.starts_with(start.as_bytes()))
}

/// The groups that have won and still have members.
fn groups(inputs: &Inputs, stays: impl Fn(SectionId) -> bool) -> Vec<Group> {
    let mut groups = Vec::new();
    for (id, file) in inputs.files.entries().filter(|(_, file)| !file.object.groups.is_empty()) {
        let headers = (0..).zip(file.object.sections());
        let indexes = headers.filter(|(_, header)| header.kind == elf::SHT_GROUP && header.size >= 4);
        let lost: HashSet<u32> = file.lost_groups.iter().map(|lost| lost.0).collect();
        for (_, (group, (index, _))) in
            (0..).zip(file.object.groups.iter().zip(indexes)).filter(|own| !lost.contains(&own.0))
        {
            let members = group.members().filter_map(|member| inputs.tables[id].id(member));
            let members: Vec<_> = members.filter(|&member| stays(member)).collect();
            let is_comdat = group.signature.is_some();
            groups.extend((!members.is_empty()).then_some(Group { file: id, index, is_comdat, members }));
        }
    }
    groups
}

/// The final link can sort only whole sections, so those that it would sort are sorted here.
fn follow_described_sections(inputs: &Inputs, Layout { members, state, program }: &mut Layout) {
    for (members, rule) in members.iter_mut().zip(program.rules.iter()) {
        if state.outputs[rule.output].has_linked_inputs {
            let position = |id: SectionId| inputs.described_by(id).map(|code| state.positions[code]);
            members.sort_by_cached_key(|&id| position(id).map(|code| (code.output, code.offset)));
        }
    }
}
