//! `--shrink`: hands the code to `tsugi_shrink`, and puts what comes back in its place.

mod constants;
mod global_pointer;
mod groups;
mod permissions;
mod piece_frames;
mod pieces;
mod results;
mod strings;

use hashbrown::HashSet;
use tsugi_base::{Diagnostic, Id};
use tsugi_layout::{Matcher, SectionId};
use tsugi_machine_code::Reason;
use tsugi_shrink::Why;

use super::checked::Snapshot;
use super::{machine_code, replacement};
use crate::inputs::Shrinkage;
use crate::job::Job;
use crate::options::Options;
use crate::select::Draft;

/// `REACHABLE_FROM` rules are expected to take the sections of `reached`.
pub fn shrink(draft: &mut Draft, matcher: &Matcher, reached: &[SectionId], job: Job<'_>) {
    let Job { options, diagnostics, timer } = job;
    if let Some(obstacle) = obstacle(draft, options) {
        return diagnostics.report(Diagnostic::error(format!("--shrink {obstacle}")));
    }
    let mut code = timer.pass("describe code", || machine_code::describe(draft));
    code.iter_mut().for_each(|code| permissions::forget_late_targets(&draft.inputs, code));
    let mut requests = permissions::requests(draft, &code, matcher, reached, job);
    let mut shrinkage = Shrinkage::default();
    let near_pointer = timer.pass("shrink constants", || {
        shrinkage.savings.push(("unused strings".into(), strings::blank_unused(draft) as i64));
        shrinkage.sequences = constants::orders(draft, matcher);
        global_pointer::choose(draft, &code, &requests, &mut shrinkage, matcher, options)
    });
    permissions::add_values(&draft.inputs, &code, &near_pointer, &mut requests);
    global_pointer::keep_from_others(&shrinkage, &mut requests);

    let original = timer.pass("read old code", || Snapshot::take(draft, &code));
    let mut decoded = None;
    let decode = || decoded = Some(original.decode());
    let mut shrunk = timer.pass("shrink code", || tsugi_shrink::shrink(&requests, decode));
    let decoded = decoded.expect("shrinking has run it");
    // The short jumps of one section count on the size of others, so all are shrunk again without one that is refused.
    let descriptions = loop {
        let changed = shrunk.sections.iter().map(|new| new.section);
        let mut refused: HashSet<SectionId> =
            changed.filter(|&number| decoded.has_unknown_step(number)).map(id_of).collect();
        let why = if refused.is_empty() { Why::Descriptions } else { Why::NotUnderstood(Reason::StrayRelocation) };
        if refused.is_empty() {
            match timer.pass("follow code", || replacement::descriptions_after(&draft.inputs, results::moves(&shrunk)))
            {
                Ok(descriptions) => break descriptions,
                Err(refusals) => refused.extend(refusals.into_iter().map(|refusal| refusal.section)),
            }
        }
        for request in requests.iter_mut().filter(|request| refused.contains(&id_of(request.number))) {
            request.exemption = Some(why);
        }
        shrunk = timer.pass("shrink code again", || tsugi_shrink::shrink(&requests, || ()));
    };
    let moves = timer.pass("replace code", || results::install(draft, &code, shrunk, descriptions, &mut shrinkage));
    timer.pass("check code", || original.compare(decoded, draft, moves));
    draft.inputs.shrinkage = Some(shrinkage);
}

pub fn can_shrink(draft: &Draft, options: &Options) -> bool {
    obstacle(draft, options).is_none()
}

/// Why the link cannot be shrunk, as the end of a sentence.
fn obstacle(Draft { inputs, cpu, layout, .. }: &Draft, options: &Options) -> Option<&'static str> {
    Some(if inputs.files.first().is_none_or(|file| cpu.machine_code(&file.object).is_none()) {
        "supports only RISC-V and little-endian Thumb code"
    } else if options.sections.is_relocatable {
        "cannot be used with -r, since it needs the whole program"
    } else if inputs.linkage.is_dynamic || inputs.linkage.is_position_independent {
        "cannot be used for a dynamic or position-independent link"
    } else if !options.sections.order.is_empty() || options.section_sort.is_some() {
        "cannot be used with --symbol-ordering-file or --sort-section, since it chooses the order of the sections"
    } else if layout.program.has_spilling_class() {
        "cannot be used with a CLASS that is used twice, which may part a function from the code that it shares"
    } else if !options.lld.shuffles.is_empty() || options.lld.padding_seed.is_some() {
        "cannot be used with --shuffle-sections or --randomize-section-padding, since it counts on distances"
    } else if options.spills_between_regions {
        "cannot be used with --enable-non-contiguous-regions, which may part a function from the code that it shares"
    } else {
        return None;
    })
}

/// `tsugi_shrink` knows a section by the index of its id.
fn id_of(number: u32) -> SectionId {
    SectionId::new(number as usize)
}
