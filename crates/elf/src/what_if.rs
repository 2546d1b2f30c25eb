//! Lays a link out once more with `--shrink` turned the other way: to say how much the option has saved, or whether it
//! would make a region that overflows fit. Also lays one out on trial, to see which loads from the GOT must stay.

use object::elf;
use tsugi_base::diagnostics::Kind;
use tsugi_base::timing::Timer;
use tsugi_base::{Diagnostics, Id, IdVec, units};
use tsugi_layout::{Layout, SectionId, Traits};
use tsugi_report::stack::HintsFile;
use tsugi_script::{Binary, Term};

use crate::format::fits_signed;
use crate::job::Job;
use crate::load::Goal;
use crate::place::Placed;
use crate::select::Draft;
use crate::{banks, prove, rewrite, synthesise};

/// The draft before its code is rewritten.
pub struct Alternative(Draft);

impl Alternative {
    /// `None` where nobody can come to ask.
    pub fn keep(draft: &Draft, goal: &Goal, Job { options, .. }: Job<'_>) -> Option<Self> {
        let is_wanted = match options.sections.shrinks {
            true => !options.reports.is_empty(),
            false => {
                draft.layout.program.regions.len() > 1
                    && rewrite::can_shrink(draft, options)
                    && may_overflow(draft, goal)
            }
        };
        is_wanted.then(|| Self(draft.clone()))
    }

    pub fn compare(self, placed: &mut Placed, hints: Option<&HintsFile>, goal: &Goal, job: Job<'_>) {
        let Draft { inputs, layout, .. } = &mut placed.draft;
        if let Some(shrinkage) = &mut inputs.shrinkage {
            let plain = self.lay_out(false, hints, goal, job);
            shrinkage.total = plain.map(|plain| stored_size(&plain) as i64 - stored_size(layout) as i64);
        } else if layout.has_misfit()
            && let Some(shrunk) = self.lay_out(true, hints, goal, job)
        {
            job.diagnostics.revise(|message| {
                if let Kind::RegionOverflow(name) = &message.kind {
                    message.notes.extend(advice(name, layout, &shrunk));
                }
                true
            });
        }
    }

    fn lay_out(self, shrinks: bool, hints: Option<&HintsFile>, goal: &Goal, job: Job<'_>) -> Option<Layout> {
        job.timer.pass("lay out the other way", || {
            let (mut draft, job) =
                (self.0, Job { diagnostics: &Diagnostics::default(), timer: &Timer::start(), ..job });
            if shrinks {
                let reached = taken_by_reach(&draft, hints, goal, job);
                rewrite::shrink(&mut draft, &goal.matcher, &reached, job);
            }
            banks::prepare(&mut draft, goal, job).ok()?;
            let tables = synthesise::tables(&mut draft, goal, job).ok()?;
            Some(prove::lay_out(draft, &tables, hints, goal, job).ok()?.draft.layout)
        })
    }
}

/// The sections that `REACHABLE_FROM` rules take while the code is as it came. `--shrink` must know them beforehand, since
/// code that it has rewritten cannot leave its neighbours.
pub fn taken_by_reach(draft: &Draft, hints: Option<&HintsFile>, goal: &Goal, job: Job<'_>) -> Vec<SectionId> {
    if draft.layout.program.rules_by_reach().next().is_none() || !rewrite::can_shrink(draft, job.options) {
        return Vec::new();
    }
    let plain = Alternative(draft.clone()).lay_out(false, hints, goal, job);
    // The real layout tells of whatever goes wrong here. Later phases add sections of their own.
    let taken = plain.into_iter().flat_map(|layout| layout.state.premises.reached.into_keys());
    taken.filter(|id| id.index() < draft.inputs.sections.len()).collect()
}

/// A load from the GOT is replaced before there are addresses, and the replacement reaches only 2 GiB. Only a script or
/// an option that names a large address can put a symbol further away, so other links are spared the trial.
pub fn keep_far_loads(draft: &mut Draft, goal: &Goal, job: Job<'_>) {
    let is_large = |address: u64| !fits_signed(address as i64, 31);
    let mut names_large = job.options.section_starts.iter().chain(&job.options.segment_starts).any(|it| is_large(it.1));
    for expression in draft.layout.program.expressions() {
        expression.walk(&mut |part| match part.term {
            Term::Number { value, .. } => names_large |= is_large(value),
            Term::Binary(Binary::ShiftLeft | Binary::Multiply, _) => names_large = true,
            _ => {}
        });
    }
    if !names_large || job.options.sections.is_relocatable || !draft.cpu.may_replace_loads(&draft.inputs) {
        return;
    }
    job.timer.pass("look for far data", || {
        // The real layout tells of whatever goes wrong here.
        let (mut copy, job) =
            (draft.clone(), Job { diagnostics: &Diagnostics::default(), timer: &Timer::start(), ..job });
        if let Ok(tables) = synthesise::tables(&mut copy, goal, job)
            && let Ok(placed) = banks::lay_out(copy, &tables, goal, job)
        {
            draft.cpu.keep_far_loads(&placed.image(&tables.got, job.options));
        }
    });
}

/// Whether a region that holds code is at least a quarter full of inputs alone. Other links are spared the copy.
fn may_overflow(Draft { inputs, layout, live, .. }: &Draft, goal: &Goal) -> bool {
    let mut contents = IdVec::filled((0u64, false), layout.program.regions.len());
    for (id, section) in inputs.sections.entries().filter(|&(id, section)| live[id] && section.has(elf::SHF_ALLOC)) {
        let Some(rule) = goal.matcher.rule_of(inputs.matches[id]) else { continue };
        let output = &layout.program.outputs[layout.program.rules[rule].output];
        if output.region.is_none() && section.has(elf::SHF_EXECINSTR) {
            return true;
        }
        for region in output.region.into_iter().chain(output.load_region) {
            let (size, has_code) = contents[region];
            contents[region] = (size.saturating_add(section.size), has_code || section.has(elf::SHF_EXECINSTR));
        }
    }
    let has_holes = !layout.state.reserved.is_empty();
    contents
        .entries()
        .any(|(region, &(size, has_code))| has_code && (has_holes || size >= layout.state.regions[region].length / 4))
}

fn stored_size(layout: &Layout) -> u64 {
    let outputs = layout.present_outputs().map(|id| &layout.state.outputs[id]);
    outputs.filter(|output| output.traits.contains(Traits::LOADED)).map(|output| output.size).sum()
}

/// Nothing for a region that shrinking does not help.
fn advice(name: &str, plain: &Layout, shrunk: &Layout) -> Option<String> {
    let region = plain.program.find_region(name)?;
    let (before, after) = (&plain.state.regions[region], &shrunk.state.regions[region]);
    let saved = before.cursor.checked_sub(after.cursor).filter(|&saved| saved != 0 || after.fits())?;
    let end = after.origin.wrapping_add(after.length);
    Some(match after.fits() {
        true => format!("--shrink would make it fit, with {} to spare", units::bytes(end.saturating_sub(after.cursor))),
        false => format!("--shrink would not make it fit: it would save {}", units::bytes(saved)),
    })
}
