//! Finds the tables that code walks from a symbol of the script. No reserved range may come into one.
//!
//! Within a section a table moves together with its symbols. A symbol outside the section stays behind, and it may
//! just as well end what comes before. So there the finished layout is checked.

use std::ops::Range;

use object::elf;
use tsugi_base::diagnostics::Severity;
use tsugi_base::{Diagnostic, Diagnostics};
use tsugi_script::Name;

use super::outline::{Contents, Outliner};
use super::uses::{Users, Uses};
use crate::plan::Block;
use crate::{Layout, OutputId, RuleId, SectionId, Statement, Step, end_names};

/// What a walk through the script meets.
enum Item<'l> {
    Label(Label<'l>),
    /// Bytes of this section that may belong to a table.
    Entries(OutputId),
    /// Other bytes, or the start of another region.
    Break,
}

struct Label<'l> {
    name: &'l Name,
    address: u64,
}

impl Outliner<'_> {
    /// The runs of steps that a symbol in use bounds, and that hold only inputs that someone has named on purpose.
    pub(super) fn tables(&self, id: OutputId) -> Vec<Range<usize>> {
        let (layout, steps) = (self.layout, self.layout.whole_steps(id));
        let is_label =
            |step: &Step| matches!(step, Step::Assign(id) if self.uses.is_label(&layout.program.assignments[*id]));
        let labels = (0..steps.len()).filter(|&index| is_label(&steps[index]));
        let is_bounded_outside = self.uses.properties_of(&layout.program.outputs[id].name).next().is_some()
            || layout.label_behind(id, self.uses).is_some();
        let edges: Vec<usize> =
            is_bounded_outside.then_some(0).into_iter().chain(labels).chain([steps.len()]).collect();
        let may_be_in_table = |step: &Step| !matches!(*step, Step::Inputs(rule) if !self.may_take_table(id, rule));
        // Such a table needs no second symbol, since an entry can mark its end.
        let is_kept =
            |step: &&Step| !matches!(**step, Step::Inputs(rule) if !self.keeps(rule) || self.is_ordinary(rule));
        let table_in = |run: Range<usize>| match steps[run.clone()].iter().all(may_be_in_table) {
            true => Some(run),
            false => {
                let length = steps[run.clone()].iter().take_while(is_kept).count();
                is_label(&steps[run.start]).then_some(run.start..run.start + length)
            }
        };
        edges.windows(2).filter_map(|pair| table_in(pair[0]..pair[1])).collect()
    }

    fn keeps(&self, rule: RuleId) -> bool {
        self.layout.program.rules[rule].syntax.as_ref().is_some_and(|syntax| syntax.keeps)
    }

    fn may_take_table(&self, id: OutputId, rule: RuleId) -> bool {
        let is_code = |&member: &SectionId| self.contents.sections[member].has(elf::SHF_EXECINSTR);
        !self.is_ordinary(rule) && (self.keeps(rule) || !self.layout.whole_members(id, rule).iter().any(is_code))
    }
}

impl<'l> Outliner<'l> {
    fn items(&self) -> Vec<Item<'l>> {
        let (layout, mut items, mut region) = (self.layout, Vec::new(), None);
        for statement in &layout.program.statements {
            match *statement {
                Statement::Assign(id) => items.extend(self.item(&Step::Assign(id), None)),
                Statement::Output(id) if layout.whole_of(id) == id => {
                    let placed = &layout.state.outputs[id];
                    if layout.parts_of(id).any(|part| layout.state.outputs[part].size != 0) {
                        if !placed.traits.occupies_memory() {
                            continue;
                        }
                        let earlier = region.replace(placed.region);
                        items.extend(earlier.filter(|&earlier| earlier != placed.region).map(|_| Item::Break));
                    }
                    items.extend(layout.whole_steps(id).iter().filter_map(|step| self.item(step, Some(id))));
                }
                _ => {}
            }
        }
        items
    }

    fn item(&self, step: &Step, output: Option<OutputId>) -> Option<Item<'l>> {
        let (layout, state) = (self.layout, &self.layout.state);
        match *step {
            Step::Assign(id) if self.uses.is_label(&layout.program.assignments[id]) => {
                let name = &layout.program.assignments[id].target;
                let symbol = state.script_symbol(&name.text).filter(|symbol| symbol.assignment == Some(id))?;
                Some(Item::Label(Label { name, address: state.value_of(symbol) }))
            }
            Step::Assign(id) => {
                let makes_room = !matches!(state.banks.moves.get(&id)?.block, Block::Bytes { size: 0, .. });
                makes_room.then_some(Item::Entries(output?))
            }
            Step::Inputs(rule) => {
                let id = output?;
                layout.whole_members(id, rule).iter().find(|&&member| self.contents.sections[member].size != 0)?;
                Some(if self.may_take_table(id, rule) { Item::Entries(id) } else { Item::Break })
            }
            Step::Data { .. } => output.map(Item::Entries),
            Step::Assert(_) | Step::Fill(_) => None,
        }
    }
}

fn labels<'i, 'l>(items: &'i [Item<'l>]) -> impl DoubleEndedIterator<Item = &'i Label<'l>> {
    items.iter().filter_map(|item| if let Item::Label(label) = item { Some(label) } else { None })
}

impl Layout {
    /// Reports the tables that have a reserved range between their symbols.
    pub fn check_tables(&self, contents: &Contents<'_>, diagnostics: &Diagnostics) {
        if self.state.reserved.is_empty() {
            return;
        }
        let uses = Uses::new(&self.program, Users::Program, contents.uses);
        let items = Outliner { layout: self, contents, uses: &uses }.items();
        let runs: Vec<_> = items.chunk_by(|a, b| std::mem::discriminant(a) == std::mem::discriminant(b)).collect();
        for window in runs.windows(3) {
            if let [before, [Item::Entries(id), ..], after] = window {
                diagnostics.report_all(self.torn_table(*id, before, after));
            }
        }
    }

    /// Only names tell for certain that two symbols belong together.
    fn torn_table(&self, id: OutputId, before: &[Item<'_>], after: &[Item<'_>]) -> Option<Diagnostic> {
        let end_of = |start: &Label<'_>| {
            end_names(&start.name.text).find_map(|name| labels(after).find(|end| end.name.text == name))
        };
        let named = labels(before).find_map(|start| Some((start, end_of(start)?)));
        let (start, end) = named.or_else(|| labels(before).next_back().zip(labels(after).next()))?;
        let reserved = self.reserved_in(&(start.address..end.address))?;
        let message = format!("a reserved range lies between `{}` and `{}`", start.name.text, end.name.text);
        let finding = Diagnostic::of_severity(Severity::error_if(named.is_some()), message)
            .at(start.name.place.clone(), format!("{:#x}", start.address))
            .at(end.name.place.clone(), format!("{:#x}", end.address))
            .at(reserved.place.clone(), format!("{:#x} to {:#x}", reserved.range.start, reserved.range.end))
            .note("code that walks from one to the other would run into it")
            .note(format!("set both inside `{}`, and they move with its contents", self.program.outputs[id].name));
        Some(finding.of_lint("moved-by-reserve"))
    }
}
