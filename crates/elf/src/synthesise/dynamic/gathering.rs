//! Fits the table of run-time relocations to a script.
//!
//! GNU ld keeps the relocations of each section in an input section of their own, so scripts gather them by names such
//! as `.rela.data*` and `.rela.got`. lld has only `.rela.dyn`. Either way the loader, or the program's start-up code,
//! reads one table, and never sees a relocation that lies outside it.

use hashbrown::{HashMap, HashSet};
use object::elf;
use tsugi_layout::{Dialect, FileId, Matcher, Program, RuleId};

use super::fixup::{Action, Fixup};
use crate::format::Variant;
use crate::inputs::{Inputs, made_section};
use crate::options::Options;

/// The relocations of one input section of the linker's own.
pub struct Group {
    pub name: &'static [u8],
    pub fixups: Vec<Fixup>,
    /// It is the loader's usual table, whose order is the linker's to choose.
    pub may_be_sorted: bool,
}

/// The rules of the script that lead somewhere special.
#[derive(Default)]
pub struct Destinations {
    discarding: HashSet<RuleId>,
    /// Those of the output section `.rela.dyn`.
    of_usual_table: HashSet<RuleId>,
}

impl Destinations {
    pub fn of(program: &Program, form: Variant) -> Self {
        let (mut destinations, usual) = (Self::default(), [form.relocation_section().1, ".dyn"].concat());
        for (id, rule) in program.rules.entries() {
            let output = &program.outputs[rule.output];
            if output.discards() {
                destinations.discarding.insert(id);
            } else if output.name == usual.as_bytes() {
                destinations.of_usual_table.insert(id);
            }
        }
        destinations
    }
}

pub struct Gatherer<'g> {
    pub inputs: &'g Inputs,
    pub matcher: &'g Matcher,
    pub destinations: &'g Destinations,
    pub options: &'g Options,
    pub owner: FileId,
    pub form: Variant,
}

/// What the script does with a section of some name.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Taken(RuleId),
    Discarded,
    Orphan,
}

impl Gatherer<'_> {
    pub fn divide(&self, fixups: Vec<Fixup>) -> Vec<Group> {
        let usual = self.table_name(b".dyn");
        let has_one_name = self.options.dialect != Dialect::GNU || self.options.lld.packs_for_android;
        if fixups.is_empty() || !self.options.has_script() || has_one_name {
            return vec![Group { name: usual, fixups, may_be_sorted: true }];
        }
        let (resolvers, others) = fixups.into_iter().partition(|fixup| fixup.action == Action::Resolve);
        let (mut taken, mut discarded, mut left_over) = (Vec::new(), Vec::new(), Vec::new());
        let usual_fate = self.fate(usual);
        for group in self.by_name(others) {
            match (self.fate(group.name), usual_fate) {
                (Fate::Taken(rule), _) => taken.push((rule, group)),
                (_, Fate::Taken(rule)) => taken.push((rule, Group { name: usual, ..group })),
                (Fate::Discarded, _) => discarded.push(group),
                (Fate::Orphan, _) => left_over.push(group),
            }
        }
        taken.sort_by_key(|(rule, _)| *rule);
        let mut groups = self.join_usual_table(taken);
        // As orphans these would lie outside the table. Resolvers run last, since they may need any other relocation.
        let first_orphan = left_over.first().map(|group| group.name).filter(|_| usual_fate == Fate::Discarded);
        let rest: Vec<Fixup> =
            left_over.into_iter().flat_map(|group| group.fixups).chain::<Vec<_>>(resolvers).collect();
        match groups.last_mut() {
            Some(last) => last.fixups.extend(rest),
            None => groups.push(Group { name: first_orphan.unwrap_or(usual), fixups: rest, may_be_sorted: true }),
        }
        groups.into_iter().chain(discarded).collect()
    }

    /// The GOT's come first, and the others in the order of first use.
    fn by_name(&self, fixups: Vec<Fixup>) -> Vec<Group> {
        let (mut groups, mut positions) = (Vec::new(), HashMap::new());
        for run in fixups.chunk_by(|a, b| a.section == b.section) {
            let name = match self.inputs.sections[run[0].section].name {
                b".dynbss" => b".bss",
                name => name,
            };
            let position = *positions.entry(name).or_insert_with(|| {
                groups.push(Group { name: self.table_name(name), fixups: Vec::new(), may_be_sorted: false });
                groups.len() - 1
            });
            groups[position].fixups.extend_from_slice(run);
        }
        if let Some(&position) = positions.get(&b".got"[..]) {
            groups[..=position].rotate_right(1);
        }
        groups
    }

    /// Makes one group of all that the output section `.rela.dyn` takes, unless `-z nocombreloc` keeps them apart.
    fn join_usual_table(&self, taken: Vec<(RuleId, Group)>) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        for (rule, group) in taken {
            let is_usual = self.destinations.of_usual_table.contains(&rule);
            let may_be_sorted = is_usual && !self.options.dynamic.keeps_relocations_apart;
            match groups.last_mut() {
                Some(last) if may_be_sorted && last.may_be_sorted => last.fixups.extend(group.fixups),
                _ => groups.push(Group { may_be_sorted, ..group }),
            }
        }
        groups
    }

    fn table_name(&self, suffix: &[u8]) -> &'static [u8] {
        [self.form.relocation_section().1.as_bytes(), suffix].concat().leak()
    }

    fn fate(&self, name: &'static [u8]) -> Fate {
        let section = made_section(self.owner, name, self.form.relocation_section().0, elf::SHF_ALLOC.0, 1);
        let found = self.matcher.for_file(self.inputs.origins[self.owner]).first(&section);
        match self.matcher.rule_of(found) {
            Some(rule) if self.destinations.discarding.contains(&rule) => Fate::Discarded,
            Some(rule) => Fate::Taken(rule),
            None => Fate::Orphan,
        }
    }
}
