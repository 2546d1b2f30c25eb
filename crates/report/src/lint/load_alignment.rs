//! Load images that start-up code cannot copy by words.
//!
//! Aligning the image is half the cure. Start-up code finds it through a symbol, which has to move with it.

use tsugi_base::{Diagnostic, Finding};
use tsugi_layout::{Layout, Output, OutputId, Placed};
use tsugi_script::{Assignment, SectionProperty, Term};

use super::images::copied;
use super::{Findings, Link, MISALIGNED_LOAD_ADDRESS};
use crate::placement::region_at;

/// Start-up code copies no more than this at a time, so any further alignment does not matter to an image.
const COPY_WORD: u64 = 4;

pub fn misaligned(layout: &Layout, link: &Link<'_>) -> Findings {
    // The images behind the first are usually misaligned because it is.
    let is_in_table = |output: &Output| layout.program.init_table.is_some() && !output.is_overlay();
    let is_exempt = |output: &Output| is_in_table(output) || output.syntax.name.place.silences(MISALIGNED_LOAD_ADDRESS);
    let first = copied(layout).find(|(_, output, placed)| !is_exempt(output) && is_misaligned(layout, output, placed));
    let Some((id, output, placed)) = first else { return Vec::new() };
    let (name, address) = (&output.name, placed.load_address);
    let place = output.syntax.load_address.as_ref().map_or(&output.syntax.name.place, |written| &written.place);
    let message = format!("`{name}` is stored at {address:#x}, which is not a multiple of {COPY_WORD}");
    let label = format!("its contents are aligned to {}; copying them by words may fault", placed.alignment());
    let warning = Diagnostic::advice(message).at(place.clone(), label);
    let (leader, leader_placed) = leader(layout, id);
    vec![remedies(layout, link, leader, leader_placed).into_iter().fold(warning, Finding::note)]
}

/// The section whose `AT(...)` decides where this one is stored: one without keeps the distance of those before it.
fn leader(layout: &Layout, id: OutputId) -> (&Output, &Placed) {
    let own = (&layout.program.outputs[id], &layout.state.outputs[id]);
    if own.0.syntax.load_address.is_some() || own.0.load_region.is_some() {
        return own;
    }
    let distance = |placed: &Placed| placed.address.wrapping_sub(placed.load_address);
    let earlier = copied(layout).take_while(|&(other, ..)| other != id).map(|(_, output, placed)| (output, placed));
    let leads = |(output, placed): &(&Output, &Placed)| {
        output.syntax.load_address.is_some() && distance(placed) == distance(own.1)
    };
    earlier.filter(leads).last().unwrap_or(own)
}

fn is_misaligned(layout: &Layout, output: &Output, placed: &Placed) -> bool {
    // Within one region nothing is copied: such a load address only pins the section's place in the image.
    let region = region_at(layout, placed.load_address, placed.region);
    let is_copied = region.is_none() || region != region_at(layout, placed.address, placed.region);
    let holds_words = placed.alignment() >= COPY_WORD && placed.address.is_multiple_of(COPY_WORD);
    // ALIGN_WITH_INPUT says that the author has thought about the image's alignment.
    is_copied && holds_words && !placed.load_address.is_multiple_of(COPY_WORD) && !output.syntax.aligns_with_input
}

fn remedies(layout: &Layout, link: &Link<'_>, output: &Output, placed: &Placed) -> Vec<String> {
    let address = placed.load_address;
    let symbols = layout.state.script_symbols().filter(|(_, symbol)| layout.state.value_of(symbol) == address);
    let mut marks: Vec<_> = symbols.filter_map(|(_, symbol)| symbol.assignment).collect();
    marks.sort_unstable();
    let marks = marks.iter().map(|&id| &layout.program.assignments[id]);

    let written = output.syntax.load_address.as_ref();
    let is_named = |mark: &Assignment| {
        written.is_some_and(|it| matches!(&it.term, Term::Symbol(name) if *name == mark.target.text))
    };
    let mut notes = vec![match (marks.clone().find(|mark| is_named(mark)), written) {
        (Some(mark), _) => format!("where the symbol is assigned, write `{}`", aligned(mark)),
        (None, Some(written)) => format!("write `AT(ALIGN({}, {COPY_WORD}))`", written.place.on_one_line()),
        (None, None) => format!("write `{} : ALIGN({COPY_WORD})`", output.name),
    }];

    if !placed.address.is_multiple_of(COPY_WORD) {
        notes.push(format!("and align its address too: `{} : ALIGN({COPY_WORD})`", output.name));
    }

    let used: Vec<&Assignment> = marks.filter(|mark| link.uses(&mark.target.text)).collect();
    let is_load_address = |mark: &&Assignment| matches!(&mark.value.term, Term::OfSection(SectionProperty::LoadAddress, name) if output.name == *name);
    if used.is_empty() {
        notes.push(format!("and let start-up code copy from a symbol that is assigned `LOADADDR({})`", output.name));
    } else if !used.iter().any(is_load_address) {
        // Such a symbol may as well be the end of what lies before the image.
        let remedy = |mark: &&Assignment| {
            format!("and if start-up code copies from `{}`, write `{}`", mark.target.text, aligned(mark))
        };
        notes.extend(used.iter().filter(|mark| !is_named(mark)).map(remedy));
    }
    notes
}

/// The assignment, with its value rounded up. Without `ABSOLUTE`, only the offset in a section would be.
fn aligned(assignment: &Assignment) -> String {
    let (name, value) = (&assignment.target.text, &assignment.value);
    match value.term {
        Term::Dot => format!("{name} = ALIGN({COPY_WORD})"),
        _ => format!("{name} = ALIGN(ABSOLUTE({}), {COPY_WORD})", value.place.on_one_line()),
    }
}
