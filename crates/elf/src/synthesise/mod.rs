//! Synthesis: the sections that the linker makes itself. They get their sizes here, before the layout, and go through
//! the script like any other input. Each table also knows how to write itself.

mod dynamic;
mod got;
mod notes;
pub mod permissions;
mod properties;
mod scan;
mod sframe;

use tsugi_base::Result;

pub use self::dynamic::Dynamic;
use self::dynamic::firmware;
pub use self::notes::{GNU_NOTE_HEADER, Notes};
pub use self::permissions::is_stack_executable;
use crate::image::Got;
use crate::job::Job;
use crate::load::Goal;
use crate::select::Draft;

pub struct Tables {
    pub notes: Notes,
    pub got: Got,
    pub dynamic: Dynamic,
}

pub fn tables(draft: &mut Draft, goal: &Goal, job: Job<'_>) -> Result<Tables> {
    let (Job { options, diagnostics, timer }, matcher) = (job, &goal.matcher);
    if firmware::is_firmware(draft, options) {
        draft.inputs.is_firmware = true;
        firmware::reserve_sections(&mut draft.inputs, matcher, options);
    }
    let notes = notes::add(draft, matcher, options, diagnostics);
    if options.sections.is_relocatable {
        return Ok(Tables { notes, got: Got::default(), dynamic: Dynamic::none(goal.target) });
    }
    let mut needs = timer.pass("scan relocations", || scan::needs(draft, matcher, options));
    let mut demands = std::mem::take(&mut needs.demands);
    let pins_function = demands.pinned.iter().any(|&id| draft.inputs.definitions[id].kind == object::elf::STT_FUNC);
    needs.has_stubs = pins_function || !(demands.calls.is_empty() && demands.indirect.is_empty());
    if draft.inputs.is_firmware {
        needs.has_got |= !demands.calls.is_empty();
        demands.slots_by_first_use = needs.slots.clone();
        firmware::add_discarded(&mut demands.fixups, draft, matcher);
        let private = firmware::declared_in_private(draft, &demands);
        draft.exports.extend(draft.inputs.spared_by_versions(private, &goal.requests, diagnostics));
    }
    let (dialect, form) = (draft.layout.program.dialect, goal.target.for_loader(options));
    let mut dynamic = Dynamic::before_got(draft, &mut demands, &notes, options);
    needs.has_got |= dynamic.spare_slots(&mut needs.slots);
    let mut got = timer.pass("plan the GOT", || got::plan(&mut draft.inputs, needs, matcher, dialect, form));
    timer.pass("plan dynamic tables", || dynamic.plan(draft, demands, &mut got, &notes, goal, job))?;

    draft.cpu.add_sections(&mut draft.inputs, matcher, &draft.layout.program)?;
    Ok(Tables { notes, got, dynamic })
}
