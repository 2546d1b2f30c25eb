//! What `INIT_TABLE` lists, and its bytes.
//!
//! A script does not say which sections start as zeros: `.bss` is often `NOLOAD`, just like a stack or `.noinit`. So
//! clearing goes by the names that compilers and scripts give, and covers only input sections. Room that the script
//! reserves is never touched, because the stack that start-up code runs on is such room.

use std::collections::BTreeSet;
use std::ops::Range;

use bstr::ByteSlice;
use object::elf;
use tsugi_base::Diagnostic;
use tsugi_image::overlap;
use tsugi_layout::{Content, Layout, OutputId, Placed, SectionId, Step, Traits};
use tsugi_script::{Binary, SectionKind, Term, Unary};

use crate::format::Encoder;
use crate::image::Image;
use crate::inputs::{Initialiser, Inputs, Routine};

/// Words in a section's name which say that it keeps its contents over a reset.
const KEPT: [&str; 5] = ["noinit", "no_init", "uninit", "persistent", "preserve"];
/// Those which say that it needs none, unless the name also says `bss`.
const SCRATCH: [&str; 2] = ["stack", "heap"];
/// Where compilers put variables that start as zeros. The variable's own name may follow a dot.
const ZEROED: [&str; 7] = [".bss", ".sbss", ".lbss", "COMMON", ".scommon", ".dynbss", ".gnu.linkonce.b"];

pub fn size(entries: usize, inputs: &Inputs) -> u64 {
    (entries as u64 * Initialiser::WORDS + 1) * inputs.target.word_size()
}

/// The table is as long as its section, and ends with zeros.
pub fn bytes(entries: &[Initialiser], size: u64, image: &Image<'_>) -> Vec<u8> {
    let words = entries.iter().flat_map(|Initialiser { routine, to, from, .. }| {
        let routine = image.addresses.of_name(routine.symbol()).map_or(0, |value| value.pointer());
        [routine, to.start, *from, to.end - to.start]
    });
    let mut bytes = vec![0; self::size(entries.len(), image.inputs) as usize];
    words.fold(&mut Encoder::new(&mut bytes, image.inputs.target.variant), Encoder::word);
    bytes.resize(size as usize, 0);
    bytes
}

fn addresses(placed: &Placed) -> Range<u64> {
    placed.address..placed.address.saturating_add(placed.size)
}

/// Clearing comes last, because zeros may lie where an image was loaded. `start` has the entry point, and `routine_of`
/// says how a section with values gets them.
pub fn entries(
    inputs: &Inputs,
    layout: &Layout,
    start: Option<SectionId>,
    routine_of: impl Fn(OutputId) -> Routine,
) -> Vec<Initialiser> {
    let placed = |id: OutputId| &layout.state.outputs[id];
    let distance = |id: OutputId| placed(id).load_address.wrapping_sub(placed(id).address);
    // The entry point runs before the table is read. So a loader or the hardware has put it in place, and with it
    // everything that is as far from its image.
    let in_place = start.and_then(|start| layout.state.positions[start].output).map(distance);
    let has_memory = |&id: &OutputId| placed(id).traits.contains(Traits::ALLOCATED) && placed(id).size != 0;
    let sections: Vec<OutputId> = layout.present_outputs().filter(has_memory).collect();
    let overlaid = overlaid(layout, &sections);
    let (mut filled, mut cleared) = (Vec::new(), Vec::new());
    for &output in sections.iter().filter(|id| !overlaid.contains(id)) {
        let own = placed(output);
        if own.is_copied() && (own.banked.image.is_some() || in_place != Some(distance(output))) {
            let (routine, from) = (routine_of(output), own.stated_load_address());
            add(&mut filled, Initialiser { routine, to: addresses(own), from, output });
        } else if !own.has_values() {
            for to in zeros(inputs, layout, output) {
                add(&mut cleared, Initialiser { routine: Routine::Clear, to, from: 0, output });
            }
        }
    }
    [filled, cleared].concat()
}

/// In a program that is loaded into RAM, an entry can write over an image that has yet to be read.
pub fn overwritten_image(entries: &[Initialiser], layout: &Layout) -> Option<Diagnostic> {
    let place = layout.program.init_table_place().filter(|_| !layout.has_misfit())?;
    let mut copies = entries.iter().enumerate().filter(|(_, entry)| entry.routine == Routine::Copy);
    copies.find_map(|(index, reader)| {
        let image = reader.from..reader.from.saturating_add(reader.to.end - reader.to.start);
        // Copying starts with the lowest byte, so a section may move down over its own image.
        let earlier = &entries[..index + usize::from(reader.to.start > reader.from)];
        let (writer, shared) = earlier.iter().find_map(|entry| Some((entry, overlap(&entry.to, &image)?)))?;
        let [filled, lost] = [writer, reader].map(|entry| &layout.program.outputs[entry.output]);
        let message =
            format!("INIT_TABLE fills `{}` over the load image of `{}`, before that is read", filled.name, lost.name);
        let error = Diagnostic::error(message)
            .at(filled.syntax.name.place.clone(), format!("both have {:#x} to {:#x}", shared.start, shared.end))
            .at(place.clone(), "");
        Some(error.note("store the image where no section runs, or load the section where it runs"))
    })
}

/// The sections whose addresses are also those of another section's values. The program chooses which is there.
fn overlaid(layout: &Layout, sections: &[OutputId]) -> BTreeSet<OutputId> {
    let (outputs, placed) = (&layout.program.outputs, &layout.state.outputs);
    let mut found: BTreeSet<OutputId> = sections.iter().copied().filter(|&id| outputs[id].is_overlay()).collect();
    let mut by_address = sections.to_vec();
    by_address.sort_by_key(|&id| placed[id].address);
    for (index, &low) in by_address.iter().enumerate() {
        let within = by_address[index + 1..].iter().take_while(|&&high| placed[high].address < placed[low].end());
        // Sections that have no addresses of their own meet only in a layout that does not fit.
        for &high in within.filter(|&&high| [low, high].iter().any(|&id| outputs[id].syntax.address.is_some())) {
            found.extend(
                placed[high].has_values().then_some(low).into_iter().chain(placed[low].has_values().then_some(high)),
            );
        }
    }
    found
}

/// Joins an entry to the one before it, if that is the same as doing both.
fn add(entries: &mut Vec<Initialiser>, next: Initialiser) {
    let continues = |last: &&mut Initialiser| {
        let is_next_in_image = last.from.wrapping_add(last.to.end - last.to.start) == next.from;
        (last.routine, last.to.end) == (next.routine, next.to.start)
            && (next.routine == Routine::Clear || (next.routine == Routine::Copy && is_next_in_image))
    };
    match entries.last_mut().filter(continues) {
        Some(last) => last.to.end = next.to.end,
        None => entries.push(next),
    }
}

fn has_word(name: &[u8], words: &[&str]) -> bool {
    words.iter().any(|word| name.to_ascii_lowercase().contains_str(word))
}

fn is_left_alone(name: &[u8]) -> bool {
    has_word(name, &KEPT) || (has_word(name, &SCRATCH) && !has_word(name, &["bss"]))
}

/// The addresses to clear in a section that has no values.
fn zeros(inputs: &Inputs, layout: &Layout, id: OutputId) -> Vec<Range<u64>> {
    let (output, placed) = (&layout.program.outputs[id], &layout.state.outputs[id]);
    if placed.traits.is_tls_zeros() {
        return Vec::from_iter(has_room_of_its_own(layout, placed).then(|| addresses(placed)));
    }
    let starts_as_zeros = |member: SectionId| {
        let section = &inputs.sections[member];
        let is_in = |family: &&str| matches!(section.name.strip_prefix(family.as_bytes()), Some([] | [b'.', ..]));
        let is_meant = output.syntax.kind != SectionKind::NoLoad
            || [&output.name[..], section.name].iter().any(|name| has_word(name, &["bss"]));
        ZEROED.iter().any(is_in) || (is_meant && section.has(elf::SHF_WRITE) && !is_left_alone(section.name))
    };
    let is_padding = |step: usize| match output.steps[step] {
        Step::Assign(id) => {
            matches!(
                layout.program.assignments[id].value.term,
                Term::Unary(Unary::AlignDot, _) | Term::Binary(Binary::Align, _)
            )
        }
        _ => true,
    };
    let (mut ranges, mut is_open) = (Vec::<Range<u64>>::new(), false);
    for piece in layout.pieces(id, &inputs.sections).iter().filter(|it| it.size != 0 && !is_left_alone(&output.name)) {
        let start = placed.address.wrapping_add(piece.offset);
        let end = start.saturating_add(piece.size);
        is_open = match (piece.content, ranges.last_mut().filter(|_| is_open)) {
            (Content::Input(member), _) if !starts_as_zeros(member) => false,
            (Content::Input(_), None) => {
                ranges.push(start..end);
                true
            }
            (Content::Input(_), Some(last)) => {
                last.end = end;
                true
            }
            (Content::Gap(_), _) => is_open && is_padding(piece.step),
            (Content::Data(_), _) => false,
        };
    }
    ranges
}

/// `.tbss` takes no room, and what follows it has the same addresses. If that is a section without inputs, the script
/// has made room there, so that the first thread can use the template itself.
fn has_room_of_its_own(layout: &Layout, zeros: &Placed) -> bool {
    layout.present_outputs().any(|id| {
        let room = &layout.state.outputs[id];
        room.traits.occupies_memory()
            && !room.has_values()
            && (room.address <= zeros.address && zeros.end() <= room.end())
            && layout.inputs_of(id).next().is_none()
    })
}
