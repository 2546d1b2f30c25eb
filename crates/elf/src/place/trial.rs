//! Lays a copy of the link out in another dialect, so that a lint can tell what would move.

use tsugi_base::timing::Timer;
use tsugi_base::{Diagnostics, Id, Result};
use tsugi_layout::{Dialect, Layout, Matcher, Program, Switch};
use tsugi_report::lint::NoObjects;

use super::{Placed, lay_out};
use crate::addresses::{Edits, ScriptView};
use crate::job::Job;
use crate::options::Options;
use crate::quirks::lld;
use crate::select::{Draft, gc};
use crate::synthesise::Tables;

pub struct Trial {
    /// With its layout as it was when all files were loaded.
    draft: Draft,
}

impl Trial {
    pub fn new(draft: &Draft, as_loaded: Layout) -> Self {
        Self { draft: Draft { layout: as_loaded, ..draft.clone() } }
    }

    /// Every trial takes for granted what was found of the real layout's code.
    pub fn on_premises_of(mut self, placed: &Placed) -> Self {
        self.draft.layout.state.premises = placed.draft.layout.state.premises.clone();
        self
    }

    /// The scripts as they were read.
    pub fn program(&self) -> &Program {
        &self.draft.layout.program
    }

    /// The result lists no section that the layout itself added, such as a pool of veneers: those have other ids in
    /// each trial.
    pub fn lay_out(
        &self,
        program: Program,
        tables: &Tables,
        options: &Options,
        diagnostics: &Diagnostics,
    ) -> Result<Layout> {
        let (mut draft, matcher) = (self.draft.clone(), Matcher::new(&program)?);
        draft.layout.program = program;
        self.select_again(&mut draft, &matcher, options, diagnostics)?;
        let Placed { draft: Draft { mut layout, .. }, .. } =
            lay_out(draft, tables, &matcher, Job { options, diagnostics, timer: &Timer::start() })?;
        layout
            .members
            .iter_mut()
            .for_each(|members| members.retain(|id| id.index() < self.draft.inputs.sections.len()));
        if layout.program.dialect == Dialect::LLD {
            diagnostics.report_all(lld::split_relro(&layout));
            diagnostics.report_all(lld::overlap_with_zeros(&layout).filter(|_| !options.skips_section_checks));
        }
        Ok(layout)
    }

    /// The dialect has a say in constants, in which rule takes a section, and in what is collected.
    fn select_again(
        &self,
        draft: &mut Draft,
        matcher: &Matcher,
        options: &Options,
        diagnostics: &Diagnostics,
    ) -> Result<()> {
        let (Draft { inputs, layout, live, frames, kept, .. }, real) = (draft, self.program().dialect);
        if real.has(Switch::ArchiveOrder) {
            // GNU ld would have met the script among the files, usually first. What fails here is tried again below.
            let _ = layout.assign_while_loading(0..layout.program.assignments.len(), &mut NoObjects);
        }
        layout.settle_constants(
            &mut ScriptView::new(&inputs.symbols, &inputs.definitions, &Edits::default()),
            diagnostics,
        )?;
        let runs = inputs.sections.as_slice().chunk_by(|a, b| a.file == b.file);
        let matches = runs.flat_map(|run| {
            let matcher = matcher.for_file(inputs.origins[run[0].file]);
            run.iter().map(move |section| matcher.first(section))
        });
        inputs.matches = matches.collect();

        let agrees = |switch| layout.program.dialect.has(switch) == real.has(switch);
        if options.collects_garbage
            && !(agrees(Switch::ImplicitKeep) && agrees(Switch::StartStop) && agrees(Switch::LinkOrder))
        {
            let found = gc::live_sections(inputs, frames, kept, layout, matcher, options);
            // Of the notes that were merged, only one stays whatever is collected.
            live.ids().filter(|&id| !inputs.bodies[id].is_merged_note()).for_each(|id| live[id] = found[id]);
        }
        // Debug information moves nothing that is loaded, and merging its strings would cost more than all the rest.
        live.ids().for_each(|id| live[id] &= !inputs.sections[id].is_debug());
        Ok(())
    }
}
