//! Selection: which sections are linked. It builds the table of sections, finds each one's rule, decides what other
//! modules see, and drops what nothing uses or what another section repeats.

mod commons;
mod draft;
mod duplicates;
mod exports;
mod frames;
pub mod gc;
mod generated;
mod icf;
mod of_file;
mod section_table;
mod split_stacks;
mod symbol_versions;
mod trace;

use tsugi_base::Result;
use tsugi_layout::Dialect;
use tsugi_layout::Layout;

pub use self::draft::Draft;
pub use self::exports::Exports;
pub use self::frames::{FrameTable, Frames, Record, RecordKind, STUB_FDE_OFFSET, StubFrames};
pub use self::gc::Graph;
use self::generated::report_lost;
use crate::addresses::{Edits, ScriptView, adopt_script_symbols};
use crate::cpu;
use crate::inputs::Inputs;
use crate::inputs::State;
use crate::job::Job;
use crate::load::{DEFAULT_ENTRY, Goal};
use crate::resolve::Resolved;

pub fn sections(resolved: Resolved, mut layout: Layout, goal: &Goal, job: Job<'_>) -> Result<Draft> {
    let (Job { options, diagnostics, timer }, matcher) = (job, &goal.matcher);
    let Resolved { files, mut symbols, mut duplicates, compiled, .. } = resolved;
    for (&id, common) in &mut symbols.commons {
        // A script's assignment takes a common symbol's place, so that needs no space.
        if symbols.resolutions[id].is_scripted {
            (common.size, common.alignment) = (0, 1);
        }
    }
    if options.dynamic.leaves_commons_undefined {
        symbols.commons.drain().for_each(|(id, _)| symbols.resolutions[id].state = State::Undefined);
    }
    let mut inputs =
        timer.pass("match sections", || Inputs::new(goal.target, files, symbols, matcher, options, diagnostics))?;
    let copies = duplicates::settle(&mut duplicates, &mut inputs);
    generated::trace(&mut inputs, &compiled, matcher, options);
    trace::print(&inputs, options);
    layout
        .settle_constants(&mut ScriptView::new(&inputs.symbols, &inputs.definitions, &Edits::default()), diagnostics)?;
    adopt_script_symbols(&mut inputs, &layout);
    duplicates::report_duplicates(&duplicates, &inputs, &layout, matcher, job);
    duplicates::report_library_warnings(&mut inputs, job);

    let exports =
        timer.pass("choose exports", || exports::decide(&mut inputs, &layout, &goal.requests, options, diagnostics))?;
    let cpu = timer.pass("merge attributes", || cpu::for_objects(&inputs, options, diagnostics))?;
    split_stacks::widen(&mut inputs, &*cpu, options)?;
    let frames = timer.pass("parse unwind tables", || Frames::parse(&inputs));

    let entry = inputs.symbols.find(goal.entry.as_deref().unwrap_or(DEFAULT_ENTRY));
    let hooks = options.dynamic.start_and_end();
    let named = goal.roots.iter().map(String::as_str).chain(hooks).filter_map(|name| inputs.symbols.find(name));
    let matching = inputs.symbols.names.matching(&options.lld.undefined_patterns);
    let named = named.chain(matching.filter(|&id| inputs.symbols.resolutions[id].is_defined_by_file()));
    let kept: Vec<_> = named.chain(entry).chain(cpu.roots()).chain(exports.iter().map(|export| export.0)).collect();
    let mut live =
        timer.pass("collect garbage", || gc::live_sections(&inputs, &frames, &kept, &layout, matcher, options));

    gc::keep_empty_roots(&mut inputs, &kept, options);
    copies.into_iter().for_each(|id| live[id] = false);
    if options.collects_garbage && options.dialect == Dialect::GNU {
        gc::check_patchable_entries(&inputs, &live, diagnostics);
    }
    // A joined object does not start anywhere.
    let entry = entry.filter(|_| !options.sections.is_relocatable);
    let mut draft = Draft { inputs, layout, live, frames, cpu, exports, kept, entry };
    timer.pass("fold sections", || icf::fold(&mut draft, matcher, options));
    generated::keep_early_debug_sections(&draft.inputs, &compiled, &mut draft.live);
    report_lost(&draft, &compiled, matcher, diagnostics);
    Ok(draft)
}
