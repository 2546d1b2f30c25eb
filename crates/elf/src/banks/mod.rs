//! Settles `RESERVE`, `> A | B`, `PACK` and `INIT_TABLE`.
//!
//! Each of them depends on the layout that it changes. Packed bytes hold addresses, and their size moves addresses. The
//! table lists the parts, and its size decides where a section is cut. So a copy of the draft is laid out on some
//! guesses, and what is found becomes the next guesses. Only a round whose guesses hold is kept, with its messages.
//!
//! It ends because nothing may go back and forth for ever. After a few rounds a size may only grow, and the bytes are
//! padded to it; the methods of packing stay, and routines are only added; and no plan is tried twice.

mod mistakes;
mod packing;
mod references;
mod table;

use std::collections::{BTreeMap, BTreeSet};

use hashbrown::HashSet;
use object::elf;
use tsugi_base::diagnostics::Kind;
use tsugi_base::{Diagnostic, Diagnostics, Id, Result};
use tsugi_layout::{Contents, FileId, OutputId, Plan, Planner, SectionId};

use self::mistakes::Review;
use self::packing::{Candidates, Methods};
use self::references::{References, Routines};
use crate::inputs::{Body, Definition, INIT_TABLE, Initialiser, Place, Routine, made_section};
use crate::job::Job;
use crate::load::Goal;
use crate::place::{self, Placed};
use crate::select::Draft;
use crate::synthesise::Tables;
use crate::write::Writer;

/// Three to eight are usual.
const MAX_ROUNDS: usize = 200;
/// How often sizes may shrink under one plan, and how often the methods may change.
const FREE_CHANGES: usize = 3;

/// Refuses what cannot work, and gives `INIT_TABLE` its section.
pub fn prepare(draft: &mut Draft, goal: &Goal, job: Job<'_>) -> Result<()> {
    let Some(first_use) = draft.layout.program.first_use_of_banks() else { return Ok(()) };
    mistakes::in_script(draft, first_use, job.options)?;
    let (inputs, Some(rule)) = (&mut draft.inputs, draft.layout.program.init_table) else { return Ok(()) };
    let word = inputs.target.word_size();
    let section = made_section(FileId::new(0), b".init_table", elf::SHT_PROGBITS, elf::SHF_ALLOC.0, word);
    let (id, symbol) = (inputs.add_section(section, Body::default(), None), inputs.intern(INIT_TABLE.as_bytes()));
    goal.matcher.reassign(&mut inputs.matches[id], rule);
    inputs
        .define_own(symbol, Definition { place: Place::Section(id), value: 0, kind: elf::STT_OBJECT, is_thumb: false });
    Ok(())
}

#[derive(Clone, Default, PartialEq, Eq)]
struct Sizes {
    entries: usize,
    /// Of each part of each packed section.
    images: BTreeMap<OutputId, Vec<u64>>,
}

impl Sizes {
    fn at_least(mut self, other: &Self) -> Self {
        self.entries = self.entries.max(other.entries);
        for (id, sizes) in &mut self.images {
            sizes
                .iter_mut()
                .zip(other.images.get(id).into_iter().flatten())
                .for_each(|(size, &other)| *size = other.max(*size));
        }
        self
    }
}

#[derive(Default)]
struct Guesses {
    methods: Methods,
    routines: BTreeSet<Routine>,
    sizes: Sizes,
    plan: Plan,
}

struct Rounds<'r> {
    draft: &'r Draft,
    references: References,
    routines: Routines,
    /// The code that rewriting has put behind other code.
    attached: HashSet<SectionId>,
    guesses: Guesses,
    candidates: Candidates,
    planner: Planner,
    method_changes: usize,
    size_changes: usize,
}

/// Takes the place of [`place::lay_out`].
pub fn lay_out(draft: Draft, tables: &Tables, goal: &Goal, job: Job<'_>) -> Result<Placed> {
    let Some(first_use) = draft.layout.program.first_use_of_banks() else {
        return place::lay_out(draft, tables, &goal.matcher, job);
    };
    let mut rounds = Rounds::new(&draft, goal);
    for _ in 0..MAX_ROUNDS {
        let said = Diagnostics::default();
        let outcome = rounds.next(tables, goal, Job { diagnostics: &said, ..job }).transpose();
        if let Some(outcome) = outcome {
            said.revise(|message| {
                job.diagnostics.report(message.clone());
                false
            });
            return outcome;
        }
    }
    let error = Diagnostic::error(format!("the parts and packed sizes do not settle in {MAX_ROUNDS} rounds"));
    Err(error.at(first_use.clone(), "").into())
}

impl<'r> Rounds<'r> {
    fn new(draft: &'r Draft, goal: &Goal) -> Self {
        let inputs = &draft.inputs;
        let references = References::new(draft, |id| goal.matcher.discards(inputs.matches[id], &draft.layout.program));
        Self {
            draft,
            routines: Routines::new(inputs, &references),
            references,
            attached: (inputs.tables.iter().flat_map(|table| &table.added).map(|&(_, added)| added))
                .chain(inputs.shrinkage.iter().flat_map(|shrinkage| &shrinkage.attached).copied())
                .collect(),
            guesses: Guesses::default(),
            candidates: Candidates::default(),
            planner: Planner::default(),
            method_changes: 0,
            size_changes: 0,
        }
    }

    fn draft_on_guesses(&self) -> Draft {
        let (mut draft, Guesses { routines, sizes, plan, .. }) = (self.draft.clone(), &self.guesses);
        if let Some(id) = table_section(&draft) {
            draft.inputs.sections[id].size = table::size(sizes.entries, &draft.inputs);
            self.routines.keep_only(routines, &mut draft);
        }
        let banks = &mut draft.layout.state.banks;
        (banks.plan, banks.packed_sizes) = (plan.clone(), sizes.images.clone());
        draft
    }

    /// `None` if a guess was wrong.
    fn next(&mut self, tables: &Tables, goal: &Goal, job: Job<'_>) -> Result<Option<Placed>> {
        let mut placed = place::lay_out(self.draft_on_guesses(), tables, &goal.matcher, job)?;
        let image = placed.image(&tables.got, job.options);
        let writer = Writer::new(&image, &placed.file, &placed.draft, tables);
        job.timer.pass("pack", || self.candidates.update(&writer, job.diagnostics))?;
        let (layout, inputs) = (image.layout, image.inputs);
        let methods = self.methods(&writer);
        let entries = self.entries(&writer, &methods);
        if self.revise(methods, &entries) {
            return Ok(None);
        }
        let (references, attached) = (&self.references, &self.attached);
        let contents = Contents {
            sections: &inputs.sections,
            uses: &|name| references.has_symbol(inputs, name),
            is_attached: &|id| attached.contains(&id),
            entry: self.start(),
        };
        if !layout.fits(inputs.target.last_address())
            && let Some(plan) = job.timer.pass("plan the parts", || self.planner.next(layout, &contents))
        {
            (self.guesses.plan, self.size_changes) = (plan, 0);
            return Ok(None);
        }
        job.diagnostics.revise(|message| {
            if let Kind::RegionOverflow(name) = &message.kind {
                let region = layout.program.find_region(name).into_iter();
                message.notes.extend(region.flat_map(|region| self.planner.notes(layout, &contents, region)));
            }
            true
        });
        layout.check_tables(&contents, job.diagnostics);
        job.diagnostics.report_all(table::overwritten_image(&entries, layout));
        Review { writer: &writer, draft: self.draft, references, entries: &entries, diagnostics: job.diagnostics }
            .run();

        let contents = self.contents(&writer, &entries);
        let inputs = &mut placed.draft.inputs;
        contents.into_iter().for_each(|(id, bytes)| inputs.replace_contents(id, bytes));
        if table_section(self.draft).is_some() {
            inputs.initialisers = entries;
        }
        Ok(Some(placed))
    }

    fn start(&self) -> Option<SectionId> {
        self.draft.inputs.section_of(self.draft.entry?)
    }

    fn entries(&self, writer: &Writer<'_>, methods: &Methods) -> Vec<Initialiser> {
        let routine_of =
            |part| methods.get(&writer.layout.whole_of(part)).copied().map_or(Routine::Copy, Routine::Unpack);
        table::entries(writer.inputs, writer.layout, self.start(), routine_of)
    }

    fn methods(&self, writer: &Writer<'_>) -> Methods {
        if self.method_changes >= FREE_CHANGES {
            return self.guesses.methods.clone();
        }
        // Copying costs nothing more if a section without `PACK` needs it.
        let is_candidate = |part| self.candidates.has(writer.layout.whole_of(part));
        let routine_of = |part| if is_candidate(part) { Routine::Clear } else { Routine::Copy };
        let others = table::entries(writer.inputs, writer.layout, self.start(), routine_of);
        self.candidates.smallest(|routine| {
            let cost = self.routines.cost(routine, &self.draft.inputs)?;
            Some(if others.iter().any(|entry| entry.routine == routine) { 0 } else { cost })
        })
    }

    /// Says whether any guess but the plan was wrong.
    fn revise(&mut self, methods: Methods, entries: &[Initialiser]) -> bool {
        let entries = if table_section(self.draft).is_some() { entries } else { &[] };
        let sizes_of =
            |(&id, &packing)| (id, self.candidates.images(id, packing).iter().map(|it| it.len() as u64).collect());
        let sizes = Sizes { entries: entries.len(), images: methods.iter().map(sizes_of).collect() };
        let guesses = &mut self.guesses;
        let kept = guesses.routines.iter().copied().filter(|_| self.method_changes >= FREE_CHANGES);
        let routines: BTreeSet<Routine> = entries.iter().map(|entry| entry.routine).chain(kept).collect();
        if (&methods, &routines) != (&guesses.methods, &guesses.routines) {
            // A plan names the input sections, and other ones are linked now.
            (*guesses, self.planner) =
                (Guesses { methods, routines, sizes, plan: Plan::default() }, Planner::default());
            (self.method_changes, self.size_changes) = (self.method_changes + 1, 0);
            return true;
        }
        let sizes = if self.size_changes < FREE_CHANGES { sizes } else { sizes.at_least(&guesses.sizes) };
        self.size_changes += 1;
        std::mem::replace(&mut guesses.sizes, sizes) != guesses.sizes
    }

    /// The final bytes of the table and of each packed image.
    fn contents(&self, writer: &Writer<'_>, entries: &[Initialiser]) -> Vec<(SectionId, Vec<u8>)> {
        let (layout, size_of) = (writer.layout, |id: SectionId| writer.inputs.sections[id].size);
        let mut contents =
            Vec::from_iter(table_section(self.draft).map(|id| (id, table::bytes(entries, size_of(id), writer))));
        for (&id, &packing) in &self.guesses.methods {
            for (part, packed) in layout.parts_of(id).zip(self.candidates.images(id, packing)) {
                let image = layout.state.outputs[part].banked.image.and_then(|image| layout.inputs_of(image).next());
                let (image, mut bytes) = (image.expect("a packed part has an image"), packed.clone());
                bytes.resize(size_of(image) as usize, 0);
                contents.push((image, bytes));
            }
        }
        contents
    }
}

fn table_section(draft: &Draft) -> Option<SectionId> {
    draft.layout.program.init_table.and_then(|_| draft.inputs.section_defining(INIT_TABLE))
}
